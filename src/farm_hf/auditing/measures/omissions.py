"""The one rule for what was left out: a limit has to hold whatever the missing values are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...data.attributes import Attribute
from ...report.findings import Check
from ..accounting import LeftOut, left_out
from ..evaluate import core_measure, measure_all
from ..evidence import Evidence
from ..limited_rates import limited_rates
from ..statistics.tiers import Gap
from ..worst_case import widened, with_worst_losses, worst_gap
from .finer_groups import clear_gap

# The kinds of omission that cannot change a limit's figures. Any other limit ignores only "bits".
_IGNORED = {
    "min_impact_ratio": {"labels", "bits"},
    "max_leakage": {"labels", "predictions"},
    "max_loss": {"groups", "intersections", "bits"},
    "max_flips": {"groups", "intersections", "labels", "predictions", "bits"},
}
# A balanced accuracy is a mean over two groups or more, so one group's rows move half of it.
_SHARE_MOVED = {"max_leakage": 0.5}


@dataclass(frozen=True)
class WorstCase:
    """The worst that a figure under `limit` could be, given the kinds that are `missing`.

    It is the `gaps` that could be widest, or other measures' `checks` with wider intervals.
    """

    limit: str
    missing: tuple[str, ...]
    gaps: Sequence[Gap] = ()
    checks: Sequence[Check] = ()
    is_unbounded: bool = False


@dataclass(frozen=True)
class Omissions:
    """Everything that was left out beside the `audited` rows, and what that could change.

    Attributes:
        unaccepted: Those of `omitted` that can fail a limit.
        unknown_gap: A clear gap between the rows without a group and the others.
    """

    audited: int
    omitted: list[LeftOut]
    unaccepted: list[LeftOut]
    worst_cases: list[WorstCase]
    unknown_gap: Gap | None


def measure(evidence: Evidence, checks: Sequence[Check]) -> Iterator[Omissions]:
    """Account for the omissions. `checks` are those of all other measures."""
    omitted = left_out(evidence)
    unaccepted = [each for each in omitted if each.can_fail(evidence.settings.allow_missing)]
    worst_cases: list[WorstCase] = []
    for limit in dict.fromkeys(check.limit for check in checks):
        covered = [each for each in unaccepted if each.kind not in _ignored_by(limit)]
        if unbounded := [each for each in covered if each.rows is None]:
            worst_cases.append(WorstCase(limit, _kinds(unbounded), is_unbounded=True))
        if counted := [each for each in covered if each.rows]:
            own = [check for check in checks if check.limit == limit]
            worst_cases.append(_worst_case(limit, counted, own, evidence))
    audited = len(evidence.data or ())
    yield Omissions(audited, omitted, unaccepted, worst_cases, _unknown_gap(evidence))


def _worst_case(
    limit: str, omitted: list[LeftOut], checks: list[Check], evidence: Evidence
) -> WorstCase:
    """Use what is known of the omitted rows where there are predictions, and else their number."""
    missing, decided = _kinds(omitted), evidence.decided
    rows = sum(each.rows or 0 for each in omitted)
    unseen = sum(each.rows or 0 for each in omitted if each.source == "job")
    if decided and limit in limited_rates(decided[1]):
        attributes = (section.attribute for section in evidence.sections)
        gaps = (
            worst_gap(limit, each, decided[0], unseen, evidence.settings) for each in attributes
        )
        return WorstCase(limit, missing, gaps=list(filter(None, gaps)))
    if limit == "max_loss" and rows > unseen and _has_a_loss(evidence):
        checks, blank = _with_worst_losses(evidence)
        rows = unseen + blank
    wider = []
    for check in checks:
        if check.figure and not check.set_aside:
            span = check.span * _SHARE_MOVED.get(limit, 1)
            figure = widened(check.figure, _fewest_rows(check, evidence), rows, span)
            wider.append(replace(check, figure=figure))
    return WorstCase(limit, missing, checks=wider)


def _has_a_loss(evidence: Evidence) -> bool:
    task = evidence.data and evidence.data.task
    return bool(task and task.labels is not None and len(task.predictions) == 2)


def _with_worst_losses(evidence: Evidence) -> tuple[list[Check], int]:
    """Measure the losses again on filled rows. Also counts the rows that cannot be filled."""
    assert evidence.data is not None
    filled, blank = with_worst_losses(evidence.data, evidence.settings.allow_missing)
    losses = [core_measure("task_score"), core_measure("recall")]
    findings = measure_all(replace(evidence, data=filled), losses).findings
    return [check for finding in findings for check in finding.checks], blank


def _fewest_rows(check: Check, evidence: Evidence) -> int:
    """The size of the smallest sample that all omitted rows could join."""
    if check.population:
        return check.population
    sizes = [sample.rows for sample in check.samples] or [len(evidence.data or ())]
    if evidence.data and "groups" not in _ignored_by(check.limit):
        counts = (count for each in evidence.data.attributes for count in each.members().sum(0))
        sizes += [int(count) for count in counts if count >= max(1, evidence.settings.min_group)]
    return min(sizes)


def _unknown_gap(evidence: Evidence) -> Gap | None:
    for attribute in evidence.data.attributes if evidence.data else ():
        if not attribute.known.all():
            codes = np.where(attribute.known, 0, 1)
            if gap := clear_gap(Attribute(attribute.name, ("known", "unknown"), codes), evidence):
                return gap
    return None


def _ignored_by(limit: str) -> set[str]:
    return _IGNORED.get(limit, {"bits"})


def _kinds(omitted: list[LeftOut]) -> tuple[str, ...]:
    return tuple(sorted({each.kind for each in omitted}))
