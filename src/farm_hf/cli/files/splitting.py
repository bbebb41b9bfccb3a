"""Which of a command's rows are fitted on and which are held out, and how a model remembers it."""

import base64
from typing import Any

import numpy as np

from ...data.splits import Split
from ...data.tasks import Task
from ...errors import InputError, warn
from .reading import DataFiles

_MOST_TEST_ROWS, _FEWEST_ROWS = 30_000, 12
_NONE = np.empty(0, dtype=int)


def split_files(files: DataFiles, test_share: float, validated: Task | None = None) -> Split:
    """The rows of `--test` are held out if it is given, and otherwise a share of all rows.

    Validation rows are set aside for a task that is `validated`, or that an eraser is to keep.
    """
    data, from_test = files.data, files.from_test
    test = from_test if from_test.any() else min(test_share, _MOST_TEST_ROWS / len(data))
    split = data.split(files.options.seed, test, validated or files.kept)
    if dropped := len(data) - len(split.learning) - len(split.test):
        warn(
            f"{dropped:,} rows of --test repeat a text, vector or author of DATA and are left out."
        )
    if min(len(split.learning), len(split.test)) < _FEWEST_ROWS:
        raise InputError(
            f"Keeping repeated rows and authors on one side leaves {len(split.learning):,} rows to "
            f"fit on and {len(split.test):,} to test on. Each side needs {_FEWEST_ROWS} at the "
            "very least, and a few thousand for a useful result. Pass more distinct rows."
        )
    if data.task:
        labelled = split.only(data.task.complete)
        data.task.require_shared(labelled.learning, labelled.test)
    return split


def record_of(files: DataFiles, split: Split) -> dict[str, str]:
    """For a model's config: one digest of all the rows, and a bit for each that it learned from."""
    bits = np.packbits(np.isin(np.arange(len(files.data)), split.learning))
    return {"sha256": files.digest, "fitted_on": base64.b64encode(bits.tobytes()).decode()}


def split_for_audit(files: DataFiles, config: Any = None) -> Split:
    """Every row is a test row, but those that the model with this `config` was fitted on."""
    usable = np.arange(len(files.data))
    if files.from_test.any():
        apart = split_files(files, 0)
        usable = np.union1d(apart.learning, apart.test)
    seen = _NONE if config is None else fitted_rows(files, config)
    return Split(seen, _NONE, np.setdiff1d(usable, seen))


def fitted_rows(files: DataFiles, config: Any) -> np.ndarray:
    """Those that the model with this `config` learned from, if these are its own files."""
    record = getattr(config, "farm_data", {})
    if record.get("sha256") != files.digest:
        warn("These rows are taken to be new to the model. Its fitting rows would flatter it.")
        return _NONE
    bits = np.frombuffer(base64.b64decode(record["fitted_on"]), np.uint8)
    seen = np.flatnonzero(np.unpackbits(bits, count=len(files.data)))
    warn(f"The model was fitted on {len(seen):,} of these rows, and they are left out.")
    return seen
