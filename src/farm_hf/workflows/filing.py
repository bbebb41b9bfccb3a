"""Puts a report into its folder, with the notices of its run and the hash of its model."""

from pathlib import Path

from transformers.utils import cached_file

from ..auditing.record import file_hash
from ..auditing.report.report import AuditReport
from ..errors import warn


def save_report(
    report: AuditReport, notes: list[str], folder: Path, model: str | None = None
) -> None:
    """`model` is the one that was audited, if that is not the one in `folder`."""
    for note in report.notes:
        warn(note)
    report.notes = list(dict.fromkeys([*notes, *report.notes]))
    if weights := _weights(model or str(folder)):
        report.record["model_sha256"] = file_hash(weights)
    report.save_json(folder / "report.json")
    report.save_html(folder / "report.html")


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
