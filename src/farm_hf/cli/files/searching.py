"""What the commands know of search: its files, its index, and its columns in a comparison."""

from dataclasses import dataclass, replace

import numpy as np

from ...data.texts import text_columns
from ...errors import InputError, warn
from ...io.columns import column_key
from ...report.report import AuditReport
from ...search.index import Index, QueryVectors
from ...search.judgements import Ids, Judgements, match_judgements, read_ids
from ...search.qrels import read_judgements
from ...search.queries import Queries, read_queries
from ..requests import SearchOptions
from .encoding import Encoded
from .reading import DataFiles


@dataclass(frozen=True)
class SearchFiles:
    """The queries, their judgements, and the `similarity` if the user chose one."""

    queries: Queries | None
    judgements: Judgements
    similarity: str | None


def read_search(files: DataFiles, options: SearchOptions, has_encoder: bool) -> SearchFiles:
    if options.qrels and not (options.queries and options.id):
        raise InputError("--qrels needs --queries FILE, and --id COLUMN for the documents' ids.")
    if not options.queries:
        return SearchFiles(None, Judgements.empty(0, len(files.data)), options.similarity)
    read = set(map(column_key, text_columns(files.options.text)))
    if read == {"text"} and "title" in map(column_key, files.header):
        warn("The column 'title' is not read. BEIR's figures are for --text title --text text.")
    queries = read_queries(options.queries, has_encoder, files.options.encoding)
    return SearchFiles(queries, _judgements(files, queries.ids, options), options.similarity)


def _judgements(files: DataFiles, queries: Ids, options: SearchOptions) -> Judgements:
    documents = read_ids(files.column(options.id), len(files.data), f"The column {options.id!r}")
    if options.qrels:
        pairs = read_judgements(options.qrels, files.options.encoding)
        found = match_judgements(pairs, queries, documents, options.qrels)
    else:
        found = Judgements.empty(queries.count, documents.count)
    return found.named(queries, documents)


def index_of(search: SearchFiles, encoded: Encoded, seed: int, kept: bool = False) -> Index:
    """The index of `encoded` rows. If a label is `kept`, only `--queries` make search a job."""
    data, encoder, queries = encoded.data, encoded.encoder, search.queries
    assert data.inputs is not None
    if encoder and search.similarity:
        # Kept in the model, so that one which is saved with an eraser ranks as the report does.
        encoder.model.similarity_fn_name = search.similarity
    index = Index(
        data.inputs,
        attributes=data.attributes,
        similarity=encoder.model.similarity_fn_name if encoder else search.similarity or "cosine",
        seed=seed,
        twins=encoded.twins,
        texts=None if kept and queries is None else encoded.texts,
        encode_queries=(lambda texts: encoder(texts, "query").vectors) if encoder else None,
    )
    if queries is None:
        return index
    vectors = encoder(queries.texts or [], "query").vectors if encoder else queries.vectors
    assert vectors is not None
    if vectors.shape[1] != data.inputs.shape[1]:
        raise InputError(
            f"The queries are {vectors.shape[1]} wide and the documents {data.inputs.shape[1]}. "
            "Use one encoder for both."
        )
    ids = np.array(queries.ids.names, dtype=object)
    return replace(index, queries=QueryVectors(vectors, search.judgements, ids))


def search_columns(report: AuditReport, attribute: str) -> dict[str, float]:
    """The figures of a search that `compare` adds to an eraser's row."""
    if (search := report.search) is None:
        return {}
    exposure = search.exposure.get(attribute)
    figures = {
        "ndcg": search.relevance.get("ndcg@10"),
        "skew": exposure and exposure.skew,
        "rewording": search.rewording,
    }
    return {name: figure.after.value for name, figure in figures.items() if figure}
