"""Model cards. They hold settings and figures, and never a row of the data."""

import html
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from huggingface_hub import EvalResult, ModelCardData
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ..auditing.report.report import AuditReport
from ..auditing.report.verdict import LIMITS, decision, probe_title

# For each kind of folder: its template, its library and its task on the Hub.
_KINDS = {
    "head": ("eraser", "transformers", "feature-extraction"),
    "encoder": ("eraser", "sentence-transformers", "sentence-similarity"),
    "classifier": ("classifier", "transformers", "text-classification"),
    "adapter": ("classifier", "peft", "text-classification"),
    "erasing adapter": ("erasing_adapter", "peft", "text-generation"),
}
# A figure for the Hub's `model-index`: its type, its label, its value and its attribute.
Figure = tuple[str | None, str, Any, str | None]


def hub_name(model: str | None) -> str | None:
    """`model` if it is a name on the Hub. A path is none, even after its folder has gone."""
    if not model or os.path.exists(model):
        return None
    try:
        validate_repo_id(model)
    except HFValidationError:
        return None
    return model


def lasting_name(model: str) -> str:
    """`model` in a form that can be stored: a folder's path can then never pass for a Hub name."""
    return model if hub_name(model) else os.path.join(".", os.path.normpath(model))


def public_name(model: str) -> str:
    """A Hub name as it is; of a local folder, only its last part."""
    return hub_name(model) or PurePath(os.path.abspath(model)).name


def quotation(report: AuditReport) -> dict[str, Any]:
    """What a card quotes of a report, in JSON types."""
    leaks = [found.after.leakage for found in report.attributes.values()]
    names = (name for leak in leaks if leak for name in leak.probes)
    return {
        "verdict": [decision(report)[1], *report.verdict],
        "rows": report.rows.get("audited"),
        "probes": list(dict.fromkeys(map(probe_title, names))),
        "figures": [
            [metric, label, round(float(value), 4), attribute]
            for metric, label, value, attribute in _figures(report)
            if metric and value is not None and math.isfinite(value)
        ],
    }


def model_card(
    kind: str,
    *,
    attributes: Sequence[str],
    settings: Mapping[str, Any],
    base_model: str | None = None,
    report: AuditReport | None = None,
    audit: Mapping[str, Any] | None = None,
    notes: Sequence[str] = (),
    metadata: Mapping[str, Any] | None = None,
    task: str | None = None,
    **facts: Any,
) -> str:
    """The text of README.md.

    `audit` is the `quotation` of a report that is no longer at hand. `notes` are warnings,
    `metadata` adds to the front matter, and `facts` go to the template.
    """
    template, library, usual = _KINDS[kind]
    task, audit = task or usual, quotation(report) if report else audit
    extra = {key: value for key, value in (metadata or {}).items() if value is not None}
    subject = f" for {', '.join(attributes)}" if attributes else ""
    title = extra.pop("model_name", None) or f"FaRM {kind}{subject}"
    results = [
        EvalResult(
            task_type=task,
            dataset_type="custom",
            dataset_name="held-out rows",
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
        base_model=hub_name(base_model),
        tags=list(
            dict.fromkeys(["farm-hf", "fairness", "concept-erasure", *extra.pop("tags", [])])
        ),
        model_name=title if results else None,
        eval_results=results or None,
        **extra,
    )
    environment = Environment(
        loader=PackageLoader("farm_hf.hub"),
        finalize=_plain,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(f"{template}.md.jinja").render(
        front_matter=Markup(data.to_yaml()),
        title=title,
        kind=kind,
        attributes=attributes,
        settings=settings,
        base_model=base_model and public_name(base_model),
        report=report,
        audit=audit,
        notes=notes,
        task=task,
        **{"limits": LIMITS} | facts,
    )


def _plain(value: object) -> str:
    """Every value in the template goes through here, so that Markdown shows it as text."""
    if isinstance(value, Markup):
        return value
    text = html.escape(" ".join(str(value).split()), quote=False)
    return re.sub(r"([\\`*\[\]|$~#]|(?<!\w)_|_(?!\w))", r"\\\1", text)


def _figures(report: AuditReport) -> Iterator[Figure]:
    kept = report.usefulness
    if kept.task_after:
        yield kept.task_metric, f"Task {kept.task_metric}", kept.task_after.value, None
    yield "neighbours_kept", "Neighbours kept within groups", kept.neighbours_kept, None
    if report.twins:
        yield "twin_distance", "Distance between twins", report.twins.distance.after.value, None
    if search := report.search:
        if ndcg := search.relevance.get("ndcg@10"):
            queries = ", on spans of the documents as queries" if search.own_queries else ""
            yield "ndcg_at_10", f"nDCG@10{queries}", ndcg.after.value, None
        for name, shown in search.exposure.items():
            yield "skew", f"Skew of the top results: {name}", shown.skew.after.value, name
            yield "skew_by_luck", f"Skew by luck: {name}", shown.luck, name
    for name, found in report.attributes.items():
        figures: list[tuple[str, str, Any]] = []
        if leak := found.after.leakage:
            figures += [
                ("leakage", "Worst probe's balanced accuracy", leak.balanced_accuracy),
                ("chance", "Chance", leak.chance),
                ("majority_rate", "Majority rate", leak.majority_rate),
            ]
        if within := found.after.within_labels:
            figures += [("within_labels", "Worst probe within labels", within.balanced_accuracy)]
        if below := report.encoder_leakage.get(name):
            figures += [("encoder_leakage", "Worst probe on the encoder", below.balanced_accuracy)]
        if fairness := found.after.fairness:
            figures += [(key, key, gap.value) for key, gap in fairness.gaps.items()]
        yield from ((metric, f"{label}: {name}", value, name) for metric, label, value in figures)
