"""Groups and rows that are in no comparison, and would otherwise drop out unseen."""

from collections.abc import Iterator

import numpy as np

from ...data.attributes import Attribute
from ...data.tasks import Task
from ...data.tasks.data import Data
from ..evidence import Evidence
from ..findings import Check, Finding
from ..statistics.counting import GroupRates, judged_rates
from ..statistics.tiers import Tiers
from .gap_wording import rates_sentence


def measure(evidence: Evidence) -> Iterator[Finding]:
    if evidence.decided is None:
        return
    data, task = evidence.decided
    for attribute in data.attributes:
        yield from _unscored_groups(attribute, data, task, evidence)
        if task.gaps == "rates" and not attribute.known.all():
            yield from _unknown_rows(attribute, data, task, evidence)


def _unscored_groups(
    attribute: Attribute, data: Data, task: Task, evidence: Evidence
) -> Iterator[Finding]:
    """A weight of 0 is the user's own choice, so only missing labels fail a limit."""
    counts = data.weights > 0
    labelled = counts if task.labels is None else counts & task.known(task.labels)
    for group, inside in zip(attribute.single_groups, attribute.members().T, strict=True):
        if not inside.any() or labelled[inside].any():
            continue
        rows, subject = int(inside.sum()), f"The group {group} ({attribute.name})"
        lacks_labels = counts[inside].any()
        reason = f"of its {rows:,} rows " + ("has a label" if lacks_labels else "has any weight")
        fails = lacks_labels and rows >= evidence.settings.min_group
        limits = ("max_gap", "max_fpr_gap") if fails else ()
        yield Finding(
            "left_out",
            "gap",
            "undecided",
            f"The errors of {group} ({attribute.name}) could not be measured",
            f"None {reason}.",
            attribute=attribute.name,
            checks=[Check(limit, subject, None, reason=f"none {reason}") for limit in limits],
            role="caveat",
        )


def _unknown_rows(
    attribute: Attribute, data: Data, task: Task, evidence: Evidence
) -> Iterator[Finding]:
    """They are no group, so no limit covers them. A clear difference is said all the same."""
    is_known = Attribute(attribute.name, ("the unknown", "the known"), attribute.known.astype(int))
    rates = GroupRates(judged_rates(task), is_known, data)
    main = Tiers(rates, evidence.settings.min_group, evidence.alpha / 5).main
    if main and main.is_clear:
        yield Finding(
            "left_out",
            "gap",
            "warning",
            f"Rows of unknown {attribute.name} are treated differently",
            f"{rates_sentence(rates, main.surest)}. No limit covers those "
            f"{np.count_nonzero(~attribute.known):,} rows unless you give them a group.",
            attribute=attribute.name,
            role="caveat",
        )
