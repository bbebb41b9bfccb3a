"""A command's data: the rows, their attributes, and which of them are held out."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..data.attributes import Attribute, read_attributes, spelling
from ..data.splits import hold_out, linked, repeated_vectors, strata, unit_codes
from ..errors import InputError, quoted, warn
from ..io.columns import column_key, describe, find_column, vector_columns
from ..io.encoding import Encoder, warn_of_cuts
from ..io.numbers import read_vectors
from ..io.reading import Source
from .matching import by_name, fitted_order
from .options import DataOptions

_MOST_HELD_OUT = 30_000
_FEWEST_ROWS = 24


class Rows:
    """DATA followed by the `--test` file. There are `texts`, `vectors`, or neither.

    `also` names further columns to read. `vector_names` are those of a run of vector columns.
    """

    def __init__(
        self, options: DataOptions, needs_input: bool = True, also: Sequence[str] = ()
    ) -> None:
        self.options, quantities = options, options.continuous or []
        names = list(
            {column_key(n): n.strip() for n in (*(options.protected or []), *quantities)}.values()
        )
        others = options.text, options.label, options.prediction, options.baseline_prediction
        self._columns = [*names, *filter(None, (*others, options.split_by, *also))]
        if options.text and options.vector:
            raise InputError("Both --text and --vector are given. Pass one of them.")
        if options.label and column_key(options.label) in map(column_key, names):
            raise InputError(
                f"{options.label!r} is both --label and --protected. Choose another label."
            )
        self.vector_names: list[str] | None = None
        self._in_file: list[str] = []
        parts = [
            self._read(name, needs_input) for name in filter(None, (options.data, options.test))
        ]
        self.frame = pd.concat([frame for frame, _ in parts], ignore_index=True)
        self.from_test = np.arange(len(self.frame)) >= len(parts[0][0])
        self.texts: list[str] | None = self.frame[options.text].tolist() if options.text else None
        found = [vectors for _, vectors in parts if vectors is not None]
        if len({vectors.shape[1] for vectors in found}) > 1:
            widths = " and ".join(str(vectors.shape[1]) for vectors in found)
            raise InputError(
                f"DATA and --test hold vectors of width {widths}. Use one encoder for both."
            )
        self.vectors = np.concatenate(found) if found else None
        continuous = [n for n in names if column_key(n) in map(column_key, quantities)]
        self.attributes = read_attributes(self.frame[names], continuous) if names else []

    def _read(self, name: str, needs_input: bool) -> tuple[pd.DataFrame, np.ndarray | None]:
        options = self.options
        wanted = [*self._columns, *filter(None, [options.vector])]
        table = Source(name, wanted, options.split, encoding=options.encoding).table()
        if options.join:
            other = Source(options.join, wanted, encoding=options.encoding).table()
            table = _joined(table, other, name, options.join)
        frame = pd.DataFrame(
            {c: table[find_column(table, c, name)].astype(object) for c in self._columns}
        )
        for column in {*self._columns} - {options.text}:
            marked = (
                frame[column]
                .map(lambda v: (spelling(v) or "").casefold())
                .isin(map(column_key, options.unknown or []))
            )
            if marked.any():
                warn(
                    f"In {column!r}, {marked.sum():,} cells "
                    f"({quoted(set(frame[column][marked]))}) are read as unknown."
                )
                frame.loc[marked, column] = None
        if options.text:
            # Half an emoji, which JSON can hold, is no text to a tokenizer.
            texts = (spelling(cell) for cell in frame[options.text])
            frame[options.text] = [
                text and text.encode(errors="replace").decode() for text in texts
            ]
            if (empty := frame[options.text].isna()).any():
                warn(f"{empty.sum():,} rows of {Path(name).name} have no text and are left out.")
            return frame[~empty], None
        if not (needs_input or options.vector):
            return frame, None
        named = {find_column(table, column, name) for column in self._columns}
        columns = vector_columns(table.drop(columns=list(named)), options.vector, name)
        if len(columns) > 1 or not options.vector:
            warn(f"The vectors are read from {describe(columns)!r}.")
        if not self._in_file:
            self._in_file = list(table.columns)
            self.vector_names = columns if len(columns) > 1 else None
        elif self.vector_names and len(columns) > 1:
            columns = [columns[i] for i in by_name(columns, self.vector_names, name)]
        return frame, read_vectors(table, columns, name)

    def vectors_for(self, eraser: Any) -> np.ndarray:
        """The file's vectors, put for good into the order of a fitted eraser's columns."""
        assert self.vectors is not None
        if (names := self.vector_names) and (
            order := fitted_order(
                eraser.head_, self.vectors, names, self._in_file, self.options.data
            )
        ):
            self.vectors, self.vector_names = self.vectors.take(order, 1), [names[i] for i in order]
        return self.vectors

    def column(self, name: str | None, rows: Any) -> np.ndarray | None:
        return None if name is None else self.frame[name].to_numpy()[rows]

    def attributes_of(self, rows: Any) -> list[Attribute]:
        return [attribute.take(rows) for attribute in self.attributes]

    def encode(self, encoder: Encoder) -> np.ndarray:
        vectors = encoder.encode(self.texts or [], progress=True)
        warn_of_cuts(encoder.truncated, encoder.limit)
        return vectors

    def units(self) -> np.ndarray:
        """A number that rows share if they have the same text, vector or `--split-by` value."""
        if self.texts is not None:
            same = pd.factorize(np.array([column_key(text) for text in self.texts], object))[0]
        else:
            same = (
                np.arange(len(self.frame))
                if self.vectors is None
                else repeated_vectors(self.vectors)
            )
        return (
            linked(same, unit_codes(self.frame[self.options.split_by]))
            if self.options.split_by
            else same
        )

    def digest(self) -> str:
        if self.texts is not None:
            return hashlib.sha256("\0".join(self.texts).encode()).hexdigest()
        with np.errstate(over="ignore"):  # saved models hold the digest of float32 values
            return hashlib.sha256(np.ascontiguousarray(self.vectors, np.float32).data).hexdigest()

    def record(self, fit: np.ndarray) -> dict[str, str]:
        """One digest of all the rows, and a bit for each, by which a model knows its own file."""
        bits = np.packbits(np.isin(np.arange(len(self.frame)), fit))
        return {"sha256": self.digest(), "fitted_on": base64.b64encode(bits.tobytes()).decode()}

    def unseen_by(self, config: Any) -> np.ndarray:
        """Which rows a saved model was not fitted on, as far as its `record` can tell."""
        record = getattr(config, "farm_data", {})
        if record.get("sha256") != self.digest():
            warn("These rows are taken to be new to the model. Its fitting rows would flatter it.")
            return np.ones(len(self.frame), dtype=bool)
        bits = np.frombuffer(base64.b64decode(record["fitted_on"]), np.uint8)
        seen = np.unpackbits(bits, count=len(self.frame))
        warn(f"The model was fitted on {seen.sum():,} of these rows, and they are left out.")
        return seen == 0

    def split(self, share: float) -> tuple[np.ndarray, np.ndarray]:
        """The rows to fit on and the rows held out, with no unit on both sides."""
        units = self.units()
        if self.options.test:
            fit = ~self.from_test
            held = self.from_test & ~np.isin(units, units[fit])
            if dropped := int((self.from_test & ~held).sum()):
                warn(
                    f"{dropped:,} rows of --test repeat a text, vector or author of DATA and "
                    "are left out."
                )
        else:
            share = min(share, _MOST_HELD_OUT / len(units))
            held = hold_out(
                strata(self.attributes, len(units)),
                share,
                np.random.default_rng(self.options.seed),
                units,
            )
            fit = ~held
        if min(fit.sum(), held.sum()) < _FEWEST_ROWS // 2:
            raise InputError(
                f"Keeping repeated rows and authors on one side leaves {fit.sum():,} rows to "
                "fit on and "
                f"{held.sum():,} to test on. Each side needs {_FEWEST_ROWS // 2} at the very "
                "least, and a few thousand for a useful result. Pass more distinct rows."
            )
        return np.flatnonzero(fit), np.flatnonzero(held)

    def audit_options(self, rows: np.ndarray) -> dict[str, Any]:
        return {
            "groups": self.attributes_of(rows),
            "labels": self.column(self.options.label, rows),
            "regression": self.options.regression,
            "split_by": self.units()[rows],
            "random_state": self.options.seed,
        }


def _joined(table: pd.DataFrame, other: pd.DataFrame, name: str, other_name: str) -> pd.DataFrame:
    """`table` with the columns of `other`, matched by word if both have words, else by position."""
    words = [
        next((c for c in t if column_key(c) in ("word", "words")), None) for t in (table, other)
    ]
    if None in words:
        if len(table) != len(other):
            raise InputError(
                f"{name} has {len(table):,} rows and {other_name} has {len(other):,}. Give both "
                "the same rows in the same order, or a 'word' column each."
            )
        return table.join(other.drop(columns=table.columns, errors="ignore").set_axis(table.index))
    table, other = (t.astype({word: object}) for t, word in zip((table, other), words, strict=True))
    if len(twice := other[words[1]][other[words[1]].duplicated()]):
        raise InputError(
            f"{other_name} lists {quoted(twice)} more than once. Keep one row for each word."
        )
    joined = table.join(
        other.set_index(words[1]).drop(columns=table.columns, errors="ignore"),
        on=words[0],
        how="inner",
    )
    if len(joined) < len(other):
        warn(
            f"{len(other) - len(joined):,} words of {Path(other_name).name} have no vector "
            "and are left out."
        )
    return joined
