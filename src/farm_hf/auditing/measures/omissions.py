"""The one rule for what was left out: a limit has to hold whatever the missing values are."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...data.attributes import Attribute
from ..accounting import LeftOut, left_out
from ..evidence import Evidence
from ..limited_rates import limited_rates
from ..statistics.tiers import Gap
from ..worst_case import with_worst_losses, worst_gap
from . import recall, task_score
from .finer_groups import clear_gap

# An audit of terms has its own groups, and itself allows for the answers that it lacks.
_NOT_OF_TERMS = {"groups", "intersections", "labels", "predictions", "bits"}
# The kinds of omission that cannot change a limit's figures. Any other limit ignores only "bits".
_IGNORED = {
    "min_impact_ratio": {"labels", "bits"},
    "max_leakage": {"labels", "predictions"},
    "max_loss": {"groups", "intersections", "bits"},
    "max_flips": _NOT_OF_TERMS,
    "max_excess_flips": _NOT_OF_TERMS,
}


@dataclass(frozen=True)
class WorstCase:
    """What the kinds that are `missing` could do to the figures under `limit`.

    Attributes:
        rows: How many rows of unknown values could join a figure; None if nothing bounds that.
        gaps: For a limit on rates, the widest that the gaps could be. They allow for all rows.
        losses: The task's score and recalls, with the worst values in the rows that lack some.
        group_sizes: The rows of each group that the unknown rows could all belong to.
    """

    limit: str
    missing: tuple[str, ...]
    rows: int | None
    gaps: list[Gap] | None = None
    losses: Sequence[object] = ()
    group_sizes: Sequence[int] = ()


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

    @property
    def lost_groups(self) -> list[str]:
        """The groups that an accepted omission takes wholly or mostly out of the figures."""
        lost = (each.lost_group for each in self.omitted if each not in self.unaccepted)
        return list(dict.fromkeys(filter(None, lost)))


def measure(evidence: Evidence, limits: Iterable[str]) -> Iterator[Omissions]:
    """Account for the omissions. `limits` name those that the other measures have figures for."""
    omitted = left_out(evidence)
    unaccepted = [each for each in omitted if each.can_fail(evidence.settings.allow_missing)]
    worst_cases: list[WorstCase] = []
    for limit in limits:
        covered = [each for each in unaccepted if each.kind not in _ignored_by(limit)]
        if unbounded := [each for each in covered if each.rows is None]:
            worst_cases.append(WorstCase(limit, _kinds(unbounded), rows=None))
        if counted := [each for each in covered if each.rows]:
            worst_cases.append(_worst_case(limit, counted, evidence))
    audited = len(evidence.data or ())
    yield Omissions(audited, omitted, unaccepted, worst_cases, _unknown_gap(evidence))


def _worst_case(limit: str, omitted: list[LeftOut], evidence: Evidence) -> WorstCase:
    """Use what is known of the omitted rows where there are predictions, and else their number."""
    rows = sum(each.rows or 0 for each in omitted)
    unseen = sum(each.rows or 0 for each in omitted if each.source == "job")
    found = WorstCase(limit, _kinds(omitted), rows, group_sizes=_group_sizes(limit, evidence))
    if evidence.decided is None:
        return found
    (data, task), settings = evidence.decided, evidence.settings
    if limit in limited_rates(task):
        attributes = (section.attribute for section in evidence.sections)
        gaps = (worst_gap(limit, each, data, unseen, settings) for each in attributes)
        return replace(found, gaps=list(filter(None, gaps)))
    has_a_loss = task.labels is not None and len(task.predictions) == 2
    if limit == "max_loss" and has_a_loss and rows > unseen:
        filled, blank = with_worst_losses(data, settings.allow_missing)
        worst = replace(evidence, data=filled)
        losses = [*task_score.measure(worst), *recall.measure(worst)]
        return replace(found, rows=unseen + blank, losses=losses)
    return found


def _group_sizes(limit: str, evidence: Evidence) -> list[int]:
    if evidence.data is None or "groups" in _ignored_by(limit):
        return []
    sizes = (size for each in evidence.data.attributes for size in each.members().sum(0).tolist())
    return [size for size in sizes if size >= max(1, evidence.settings.min_group)]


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
