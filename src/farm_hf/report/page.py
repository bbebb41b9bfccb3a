"""Renders a report as one offline HTML page."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from .findings import Figure, Finding, LineChart
from .next_step import next_step
from .verdict import Verdict
from .wording import Words, capitalised, number

if TYPE_CHECKING:
    from .report import AuditReport

# A command in backticks, or a flag.
_CODE = re.compile(r"`([^`]+)`|(?<!\S)(--[a-z][a-z-]*)")


def page(report: "AuditReport", verdict: Verdict) -> str:
    sections: dict[str | None, list[Finding]] = {None: []}
    for finding in verdict.details:
        is_limited = any(check.limit in report.limits for check in finding.checks)
        if is_limited or finding.grade == "harm" or not finding.only_for_limits:
            sections.setdefault(finding.attribute, []).append(finding)
    return (
        _environment()
        .get_template("page.html.jinja")
        .render(
            report=report,
            verdict=verdict,
            audited=_what_was_audited(report),
            pictured=_pictured(report.findings, verdict.answers),
            next_step=next_step(verdict, report.advice),
            sections=sections,
            losses=[_loss_curve(name, values) for name, values in report.history.items() if values],
            cannot_show=cannot_show(report),
        )
    )


def cannot_show(report: "AuditReport | None") -> list[str]:
    """List the limits of an audit that apply to `report`, or all of them."""
    if report and report.cannot_show:
        return report.cannot_show
    has_probes = report is None or any(each.after.leakage for each in report.attributes.values())
    return list(Words("report/words/cannot_show.jinja").sentences(has_probes=has_probes).values())


def _what_was_audited(report: "AuditReport") -> list[str]:
    """The model, the data, the number of rows and the day, as far as the report knows them."""
    rows = report.rows.get("audited", report.rows.get("texts"))
    facts = {
        "Model": report.setup.get("model"),
        "Data": report.setup.get("data"),
        "Rows audited": rows and f"{rows:,}",
        "Date": report.record.get("date", "").partition("T")[0],
    }
    return [f"{name}: {value}" for name, value in facts.items() if value]


def _pictured(findings: Sequence[Finding], answers: Sequence[Finding]) -> Finding | None:
    """The worst of the answers to the page's question that have a picture."""
    drawn = [finding for finding in findings if finding.picture and finding.role == "answer"]
    alike = [a for a in answers if drawn and a.picture and a.measure == drawn[0].measure]
    return next(iter(alike), None)


def _loss_curve(name: str, values: list[float]) -> LineChart:
    points = [(100 * (step + 1) / len(values), value) for step, value in enumerate(values)]
    return LineChart("% of training", name.replace("_", " "), points)


@dataclass(frozen=True)
class Axis:
    """A chart's axis, which runs between round `ticks`."""

    ticks: list[float]

    @classmethod
    def covering(cls, values: Iterable[float]) -> "Axis":
        values = list(values)
        low, high = min(values), max(values)
        rough = (high - low) / 4 or 0.1
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * each for each in (1, 2, 5, 10) if unit * each >= rough)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        return cls([step * each for each in range(first, max(last, first + 1) + 1)])

    def at(self, value: float, start: float, end: float) -> float:
        """Return where `value` lies if the axis is drawn from `start` to `end`."""
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(start + share * (end - start), 1)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("farm_hf.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["axis"] = Axis.covering
    environment.filters |= {"number": number, "capitalised": capitalised}
    environment.filters |= {"with_code": _with_code, "grid": _grid}
    return environment


def _with_code(text: str) -> Markup:
    """Escape `text`, and mark each command and flag as code."""
    parts, start = [], 0
    for match in _CODE.finditer(text):
        code = Markup("<code>{}</code>").format(match[1] or match[2])
        parts += [text[start : match.start()], code]
        start = match.end()
    return Markup().join([*parts, text[start:]])


def _grid(figures: Sequence[Figure]) -> tuple[list[str], dict[str | None, dict[str, Figure]]]:
    """Return a table's columns, and each row's figures by column."""
    rows: dict[str | None, dict[str, Figure]] = {}
    for figure in figures:
        rows.setdefault(figure.group, {})[figure.label] = figure
    return list(dict.fromkeys(figure.label for figure in figures)), rows
