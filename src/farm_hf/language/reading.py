"""Reads an adapter's texts or conversations, with their twins, groups and prompts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..data.groups import read_attributes
from ..data.omissions import Omission
from ..data.splits import linked, split_rows
from ..data.swaps import swap_words
from ..data.texts import joined_texts, text_columns
from ..errors import InputError, counted, tell
from ..io.columns import find_column
from ..io.opening import read_lines
from ..io.pairs import read_pairs
from ..io.reading import Source
from ..io.splits import split_of_test
from .chats import with_template


@dataclass(frozen=True)
class TextRows:
    """The rows to fit on and to test on, each with its `file`, `row`, `text` and any `twin`.

    `groups` are those of the fitting rows, if the fit is to use them.
    """

    fit: pd.DataFrame
    test: pd.DataFrame
    groups: pd.DataFrame | None
    omissions: list[Omission]


@dataclass(frozen=True)
class TextReader:
    """Reads texts from the named columns. `swap` names word pairs that make the twins."""

    tokenizer: Any
    text: str | Sequence[str] | None = None
    twin: str | None = None
    swap: str | None = None
    protected: Sequence[str] | None = None
    dataset_split: str | None = None
    encoding: str | None = None

    def split(self, data: str, test: str | None, most: int, seed: int) -> TextRows:
        """Hold out the file `test` or half of `data`, and keep at `most` that many rows of each."""
        frame, table, omissions = self._read(data, "data")
        if table is None and (self.twin or self.protected):
            raise InputError("--twin and --protected name columns. Give a table, and --text.")
        if test:
            other, _, omissions = self._read(test, "test")
            frame = pd.concat([frame, other])
        frame = frame.sample(frac=1, random_state=np.random.default_rng(seed))
        is_test = (frame.file == "test").to_numpy()
        split = split_rows(np.zeros(len(frame)), _clusters(frame), seed, is_test if test else 0.5)
        repeated = len(frame) - len(split.learning) - len(split.test)
        omissions.append(Omission("fitted", "texts of --test that repeat a text or twin", repeated))

        fit, held = frame.iloc[split.learning], frame.iloc[split.test[:most]]
        held = held.dropna(axis=1)  # a test file of plain lines has no column of twins
        fit = (fit if self.protected else fit[fit.text != fit.twin])[:most]
        if fit.empty or held.empty:
            raise InputError(
                f"There are {len(fit):,} texts to fit on and {len(held):,} to test on. Pass a "
                "hundred or more distinct texts. Only those that differ from their twins can be "
                "fitted on."
            )
        if table is None or not self.protected:
            return TextRows(fit, held, None, omissions)
        groups = table.iloc[fit.row][[find_column(table, name, data) for name in self.protected]]
        read_attributes(groups)  # fail before the model is loaded
        return TextRows(fit, held, groups.set_axis(fit.index), omissions)

    def _read(
        self, name: str, file: str
    ) -> tuple[pd.DataFrame, pd.DataFrame | None, list[Omission]]:
        """The rows that have a text, the whole table if there is one, and what was not read."""
        table, unread = None, []
        if Path(name).suffix.lower() == ".txt" and (not self.text or file == "test"):
            frame = pd.DataFrame({"text": _lines(Path(name), self.encoding)})
        elif not self.text:
            raise InputError(
                f"Name the column of texts in {name} with --text, or give a .txt file."
            )
        else:
            roles = {"text": text_columns(self.text), "twin": text_columns(self.twin)}
            wanted = [*roles["text"], *roles["twin"]]
            split = self.dataset_split
            split = split_of_test(name, split) if file == "test" else split
            read = Source(name, wanted, split, encoding=self.encoding).read()
            table, unread = read.frame, read.unread
            texts = {role: self._texts(table, own, name) for role, own in roles.items() if own}
            frame = pd.DataFrame(texts)
        whole = frame.assign(file=file, row=range(len(frame))).dropna()
        if self.swap:
            whole = whole.assign(twin=swap_words(whole.text, read_pairs(self.swap)))
        empty = Omission(
            "inputs", f"rows of {Path(name).name} without a text", len(frame) - len(whole)
        )
        return whole, table, [*unread, empty]

    def _texts(self, table: pd.DataFrame, names: list[str], source: str) -> list[str | None]:
        columns = (table[find_column(table, name, source)] for name in names)
        return joined_texts([with_template(c, self.tokenizer) for c in cells] for cells in columns)


def read_prompts(path: Path, encoding: str | None) -> list[str]:
    return list(dict.fromkeys(_lines(path, encoding)))


def _lines(path: Path, encoding: str | None) -> list[str]:
    if not (lines := list(filter(None, read_lines(path, encoding)))):
        raise InputError(f"{path.name} is empty. Write one text on each line.")
    tell(f"Read {counted(len(lines), 'line')} from {path}.")
    return lines


def _clusters(frame: pd.DataFrame) -> np.ndarray:
    """A number that rows share if a text or twin of one is a text or twin of another."""
    twins = frame.twin.fillna(frame.text) if "twin" in frame else frame.text
    folded = [" ".join(text.casefold().split()) for text in (*frame.text, *twins)]
    same_row = np.tile(np.arange(len(frame)), 2)
    return linked(same_row, pd.factorize(np.array(folded, dtype=object))[0])[: len(frame)]
