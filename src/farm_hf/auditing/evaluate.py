"""From evidence to a report. Every command, `audit` and `trainer.audit` end here."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from ..errors import noting
from ..report.findings import Check, Finding
from ..report.grading import Rules
from ..report.report import AuditReport
from ..report.rules.omissions import rules_for
from ..report.scatter import Projection
from ..report.view import joined_views
from .accounting import group_counts, row_counts
from .evidence import Evidence
from .measures import MEASURES, ON_VECTORS, omissions
from .record import new_record

_PLOTTED_ROWS = 600


@dataclass(frozen=True)
class Measure:
    """A function from the evidence to results, and the rules for each type of result.

    Attributes:
        before: For a job's measure, the core's measure whose findings come after its own.
        arrays: Gives the job's own numbers that were measured, for the report's hash of its data.
    """

    name: str
    run: Callable[..., Iterable[Any]]
    rules: Sequence[Rules]
    before: str = "gaps"
    arrays: Callable[[], Iterable[np.ndarray]] = tuple


@dataclass(frozen=True)
class RunFacts:
    """What a report says of the run beside its findings. `setup` and `rows` are only shown.

    Attributes:
        call: Stands for the command, where there was none.
        advice: The job's own next steps, by the names in `report/words/advice.jinja`.
        cannot_show: The job's own limits of the audit, in place of the usual ones.
        plots_rows: Whether the page may draw single rows. One for a model's folder may not.
    """

    call: str
    setup: dict[str, Any] = field(default_factory=dict)
    limits: dict[str, float] = field(default_factory=dict)
    rows: dict[str, int] = field(default_factory=dict)
    history: dict[str, list[float]] = field(default_factory=dict)
    advice: Mapping[str, str] = field(default_factory=dict)
    cannot_show: Sequence[str] = ()
    plots_rows: bool = False


@dataclass(frozen=True)
class Measurements:
    """The findings of some measures, and the documented figures of their results."""

    findings: list[Finding]
    views: list[dict[str, Any]]
    notes: list[str]


def evaluate(evidence: Evidence, run: RunFacts, measures: Sequence[Measure] = ()) -> AuditReport:
    """Run the core's measures and a job's own `measures`, and return their report."""
    found = measure_all(evidence, _in_order(evidence, measures))
    checks = [check for finding in found.findings for check in finding.checks]
    omitted = measure_all(evidence, [_omissions(checks)])
    settings = evidence.settings
    setup: dict[str, Any] = {"seed": settings.seed}
    if settings.min_group:
        setup["min_group"] = settings.min_group
    counts = {section.name: group_counts(section.attribute) for section in evidence.sections}
    crossings = [section.name for section in evidence.sections if section.parts]
    results = joined_views([{"attributes": counts}, *found.views, *omitted.views], crossings)
    notices = evidence.data.notices if evidence.data else []
    return AuditReport(
        results,
        found.findings + omitted.findings,
        rows=row_counts(evidence) | results.pop("rows", {}) | run.rows,
        setup=setup | run.setup,
        notes=list(dict.fromkeys([*notices, *found.notes])),
        limits=run.limits,
        advice=dict(run.advice),
        cannot_show=list(run.cannot_show),
        history=run.history,
        record=new_record(run.call, _measured_arrays(evidence, measures)),
        projection=_projection(evidence) if run.plots_rows else None,
    )


def core_measure(name: str) -> Measure:
    """Import the core's measure `name` and its rules."""
    run = import_module(f"farm_hf.auditing.measures.{name}").measure
    return Measure(name, run, import_module(f"farm_hf.report.rules.{name}").RULES)


def measure_all(evidence: Evidence, measures: Iterable[Measure]) -> Measurements:
    """Run `measures`, and grade and word their results."""
    findings, views = [], []
    with noting(lambda note: None) as notes:
        for measure in measures:
            table = {rules.result: rules for rules in measure.rules}
            for result in measure.run(evidence):
                rules = table[type(result)]
                views.append(rules.view(result))
                if finding := rules.finding(measure.name, result):
                    findings.append(finding)
    return Measurements(findings, views, notes)


def _in_order(evidence: Evidence, own: Sequence[Measure]) -> Iterator[Measure]:
    for name in MEASURES:
        yield from (measure for measure in own if measure.before == name)
        if evidence.vectors or name not in ON_VECTORS:
            yield core_measure(name)


def _omissions(checks: list[Check]) -> Measure:
    """The last measure, which asks whether what was left out could change any of `checks`."""
    limits = list(dict.fromkeys(check.limit for check in checks))
    return Measure("omissions", partial(omissions.measure, limits=limits), rules_for(checks))


def _measured_arrays(evidence: Evidence, measures: Sequence[Measure]) -> Iterator[np.ndarray]:
    yield from evidence.vectors
    if data := evidence.data:
        yield from (attribute.codes for attribute in data.attributes)
        yield data.weights
        if data.task:
            yield from (a for a in (data.task.labels, *data.task.predictions) if a is not None)
    for measure in measures:
        yield from measure.arrays()


def _projection(evidence: Evidence) -> Projection | None:
    if not (evidence.vectors and evidence.data and evidence.data.attributes):
        return None
    rows = evidence.shown[:_PLOTTED_ROWS]
    attributes = [attribute.take(rows) for attribute in evidence.data.attributes]
    return Projection([x[rows] for x in evidence.vectors], attributes, evidence.settings.seed)
