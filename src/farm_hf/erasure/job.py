"""What an eraser is fitted on."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import torch

from ..data.attributes import Attribute
from ..data.tasks import Task
from ..data.vectors import Vectors

T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    """The rows that a method is fitted on, and how to compute.

    `weights` are (n,), and 0 for a row that takes no part. `unit` says that rows have length 1.
    `columns` are the attributes as they were given. In `attributes`, each group that overlaps
    with others is a yes and no of its own.

    The groups are to be made alike within the strata `within`, which come from the kept `task`;
    without one, all rows are one stratum. `effort` is the share of its usual steps to take.
    With `half`, the vectors were encoded in bfloat16, and a method may multiply in it too.
    The trials of "auto" share one `cache`, so that their common steps run `once`.
    """

    vectors: Vectors
    columns: list[Attribute]
    attributes: list[Attribute]
    task: Task | None
    within: Attribute
    weights: np.ndarray
    twins: Vectors | None
    unit: bool
    device: torch.device
    generator: torch.Generator
    progress: bool | None
    effort: float = 1.0
    half: bool = False
    cache: dict[Any, Any] = field(default_factory=dict)

    @property
    def labelled(self) -> np.ndarray:
        """The rows that have a weight and a label to keep."""
        return np.flatnonzero(self.task.complete & (self.weights > 0) if self.task else [])

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.generator.initial_seed())

    def reweighted(self, weights: np.ndarray) -> "Job":
        return replace(self, weights=weights, cache={})

    def once(self, step: Callable[["Job"], T]) -> T:
        """The result of `step(self)`, which must depend on nothing but the rows and the seed."""
        if step not in self.cache:
            self.cache[step] = step(self)
        return self.cache[step]
