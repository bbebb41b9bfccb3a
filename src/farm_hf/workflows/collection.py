"""A command's rows as a search index: its queries, its twins, and what erasing does to both."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..auditing.measures.exposure import twin_distance
from ..auditing.measures.ranking import rank, relevance
from ..auditing.report.report import AuditReport
from ..auditing.search import audit_search
from ..data.judgements import read_ids
from ..data.spans import short_spans
from ..data.swaps import swap_words
from ..data.vectors import Vectors
from ..erasure.budget import OwnScoring, Transform
from ..errors import InputError, noting, quoted, warn
from ..io.encoding import Encoder
from ..io.pairs import read_pairs
from ..io.queries import read_judgements, read_queries
from .encoder_options import EncoderOptions
from .inputs import Rows
from .job_options import SearchOptions

_MOST_SPANS, _FEWEST_TO_CHOOSE = 1_000, 20
# Trial fits leave out the documents that they are scored on, but no more than this share.
_MOST_LEFT_OUT = 0.35


@dataclass(frozen=True)
class Asked:
    """Queries' vectors, and their grades for the rows of an index."""

    vectors: np.ndarray
    grades: csr_array
    ids: np.ndarray

    def take(self, chosen: np.ndarray) -> "Asked":
        rows = np.flatnonzero(chosen)
        return Asked(self.vectors[rows], self.grades[rows], self.ids[rows])


class Collection:
    """Reads and checks the files at once. `embed` or `encode` has to follow."""

    def __init__(self, rows: Rows, options: SearchOptions, has_encoder: bool) -> None:
        self.rows, self.seed = rows, rows.options.seed
        if options.qrels and not (options.queries and options.id):
            raise InputError(
                "--qrels needs --queries FILE, and --id COLUMN for the documents' ids."
            )
        if options.swap and rows.texts is None:
            raise InputError("--swap rewords texts. Pass --text COLUMN and --model NAME.")
        self._swapped = (
            swap_words(rows.texts or [], read_pairs(options.swap)) if options.swap else None
        )
        if self._swapped is not None and self._swapped == rows.texts:
            raise InputError(
                f"No text holds a word of --swap {options.swap}. Check the pairs and the language."
            )
        self._queries = (
            read_queries(options.queries, has_encoder, rows.options.encoding)
            if options.queries
            else None
        )
        self._grades = self._read_grades(options)

    def _read_grades(self, options: SearchOptions) -> csr_array:
        shape = len(self._queries.ids) if self._queries else 0, len(self.rows.frame)
        if not (options.qrels and self._queries):
            return csr_array(shape)
        ids = (
            read_ids(
                self.rows.column(options.id, slice(None)), shape[1], f"The column {options.id!r}"
            )
            or []
        )
        judged = read_judgements(options.qrels, self.rows.options.encoding).query("grade > 0")
        places = [
            judged[column].map({name: i for i, name in enumerate(names)})
            for column, names in (("query", self._queries.ids), ("document", ids))
        ]
        if not (known := places[0].notna() & places[1].notna()).any():
            raise InputError(
                f"No judgement in {options.qrels} names a known query and document. It has "
                f"{quoted(judged['query'], 2)} and {quoted(judged.document, 2)}, where the files "
                f"have {quoted(self._queries.ids, 2)} and {quoted(ids, 2)}. Check --id."
            )
        if not known.all():
            warn(
                f"{(~known).sum():,} judgements name an unknown query or document and are left out."
            )
        return csr_array((judged.grade[known], tuple(p[known].astype(int) for p in places)), shape)

    def embed(
        self, model: str | None, device: Any, encoding: EncoderOptions | None
    ) -> tuple[np.ndarray, Encoder | None]:
        """`encode`, from the rows as they are. Returns their vectors, and the encoder of those."""
        given = self.rows.vectors
        if given is None and not model:
            raise InputError(
                "--text needs an encoder. Add --model sentence-transformers/all-MiniLM-L6-v2."
            )
        needed = given is None or self._queries
        encoder = (
            Encoder(model, device, **asdict(encoding or EncoderOptions()))
            if model and needed
            else None
        )
        self.encode(
            self.rows.encode(encoder) if encoder and given is None else np.asarray(given), encoder
        )
        return self.x, encoder if given is None else None

    def encode(self, x: np.ndarray, encoder: Encoder | None) -> None:
        self.x, self._encoder, self._spans = x, encoder, dict[bytes, Asked]()
        self.asked = None
        if queries := self._queries:
            vectors = encoder.encode_queries(queries.texts or []) if encoder else queries.vectors
            assert vectors is not None
            if vectors.shape[1] != x.shape[1]:
                raise InputError(
                    f"The queries are {vectors.shape[1]} wide and the documents {x.shape[1]}. "
                    "Use one encoder for both."
                )
            self.asked = Asked(vectors, self._grades, np.array(queries.ids, dtype=object))

    @cached_property
    def twins(self) -> np.ndarray | None:
        if self._swapped is None or self._encoder is None:
            return None
        rows = np.flatnonzero(
            [a != b for a, b in zip(self._swapped, self.rows.texts or [], strict=True)]
        )
        twins = self.x.copy()
        twins[rows] = self._encoder.encode([self._swapped[i] for i in rows], progress=True)
        return twins

    def _own(self, rows: np.ndarray) -> Asked | None:
        """A span of some of these rows' texts, each looking for every row with that text."""
        if self.rows.texts is None or self._encoder is None:
            return None
        if rows.tobytes() not in self._spans:
            rng, texts = np.random.default_rng(self.seed), np.array(self.rows.texts, dtype=object)
            chosen = rng.permutation(rows)[:_MOST_SPANS]
            same = np.unique(texts, return_inverse=True)[1]
            by_text = csr_array((np.ones(len(same)), (same, np.arange(len(same)))))
            vectors = self._encoder.encode_queries(short_spans(texts[chosen].tolist(), rng))
            self._spans[rows.tobytes()] = Asked(vectors, by_text[same[chosen]], chosen.astype(str))
        return self._spans[rows.tobytes()]

    def _for_fitting(self, fit: np.ndarray) -> np.ndarray:
        """A query belongs to the side that has most of its relevant documents; by lot if even."""
        inside, lots = (
            self._grades[:, fit].sum(1),
            np.random.default_rng(self.seed).random(self._grades.shape[0]),
        )
        return (inside > 0) & (2 * inside + (lots - 0.5) * 1e-9 > self._grades.sum(1))

    def scoring(self, fit: np.ndarray) -> OwnScoring | None:
        """nDCG@10 on the fitting rows alone, for queries that the report will not use."""
        asked = self.asked.take(self._for_fitting(fit)) if self.asked else None
        if asked is None or len(asked.ids) < _FEWEST_TO_CHOOSE:
            if (asked := self._own(fit)) and self.asked:
                warn(
                    "Too few judged queries for the fitting rows, so spans of those choose "
                    "the strength."
                )
            if asked is None:
                return None
        return ndcg_scoring(replace(asked, grades=asked.grades[:, fit]), self.x[fit], self.seed)

    def measure(
        self,
        report: AuditReport,
        held: np.ndarray,
        erased: np.ndarray,
        transform: Transform | None,
        fit: np.ndarray | None = None,
    ) -> None:
        """Add search and twins on the `held` rows. Without `transform` there is no original.

        Queries that could have chosen the strength on the rows `fit` are left out.
        """
        apply = _quietly(transform or np.asarray)
        twins = None if self.twins is None else self.twins[held]
        erased_twins = None if twins is None else apply(twins)
        if transform and twins is not None and erased_twins is not None:
            sides = [(erased, erased_twins), (self.x[held], twins)]
            report.twins = twin_distance(sides, self.rows.units()[held], self.seed)

        def search(asked: Asked, own: bool) -> AuditReport:
            return audit_search(
                apply(asked.vectors),
                erased,
                None if own else self.rows.attributes_of(held) or None,
                asked.grades[:, held],
                (asked.vectors, self.x[held]) if transform else None,
                query_ids=asked.ids,
                twins=erased_twins,
                original_twins=twins if transform else None,
                random_state=self.seed,
            )

        if asked := self.asked:
            unused = (
                ~self._for_fitting(fit) if fit is not None else np.ones(len(asked.ids), dtype=bool)
            )
            report.search = search(asked.take(unused), own=False).search if unused.any() else None
        if (
            not (report.search and report.search.judged)
            and (transform or twins is not None)
            and (spans := self._own(held))
        ):
            own = search(spans, own=True).search
            assert own is not None
            report.search = replace(
                report.search or own, judged=own.judged, relevance=own.relevance, own_queries=True
            )


def ndcg_scoring(asked: Asked, x: np.ndarray, seed: int) -> OwnScoring:
    """nDCG@10 in the index `x`, for as many queries as the trials can spare the documents of."""
    grades, left_out, used = asked.grades, np.zeros(len(x), dtype=bool), list[int]()
    for query in np.random.default_rng(seed).permutation(len(asked.ids)):
        if used and left_out.mean() >= _MOST_LEFT_OUT:
            break
        left_out[grades.indices[grades.indptr[query] : grades.indptr[query + 1]]] = True
        used.append(query)
    queries, grades = asked.vectors[used], grades[used]

    def ndcg(transform: Transform) -> float:
        ranked = rank(transform(queries), Vectors(transform(x)), 10, cosine=True)
        return float(relevance(ranked.documents, grades)["ndcg@10"].mean())

    return OwnScoring(ndcg, "ndcg@10", np.flatnonzero(left_out)[: int(_MOST_LEFT_OUT * len(x)) + 1])


def _quietly(transform: Transform) -> Callable[[np.ndarray], np.ndarray]:
    """Queries are unlike documents by nature, so no notice of foreign vectors is due for them."""

    def run(x: np.ndarray) -> np.ndarray:
        with noting(lambda note: None):
            return transform(x)

    return run
