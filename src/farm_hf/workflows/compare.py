"""Erasers side by side: one split, one table, one picture."""

import inspect
import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from ..auditing.audit import audit
from ..auditing.report.charts import png, tradeoff_chart
from ..auditing.report.report import FORMAT_VERSION, AuditReport
from ..data.attributes import (
    Attribute,
    Continuous,
    cells,
    intersection,
    read_attributes,
    require_aligned,
)
from ..data.splits import hold_out, linked, repeated_vectors, strata, unit_codes
from ..data.vectors import Vectors
from ..erasure.eraser import FaRMEraser
from ..errors import InputError, noting
from ..io.writing import inert
from ..saving import check_folder, staged_file, staged_folder
from .collection import Collection
from .encoder_options import EncoderOptions
from .erase import HELD_OUT
from .inputs import Rows
from .job_options import SearchOptions
from .options import DataOptions

ORIGINAL = "original"
STRENGTHS = (0.0, 0.3, 1.0, 2.0)


@dataclass(frozen=True)
class Comparison:
    """`table` has a row for each method and attribute; `reports` has each method's whole audit.

    Example:
        >>> result = farm_hf.compare({}, X, gender)
        >>> result.table.method.tolist()
        ['original']
    """

    table: pd.DataFrame
    reports: dict[str, AuditReport]

    def __str__(self) -> str:
        return self.table.round(3).to_string(index=False)

    def to_dict(self) -> dict[str, Any]:
        return {
            "farm_format_version": FORMAT_VERSION,
            "table": json.loads(self.table.to_json(orient="records")),
            "reports": {name: report.to_dict() for name, report in self.reports.items()},
        }

    def save_plot(self, path: str | PathLike[str]) -> None:
        """Draw the worst probe against the meaning kept, as a PNG."""
        with staged_file(path, overwrite=True) as staged:
            staged.write_bytes(png(tradeoff_chart(self.table)))


def standard_erasers(seed: int, device: str | None = None) -> dict[str, Any]:
    """The default method along its range of strengths, and the paper's."""
    common: dict[str, Any] = {"random_state": seed, "device": device}
    curve = {f"weave {s:g}": FaRMEraser(strength=s, **common) for s in STRENGTHS}
    return curve | {"paper": FaRMEraser("paper", **common)}


def compare(
    erasers: Mapping[str, Any] | None,
    X: Any,
    groups: Any,
    labels: Any = None,
    *,
    random_state: int = 0,
    continuous: Continuous = False,
    regression: bool = False,
    split_by: Any = None,
    fit_mask: Any = None,
    keep: bool = False,
    also_measure: Callable[[AuditReport, Callable], None] | None = None,
) -> Comparison:
    """Fit a copy of each eraser on half the rows, and audit them all on the other half.

    `erasers` maps names to scikit-learn transformers; None stands for the default method at four
    strengths, and the paper's. One whose `fit` takes `sensitive_features` gets the attributes
    so; any other gets group codes as `y`. `fit_mask` chooses the fitting rows in place of the
    random half. With `keep`, each `FaRMEraser` that can keep `labels` does. `also_measure(report,
    transform)` may add to each method's report, as `report.search` for instance.
    The other arguments are those of `audit`.

    Example:
        >>> result = farm_hf.compare({"linear": farm_hf.FaRMEraser("linear")}, X, gender, labels)
    """
    require_aligned(
        {"X": X, "groups": groups, "labels": labels, "split_by": split_by, "fit_mask": fit_mask}
    )
    erasers = standard_erasers(random_state) if erasers is None else erasers
    if ORIGINAL in erasers:
        raise InputError(
            f"The name {ORIGINAL!r} is taken by the row without an eraser. Choose another."
        )
    if keep and labels is None:
        raise InputError("keep=True needs labels.")
    kept = cells(labels, "labels") if keep else None
    vectors, attributes = Vectors(X), read_attributes(groups, continuous)
    x = vectors.take(slice(None), vectors.dtype)
    units = (
        repeated_vectors(x)
        if split_by is None
        else linked(repeated_vectors(x), unit_codes(split_by))
    )
    if fit_mask is None:
        held = hold_out(strata(attributes), HELD_OUT, np.random.default_rng(random_state), units)
    else:
        held = ~cells(fit_mask, "fit_mask").astype(bool)
    reports, table = {}, []
    for name, eraser in {ORIGINAL: None, **erasers}.items():
        start = time.perf_counter()
        fitted = (
            None
            if eraser is None
            else fit_any(
                eraser,
                x[~held],
                [a.take(~held) for a in attributes],
                None if kept is None else kept[~held],
                regression,
            )
        )
        seconds = time.perf_counter() - start
        report = reports[name] = audit(
            x[held] if fitted is None else fitted.transform(x[held]),
            [attribute.take(held) for attribute in attributes],
            None if labels is None else cells(labels, "labels")[held],
            original=x[held],
            random_state=random_state,
            regression=regression,
            split_by=units[held],
            setup={"method": name},
            probe_original=False,
        )
        if also_measure:
            also_measure(report, np.asarray if fitted is None else fitted.transform)
        report.rows["fitting"] = int((~held).sum())
        table += [row | {"fit_seconds": seconds} for row in _rows(name, report)]
    return Comparison(pd.DataFrame(table), reports)


def fit_any(
    eraser: Any,
    x: np.ndarray,
    attributes: list[Attribute],
    keep: Any = None,
    regression: bool = False,
) -> Any:
    """A fitted copy of any transformer, given the attributes in the form that it takes."""
    eraser = clone(eraser, safe=False)
    if isinstance(eraser, Pipeline):
        eraser.steps = list(eraser.steps)
        for i, (name, step) in enumerate(eraser.steps):
            if step not in (None, "passthrough"):
                eraser.steps[i] = name, (step := fit_any(step, x, attributes, keep, regression))
                x = step.transform(x)
    elif isinstance(eraser, FaRMEraser):
        eraser.regression |= regression
        eraser.fit(
            x,
            sensitive_features=attributes,
            keep=keep if "keep" in eraser._method().takes else None,
        )
    else:
        joint = intersection(attributes)
        if "sensitive_features" in inspect.signature(eraser.fit).parameters:
            columns = np.column_stack(
                [a.codes if a.values is None else a.values for a in attributes]
            )
            given = columns[:, 0] if len(attributes) == 1 else columns
            eraser.fit(x[joint.known], sensitive_features=given[joint.known])
        else:
            eraser.fit(x[joint.known], joint.codes[joint.known])
    return eraser


def _rows(method: str, report: AuditReport) -> list[dict[str, Any]]:
    task = report.usefulness
    return [
        {
            "method": method,
            "attribute": name,
            "worst_probe": leak.balanced_accuracy,
            "low": leak.interval[0],
            "high": leak.interval[1],
            "chance": leak.chance,
            "accuracy": leak.accuracy,
            "majority_rate": leak.majority_rate,
            "neighbours_kept": np.nan if found.neighbours_kept is None else found.neighbours_kept,
            **({f"task_{task.task_metric}": task.task_after.value} if task.task_after else {}),
            **(
                {"tpr_gap": gaps["tpr_gap_rms"].value}
                if "tpr_gap_rms"
                in (gaps := found.after.fairness.gaps if found.after.fairness else {})
                else {}
            ),
            **_search_figures(report, name),
        }
        for name, found in (report.attributes | report.intersections).items()
        if (leak := found.after.leakage)
    ]


def _search_figures(report: AuditReport, attribute: str) -> dict[str, float]:
    if (search := report.search) is None:
        return {}
    shown = search.exposure.get(attribute)
    figures = {
        "ndcg": search.relevance.get("ndcg@10"),
        "skew": shown and shown.skew,
        "rewording": search.rewording,
    }
    return {name: figure.after.value for name, figure in figures.items() if figure}


def compare_file(
    options: DataOptions,
    model: str | None,
    others: Mapping[str, Any],
    output: Path,
    overwrite: bool = False,
    device: str | None = None,
    keep: str | None = None,
    search: SearchOptions | None = None,
    encoding: EncoderOptions | None = None,
) -> Comparison:
    check_folder(output, overwrite, for_model=False)
    search, options = search or SearchOptions(), replace(options, label=options.label or keep)
    if keep and keep != options.label:
        raise InputError(f"--keep is {keep!r} and --label {options.label!r}. Pass one column.")
    with noting():
        rows = Rows(options, also=list(filter(None, [search.id])))
        collection = Collection(rows, search, has_encoder=bool(model))
        fit, held = rows.split(HELD_OUT)
        used, x = np.r_[fit, held], collection.embed(model, device, encoding)[0]
        erasers = standard_erasers(options.seed, device) | dict(others)
        if collection.twins is not None:
            twins = FaRMEraser("twins", random_state=options.seed, device=device)
            erasers["twins"] = FrozenEstimator(twins.fit(x[fit], twins=collection.twins[fit]))
        result = compare(
            erasers,
            x[used],
            fit_mask=np.arange(len(used)) < len(fit),
            keep=bool(keep),
            also_measure=lambda report, transform: collection.measure(
                report, held, transform(x[held]), transform
            ),
            **rows.audit_options(used),
        )
    with staged_folder(output, overwrite) as folder:
        (folder / "comparison.json").write_text(json.dumps(result.to_dict(), indent=1), "utf-8")
        result.table.map(inert).to_csv(folder / "comparison.csv", index=False)
        result.save_plot(folder / "comparison.png")
    return result
