"""The names that measures used before they returned numbers only."""

from dataclasses import dataclass
from typing import Any

from ..report.findings import GRADES, Check, Figure, Finding, Grade, Role, Topic
from .estimates import Sample

__all__ = ["GRADES", "Check", "Figure", "Finding", "Grade", "Role", "Sample", "Topic"]


@dataclass(frozen=True)
class CurvePoint:
    gap: float
    accuracy: float
    chosen: bool = False


@dataclass(frozen=True)
class Details:
    fields: dict[str, Any]
