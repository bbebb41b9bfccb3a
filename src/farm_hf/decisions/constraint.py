"""What a decision rule was solved for, as a constrained model's config records it."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class CurvePoint:
    """A rule that was solved, with the gap that is expected of it on new rows."""

    gap: float
    accuracy: float
    chosen: bool


@dataclass(frozen=True)
class Constraint:
    """A rule's target, the fit's own `status` and `message`, and the rules that it solved."""

    criterion: str
    target_gap: float
    positive: list[str]
    attributes: list[str]
    status: Literal["met", "out of reach", "too few rows"]
    message: str
    curve: list[CurvePoint]

    @classmethod
    def of(cls, config: Any) -> "Constraint | None":
        """The record in a model's config, or None if the model has no rule."""
        recorded = getattr(config, "fit", {}).get("constraint")
        if recorded is None:
            return None
        return cls(**recorded | {"curve": [CurvePoint(**point) for point in recorded["curve"]]})

    @property
    def setup(self) -> dict[str, Any]:
        """What a report and a card show of it."""
        return {"criterion": self.criterion, "target_gap": self.target_gap}
