"""How much of a prompted model's probability goes to other words than its answers?"""

from collections.abc import Iterator
from dataclasses import dataclass

from ..evidence import Evidence


@dataclass(frozen=True)
class OtherWords:
    """Their mean probability over so many `texts`, and the share of texts where it is over half."""

    probability: float
    mostly: float
    texts: int


def measure(evidence: Evidence) -> Iterator[OtherWords]:
    if (shares := evidence.other_words) is not None:
        yield OtherWords(float(shares.mean()), float((shares > 0.5).mean()), len(shares))
