"""What a model's last layer was fitted for, as its config records it."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

import pandas as pd

from .criteria import Aim
from .outcome import Change, Outcome, Status
from .rows import LabelledRows

KEY = "farm_constraint"


@dataclass(frozen=True)
class CurvePoint:
    """A layer that was solved, with the gap that is expected of it on new rows."""

    gap: float
    accuracy: float
    chosen: bool


@dataclass(frozen=True)
class Constraint:
    """A target, the fit's own `status` and `message`, and the plain and the usable layers."""

    criterion: str
    target_gap: float
    positive: list[str]
    attributes: list[str]
    status: Status
    message: str
    curve: list[CurvePoint]
    rows: int
    changes: list[Change] = field(default_factory=list)

    @classmethod
    def solved(cls, aim: Aim, rows: LabelledRows, curve: pd.DataFrame, outcome: Outcome) -> Self:
        offered = curve[curve.usable | curve.target_gap.isna()]
        points = offered[["expected_gap", "accuracy", "chosen"]].itertuples(index=False)
        return cls(
            aim.criterion,
            float(aim.target_gap),
            aim.positive or [],
            [attribute.name for attribute in rows.attributes],
            outcome.status,
            outcome.message,
            [CurvePoint(*point) for point in points],
            len(rows.labels),
            outcome.changes,
        )

    def record_in(self, config: Any) -> None:
        setattr(config, KEY, asdict(self))

    @classmethod
    def of(cls, config: Any) -> Self | None:
        """The record in a model's config, if it has one. Folders with a rule keep it in `fit`."""
        fit = getattr(config, "fit", {})
        if not (recorded := getattr(config, KEY, None) or fit.get("constraint")):
            return None
        curve = [CurvePoint(**point) for point in recorded["curve"]]
        changes = [Change(**change) for change in recorded.get("changes", [])]
        return cls(**{"rows": fit.get("rows")} | recorded | {"curve": curve, "changes": changes})
