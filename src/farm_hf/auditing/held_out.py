"""Gathers the evidence on the test rows of a split, after a transform of their vectors."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.omissions import Omission
from ..data.splits import Split
from ..data.tasks.data import Data
from ..data.vectors import read_whole
from ..errors import noting
from .evidence import AuditSettings, Evidence
from .observing import TrainingSet, observe, training_rows

Transform = Callable[[Any], np.ndarray]


def held_out_evidence(
    data: Data,
    split: Split,
    settings: AuditSettings,
    transform: Transform | None = None,
    *,
    twins: np.ndarray | None = None,
    probe_test: np.ndarray | None = None,
    omissions: Sequence[Omission] = (),
) -> Evidence:
    """Observe the test rows after `transform` and before it or, without one, as they are.

    `twins` has a vector for each row of `data`. `probe_test` marks the probes' test rows among
    them, if the user chose those.
    """
    test = data.take(split.test)
    evidence = observe(
        test,
        _views(test.inputs, transform),
        settings,
        _training_set(data, split, settings.seed, transform),
        None if probe_test is None else probe_test[split.test],
    )
    # Twins are not like the fitting rows, and need no notice that says so.
    with noting(lambda note: None):
        twin_views = [] if twins is None else _views(twins[split.test], transform)
    return replace(evidence, twins=twin_views, omissions=list(omissions))


def _training_set(
    data: Data, split: Split, seed: int, transform: Transform | None
) -> TrainingSet | None:
    """A stand-in for the user's model is trained on the rows that the transform was fitted on."""
    if data.task is None or data.task.predictions or data.inputs is None:
        return None
    rows = training_rows(data.task, split.learning, seed)
    if not len(rows):
        return None
    return TrainingSet(data.task.take(rows), _views(data.inputs[rows], transform))


def _views(x: np.ndarray | None, transform: Transform | None) -> list[np.ndarray]:
    if x is None:
        return []
    return [x] if transform is None else [read_whole(transform(x), "the erased vectors"), x]
