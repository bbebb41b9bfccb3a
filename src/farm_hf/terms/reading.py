"""Reads what `--terms` names: our lists, and files of the user's own."""

import json
from collections.abc import Sequence
from pathlib import Path

from ..data.columns import group_key, spelling
from ..errors import InputError, quoted
from ..io.columns import column_key, find_column
from ..io.opening import read_lines
from ..io.reading import Source
from .identity import LIST_NAMES
from .term_sets import TermSet, read_terms

_COLUMNS = ("group", "term")


def read_term_sets(specs: Sequence[str], encoding: str | None = None) -> list[TermSet]:
    """Read each spec, which is a file, or names and files with commas between them."""
    parts = [
        p.strip() for spec in specs for p in ([spec] if Path(spec).is_file() else spec.split(","))
    ]
    return read_terms(
        [p if p.lower() in LIST_NAMES else _of_file(Path(p), encoding) for p in parts]
    )


def _of_file(path: Path, encoding: str | None) -> dict:
    """A table with the columns `group` and `term`, or JSON as {group: [terms]}."""
    if not path.is_file():
        raise InputError(
            f"--terms has {str(path)!r}, which is no file and none of our lists "
            f"({quoted(LIST_NAMES)})."
        )
    name = f"the terms in {path.name}"
    if path.suffix.lower() == ".json" and isinstance(whole := _json(path, encoding), dict):
        is_nested = whole and all(isinstance(groups, dict) for groups in whole.values())
        return whole if is_nested else {name: whole}
    table = Source(str(path), _COLUMNS, encoding=encoding).table()
    if not set(_COLUMNS) <= set(map(column_key, table.columns)):
        raise InputError(
            f"{path.name} has the columns {quoted(table.columns)}. Give it the two columns 'group' "
            "and 'term', with one term in each row."
        )
    spellings: dict[str, str] = {}
    columns = (table[find_column(table, each, path.name)].map(spelling) for each in _COLUMNS)
    groups: dict[str, list[str]] = {}
    for line, group, term in zip(table.index, *columns, strict=True):
        if not (isinstance(group, str) and isinstance(term, str)):
            raise InputError(f"{path.name}, row {line}: a cell is empty. Fill or remove that row.")
        groups.setdefault(spellings.setdefault(group_key(group), group), []).append(term)
    return {name: groups}


def _json(path: Path, encoding: str | None) -> object:
    try:
        return json.loads("\n".join(read_lines(path, encoding)))
    except json.JSONDecodeError as error:
        raise InputError(f"{path.name} is not valid JSON: {error}.") from None
