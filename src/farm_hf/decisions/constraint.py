"""What a decision rule was solved for, as a constrained model's config records it."""

from dataclasses import dataclass
from typing import Any, Literal

from ..auditing.findings import CurvePoint


@dataclass(frozen=True)
class Constraint:
    """`status` and `message` are the fit's own word, and `curve` has the rules that it solved."""

    criterion: str
    target_gap: float
    positive: list[str]
    attributes: list[str]
    status: Literal["met", "out of reach", "too few rows"]
    message: str
    curve: list[CurvePoint]

    @classmethod
    def of(cls, config: Any) -> "Constraint | None":
        """None for a model without a rule."""
        recorded = getattr(config, "fit", {}).get("constraint")
        if recorded is None:
            return None
        return cls(**recorded | {"curve": [CurvePoint(**point) for point in recorded["curve"]]})

    @property
    def setup(self) -> dict[str, Any]:
        """What a report and a card show of it."""
        return {"criterion": self.criterion, "target_gap": self.target_gap}
