"""Puts the counts of rows and groups into the report. They are not graded."""

from typing import Any

from ...auditing.measures.groups import GroupCounts, RowCounts
from ..grading import Rules
from ..view import of_attribute
from .shared import WORDS


def _rows(result: RowCounts) -> dict[str, Any]:
    clusters = {"independent_units": result.clusters} if result.clusters < result.rows else {}
    return {"rows": {"audited": result.rows, **clusters}}


def _groups(result: GroupCounts) -> dict[str, Any]:
    return of_attribute(
        result.attribute,
        groups=result.groups,
        unknown_rows=result.unknown_rows,
        continuous=result.is_continuous,
    )


RULES = [
    Rules(RowCounts, "gap", WORDS, "", [], view=_rows),
    Rules(GroupCounts, "gap", WORDS, "", [], view=_groups),
]
