"""Figures with their uncertainty. Rates and accuracies are shares from 0 to 1."""

from dataclasses import dataclass

Interval = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval."""

    value: float
    interval: Interval

    @classmethod
    def exact(cls, value: float) -> "Estimate":
        """Wrap a figure for which no interval was made."""
        return cls(float(value), (float(value), float(value)))

    @property
    def low(self) -> float:
        return self.interval[0]

    @property
    def high(self) -> float:
        return self.interval[1]

    @property
    def trend(self) -> int:
        """1 if the interval lies above 0, -1 if it lies below, and otherwise 0."""
        return int(self.low > 0) - int(self.high < 0)


@dataclass(frozen=True)
class Paired:
    """A model's figure and, if there is an original, the original's and the paired change."""

    after: Estimate
    before: Estimate | None = None
    change: Estimate | None = None

    @property
    def share_lost(self) -> Estimate | None:
        """The fall of a score as a share of the original's, if there is an original."""
        if self.before is None or self.change is None:
            return None
        base, change = max(abs(self.before.value), 1e-9), self.change
        return Estimate(-change.value / base, (-change.high / base, -change.low / base))


@dataclass(frozen=True)
class Sample:
    """The rows that a figure rests on, named as in "rows of class 1 in group a", and their rate."""

    name: str
    rows: int
    rate: float = 0.5
