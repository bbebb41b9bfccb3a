"""Texts as a language model's token ids: their padding, and the alignment of twins."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

import torch
from torch import Tensor

from ..errors import warn

Ids = list[int]
# Unrelated pairs differ far more than true ones, so a few of them can choose the directions.
_MOST_UNRELATED = 0.1
_COMPARED_TEXTS = 20


def length_limit(config: Any, max_length: int) -> int:
    """`max_length`, or less if the model has too few positions. A decoder adds a start token."""
    return min(max_length, (getattr(config, "max_position_embeddings", None) or 10**9) - 1)


def token_ids(tokenizer: Any, text: str, limit: int) -> Ids:
    """The text's first tokens, with the tokenizer's special ones. The tokenizer is not changed."""
    return with_one_start(tokenizer, tokenizer(text, verbose=False)["input_ids"])[:limit]


def with_one_start(tokenizer: Any, ids: Ids) -> Ids:
    """Drop a second start token, which the tokenizer adds after a chat template wrote one."""
    starts = tokenizer.bos_token_id, tokenizer.cls_token_id
    is_doubled = len(ids) > 1 and ids[0] == ids[1] and ids[0] in starts
    return list(ids[1:] if is_doubled else ids)


def padded(rows: Sequence[Ids], device: torch.device) -> tuple[Tensor, Tensor]:
    """Ids and attention mask. Padding goes on the right, so that no token changes its position."""
    width = max(map(len, rows))
    ids = [row + [0] * (width - len(row)) for row in rows]
    mask = [[1] * len(row) + [0] * (width - len(row)) for row in rows]
    return torch.tensor(ids, device=device), torch.tensor(mask, device=device)


def aligned(text: Ids, twin: Ids) -> list[tuple[int, int]]:
    """The positions at which twins have read the same, but for the swaps, from the first swap on.

    These are the tokens that they share, and the last token of each swapped word.
    """
    pairs: list[tuple[int, int]] = []
    differed = False
    for kind, i, end, k, twin_end in SequenceMatcher(None, text, twin, False).get_opcodes():
        differed = differed or kind != "equal"
        if kind == "replace":
            pairs.append((end - 1, twin_end - 1))
        elif kind == "equal" and differed:
            pairs += zip(range(i, end), range(k, twin_end), strict=True)
    return pairs


def warn_of_unrelated(pairs: Sequence[tuple[Ids, Ids]]) -> None:
    """Warn if many twins share no more tokens with their own text than with the average other."""
    sets = [(frozenset(text), frozenset(twin)) for text, twin in pairs]
    others = [text for text, _ in sets[:: max(1, len(sets) // _COMPARED_TEXTS)]]

    def is_unrelated(text: frozenset[int], twin: frozenset[int]) -> bool:
        usual = [_overlap(other, twin) for other in others if other not in (text, twin)]
        return bool(usual) and _overlap(text, twin) <= sum(usual) / len(usual)

    unrelated = sum(is_unrelated(text, twin) for text, twin in sets)
    if unrelated > _MOST_UNRELATED * len(sets):
        warn(
            f"{unrelated:,} of {len(sets):,} twins are no closer to their texts than unrelated "
            "texts are. Erasing by them removes meaning and may leave the attribute. Check that "
            "texts and twins are in the same order, and that no twin is empty."
        )


def _overlap(first: frozenset[int], second: frozenset[int]) -> float:
    return len(first & second) / max(1, len(first | second))


def decoder_start(model: Any) -> int:
    configs = (model.config, getattr(model, "generation_config", None))
    starts = [getattr(config, "decoder_start_token_id", None) for config in configs]
    return next((start for start in starts if start is not None), model.config.pad_token_id or 0)
