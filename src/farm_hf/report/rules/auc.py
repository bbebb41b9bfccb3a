"""Shows each group's AUCs. Those of an intersection are only in `report.by_group`."""

from typing import Any

from ...auditing.estimates import Paired
from ...auditing.measures.auc import Aucs
from ..grading import Rule, Rules
from ..wording import Words
from .by_group import interval_columns


def _row(aucs: dict[str, Paired | None]) -> dict[str, float | None]:
    row: dict[str, float | None] = {}
    for name, auc in aucs.items():
        row |= interval_columns(name, auc.after if auc else None)
    return row


def _view(r: Aucs) -> dict[str, Any]:
    tables = {
        outcome: {group: _row(aucs) for group, aucs in groups.items()}
        for outcome, groups in r.by_class.items()
    }
    return {"group_rates": {r.attribute: tables}}


_ROWS = [Rule("listed", "unmeasured", lambda r: not r.is_intersection and r.lowest, role="detail")]
RULES = [Rules(Aucs, "gap", Words("report/words/auc.jinja"), "aucs", _ROWS, view=_view)]
