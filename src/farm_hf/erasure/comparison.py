"""Erasers' reports side by side, as a table and a picture."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from ..report.report import FORMAT_VERSION, AuditReport
from ..saving import staged_file


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`: a `table` by method and attribute, and each method's whole report.

    Example:
        >>> result = farm_hf.compare({}, X, gender)
        >>> result.table.method.tolist()
        ['original']
    """

    table: pd.DataFrame
    reports: dict[str, AuditReport]

    @classmethod
    def of(
        cls,
        reports: dict[str, AuditReport],
        fit_seconds: dict[str, float],
        within_labels: bool,
        more_columns: Callable[[AuditReport, str], dict[str, float]] = lambda report, name: {},
    ) -> Self:
        """Tabulate several methods' reports. `more_columns` takes a report and an attribute."""
        rows = [
            row | more_columns(report, row["attribute"]) | {"fit_seconds": fit_seconds[name]}
            for name, report in reports.items()
            for row in _table_rows(name, report, within_labels)
        ]
        return cls(pd.DataFrame(rows), reports)

    def __str__(self) -> str:
        return self.table.round(3).to_string(index=False)

    def to_dict(self) -> dict[str, Any]:
        return {
            "farm_format_version": FORMAT_VERSION,
            "table": json.loads(self.table.to_json(orient="records")),
            "reports": {name: report.to_dict() for name, report in self.reports.items()},
        }

    def save_plot(self, path: str | PathLike[str]) -> None:
        """Draw the worst probe against the meaning kept, as a PNG."""
        from .chart import png, tradeoff_chart  # imports matplotlib

        with staged_file(path, overwrite=True) as staged:
            staged.write_bytes(png(tradeoff_chart(self.table)))


def _table_rows(method: str, report: AuditReport, within_labels: bool) -> list[dict[str, Any]]:
    """A row for each attribute and intersection that was probed."""
    rows, task = [], report.usefulness
    for name, found in (report.attributes | report.intersections).items():
        leak = (found.after.within_labels if within_labels else None) or found.after.leakage
        if leak is None:
            continue
        row = {
            "method": method,
            "attribute": name,
            "worst_probe": leak.balanced_accuracy,
            "low": leak.interval[0],
            "high": leak.interval[1],
            "chance": leak.chance,
            "accuracy": leak.accuracy,
            "majority_rate": leak.majority_rate,
            "neighbours_kept": np.nan if found.neighbours_kept is None else found.neighbours_kept,
        }
        if bound := (found.after.bound_within_labels if within_labels else found.after.bound):
            row["bound"] = bound
        if report.matching:
            row["matched"] = report.matching.share
        if task.task_after:
            row[f"task_{task.task_metric}"] = task.task_after.value
        if found.after.fairness and "tpr_gap_rms" in found.after.fairness.gaps:
            row["tpr_gap"] = found.after.fairness.gaps["tpr_gap_rms"].value
        rows.append(row)
    return rows
