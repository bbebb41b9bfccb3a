"""Erasers' reports side by side, as a table and a picture."""

import json
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from ..report.charts import png, tradeoff_chart
from ..report.report import FORMAT_VERSION, AuditReport
from ..saving import staged_file


@dataclass(frozen=True)
class Comparison:
    """`table` has a row for each method and attribute; `reports` has each method's whole audit.

    Example:
        >>> result = farm_hf.compare({}, X, gender)
        >>> result.table.method.tolist()
        ['original']
    """

    table: pd.DataFrame
    reports: dict[str, AuditReport]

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
        with staged_file(path, overwrite=True) as staged:
            staged.write_bytes(png(tradeoff_chart(self.table)))


def table_rows(method: str, report: AuditReport, within_labels: bool) -> list[dict[str, Any]]:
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
        rows.append(row | _search_figures(report, name))
    return rows


def _search_figures(report: AuditReport, attribute: str) -> dict[str, float]:
    if (search := report.search) is None:
        return {}
    shown = search.exposure.get(attribute)
    figures = {
        "ndcg": search.relevance.get("ndcg@10"),
        "skew": shown and shown.skew,
        "rewording": search.rewording,
    }
    return {name: figure.after.value for name, figure in figures.items() if figure}
