"""Reads files with one item on each line: texts, or the word pairs that `--swap` names."""

import csv
import re
from pathlib import Path

from ..errors import InputError
from .text import open_text


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    """Every line, without its padding."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check its name and folder.")
    try:
        with open_text(path, encoding) as file:
            return [line.strip() for line in file]
    except UnicodeError:
        raise InputError(f"{path.name} is not plain text. Save it as text in UTF-8.") from None


def read_pairs(spec: str | Path) -> str | list[tuple[str, str]]:
    """What `swap_words` takes: "gender", or the pairs in a text file that has one on each line.

    A comma, semicolon or tab parts the two, or a space if both are single words. Further columns
    and lines that start with # are skipped. A header is read as one more pair.
    """
    if spec == "gender":
        return "gender"
    path = Path(spec)
    if not path.is_file():
        raise InputError(
            f"There is no file {spec}. Give 'gender', or a text file with a pair of words on each "
            "line, such as: church,mosque"
        )
    pairs = []
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip(",;") or line.startswith("#"):
            continue
        if mark := re.search(r"[,;\t]", line):
            words = next(csv.reader([line], delimiter=mark[0], skipinitialspace=True))[:2]
        else:
            words = line.split()
        if len(words) != 2 or not all(word.strip() for word in words):
            raise InputError(
                f"{path.name}, line {number}: expected two words with a comma between them, and "
                f"found {line[:60]!r}."
            )
        pairs.append((words[0].strip(), words[1].strip()))
    if not pairs:
        raise InputError(f"{path.name} has no pairs. Write one on each line: church,mosque")
    return pairs
