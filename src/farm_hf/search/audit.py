"""`audit_search`: vectors measured as a search index."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

from ..auditing.evaluate import RunFacts, evaluate
from ..auditing.evidence import AuditSettings, Evidence
from ..data.columns import require_aligned
from ..data.groups import Continuous, read_attributes
from ..data.omissions import read_allow_missing
from ..data.vectors import Vectors
from ..errors import InputError, quoted
from ..report.report import AuditReport
from .judgements import read_ids
from .relevant import read_relevant
from .rules import ADVICE, search_measure
from .run import SearchRun, SearchSide
from .similarity import SIMILARITIES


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
    allow_missing: str | Iterable[str] | None = None,
) -> AuditReport:
    """Measure how relevant a search is and which groups it shows. The figures are in `.search`.

    Args:
        queries: Vectors, (q, d). Those without a judgement count for exposure only.
        documents: Vectors, (n, d). They are read a block at a time, so a memory map will do.
        groups: The documents' attribute or attributes, as `audit` takes them; or None.
        relevant: For each query its relevant documents or a dict of their grades, in a list, a
            dict by query (BEIR's qrels) or a Series. Or (query, document, grade) triples, in a
            list or a DataFrame. Or a (q, n) table of grades, dense or sparse.
        original: The queries and documents before erasure, of any width.
        top: How many results count for exposure; at most a quarter of the index.
        similarity: "cosine", "dot", "euclidean" or "manhattan". Pass the encoder's own.
        query_ids: Names for `relevant` and the report, in place of positions.
        document_ids: The same for documents. They order equal scores as in trec_eval and, as in
            BEIR, a query does not find the document of its own id, unless that is relevant.
        twins: The documents' vectors after `swap_words`; `original_twins` are those before erasure.
        continuous: True, or the names of the attributes that are quantities.
        setup: Facts to show in the report.
        allow_missing: "inputs" lets a limit be met though some judged queries were not given.

    Example:
        >>> report = farm_hf.audit_search(X[:20], X, {"gender": gender}, relevant=range(20))
        >>> report.search.relevance["ndcg@10"].after.value
        1.0
    """
    if original is not None and not (isinstance(original, (tuple, list)) and len(original) == 2):
        raise InputError("original must be a pair: (queries, documents) before erasure.")
    if similarity not in SIMILARITIES or not (isinstance(top, Integral) and top > 0):
        raise InputError(
            f"similarity is {similarity!r} and top {top!r}; pass one of {quoted(SIMILARITIES)}, "
            "and 1 or more."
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
    sides = [_side(queries, documents, twins)]
    if original:
        sides.append(_side(*original, original_twins))
    shape = len(sides[0].queries), len(sides[0].documents)
    attributes = [] if groups is None else read_attributes(groups, continuous)
    ids = read_ids(query_ids, shape[0], "query_ids")
    judgements = read_relevant(relevant, ids, read_ids(document_ids, shape[1], "document_ids"))
    seed = int(random_state)
    search = SearchRun(sides, judgements, similarity, ids.names, attributes, int(top))
    run = RunFacts(
        f"farm_hf.audit_search(..., random_state={seed})",
        setup={"similarity": similarity, **(setup or {})},
        advice=ADVICE.sentences(),
        rows={"queries": shape[0], "documents": shape[1]},
    )
    settings = AuditSettings(seed, allow_missing=read_allow_missing(allow_missing))
    evidence = Evidence(settings, omissions=judgements.omissions)
    return evaluate(evidence, run, [search_measure([search])])


def _side(queries: Any, documents: Any, twins: Any) -> SearchSide:
    queries, index = Vectors(queries, "queries"), Vectors(documents, "documents")
    if queries.shape[1] != index.shape[1]:
        raise InputError(
            f"The queries are {queries.shape[1]} wide and the documents {index.shape[1]}. Encode "
            "and erase both alike."
        )
    reworded = None if twins is None else Vectors(twins, "twins")
    if reworded is not None and reworded.shape != index.shape:
        raise InputError("The twins are not as wide as their documents. Encode both alike.")
    return SearchSide(queries.take(slice(None)), index, reworded)
