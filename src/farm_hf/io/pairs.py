"""Reads the pairs of words that `--swap` names."""

import csv
import json
import re
from pathlib import Path
from typing import Any

from ..data.swaps import checked_pairs
from ..errors import InputError
from .opening import read_lines


def read_pairs(spec: str | Path) -> str | list[tuple[str, str]]:
    """What `swap_words` takes: "gender", or the pairs in a text file that has one on each line.

    A comma, semicolon or tab parts the two, or a space if both are single words. Further columns
    and lines that start with # are skipped. A header is read as one more pair, and a first column
    that numbers the rows is skipped. JSON may hold a list of pairs, or an object of them.
    """
    if spec == "gender":
        return "gender"
    path = Path(spec)
    if not path.is_file():
        raise InputError(
            f"There is no file {spec}. Give 'gender', or a text file with a pair of words on each "
            "line, such as: church,mosque"
        )
    lines = read_lines(path)
    if "".join(lines).startswith(("[", "{")):
        return checked_pairs(_json_pairs(lines, path))
    rows = {n: line for n, line in enumerate(lines, 1) if line.strip(",;") and line[0] != "#"}
    cells = {number: _cells(line) for number, line in rows.items()}
    pairs = []
    for number, words in _without_row_numbers(cells).items():
        line = rows[number]
        words = words[:2] if re.search(r"[,;\t]", line) else words
        if len(words) != 2 or not all(word.strip() for word in words):
            raise InputError(
                f"{path.name}, line {number}: expected two words with a comma between them, and "
                f"found {line[:60]!r}."
            )
        pairs.append((words[0].strip(), words[1].strip()))
    if not pairs:
        raise InputError(f"{path.name} has no pairs. Write one on each line: church,mosque")
    return pairs


def _cells(line: str) -> list[str]:
    if mark := re.search(r"[,;\t]", line):
        return next(csv.reader([line], delimiter=mark[0], skipinitialspace=True))
    return line.split()


def _without_row_numbers(rows: dict[int, list[str]]) -> dict[int, list[str]]:
    """Drop a first column that numbers the rows, and the header above it."""
    numbered = {n: cells[1:] for n, cells in rows.items() if len(cells) > 2 and cells[0].isdigit()}
    return numbered if numbered and set(list(rows)[1:]) <= set(numbered) else rows


def _json_pairs(lines: list[str], path: Path) -> Any:
    """The pairs in a JSON object, or in a list of pairs or of records with two values."""
    try:
        whole = json.loads("\n".join(lines))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path.name} starts like JSON, but is not: {error}. Write one list of pairs, or a "
            "pair on each line: church,mosque"
        ) from None
    if isinstance(whole, dict):
        return whole
    return [list(pair.values()) if isinstance(pair, dict) else pair for pair in whole]
