"""How much of each attribute can probes still read from the vectors?"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ...data.attributes import MAX_GROUPS, Attribute
from ...data.splits import copies
from ...data.tasks.data import Data
from ...errors import InputError, quoted, warn
from ..estimates import Estimate
from ..evidence import AuditSettings, Evidence, Section
from ..probed_groups import probe_ready, read_apart, too_small
from ..probes import mdl, probe_table, quick_probes
from ..probes.fitting import Probe
from ..probes.pooling import read_pooled
from ..probes.reading import read_attribute_back
from ..probes.results import MDL, GroupLeakage, Leakage, Pooled
from ..probes.rows import MAX_TEST_ROWS
from ..probes.scoring import FALSE_ALARMS, Probing

# Beyond this many intersections, or groups that overlap, each gets the quick probes alone.
_MOST_IN_FULL = 7
# A kept label may itself tell a group. Vectors are to blame only for this much more than it does.
_BEYOND_THE_LABEL = 0.05
_STANDS_OUT = 0.15


@dataclass(frozen=True)
class Side:
    """What is read from one set of vectors: from one row, within labels, and from several rows."""

    leakage: Leakage
    mdl: MDL | None
    within_labels: Leakage | None = None
    pooled: dict[str, Pooled] | None = None


@dataclass(frozen=True)
class Probed:
    """What the probes read of `name`: an attribute, or one of its groups if they overlap.

    Attributes:
        unprobed: The numbers of test rows of the groups that are too small.
        sides: After and then before. There are none if fewer than two groups can be probed.
        label_leakage: The balanced accuracy of a guess from the task's label alone.
        in_encoder: The leakage in the encoder below a protected layer.
        parts: The results for the parts of an intersection or of finer groups.
        is_main: It is the most readable of the attribute's groups that overlap.
        is_finer: Its groups divide those of its one part, which has been probed already.
        is_bounded: There is also a bound on every probe.
    """

    name: str
    settings: AuditSettings
    groups: int
    unprobed: dict[str, int]
    sides: list[Side] = field(default_factory=list)
    change: dict[str, Estimate] = field(default_factory=dict)
    label_leakage: float | None = None
    in_encoder: Leakage | None = None
    attribute: str = ""
    parts: tuple["Probed", ...] = ()
    is_main: bool = True
    is_finer: bool = False
    is_bounded: bool = False

    @property
    def overall(self) -> Leakage:
        return self.sides[0].leakage

    @property
    def within(self) -> Leakage | None:
        return self.sides[0].within_labels

    @property
    def label_tells(self) -> bool:
        return self.label_leakage is not None and self.label_leakage > self.overall.noise_floor

    @property
    def is_within(self) -> bool:
        """Whether the answer is within labels, since the label is kept or tells the group."""
        return self.within is not None and (self.settings.kept or self.label_tells)

    @property
    def judged(self) -> list[Leakage]:
        """The leakage that the answer is about, after and then before."""
        return [(self.is_within and side.within_labels) or side.leakage for side in self.sides]

    @property
    def trend(self) -> int:
        change = self.change.get("within_labels" if self.is_within else "balanced_accuracy")
        return change.trend if change else 0

    @property
    def exposed(self) -> list[tuple[str, str, GroupLeakage]]:
        """Each "group" or "label" in which the attribute is read, by name, the clearest first."""
        found = [
            ("group", group, leak)
            for group, leak in (self.overall.against_rest or {}).items()
            if not is_told_by_label(leak)
        ]
        by_label = (self.within and self.within.by_label) or {}
        found += [("label", label, leak) for label, leak in by_label.items()]
        found.sort(key=lambda each: each[2].noise_floor - each[2].balanced_accuracy)
        return [each for each in found if each[2].detected]

    @property
    def standing_out(self) -> list[tuple[str, str, GroupLeakage]]:
        """The `exposed` that are read much further above chance than the whole, if that is read."""
        whole = self.judged[0]
        least = _lead(whole) + _STANDS_OUT if whole.detected else -np.inf
        return [each for each in self.exposed if _lead(each[2]) > least]

    @property
    def is_read(self) -> bool:
        """Whether the probes found anything that the label does not explain."""
        if not self.sides:
            return False
        beyond_the_label = self.overall.detected and not (self.is_within and self.label_tells)
        return bool(beyond_the_label or (self.within and self.within.detected) or self.exposed)


@dataclass(frozen=True)
class Pooling:
    """What an eraser leaves to someone who has several rows of one group or cluster."""

    attribute: str
    probed: Probed


def is_told_by_label(leak: GroupLeakage) -> bool:
    """Whether the label tells a group from the rest, and the vectors not clearly better."""
    if leak.label_alone is None:
        return False
    tells = leak.label_alone > 0.5 + _BEYOND_THE_LABEL
    return tells and leak.interval[0] <= leak.label_alone + _BEYOND_THE_LABEL


def _lead(leak: Leakage | GroupLeakage) -> float:
    """The share of the way from chance to certainty."""
    chance = leak.chance or 0.5
    return (leak.balanced_accuracy - chance) / (1 - chance)


def measure(evidence: Evidence) -> Iterator[Probed | Pooling]:
    data = evidence.data
    if data is None or not (evidence.vectors and data.attributes):
        return
    worst: dict[str, Probed] = {}
    for section in evidence.sections:
        parts = tuple(worst[part.name] for part in section.parts)
        found = _probe_section(section, data, evidence)
        worst[section.name] = main = found[0]
        for each in found:
            yield replace(each, attribute=section.name, parts=parts, is_main=each is main)
        if evidence.is_of_an_eraser and main.sides and main.sides[0].pooled:
            yield Pooling(section.name, main)
    if not any(worst[attribute.name].sides for attribute in data.attributes):
        raise InputError(
            f"{len(data):,} rows are too few to probe: two groups each need three rows to "
            "train on and one to test. Pass more rows; a few hundred give a useful audit."
        )
    prober = _Prober(data, evidence, len(evidence.finer_sections), is_quick=True, is_given=False)
    for section in evidence.finer_sections:
        finer, name = prober.probe(section.attribute), section.parts[0].name
        if finer.sides:
            yield replace(finer, attribute=name, parts=(worst[name],), is_main=False, is_finer=True)


def _probe_section(section: Section, data: Data, evidence: Evidence) -> list[Probed]:
    """Probe each partition of the section. The most readable comes first.

    They share one allowance of false alarms, and so do all the intersections.
    """
    partitions = read_apart(section.attribute, bool(section.parts))
    alike = len(evidence.sections) - len(data.attributes) if section.parts else len(partitions)
    is_quick = alike > _MOST_IN_FULL or len(partitions[0].groups) > MAX_GROUPS
    if is_quick:
        warn(
            f"Over {_MOST_IN_FULL} intersections or overlapping groups, or an intersection of over "
            f"{MAX_GROUPS} groups, get only the quick probes and no MDL."
        )
    prober = _Prober(data, evidence, alike, is_quick, is_given=not section.parts)
    found = [prober.probe(each) for each in partitions]
    for partition, each in zip(partitions, found, strict=True):
        _warn_of_what_is_left_out(partition, each, prober)
    return sorted(found, key=lambda each: -each.overall.interval[0] if each.sides else 0)


@dataclass(frozen=True)
class _Prober:
    """Probes one of `alike` partitions, which share an allowance of false alarms.

    Only an attribute that the user gave, and no intersection, is also pooled and probed in the
    encoder.
    """

    data: Data
    evidence: Evidence
    alike: int
    is_quick: bool
    is_given: bool

    @property
    def probes(self) -> dict[str, Probe]:
        probes = probe_table(self.evidence.settings.probes)
        return quick_probes(probes) if self.is_quick else probes

    def probe(self, attribute: Attribute) -> Probed:
        evidence = self.evidence
        settings, labels = evidence.settings, evidence.label_strata
        ready = probe_ready(attribute, evidence.tested)
        small = too_small(attribute, ready, attribute.take(evidence.tested).counts)
        found = Probed(attribute.name, settings, len(attribute.groups), small)
        if ready.sum() < 2:
            return found

        views, clusters = evidence.vectors, self.data.clusters
        every = Probing.of(attribute.keep_groups(ready), evidence.tested, clusters, settings.seed)
        distinct = None
        if not self.is_quick:
            distinct = np.unique(copies(views[-1], self.data.attributes), return_index=True)[1]
        alpha = FALSE_ALARMS / self.alike
        reading = read_attribute_back(views, every, self.probes, labels, distinct, alpha)
        main, sides, in_encoder = reading.probing, [Side(**side) for side in reading.sides], None
        if self.is_given:
            kept = labels.codes if labels and settings.kept else None
            pooled = [read_pooled(main, run, kept) or None for run in reading.posteriors]
            sides = [replace(side, pooled=each) for side, each in zip(sides, pooled, strict=True)]
        if self.is_given and evidence.encoder_vectors is not None:
            in_encoder = main.score(main.posteriors(evidence.encoder_vectors, self.probes))[0][0]
        return replace(
            found,
            sides=sides,
            change=reading.change,
            label_leakage=None if labels is None else main.from_labels(labels.codes),
            in_encoder=in_encoder,
            is_bounded=evidence.vector_values is not None,
        )


def _warn_of_what_is_left_out(attribute: Attribute, found: Probed, prober: _Prober) -> None:
    if found.unprobed:
        warn(
            f"In {attribute.name!r}, groups that are too small are left out of the probes: "
            f"{quoted(found.unprobed)}."
        )
    if not found.sides:
        return
    tested = prober.evidence.tested
    probed = attribute.keep_groups(probe_ready(attribute, tested))
    train, test = (int(probed.known[side].sum()) for side in (~tested, tested))
    limits = {f"The {k} probe trains on": (train, p.most_rows) for k, p in prober.probes.items()}
    limits["Probes are tested on"] = test, MAX_TEST_ROWS
    limits["MDL codes"] = train + test, mdl.MAX_ROWS
    for what, (rows, limit) in limits.items():
        if rows > limit:
            warn(f"{what.replace('_', ' ')} a subsample of {limit:,} rows.")
    if small := [group for group in probed.groups if group not in (found.overall.groups or ())]:
        warn(
            f"In {attribute.name!r}, groups with few test rows are probed only against the "
            f"rest, and not in the headline: {quoted(small)}."
        )
