"""Renders a report as one offline HTML page."""

import re
from typing import TYPE_CHECKING

from markupsafe import Markup, escape

from ..results import Estimate
from . import charts
from .environment import page_environment
from .verdict import LIMITS, answers, decision, next_step
from .wording import GAP_NAMES, metric_style, probe_title

if TYPE_CHECKING:
    from .report import AuditReport


def figure(value: Estimate | float | None, form: str = ".1%") -> str:
    if value is None:
        return "–"
    if isinstance(value, Estimate):
        low, high = value.interval
        return Markup(f"{value.value:{form}} <small>{low:{form}} to {high:{form}}</small>")
    return f"{value:{form}}"


def with_flags(text: str) -> Markup:
    """The text, escaped, with each flag as code so that no line breaks inside it."""
    return Markup(re.sub(r"(?<!\S)--[a-z-]+", r"<code>\g<0></code>", escape(text.replace("`", ""))))


def render(report: "AuditReport") -> str:
    environment = page_environment()
    environment.filters["figure"] = figure
    sections = report.attributes | report.intersections
    scatters = {}
    if report.projection:
        points = [charts.embed(x, report.setup["seed"]) for x in report.projection.views]
        scatters = {a.name: charts.scatter_chart(points, a) for a in report.projection.attributes}
    return environment.get_template("report.html.jinja").render(
        report=report,
        subject=", ".join(
            report.attributes or (report.search and report.search.exposure) or ["the vectors"]
        ),
        answers=answers(report),
        decision=decision(report),
        next_step=with_flags(next_step(report)),
        choice_chart=report.choice and charts.choice_chart(report.choice),
        sections=sections,
        probe_charts={n: charts.probe_chart(s) for n, s in sections.items() if s.after.leakage},
        scatters=scatters,
        history=charts.history_chart(report.history) if report.history else None,
        probe_title=probe_title,
        gap_names=GAP_NAMES,
        metric_style=metric_style,
        limits=LIMITS,
    )
