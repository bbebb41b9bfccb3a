"""Renders findings as one offline HTML page."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ..auditing.figures import Estimate
from ..auditing.findings import Figure, Finding
from .next_step import next_step
from .wording import number

if TYPE_CHECKING:
    from ..language.report import AdapterReport
    from .report import AuditReport

# A command in backticks, or a flag.
_CODE = re.compile(r"`([^`]+)`|(?<!\S)(--[a-z][a-z-]*)")


def audit_page(report: "AuditReport") -> str:
    from . import charts  # matplotlib takes a second to load
    from .report import CANNOT_SHOW

    findings, judged = report._all_findings, report._judged
    pictured = _pictured(findings, judged.answers)
    scatters = {}
    if projection := report.projection:
        points = [charts.embed(x, projection.seed) for x in projection.views]
        scatters = {a.name: charts.scatter_chart(points, a) for a in projection.attributes}
    sections = _by_attribute(findings)
    return _render(
        "audit.html.jinja",
        report=report,
        title="Audit of "
        + (", ".join(report.attributes or filter(None, sections)) or "the vectors"),
        question=report._question,
        judged=judged,
        pictured=pictured,
        picture=pictured and charts.dot_chart(pictured.picture),
        next_step=next_step(judged, report.subject),
        sections=sections,
        scatters=scatters,
        curve_chart=charts.curve_chart,
        choice_chart=report.choice and charts.choice_chart(report.choice),
        history=charts.history_chart(report.history) if report.history else None,
        facts=report.setup | report.limits | report.record,
        cannot_show=CANNOT_SHOW,
    )


def adapter_page(report: "AdapterReport") -> str:
    from ..language.report import CANNOT_SHOW

    return _render(
        "adapter.html.jinja",
        report=report,
        title="Audit of an erasing adapter",
        sections={None: report._findings},
        scatters={},
        facts=report.setup,
        cannot_show=CANNOT_SHOW,
    )


def _pictured(findings: Sequence[Finding], answers: Sequence[Finding]) -> Finding | None:
    """Of the answers to the page's question, the worst."""
    drawn = [finding for finding in findings if finding.picture and finding.role == "answer"]
    alike = [a for a in answers if drawn and a.picture and a.measure == drawn[0].measure]
    return next(iter(alike), None)


def _by_attribute(findings: Sequence[Finding]) -> dict[str | None, list[Finding]]:
    sections: dict[str | None, list[Finding]] = {None: []}
    for finding in findings:
        sections.setdefault(finding.attribute, []).append(finding)
    return sections


def _render(template: str, **values: Any) -> str:
    """The templates escape all that they are given."""
    environment = Environment(
        loader=PackageLoader("farm_hf.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"shown": _shown, "with_code": _with_code, "grid": _grid}
    return environment.get_template(template).render(**values)


def _shown(figure: Estimate | None, form: str, signed: bool = False) -> str:
    if figure is None:
        return "–"
    value, low, high = (number(each, form, signed) for each in (figure.value, *figure.interval))
    if figure.low == figure.high:
        return value
    return Markup("{} <small>{} to {}</small>").format(value, low, high)


def _with_code(text: str) -> Markup:
    """The text, escaped, with each command and flag as code."""
    parts, start = [], 0
    for match in _CODE.finditer(text):
        parts += [
            text[start : match.start()],
            Markup("<code>{}</code>").format(match[1] or match[2]),
        ]
        start = match.end()
    return Markup().join([*parts, text[start:]])


def _grid(figures: Sequence[Figure]) -> tuple[list[str], dict[str | None, dict[str, Figure]]]:
    """A table's columns, and each row's figures by column."""
    rows: dict[str | None, dict[str, Figure]] = {}
    for figure in figures:
        rows.setdefault(figure.group, {})[figure.label] = figure
    return list(dict.fromkeys(figure.label for figure in figures)), rows
