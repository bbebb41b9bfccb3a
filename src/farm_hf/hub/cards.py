"""Model cards. They hold settings and figures, and never a row of the data."""

import html
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from huggingface_hub import EvalResult, ModelCardData
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ..auditing.report.report import AuditReport
from ..auditing.report.verdict import LIMITS, probe_title

# For each kind of folder: its template, its library and its task on the Hub.
_KINDS = {
    "head": ("eraser", "transformers", "feature-extraction"),
    "encoder": ("eraser", "sentence-transformers", "sentence-similarity"),
    "classifier": ("classifier", "transformers", "text-classification"),
    "adapter": ("classifier", "peft", "text-classification"),
}


def public_name(model: str) -> str:
    """A Hub name as it is; of a local folder, only its last part."""
    return PurePath(os.path.abspath(model)).name if os.path.exists(model) else model


def model_card(
    kind: str,
    *,
    attributes: Sequence[str],
    settings: Mapping[str, Any],
    base_model: str | None = None,
    report: AuditReport | None = None,
    metadata: Mapping[str, Any] | None = None,
    task: str | None = None,
    **facts: Any,
) -> str:
    """The text of README.md. `metadata` adds to the front matter, and `facts` to the template."""
    template, library, usual = _KINDS[kind]
    task = task or usual
    extra = {key: value for key, value in (metadata or {}).items() if value is not None}
    title = extra.pop("model_name", None) or f"FaRM {kind} for {', '.join(attributes)}"
    on_hub = base_model and not os.path.exists(base_model)
    data = ModelCardData(
        library_name=library,
        pipeline_tag=task,
        base_model=base_model if on_hub else None,
        tags=list(
            dict.fromkeys(["farm-hf", "fairness", "concept-erasure", *extra.pop("tags", [])])
        ),
        model_name=title,
        eval_results=list(_results(report, task)) if report else None,
        **extra,
    )
    leaks = [found.after.leakage for found in report.attributes.values()] if report else []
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
        task=task,
        **facts,
        limits=LIMITS,
        probes=dict.fromkeys(probe_title(name) for leak in leaks if leak for name in leak.probes),
    )


def _plain(value: object) -> str:
    """Every value in the template goes through here, so that Markdown shows it as text."""
    if isinstance(value, Markup):
        return value
    text = html.escape(" ".join(str(value).split()), quote=False)
    return re.sub(r"([\\`*\[\]|$~#]|(?<!\w)_|_(?!\w))", r"\\\1", text)


def _results(report: AuditReport, task: str) -> Iterator[EvalResult]:
    kept = report.usefulness
    figures: list[tuple[str | None, str, Any]] = [
        (kept.task_metric, f"Task {kept.task_metric}", kept.task_after and kept.task_after.value),
        ("neighbours_kept", "Neighbours kept within groups", kept.neighbours_kept),
    ]
    for name, found in report.attributes.items():
        if leak := found.after.leakage:
            figures += [
                ("leakage", f"Worst probe's balanced accuracy: {name}", leak.balanced_accuracy),
                ("chance", f"Chance: {name}", leak.chance),
                ("majority_rate", f"Majority rate: {name}", leak.majority_rate),
            ]
        if below := report.encoder_leakage.get(name):
            figures.append(
                ("encoder_leakage", f"Worst probe on the encoder: {name}", below.balanced_accuracy)
            )
        if fairness := found.after.fairness:
            figures += [(key, f"{key}: {name}", gap.value) for key, gap in fairness.gaps.items()]
    for metric, label, value in figures:
        if metric and value is not None:
            yield EvalResult(
                task_type=task,
                dataset_type="custom",
                dataset_name="held-out rows",
                metric_type=metric,
                metric_name=label,
                metric_value=round(value, 4),
            )
