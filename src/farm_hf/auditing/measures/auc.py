"""How well scores rank each group: the subgroup, BPSN and BNSP AUCs of Borkan et al. (2019)."""

from collections.abc import Iterator

import numpy as np

from ...data.tasks.data import Data
from ...report.wording import with_interval
from ..evidence import Evidence, Section
from ..figures import Estimate
from ..findings import Details, Figure, Finding
from ..statistics.auc import auc_estimate
from ..statistics.counting import listed_outcomes
from .by_group import interval_columns

_TITLES = {"subgroup_auc": "subgroup AUC", "bpsn_auc": "BPSN AUC", "bnsp_auc": "BNSP AUC"}
_EXPLAINED = (
    "The subgroup AUC is within a group. A low BPSN AUC means that its negatives score like other "
    "groups' positives, and a low BNSP AUC that its positives score like their negatives."
)


def measure(evidence: Evidence) -> Iterator[Finding | Details]:
    if evidence.decided is None:
        return
    everyone, task = evidence.decided
    if task.labels is None or not task.scores:
        return
    scored = task.complete & (everyone.weights > 0)
    data = everyone.take(scored)
    for section in evidence.sections:
        attribute, tables = section.attribute.take(scored), {}
        members = dict(zip(attribute.single_groups, attribute.members().T, strict=True))
        for outcome, column in listed_outcomes(task).items():
            found = {
                group: _aucs(data, outcome, column, inside, attribute.known & ~inside)
                for group, inside in members.items()
                if inside.any()
            }
            rows = {group: _columns(sides[0]) for group, sides in found.items()}
            yield Details({"group_rates": {section.name: {outcome: rows}}})
            tables[f"AUCs for class {outcome}"] = list(_figures(found))
        yield from _finding(section, tables)


def _aucs(
    data: Data, outcome: str, column: int, inside: np.ndarray, background: np.ndarray
) -> list[dict[str, Estimate | None]]:
    """For the model and any original. The background is every other row of a known group."""
    task = data.task
    assert task is not None and task.labels is not None
    true = task.outcome_indicators(task.labels)[:, column]
    compared = {
        "subgroup_auc": inside,
        "bpsn_auc": (background & true) | (inside & ~true),
        "bnsp_auc": (background & ~true) | (inside & true),
    }
    sides = [task.outcome_scores(table, task.outcomes()[outcome]) for table in task.scores]
    return [
        {
            key: auc_estimate(scores[rows], true[rows], data.weights[rows], data.clusters[rows])
            for key, rows in compared.items()
        }
        for scores in sides
    ]


def _columns(aucs: dict[str, Estimate | None]) -> dict[str, float | None]:
    return {k: v for key, auc in aucs.items() for k, v in interval_columns(key, auc).items()}


def _figures(found: dict[str, list[dict[str, Estimate | None]]]) -> Iterator[Figure]:
    for group, (after, *before) in found.items():
        for key, auc in after.items():
            if auc is not None:
                was = before[0][key] if before else None
                yield Figure(_TITLES[key], auc, was, form=".3f", group=group)


def _finding(section: Section, tables: dict[str, list[Figure]]) -> Iterator[Finding]:
    figures = [figure for table in tables.values() for figure in table]
    if not figures:
        return
    lowest = min(figures, key=lambda figure: figure.after.high)
    yield Finding(
        "auc",
        "gap",
        "unmeasured",
        f"Ranking by {section.name}",
        f"The most surely low is the {lowest.label} of {lowest.group}: "
        f"{with_interval(lowest.after, '.3f')}.",
        _EXPLAINED,
        attribute=section.name,
        tables=tables,
        role="detail",
    )
