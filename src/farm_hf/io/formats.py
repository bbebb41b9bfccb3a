"""Reads one file, in the format that its suffix names."""

import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..data.omissions import Omission
from ..errors import InputError, quoted, warn
from . import batch, text
from .batch import Batch, blocks, lists_of
from .columns import is_list, runs
from .opening import compression, open_bytes, open_text, suffix_of
from .rows import HEADER_SEARCH, Header, find_header, grid_batches

FORMATS = "CSV, TSV, .xlsx, JSON, Parquet, .npy, .npz, word vectors, a folder of them, a Hub name"
_ARROW_FILE_MARK = b"ARROW1"


def read_format(
    path: Path, name: str, wanted: Sequence[str], encoding: str | None
) -> Iterator[Batch]:
    """The batches that have rows. Messages call the file `name`."""
    suffix = suffix_of(path)
    if suffix in _BINARY:
        yield from (each for each in _BINARY[suffix](path, wanted, name) if len(each.table))
    elif suffix in _TEXT:
        with open_text(path, encoding) as file:
            yield from (each for each in _TEXT[suffix](file, wanted, name) if len(each.table))
    else:
        raise InputError(f"{name} has the suffix {suffix!r}. Give one of: {FORMATS}.")


def numbered(tables: Iterable[pa.Table]) -> Iterator[Batch]:
    """Tables of a format that declares its types, as batches whose rows count from 1."""
    start = 1
    for table in tables:
        yield Batch(table, range(start, start := start + len(table)), typed=True)


def _open_binary(path: Path) -> Any:
    return open_bytes(path) if compression(path) else pa.OSFile(str(path))


def _read_parquet(path: Path, wanted: Sequence[str], name: str) -> Iterator[Batch]:
    import pyarrow.parquet as pq

    with _open_binary(path) as raw:
        file = pq.ParquetFile(raw, pre_buffer=False, buffer_size=2**20)
        schema, parts = file.schema_arrow, file.iter_batches(_batch_rows(file.metadata))
        yield from numbered(pa.Table.from_batches([part], schema) for part in parts)


def _read_arrow(path: Path, wanted: Sequence[str], name: str) -> Iterator[Batch]:
    """Read Arrow's file format, which is Feather, or its stream format, as `datasets` writes."""
    with _open_binary(path) as raw:
        is_stream = raw.read(len(_ARROW_FILE_MARK)) != _ARROW_FILE_MARK
        raw.seek(0)
        if is_stream:
            parts = file = pa.ipc.open_stream(raw)
        else:
            file = pa.ipc.open_file(raw)
            parts = map(file.get_batch, range(file.num_record_batches))
        tables = (
            pa.Table.from_batches([part.slice(start, batch.CHUNK_ROWS)], file.schema)
            for part in parts
            for start in range(0, len(part), batch.CHUNK_ROWS)
        )
        for each in numbered(tables):
            yield replace(each, streamed_as=".arrow" if is_stream else "")


def _batch_rows(file: Any) -> int:
    """The rows in a batch, by a Parquet file's metadata: more if they are narrow."""
    if not file.num_rows:
        return batch.CHUNK_ROWS
    group = file.row_group(0)
    values = sum(group.column(j).num_values for j in range(group.num_columns))
    return batch.CHUNK_ROWS * min(8, max(1, 1024 * group.num_rows // max(values, 1)))


def _read_excel(path: Path, wanted: Sequence[str], name: str) -> Iterator[Batch]:
    """Read the first sheet that has the wanted columns or, failing that, vectors."""
    from openpyxl import load_workbook

    with open_bytes(path) as file:
        book = load_workbook(file, read_only=True, data_only=True)
        headers, merits = dict[str, Header](), dict[str, tuple[int, bool, bool]]()
        for sheet in book.worksheets:
            sheet.reset_dimensions()
            head = list(islice(sheet.values, HEADER_SEARCH))
            header = headers[sheet.title] = find_header(head, wanted)
            names = [*map(str, head[header.place])] if header.cells else []
            has_vectors = bool(runs(names)) or any(map(is_list, chain(*head)))
            merits[sheet.title] = header.wanted, has_vectors, header.cells > 0
        title = max(merits, key=lambda each: merits[each])
        if sum(header.cells > 0 for header in headers.values()) > 1:
            warn(f"Of the sheets in {name}, only {title!r} is read.")
        alike = [other for other in headers if headers[other].wanted and other != title]
        unread = [Omission("files", f"the sheets {quoted(alike)} of {name}")] if alike else []
        for each in grid_batches(enumerate(book[title].values, 1), headers[title], name):
            yield replace(each, unread=unread)


def _read_word2vec(path: Path, wanted: Sequence[str], name: str) -> Iterator[Batch]:
    with open_bytes(path) as file:
        if len(sizes := file.readline(40).split()) != 2 or not b"".join(sizes).isdigit():
            raise EOFError("a .bin file must be word2vec's, which starts with its two sizes.")
        count, size = int(sizes[0]), 4 * int(sizes[1])
        words = (b"".join(iter(lambda: file.read(1).strip(b" "), b"")) for _ in range(count))
        entries = ((word.lstrip(b"\n").decode(), file.read(size)) for word in words)
        for rows, cells in blocks(enumerate(entries, 1)):
            names, data = zip(*cells, strict=True)
            if len(data[-1]) < size:
                raise EOFError(f"it promises {count:,} words, and ends before.")
            x = np.frombuffer(b"".join(data), "<f4").reshape(len(rows), -1)
            yield Batch(pa.table({"word": names, "vector": lists_of(x)}), rows)


def _read_arrays(path: Path, wanted: Sequence[str], name: str) -> Iterator[Batch]:
    """Read each array as a column, and one of two dimensions as a column of vectors."""
    with tempfile.TemporaryDirectory() as scratch:
        files = {"vector": path}
        if path.suffix.lower() == ".npz":
            with zipfile.ZipFile(path) as archive:
                files = {
                    Path(n).stem: Path(archive.extract(n, scratch)) for n in archive.namelist()
                }
        try:
            shapes = {n: shape for n in files if (shape := np.load(files[n], "r").shape)}
        except ValueError:
            raise InputError(
                f"{name} holds Python objects or is damaged; pickles are never loaded. "
                "Save numbers and strings only, for instance with np.asarray(words, dtype=str)."
            ) from None
        if len({shape[0] for shape in shapes.values()}) != 1 or max(map(len, shapes.values())) > 2:
            raise InputError(
                f"{name} holds arrays of the shapes {shapes}. "
                "Each must have one row for each item, and at most two dimensions."
            )

        def column(array: str, start: int) -> pa.Array:
            # A map for each batch, so that the pages already read do not pile up.
            part = np.load(files[array], "r")[start : start + batch.CHUNK_ROWS]
            part = np.array(part, part.dtype.newbyteorder("="))
            return lists_of(part) if part.ndim == 2 else pa.array(part)

        starts = range(0, next(iter(shapes.values()))[0], batch.CHUNK_ROWS)
        yield from numbered(pa.table({n: column(n, start) for n in shapes}) for start in starts)


_TEXT = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".data", ".test", ""), text.read_delimited),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), text.read_json),
    **dict.fromkeys((".txt", ".vec", ".dat"), text.read_spaced),
}
_BINARY = {
    ".parquet": _read_parquet,
    ".arrow": _read_arrow,
    **dict.fromkeys((".xlsx", ".xlsm"), _read_excel),
    **dict.fromkeys((".npy", ".npz"), _read_arrays),
    ".bin": _read_word2vec,
}
SUFFIXES = {*_TEXT, *_BINARY} - {""}
