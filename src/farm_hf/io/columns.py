"""Finds the vectors in a table: one column of lists, or a run of numeric columns."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, quoted
from .reading import find_column
from .rows import column_key

_NUMBERED = re.compile(r"(.*?)(\d+)")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def vector_columns(frame: pd.DataFrame, spec: str | None, source: str) -> list[str]:
    """`spec` is a column, `first:last`, a pattern such as `dim_*`, or a run's prefix.

    Without one, the table must have a single list column or a single run such as dim_0, dim_1,
    ... An id or a timestamp beside the run is never taken for a part of it.
    """
    names = [str(name) for name in frame.columns]
    runs = _runs(names)
    if spec is None:
        lists = [[name] for name in names if _is_list(frame[name].iloc[0])]
        candidates = lists or list(runs.values())
        if len(candidates) == 1:
            return candidates[0]
        found = f"several ({quoted(map(describe, candidates))})" if candidates else "none"
        raise InputError(
            f"Looked for vectors in {source} and found {found}. Its columns are "
            f"{quoted(names, 15)}. Pass --text COLUMN with --model, --vector COLUMN, or "
            "--vector FIRST:LAST for a run of numeric columns."
        )
    key = column_key(spec)
    if key not in map(column_key, names):
        if ":" in spec:
            first, last = (
                names.index(find_column(frame, end, source)) for end in spec.split(":", 1)
            )
            return names[min(first, last) : max(first, last) + 1]
        if matches := [name for name in names if fnmatchcase(column_key(name), key)]:
            return matches
        for prefix, run in runs.items():
            if column_key(prefix).strip("_ .-") == key.strip("_ .-"):
                return run
    name = find_column(frame, spec, source)
    if not _is_list(frame[name].iloc[0], brackets=False):
        raise InputError(
            f"{source}, row {frame.index[0]}: {name!r} holds {str(frame[name].iloc[0])[:40]!r}, "
            "not a list of numbers. For a run of numeric columns pass --vector FIRST:LAST."
        )
    return [name]


def describe(columns: Sequence[str]) -> str:
    return columns[0] if len(columns) == 1 else f"{columns[0]}:{columns[-1]}"


def is_run(names: Sequence[str]) -> bool:
    return list(_runs(list(names)).values()) == [list(names)]


def _runs(names: list[str]) -> dict[str, list[str]]:
    def run_key(item: tuple[int, str]) -> tuple[str, int] | None:
        match = _NUMBERED.fullmatch(item[1])
        return (match[1], int(match[2]) - item[0]) if match and match[1] != "unnamed_" else None

    found = ((key, [name for _, name in run]) for key, run in groupby(enumerate(names), run_key))
    return {key[0]: run for key, run in found if key and len(run) > 1}


def _is_list(cell: Any, brackets: bool = True) -> bool:
    if isinstance(cell, str) and (cell.lstrip().startswith("[") or not brackets):
        cell = _split(cell)
    if not isinstance(cell, (list, np.ndarray)) or len(cell) < 2:
        return False
    return bool(re.fullmatch(r"[-+.\deE]+|nan|-?inf", str(cell[0])))


def _split(cell: str) -> list[str]:
    return cell.strip().strip("[](){}").replace(",", " ").replace(";", " ").split()


def read_vectors(frame: pd.DataFrame, columns: list[str], source: str) -> np.ndarray:
    """The vectors, (n, d), finite. A fault is reported with its row in the file."""
    if len(columns) == 1:
        rows = [_split(cell) if isinstance(cell, str) else cell for cell in frame[columns[0]]]
    else:
        rows = list(_with_points(frame[columns], source))
    vectors: list[np.ndarray] = []
    for number, row in zip(frame.index, rows, strict=True):
        where = f"{source}, row {number}: the vector in {describe(columns)!r}"
        try:
            vector = np.array(row, dtype=np.float32)
        except (TypeError, ValueError):
            bad = next((str(v) for v in np.ravel(np.array(row, object)) if not is_number(v)), "")
            cause = (
                "was cut short with '...' when it was saved"
                if bad == "..."
                else f"holds {bad[:40]!r}, not a number"
            )
            raise InputError(f"{where} {cause}. Write every value, or remove that row.") from None
        if vector.ndim != 1 or not len(vector) or not np.isfinite(vector).all():
            raise InputError(
                f"{where} is empty, or holds a NaN or an infinity. Repair or remove that row."
            )
        if vectors and len(vector) != len(vectors[0]):
            raise InputError(
                f"{where} has {len(vector)} values, and those above it {len(vectors[0])}. "
                "Repair or remove that row."
            )
        vectors.append(vector)
    return np.stack(vectors)


def is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def _with_points(frame: pd.DataFrame, source: str) -> np.ndarray:
    """The cells, with decimal commas turned into points where they can be nothing else."""
    cells = frame.to_numpy()
    if cells.dtype != object or not any(isinstance(c, str) and "," in c for c in cells.flat):
        return cells
    texts = cells.astype(str)
    commas = np.char.find(texts, ",") >= 0
    if (np.char.find(texts, ".") >= 0).any() or all(_THOUSANDS.fullmatch(t) for t in texts[commas]):
        raise InputError(
            f"{source}, row {frame.index[commas.any(1)][0]}: in {str(texts[commas][0])!r} the "
            "comma "
            "could mark decimals or thousands. Write the numbers with a decimal point only."
        )
    return np.char.replace(texts, ",", ".")
