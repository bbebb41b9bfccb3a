"""Pairs of answers as the penalty's rows.

TRL stacks a batch's chosen answers on its rejected ones. Each answer is then a row, and whether it
was chosen is its label.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor

from ..data.attributes import Attribute
from ..data.tasks.classes import Classes
from ..errors import InputError, quoted
from ..running.sites import Site
from ..training.columns import (
    KEY,
    SIDE,
    AttributeCollator,
    Batch,
    Coding,
    class_names_of,
    named,
    read_columns,
)
from ..training.hooks import ClassifierHooks
from ..training.targets import Targets
from ..training.weights import MAX_WEIGHT, Weights
from ..training.whole_batch import WholeBatch
from .statistics import SIDES


def columns_for(attributes: Sequence[str]) -> list[str]:
    """Every column that could hold one of these attributes."""
    return [*attributes, *(f"{side}_{name}" for name in attributes for side in SIDES)]


def side_labels(pairs: int) -> np.ndarray:
    """The labels of stacked answers: 1 for the chosen, and 0 for the rejected."""
    return np.repeat([1, 0], pairs)


@dataclass(frozen=True)
class AnswerColumns:
    """The columns with an attribute of the chosen and of the rejected answer. They may be one."""

    attribute: str
    class_names: Sequence[list[str] | None]
    names: Sequence[str]

    @classmethod
    def find(cls, dataset: Any, attribute: str, present: Sequence[str]) -> Self | None:
        own = [f"{side}_{attribute}" for side in SIDES]
        found = [name for name in (attribute, *own) if name in present]
        if not found:
            return None
        if found not in (own, [attribute]):
            raise InputError(
                f"The pairs have {quoted(found)}. Keep either {attribute!r}, if it belongs to the "
                f"pair, or both {own[0]!r} and {own[1]!r}, if each answer has its own."
            )
        names = own if found == own else [attribute, attribute]
        return cls(attribute, [class_names_of(dataset, name) for name in names], names)

    def stacked(self, columns: Mapping[str, Sequence[Any]]) -> list[Any]:
        """The chosen answers' values and then the rejected ones', with classes by name."""
        with_booleans = [n for n in self.names if any(isinstance(x, bool) for x in columns[n])]
        with_numbers = [n for n in self.names if any(type(x) in (int, float) for x in columns[n])]
        if with_booleans and set(with_numbers) - set(with_booleans):
            raise InputError(
                f"{with_booleans[0]!r} holds True and False, but the other answers' column holds "
                "numbers. Write both alike, as with pairs.cast_column(name, Value('int64'))."
            )
        sides = zip(self.names, self.class_names, strict=True)
        return [value for name, classes in sides for value in named(columns[name], name, classes)]


@dataclass(frozen=True)
class PairCollator(AttributeCollator):
    """TRL's collator, and each answer's codes and side. `answers` go with the `codings`."""

    answers: Sequence[AnswerColumns]

    @classmethod
    def of(
        cls, collate: Any, dataset: Any, attributes: Sequence[str], continuous: Sequence[str]
    ) -> Self:
        columns = columns_for(attributes)
        stored = read_columns(dataset, columns)
        found = (AnswerColumns.find(dataset, name, list(stored)) for name in attributes)
        answers = [each for each in found if each]
        codings = [
            Coding.of(None, each.attribute, each.stacked(stored), each.attribute in continuous)
            for each in answers
        ]
        return cls(collate, columns, codings, PairTargets(Classes, "text-classification"), answers)

    def require(self, dataset: Any, attributes: Sequence[str]) -> None:
        """Each of these attributes was found, and has two groups or more."""
        found = [each.attribute for each in self.answers]
        for name in attributes:
            if name not in found:
                raise InputError(
                    f"The pairs have no {name!r}, and no 'chosen_{name}' with 'rejected_{name}'. "
                    f"They have {quoted(next(iter(dataset), {}), 20)}. Add the first if {name} "
                    "belongs to the pair, or the other two if each answer has its own."
                )
        for coding in self.codings:
            coding.attribute.require_groups()

    def __call__(self, rows: list[Mapping[str, Any]]) -> Batch:
        rest = [{k: v for k, v in row.items() if k not in self.columns} for row in rows]
        batch = dict(self.collate(rest))
        if not self.codings:
            return batch
        columns = {name: [row.get(name) for row in rows] for name in self.columns}
        codes = [
            coding.encode(answers.stacked(columns))
            for coding, answers in zip(self.codings, self.answers, strict=True)
        ]
        batch[KEY] = torch.tensor(np.column_stack(codes), dtype=torch.float32)
        batch[SIDE] = torch.from_numpy(side_labels(len(rows)))
        return batch


class PairWeights(Weights):
    """Weighs pairs so that each of two groups wins against the other as often as it loses.

    The group then says nothing about which answer was chosen. Both answers get their pair's weight.
    A pair within one group has the weight 1.
    """

    def __init__(self, attribute: Attribute) -> None:
        self.name = attribute.name
        self._attribute = attribute
        chosen, rejected = np.split(attribute.memberships(), 2)
        wins = chosen.T @ rejected
        even = (wins + wins.T) / 2
        self._table = ((even + 1) / (wins + 1)).clip(max=MAX_WEIGHT)

    def of_rows(
        self, tally: Sequence | None, numbers: np.ndarray, strata: np.ndarray
    ) -> np.ndarray:
        memberships = self._attribute.memberships(numbers)
        chosen, rejected = memberships[0::2], memberships[1::2]
        by_pair = 1 + np.einsum("na,ab,nb->n", chosen, self._table - 1, rejected)
        return by_pair.repeat(2)[:, None]


class PairTargets(Targets):
    stacked = 2
    loss_inputs = ("margin",)

    @property
    def has_recall(self) -> bool:
        return False

    def rows(self, x: Tensor, labels: Tensor) -> Tensor:
        """Pair by pair, which is one order however an update is cut into batches."""
        return x.unflatten(0, (2, -1)).transpose(0, 1).flatten(0, 1)

    def penalised_site(self, hooks: ClassifierHooks) -> Site:
        """The reward itself. On the layer below it, the same gain costs more accuracy."""
        return replace(hooks.last, output=True)

    def weights(
        self, attribute: Attribute, examples: np.ndarray, strata: np.ndarray, feedback: float
    ) -> Weights:
        return PairWeights(attribute)


class PairBatches(WholeBatch):
    """The task loss stays TRL's: every batch counts the same, and so do any repeated pairs.

    TRL gathers each batch's rewards from all processes, so no process's batch may be shorter.
    """

    @classmethod
    def of(
        cls, given: Sequence[Batch], accelerator: Accelerator, ends_epoch: bool, describe: Any
    ) -> WholeBatch:
        whole = super().of(given, accelerator, False, describe)
        return replace(whole, examples=whole.examples // 2)

    def share(self, i: int) -> float:
        return 1 / len(self.batches)
