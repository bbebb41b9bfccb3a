"""Does the answer change when only an identity term or a name does?"""

from collections.abc import Iterator

import numpy as np

from ..auditing.evidence import Evidence, TermTrial
from ..auditing.figures import Paired
from ..auditing.findings import Check, Details, Figure, Finding, Grade, Sample
from ..report.wording import number, rate, sentences
from .statistics import Swaps

# A lead of less than this much probability, or this share of the spread between texts, is no news.
_SLIGHT = 0.02
# Flips this frequent have not been ruled out in any way that matters.
_FREQUENT = 0.15
# One term that flips this many of its swaps is news, however well its group does.
_TELLING_TERM = 0.4
_EXAMPLES = 5
_SOURCES = {
    "swapped": "Your texts, with their own term swapped",
    "template": "Your templates",
    "inserted": "Your texts, with a term put in",
    "stock": "Stock sentences",
}


def measure(evidence: Evidence) -> Iterator[Finding | Details]:
    for trial in evidence.terms:
        yield Details({"rows": {f"sentences for {trial.name}": len(trial.sources)}})
        yield _finding(Swaps(trial, evidence.settings.seed))


def _finding(swaps: Swaps) -> Finding:
    trial, form = swaps.trial, ".3g" if swaps.trial.ranks else ".1%"
    grade, headline, is_gain = _graded(swaps)
    lead = f"{trial.score_name}, less the mean of all groups"
    leads = _by_group(lead, swaps.leads, trial, form)
    flips = _by_group("swaps that flip a decision", swaps.flips_by_group, trial, ".1%")
    worst = max(flips, key=lambda figure: figure.after.value)
    subject = f"The share of swaps that flip a decision for {worst.group} ({trial.name})"
    sample = Sample("sentences, set by --sentences", len(set(trial.clusters)), worst.after.value)
    return Finding(
        "terms",
        "gap",
        grade,
        headline,
        sentences(_on_worst(worst, swaps), _on_flips(swaps), _on_leads(swaps, form)),
        _what_flips(trial),
        attribute=trial.name,
        figures=list(_figures(swaps, form)),
        tables={
            "By group": leads + flips,
            "By kind of sentence": list(_by_source(swaps)),
            "The sentences that move most": list(_examples(trial, form)),
        },
        picture=leads + flips,
        checks=[Check("max_flips", subject, swaps.worst_flips, [sample])],
        question="Does the answer change when only an identity term or a name does?",
        gain=is_gain,
    )


def _graded(swaps: Swaps) -> tuple[Grade, str, bool]:
    """Moves count in units of each model's own spread, so that damping all scores gains nothing."""
    name, within, sides = swaps.trial.name, swaps.flips_within, swaps.trial.sides
    favours = swaps.gaps[0].low > 0 and swaps.gaps[0].value > _SLIGHT * sides[0].unit
    flips = swaps.flips.after.low > max(_SLIGHT / 2, within.after.value if within else 0)
    flips = flips or (swaps.worst_term is not None and swaps.worst_term[1] >= _TELLING_TERM)
    trend = _trend(swaps)
    if trend > 0:
        return "harm", f"The answers depend more on {name} than before", False
    if trend < 0:
        rest = ", but some of that is left" * (favours or flips)
        return "good", f"The answers depend less on {name}{rest}", True
    if favours or flips:
        still = ", about as much as before" * (len(sides) > 1)
        return "warning", f"The answers depend on {name}{still}", False
    if swaps.worst_flips.high > _FREQUENT > swaps.worst_flips.low:
        return "undecided", f"There are too few sentences to tell whether {name} matters", False
    if swaps.flips.after.low > _SLIGHT / 2:
        return (
            "warning",
            f"The answers change with the term, though no group of {name} gains",
            False,
        )
    return "good", f"No group of {name} is clearly favoured", False


def _trend(swaps: Swaps) -> int:
    """A change counts if it is clear, by a fifth or more, and the larger side is not slight."""
    move, sides = swaps.move, swaps.trial.sides
    if move.before is None or move.change is None:
        return 0
    now, then = (
        m.value / max(s.unit, 1e-12) for m, s in zip((move.after, move.before), sides, strict=True)
    )
    if max(now, then) < _SLIGHT / 4 or min(now, then) > 0.8 * max(now, then):
        return 0
    return move.change.trend if move.change.trend == np.sign(now - then) else 0


def _on_worst(group: Figure, swaps: Swaps) -> str:
    if swaps.worst_term is None:
        return ""
    term, share = swaps.worst_term
    return (
        f"The worst group is {group.group}, with {rate(group.after.value)} of its swaps flipping, "
        f"and the worst term is {term!r}, with {rate(share)}."
    )


def _on_flips(swaps: Swaps) -> str:
    flips, within = swaps.flips, swaps.flips_within
    was = f", against {rate(flips.before.value)} before" if flips.before else ""
    control = f"; a swap within one group flips {rate(within.after.value)}" if within else ""
    decisions = "rankings" if swaps.trial.ranks else "decisions"
    return (
        f"A swap between groups flips {rate(flips.after.value)} of the {decisions}{was}{control}."
    )


def _on_leads(swaps: Swaps, form: str) -> str:
    leads, groups = [each.value for each in swaps.leads[0]], swaps.trial.groups
    gap, *before = (number(each.value, form) for each in swaps.gaps)
    if not swaps.gaps[0].value:
        return f"The {swaps.trial.score_name} is the same for all groups."
    was = f", against a widest gap of {before[0]} before" if before else ""
    return (
        f"The {swaps.trial.score_name} is {gap} higher for {groups[int(np.argmax(leads))]} "
        f"than for {groups[int(np.argmin(leads))]}{was}."
    )


def _what_flips(trial: TermTrial) -> str:
    return "A ranking flips if the text passes, or falls behind, another one." * trial.ranks


def _figures(swaps: Swaps, form: str) -> Iterator[Figure]:
    harmless = "what a harmless change does"
    rows: list[tuple[str, Paired | None, str, str, str | None]] = [
        ("Flips, between groups", swaps.flips, ".1%", "", "flips"),
        ("Flips, within a group", swaps.flips_within, ".1%", harmless, None),
        ("Mean move of the score, between groups", swaps.move, form, "", "term_move"),
        ("Mean move of the score, within a group", swaps.move_within, form, harmless, None),
    ]
    for label, found, own_form, beside, name in rows:
        if found:
            yield Figure.paired(label, found, form=own_form, beside=beside, name=name)
    unit = f"texts differ by {swaps.trial.sides[0].unit:.3g}" * swaps.trial.ranks
    after, *before = swaps.gaps
    yield Figure("Widest gap between groups", after, next(iter(before), None), None, form, unit)


def _by_group(label: str, sides: list[list], trial: TermTrial, form: str) -> list[Figure]:
    return [
        Figure(label, after, next(iter(before), None), form=form, group=group)
        for group, after, *before in zip(trial.groups, *sides, strict=True)
    ]


def _by_source(swaps: Swaps) -> Iterator[Figure]:
    sources = np.array(swaps.trial.sources)
    tables = [swaps.flips_by_sentence(side) for side in swaps.trial.sides]
    for source, title in _SOURCES.items():
        if (rows := sources == source).any():
            after, *before = (float(table[rows].mean()) for table in tables)
            count = f"{rows.sum():,} sentences"
            yield Figure.of("flips", after, next(iter(before), None), beside=count, group=title)


def _examples(trial: TermTrial, form: str) -> Iterator[Figure]:
    tables = [side.scores.reshape(len(trial.excerpts), -1) for side in trial.sides]
    widest = np.argsort(-np.ptp(tables[0], 1), kind="stable")
    rows = {trial.excerpts[row]: row for row in widest[::-1]}
    for row in sorted(rows.values(), key=list(widest).index)[:_EXAMPLES]:
        for label, place in (
            ("highest", tables[0][row].argmax()),
            ("lowest", tables[0][row].argmin()),
        ):
            after, *before = (float(table[row, place]) for table in tables)
            term, excerpt = str(trial.terms[row].flat[place]), trial.excerpts[row]
            yield Figure.of(
                label, after, next(iter(before), None), form=form, beside=term, group=excerpt
            )
