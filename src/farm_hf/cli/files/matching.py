"""Matches a table's vector columns to those that a model was fitted on."""

from collections.abc import Sequence
from typing import Any

from ...errors import InputError, quoted, warn
from ...io.columns import column_key, describe, runs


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


def fitted_order(head: Any, columns: list[str], in_file: Sequence[str], source: str) -> list[int]:
    """The order in which the model `head` takes these `columns`.

    `in_file` lists the table's columns from left to right.
    """
    if len(columns) > 1 and (fitted := head.config.fit.get("columns")):
        return by_name(columns, fitted, source)
    if _is_run(columns) and columns != [name for name in in_file if name in columns]:
        raise InputError(
            f"The numbered columns of {source} are out of order, and the model does not name "
            "the columns that it was fitted on. Put them in the order of their numbers if it saw "
            "them so. Otherwise fit it again, or list them under fit.columns in its config.json."
        )
    return list(range(len(columns)))
