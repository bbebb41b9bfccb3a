"""One search of an index, before and after a change to its vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data.attributes import Attribute
from ..data.vectors import Vectors
from .judgements import Judgements
from .ranking import Ranking, rank
from .similarity import SIMILARITIES

_DEPTH = 100


@dataclass(frozen=True)
class SearchSide:
    """An index and its queries as one model encodes them. `twins` are its reworded documents."""

    queries: np.ndarray
    documents: Vectors
    twins: Vectors | None = None


@dataclass(frozen=True)
class SearchRun:
    """The evidence for a search's measures.

    Attributes:
        sides: The new vectors, and then any original ones.
        query_ids: The queries' names. Without them, no single query is listed.
        attributes: The documents' groups.
        most_top: How many results count for exposure, in a large index.
        own_queries: Whether the queries are spans of the documents.
    """

    sides: list[SearchSide]
    judgements: Judgements
    similarity: str = "cosine"
    query_ids: Sequence[str] = ()
    attributes: Sequence[Attribute] = ()
    most_top: int = 50
    own_queries: bool = False

    @property
    def top(self) -> int:
        return max(1, min(self.most_top, len(self.sides[0].documents) // 4))

    @cached_property
    def rankings(self) -> list[Ranking]:
        similarity, depth = SIMILARITIES[self.similarity], max(self.top, _DEPTH)
        return [
            rank(side.queries, side.documents, depth, similarity, self.judgements)
            for side in self.sides
        ]
