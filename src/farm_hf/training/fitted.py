"""Recognises the rows that a model was fitted on. The record is kept in memory, and never saved."""

import math
from dataclasses import dataclass, field
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.utils.data import DataLoader

from ..decisions.constraint import Constraint
from ..running.sites import bare
from .columns import FINGERPRINTS, dataset_of, plain_loader
from .reading import STREAMED_ROWS, is_stream

_BATCH_SIZE = 16


@dataclass
class FittedRecord:
    """The fingerprints of the rows that one model's weights were fitted on.

    Attributes:
        datasets: Those whose rows are already among the `fingerprints`.
        has_gaps: Whether the model was also fitted on rows that cannot be recognised.
    """

    fingerprints: set[int] = field(default_factory=set)
    datasets: list[Any] = field(default_factory=list)
    has_gaps: bool = False

    @classmethod
    def of(cls, model: Any) -> "FittedRecord":
        """The model's record, which lasts as long as the model and serves any trainer of it."""
        model = bare(model)
        return _RECORDS.setdefault(model, cls(has_gaps=Constraint.of(model.config) is not None))

    @property
    def is_complete(self) -> bool:
        return bool(self.fingerprints) and not self.has_gaps

    def covers(self, dataset: Any) -> bool:
        return any(dataset is known for known in self.datasets)

    def add_dataset(self, dataset: Any, loader: DataLoader, trained_rows: int) -> None:
        """Add rows that were trained on earlier, as before a checkpoint. `loader` collates them.

        A stream may be endless, and is read as far as the `trained_rows` can have reached.
        """
        self.check_repeatable(loader)
        most = max(STREAMED_ROWS, trained_rows) if is_stream(dataset) else len(dataset)
        self.fingerprints.update(_fingerprints(loader, most))
        self.datasets.append(dataset)

    def check_repeatable(self, loader: DataLoader) -> None:
        """Notice if a row differs each time that it is read, as under random augmentation."""
        first = _fingerprints(loader, _BATCH_SIZE)
        self.has_gaps |= not first or first != _fingerprints(loader, _BATCH_SIZE)

    def pass_on(self, model: Any, fingerprints: list[int]) -> None:
        """Give the record to a model that was made from this one, and fitted on further rows."""
        _RECORDS[model] = FittedRecord(
            self.fingerprints | set(fingerprints), list(self.datasets), not self.is_complete
        )


# It is no attribute of a model, so that no way of saving or pickling a model can include it.
_RECORDS: WeakKeyDictionary[Any, FittedRecord] = WeakKeyDictionary()


def _fingerprints(loader: DataLoader, rows: int) -> list[int]:
    """Those of the first rows of the loader's whole data set."""
    collate, generator = plain_loader(loader).collate_fn, torch.Generator()
    in_order = DataLoader(dataset_of(loader), _BATCH_SIZE, collate_fn=collate, generator=generator)
    batches = islice(in_order, math.ceil(rows / _BATCH_SIZE))
    found = (batch[FINGERPRINTS].tolist() for batch in batches if FINGERPRINTS in batch)
    return [fingerprint for part in found for fingerprint in part]
