"""Puts a report into its folder, with its run's notices, its model's hash and its test rows."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from transformers.utils import cached_file

from ...auditing.evidence import Evidence
from ...auditing.record import file_hash
from ...errors import warn
from ...report.report import AuditReport


def file_report(
    report: AuditReport, notes: list[str], folder: Path, model: str | None = None
) -> AuditReport:
    """Returns the report as it was saved. `model` was audited, if not the one in `folder`."""
    for note in report.notes:
        warn(note)
    weights = _weights(model or str(folder))
    filed = replace(
        report,
        notes=list(dict.fromkeys([*notes, *report.notes])),
        record=report.record | ({"model_sha256": file_hash(weights)} if weights else {}),
    )
    filed.save_json(folder / "report.json")
    filed.save_html(folder / "report.html")
    return filed


def file_held_out(places: pd.DataFrame, columns: Mapping[str, Any], folder: Path) -> None:
    """Where each test row is in the user's files, beside `columns`.

    The folder may be published, so it gets none of a row's own cells: a reviewer joins on `row`.
    """
    table = {**places.to_dict("list"), **columns}
    (folder / "held_out.json").write_text(json.dumps(table, ensure_ascii=False), "utf-8")


def answers_of(evidence: Evidence) -> dict[str, list[Any]]:
    """Each row's cluster, and what each model predicted for it."""
    assert evidence.data is not None
    columns = {"cluster": pd.factorize(evidence.data.clusters)[0].tolist()}
    if evidence.decided is None:
        return columns
    data, task = evidence.decided
    counted = data.weights > 0 if evidence.stand_in else np.ones(len(data), dtype=bool)
    for prefix, predictions in zip(("", "original_"), task.predictions, strict=False):
        is_given = counted & task.known(predictions)
        columns[f"{prefix}prediction"] = _listed(task.named(predictions), is_given)
    for prefix, scores in zip(("", "original_"), task.scores, strict=False):
        for j, name in enumerate(task.classes):
            columns[f"{prefix}score of {name}"] = _listed(scores[:, j], np.isfinite(scores[:, j]))
    return columns


def _listed(values: np.ndarray, is_given: np.ndarray) -> list[Any]:
    return [
        value if given else None for value, given in zip(values.tolist(), is_given, strict=True)
    ]


def _weights(model: str) -> list[Path]:
    """The files of weights at the top of a model's folder, or of its copy in the Hub's cache."""
    folder = Path(model)
    if not folder.is_dir():
        config = cached_file(
            model,
            "config.json",
            local_files_only=True,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
        )
        folder = Path(config).parent if config else folder
    return sorted(folder.glob("*.safetensors"))
