"""Stand-in queries for texts that have none."""

from collections.abc import Sequence

import numpy as np

# About the length of a typed query. A span is never over half its text, or it would be a copy.
_WORDS, _CHARACTERS = 6, 10


def short_spans(texts: Sequence[str], rng: np.random.Generator) -> list[str]:
    """A few consecutive words of each text; of a script without spaces, a few characters."""
    spans = []
    for text in texts:
        words = text.split()
        spaced = len(words) > 1 or text.isascii()
        parts, most = (words, _WORDS) if spaced else (list(text), _CHARACTERS)
        length = max(1, min(most, len(parts) // 2))
        start = rng.integers(max(1, len(parts) - length + 1))
        spans.append((" " if spaced else "").join(parts[start : start + length]))
    return spans
