"""Reads the text formats: delimited tables, JSON, word vectors and matrices."""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa

from ..errors import InputError
from .batch import Batch, arrow, blocks
from .marco import id_and_text_batches, is_id_and_text
from .numbers import is_number, parsed_vectors
from .opening import suffix_of
from .rows import HEADER_SEARCH, Grid, bare_batches, find_header, grid_batches

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_STRAY_QUOTE = re.compile(r'(^|\t)"(?!([^"\t]|"")*"(\t|\r?$))')


def inert(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    runs = isinstance(cell, str) and _FORMULA.match(cell) and not is_number(cell.lstrip("'"))
    return f"'{cell}" if runs else cell


def read_delimited(file: TextIO, wanted: Sequence[str], name: str) -> Iterator[Batch]:
    """Read a delimited table with `csv`. Arrow's reader merges rows at a stray quotation mark."""
    csv.field_size_limit(2**31 - 1)
    head = list(islice(file, HEADER_SEARCH))
    if is_id_and_text(head, wanted):
        return id_and_text_batches(chain(head, file), name)
    # The right delimiter shows the wanted columns or, failing that, the fullest header.
    headers = {d: find_header(list(csv.reader(head, delimiter=d)), wanted) for d in ",\t;|"}
    delimiter, header = max(headers.items(), key=lambda item: item[1].merit)
    file.seek(0)
    plain = delimiter == "\t" and _is_unquoted(islice(file, header.place, None))
    file.seek(0)
    reader = csv.reader(file, delimiter=delimiter, strict=True, quotechar=None if plain else '"')

    def numbered() -> Grid:
        line = 1
        try:
            for cells in reader:
                if "'" in "".join(cells):
                    cells = [c[1:] if c[:1] == "'" and inert(c[1:]) == c else c for c in cells]
                if cells == ["```"]:
                    raise InputError(f"{name}, line {line}: ``` is no row. Delete the code fences.")
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{name}, line {line}: a quotation mark is out of place ({error}). Put the whole "
                "cell in quotation marks, and double those inside it."
            ) from None

    return grid_batches(numbered(), header, name)


def _is_unquoted(lines: Iterator[str]) -> bool:
    """Whether a TSV takes quotation marks as text: a whole row among whole rows leaves one open."""
    header = next(lines)
    padded, tabs = chain([header], filter(str.strip, lines), [header]), header.count("\t")
    return any(
        '"' in b and _STRAY_QUOTE.search(b) and {n.count("\t") for n in (a, b, c)} == {tabs}
        for (a, b), (_, c) in pairwise(pairwise(padded))
    )


def read_json(file: TextIO, wanted: Sequence[str], name: str) -> Iterator[Batch]:
    """Read one object on each line or, whole, any layout that pandas' `to_json` writes."""
    lines = ((n, line) for n, line in enumerate(file, 1) if line.strip())
    head = list(islice(lines, 2))
    first = head[0][1].strip() if head else "{}"
    items: Any = ((n, _json(line, name, n)) for n, line in chain(head, lines))
    suffix, is_lines = suffix_of(Path(name)), first[0] + first[-1] == "{}"
    if not is_lines or (len(head) == 1 and suffix == ".json"):
        file.seek(0)
        whole = _json(file.read(), name, 1)
        found = _records(whole, wanted)
        items, is_lines = enumerate(found, 1), is_lines and found == [whole]
    for rows, records in blocks(items):
        for row in (n for n, one in zip(rows, records, strict=True) if not isinstance(one, dict)):
            raise InputError(f"{name}, record {row}: expected an object of named values.")
        names = dict.fromkeys(chain.from_iterable(records))
        table = pa.table({n: arrow([one.get(n) for one in records]) for n in names})
        yield Batch(table, rows, streamed_as=suffix if is_lines else "")


def _records(whole: Any, wanted: Sequence[str]) -> list[Any]:
    """The records of a JSON document, in any `orient` of pandas."""
    if not isinstance(whole, dict):
        return whole if isinstance(whole, list) else [whole]
    data, kinds = whole.get("data"), set(map(type, whole.values()))
    try:
        if isinstance(data, list) and "columns" in whole:
            frame = pd.DataFrame(data, whole.get("index"), whole["columns"], object)
        elif isinstance(data, list) and data and isinstance(data[0], dict):
            return data
        elif kinds == {dict} or (kinds == {list} and len(whole) > 1):
            frame = pd.DataFrame(whole, dtype=object)
            outer, inner = ("".join(map(str, keys)).isdigit() for keys in (whole, frame.index))
            frame = frame.T if {*wanted} & {*frame.index} or (outer and not inner) else frame
        else:
            return [whole]
    except ValueError:  # lists of unequal length are one record's
        return [whole]
    counted = [*map(str, frame.index)] == [*map(str, range(len(frame)))]
    return frame.reset_index(drop=counted, allow_duplicates=True).to_dict("records")


def _json(text: str, name: str, line: int) -> Any:
    try:
        return json.loads(text.rstrip(), strict=False)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name}, line {line + error.lineno - 1}: not valid JSON ({error.msg}). "
            "Write one whole object on each line."
        ) from None


def read_spaced(file: TextIO, wanted: Sequence[str], name: str) -> Iterator[Batch]:
    """Read GloVe or word2vec text, a matrix as `np.savetxt` writes it, or a delimited table."""
    # Not str.split(): a no-break space is part of a word.
    split = re.compile(r"[ \t]+").split
    lines = ((n, split(s.rstrip(" \t\r\n"))) for n, s in enumerate(file, 1) if s.strip())
    head = list(islice(lines, 50))
    body = [tokens[not tokens[0] :] for _, tokens in head if tokens[0] != "#"]
    numeric = bool(body) and all(map(is_number, chain(*body)))
    widths = [[*map(is_number, reversed(tokens[1:])), False].index(False) for _, tokens in head]
    sizes = head and re.fullmatch(r"(\d+) (\d+)", " ".join(head[0][1]))
    is_vec = suffix_of(Path(name)) == ".vec"
    if sizes and (max(widths) > 1 or not numeric or (is_vec and len(head) == 1)):
        return _words(chain(head[1:], lines), int(sizes[2]), int(sizes[1]), name)
    if numeric:
        _refuse_row_numbers(body, name)
        rows = ((n, tokens[not tokens[0] :]) for n, tokens in chain(head, lines))
        return bare_batches((row for row in rows if row[1][0] != "#"), name)
    if widths and (all(widths[:2]) or is_vec):
        return _words(chain(head, lines), max(widths, key=widths.count), None, name)
    file.seek(0)
    return read_delimited(file, wanted, name)


def _refuse_row_numbers(rows: list[list[str]], name: str) -> None:
    firsts = {row[0] for row in rows if row[0].isdigit()}
    if len(firsts) == len(rows) and not all(row[-1].isdigit() for row in rows):
        raise InputError(
            f"Each line of {name} starts with a whole number, which may be a name or a coordinate. "
            "For names, add a first line with the count of rows and their width, as word2vec "
            "does. For coordinates, save the matrix as .npy."
        )


def _words(lines: Grid, width: int, promised: int | None, name: str) -> Iterator[Batch]:
    count = 0
    for rows, cells in blocks(lines):
        vectors = parsed_vectors([tokens[1:][-width:] for tokens in cells], rows, name)
        words, count = [" ".join(tokens[:-width]) for tokens in cells], count + len(rows)
        yield Batch(pa.table({"word": words, "vector": vectors}), rows)
    if promised not in (None, count):
        raise InputError(f"{name} promises {promised:,} words and has {count:,}. Copy it again.")
