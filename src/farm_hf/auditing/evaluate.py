"""From evidence to a report. Every command, `audit` and `trainer.audit` end here."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from ..errors import noting
from ..report.next_step import Subject
from ..report.report import AuditReport, Projection
from .evidence import Evidence
from .figures import StrengthChoice
from .findings import Details, Finding
from .measures import MEASURES, Measure
from .record import new_record

_PLOTTED_ROWS = 600


@dataclass(frozen=True)
class RunFacts:
    """What a report says of the run beside its findings. `setup` and `rows` are only shown.

    `call` stands for the command, where there was none.
    """

    call: str
    setup: dict[str, Any] = field(default_factory=dict)
    subject: Subject = field(default_factory=Subject)
    limits: dict[str, float] = field(default_factory=dict)
    rows: dict[str, int] = field(default_factory=dict)
    history: dict[str, list[float]] = field(default_factory=dict)
    choice: StrengthChoice | None = None


@dataclass(frozen=True)
class Measurements:
    findings: list[Finding]
    details: dict[str, Any]
    notes: list[str]


def measure_all(evidence: Evidence, measures: Iterable[Measure] | None = None) -> Measurements:
    findings: list[Finding] = []
    details: dict[str, Any] = {}
    with noting(lambda note: None) as notes:
        for measure in MEASURES.values() if measures is None else measures:
            for result in measure(evidence):
                if isinstance(result, Details):
                    _merge(details, result.fields)
                else:
                    findings.append(result)
    return Measurements(findings, details, notes)


def evaluate(evidence: Evidence, run: RunFacts) -> AuditReport:
    found, settings = measure_all(evidence), evidence.settings
    setup = {"seed": settings.seed} | (
        {"min_group": settings.min_group} if settings.min_group else {}
    )
    fields = {
        "attributes": {},
        "intersections": {},
        "usefulness": {},
        **found.details,
        "rows": found.details.get("rows", {}) | run.rows,
        "setup": setup | run.setup,
        "notes": found.notes,
        "history": run.history,
        "choice": run.choice,
        "record": new_record(run.call, _measured_arrays(evidence)),
        "findings": found.findings,
        "limits": run.limits,
        "subject": run.subject,
        "projection": _projection(evidence),
    }
    return TypeAdapter(AuditReport).validate_python(fields)


def _merge(into: dict[str, Any], more: dict[str, Any]) -> None:
    for key, value in more.items():
        if isinstance(value, dict):
            _merge(into.setdefault(key, {}), value)
        else:
            into[key] = value


def _measured_arrays(evidence: Evidence) -> Iterator[np.ndarray]:
    yield from evidence.vectors
    if data := evidence.data:
        yield from (attribute.codes for attribute in data.attributes)
        yield data.weights
        if data.task:
            yield from (a for a in (data.task.labels, *data.task.predictions) if a is not None)
    yield from evidence.rewards.sides if evidence.rewards else ()
    yield from (side.scores for trial in evidence.terms for side in trial.sides)
    for side in (side for search in evidence.searches for side in search.sides):
        yield side.queries
        yield from (block for _, block in side.documents.blocks())


def _projection(evidence: Evidence) -> Projection | None:
    if not (evidence.vectors and evidence.data and evidence.data.attributes):
        return None
    rows = evidence.shown[:_PLOTTED_ROWS]
    attributes = [attribute.take(rows) for attribute in evidence.data.attributes]
    return Projection([x[rows] for x in evidence.vectors], attributes, evidence.settings.seed)
