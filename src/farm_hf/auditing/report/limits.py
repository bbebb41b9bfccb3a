"""Limits on a report's figures, for a build to pass or fail by."""

from collections.abc import Iterator
from numbers import Real
from typing import TYPE_CHECKING

from ...errors import InputError
from ..results import Estimate
from .wording import loss, metric_style

if TYPE_CHECKING:
    from .report import AuditReport

Figures = Iterator[tuple[str, Estimate | None]]


def failures(report: "AuditReport", **limits: float | None) -> list[str]:
    """A limit is met only if the whole interval of every figure that it covers lies within it."""
    sentences: list[str] = []
    for name, limit in limits.items():
        if limit is None:
            continue
        if not (isinstance(limit, Real) and 0 <= limit <= 1):
            raise InputError(f"{name} is {limit!r}; pass a share from 0 to 1, such as 0.05.")
        figures, needs = _LIMITS[name]
        for what, figure in list(figures(report)) or [(f"What {name} limits", None)]:
            if figure is None:
                sentences.append(
                    f"{what} was not measured, so {name} is not met: it takes {needs}."
                )
            elif (high := figure.interval[1]) > limit:
                low = figure.interval[0]
                result = (
                    "which is above" if low > limit else "so the rows cannot show that it is within"
                )
                sentences.append(
                    f"{what} is {figure.value:.3f} ({low:.3f} to {high:.3f}), {result} {name} "
                    f"of {limit:g}."
                )
    return sentences


def _leakage(report: "AuditReport") -> Figures:
    for name, found in report.attributes.items():
        within = found.after.within_labels if report.setup.get("keep") else None
        leak = within or found.after.leakage
        figure = Estimate(leak.balanced_accuracy, leak.interval) if leak else None
        yield f"The leakage of {name}{' within labels' if within else ''}", figure


def _gaps(report: "AuditReport") -> Figures:
    for name, found in report.attributes.items():
        fairness = None if report.usefulness.constant_prediction else found.after.fairness
        yield f"The TPR gap for {name}", fairness.gaps.get("tpr_gap_rms") if fairness else None


def _losses(report: "AuditReport") -> Figures:
    kept, search = report.usefulness, report.search
    if kept.task_after:
        lost = (
            loss(kept.task_before, kept.task_change)
            if kept.task_before and kept.task_change
            else None
        )
        yield f"The share of task {metric_style(kept.task_metric)[0]} lost", lost
    if search and search.relevance and not (search.own_queries and kept.task_after):
        ndcg = search.relevance["ndcg@10"]
        yield (
            "The share of nDCG@10 lost",
            loss(ndcg.before, ndcg.change) if ndcg.before and ndcg.change else None,
        )


_LIMITS = {
    "max_leakage": (_leakage, "vectors, and a protected column with rows enough to probe"),
    "max_gap": (_gaps, "a protected column, classes as labels, and predictions that vary"),
    "max_loss": (_losses, "labels or judged queries, and an original to compare with"),
}
