"""Model cards. They hold settings and figures, and never a row of the data."""

import html
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import PurePath
from typing import Any

from huggingface_hub import EvalResult, ModelCardData
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ..report.disclosure import FEWEST_ROWS, tiny_groups
from ..report.findings import Finding
from ..report.page import cannot_show
from ..report.report import AuditReport
from ..report.wording import probe_title


@dataclass(frozen=True)
class CardKind:
    """A kind of folder: its name, its template's path in the package, and its tags on the Hub.

    The template extends "hub/templates/card.md.jinja".
    """

    name: str
    template: str
    library: str = "transformers"
    task: str = "text-classification"


def hub_name(model: str | None) -> str | None:
    """Return `model` if it is a name on the Hub. A path is none, even after its folder has gone."""
    if not model or os.path.exists(model):
        return None
    try:
        validate_repo_id(model)
    except HFValidationError:
        return None
    return str(model)


def lasting_name(model: str) -> str:
    """Return `model` in a form to store, in which a folder's path cannot pass for a Hub name."""
    return model if hub_name(model) else os.path.join(".", os.path.normpath(model))


def public_name(model: str) -> str:
    """Return a Hub name as it is, and only the last part of a local folder's path."""
    return hub_name(model) or PurePath(os.path.abspath(model)).name


def quotation(report: AuditReport) -> dict[str, Any]:
    """Return what a card quotes of a report, in JSON types."""
    leakages = filter(None, (each.after.leakage for each in report.attributes.values()))
    probes = dict.fromkeys(name for leakage in leakages for name in leakage.probes)
    tiny, lines = tiny_groups(report), [report.headline, *report.verdict]
    names = [rf"(?<!\w){re.escape(group)}(?!\w)" for group in tiny]
    shown = [line for line in lines if not any(re.search(name, line) for name in names)]
    withheld = f"What the audit says of groups of under {FEWEST_ROWS} rows is not quoted here."
    return {
        "verdict": shown + [withheld] * (shown != lines),
        "rows": report.rows.get("audited"),
        "held_out": report.held_out,
        "probes": [probe_title(name) for name in probes],
        "figures": card_figures(report.findings),
    }


def card_figures(findings: Sequence[Finding]) -> list[list[Any]]:
    """List each named figure's type, label, value and attribute, for the Hub's `model-index`."""
    return [
        [
            figure.name.replace("@", "_at_"),
            figure.label + (f": {finding.attribute}" if finding.attribute else ""),
            round(figure.after.value, 4),
            finding.attribute,
        ]
        for finding in findings
        for figure in finding.figures
        if figure.name and math.isfinite(figure.after.value)
    ]


def model_card(
    kind: CardKind,
    *,
    attributes: Sequence[str],
    settings: Mapping[str, Any],
    base_model: str | None = None,
    report: AuditReport | None = None,
    audit: Mapping[str, Any] | None = None,
    notes: Sequence[str] = (),
    metadata: Mapping[str, Any] | None = None,
    task: str | None = None,
    is_adapter: bool = False,
    **facts: Any,
) -> str:
    """Return the text of README.md.

    `audit` is the `quotation` of a report that is no longer at hand. `notes` are warnings,
    `metadata` adds to the front matter, and `facts` go to the template.
    """
    name, library = ("adapter", "peft") if is_adapter else (kind.name, kind.library)
    task, audit = task or kind.task, quotation(report) if report else audit
    extra = {key: value for key, value in (metadata or {}).items() if value is not None}
    subject = f" for {', '.join(attributes)}" if attributes else ""
    title = extra.pop("model_name", None) or f"FaRM {name}{subject}"
    is_held_out = bool(audit and audit.get("held_out", True))
    results = [
        EvalResult(
            task_type=task,
            dataset_type="custom",
            dataset_name="held-out rows" if is_held_out else "audited rows",
            metric_type=re.sub(r"\W+", "_", metric),
            metric_name=label,
            metric_value=value,
            metric_config=attribute,
        )
        for metric, label, value, attribute in (audit["figures"] if audit else [])
    ]
    data = ModelCardData(
        library_name=library,
        pipeline_tag=task,
        base_model=extra.pop("base_model", None) or hub_name(base_model),
        tags=list(
            dict.fromkeys(["farm-hf", "fairness", "concept-erasure", *extra.pop("tags", [])])
        ),
        model_name=title if results else None,
        eval_results=results or None,
        **extra,
    )
    return rendered(
        kind.template,
        front_matter=Markup(data.to_yaml()),
        title=title,
        kind=name,
        attributes=attributes,
        settings=settings,
        base_model=base_model and public_name(base_model),
        report=report,
        audit=audit,
        is_held_out=is_held_out,
        notes=notes,
        task=task,
        **{"limits": cannot_show(report), "question": None} | facts,
    )


def rendered(template: str, **facts: Any) -> str:
    return _environment().get_template(template).render(**facts)


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("farm_hf", "."),
        finalize=_plain,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _plain(value: object) -> str:
    """Escape a template's value, so that Markdown shows it as text."""
    if isinstance(value, Markup):
        return value
    text = html.escape(" ".join(str(value).split()), quote=False)
    return re.sub(r"([\\`*\[\]|$~#]|(?<!\w)_|_(?!\w))", r"\\\1", text)
