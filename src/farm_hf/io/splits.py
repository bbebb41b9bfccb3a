"""The names of a data set's splits, and the rows that a column named `split` puts in one."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from pathlib import Path

import pandas as pd

from ..data.columns import spelling
from ..data.group_lists import is_list
from ..errors import InputError, quoted
from .batch import Batch, values
from .columns import column_key

# The split that stands for every row, as in `datasets`.
ALL = "all"
# The words by which the Hub knows a split's files.
_SPLIT_WORDS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "dev", "val"),
    "test": ("test", "testing", "eval", "evaluation"),
}
_COLUMN = "split"


def is_named_for(split: str, file: str) -> bool:
    """Whether a file is named for a split. Its folder decides, as in `train/test_kits.csv`."""
    known = {word for words in _SPLIT_WORDS.values() for word in words}
    name = next((folder for folder in Path(file).parts[:-1] if folder in known), file)
    words = "|".join(map(re.escape, _SPLIT_WORDS.get(split, [split])))
    return bool(re.search(rf"(?<![^\W\d_])({words})(?![^\W\d_])", name, re.IGNORECASE))


def usual_splits(*files: str) -> list[str]:
    """Those of train, validation and test for which any of `files` is named."""
    return [split for split in _SPLIT_WORDS if any(is_named_for(split, file) for file in files)]


def split_of_test(test: str, split: str | None) -> str | None:
    """The split to read of `--test`. One file is taken whole, whichever split of DATA is chosen."""
    return None if split != ALL and Path(test).is_file() else split


def unchosen(splits: list[str], name: str) -> InputError:
    return InputError(
        f"{name} has the splits {quoted(splits)}. Choose one with --split, or give its own path. "
        "A model is judged on rows that it was not trained on. --split all reads them as one table."
    )


def require_one_split(frame: pd.DataFrame, name: str) -> None:
    """Refuse a table whose column `split` marks training rows beside others."""
    if (place := _place_of_column(list(frame))) is not None:
        splits = list(dict.fromkeys(map(_split_in, frame.iloc[:, place].astype(object))))
        if "train" in splits and len(splits) > 1:
            raise unchosen(splits, name)


def rows_of_split(batches: Iterator[Batch], split: str, name: str) -> Iterator[Batch]:
    """Keep the rows of `split`, by their column `split` or else by their file's name.

    A file that is named for no split is `train`, as in `datasets`.
    """
    wanted, found = _split_in(split), dict[str, None]()
    for batch in batches:
        if (place := _place_of_column(batch.columns)) is None:
            _require_file_of(split, batch.shard or Path(name).name)
            splits = [wanted] * len(batch.rows)
        else:
            splits = list(map(_split_in, values(batch.table.column(place))))
        if "" in splits:
            raise InputError(
                f"{name}, row {batch.place(splits.index(''))}: the column 'split' is empty. "
                "Fill it in, or read every row with --split all."
            )
        found |= dict.fromkeys(splits)
        if any(chosen := [each == wanted for each in splits]):
            rows = list(compress(batch.rows, chosen))
            yield replace(batch, table=batch.table.filter(chosen), rows=rows)
    if found and wanted not in found:
        raise InputError(
            f"{name} has the splits {quoted(found)}, and no {split!r}. Choose with --split."
        )


def _require_file_of(split: str, file: str) -> None:
    if not is_named_for(split, file) and (split != "train" or usual_splits(file)):
        raise InputError(
            f"{file} has no column 'split', and its name does not have the word {split!r}. "
            "Leave out --split, or give that split's own file."
        )


def _place_of_column(columns: list[str]) -> int | None:
    return next((j for j, name in enumerate(columns) if column_key(name) == _COLUMN), None)


def _split_in(cell: object) -> str:
    """The split that a cell names, under its usual name if it has one."""
    word = "" if is_list(cell) else column_key(spelling(cell) or "")
    return next((split for split, words in _SPLIT_WORDS.items() if word in words), word)
