"""Reads the queries and judgements that make a command's rows a search index."""

from dataclasses import dataclass

from scipy.sparse import csr_array

from ...data.texts import text_columns
from ...errors import InputError, warn
from ...io.columns import column_key
from ...search.judgements import Ids, Judgements, match_judgements, read_ids
from ...search.queries import Queries, read_judgements, read_queries
from ..requests import SearchOptions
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
        unjudged = Judgements.of(csr_array((0, len(files.data))))
        return SearchFiles(None, unjudged, options.similarity)
    _warn_of_unread_titles(files)
    queries = read_queries(options.queries, has_encoder, files.options.encoding)
    judgements = _judgements(files, queries.ids, options)
    return SearchFiles(queries, judgements, options.similarity)


def _judgements(files: DataFiles, queries: Ids, options: SearchOptions) -> Judgements:
    documents = read_ids(files.column(options.id), len(files.data), f"The column {options.id!r}")
    if options.qrels:
        pairs = read_judgements(options.qrels, files.options.encoding)
        found = match_judgements(pairs, queries, documents, options.qrels)
    else:
        found = Judgements.of(csr_array((queries.count, documents.count)))
    return found.named(queries, documents)


def _warn_of_unread_titles(files: DataFiles) -> None:
    read = set(map(column_key, text_columns(files.options.text)))
    if read == {"text"} and "title" in map(column_key, files.header):
        warn("The column 'title' is not read. BEIR's figures are for --text title --text text.")
