"""Matches a table's vector columns to those that a model was fitted on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import InputError, quoted, warn
from ...io.columns import column_key, describe, runs

# In squared standard errors: a margin that chance does not give one order over another.
_CLEAR = 100


def by_name(columns: list[str], fitted: Sequence[str], source: str) -> list[int]:
    """Where each of the `fitted` columns is among `columns`; by position if they are renamed."""
    for key in (str, column_key):
        places = {key(name): i for i, name in enumerate(columns)}
        missing = [name for name in fitted if key(name) not in places]
        if not missing and len(places) == len(columns) == len(fitted):
            return [places[key(name)] for name in fitted]
    renumbered = _is_run(columns) and _is_run(fitted)
    if len(columns) != len(fitted) or (len(missing) < len(fitted) and not renumbered):
        extra = [name for name in columns if name not in fitted]
        found = f"lack {quoted(missing)}" if missing else f"also have {quoted(extra)}"
        raise InputError(
            f"Expected the {len(fitted)} columns {describe(fitted)!r}, but the vectors of "
            f"{source} {found}. Rename the columns, or choose them with --vector."
        )
    warn(f"The columns {describe(columns)!r} are taken for {describe(fitted)!r}, in that order.")
    return list(range(len(columns)))


def _is_run(names: Sequence[str]) -> bool:
    return runs(names) == [list(names)]


def fitted_order(
    head: Any, x: np.ndarray, columns: list[str], in_file: Sequence[str], source: str
) -> list[int] | None:
    """The order in which `head` takes the `columns` of `x`, or None if it is their own.

    `in_file` lists the table's columns from left to right.
    """
    if len(columns) == 1:
        return None
    if fitted := head.config.fit.get("columns"):
        order = by_name(columns, fitted, source)
    elif _is_run(columns) and len(columns) == getattr(head.config, "hidden_size", None):
        places = {name: i for i, name in enumerate(columns)}
        order = _by_means(head, x, [places[name] for name in in_file if name in places], source)
    else:
        return None
    return None if order == sorted(order) else order


def _by_means(head: Any, x: np.ndarray, as_in_file: list[int], source: str) -> list[int]:
    """An eraser without names saw the columns by number or as they stand; its mean may tell."""
    by_number = sorted(as_in_file)
    if as_in_file == by_number:
        return by_number
    mean = head.input_mean.float().cpu().numpy()
    # The stored mean is that of half of at most 4,000 rows.
    share = 1 / len(x) + 2 / min(4_000, head.config.fit.get("rows", 2))
    error = share * x.var(0, dtype=np.float64).mean()
    (near, order), (far, _) = sorted(
        (((x.mean(0)[each] - mean) ** 2).sum(), each) for each in (by_number, as_in_file)
    )
    if not far > 4 * near + _CLEAR * error:
        raise InputError(
            f"The numbered columns of {source} are out of order, and the eraser does not name "
            "the columns that it was fitted on. Put them in the order of their numbers if it saw "
            "them so. Otherwise fit it again, or list them under fit.columns in its config.json."
        )
    how = "in the order of their numbers" if order == by_number else "as they stand"
    warn(f"The eraser names no columns. They are taken {how}, which matches its fitting rows.")
    return order
