"""The audit's result, and its JSON form."""

import json
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from ...data.attributes import Attribute
from ...errors import InputError
from ...saving import staged_file
from ..results import AttributeAudit, Leakage, SearchAudit, StrengthChoice, TwinAudit, Usefulness
from .limits import failures
from .verdict import answers, next_step

FORMAT_VERSION = 2
# Fields that format 1 lacks. They are written only if they were measured.
_OPTIONAL = (
    "against_rest",
    "among_large",
    "choice",
    "fpr_gap",
    "groups",
    "large_groups",
    "rows",
    "search",
    "true_rows",
    "twins",
    "within_labels",
)
_PLOTTED_ROWS = 600


@dataclass(frozen=True)
class Projection:
    """A sample of test rows for the t-SNE picture. It is drawn on demand, and never saved."""

    views: list[np.ndarray]
    attributes: list[Attribute]

    @classmethod
    def of(
        cls, views: list[np.ndarray], attributes: list[Attribute], rows: np.ndarray
    ) -> "Projection":
        rows = rows[:_PLOTTED_ROWS]
        return cls([x[rows] for x in views], [attribute.take(rows) for attribute in attributes])


def _measured(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if value is not None or name not in _OPTIONAL}


@dataclass
class AuditReport:
    """What an audit found. It holds figures and the names, and no row of the data.

    `encoder_leakage` is, for a fine-tuned model, the leakage below the protected layer.
    `history` holds the loss curves of the fit, and `choice` the strengths that "auto" tried.
    `record` has the date, the package's version, the command, and hashes of the data and model.

    Example:
        >>> report = farm_hf.audit(None, {"gender": gender}, labels, predictions=labels)
        >>> report.usefulness.task_after.value
        1.0
        >>> report.attributes["gender"].after.fairness.gaps["tpr_gap_rms"].value
        0.0
    """

    attributes: dict[str, AttributeAudit]
    intersections: dict[str, AttributeAudit]
    usefulness: Usefulness
    rows: dict[str, int]
    setup: dict[str, Any]
    notes: list[str]
    encoder_leakage: dict[str, Leakage] = field(default_factory=dict)
    history: dict[str, list[float]] = field(default_factory=dict)
    choice: StrengthChoice | None = None
    search: SearchAudit | None = None
    twins: TwinAudit | None = None
    record: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.projection: Projection | None = None

    @property
    def verdict(self) -> list[str]:
        """The findings in plain words, worst news first. The last entry is the next step."""
        return [*map(str, answers(self)), f"Next: {next_step(self)}"]

    def failures(
        self,
        max_leakage: float | None = None,
        max_gap: float | None = None,
        max_loss: float | None = None,
    ) -> list[str]:
        """A sentence for each limit that is missed, undecided or not measured. Empty passes.

        Args:
            max_leakage: The worst probe's balanced accuracy; within labels if a label was kept.
            max_gap: The TPR gap, from 0 to 1.
            max_loss: The share of the original's task score or nDCG that may be lost.
        """
        return failures(self, max_leakage=max_leakage, max_gap=max_gap, max_loss=max_loss)

    def __str__(self) -> str:
        return "\n".join(self.verdict)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON types only; `from_dict` reverses it."""
        figures = asdict(self, dict_factory=_measured)
        data = {"farm_format_version": FORMAT_VERSION, "verdict": self.verdict, **figures}
        return json.loads(json.dumps(data, allow_nan=False, default=str))

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "AuditReport":
        version = data.get("farm_format_version")
        if not isinstance(version, int) or version > FORMAT_VERSION:
            raise InputError(
                f"The report has farm_format_version {version}; this farm-hf reads up to "
                f"{FORMAT_VERSION}. Upgrade farm-hf, or check that the file is its report.json."
            )
        try:
            return TypeAdapter(cls).validate_python(data)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            raise InputError(f"The report is damaged at {where}: {first['msg']}.") from None

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "AuditReport":
        """Read a saved `report.json`. Its page is whole but for the t-SNE picture."""
        return cls.from_dict(json.loads(Path(path).read_bytes()))

    def save_json(self, path: str | PathLike[str]) -> None:
        with staged_file(path, overwrite=True) as staged:
            staged.write_text(json.dumps(self.to_dict(), indent=1, ensure_ascii=False), "utf-8")

    def save_html(self, path: str | PathLike[str]) -> None:
        """Write one page that needs no network and no other file."""
        from .page import render

        with staged_file(path, overwrite=True) as staged:
            staged.write_text(render(self), "utf-8")
