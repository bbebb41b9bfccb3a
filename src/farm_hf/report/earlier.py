"""Findings for figures that came without any: those of formats 1 and 2, or a user's additions.

They have the checks that limits had in those formats, so a saved report passes what it passed.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..auditing.evidence import AuditSettings
from ..auditing.figures import AttributeAudit, Fairness, Paired
from ..auditing.findings import Check, Figure, Finding
from ..auditing.measures.gap_wording import summary_finding
from ..auditing.measures.geometry import mixing_finding, shape_finding
from ..auditing.measures.leakage_checks import leakage_checks
from ..auditing.measures.leakage_wording import leakage_finding
from ..auditing.measures.skill import constant_finding
from ..auditing.measures.task_score import USUAL_BUDGET, task_finding
from ..auditing.measures.twins import twins_finding
from ..search.wording import search_findings
from .next_step import Subject

if TYPE_CHECKING:
    from .report import AuditReport

_RATES = {
    "selection_rate": "selection rate",
    "tpr": "true positive rate",
    "fpr": "false positive rate",
}


def missing_findings(report: "AuditReport") -> list[Finding]:
    measured, found = {finding.measure for finding in report.findings}, list[Finding]()
    budget = report.choice.max_loss if report.choice else USUAL_BUDGET
    if not measured:
        found += _on_usefulness(report, budget)
        for name, figures in (report.attributes | report.intersections).items():
            found += _on_attribute(report, name, figures)
    if report.search and "search" not in measured:
        is_the_job = not (report.search.own_queries and report.usefulness.task_after)
        found += search_findings(report.search, is_the_job, budget)
    if report.twins and "twins" not in measured:
        found.append(twins_finding(report.twins))
    return [replace(finding, advisory=True) for finding in found]


def earlier_subject(setup: dict[str, Any], has_choice: bool) -> Subject:
    """Formats 1 and 2 said in `setup` what had been audited."""
    kind: Any = "trained" if "protected_layer" in setup else "eraser"
    is_gentlest = setup.get("strength") == 0 or setup.get("method") in ("linear", "twins")
    return Subject(
        "given" if setup.get("method") == "as given" else kind,
        setup.get("label") and str(setup["label"]),
        kept=bool(setup.get("keep")),
        can_keep=setup.get("method") not in ("paper", "twins"),
        gentler=None if is_gentlest else "a lower --strength",
        by_budget=has_choice,
    )


def earlier_group_rates(report: "AuditReport") -> dict[str, Any]:
    """The rates alone: those formats held no intervals for them."""
    return {
        name: {
            outcome: {
                group: {"rows": (fairness.rows or figures.groups)[group]}
                | {key: getattr(rates, key)[group] for key in _RATES}
                for group in rates.selection_rate
            }
            for outcome, rates in fairness.by_class.items()
        }
        for name, figures in (report.attributes | report.intersections).items()
        if (fairness := figures.after.fairness)
    }


def _on_usefulness(report: "AuditReport", budget: float) -> Iterator[Finding]:
    kept = report.usefulness
    if kept.constant_prediction:
        yield constant_finding()
    if kept.task_after:
        score = Paired(kept.task_after, kept.task_before, kept.task_change)
        rows = report.rows.get("audited", 1)
        yield task_finding(str(kept.task_metric), score, kept.task_baseline or 0, rows, budget)
    if kept.effective_rank_after is not None:
        yield shape_finding(kept, bool(kept.task_after or (report.search and report.search.judged)))


def _on_attribute(report: "AuditReport", name: str, figures: AttributeAudit) -> Iterator[Finding]:
    sides = [side for side in (figures.after, figures.before) if side]
    is_gated, kept = name in report.attributes, report.subject.kept
    gaps = [side.fairness for side in sides if side.fairness and side.fairness.gaps]
    if gaps:
        found = summary_finding(name, gaps, figures.change)
        rms = gaps[0].gaps.get("tpr_gap_rms") if is_gated else None
        checks = [Check("max_gap", f"The TPR gap for {name}", rms)] if rms else []
        found = replace(found, tables=found.tables | _rate_tables(gaps), checks=checks)
        is_minor = report.usefulness.constant_prediction or not is_gated
        yield replace(found, role="detail", grade="unmeasured") if is_minor else found
    if figures.after.leakage:
        found = leakage_finding(name, figures, kept, report.encoder_leakage.get(name))
        checks = leakage_checks(name, figures, AuditSettings(kept=kept))[:1] if is_gated else []
        yield replace(found, checks=checks)
    mixing = [
        {"same_group_neighbours": side.same_group_neighbours, "v_measure": side.v_measure}
        for side in sides
        if side.same_group_neighbours is not None and side.v_measure is not None
    ]
    if mixing and figures.mixed_neighbours is not None:
        yield mixing_finding(name, mixing, figures.mixed_neighbours)


def _rate_tables(sides: list[Fairness]) -> dict[str, list[Figure]]:
    tables = {}
    for outcome, rates in sides[0].by_class.items():
        figures = []
        for group in rates.selection_rate:
            for key, label in _RATES.items():
                values = [getattr(side.by_class[outcome], key)[group] for side in sides]
                figures += [] if values[0] is None else [Figure.of(label, *values, group=group)]
        tables[f"Rates for class {outcome}"] = figures
    return tables
