"""Writes a stream of Arrow batches in the format that a file's suffix names."""

import csv
import io
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain, count
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..errors import InputError, quoted, warn
from .batch import MIXED, Batch, as_json, as_text, values
from .numbers import shortest, vectors_of
from .opening import compression, open_bytes, suffix_of
from .text import inert

Batches = Iterator[Batch]
_EXCEL_ROWS = 2**20


def writer_for(path: Path) -> Callable[[Path, Batches], None]:
    """A writer for `path`, unless writing there is sure to fail or to lose something."""
    write = (_TEXT if compression(path) else _TEXT | _BINARY).get(suffix_of(path))
    if not write:
        raise InputError(
            f"Cannot write {path.name}. End its name with one of {quoted(_TEXT | _BINARY, 20)}."
        )
    if write is _write_excel and zipfile.is_zipfile(path):
        from openpyxl import load_workbook

        with path.open("rb") as file:
            if len(sheets := load_workbook(file, read_only=True).sheetnames) > 1:
                raise InputError(f"{path} would lose sheets of {quoted(sheets)}. Write a new file.")
    return write


def write_empty(path: Path, like: Batch) -> None:
    """Write no rows under the columns of `like`, which was read from a file of this format."""
    write = writer_for(path)
    needs_vector = write is _write_word_vectors or suffix_of(path) == ".npy"
    empty = replace(like, table=like.table[:0], rows=[], vector=["vector"] * needs_vector)
    write(path, iter([empty]))


def _names(batch: Batch) -> list[str]:
    """The columns' names, made distinct for the formats that need that."""
    names: dict[str, None] = {}
    for name in batch.columns:
        if name in names:
            new = (f"{name}.{i}" for i in count(1))
            name = next(each for each in new if each not in (*names, *batch.columns))
            warn(f"A second column of the same name is written as {name!r}.")
        names[name] = None
    return list(names)


def _plain(column: pa.ChunkedArray) -> list[Any]:
    """Cells for a text format: NaN is empty, and a float32 has only the digits that it needs."""
    if column.type == pa.float32():
        column = shortest(column)
    elif hasattr(column.type, "value_field") and column.type.value_type == pa.float32():
        column = column.cast(pa.large_list(pa.string())).cast(pa.large_list(pa.float64()))
    return [None if isinstance(c, float) and c != c else c for c in values(column)]


def _grid(batches: Batches) -> Iterator[Any]:
    """The header, then the rows under the first batch's columns; JSON records may each differ."""
    names = None
    for batch in batches:
        table = batch.table
        if batch.bare:
            yield from _plain(table[0])
            continue
        if names is None:
            yield (names := table.column_names)
        if late := set(table.column_names) - set(names):
            where = f"in {batch.shard}" if batch.shard else f"after row {batch.rows[0] - 1}"
            raise InputError(
                f"The field {quoted(late)} first appears {where}. "
                "Give every record the same fields, or write .jsonl or .parquet."
            )
        columns = list(map(_plain, table.columns))
        if table.column_names != names:
            given = dict(zip(table.column_names, columns, strict=True))
            columns = [given.get(name, [None] * len(table)) for name in names]
        yield from zip(*columns, strict=True)


@contextmanager
def _text_file(path: Path) -> Iterator[TextIO]:
    with (
        open_bytes(path, "wb") as raw,
        io.TextIOWrapper(raw, "utf-8", "backslashreplace", newline="") as file,
    ):
        yield file


def _write_delimited(path: Path, batches: Batches) -> None:
    with _text_file(path) as file:
        csv.writer(file, delimiter="," if suffix_of(path) == ".csv" else "\t").writerows(
            [c if c is None or type(c) is float else inert(as_text(c)) for c in row]
            for row in _grid(batches)
        )


def _json_records(batches: Batches) -> Iterator[str]:
    for batch in batches:
        names, rows = _names(batch), zip(*map(_plain, batch.table.columns), strict=True)
        yield from (as_json(dict(zip(names, row, strict=True))) for row in rows)


def _write_json(path: Path, batches: Batches) -> None:
    """Write a record on each line. A `.json` gets one array, unless its input had lines too."""
    first = next(batches)
    records = _json_records(chain([first], batches))
    with _text_file(path) as file:
        if suffix_of(path) != ".json" or first.streamed_as == ".json":
            file.writelines(f"{record}\n" for record in records)
        else:
            file.write("[")
            file.writelines(f"{',' if i else ''}\n{record}" for i, record in enumerate(records))
            file.write("\n]\n")


def _write_word_vectors(path: Path, batches: Batches) -> None:
    """Write `.vec` with word2vec's count line, or `.txt` as GloVe or `np.savetxt` does."""
    rows, counted = 0, suffix_of(path) == ".vec"
    with tempfile.TemporaryFile("w+", encoding="utf-8", dir=path.parent) as body:
        for batch in batches:
            others = [name for name in batch.columns if name not in batch.vector]
            words = [values(batch.table[batch.columns.index(name)]) for name in others]
            if not counted <= len(others) <= 1 or {*"\r\n"} & {*"".join(map(str, chain(*words)))}:
                raise InputError(
                    "Word vectors hold one word on one line for each vector, but the other "
                    f"columns are {quoted(others) or 'none'}. Write .csv or .parquet."
                )
            x = vectors_of(batch, batch.vector, path.name)
            lines = zip(*words, map(" ".join, x.astype(str)), strict=True)
            body.writelines(" ".join(map(as_text, line)) + "\n" for line in lines)
            rows += len(x)
        body.seek(0)
        with _text_file(path) as file:
            file.write(f"{rows} {x.shape[1]}\n" if counted else "")
            shutil.copyfileobj(body, file)


def _is_excel_time(value: Any) -> bool:
    return isinstance(value, (date, time, timedelta)) and not (
        getattr(value, "tzinfo", None)
        or getattr(value, "year", 1900) < 1900
        or str(value).partition(".")[2][3:].strip("0")  # finer than a millisecond
    )


def _write_excel(path: Path, batches: Batches) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        """A cell, which is text if Excel would round the value, and never a formula."""
        if value is None or isinstance(value, bool) or _is_excel_time(value):
            return value
        if len(text := as_text(value)) > 32_767 or ILLEGAL_CHARACTERS_RE.search(text):
            raise InputError(f"Excel cannot hold the cell {text[:40]!r}. Write .csv or .parquet.")
        short = isinstance(value, (int, Decimal)) and len(Decimal(value).as_tuple().digits) <= 15
        made = WriteOnlyCell(sheet, text)
        made.data_type = "n" if short or (type(value) is float and np.isfinite(value)) else "s"
        return made

    with closing(sheet):
        for number, row in enumerate(_grid(batches), 1):
            if number > _EXCEL_ROWS:
                raise InputError(f"Excel holds {_EXCEL_ROWS:,} rows. Write .csv or .parquet.")
            sheet.append(list(map(cell, row)))
    book.save(path)


def _texts(column: pa.ChunkedArray) -> pa.Array:
    return pa.array([None if c is None else as_text(c) for c in values(column)], pa.string())


def _one_type(column: pa.ChunkedArray) -> Any:
    with suppress(pa.ArrowException, OverflowError):
        return pa.array(values(column)) if column.type == MIXED else column
    return _texts(column)


def _common(field: pa.Field, other: pa.Field) -> pa.Field:
    with suppress(pa.ArrowException):
        schemas = [pa.schema([field]), pa.schema([other])]
        return pa.unify_schemas(schemas, promote_options="permissive")[0]
    return field.with_type(pa.string())


def _one_schema(path: Path, batches: Batches) -> Batches:
    """Cast all batches to common types. They wait on disk, since the last may widen a type."""
    fields: dict[str, pa.Field] = {}
    shards_differ = False
    with tempfile.TemporaryFile(dir=path.parent) as spool:
        rows = []
        for batch in batches:
            table = pa.table(list(map(_one_type, batch.table.columns)), names=_names(batch))
            for field in table.schema:
                old = fields.setdefault(field.name, field)
                fields[field.name] = old if old == field else _common(old, field)
                shards_differ |= bool(batch.shard) and old != field
            with pa.ipc.new_stream(spool, table.schema) as stream:
                stream.write_table(table)
            rows.append(len(table))
        spool.seek(0)
        metadata = dict(batch.table.schema.metadata or {})
        if shards_differ:  # pandas would give each column the type that it has in one shard
            metadata.pop(b"pandas", None)
        schema = pa.schema(fields.values(), metadata or None)
        for length in rows:
            table = pa.ipc.open_stream(spool).read_all()
            found, gap = dict(zip(table.column_names, table.columns, strict=True)), pa.nulls(length)
            columns = [_cast(found.get(name, gap), field.type) for name, field in fields.items()]
            yield replace(batch, table=pa.table(columns, schema=schema), rows=range(length))


def _cast(column: Any, kind: pa.DataType) -> Any:
    if column.type == kind:
        return column
    try:
        return _texts(column) if kind == pa.string() else column.cast(kind)
    except pa.ArrowException as error:
        raise InputError(f"A column changes its type part-way ({error}). Write .jsonl.") from None


def _typed(path: Path, batches: Batches) -> Batches:
    """The batches under one schema. A folder's later shards may have other types than its first."""
    first = next(batches)
    ready = first.typed and not first.shard and len(set(first.columns)) == len(first.columns)
    return chain([first], batches) if ready else _one_schema(path, chain([first], batches))


def _write_parquet(path: Path, batches: Batches) -> None:
    first = next(batches := _typed(path, batches))
    # Looking for repeats among erased values takes much of the time, and finds none.
    schema, others = first.table.schema, [*{*first.table.column_names} - {*first.vector}]
    # Given a name, pyarrow takes one with a colon for a URL.
    with (
        pa.OSFile(str(path), "wb") as file,
        pq.ParquetWriter(file, schema, use_dictionary=others) as writer,
    ):
        for batch in chain([first], batches):
            writer.write_table(batch.table)


def _write_arrow(path: Path, batches: Batches) -> None:
    """Write Arrow's file format, unless the input was a stream, which `datasets` needs."""
    first = next(batches := _typed(path, batches))
    schema = first.table.schema
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        stream = path if first.streamed_as == ".arrow" else Path(scratch, "stream")
        with pa.ipc.new_stream(str(stream), schema) as writer:
            for batch in chain([first], batches):
                writer.write_table(batch.table)
        if stream != path:
            _stream_to_file(stream, path)


def _stream_to_file(stream: Path, path: Path) -> None:
    """Rewrite a stream as a file, which has one dictionary for each categorical column."""
    with pa.memory_map(str(stream)) as mapped:
        table = pa.ipc.open_stream(mapped).read_all()
        options = pa.ipc.IpcWriteOptions(unify_dictionaries=True)
        try:
            with pa.ipc.new_file(str(path), table.schema, options=options) as writer:
                writer.write_table(table)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(f"Cannot write {path.name} ({error}). Write .parquet.") from None


def _array(column: pa.ChunkedArray) -> np.ndarray:
    """A column without Python objects, which numpy could only pickle."""
    kind, whole = column.type, not column.null_count
    if pa.types.is_fixed_size_list(kind) and whole:
        return _array(pc.list_flatten(column)).reshape(len(column), kind.list_size)
    if kind == pa.binary():
        return np.array(values(column.fill_null(b"")), bytes)
    has_nan = pa.types.is_floating(kind) or (
        pa.types.is_temporal(kind) and not pa.types.is_time(kind)
    )
    if has_nan or (whole and (pa.types.is_integer(kind) or kind == pa.bool_())):
        return np.asarray(column)
    return np.array(values(_texts(column).fill_null("")), str)


def _write_arrays(path: Path, batches: Batches) -> None:
    """Write `.npy` or `.npz`. The blocks wait on disk, since a header needs length and type."""
    npz, rows = suffix_of(path) == ".npz", 0
    with ExitStack() as stack:
        spools: dict[str, tuple[Any, list[np.ndarray]]] = {}
        for batch in _typed(path, batches) if npz else batches:
            named = zip(batch.columns, batch.table.columns, strict=True)
            others = {name: column for name, column in named if name not in batch.vector}
            if others and not npz:
                warn(f"A .npy file holds the vectors alone, in order, without {quoted(others)}.")
            arrays = {name: _array(column) for name, column in others.items() if npz}
            if batch.vector:
                name = batch.vector[0] if len(batch.vector) == 1 else "vector"
                name = f"farm_{name}" if name in arrays else name
                arrays[name] = vectors_of(batch, batch.vector, path.name)
            for name, array in arrays.items():
                if not rows:
                    spools[name] = stack.enter_context(tempfile.TemporaryFile(dir=path.parent)), []
                np.save(spools[name][0], array)
                spools[name][1].append(array[:0].copy())
            rows += len(batch.rows)
        archive = stack.enter_context(zipfile.ZipFile(path, "w")) if npz else None
        for name, (spool, empties) in spools.items():
            like = np.concatenate(empties)
            header = {
                "descr": like.dtype.str,
                "fortran_order": False,
                "shape": (rows, *like.shape[1:]),
            }
            with (
                archive.open(f"{name}.npy", "w", force_zip64=True)
                if archive
                else path.open("wb") as file
            ):
                np.lib.format.write_array_header_1_0(file, header)
                spool.seek(0)
                for _ in empties:
                    file.write(np.load(spool).astype(like.dtype).tobytes())


_TEXT = {
    **dict.fromkeys((".csv", ".tsv"), _write_delimited),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _write_json),
    **dict.fromkeys((".txt", ".vec"), _write_word_vectors),
}
_BINARY = {
    ".parquet": _write_parquet,
    ".arrow": _write_arrow,
    **dict.fromkeys((".npy", ".npz"), _write_arrays),
    ".xlsx": _write_excel,
}
