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
from ..auditing.statistics.cells import Cells, Means, members_of
from ..auditing.statistics.contrasts import contrast
from ..auditing.statistics.summary_gaps import gap_change
from ..auditing.statistics.tiers import CellTiers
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


class SideGaps(CellTiers):
    """The gaps in a `quantity` between the groups, among the chosen and the rejected answers.

    Tables are (groups, sides). `values` has each answer's quantity for each model, the new first.
    """

    def __init__(
        self, quantity: str, values: list[np.ndarray], section: Section, evidence: Evidence
    ) -> None:
        data = evidence.data
        assert data is not None
        self.quantity, self.values, self.has_original = quantity, values, len(values) > 1
        self.attribute, self.groups = section.name, section.attribute.single_groups
        self.is_intersection = bool(section.parts)
        self._members, self._data = members_of(section.attribute), data
        self._seed = evidence.settings.seed
        in_side = np.arange(len(data))[:, None] % len(SIDES) == np.arange(len(SIDES))
        count = Cells.count if values[0].dtype == bool else Means.count
        tables = (np.broadcast_to(each[:, None], in_side.shape) for each in values)
        cells: list[Cells | Means] = [
            count(self._members, in_side, table, data.weights, data.clusters) for table in tables
        ]
        intervals = [each.intervals(evidence.alpha / len(SIDES)) for each in cells]
        super().__init__(cells[0].rows, intervals, evidence.settings.min_group)

    def are_most(self, cells: np.ndarray, present: np.ndarray) -> bool:
        """Whether one side's `cells` compare at least half of all groups."""
        return bool(cells.sum(0).max() >= max(2, self.rows.any(1).sum() / 2))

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
    def _resampled(self) -> np.ndarray:
        """Each model's resampled means: (models, 1 + resamples, groups, sides)."""
        rows, groups = self._members.nonzero()
        cells = np.ravel_multi_index((groups, rows % len(SIDES)), self.rows.shape)
        resampler = Resampler(self._data.clusters, self._seed, self._data.weights)
        means = resampler.means(np.column_stack(self.values)[rows], cells, self.rows.size, rows)
        return np.moveaxis(means, 2, 0).reshape(len(self.values), -1, *self.rows.shape)

    def _widest_among(self, cells: np.ndarray) -> Paired | None:
        found = [contrast(each, cells) for each in self.intervals]
        gaps = [each.widest.estimate for each in found if each]
        if len(gaps) < 2:
            return Paired(gaps[0]) if gaps else None
        sides = [np.where(cells, means, np.nan) for means in self._resampled]
        return Paired(gaps[0], gaps[1], gap_change(lambda each: np.nanmax(each, -1), sides))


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
    for section in evidence.sections:
        yield (found := SideGaps(quantity, values, section, evidence))
        small = np.argwhere(~found.large & found.rows.any(1, keepdims=True))
        if found.main and len(small):
            gaps = [tier.surest.estimate for tier in (found.small, found.set_aside) if tier]
            clear = next((gap for gap in gaps if gap.low > found.main.estimate.high), None)
            samples = found.samples(small)
            yield SmallGroups(section.name, quantity, samples, clear, found.is_intersection)
