"""Carries the protected columns from a data set to the loss, past the collator and the model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch

from ..data.attributes import Attribute, cells, percentiles, read_attribute, read_numbers, spelling
from ..errors import warn

# The batch's entry, (rows, attributes): a group's code or a percentile, NaN where unknown.
KEY = "farm_attributes"
_STREAMED_ROWS = 10_000


def read_columns(dataset: Any, names: Sequence[str]) -> dict[str, Any]:
    """Those of the named columns that the data set's rows show. Of a stream, its first rows."""
    if isinstance(dataset, torch.utils.data.IterableDataset) or not hasattr(dataset, "__len__"):
        rows = list(islice(dataset, _STREAMED_ROWS))
        shown = [name for name in names if rows and name in rows[0]]
    else:
        shown = [name for name in names if len(dataset) and name in dataset[0]]
        stored = hasattr(dataset, "with_format") and dataset.format["type"] != "custom"
        if stored:
            table = dataset.with_format("arrow", columns=shown)[:]
            return {name: table[name].to_pylist() for name in shown}
        whole = map(dataset.__getitem__, range(len(dataset) if shown else 0))
        rows = [{name: row.get(name) for name in shown} for row in whole]
    return {name: [row.get(name) for row in rows] for name in shown}


@dataclass(frozen=True)
class Coding:
    """One column's fixed coding, the same in every process and after a resume."""

    attribute: Attribute
    class_names: list[str] | None
    ordered: np.ndarray | None

    @classmethod
    def of(cls, dataset: Any, name: str, values: Any, continuous: bool) -> "Coding":
        names = getattr((getattr(dataset, "features", None) or {}).get(name), "names", None)
        attribute = read_attribute(_named(values, name, names), name, continuous)
        known = None if attribute.values is None else np.sort(attribute.values[attribute.known])
        return cls(attribute, names, known)

    def encode(self, values: Any) -> np.ndarray:
        name = self.attribute.name
        if self.ordered is not None:
            return percentiles(read_numbers(values, name), self.ordered)
        codes = {group.casefold(): j for j, group in enumerate(self.attribute.groups)}
        keys = [
            (spelling(value) or "").casefold() for value in _named(values, name, self.class_names)
        ]
        if any(key and key not in codes for key in keys):
            warn(
                f"{name!r} has a group that is not among the first {_STREAMED_ROWS:,} rows of the "
                "stream, and is read as unknown. Shuffle the stream."
            )
        return np.array([codes.get(key, np.nan) for key in keys], dtype=float)

    def decode(self, numbers: np.ndarray) -> Attribute:
        """The attribute of rows that `encode` turned into `numbers`."""
        name = self.attribute.name
        if self.ordered is None:
            return Attribute(
                name, self.attribute.groups, np.nan_to_num(numbers, nan=-1).astype(int)
            )
        places = (
            (np.nan_to_num(numbers) * len(self.ordered)).astype(int).clip(0, len(self.ordered) - 1)
        )
        return read_attribute(np.where(np.isnan(numbers), np.nan, self.ordered[places]), name, True)


def _named(values: Any, name: str, class_names: list[str] | None) -> np.ndarray:
    values = cells(values, name)
    if class_names is None:
        return values
    return np.array([None if i is None or i < 0 else class_names[i] for i in values], dtype=object)


@dataclass(frozen=True)
class AttributeCollator:
    """The user's collator, which never sees the protected columns, and their codes under `KEY`."""

    collate: Callable[[list[Any]], Any]
    columns: Sequence[str]
    codings: Sequence[Coding]

    def __call__(self, rows: list[Mapping[str, Any]]) -> dict[str, Any]:
        rest = [{k: v for k, v in row.items() if k not in self.columns} for row in rows]
        batch = dict(self.collate(rest))
        if self.codings:
            codes = [c.encode([row.get(c.attribute.name) for row in rows]) for c in self.codings]
            batch[KEY] = torch.tensor(np.column_stack(codes), dtype=torch.float32)
        return batch
