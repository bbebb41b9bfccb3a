"""How a model's outputs become scores and decisions, and how decisions are compared."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from ..data.attributes import UNKNOWN
from ..data.tasks.positive import usual_positive
from ..errors import InputError
from .draws import TermDraw

# Takes two arrays of answers, and gives how much they differ along the last axis.
Difference = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class ClassScale:
    """The outputs of a classifier, which have their `names` along the last axis.

    Attributes:
        threshold: Each output is a decision of its own against this. With None the highest wins.
        to_scores: Gives probabilities, unless `are_probabilities` is False.
    """

    names: tuple[str, ...]
    threshold: float | None = None
    to_scores: Callable[[np.ndarray], np.ndarray] = np.asarray
    are_probabilities: bool = True

    @classmethod
    def of_logits(cls, names: tuple[str, ...]) -> Self:
        return cls(names, None, partial(softmax, axis=-1))

    @classmethod
    def of(cls, config: Any) -> Self:
        names = tuple(str(config.id2label[j]) for j in range(config.num_labels))
        is_multi_label = len(names) == 1 or config.problem_type == "multi_label_classification"
        return cls(names, 0.0, expit) if is_multi_label else cls.of_logits(names)

    def decisions(self, outputs: np.ndarray) -> np.ndarray:
        """Whether each class is chosen, in the shape of `outputs`."""
        if self.threshold is not None:
            return outputs >= self.threshold
        return outputs.argmax(-1, keepdims=True) == np.arange(len(self.names))

    @property
    def classes(self) -> tuple[str, ...]:
        """What labels may be. Those of a single score are 0 and 1."""
        if self.threshold is not None and len(self.names) > 1:
            raise InputError(
                "The model may choose several classes for a text. Leave out the labels."
            )
        return self.names if self.threshold is None else ("0", "1")

    def chosen(self, outputs: np.ndarray) -> np.ndarray:
        """Each row's place among the `classes`."""
        decisions = self.decisions(outputs)
        places = decisions.argmax(1) if self.threshold is None else decisions[:, 0].astype(int)
        return np.where(np.isnan(outputs).any(1), UNKNOWN, places)

    def scored_column(self, sides: list[np.ndarray]) -> int:
        """The positive one of two classes, or else the one that groups move most."""
        if len(self.names) == 2 and self.threshold is None:
            return (usual_positive(self.names) or (1,))[0]
        moves = [np.ptp(self.to_scores(each).mean((0, 2)), 0) for each in sides]
        return int(np.max(moves, 0).argmax())


@dataclass(frozen=True)
class RankScale:
    """The scores of a ranker. A decision is whether a text is above a rival from its block.

    `rivals` are the other sentences' usual scores, and `spread` is how much those differ.
    """

    rivals: np.ndarray
    spread: float

    @classmethod
    def of(cls, outputs: np.ndarray, draw: TermDraw) -> Self:
        size = draw.block_size
        usual = outputs.mean((1, 2, 3)).reshape(-1, size)
        wording = pd.factorize(pd.Series([f.parts for f in draw.frames]))[0].reshape(-1, size)
        columns = (
            np.where(np.roll(wording, step, 1) == wording, -np.inf, np.roll(usual, step, 1))
            for step in range(1, size)  # a repeated template is no rival of itself
        )
        return cls(np.stack([column.ravel() for column in columns], 1), float(usual.std(1).mean()))

    def decisions(self, outputs: np.ndarray) -> np.ndarray:
        return outputs > self.rivals[:, None, None]


def flipped(a: np.ndarray, b: np.ndarray, ranks: bool) -> np.ndarray:
    """The share of a ranker's decisions that differ, or whether any of a classifier's does."""
    return (a != b).mean(-1) if ranks else (a != b).any(-1).astype(float)


def against_others(
    own: np.ndarray, group: int, values: np.ndarray, compare: Difference
) -> np.ndarray:
    """The mean difference of `own`, (sentences, terms, ...), from all other groups' `values`."""
    return compare(own[:, None, None], np.delete(values, group, 1)[:, :, :, None]).mean((1, 2))


def between_groups(values: np.ndarray, compare: Difference) -> np.ndarray:
    """Each term's mean difference from all other groups' terms, of (sentences, groups, 2, ...)."""
    groups = range(values.shape[1])
    return np.stack([against_others(values[:, j], j, values, compare) for j in groups], 1)
