"""If vectors or decisions take few values, how well could the best of all probes read a group?"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...data.attributes import Attribute
from ...data.splits import are_shared, few_values
from ...data.tasks.data import Data
from ...errors import quoted
from ...report.wording import groups_of, sentences
from ..evidence import Evidence, Section
from ..figures import Estimate
from ..findings import Check, Details, Figure, Finding, Grade, Role, Sample
from ..probed_groups import headline_groups, probe_ready
from ..statistics.tables import Tally
from .leakage_checks import scaled_check, unprobed_checks

_ASSUMPTIONS = "It assumes one row at a time, from the same kind of data and the same groups."
# A bound is good news if it lies within this share of the way from chance to certainty.
_TIGHT = 0.25


@dataclass(frozen=True)
class _Source:
    """What is read: the "vectors" or the "decisions".

    The report's `bound` is of the one that `is_main`. The limit is on it too, if it `is_gated`.
    """

    name: str
    values: np.ndarray
    is_main: bool
    is_gated: bool


@dataclass(frozen=True)
class _Bounded:
    """`accuracy` is a table's on held-out rows, and its interval ends at the bound."""

    accuracy: Estimate
    chance: float
    majority_rate: float
    smallest: Sample

    @property
    def bound(self) -> float:
        return self.accuracy.high

    def check(self, subject: str, scale: float) -> Check:
        aside = "with the bound on every probe as its upper end"
        return scaled_check(subject, self.accuracy, self.chance, scale, self.smallest, aside)


def measure(evidence: Evidence) -> Iterator[Finding | Details]:
    if evidence.data is None:
        return
    yield from _codes_or_copies(evidence)
    for source in _sources(evidence):
        yield from _of_source(_Bounder(source, evidence.data, evidence))


def _codes_or_copies(evidence: Evidence) -> Iterator[Finding]:
    """Equal vectors of one group were taken for copies. If they are codes, they give it away."""
    if len(evidence.vectors) != 1 or not evidence.sections or evidence.vector_values is not None:
        return
    values = few_values(evidence.vectors[0])
    if values is None or not are_shared(values, np.arange(len(values))):
        return
    found = f"{len(values):,} rows have only {values.max() + 1:,} distinct vectors"
    advice = (
        "If they are copies, drop all but one of each. If they are codes, pass the vectors from "
        "before as `original`, or audit the eraser with --model"
    )
    reason = f"{found}, which may be codes that each tell a group. {advice}"
    yield Finding(
        "bound",
        "leakage",
        "undecided",
        "Equal vectors were taken for copies of one input",
        f"{reason}.",
        checks=[Check("max_leakage", "The bound on every probe", None, reason=reason)],
        role="caveat",
    )


def _of_source(bounder: "_Bounder") -> Iterator[Finding | Details]:
    """An intersection is gated on its parts' scale, as it is by the probes."""
    chances: dict[str, float] = {}
    for section in bounder.evidence.sections:
        is_probed = not (section.parts and section.attribute.overlap)
        if not (is_probed and (found := _of_partitions(section, bounder))):
            continue
        chances[section.name] = found[0].overall.chance
        parts_chance = max((chances.get(part.name, 0) for part in section.parts), default=0)
        if bounder.source.is_main:
            yield _details(section, found)
        for each in found:
            is_answer = bounder.source.name == "vectors" and each is found[0] and not section.parts
            role: Role = "answer" if is_answer else "detail"
            finding = _checked_finding(each, bounder, parts_chance)
            yield replace(finding, attribute=section.name, role=role)


def _sources(evidence: Evidence) -> Iterator[_Source]:
    if evidence.vector_values is not None:
        yield _Source("vectors", evidence.vector_values, is_main=True, is_gated=True)
    if evidence.decided and not evidence.stand_in:
        data, task = evidence.decided
        values = few_values(task.predictions[0].reshape(len(data), -1))
        if values is not None and are_shared(values, data.clusters):
            # Scores may tell much more than the decisions that are made of them.
            is_main = not evidence.vectors
            yield _Source("decisions", values, is_main, is_gated=is_main and not task.scores)


@dataclass(frozen=True)
class _Bounder:
    source: _Source
    data: Data
    evidence: Evidence

    def of(self, attribute: Attribute, strata: np.ndarray | None = None) -> _Bounded | None:
        strata = np.zeros(len(self.data), dtype=int) if strata is None else strata
        rows = Tally.usable(attribute.codes, strata)
        if not rows.any():
            return None
        tally = Tally(self.source.values, attribute.codes, strata, self.data.clusters).take(rows)
        reached, least = tally.held_out(self.evidence.tested[rows])
        bound = tally.upper_bound()
        # Test rows that the user chose may be of another kind than the rest.
        chosen = self.evidence.probe_test
        if (
            chosen is not None
            and (own := Tally.usable(attribute.codes, np.where(chosen, strata, -1))).any()
        ):
            bound = tally.take(own[rows]).upper_bound()
        low = min(max(least, tally.chance), bound)
        accuracy = Estimate(float(np.clip(reached, low, bound)), (low, bound))
        counts = attribute.take(rows).counts
        rarest = min(np.flatnonzero(counts), key=lambda j: counts[j])
        sample = Sample(f"rows in group {attribute.groups[rarest]}", int(counts[rarest]))
        return _Bounded(accuracy, tally.chance, tally.majority_rate, sample)


@dataclass(frozen=True)
class _Bounds:
    """Of an `attribute` with one group for each row. They are between its `covered` groups."""

    attribute: Attribute
    covered: Attribute
    overall: _Bounded
    within: _Bounded | None


def _of_partitions(section: Section, bounder: _Bounder) -> list[_Bounds]:
    """Groups that overlap are each bounded against the rest. The highest bound comes first."""
    found, labels = [], bounder.evidence.label_strata
    for attribute in section.attribute.partitions():
        covered = headline_groups(attribute, bounder.evidence.tested)
        if overall := bounder.of(covered):
            within = bounder.of(covered, labels.codes) if labels else None
            found.append(_Bounds(attribute, covered, overall, within))
    return sorted(found, key=lambda each: -each.overall.bound)


def _details(section: Section, found: list[_Bounds]) -> Details:
    within = max((each.within.bound for each in found if each.within), default=None)
    return section.details(after={"bound": found[0].overall.bound, "bound_within_labels": within})


def _checked_finding(found: _Bounds, bounder: _Bounder, parts_chance: float) -> Finding:
    source, settings = bounder.source, bounder.evidence.settings
    main = found.within if found.within and settings.kept else found.overall
    is_within, figures = main is found.within, _figures(source, found.overall, found.within)
    finding = _finding(found, source, main, figures, is_within)
    if not source.is_gated:
        return finding
    subject = f"The leakage of {found.attribute.name}" + " within labels" * is_within
    checks = [_whole_check(main, subject, parts_chance, settings.min_group)]
    if source.name == "decisions":
        checks += _part_checks(found.attribute, bounder, parts_chance or main.chance)
    return replace(finding, checks=checks)


def _whole_check(main: _Bounded, subject: str, parts_chance: float, min_group: int) -> Check:
    """An intersection, which has `parts_chance`, can be set aside by its smallest group."""
    check = main.check(subject, parts_chance or main.chance)
    if not parts_chance:
        return check
    return replace(check, set_aside=main.smallest.rows < min_group, can_set_aside=True)


def _part_checks(attribute: Attribute, bounder: _Bounder, scale: float) -> list[Check]:
    """Each group against the rest, and each label by itself. For vectors, probes check those."""
    name, labels, settings = (
        attribute.name,
        bounder.evidence.label_strata,
        bounder.evidence.settings,
    )
    kept = labels.codes if labels and settings.kept else None
    ready = probe_ready(attribute, bounder.evidence.tested)
    parts: list[tuple[str, _Bounded | None, bool]] = []
    for j in np.flatnonzero(ready) if ready.sum() > 2 else ():
        group, codes = attribute.groups[j], np.where(attribute.known, attribute.codes == j, -1)
        alone = bounder.of(Attribute(name, (f"not {group}", group), codes), kept)
        parts.append((f"The leakage of the group {group} ({name})", alone, True))
    for code, label in enumerate(labels.groups) if labels else ():
        assert labels is not None
        inside = bounder.of(attribute.keep_groups(ready), np.where(labels.codes == code, 0, -1))
        parts.append((f"The leakage of {name} among rows of label {label}", inside, settings.kept))
    checks = [
        replace(
            part.check(subject, scale),
            set_aside=not is_strict or part.smallest.rows < settings.min_group,
            can_set_aside=True,
        )
        for subject, part, is_strict in parts
        if part
    ]
    counts = zip(attribute.groups, attribute.counts.tolist(), ready, strict=True)
    tiny = {group: rows for group, rows, is_ready in counts if rows and not is_ready}
    return checks + unprobed_checks(name, tiny, settings.min_group)


def _finding(
    found: _Bounds, source: _Source, main: _Bounded, figures: list[Figure], is_within: bool
) -> Finding:
    most, low = f"{math.ceil(1000 * main.bound) / 1000:.1%}", main.accuracy.low
    what = f"{_what_is_read(found)} from the {source.name}"
    grade: Grade = "good"
    headline = f"No probe can read {what} more than {most} of the time"
    if main.bound - main.chance > _TIGHT * (1 - main.chance):
        grade = "warning" if low > main.chance + 1e-9 else "undecided"
        headline = f"The best possible probe reads {what} {low:.1%} to {most} of the time"
    summary = (
        f"Chance is {main.chance:.0%} and the majority rate {main.majority_rate:.0%}. The "
        f"{source.name} take {source.values.max() + 1:,} values, so the best probe is a table, "
        "and counting bounds it at 95% confidence."
    )
    detail = (
        f"It is a mean over the groups {quoted(found.covered.groups)}, and one group or label may "
        "be read better. A probe's own score, from fewer rows, can pass it by chance. It does not "
        "hold for someone who pools several rows, or who knows more about a row than this."
    )
    headline += ", on average within labels" * is_within
    summary = sentences(summary, _ASSUMPTIONS)
    return Finding("bound", "leakage", grade, headline, summary, detail, figures=figures)


def _what_is_read(found: _Bounds) -> str:
    attribute = found.attribute
    if len(found.covered.groups) < (attribute.counts > 0).sum():
        return f"the larger {groups_of(attribute.name)}"
    return attribute.name if attribute.values is None else f"the quartile of {attribute.name}"


def _figures(source: _Source, overall: _Bounded, within: _Bounded | None) -> list[Figure]:
    figures = []
    for found, where, name in ((overall, "", ""), (within, " within labels", "_within_labels")):
        if found:
            beside = f"chance {found.chance:.1%}"
            key = f"bound{name}" if source.is_main else None
            label = f"Bound on every probe of the {source.name}{where}"
            figures += [
                Figure.of(label, found.bound, beside=beside, name=key),
                Figure.of(f"A table{where}, on held-out rows", found.accuracy.value, beside=beside),
            ]
    return figures
