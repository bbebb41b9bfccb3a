"""Carries the protected columns from a data set to the loss, past the collator and the model."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from accelerate.data_loader import IterableDatasetShard
from torch import Tensor

from ..data.columns import read_numbers, read_weights
from ..data.tasks.tokens import IGNORED
from ..errors import InputError, quoted
from .arguments import FaRMTrainingArguments
from .reading import Coding, plain_values, read_columns
from .targets import ELSEWHERE, Targets

Batch = dict[str, Any]
Rows = Sequence[Mapping[str, Any]]
# What we add to a batch. The groups, (rows, attributes), are codes or percentiles, NaN where
# unknown. SIDE says which answers of a batch of pairs were chosen.
GROUPS, WEIGHTS = "farm_groups", "farm_weights"
FINGERPRINTS, SIDE = "farm_fingerprints", "farm_chosen"
_INPUTS = ("input_ids", "inputs_embeds", "pixel_values", "input_values", "input_features")
# A fingerprint covers about this many evenly spaced values of an image or a recording.
_HASHED_VALUES = 16_384


@dataclass(frozen=True)
class ColumnNames:
    """`label` is a batch's entry, and `hidden` the columns that no collator or model is to see."""

    protected: list[str]
    continuous: list[str]
    weight: str | None
    label: str
    hidden: list[str]


@dataclass(frozen=True)
class Columns:
    """What a data set holds beside the model's inputs, as far as it holds it."""

    names: ColumnNames
    targets: Targets
    codings: Sequence[Coding]
    labels: Any
    weights: np.ndarray | None

    @classmethod
    def names_for(cls, args: FaRMTrainingArguments, label_names: list[str]) -> ColumnNames:
        protected, weight = args.protected_columns or [], args.farm_weight_column
        label, hidden = next(iter(label_names), "labels"), protected + ([weight] if weight else [])
        return ColumnNames(protected, args.continuous_columns or [], weight, label, hidden)

    @classmethod
    def read(cls, dataset: Any, names: ColumnNames, model: Any) -> Self:
        found = read_columns(dataset, list(dict.fromkeys(names.hidden + _label_columns(names))))
        codings = [
            Coding.of(dataset, name, found[name], name in names.continuous)
            for name in names.protected
            if name in found
        ]
        labels = _checked_labels(found, names)
        return cls(names, Targets.of(model, labels), codings, labels, own_weights(found, names))

    def require_groups(self, dataset: Any) -> None:
        """Each protected column was found in `dataset`, and has two groups or more."""
        found = [coding.attribute.name for coding in self.codings]
        if missing := [name for name in self.names.protected if name not in found]:
            raise self._attribute_not_found(missing, dataset)
        for coding in self.codings:
            coding.attribute.require_groups()

    def require_for_training(self, dataset: Any) -> None:
        if self.labels is None:
            raise InputError(
                f"The rows have no label ({quoted(_label_columns(self.names))}), and FaRMTrainer "
                "compares the groups within each label. If yours has another name, rename it. For "
                f"a reward model's pairs, use FaRMRewardTrainer. For other tasks, {ELSEWHERE}."
            )
        self.require_groups(dataset)
        if self.names.weight and self.weights is None:
            raise _not_found([self.names.weight], dataset)

    def batch_entries(self, rows: Rows, batch: Batch) -> Batch:
        """What we add to the `batch` that the user's collator has made of `rows`."""
        _require_same_rows(rows, batch)
        values = [[row.get(coding.attribute.name) for row in rows] for coding in self.codings]
        return self._entries(values, rows, batch)

    def _entries(self, values: list[list[Any]], rows: Rows, batch: Batch) -> Batch:
        """`values` are each coding's. `rows` has an entry for each row of the batch."""
        codes = [coding.encode(each) for coding, each in zip(self.codings, values, strict=True)]
        entries = {GROUPS: torch.tensor(np.column_stack(codes), dtype=torch.float32)}
        if self.weights is not None and (name := self.names.weight):
            weights = read_numbers(plain_values([row.get(name) for row in rows]), name)
            if not (weights >= 0).all():  # of a stream, only the start was checked
                raise InputError(f"A row's {name!r} is empty or negative; pass 0 or more.")
            entries[WEIGHTS] = torch.tensor(weights, dtype=torch.float32)
        inputs = [batch[name] for name in _INPUTS if torch.is_tensor(batch.get(name))]
        if inputs and all(len(x) == len(rows) for x in inputs):
            entries[FINGERPRINTS] = _fingerprints(inputs, batch.get("attention_mask"))
        return entries

    def _attribute_not_found(self, missing: list[str], dataset: Any) -> InputError:
        return _not_found(missing, dataset)


@dataclass(frozen=True)
class ColumnCollator:
    """The user's collator, which never sees the hidden columns, and our entries beside its own."""

    collate: Callable[[list[Any]], Any]
    columns: Columns

    def __call__(self, rows: Rows) -> Batch:
        hidden = self.columns.names.hidden
        batch = dict(self.collate([{k: v for k, v in r.items() if k not in hidden} for r in rows]))
        return batch | self.columns.batch_entries(rows, batch) if self.columns.codings else batch


def attach_columns(loader: Any, kind: type[Columns], names: ColumnNames, model: Any) -> Columns:
    """Make the loader's batches carry these columns, unless they do so already.

    The loader is changed in place. A user's own never passes through our code as it is built, and
    a copy of it could lose its class, its sampler or accelerate's wrapper.
    """
    collate = plain_loader(loader).collate_fn
    if isinstance(collate, ColumnCollator):
        if collate.columns.names == names:
            return collate.columns
        collate = collate.collate
    columns = kind.read(dataset_of(loader), names, model)
    plain_loader(loader).collate_fn = ColumnCollator(collate, columns)
    return columns


def columns_of(loader: Any) -> Columns:
    return plain_loader(loader).collate_fn.columns


def for_model(batch: Batch, also_without: Sequence[str] = ()) -> Batch:
    left_out = (GROUPS, WEIGHTS, FINGERPRINTS, SIDE, *also_without)
    return {name: value for name, value in batch.items() if name not in left_out}


def plain_loader(loader: Any) -> Any:
    """The torch loader inside accelerate's."""
    inner = getattr(loader, "base_dataloader", loader)
    if not isinstance(inner, torch.utils.data.DataLoader) or inner.batch_sampler is None:
        raise InputError(
            f"The data loader, a {type(inner).__name__}, does not collate rows into batches, so "
            "the protected column cannot reach the loss. Return a torch DataLoader with a "
            "batch_size or a batch_sampler."
        )
    return inner


def dataset_of(loader: Any) -> Any:
    """The loader's whole data set, not this process's shard of a stream."""
    dataset = plain_loader(loader).dataset
    return dataset.dataset if isinstance(dataset, IterableDatasetShard) else dataset


def own_weights(found: dict[str, list[Any]], names: ColumnNames) -> np.ndarray | None:
    if names.weight not in found:
        return None
    return read_weights(found[names.weight], len(found[names.weight]), repr(names.weight))


def _not_found(missing: list[str], dataset: Any) -> InputError:
    return InputError(
        f"The data set's rows have no {quoted(missing)}; they have "
        f"{quoted(next(iter(dataset), {}), 20)}. Check the name, and that neither "
        "remove_columns, set_format nor a transform hides the column."
    )


def _label_columns(names: ColumnNames) -> list[str]:
    return list(dict.fromkeys([names.label, "labels", "label", "label_ids"]))


def _checked_labels(found: dict[str, list[Any]], names: ColumnNames) -> list[Any] | None:
    """The first label column that was found, if it holds numbers."""
    name = next((name for name in _label_columns(names) if name in found), None)
    if name is None:
        return None
    for i, cell in enumerate(found[name]):
        first = cell[0] if isinstance(cell, list) and cell else cell
        if first is None or isinstance(first, str):
            raise InputError(
                f"Row {i} of {name!r} is {first!r}, but a model needs numbers. Convert names with "
                f"dataset.class_encode_column({name!r}), and give a row without a class {IGNORED}."
            )
    return found[name]


def _require_same_rows(rows: Rows, batch: Batch) -> None:
    """Codes are matched with a batch by position. Its labels show if rows were moved or dropped."""
    name = next((name for name in ("labels", "label") if name in rows[0]), None)
    labels = batch.get("labels")
    if name is None or not isinstance(labels, Tensor):
        return
    same = len(labels) == len(rows)
    if same and labels.ndim == 1 and not labels.is_floating_point():
        given, found = plain_values([row[name] for row in rows]), labels.tolist()
        # Labels that the collator has recoded show nothing about their order.
        recoded = Counter(map(str, given)) != Counter(map(str, found))
        same = given == found or recoded
    if not same:
        raise InputError(
            "The collator drops, adds or reorders rows, so they no longer match their groups. "
            "Filter the data set beforehand, and sort in a sampler."
        )


def _fingerprints(inputs: list[Tensor], mask: Tensor | None) -> Tensor:
    """A 64-bit hash of what the model reads of each row, whatever its padding and precision."""
    digests = [hashlib.blake2b(digest_size=8) for _ in range(len(inputs[0]))]
    for x in inputs:
        rows = list((x.detach().float() if x.is_floating_point() else x.long()).cpu().numpy())
        if mask is not None and mask.shape == x.shape[:2]:
            rows = [row[kept] for row, kept in zip(rows, mask.cpu().numpy() > 0, strict=True)]
        elif x.ndim == 2:
            rows = [np.trim_zeros(row, "b") for row in rows]
        for digest, row in zip(digests, rows, strict=True):
            digest.update(row.ravel()[:: 1 + row.size // _HASHED_VALUES].tobytes())
    return torch.tensor([int.from_bytes(each.digest(), "little", signed=True) for each in digests])
