"""From a file to a table and a picture of several erasers."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...erasure.compare import audit_erasers, standard_erasers
from ...erasure.comparison import Comparison
from ...erasure.eraser import FaRMEraser
from ...errors import InputError, noting
from ...io.writing import inert
from ...saving import staging
from ..files.filing import Review, answers_of, check_output, save_result
from ..files.searching import search_columns
from ..requests import DataOptions, Destination, EncoderOptions, SearchOptions
from .erase import prepare


def compare_file(
    data: DataOptions,
    model: str | None,
    keep: str | None,
    others: Mapping[str, Any],
    search: SearchOptions,
    encoding: EncoderOptions,
    to: Destination,
) -> Comparison:
    """Fit the standard erasers and `others` on half the rows, and audit each on the rest."""
    check_output(to, saves_model=False)
    data = replace(data, label=data.label or keep)
    if keep and keep != data.label:
        raise InputError(f"--keep is {keep!r} and --label {data.label!r}. Pass one column.")
    erasers = standard_erasers(data.seed, encoding.device) | dict(others)
    if search.swap:
        erasers["twins"] = FaRMEraser("twins", random_state=data.seed, device=encoding.device)

    reports, seconds, answers = {}, {}, {}
    with noting():
        job = prepare(data, model, keep, search, encoding)
        for audit in audit_erasers(erasers, job.rows, job.evidence, job.measures):
            reports[audit.name], seconds[audit.name] = audit.report, audit.fit_seconds
            found = answers_of(audit.evidence)
            answers["cluster"] = found["cluster"]
            if "prediction" in found:
                answers[f"prediction after {audit.name}"] = found["prediction"]
    result = Comparison.of(reports, seconds, bool(keep), search_columns)

    with staging(to.output) as folder:
        (folder / "comparison.json").write_text(json.dumps(result.to_dict(), indent=1), "utf-8")
        result.table.map(inert).to_csv(folder / "comparison.csv", index=False)
        result.save_plot(folder / "comparison.png")
        review = Review(job.files.places.iloc[job.rows.split.test], answers)
        save_result(folder, to, None, review=review)
    return result
