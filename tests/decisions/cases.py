"""Gaps as fairlearn counts them, and by the plain formula, and a last layer for arrays."""

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate

from farm_hf.data.groups import read_attributes
from farm_hf.data.tasks import read_task
from farm_hf.data.tasks.data import Data
from farm_hf.decisions.criteria import Aim
from farm_hf.decisions.last_layer import refit_layer

RATES = {
    "equalized_odds": (true_positive_rate, false_positive_rate),
    "tpr": (true_positive_rate,),
    "fpr": (false_positive_rate,),
    "parity": (selection_rate,),
}


def fairlearns_gap(y, predictions, groups, criterion="equalized_odds", weights=None):
    """fairlearn is slow, so equal rows are given to it once, with their summed weight."""
    rows = pd.DataFrame({"y": y, "predictions": predictions, "groups": groups})
    rows = rows.assign(weight=1 if weights is None else weights)
    rows = rows.groupby(["y", "predictions", "groups"], as_index=False).sum()
    metrics = {rate.__name__: rate for rate in RATES[criterion]}
    frame = MetricFrame(
        metrics=metrics,
        y_true=rows.y,
        y_pred=rows.predictions,
        sensitive_features=rows.groups,
        sample_params={name: {"sample_weight": rows.weight} for name in metrics},
    )
    return frame.difference().max()


def odds_gap(y, predictions, members, weights=None):
    """The widest gap in any class's true or false positive rate, between masks of rows."""
    weights = np.ones(len(y)) if weights is None else weights
    return max(
        np.ptp(
            [np.average(predictions[m & among] == k, weights=weights[m & among]) for m in members]
        )
        for k in np.unique(y)
        for among in (y == k, y != k)
    )


def masks(groups):
    return [groups == group for group in np.unique(groups)]


def refit(x, y, groups, target=0.02, finished=None):
    data = Data(read_attributes(groups), np.arange(len(y)), np.ones(len(y)), read_task(y, []), x)
    return refit_layer(data, Aim(target_gap=target), 0, finished)
