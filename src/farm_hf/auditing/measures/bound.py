"""If vectors or decisions take few values, how well could the best of all probes read a group?"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ...data.attributes import Attribute
from ...data.splits import are_shared, few_values
from ...data.tasks.data import Data
from ..estimates import Estimate, Sample
from ..evidence import AuditSettings, Evidence
from ..probed_groups import headline_groups, probe_ready, read_apart, too_small
from ..statistics.tables import Tally


@dataclass(frozen=True)
class BoundSource:
    """What is read: the "vectors" or the "decisions", which take so many `values`.

    The limit on leakage is on its bound only if it `is_gated`.
    """

    name: str
    values: int
    is_gated: bool


@dataclass(frozen=True)
class Bounded:
    """A table's `accuracy` on held-out rows, with an interval that ends at the bound."""

    accuracy: Estimate
    chance: float
    majority_rate: float
    smallest: Sample

    @property
    def bound(self) -> float:
        return self.accuracy.high


@dataclass(frozen=True)
class Bounds:
    """The bounds for `name`: an attribute, or one of its groups if they overlap.

    Attributes:
        groups: Those that the bounds are between. `has_more` says that there are others.
        by_group: For decisions, each group against the rest. For vectors, probes check those.
        parts_chance: For an intersection, the highest chance level of its parts.
        others: For the highest of an attribute's bounds, those of its other overlapping groups.
    """

    name: str
    source: BoundSource
    settings: AuditSettings
    groups: tuple[str, ...]
    has_more: bool
    is_quantity: bool
    overall: Bounded
    within: Bounded | None
    by_group: dict[str, Bounded] = field(default_factory=dict)
    by_label: dict[str, Bounded] = field(default_factory=dict)
    unprobed: dict[str, int] = field(default_factory=dict)
    attribute: str = ""
    parts_chance: float | None = None
    others: list["Bounds"] | None = None

    @property
    def judged(self) -> Bounded:
        return self.within if self.within and self.settings.kept else self.overall


@dataclass(frozen=True)
class CodesOrCopies:
    """Equal vectors of one group were taken for copies. If they are codes, they give it away."""

    rows: int
    distinct: int


def measure(evidence: Evidence) -> Iterator[Bounds | CodesOrCopies]:
    if evidence.data is None or not evidence.sections:
        return
    if (values := evidence.vector_values) is not None:
        source = BoundSource("vectors", int(values.max()) + 1, is_gated=True)
        yield from _Bounder(source, values, evidence.data, evidence).of_sections()
    elif len(evidence.vectors) == 1:
        values = few_values(evidence.vectors[0])
        if values is not None and are_shared(values, np.arange(len(values))):
            yield CodesOrCopies(len(values), int(values.max()) + 1)
    elif evidence.decided and not evidence.vectors:
        data, task = evidence.decided
        values = few_values(task.predictions[0].reshape(len(data), -1))
        if values is not None and are_shared(values, data.clusters):
            # Scores may tell much more than the decisions that are made of them.
            source = BoundSource("decisions", int(values.max()) + 1, is_gated=not task.scores)
            yield from _Bounder(source, values, data, evidence).of_sections()


@dataclass(frozen=True)
class _Bounder:
    """Bounds what the `values` of one source tell of each attribute."""

    source: BoundSource
    values: np.ndarray
    data: Data
    evidence: Evidence

    def of_sections(self) -> Iterator[Bounds]:
        chances: dict[str, float] = {}
        for section in self.evidence.sections:
            partitions = read_apart(section.attribute, bool(section.parts))
            found = [bounds for each in partitions if (bounds := self._of_partition(each))]
            found.sort(key=lambda each: -each.overall.bound)
            of_parts = max((chances.get(part.name, 0) for part in section.parts), default=None)
            for each in found:
                chances.setdefault(section.name, each.overall.chance)
                others = found[1:] if each is found[0] else None
                yield replace(each, attribute=section.name, parts_chance=of_parts, others=others)

    def _of_partition(self, attribute: Attribute) -> Bounds | None:
        covered = headline_groups(attribute, self.evidence.tested)
        labels = self.evidence.label_strata
        if (overall := self._bounded(covered)) is None:
            return None
        found = Bounds(
            attribute.name,
            self.source,
            self.evidence.settings,
            covered.groups,
            has_more=len(covered.groups) < int(np.count_nonzero(attribute.counts)),
            is_quantity=attribute.values is not None,
            overall=overall,
            within=self._bounded(covered, labels.codes) if labels else None,
        )
        if self.source.name == "vectors" or not self.source.is_gated:
            return found
        ready = probe_ready(attribute, self.evidence.tested)
        return replace(
            found,
            by_group=dict(self._by_group(attribute, ready)),
            by_label=dict(self._by_label(attribute.keep_groups(ready))),
            unprobed=too_small(attribute, ready, attribute.counts),
        )

    def _by_group(self, attribute: Attribute, ready: np.ndarray) -> Iterator[tuple[str, Bounded]]:
        labels = self.evidence.label_strata
        kept = labels.codes if labels and self.evidence.settings.kept else None
        for j in np.flatnonzero(ready) if ready.sum() > 2 else ():
            group, codes = attribute.groups[j], np.where(attribute.known, attribute.codes == j, -1)
            if found := self._bounded(Attribute(group, (f"not {group}", group), codes), kept):
                yield group, found

    def _by_label(self, attribute: Attribute) -> Iterator[tuple[str, Bounded]]:
        if labels := self.evidence.label_strata:
            for code, label in enumerate(labels.groups):
                if found := self._bounded(attribute, np.where(labels.codes == code, 0, -1)):
                    yield label, found

    def _bounded(self, attribute: Attribute, strata: np.ndarray | None = None) -> Bounded | None:
        strata = np.zeros(len(self.data), dtype=int) if strata is None else strata
        rows = Tally.usable(attribute.codes, strata)
        if not rows.any():
            return None
        tally = Tally(self.values, attribute.codes, strata, self.data.clusters).take(rows)
        reached, least = tally.held_out(self.evidence.tested[rows])
        bound = tally.upper_bound()
        if self.evidence.probe_test is not None:  # such rows may be of another kind than the rest
            own = Tally.usable(attribute.codes, np.where(self.evidence.probe_test, strata, -1))
            bound = tally.take(own[rows]).upper_bound() if own.any() else bound
        low = min(max(least, tally.chance), bound)
        accuracy = Estimate(float(np.clip(reached, low, bound)), (low, bound))
        counts = attribute.take(rows).counts
        rarest = min(np.flatnonzero(counts), key=lambda j: counts[j])
        sample = Sample(f"rows in group {attribute.groups[rarest]}", int(counts[rarest]))
        return Bounded(accuracy, tally.chance, tally.majority_rate, sample)
