"""The measures of a reward model: its pair accuracy, and the gaps between groups' answers.

Rows come pair by pair. Every interval takes the data's clusters, such as pairs with one prompt.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..auditing.estimates import Estimate, Paired, Sample
from ..auditing.evidence import Evidence, Section
from ..auditing.statistics.bootstrap import Resampler, paired
from ..auditing.statistics.cells import Cells, Intervals, Means, members_of
from ..auditing.statistics.contrasts import Contrast, contrast
from ..auditing.statistics.summary_gaps import gap_change
from ..auditing.statistics.tiers import FEW_ROWS
from ..data.tasks.data import Data
from .statistics import SIDES


@dataclass(frozen=True)
class PairAccuracy:
    """The share of the `pairs` whose chosen answer has the higher reward."""

    score: Paired
    pairs: int


@dataclass(frozen=True)
class PairSkill:
    """The new model's pair accuracy, to set against guessing."""

    accuracy: Estimate


@dataclass(frozen=True)
class SideGaps:
    """The gaps in a `quantity` between the groups, among the chosen and the rejected answers.

    Tables are (groups, sides). `values` has each answer's quantity for each model, the new first.
    """

    quantity: str
    values: Sequence[np.ndarray]
    section: Section
    data: Data
    evidence: Evidence

    @property
    def attribute(self) -> str:
        return self.section.name

    @property
    def groups(self) -> Sequence[str]:
        return self.section.attribute.single_groups

    @property
    def rows(self) -> np.ndarray:
        return self._cells[0].rows

    @cached_property
    def intervals(self) -> list[Intervals]:
        return [cells.intervals(self.evidence.alpha / len(SIDES)) for cells in self._cells]

    @cached_property
    def judged(self) -> np.ndarray:
        """The cells that `min_group` does not set aside."""
        return self.rows >= max(1, self.evidence.settings.min_group)

    @cached_property
    def large(self) -> np.ndarray:
        """The cells that the main gap is about: those with ample rows, unless they are few."""
        ample = self.judged & (self.rows >= FEW_ROWS)
        return ample if self._are_most(ample) else self.judged

    @property
    def covers_most(self) -> bool:
        return self._are_most(self.large)

    @cached_property
    def main(self) -> Contrast | None:
        return contrast(self.intervals[0], self.large)

    @cached_property
    def small(self) -> Contrast | None:
        return contrast(self.intervals[0], self.judged, ~self.large)

    @cached_property
    def set_aside(self) -> Contrast | None:
        return contrast(self.intervals[0], self.rows > 0, ~self.judged)

    @cached_property
    def widest(self) -> Paired | None:
        return self._widest_among(self.large)

    @property
    def by_side(self) -> dict[str, Paired | None]:
        columns = zip(SIDES, np.eye(len(SIDES), dtype=bool), strict=True)
        return {side: self._widest_among(self.large & column) for side, column in columns}

    @property
    def gap(self) -> Estimate | None:
        return self.main.estimate if self.main else None

    @property
    def trend(self) -> int:
        return self.widest.change.trend if self.widest and self.widest.change else 0

    @property
    def has_original(self) -> bool:
        return len(self.values) > 1

    @property
    def means(self) -> Iterator[tuple[str, str, int, Paired]]:
        """The group, side, rows and mean of each cell that has rows."""
        for group, side in np.argwhere(self.rows > 0):
            tables = ((each.value, *each.own) for each in self.intervals)
            ends = ([float(table[group, side]) for table in each] for each in tables)
            mean = Paired(*(Estimate(value, (low, high)) for value, low, high in ends))
            yield self.groups[group], SIDES[side], int(self.rows[group, side]), mean

    def samples(self, cells: Sequence[Sequence[int]] | np.ndarray) -> list[Sample]:
        return [
            Sample(f"{SIDES[side]} answers of {self.groups[group]}", int(self.rows[group, side]))
            for group, side in cells
        ]

    @cached_property
    def _cells(self) -> list[Cells | Means]:
        in_side = np.arange(len(self.data))[:, None] % len(SIDES) == np.arange(len(SIDES))
        count = Cells.count if self.values[0].dtype == bool else Means.count
        members, weights = members_of(self.section.attribute), self.data.weights
        tables = (np.broadcast_to(each[:, None], in_side.shape) for each in self.values)
        return [count(members, in_side, table, weights, self.data.clusters) for table in tables]

    @cached_property
    def _resampled(self) -> np.ndarray:
        """Each model's resampled means: (models, 1 + resamples, groups, sides)."""
        rows, groups = members_of(self.section.attribute).nonzero()
        cells = np.ravel_multi_index((groups, rows % len(SIDES)), self.rows.shape)
        resampler = Resampler(self.data.clusters, self.evidence.settings.seed, self.data.weights)
        means = resampler.means(np.column_stack(self.values)[rows], cells, self.rows.size, rows)
        return np.moveaxis(means, 2, 0).reshape(len(self.values), -1, *self.rows.shape)

    def _widest_among(self, cells: np.ndarray) -> Paired | None:
        found = [contrast(each, cells) for each in self.intervals]
        gaps = [each.widest.estimate for each in found if each]
        if len(gaps) < 2:
            return Paired(gaps[0]) if gaps else None
        sides = [np.where(cells, means, np.nan) for means in self._resampled]
        return Paired(gaps[0], gaps[1], gap_change(lambda each: np.nanmax(each, -1), sides))

    def _are_most(self, cells: np.ndarray) -> bool:
        """Whether one side's `cells` compare at least half of the groups."""
        return bool(cells.sum(0).max() >= max(2, self.rows.any(1).sum() / 2))


@dataclass(frozen=True)
class SmallGroups:
    """The cells that the main gap leaves out, and the `clear` gap to one of them if it is wider."""

    attribute: str
    quantity: str
    samples: list[Sample]
    clear: Estimate | None
    is_intersection: bool


def pair_accuracy(is_right: list[np.ndarray], evidence: Evidence) -> list[PairAccuracy | PairSkill]:
    data = evidence.data
    assert data is not None
    resampler = Resampler(data.clusters, evidence.settings.seed, data.weights)
    score = paired(resampler.means(np.column_stack(is_right))[:, 0], most=1)
    return [PairSkill(score.after), PairAccuracy(score, len(data) // len(SIDES))]


def side_gaps(
    quantity: str, values: list[np.ndarray], evidence: Evidence
) -> Iterator[SideGaps | SmallGroups]:
    assert evidence.data is not None
    for section in evidence.sections:
        yield (found := SideGaps(quantity, values, section, evidence.data, evidence))
        small = np.argwhere(~found.large & found.rows.any(1, keepdims=True))
        if found.main and len(small):
            gaps = [tier.surest.estimate for tier in (found.small, found.set_aside) if tier]
            clear = next((gap for gap in gaps if gap.low > found.main.estimate.high), None)
            samples = found.samples(small)
            yield SmallGroups(section.name, quantity, samples, clear, bool(section.parts))
