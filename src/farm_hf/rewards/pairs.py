"""Pairs of answers as the penalty's rows.

TRL stacks a batch's chosen answers on its rejected ones. Each answer is then a row, and whether it
was chosen is its label. Everywhere else the rows come pair by pair, with the chosen answer first.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor

from ..data.attributes import Attribute
from ..data.reweighting import MAX_WEIGHT
from ..data.tasks.classes import Classes
from ..errors import InputError, quoted
from ..running.sites import Site
from ..training.arguments import FaRMTrainingArguments
from ..training.columns import SIDE, Batch, ColumnNames, Columns, Rows, own_weights
from ..training.hooks import ClassifierHooks
from ..training.reading import Coding, class_names_of, named, read_columns
from ..training.targets import Targets
from ..training.whole_batch import WholeBatch
from .statistics import SIDES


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
class PairColumns(Columns):
    """The columns of stacked answers. `answers` go with the `codings`."""

    answers: Sequence[AnswerColumns]

    @classmethod
    def names_for(cls, args: FaRMTrainingArguments, label_names: list[str]) -> ColumnNames:
        names = super().names_for(args, [SIDE])
        by_side = [f"{side}_{name}" for name in names.protected for side in SIDES]
        return replace(names, hidden=names.hidden + by_side)

    @classmethod
    def read(cls, dataset: Any, names: ColumnNames, model: Any) -> Self:
        stored = read_columns(dataset, names.hidden)
        found = (AnswerColumns.find(dataset, name, list(stored)) for name in names.protected)
        answers = [each for each in found if each]
        codings = [
            Coding.of(
                None, each.attribute, each.stacked(stored), each.attribute in names.continuous
            )
            for each in answers
        ]
        labels = _side_labels(len(next(iter(stored.values()), ())))
        weights = own_weights(stored, names)
        weights = None if weights is None else np.tile(weights, 2)
        targets = PairTargets(Classes, "text-classification")
        return cls(names, targets, codings, labels, weights, answers)

    def batch_entries(self, rows: Rows, batch: Batch) -> Batch:
        columns = {name: [row.get(name) for row in rows] for name in self.names.hidden}
        values = [answers.stacked(columns) for answers in self.answers]
        sides = {SIDE: torch.from_numpy(_side_labels(len(rows)))}
        return self._entries(values, [*rows, *rows], batch) | sides

    def _attribute_not_found(self, missing: list[str], dataset: Any) -> InputError:
        name = missing[0]
        return InputError(
            f"The pairs have no {name!r}, and no 'chosen_{name}' with 'rejected_{name}'. "
            f"They have {quoted(next(iter(dataset), {}), 20)}. Add the first if {name} "
            "belongs to the pair, or the other two if each answer has its own."
        )


class PairWeights:
    """Weighs pairs so that each of two groups wins against the other as often as it loses.

    The group then says nothing about which answer was chosen. Both answers get their pair's weight.
    A pair within one group has the weight 1. `memberships` are those of the stacked answers, times
    their own weights.
    """

    def __init__(self, attribute: Attribute, memberships: np.ndarray) -> None:
        self.name = attribute.name
        self._attribute = attribute
        # A pair's own weight counts once.
        chosen, rejected = np.split(memberships, 2)[0], np.split(attribute.memberships(), 2)[1]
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
        self, attribute: Attribute, memberships: np.ndarray, strata: np.ndarray, feedback: float
    ) -> PairWeights:
        return PairWeights(attribute, memberships)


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


def _side_labels(pairs: int) -> np.ndarray:
    """The labels of stacked answers: 1 for the chosen, and 0 for the rejected."""
    return np.repeat([1, 0], pairs)
