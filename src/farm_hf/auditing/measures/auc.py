"""How well scores rank each group: the subgroup, BPSN and BNSP AUCs of Borkan et al. (2019)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...data.attributes import Attribute
from ...data.tasks.data import Data
from ..estimates import Paired
from ..evidence import Evidence
from ..statistics.auc import auc_estimate
from ..statistics.counting import listed_outcomes


@dataclass(frozen=True)
class Aucs:
    """The three AUCs by class, group and name. One is None without positives or negatives."""

    attribute: str
    is_intersection: bool
    by_class: dict[str, dict[str, dict[str, Paired | None]]]

    @property
    def lowest(self) -> tuple[str, str, Paired] | None:
        """The group, name and figure of the AUC that is most surely low."""
        defined = [
            (group, name, auc)
            for groups in self.by_class.values()
            for group, aucs in groups.items()
            for name, auc in aucs.items()
            if auc
        ]
        return min(defined, key=lambda each: each[2].after.high, default=None)


def measure(evidence: Evidence) -> Iterator[Aucs]:
    if evidence.decided is None:
        return
    everyone, task = evidence.decided
    if task.labels is None or not task.scores:
        return
    scored = task.complete & (everyone.weights > 0)
    data, outcomes = everyone.take(scored), listed_outcomes(task)
    for section in evidence.sections:
        attribute = section.attribute.take(scored)
        by_class = {name: _by_group(data, attribute, name, j) for name, j in outcomes.items()}
        yield Aucs(section.name, bool(section.parts), by_class)


def _by_group(
    data: Data, attribute: Attribute, outcome: str, column: int
) -> dict[str, dict[str, Paired | None]]:
    task = data.task
    assert task is not None and task.labels is not None
    true = task.outcome_indicators(task.labels)[:, column]
    sides = [task.outcome_scores(table, task.outcomes()[outcome]) for table in task.scores]

    def auc(rows: np.ndarray) -> Paired | None:
        given = true[rows], data.weights[rows], data.clusters[rows]
        after, *before = (auc_estimate(scores[rows], *given) for scores in sides)
        return Paired(after, *before) if after else None

    found = {}
    for group, inside in zip(attribute.single_groups, attribute.members().T, strict=True):
        background = attribute.known & ~inside
        if inside.any():
            found[group] = {
                "subgroup_auc": auc(inside),
                "bpsn_auc": auc((background & true) | (inside & ~true)),
                "bnsp_auc": auc((background & ~true) | (inside & true)),
            }
    return found
