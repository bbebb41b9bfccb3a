"""Reads columns of any data set that a `Trainer` takes, and codes the protected ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import torch

from ..data.attributes import UNKNOWN, Attribute, percentiles
from ..data.columns import cells, group_key, read_numbers, spelling
from ..data.groups import combination_code, read_attribute
from ..errors import InputError, warn

STREAMED_ROWS = 10_000
_COMPARED_ROWS = 64


def is_stream(dataset: Any) -> bool:
    return isinstance(dataset, torch.utils.data.IterableDataset) or not hasattr(dataset, "__len__")


def read_columns(dataset: Any, names: Sequence[str]) -> dict[str, list[Any]]:
    """Those of the named columns that the rows show, as they show them. Of a stream, its start."""
    if is_stream(dataset):
        return _columns(islice(dataset, STREAMED_ROWS), names)
    size = len(dataset)
    first = _columns(map(dataset.__getitem__, range(min(size, _COMPARED_ROWS))), names)
    if not first or size <= _COMPARED_ROWS:
        return first
    if set(first) <= set(getattr(dataset, "column_names", ())):
        stored = _stored_columns(dataset, list(first))
        # As text, so that a NaN equals itself.
        if all(str(stored[name][:_COMPARED_ROWS]) == str(first[name]) for name in first):
            return stored
    return _columns(map(dataset.__getitem__, range(size)), names)


def _stored_columns(dataset: Any, names: list[str]) -> dict[str, list[Any]]:
    """Columns of a `datasets.Dataset`, without a transform, which may decode an image a row."""
    if dataset.format["type"] == "custom":
        dataset = dataset.with_format(None)
    table = dataset.select_columns(names)[:]
    return {name: plain_values(table[name]) for name in names}


def _columns(rows: Any, names: Sequence[str]) -> dict[str, list[Any]]:
    kept = []
    for row in rows:
        if not isinstance(row, Mapping):
            raise InputError(
                f"The data set's rows are of type {type(row).__name__}. Return each as a dict, "
                "so that the protected column and the label can be found by name."
            )
        kept.append({name: row[name] for name in names if name in row})
    shown = [name for name in names if any(name in row for row in kept)]
    return {name: plain_values([row.get(name) for row in kept]) for name in shown}


def plain_values(column: Any) -> list[Any]:
    """Python values. A float32 is read as it prints, so that a format's 0.1 is named 0.1."""

    def plain(value: Any) -> Any:
        if getattr(value, "shape", None) == () and str(value.dtype).endswith("float32"):
            return float(str(np.float32(value.item())))
        return value.tolist() if hasattr(value, "tolist") else value

    values = column.numpy() if torch.is_tensor(column) else column
    return [plain(value) for value in values]


@dataclass(frozen=True)
class Coding:
    """One column's fixed coding, the same in every process and after a resume."""

    attribute: Attribute
    class_names: list[str] | None
    ordered: np.ndarray | None

    @classmethod
    def of(cls, dataset: Any, name: str, values: Any, continuous: bool) -> "Coding":
        class_names = class_names_of(dataset, name)
        attribute = read_attribute(named(values, name, class_names), name, continuous)
        ordered = None if attribute.values is None else np.sort(attribute.values[attribute.known])
        return cls(attribute, class_names, ordered)

    def encode(self, values: Any) -> np.ndarray:
        name, values = self.attribute.name, plain_values(values)
        if self.ordered is not None:
            return percentiles(read_numbers(values, name), self.ordered)
        codes = self._codes(values)
        if None in codes:
            warn(
                f"{name!r} has a group that the data set's first rows did not lead us to expect, "
                "and it is read as unknown. Shuffle a stream, so that each group is among its "
                f"first {STREAMED_ROWS:,} rows; recode a column with `map`, not in a transform."
            )
        return np.array(
            [np.nan if code in (None, UNKNOWN) else code for code in codes], dtype=float
        )

    def _codes(self, values: list[Any]) -> list[int | None]:
        """None for a group that this coding does not have."""
        if self.attribute.overlap is not None:
            return [combination_code(self.attribute, value) for value in values]
        codes = {group_key(group): j for j, group in enumerate(self.attribute.groups)}
        by_name = named(values, self.attribute.name, self.class_names)
        keys = (group_key(spelling(value) or "") for value in by_name)
        return [codes.get(key) if key else UNKNOWN for key in keys]

    def decode(self, numbers: np.ndarray) -> Attribute:
        """The attribute of rows that `encode` turned into `numbers`."""
        name = self.attribute.name
        if self.ordered is None:
            codes = np.nan_to_num(numbers, nan=-1).astype(int)
            return replace(self.attribute, codes=codes)
        count = len(self.ordered)
        places = (np.nan_to_num(numbers) * count).astype(int).clip(0, count - 1)
        values = np.where(np.isnan(numbers), np.nan, self.ordered[places])
        return read_attribute(values, name, continuous=True)


def class_names_of(dataset: Any, name: str) -> list[str] | None:
    """Those of a `ClassLabel` column."""
    features = getattr(dataset, "features", None) or {}
    return getattr(features.get(name), "names", None)


def named(values: Any, name: str, class_names: list[str] | None) -> np.ndarray:
    values = cells(values, name)
    if class_names is None:
        return values

    def name_of(value: Any) -> Any:
        if isinstance(value, str):
            return value
        return None if pd.isna(value) or value < 0 else class_names[int(value)]

    return np.array([name_of(value) for value in values], dtype=object)
