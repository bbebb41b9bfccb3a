"""Runs the encoder over a command's texts, twins and queries, once."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..cli.files.reading import DataFiles
from ..cli.files.searching import SearchFiles
from ..cli.requests import EncoderOptions
from ..data.tasks.data import Data
from ..errors import InputError
from ..running.encoder import Encoder, require_encoder
from ..running.inputs import warn_of_cuts
from ..search.judgements import Judgements
from ..search.spans import short_spans

_MOST_SPANS = 1_000


@dataclass(frozen=True)
class QueryVectors:
    """Queries, and their judgements of the rows of the data."""

    vectors: np.ndarray
    judgements: Judgements
    ids: np.ndarray

    @property
    def grades(self) -> csr_array:
        return self.judgements.grades

    def take(self, chosen: np.ndarray) -> "QueryVectors":
        rows = np.flatnonzero(chosen)
        return QueryVectors(self.vectors[rows], self.judgements.for_queries(rows), self.ids[rows])

    def belong_to(self, rows: np.ndarray, seed: int) -> np.ndarray:
        """Which queries have most of their relevant documents among `rows`; by lot if half."""
        inside, total = self.grades[:, rows].sum(1), self.grades.sum(1)
        wins_lot = np.random.default_rng(seed).random(len(inside)) > 0.5
        return (inside > 0) & np.where(np.isclose(2 * inside, total), wins_lot, 2 * inside > total)


@dataclass(frozen=True)
class Encoded:
    """`data` has vectors as its inputs. If they came from `texts`, `encoder` made them."""

    data: Data
    texts: np.ndarray | None = None
    encoder: Encoder | None = None
    twins: np.ndarray | None = None
    queries: QueryVectors | None = None
    similarity: str = "cosine"

    @property
    def vectors(self) -> np.ndarray:
        assert self.data.inputs is not None
        return self.data.inputs

    @property
    def is_half(self) -> bool:
        return self.encoder is not None and self.encoder.half

    @property
    def setup(self) -> dict[str, Any]:
        """What a report shows of the encoding."""
        precision = {"encoded in": "bfloat16"} if self.is_half else {}
        return precision | ({"similarity": self.similarity} if self.queries else {})

    def spans(self, rows: np.ndarray, seed: int) -> QueryVectors | None:
        """Stand-in queries: a span of some of these rows' texts, which looks for that text."""
        if self.texts is None or self.encoder is None:
            return None
        rng = np.random.default_rng(seed)
        chosen = rng.permutation(rows)[:_MOST_SPANS]
        text = np.unique(self.texts, return_inverse=True)[1]
        rows_by_text = csr_array((np.ones(len(text)), (text, np.arange(len(text)))))
        vectors = self.encoder(short_spans(self.texts[chosen].tolist(), rng), "query").vectors
        return QueryVectors(vectors, Judgements.of(rows_by_text[text[chosen]]), chosen.astype(str))


def load_encoder(
    name: str | None, options: EncoderOptions, files: DataFiles, search: SearchFiles
) -> Encoder | None:
    """None if there is no text for it to read."""
    if files.texts is not None and not name:
        raise InputError(
            "--text needs an encoder. Add --model sentence-transformers/all-MiniLM-L6-v2."
        )
    if not name or (files.texts is None and search.queries is None):
        return None
    require_encoder(name)
    return Encoder(
        name,
        options.device,
        options.query_prompt,
        options.document_prompt,
        options.trust_remote_code,
        half=options.half_precision,
    )


def encode(files: DataFiles, search: SearchFiles, encoder: Encoder | None) -> Encoded:
    if encoder and search.similarity:
        # Kept in the model, so that one which is saved with an eraser ranks as the report does.
        encoder.model.similarity_fn_name = search.similarity
    similarity = encoder.model.similarity_fn_name if encoder else search.similarity or "cosine"
    if files.texts is None or encoder is None:
        queries = _queries(search, encoder, files.vectors)
        return Encoded(files.data, queries=queries, similarity=similarity)
    documents = encoder(files.texts)
    warn_of_cuts(documents.cut, encoder.limit)
    x = documents.vectors
    twins = None if search.swapped is None else _twins(files.texts, search.swapped, x, encoder)
    data = replace(files.data, inputs=x)
    return Encoded(
        data, files.data.inputs, encoder, twins, _queries(search, encoder, x), similarity
    )


def _twins(texts: list[str], swapped: list[str], x: np.ndarray, encoder: Encoder) -> np.ndarray:
    changed = [row for row, text in enumerate(texts) if text != swapped[row]]
    twins = x.copy()
    twins[changed] = encoder([swapped[row] for row in changed]).vectors
    return twins


def _queries(
    search: SearchFiles, encoder: Encoder | None, x: np.ndarray | None
) -> QueryVectors | None:
    queries = search.queries
    if queries is None or x is None:
        return None
    vectors = encoder(queries.texts or [], "query").vectors if encoder else queries.vectors
    assert vectors is not None
    if vectors.shape[1] != x.shape[1]:
        raise InputError(
            f"The queries are {vectors.shape[1]} wide and the documents {x.shape[1]}. "
            "Use one encoder for both."
        )
    return QueryVectors(vectors, search.judgements, np.array(queries.ids.names, dtype=object))
