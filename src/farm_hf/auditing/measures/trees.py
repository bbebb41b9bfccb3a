"""Does the gap also shrink for a model that is not linear? Trees can find what was left behind."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..evidence import Evidence
from ..statistics.counting import GroupRates, judged_rates
from ..statistics.summary_gaps import SummaryGaps, summary_gaps
from ..statistics.tiers import Gap, Tiers


@dataclass(frozen=True)
class TreeGap:
    """The gaps of boosted trees and of a linear model, and the trees' `scores` after and before."""

    attribute: str
    trees: SummaryGaps
    linear: SummaryGaps
    metric: str
    scores: list[float]
    to_check: list[Gap]


def measure(evidence: Evidence) -> Iterator[TreeGap]:
    linear, task = evidence.data, evidence.by_trees
    if linear is None or task is None:
        return
    by_trees, seed = replace(linear, task=task), evidence.settings.seed
    scored = task.complete & (linear.weights > 0)
    complete, weights = task.take(scored), linear.weights[scored]
    by_row = (complete.row_scores(each, weights) for each in complete.predictions)
    scores = [float(np.average(each, weights=weights)) for each in by_row]
    for attribute in linear.attributes:
        of_trees = summary_gaps(by_trees, attribute, seed, evidence.alpha)
        of_linear = summary_gaps(linear, attribute, seed, evidence.alpha)
        to_check = []
        if task.gaps == "rates":
            tiers = Tiers(GroupRates(judged_rates(task), attribute, by_trees), 0, evidence.alpha)
            to_check = tiers.to_check()
        if of_trees and of_linear:
            yield TreeGap(attribute.name, of_trees, of_linear, task.metric, scores, to_check)
