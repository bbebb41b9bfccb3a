"""Which of a command's rows are fitted on and which are held out."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...data.splits import Split
from ...data.tasks import Task
from ...errors import InputError
from .reading import DataFiles

_MOST_TEST_ROWS, _FEWEST_ROWS = 30_000, 12
_NONE = np.empty(0, dtype=int)


def split_files(files: DataFiles, test_share: float, validated: Task | None = None) -> Split:
    """Hold out the rows of `--test` if it is given, and otherwise a share of all rows.

    Validation rows are set aside for a task that is `validated`, or that an eraser is to keep.
    No row that the base model has seen is a test row.
    """
    data, seed = files.data, files.options.seed
    new = np.setdiff1d(np.arange(len(data)), files.seen.rows)
    test: Any = min(test_share, _MOST_TEST_ROWS / max(1, len(new)))
    if files.options.test:
        test = files.from_test
    elif len(files.seen.rows):
        # Drawn from all rows with the base model's seed, the test rows would take all new ones.
        chosen = new[data.take(new).split(seed, test).test] if len(new) else new
        test = np.isin(np.arange(len(data)), chosen)
    split = data.split(seed, test, validated or files.kept)
    split = replace(split, test=np.intersect1d(split.test, new))
    if min(len(split.learning), len(split.test)) < _FEWEST_ROWS:
        raise InputError(
            f"There are {len(split.learning):,} rows to fit on and {len(split.test):,} to test on, "
            "since a test row repeats no input or author that the model has seen. Each side needs "
            f"{_FEWEST_ROWS}, and a few thousand for a useful result. Pass more distinct rows."
        )
    if data.task:
        labelled = split.only(data.task.complete)
        data.task.require_shared(labelled.learning, labelled.test)
    return split


def split_for_audit(files: DataFiles) -> Split:
    """Make every row a test row, but those that the audited model has seen."""
    usable = np.arange(len(files.data))
    if files.from_test.any():
        apart = split_files(files, 0)
        usable = np.union1d(apart.learning, apart.test)
    tested = np.setdiff1d(usable, files.seen.rows)
    if len(files.seen.rows) and len(tested) < _FEWEST_ROWS:
        raise InputError(
            f"The model was fitted on {len(files.seen.rows):,} of the {len(files.data):,} rows of "
            f"{files.options.data}, which would flatter it. Audit it on rows that are new to it."
        )
    return Split(files.seen.rows, _NONE, tested)
