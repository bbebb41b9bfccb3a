"""The input of the measures: test rows, and the models' outputs for them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np

from ..data.attributes import Attribute, intersection
from ..data.groups import finer_groups
from ..data.omissions import Omission
from ..data.splits import are_shared, few_values, hold_out, strata_to_split, value_codes
from ..data.tasks import Task
from ..data.tasks.data import Data
from ..errors import InputError
from .statistics.contrasts import Comparing, shortfalls
from .statistics.counting import Counting, GroupRates
from .statistics.tiers import Tiers

_PROBE_TEST_SHARE = 1 / 3
# An intersection of more groups than this is not audited, and counts as left out.
MAX_INTERSECTION_GROUPS = 500
# Geometry is measured, and pictures are drawn, on at most this many test rows.
MOST_SHOWN = 5_000
# How often a model that treats all groups alike may be said not to, over all attributes together.
_FALSE_ALARMS = 0.05
# An eraser that leaves under this share of the distinct originals distinct is a codebook.
_STILL_DISTINCT = 0.9


@dataclass(frozen=True)
class AuditSettings:
    """The user's options for an audit.

    Attributes:
        min_group: Cells of fewer rows are set aside.
        kept: Whether the label was kept, so that leakage is judged within labels.
        probes: The user's own classifiers, by name.
        allow_missing: The kinds of omission that fail no limit.
    """

    seed: int = 0
    min_group: int = 0
    kept: bool = False
    probes: Any = None
    allow_missing: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if not (isinstance(self.min_group, Integral) and self.min_group >= 0):
            raise InputError(f"min_group is {self.min_group!r}; pass a number of rows, such as 30.")


@dataclass(frozen=True)
class Section:
    """An attribute, the intersection of its `parts`, or the finer groups of its one part."""

    attribute: Attribute
    parts: tuple[Attribute, ...] = ()

    @property
    def name(self) -> str:
        return self.attribute.name


@dataclass(frozen=True)
class Evidence:
    """The test rows and the models' outputs. A measure whose part is missing finds nothing.

    Attributes:
        data: The test rows. Its task holds the predictions, after and then before.
        vectors: The same rows after and then before. `twins` are those of their reworded texts.
        encoder_vectors: The same rows in the layer below the protected one.
        probe_test: The probes' test rows, if they are not to be drawn at random.
        omissions: What the job was given and left out before the audit.
        stand_in: Whether the predictions are those of a linear model of ours.
        has_own_scores: Whether the model gives scores that a job's own measures judge.
        by_trees: The task with the predictions of boosted trees in their place.
        other_words: A prompted model's probability of other words than its answers, for some texts.
    """

    settings: AuditSettings
    data: Data | None = None
    vectors: list[np.ndarray] = field(default_factory=list)
    twins: list[np.ndarray] = field(default_factory=list)
    encoder_vectors: np.ndarray | None = None
    probe_test: np.ndarray | None = None
    omissions: Sequence[Omission] = ()
    stand_in: bool = False
    has_own_scores: bool = False
    by_trees: Task | None = None
    other_words: np.ndarray | None = None

    @property
    def decided(self) -> tuple[Data, Task] | None:
        """The rows and their task, if there are predictions."""
        if self.data is None or self.data.task is None or not self.data.task.predictions:
            return None
        return self.data, self.data.task

    @property
    def classified(self) -> Task | None:
        """The task, if there are predictions and they are classes."""
        return self.decided[1] if self.decided and self.decided[1].gaps == "rates" else None

    def tiers(
        self, counting: Counting, attribute: Attribute, compare: Comparing = shortfalls
    ) -> Tiers:
        """Compare the rates of `counting` between the groups of `attribute`."""
        assert self.data is not None
        rates = GroupRates(counting, attribute, self.data)
        return Tiers(rates, self.settings.min_group, self.alpha, compare)

    @property
    def is_of_an_eraser(self) -> bool:
        """Whether vectors beside their originals are the product, and no model's own decisions."""
        has_answers = (self.decided and not self.stand_in) or self.has_own_scores
        return len(self.vectors) == 2 and not has_answers

    @cached_property
    def vector_values(self) -> np.ndarray | None:
        """A number for each row's vector, if the vectors take few enough values to be bounded."""
        if not (self.vectors and self.data and self.data.attributes):
            return None
        if (values := few_values(self.vectors[0])) is None:
            return None
        originals = value_codes(self.vectors[-1]).max() + 1
        were_merged = values.max() + 1 < _STILL_DISTINCT * originals
        return values if were_merged or are_shared(values, self.data.clusters) else None

    @cached_property
    def label_strata(self) -> Attribute | None:
        """The labels within which leakage is measured.

        If it is judged there, rows without a label form one more, or no limit would cover them.
        """
        task = self.data.task if self.data else None
        if task is None or task.labels is None:
            return None
        labels = task.within()
        if labels.known.all() or not self.settings.kept:
            return labels
        codes = np.where(labels.known, labels.codes, len(labels.groups))
        return Attribute(labels.name, (*labels.groups, "(no label)"), codes)

    @cached_property
    def crossings(self) -> list[Section]:
        """Every pair of attributes, and all of them together."""
        attributes = tuple(self.data.attributes) if self.data else ()
        sets = [*combinations(attributes, 2), *([attributes] if len(attributes) > 2 else [])]
        return [Section(intersection(parts), parts) for parts in sets]

    @cached_property
    def sections(self) -> list[Section]:
        """The attributes, and those of their intersections that are within the limit of groups."""
        plain = [Section(attribute) for attribute in self.data.attributes] if self.data else []
        crossed = [
            section
            for section in self.crossings
            if 2 <= len(section.attribute.single_groups) <= MAX_INTERSECTION_GROUPS
        ]
        return plain + crossed

    @cached_property
    def finer_sections(self) -> list[Section]:
        """A quantity's twentieths, and the combinations of groups that overlap.

        Their rows are in `sections` already, so a limit covers them only where they clearly differ.
        """
        attributes = self.data.attributes if self.data else []
        return [Section(finer, (each,)) for each in attributes if (finer := finer_groups(each))]

    @property
    def alpha(self) -> float:
        """Each section's share of the false alarms."""
        return _FALSE_ALARMS / max(1, len(self.sections) + len(self.finer_sections))

    @cached_property
    def tested(self) -> np.ndarray:
        """Which rows the probes are tested on. They train on the others."""
        assert self.data is not None
        if self.probe_test is not None:
            return self.probe_test
        groups = strata_to_split(self.data.attributes, len(self.data))
        rng = np.random.default_rng(self.settings.seed)
        return hold_out(groups, _PROBE_TEST_SHARE, rng, self.data.clusters)

    @cached_property
    def shown(self) -> np.ndarray:
        """A sample of the probes' test rows, in random order."""
        rng = np.random.default_rng(self.settings.seed)
        return rng.permutation(np.flatnonzero(self.tested))[:MOST_SHOWN]
