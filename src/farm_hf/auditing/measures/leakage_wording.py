"""What the probes' figures for one attribute mean, in words."""

from collections.abc import Iterator
from dataclasses import dataclass

from ...errors import quoted
from ...report.wording import listed, probe_title, sentences, with_interval
from ..figures import AttributeAudit, Estimate, GroupLeakage, Leakage
from ..findings import Figure, Finding, Grade, Sample
from ..statistics.sample_size import more_rows
from .leakage_checks import is_told_by_label

# If shuffled groups can lead chance by this much, finding nothing rules out nothing that matters.
# Within labels the rare cells set that level, and the leakage over all rows is known besides.
_TOO_NOISY, _TOO_NOISY_WITHIN = 0.07, 0.1
# A fall of less than this share of the lead over chance hides nothing that matters.
_SLIGHT_FALL = 0.15


@dataclass(frozen=True)
class _Judged:
    """What the answer is about: within labels if the label was kept or tells the group."""

    found: AttributeAudit
    overall: Leakage
    kept: bool

    @property
    def label_tells(self) -> bool:
        by_label = self.found.label_leakage
        return by_label is not None and by_label > self.overall.noise_floor

    @property
    def is_within(self) -> bool:
        return self.found.after.within_labels is not None and (self.kept or self.label_tells)

    @property
    def after(self) -> Leakage:
        return (self.found.after.within_labels if self.is_within else None) or self.overall

    @property
    def before(self) -> Leakage | None:
        before = self.found.before
        if before is None:
            return None
        return before.within_labels if self.is_within else before.leakage

    @property
    def trend(self) -> int:
        change = self.found.change.get("within_labels" if self.is_within else "balanced_accuracy")
        return change.trend if change else 0

    @property
    def exposed(self) -> dict[str, GroupLeakage]:
        """The single groups and labels in which the attribute is read, the clearest first."""
        within = self.found.after.within_labels
        parts = {
            f"The group {group} is told from the rest": leak
            for group, leak in (self.overall.against_rest or {}).items()
            if not (is_told_by_label(leak) if leak.interval else self.label_tells)
        }
        parts |= {
            f"Among rows of label {label} it is read": leak
            for label, leak in ((within and within.by_label) or {}).items()
        }
        detected = [(name, leak) for name, leak in parts.items() if leak.detected]
        return dict(
            sorted(detected, key=lambda each: each[1].noise_floor - each[1].balanced_accuracy)
        )

    @property
    def is_read(self) -> bool:
        within = self.found.after.within_labels
        beyond_the_label = self.overall.detected and not self.label_tells
        return bool(
            self.after.detected or (within and within.detected) or beyond_the_label or self.exposed
        )

    @property
    def too_noisy(self) -> float | None:
        """The lead over chance that the rows would have to resolve, if they do not."""
        most = _TOO_NOISY_WITHIN if self.is_within else _TOO_NOISY
        return most if self.after.noise_floor - self.after.chance > most else None

    @property
    def fell_slightly(self) -> bool:
        assert self.before is not None
        fall = self.before.balanced_accuracy - self.after.balanced_accuracy
        return fall < _SLIGHT_FALL * (self.before.balanced_accuracy - self.after.chance)


def is_read(found: AttributeAudit, kept: bool) -> bool:
    return found.after.leakage is not None and _Judged(found, found.after.leakage, kept).is_read


def leakage_finding(name: str, found: AttributeAudit, kept: bool, below: Leakage | None) -> Finding:
    """`below` is the leakage in the encoder under a protected layer."""
    assert found.after.leakage is not None
    judged = _Judged(found, found.after.leakage, kept)
    grade, headline = _graded(name, judged)
    probes = list(_by_probe(judged.after, judged.before))
    return Finding(
        "leakage",
        "leakage",
        grade,
        headline,
        _summary(judged, grade),
        _detail(name, judged, below),
        attribute=name,
        figures=list(_figures(judged, below)),
        tables=_tables(judged),
        picture=probes,
        question=f"Can {name} be read from the vectors?",
        gain=judged.trend < 0 and not (judged.is_read and judged.fell_slightly),
    )


def _graded(name: str, judged: _Judged) -> tuple[Grade, str]:
    no_more = f"The vectors give away no more of {name} than the label does"
    if not judged.is_read:
        grade: Grade = "undecided" if judged.too_noisy else "good"
        if judged.overall.detected:
            return grade, no_more + (
                ", as far as these few test rows can tell" if judged.too_noisy else ""
            )
        if judged.too_noisy:
            return grade, f"There are too few test rows to tell whether {name} can be read"
        return grade, f"No probe could read {name}"
    if judged.trend > 0:
        return "harm", f"The leakage of {name} grew"
    if judged.trend < 0 and judged.fell_slightly:
        return "warning", f"The attribute {name} can still be read almost as well as before"
    if judged.trend < 0:
        return "warning", f"Less of {name} is left, but it can still be read"
    if judged.label_tells and judged.overall.balanced_accuracy <= (judged.found.label_leakage or 0):
        return "warning", f"{no_more}, but within a label it can be read"
    if judged.before:
        return "warning", f"Leakage of {name} did not measurably fall"
    return "warning", f"The vectors reveal {name}"


def _summary(judged: _Judged, grade: Grade) -> str:
    leak, before = judged.after, judged.before
    opening = "Among rows of one label, the" if judged.is_within else "The"
    was = f", against {before.balanced_accuracy:.0%} before" if before else ""
    first = (
        f"{opening} worst probe guesses the group {leak.balanced_accuracy:.0%} of the time{was}; "
        f"chance is {leak.chance:.0%} and the majority rate {leak.majority_rate:.0%}."
    )
    if grade == "undecided" and judged.too_noisy:
        sample = Sample("test rows for the probes", leak.test_rows)
        return sentences(
            first, more_rows([sample], leak.noise_floor - leak.chance, judged.too_noisy)
        )
    worse = [(what, part) for what, part in judged.exposed.items() if _stands_out(part, leak)]
    return sentences(
        first, *(f"{what} at {part.balanced_accuracy:.0%}." for what, part in worse[:1])
    )


def _stands_out(part: GroupLeakage, whole: Leakage) -> bool:
    """Whether one group or label is read much further above chance than the whole."""

    def lead(accuracy: float, chance: float) -> float:
        return (accuracy - chance) / (1 - chance)

    own = lead(part.balanced_accuracy, part.chance or 0.5)
    return not whole.detected or own > lead(whole.balanced_accuracy, whole.chance) + 0.15


def _detail(name: str, judged: _Judged, below: Leakage | None) -> str:
    leak, found = judged.overall, judged.found
    some = leak.groups and len(leak.groups) < len(found.groups)
    parts = [
        f"Over all rows, the worst probe ({probe_title(leak.worst_probe)}) has a balanced "
        f"accuracy of {with_interval(_estimate(leak), '.1%')}"
        + (f" between {quoted(leak.groups or [])}" if some else "")
        + f", where shuffled groups reach {leak.noise_floor:.1%}.",
        f"Plain accuracy is {leak.accuracy:.1%}, at a majority rate of {leak.majority_rate:.1%}.",
    ]
    if found.label_leakage is not None:
        parts.append(f"The label alone gives {found.label_leakage:.1%}.")
    if below:
        parts.append(
            f"Only the protected layer is covered: in the encoder below it, {name} is read at "
            f"{below.balanced_accuracy:.1%}."
        )
    return sentences(*parts, f"The probes are {listed(list(map(probe_title, leak.probes)), 99)}.")


def _estimate(leak: Leakage) -> Estimate:
    return Estimate(leak.balanced_accuracy, leak.interval)


def _figures(judged: _Judged, below: Leakage | None) -> Iterator[Figure]:
    found, leak = judged.found, judged.overall
    after, before = found.after, found.before

    def headline(label: str, key: str, name: str) -> Figure:
        new, old = getattr(after, key), before and getattr(before, key)
        beside = f"chance {new.chance:.1%}; shuffled groups reach {new.noise_floor:.1%}"
        change = found.change.get("balanced_accuracy" if key == "leakage" else key)
        return Figure(
            label, _estimate(new), _estimate(old) if old else None, change, beside=beside, name=name
        )

    def plain(label: str, part: str, key: str, **more: str) -> Iterator[Figure]:
        new, old = (getattr(getattr(side, part, None), key, None) for side in (after, before))
        if new is not None:
            yield Figure.of(label, new, old, **more)

    yield headline("Worst probe, balanced accuracy", "leakage", "leakage")
    if after.within_labels:
        yield headline("Worst probe within labels", "within_labels", "within_labels")
    yield Figure.of("Chance", leak.chance, name="chance")
    yield Figure.of("Majority rate", leak.majority_rate, name="majority_rate")
    yield from plain("Highest accuracy", "leakage", "accuracy", beside="the majority rate")
    yield from plain("ΔF1", "leakage", "delta_f1", beside="micro-F1 less the majority rate")
    yield from plain("Variance explained (R²)", "leakage", "r2", form=".3f", beside="0 is none")
    if after.mdl:
        beside = f"{after.mdl.prior_bits:,.0f} without the vectors; more is better"
        yield from plain("MDL (bits)", "mdl", "bits", form=",.0f", beside=beside)
        yield from plain(
            "MDL compression", "mdl", "compression", form=".2f", beside="1 is no leakage"
        )
    if found.label_leakage is not None:
        beside = "what any good task model gives away"
        yield Figure.of("From the task label alone", found.label_leakage, beside=beside)
    if below:
        label = "Worst probe on the encoder"
        yield Figure(label, _estimate(below), beside="not protected", name="encoder_leakage")


def _by_probe(after: Leakage, before: Leakage | None) -> Iterator[Figure]:
    """For the picture: the best probes, and what shuffling reaches."""
    label = f"how often the group is guessed (chance is {after.chance:.0%})"
    old = before.probes if before else {}
    best = sorted(after.probes, key=lambda probe: -after.probes[probe].balanced_accuracy)[:4]
    for probe in best:
        was = old[probe].balanced_accuracy if probe in old else None
        yield Figure.of(
            label, after.probes[probe].balanced_accuracy, was, group=f"{probe_title(probe)} probe"
        )
    yield Figure(
        label,
        _estimate(after),
        _estimate(before) if before else None,
        group="the worst of all probes",
    )
    yield Figure.of(label, after.noise_floor, group="shuffled groups")


def _tables(judged: _Judged) -> dict[str, list[Figure]]:
    after, before = judged.found.after, judged.found.before
    old = before and before.leakage
    old_within = before and before.within_labels
    probes = []
    for probe, score in judged.overall.probes.items():
        row = probe_title(probe) + (" (below chance, so flipped)" if score.flipped else "")
        was = old.probes[probe].balanced_accuracy if old and probe in old.probes else None
        probes += [
            Figure.of("balanced accuracy", score.balanced_accuracy, was, group=row),
            Figure.of("accuracy", score.accuracy, group=row),
            Figure.of("ΔF1", score.delta_f1, group=row),
        ]
    within = after.within_labels
    tables = {
        "All probes": probes,
        "Each group against the rest": _parts(
            judged.overall.against_rest, old.against_rest if old else None
        ),
        "Within each label": _parts(
            within.by_label if within else None, old_within.by_label if old_within else None
        ),
    }
    return {title: figures for title, figures in tables.items() if figures}


def _parts(
    after: dict[str, GroupLeakage] | None, before: dict[str, GroupLeakage] | None
) -> list[Figure]:
    def estimate(leak: GroupLeakage) -> Estimate:
        return Estimate(leak.balanced_accuracy, leak.interval or (leak.balanced_accuracy,) * 2)

    return [
        Figure(
            "balanced accuracy",
            estimate(leak),
            estimate(before[name]) if before and name in before else None,
            beside=f"{leak.test_rows:,} test rows; shuffled groups reach {leak.noise_floor:.1%}",
            group=name,
        )
        for name, leak in (after or {}).items()
    ]
