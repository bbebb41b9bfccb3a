"""Shows each group's rates, and gives `report.by_group` its columns."""

from typing import Any

from ...auditing.estimates import Estimate
from ...auditing.measures.by_group import RateColumn, RateTables
from ..grading import Rule, Rules
from ..wording import Words

# The page lists an intersection of up to this many groups. `report.by_group` lists them all.
_MOST_ON_PAGE = 30
# The columns of each rate's rows and hits.
_COUNTS = {
    "selection_rate": ("rows", "selected"),
    "tpr": ("positives", "true_positives"),
    "fpr": ("negatives", "false_positives"),
}


def interval_columns(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    values = (estimate.value, *estimate.interval) if estimate else (None,) * 3
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def _row(group: str, columns: dict[str, RateColumn], has_original: bool) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for key, column in columns.items():
        rate = column.rates[group]
        row |= zip(_COUNTS[key], (rate.rows, rate.hits) if rate else (0, 0), strict=True)
        row |= interval_columns(key, rate.estimate.after if rate else None)
        if has_original:
            row |= interval_columns(f"{key}_before", rate.estimate.before if rate else None)
        row |= {f"{key}_gap": column.gap, f"{key}_gap_shuffled": column.shuffled}
    return row


def _view(r: RateTables) -> dict[str, Any]:
    tables = {
        outcome: {group: _row(group, columns, r.has_original) for group in r.groups}
        for outcome, columns in r.columns.items()
    }
    return {"group_rates": {r.attribute: tables}}


def _is_listed(r: RateTables) -> bool:
    return not r.is_intersection or len(r.groups) <= _MOST_ON_PAGE


_ROWS = [Rule("listed", "unmeasured", _is_listed, role="detail")]
RULES = [Rules(RateTables, "gap", Words("report/words/by_group.jinja"), "rates", _ROWS, view=_view)]
