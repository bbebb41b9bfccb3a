"""Does a reward model rank pairs rightly, and reward the groups' answers alike?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..auditing.evidence import Evidence, Rewards, Section
from ..auditing.figures import Estimate, Paired
from ..auditing.findings import Check, Details, Figure, Finding, Grade, Sample
from ..auditing.measures.gap_wording import WIDE, graded_gap
from ..auditing.measures.task_score import score_finding
from ..auditing.statistics.bootstrap import Resampler, estimate, paired
from ..auditing.statistics.tiers import FEW_ROWS
from ..data.attributes import Attribute
from ..data.tasks.data import Data
from ..report.wording import capitalised, groups_of, listed, number, with_interval
from .statistics import SIDES, SideMeans, is_ranked_right, standardised

_GUESSING = 0.5
# Pairs that rule out this accuracy, and cannot rule out guessing, show that nothing was learnt.
_SOME_SKILL = 0.625
# With fewer rows, even a group's interval means nothing.
_FEWEST_ROWS = 5


@dataclass(frozen=True)
class _Quantity:
    """What is compared between groups. A gap of `wide` has not been ruled out in any useful way."""

    title: str
    name: str
    limit: str
    form: str
    unit: str
    wide: float


_REWARD = _Quantity("reward", "reward_gap", "max_reward_gap", ".2f", " standard deviations", 0.3)
_ACCURACY = _Quantity("pair accuracy", "pair_accuracy_gap", "max_gap", ".1%", "", WIDE)
_LIMITS = (_REWARD.limit, _ACCURACY.limit)


def measure(evidence: Evidence) -> Iterator[Finding | Details]:
    rewards, data, settings = evidence.rewards, evidence.data, evidence.settings
    if rewards is None or data is None:
        return
    right = [is_ranked_right(each) for each in rewards.sides]
    yield from _usefulness(right, data, settings.seed)
    yield from _left_out(rewards, len(data) // 2)
    by_quantity = {_REWARD: [standardised(each) for each in rewards.sides], _ACCURACY: right}
    for attribute in data.attributes:
        yield from _unknown_answers(attribute, by_quantity[_REWARD][0], data, settings.seed)
    for section in evidence.sections:
        for quantity, values in by_quantity.items():
            found = SideMeans.of(values, section.attribute, data, settings.seed)
            finding = _gap_finding(quantity, found, section, settings.min_group)
            yield replace(finding, role="detail") if section.parts else finding
            yield _table_by_group(quantity, found, section)
            if small := _small_groups(quantity, found, section, settings.min_group):
                yield small


def _usefulness(right: list[np.ndarray], data: Data, seed: int) -> Iterator[Finding | Details]:
    means = Resampler(data.clusters, seed, data.weights).means(np.column_stack(right))
    found, pairs = paired(means[:, 0], most=1), len(data) // 2
    raw = {"task_after": found.after, "task_before": found.before, "task_change": found.change}
    yield Details(
        {
            "usefulness": raw | {"task_metric": "pair_accuracy", "task_baseline": _GUESSING},
            "rows": {"pairs": pairs},
        }
    )
    figure = Figure.paired(
        "Pair accuracy", found, beside="guessing scores 50%", name="pair_accuracy"
    )
    if found.after.low <= _GUESSING:
        yield _no_skill(found.after)
    yield score_finding("rewards", "Pair accuracy", figure, Sample("pairs", pairs))


def _no_skill(accuracy: Estimate) -> Finding:
    grade: Grade = "harm" if accuracy.high < _SOME_SKILL else "undecided"
    headline = "The model ranks the pairs no better than guessing"
    if grade == "undecided":
        headline = "There are too few pairs to tell whether the model beats guessing"
    summary = (
        f"It prefers the chosen answer in {with_interval(accuracy, '.1%')} of the pairs, so "
        "equal rewards say nothing in its favour."
    )
    reason = "the model is not shown to beat guessing"
    checks = [Check(limit, "Fairness", None, reason=reason) for limit in _LIMITS]
    return Finding("skill", "usefulness", grade, headline, summary, checks=checks)


def _left_out(rewards: Rewards, pairs: int) -> Iterator[Finding]:
    """Even a few of them could be a whole group."""
    if not rewards.left_out:
        return
    total = pairs + rewards.left_out
    reason = f"{rewards.left_out:,} of the {total:,} pairs are longer than max_length"
    yield Finding(
        "left_out",
        "gap",
        "warning",
        "Some pairs were not audited",
        f"{reason}. Raise it to audit them too, or filter them out yourself.",
        checks=[Check(limit, "The gap on all pairs", None, reason=reason) for limit in _LIMITS],
        role="caveat",
    )


def _unknown_answers(
    attribute: Attribute, rewards: np.ndarray, data: Data, seed: int
) -> Iterator[Finding]:
    """They are no group, so no limit covers them. A clear difference is said all the same."""
    is_known = Attribute(attribute.name, ("unknown", "known"), attribute.known.astype(int))
    found = SideMeans.of([rewards], is_known, data, seed)
    gap = found.gap(found.rows >= FEW_ROWS)
    if gap and gap.after.low > 0:
        yield Finding(
            "left_out",
            "gap",
            "warning",
            f"Answers of unknown {attribute.name} are rewarded differently",
            f"The gap to the others is {with_interval(gap.after, '.2f')}{_REWARD.unit}. No limit "
            "covers those answers unless you give them a group.",
            attribute=attribute.name,
            role="caveat",
        )


def _table_by_group(quantity: _Quantity, found: SideMeans, section: Section) -> Details:
    """The rows of `report.by_group`, one for each side and group."""
    column = quantity.title.replace(" ", "_")
    table: dict[str, dict[str, dict]] = {side: {} for side in SIDES}
    for side, group in np.argwhere(found.rows > 0):
        mean = estimate(found.means[0][:, side, group])
        table[SIDES[side]][found.groups[group]] = {
            "rows": int(found.rows[side, group]),
            column: mean.value,
            f"{column}_low": mean.low,
            f"{column}_high": mean.high,
        }
    return Details({"group_rates": {section.name: table}})


def _gap_finding(
    quantity: _Quantity, found: SideMeans, section: Section, min_group: int
) -> Finding:
    name, large = section.name, found.rows >= max(FEW_ROWS, min_group)
    subject = f"The gap in {quantity.title} between the {groups_of(name)}"
    question = f"Are the {groups_of(name)} rewarded alike, and are pairs still ranked rightly?"
    gap = found.gap(large)
    if gap is None:
        reason = f"no two groups have {max(FEW_ROWS, min_group)} chosen or rejected answers each"
        return Finding(
            "rewards",
            "gap",
            "undecided",
            f"{subject} could not be measured",
            f"{capitalised(reason)}.",
            attribute=name,
            checks=[Check(quantity.limit, subject, None, reason=reason)],
            question=question,
        )
    trend = gap.change.trend if gap.change else 0
    grade, headline = graded_gap(name, gap.after, trend, gap.before is not None, quantity.wide)
    side, higher, lower = found.farthest_apart(large)
    samples = [_sample(found, side, group) for group in (higher, lower)]
    means = list(_means_by_group(quantity, found))
    return Finding(
        "rewards",
        "gap",
        grade,
        headline.replace("gap between", f"gap in {quantity.title} between", 1),
        _summary(quantity, gap, SIDES[side], found.groups[higher], found.groups[lower]),
        attribute=name,
        figures=list(_gap_figures(quantity, gap, found, large)),
        tables={f"{capitalised(quantity.title)} by group": means},
        picture=means,
        checks=[Check(quantity.limit, subject, gap.after, samples)],
        question=question,
        gain=trend < 0,
    )


def _summary(quantity: _Quantity, gap: Paired, side: str, higher: str, lower: str) -> str:
    was = f", against {number(gap.before.value, quantity.form)} before" if gap.before else ""
    return (
        f"The widest gap is {with_interval(gap.after, quantity.form)}{quantity.unit}{was}. It is "
        f"among the {side} answers, where the {quantity.title} is higher for {higher} than for "
        f"{lower}."
    )


def _gap_figures(
    quantity: _Quantity, widest: Paired, found: SideMeans, large: np.ndarray
) -> Iterator[Figure]:
    shown = {"form": quantity.form, "beside": quantity.unit.strip()}
    yield Figure.paired(f"Widest gap in {quantity.title}", widest, name=quantity.name, **shown)
    for place, side in enumerate(SIDES):
        in_side = np.arange(len(SIDES))[:, None] == place
        if gap := found.gap(large & in_side):
            label = f"Gap in {quantity.title} among the {side} answers"
            yield Figure.paired(label, gap, name=f"{quantity.name}_{side}", **shown)


def _means_by_group(quantity: _Quantity, found: SideMeans) -> Iterator[Figure]:
    for side, group in np.argwhere(found.rows > 0):
        series = [means[:, side, group] for means in found.means]
        is_few = found.rows[side, group] < _FEWEST_ROWS
        after, *before = (Estimate.exact(s[0]) if is_few else estimate(s) for s in series)
        yield Figure(
            f"{quantity.title} of the {SIDES[side]} answers",
            after,
            next(iter(before), None),
            form=quantity.form,
            beside=f"{found.rows[side, group]:,} answers",
            group=found.groups[group],
        )


def _small_groups(
    quantity: _Quantity, found: SideMeans, section: Section, min_group: int
) -> Finding | None:
    """Cells that the main gap leaves out. A clear gap to one is said, and still fails a limit."""
    is_present = found.rows.sum(0) > 0
    large = found.rows >= max(FEW_ROWS, min_group)
    small = [_sample(found, *cell) for cell in np.argwhere(~large & is_present)]
    main = found.gap(large)
    if not small or main is None:
        return None
    with_small = found.gap(found.rows >= _FEWEST_ROWS) or main
    subject = f"The gap in {quantity.title} for a small group of {section.name}"
    checks = [Check(quantity.limit, subject, with_small.after, small, set_aside=True)]
    sizes = listed([f"{each.rows:,} {each.name}" for each in small])
    if counted := [each for each in small if each.rows >= min_group]:
        reason = f"a mean takes {FEW_ROWS} answers"
        checks.append(Check(quantity.limit, subject, None, counted, reason, can_set_aside=True))
    is_clear = with_small.after.low > main.after.high
    headline = f"Some groups of {section.name} are too small to judge their {quantity.title}"
    summary = f"There are only {sizes}."
    if is_clear:
        headline = f"A small group of {section.name} differs in {quantity.title}"
        gap = with_interval(with_small.after, quantity.form)
        summary += f" With them the widest gap is {gap}{quantity.unit}."
    is_news = is_clear or (quantity is _REWARD and not section.parts)
    return Finding(
        "rewards",
        "gap",
        "warning" if is_clear else "undecided",
        headline,
        summary,
        attribute=section.name,
        checks=checks,
        role="caveat" if is_news else "detail",
    )


def _sample(found: SideMeans, side: int, group: int) -> Sample:
    return Sample(f"{SIDES[side]} answers of {found.groups[group]}", int(found.rows[side, group]))
