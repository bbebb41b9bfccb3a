"""Saves a command's result: the model and its report in one folder, the review beside it."""

import json
import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from ...auditing.evidence import Evidence
from ...auditing.record import file_hash
from ...data.splits import Split
from ...errors import InputError, quoted, tell, warn
from ...report.disclosure import FEWEST_ROWS, tiny_groups
from ...report.report import AuditReport
from ...saving import HELD_OUT, MANIFEST, check_folder, check_room, publish, staging
from ..requests import Destination
from .fitted import FITTED_ROWS, FittedRows
from .model_folders import PRIVATE_REPORT, review_folder, weight_files
from .reading import DataFiles


@dataclass(frozen=True)
class Review:
    """What a run knows about single rows, and which therefore never goes into a model's folder.

    Attributes:
        places: The `file`, `row` and `line` of each test row.
        answers: Further columns for those rows, such as predictions. None is a cell of the user's.
        fitted: What recognises the rows that the saved model was fitted on.
        report: The run's report, if it tells of single rows.
    """

    places: pd.DataFrame
    answers: Mapping[str, Any] = field(default_factory=dict)
    fitted: FittedRows | None = None
    report: AuditReport | None = None

    @classmethod
    def of(cls, files: DataFiles, split: Split, answers: Mapping[str, Any] | None = None) -> Self:
        """The review of a model that learned from `split.learning` and was tested on the rest."""
        return cls(files.places.iloc[split.test], answers or {}, files.fitted_rows(split))

    def save(self, folder: Path, model_hash: str | None) -> None:
        table = {**self.places.to_dict("list"), **self.answers}
        (folder / HELD_OUT).write_text(json.dumps(table, ensure_ascii=False), "utf-8")
        if self.fitted and model_hash:
            self.fitted.save(folder / FITTED_ROWS, model_hash)
        if self.report:
            _save_report(self.report, folder / PRIVATE_REPORT)


def _save_report(report: AuditReport, stem: Path) -> None:
    report.save_json(stem.with_suffix(".json"))
    report.save_html(stem.with_suffix(".html"))


def check_output(to: Destination, saves_model: bool = True) -> None:
    """Refuse before the work what `save_result` would refuse after it."""
    output = check_folder(to.output, to.overwrite, saves_model)
    review = review_folder(output, saves_model)
    if review == output:
        return
    existing = next(each for each in (review, *review.parents) if each.exists())
    if not os.access(existing, os.W_OK):
        raise InputError(
            f"What a run knows about single rows goes beside the model's folder, into {review}, "
            f"which cannot be written. Choose a folder further in, such as {to.output / 'model'}."
        )
    if (review / "report.json").exists():
        raise InputError(
            f"{review} holds a result of its own, and the review of {to.output} would go there. "
            "Move it, or choose another --output."
        )
    check_folder(review, overwrite=True, for_model=False)


def lies_in_model(to: Destination) -> bool:
    """Whether the output is in a model's folder already, and would be uploaded with it."""
    output = to.output.resolve()
    return review_folder(output, has_model=False) != output


def save_result(
    folder: Path,
    to: Destination,
    report: AuditReport | None,
    notes: Sequence[str] = (),
    review: Review | None = None,
    audited: str | None = None,
) -> Any:
    """Add the report to a staged folder and move it into place, with the review beside it.

    Args:
        folder: From `staging(to.output)`, with any model and its card in it.
        report: None if the command has put results of another kind into `folder`.
        notes: The notices of the run.
        audited: The model that the report is on, if it is not the one in `folder`.

    Returns:
        The report as it was saved.
    """
    has_model, weights = bool(weight_files(str(folder))), weight_files(audited or str(folder))
    model_hash = file_hash(weights) if weights else None
    if report:
        report = _completed(report, notes, model_hash)
        if is_public := has_model or lies_in_model(to):
            report = _without_paths(report, to.output)
        if review and is_public and (tiny := tiny_groups(report)):
            tell(
                f"The report goes into the review, since {quoted(sorted(tiny), 3)} has under "
                f"{FEWEST_ROWS} test rows, and its figures would tell of single people. To publish "
                "a report, merge such groups."
            )
            review = replace(review, report=report)
        else:
            _save_report(report, folder / "report")
    _drop_inherited_rows(folder)
    publish_result(folder, to, partial(review.save, model_hash=model_hash) if review else None)
    return report


def publish_result(folder: Path, to: Destination, add_review: Callable[[Path], Any] | None) -> None:
    """Move a staged folder into place. `add_review` fills the folder that it is given."""
    output = to.output.resolve()
    beside = review_folder(output, has_model=bool(weight_files(str(folder))))
    if add_review and beside == output:
        add_review(folder)
    elif add_review:
        with staging(beside) as staged:
            add_review(staged)
            check_room(folder, output, to.overwrite)
            _set_aside(beside, to.overwrite)
            publish(staged, beside, overwrite=True)
        tell(f"For reviewers, and not to be uploaded with the model: {os.path.relpath(beside)}")
    publish(folder, output, to.overwrite)


def _completed(report: AuditReport, notes: Sequence[str], model_hash: str | None) -> AuditReport:
    for note in report.notes:
        warn(note)
    return replace(
        report,
        notes=list(dict.fromkeys([*notes, *report.notes])),
        record=report.record | ({"model_sha256": model_hash} if model_hash else {}),
    )


def _without_paths(report: AuditReport, output: Path) -> AuditReport:
    """The report with only the last part of each path that was typed, since it may be uploaded."""
    words = shlex.split(report.record.get("command", ""))
    paths = [word for word in words if os.path.exists(word) or Path(word) == output]
    for path in (Path(path).resolve() for path in paths):
        if path.is_relative_to(output.resolve()) and path.is_file():
            tell(f"Your file {path.name} lies in the model's folder. Move it before you upload.")
    names = {path: Path(path).resolve().name for path in paths if len(Path(path).parts) > 1}

    def shortened(text: str) -> str:
        for path in sorted(names, key=len, reverse=True):
            text = text.replace(path, names[path])
        return text

    record = {shortened(key): value for key, value in report.record.items()}
    record["command"] = shlex.join(names.get(word, word) for word in words)
    return replace(report, record=record, notes=[*map(shortened, report.notes)])


def _drop_inherited_rows(folder: Path) -> None:
    """Remove the bit for each row that a config takes over from a model of an early release."""

    def without_rows(entries: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in entries.items() if key != "farm_data"}

    for config in folder.rglob("config.json"):
        if b'"farm_data"' in (content := config.read_bytes()):
            config.write_text(json.dumps(json.loads(content, object_hook=without_rows), indent=2))


def _set_aside(review: Path, overwrite: bool) -> None:
    """Rename the review of a model that was moved or deleted, which may still be needed."""
    if not overwrite and (review / MANIFEST).exists():
        numbered = (review.with_name(f"{review.name}-{number}") for number in count(1))
        free = review.rename(next(each for each in numbered if not each.exists()))
        tell(f"The review of an earlier model has moved to {os.path.relpath(free)}.")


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
