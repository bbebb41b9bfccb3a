"""The paper's two gaps as plain functions."""

from typing import Any

import numpy as np

from ..data.columns import require_aligned
from ..data.groups import read_attributes
from ..data.tasks import read_task
from ..data.tasks.data import Data
from ..errors import InputError
from .statistics.summary_gaps import Fairness, summary_gaps


def demographic_parity(predictions: Any, *, groups: Any) -> dict[str, Any]:
    """The paper's demographic parity: over all classes, the sum of the spread in selection rate.

    For two classes it is twice `demographic_parity_difference`, which is fairlearn's figure.

    Example:
        >>> farm_hf.demographic_parity([1, 1, 0, 1], groups=list("aabb"))["demographic_parity"]
        1.0
    """
    fairness, left_out = _measure(None, predictions, groups)
    return {
        **{name: gap.value for name, gap in fairness.gaps.items()},
        "selection_rate": {name: rates.selection_rate for name, rates in fairness.by_class.items()},
        "unknown_rows": left_out,
    }


def tpr_gap(labels: Any, predictions: Any, *, groups: Any) -> dict[str, Any]:
    """Each class's spread in true positive rate between groups, and their root mean square.

    That is the paper's equation 5.

    Example:
        >>> farm_hf.tpr_gap([1, 1, 1, 1], [1, 1, 0, 1], groups=list("aabb"))["gap_rms"]
        0.5
    """
    fairness, left_out = _measure(labels, predictions, groups)
    if "tpr_gap_rms" not in fairness.gaps:
        raise InputError("No class has true rows in two groups, so no TPR gap is defined.")
    return {
        "gap_rms": fairness.gaps["tpr_gap_rms"].value,
        "gap_by_class": {name: rates.tpr_gap for name, rates in fairness.by_class.items()},
        "tpr": {name: rates.tpr for name, rates in fairness.by_class.items()},
        "undefined": [list(cell) for cell in fairness.undefined],
        "unknown_rows": left_out,
    }


def _measure(labels: Any, predictions: Any, groups: Any) -> tuple[Fairness, int]:
    require_aligned({"labels": labels, "predictions": predictions, "groups": groups})
    attributes = read_attributes(groups)
    if len(attributes) > 1:
        raise InputError(f"groups has {len(attributes)} columns; pass one, or use audit().")
    task = read_task(labels, [predictions])
    rows = task.complete & attributes[0].known
    attributes[0].take(rows).require_groups()
    data = Data(attributes, np.arange(len(rows)), np.ones(len(rows)), task)
    found = summary_gaps(data, attributes[0], seed=0)
    assert found is not None
    return found.sides[0], int((~rows).sum())
