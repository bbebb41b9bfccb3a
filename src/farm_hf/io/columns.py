"""Finds columns by name, and the vectors: one column of lists, or a run of numeric columns."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import chain, groupby, pairwise
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, quoted

_NUMBERED = re.compile(r"(?!unnamed_)(.*?)(\d+)")
_NUMBERS = r"\s*([\w.]+\()?([-+.\deE]+|nan|-?inf)\)?[\s,;]+[-+.\w]"


def column_key(name: object) -> str:
    return " ".join(str(name).split()).casefold()


def find_column(frame: Any, name: str, source: str) -> str:
    """The column's name as the file spells it; case and padding may differ."""
    names = list(frame.columns)
    matches = [n for n in names if n == name] or [
        n for n in names if column_key(n) == column_key(name)
    ]
    if len(matches) > 1:
        raise InputError(f"{source} has more than one column named {name!r}. Rename one.")
    if not matches:
        raise InputError(
            f"{source} has no single column {name!r}. Its columns are {quoted(names, 15)}."
        )
    return matches[0]


def vector_columns(frame: pd.DataFrame, spec: str | None, source: str) -> list[str]:
    """The columns that hold the vectors.

    `spec` is a column, `first:last`, `a,b,c`, a pattern such as `dim_*`, or a run's prefix.
    Without one, the table must have a single list column or a single run such as dim_0, dim_1,
    ... A run comes in the order of its numbers, and without an id that stands inside it.
    """
    names = [str(name) for name in frame.columns]
    if spec is None:
        found, beside = runs(names), set(pairwise(names))
        candidates = [[name] for j, name in enumerate(names) if is_list(frame.iat[0, j])]
        candidates = candidates or [run for run in found if beside & {*pairwise(run)}] or found
        if len(candidates) == 1:
            return candidates[0]
        said = f"several ({quoted(map(describe, candidates))})" if candidates else "none"
        raise InputError(
            f"Looked for vectors in {source} and found {said}. Its columns are "
            f"{quoted(names, 15)}. Pass --text COLUMN with --model, --vector COLUMN, or "
            "--vector FIRST:LAST for a run of numeric columns."
        )
    if (key := column_key(spec)) not in map(column_key, names):
        if ":" in spec:
            ends = [find_column(frame, end, source) for end in spec.split(":", 1)]
            low, high = sorted(map(names.index, ends))
            between, (a, b) = names[low : high + 1], sorted(map(_split, ends))
            if a[0] != b[0]:
                return between
            kin = [name for name in names if _split(name)[0] == a[0]]
            return sorted((n for n in kin if n in between or a <= _split(n) <= b), key=_split)
        if "," in spec:
            return [find_column(frame, name, source) for name in spec.split(",")]
        bare = key.strip("_ .-")
        found = [run for run in runs(names) if _split(run[0])[0].strip("_ .-") == bare]
        if matches := [n for n in names if fnmatchcase(column_key(n), key)] or [*chain(*found)]:
            kin_only = len({_split(name)[0] for name in matches}) == 1
            return sorted(matches, key=_split) if kin_only else matches
    name = find_column(frame, spec, source)
    if not is_list(cell := frame[name].iloc[0], r"[\[({]?"):
        raise InputError(
            f"{source}, row {frame.index[0]}: {name!r} holds {str(cell)[:40]!r}, not a list of "
            "numbers. For a run of numeric columns pass --vector FIRST:LAST."
        )
    return [name]


def describe(columns: Sequence[str]) -> str:
    """A numbered run as FIRST:LAST, and any other columns as a list."""
    if runs(columns) == [list(columns)]:
        return f"{columns[0]}:{columns[-1]}"
    return ",".join(columns if len(columns) <= 12 else [*columns[:8], "…", columns[-1]])


def _split(name: str) -> tuple[str, int]:
    match = _NUMBERED.fullmatch(column_key(name))
    return (match[1], int(match[2])) if match else (f"{name}\0", 0)


def runs(names: Sequence[str]) -> list[list[str]]:
    """The names that differ only in consecutive numbers, wherever they stand."""
    ordered = enumerate(sorted(set(names), key=_split))
    groups = groupby(ordered, lambda item: (_split(item[1])[0], _split(item[1])[1] - item[0]))
    return [run for _, group in groups if len(run := [name for _, name in group]) > 1]


def is_list(cell: Any, opening: str = r"\[") -> bool:
    if isinstance(cell, (list, np.ndarray)):
        cell = f"[{' '.join(map(str, cell[:2]))}]"
    return isinstance(cell, str) and bool(re.match(rf"\s*([\w.]+\()?{opening}{_NUMBERS}", cell))
