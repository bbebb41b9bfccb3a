"""Fits an eraser on the learning rows of a split, as `erase` and `compare` do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from ..data.splits import Split
from ..data.tasks import Task
from ..data.tasks.data import Data
from .eraser import FaRMEraser, FitContext
from .methods import has_strength, method_class
from .validation import Validation

# With a prompt for queries, one fitting row in this many is also fitted on as a query.
_AS_QUERY = 4


@dataclass(frozen=True)
class SplitRows:
    """Rows whose inputs are vectors, their split, and what else an eraser can use of them.

    Attributes:
        kept: The task to keep.
        half: Whether the vectors were encoded in bfloat16.
        validations: Gives further validations for "auto", among the rows that it is given.
        as_queries: Encodes rows as queries, if the encoder reads those differently.
    """

    data: Data
    split: Split
    kept: Task | None = None
    twins: np.ndarray | None = None
    half: bool = False
    validations: Callable[[np.ndarray], Sequence[Validation]] = lambda rows: ()
    as_queries: Callable[[np.ndarray], np.ndarray] | None = None


def fit_on_split(unfitted: FaRMEraser, source: SplitRows) -> FaRMEraser:
    """Fit a copy of `unfitted` on whatever its method takes of the learning rows."""
    data, split, takes = source.data, source.split, method_class(unfitted.method).takes
    assert data.inputs is not None
    rows, x = split.learning, data.inputs[split.learning]
    inner = Split(
        *(np.searchsorted(rows, part) for part in (split.fit, split.validation, rows[:0]))
    )
    chooses = unfitted.strength == "auto" and has_strength(unfitted.method)
    validations = source.validations(rows) if chooses else ()
    if source.as_queries and "twins" not in takes:
        left_out = [position for each in validations for position in each.left_out]
        queries = rows[np.setdiff1d(inner.fit, left_out)][::_AS_QUERY]
        x, rows = np.vstack([x, source.as_queries(queries)]), np.r_[rows, queries]

    available = {
        "sensitive_features": [attribute.take(rows) for attribute in data.attributes],
        "keep": source.kept and source.kept.take(rows),
        "twins": None if source.twins is None else source.twins[rows],
        "sample_weight": data.weights[rows],
    }
    eraser = clone(unfitted).set_params(
        continuous=[each.name for each in data.attributes if each.values is not None] or False,
        regression=unfitted.regression or bool(source.kept and source.kept.gaps == "means"),
    )
    context = FitContext(inner, data.clusters[rows], validations, source.half)
    return eraser._fit(x, None, {name: available[name] for name in takes}, context)
