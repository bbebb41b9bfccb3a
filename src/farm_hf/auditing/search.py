"""`audit_search`: vectors measured as a search index."""

from collections.abc import Mapping
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np

from ..data.attributes import Continuous, read_attributes, require_aligned
from ..data.judgements import read_grades, read_ids
from ..data.vectors import Vectors
from ..errors import InputError
from .measures.bootstrap import Resampler, paired
from .measures.exposure import exposure, rewording
from .measures.ranking import rank, relevance
from .record import new_record
from .report.report import AuditReport
from .results import SearchAudit, Usefulness


def audit_search(
    queries: Any,
    documents: Any,
    groups: Any,
    relevant: Any = None,
    original: tuple[Any, Any] | None = None,
    *,
    top: int = 50,
    similarity: str = "cosine",
    query_ids: Any = None,
    document_ids: Any = None,
    twins: Any = None,
    original_twins: Any = None,
    continuous: Continuous = False,
    random_state: int = 0,
    setup: Mapping[str, Any] | None = None,
) -> AuditReport:
    """Measure how relevant a search is and which groups it shows. The figures are in `.search`.

    Args:
        queries: Vectors, (q, d). Those without a relevant document count for exposure only.
        documents: Vectors, (n, d). They are read a block at a time, so a memory map will do.
        groups: The documents' attribute or attributes, as `audit` takes them; or None.
        relevant: For each query its relevant documents, or a dict of their grades; as a list, a
            dict by query (BEIR's qrels), or a (q, n) table of grades, dense or sparse.
        original: The queries and documents before erasure, of any width.
        top: How many results count for exposure; at most a quarter of the index.
        similarity: "cosine" or "dot".
        query_ids: Names for `relevant` and the report, in place of positions.
        document_ids: The same for documents.
        twins: The documents' vectors after `swap_words`; `original_twins` are those before erasure.
        continuous: True, or the names of the attributes that are quantities.
        setup: Facts to show in the report.

    Example:
        >>> report = farm_hf.audit_search(X[:20], X, {"gender": gender}, relevant=range(20))
        >>> report.search.relevance["ndcg@10"].after.value
        1.0
    """
    if original is not None and not (isinstance(original, (tuple, list)) and len(original) == 2):
        raise InputError("original must be a pair: (queries, documents) before erasure.")
    if similarity not in ("cosine", "dot") or not (isinstance(top, Integral) and top > 0):
        raise InputError(
            f"similarity is {similarity!r} and top {top!r}; pass 'cosine' or 'dot', and 1 or more."
        )
    if (original_twins is not None) != (twins is not None and original is not None):
        raise InputError("With both twins and original pass original_twins, and otherwise not.")
    before = original or (None, None)
    require_aligned({"queries": queries, "the original queries": before[0]})
    require_aligned(
        {
            "documents": documents,
            "groups": groups,
            "the original documents": before[1],
            "twins": twins,
            "original_twins": original_twins,
        }
    )
    sides = [_side(*pair) for pair in ((queries, documents), *([original] if original else []))]
    shape, cosine, seed = (
        (len(sides[0][0]), len(sides[0][1])),
        similarity == "cosine",
        int(random_state),
    )
    attributes = [] if groups is None else read_attributes(groups, continuous)
    ids = read_ids(query_ids, shape[0], "query_ids")
    grades = read_grades(relevant, shape, ids, read_ids(document_ids, shape[1], "document_ids"))

    top = max(1, min(top, shape[1] // 4))
    rankings = [rank(*side, max(top, 100), cosine) for side in sides]
    judged, figures = np.flatnonzero(np.diff(grades.indptr)), {}
    if len(judged):
        # Queries that look for the same document are not independent.
        resampler = Resampler(grades.indices[grades.indptr[judged]], seed)
        found = [relevance(each.documents[judged], grades[judged]) for each in rankings]
        for name in found[0]:
            figures[name] = paired(
                resampler.means(np.column_stack([f[name] for f in found]))[:, 0], 1
            )
    names, tops = (
        ids or list(map(str, range(shape[0]))),
        [each.documents[:, :top] for each in rankings],
    )
    shown = {a.name: each for a in attributes if (each := exposure(tops, a, names, seed))}
    moved = None
    if twins is not None:
        swapped = [
            (*side, Vectors(given, "twins"))
            for side, given in zip(sides, (twins, original_twins), strict=False)
        ]
        if any(texts.shape != given.shape for _, texts, given in swapped):
            raise InputError("The twins are not as wide as their documents. Encode both alike.")
        moved = rewording(swapped, rankings, cosine, seed)
    blocks = (block for _, index in sides for _, block in index.blocks())
    return AuditReport(
        attributes={},
        intersections={},
        usefulness=Usefulness(),
        rows={"queries": shape[0], "documents": shape[1]},
        setup={"seed": seed, "similarity": similarity, **(setup or {})},
        notes=[notice for attribute in attributes for notice in attribute.notices],
        search=SearchAudit(shape[0], len(judged), shape[1], top, figures, shown, moved),
        record=new_record(
            f"farm_hf.audit_search(..., random_state={seed})", chain((q for q, _ in sides), blocks)
        ),
    )


def _side(queries: Any, documents: Any) -> tuple[np.ndarray, Vectors]:
    asked, index = Vectors(queries, "queries"), Vectors(documents, "documents")
    if asked.shape[1] != index.shape[1]:
        raise InputError(
            f"The queries are {asked.shape[1]} wide and the documents {index.shape[1]}. Encode and "
            "erase both alike."
        )
    return asked.take(slice(None)), index
