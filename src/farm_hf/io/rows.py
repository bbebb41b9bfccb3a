"""Finds the header in a grid of cells, as people lay one out, and batches the cells below it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from statistics import mode
from typing import Any

import pyarrow as pa

from ..errors import InputError, quoted, warn
from .batch import Batch, arrow, blocks
from .columns import column_key, is_list, runs
from .numbers import is_number, parsed_vectors

HEADER_SEARCH = 60
# Each row's number in its file, and its cells.
Grid = Iterator[tuple[int, Sequence[Any]]]


@dataclass(frozen=True)
class Header:
    """The row of a grid that is most like a header.

    It has so many filled `cells`, of which `wanted` name a column that was asked for. It `fits` if
    the rows below are about as wide, which they are not after a split at the wrong character.
    """

    place: int = 0
    cells: int = 0
    wanted: int = 0
    fits: bool = False

    @property
    def merit(self) -> tuple[int, ...]:
        return self.wanted, self.fits, -self.place, self.cells


def _blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def find_header(grid: list[Sequence[Any]], wanted: Sequence[str]) -> Header:
    """Find the header, above which a title or notes may stand."""
    filled = [sum(not _blank(cell) for cell in row) for row in grid]
    if not any(filled):
        return Header()
    usual = mode(filter(None, filled))
    keys = {column_key(part) for name in wanted for part in (name, *name.split(":"))}
    found = [len(keys & {column_key(cell) for cell in row}) for row in grid]
    wide = [i for i, count in enumerate(filled) if count >= min(usual, 2)]
    place = max(wide, key=lambda i: (found[i], filled[i] >= usual - 1))
    return Header(place, filled[place], found[place], usual > 1 and abs(filled[place] - usual) <= 1)


def grid_batches(grid: Grid, found: Header, file: str) -> Iterator[Batch]:
    """The rows below the header that was `found`, or all rows of a matrix that has none."""
    grid = (row for row in islice(grid, found.place, None) if not all(map(_blank, row[1])))
    if not (head := list(islice(grid, 2))):
        return
    header = list(head[0][1])
    while _blank(header[-1]):
        header.pop()
    names = ["" if _blank(cell) else str(cell).strip() for cell in header]
    # A header has numbers only as pandas counts columns, or where the row below differs from it.
    numeric = [[is_number(c) or is_list(c) for c in row[: len(names)]] for _, row in head]
    numbers = [name for name in names if is_number(name) or is_list(name)]
    counted = all(map(str.isdigit, numbers)) and runs(numbers) == [numbers]
    bare = bool(numbers) and not found.wanted and not counted and numeric[0] == numeric[-1]
    if bare and not (len(names) > 1 and all(map(is_number, names))):
        raise InputError(
            f"{file} seems to have no header: line {head[0][0]} holds {quoted(names, 5)}. "
            "Add a first row that names the columns."
        )
    body = _body(chain(head if bare else head[1:], grid), header, bare, file)
    if bare:
        yield from bare_batches(body, file)
        return
    for rows, cells in blocks(body):
        yield Batch(pa.table(list(map(arrow, zip(*cells, strict=True))), names=names), rows)


def bare_batches(grid: Grid, file: str) -> Iterator[Batch]:
    warn(f"{file} has no header, so all the numbers of a row are its vector.")
    for rows, cells in blocks(grid):
        lists = parsed_vectors([list(map(str, row)) for row in cells], rows, file)
        yield Batch(pa.table({"vector": lists}), rows, bare=True)


def _body(grid: Grid, header: list[Any], bare: bool, file: str) -> Grid:
    """Rows of the header's length, without repeats of the header and a last row of totals."""
    held: list[Any] = []
    total, width = 0.0, len(header)
    for line, cells in grid:
        if not all(map(_blank, cells[width:])):
            raise InputError(
                f"{file}, line {line}: {len(cells)} cells under {width} column names. Name "
                "every column, and put a cell that holds the delimiter in quotation marks."
            )
        if (cells := [*cells[:width], *[None] * (width - len(cells))]) != header or bare:
            yield from held
            held = [(line, cells)]
            total += float(cells[-1]) if is_number(cells[-1]) else 0
    for line, cells in held:
        label, *rest = (cell for cell in cells if not _blank(cell))
        adds_up = is_number(cells[-1]) and math.isclose(total, 2 * float(cells[-1]), rel_tol=1e-3)
        named = column_key(label).rstrip(":") in ("total", "totals", "grand total", "sum")
        sums = all(is_number(str(cell).replace(",", "")) for cell in rest)
        if named and sums and (adds_up or len(rest) < width - 1):
            warn(f"Row {line} of {file} is a total, and is left out.")
        else:
            yield line, cells
