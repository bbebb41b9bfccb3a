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
from ..results import AttributeAudit, Leakage, Usefulness
from .verdict import verdict

FORMAT_VERSION = 1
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


@dataclass
class AuditReport:
    """What `audit` found. It holds figures and the names of groups, and no row of the data.

    `encoder_leakage` is, for a fine-tuned model, the leakage below the protected layer.
    `history` holds the loss curves of the fit.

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

    def __post_init__(self) -> None:
        self.projection: Projection | None = None

    @property
    def verdict(self) -> list[str]:
        """The findings in plain words, a sentence or two for each."""
        return verdict(self.attributes, self.intersections, self.usefulness, self.encoder_leakage)

    def __str__(self) -> str:
        return "\n".join(self.verdict)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON types only; `from_dict` reverses it."""
        data = {"farm_format_version": FORMAT_VERSION, "verdict": self.verdict, **asdict(self)}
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
