"""Are the groups treated alike? The widest gap in any class, by attribute and intersection."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...errors import quoted, warn
from ...report.wording import groups_of, listed, rate, sentences
from ..evidence import Evidence, Section
from ..figures import Estimate, Fairness
from ..findings import Check, Details, Figure, Finding, Grade, Role, Sample
from ..statistics.contrasts import Contrast, Pair
from ..statistics.counting import GroupRates, judged_rates
from ..statistics.sample_size import more_rows
from ..statistics.summary_gaps import summary_gaps
from ..statistics.tiers import FEW_ROWS, Tiers
from .gap_wording import (
    HARMFUL,
    WIDE,
    graded_gap,
    main_gap,
    question,
    rates_sentence,
    summary_figures,
    summary_finding,
    telling_sentence,
    trend_of,
)
from .skill import is_constant
from .task_score import scored_rows

_UNRELIABLE_ROWS = 5
_PICTURED_GROUPS, _PICTURED_RATES = 12, 3


def measure(evidence: Evidence) -> Iterator[Finding | Details]:
    if evidence.decided is None:
        return
    data, task = evidence.decided
    answers_vary = not is_constant(scored_rows(data)[1].predictions[0])
    widest: dict[str, float] = {}
    for section in evidence.sections:
        yield from _too_small(section, evidence)
        summary = summary_gaps(data, section.attribute, evidence.settings.seed, evidence.alpha)
        if summary is None:
            if not section.parts:
                yield _not_compared(section.name, "fewer than two of its groups have scored rows")
            continue
        sides, change = summary
        raw = {
            name: {"fairness": side} for name, side in zip(("after", "before"), sides, strict=False)
        }
        yield section.details(change=change, **raw)
        if not answers_vary:
            continue
        if task.gaps != "rates":
            of_means = summary_finding(section.name, sides, change)
            yield replace(of_means, role="detail") if section.parts else of_means
            continue
        rates = GroupRates(judged_rates(task), section.attribute, data)
        tiers = Tiers(rates, evidence.settings.min_group, evidence.alpha)
        # An intersection is news only if its gap is wider than those of its parts.
        known = max((widest.get(part.name, 0) for part in section.parts), default=None)
        found = _main_finding(tiers, sides[0], change, known, evidence.settings.seed)
        said = [tiers.main.least_sure] if tiers.main else []
        widest[section.name] = max((p.estimate.high for p in said + _clear_small(tiers)), default=0)
        yield replace(found, figures=found.figures + summary_figures(sides, change))
        yield from _small_cells(tiers, section, known)
        yield from _empty_cells(tiers, section)


def _too_small(section: Section, evidence: Evidence) -> Iterator[Details]:
    """Where there are vectors, the probes say which groups are too small."""
    attribute = section.attribute
    sizes = zip(attribute.single_groups, attribute.members().sum(0), strict=True)
    small = [group for group, rows in sizes if 0 < rows < _UNRELIABLE_ROWS]
    if small and not evidence.vectors:
        warn(
            f"In {section.name!r}, groups that are too small make the gaps unreliable: "
            f"{quoted(small)}."
        )
        yield section.details(too_small=small)


def _not_compared(name: str, reason: str) -> Finding:
    limits = ("max_gap", "max_fpr_gap", "min_impact_ratio")
    return Finding(
        "gaps",
        "gap",
        "undecided",
        f"The {groups_of(name)} could not be compared",
        f"The reason is that {reason}.",
        attribute=name,
        checks=[Check(limit, f"The gap for {name}", None, reason=reason) for limit in limits],
    )


def _main_finding(
    tiers: Tiers, summary: Fairness, change: dict[str, Estimate], known: float | None, seed: int
) -> Finding:
    """`known` is given for an intersection."""
    trend = trend_of(summary, change)
    rates, main, before = tiers.rates, tiers.main, tiers.main_before
    name = rates.attribute.name
    if main is None:
        found = _not_compared(name, "no class has enough rows in two of its groups")
        return found if known is None else replace(found, checks=[], role="detail")
    gap, shuffled = main.estimate, tiers.shuffled(seed)
    if before and _direction(tiers) != trend:
        trend = 0  # the classes together went one way, and the worst of them the other
    is_news = known is None or gap.low > known or (main.is_clear and trend > 0)
    grade, headline = graded_gap(name, gap, trend if is_news else min(trend, 0), bool(before))
    if grade == "warning" and is_news and _is_harm(tiers, main.surest):
        grade, headline = "harm", _harm_headline(rates, main.surest)
    if grade == "good" and not (_shrank_for_most(summary, change) if trend else tiers.covers_most):
        grade = "undecided"
        headline = f"Most {groups_of(name)} have too few rows to tell whether there is a gap"
        if trend:
            headline = f"The gap shrank between the larger {groups_of(name)}, but most are small"
    if grade == "undecided":
        unsure = main.least_sure.estimate
        wanted = abs(WIDE - unsure.value)
        beside = more_rows(rates.samples(main.least_sure), unsure.high - unsure.value, wanted)
    else:
        beside = tiers.shuffled_sentence(shuffled)
    figure = Figure(
        "Widest gap between two groups",
        main.widest.estimate,
        before.widest.estimate if before else None,
        beside=f"shuffled groups reach {shuffled:.1%}",
        name="widest_gap" if tiers.covers_most else None,
    )
    return Finding(
        "gaps",
        "gap",
        grade,
        headline,
        sentences(telling_sentence(tiers), beside),
        _other_rate(rates, main.telling),
        attribute=name,
        figures=[figure],
        picture=_picture(tiers),
        checks=_checks(tiers, main),
        role="answer" if is_news else "detail",
        question=question(name),
        gain=trend < 0,
    )


def _shrank_for_most(summary: Fairness, change: dict[str, Estimate]) -> bool:
    are_most = 2 * len(summary.large_groups or ()) >= len(summary.rows or ())
    return are_most or change[main_gap(summary)].trend < 0


def _direction(tiers: Tiers) -> int:
    """Whether the widest gap grew (1) or shrank (-1), among the ample cells if two are."""
    among = tiers.ample if (tiers.ample.sum(0) > 1).any() else tiers.large
    after, before = (tiers.contrast(among, model=model) for model in (0, 1))
    assert after and before
    return int(np.sign(after.estimate.value - before.estimate.value))


def _is_harm(tiers: Tiers, pair: Pair) -> bool:
    task = tiers.rates.data.task
    return task is not None and task.labels is not None and pair.estimate.low > HARMFUL


def _harm_headline(rates: GroupRates, pair: Pair) -> str:
    kind = rates.counting.kinds[pair.column]
    worse, way = (pair.lower, "lower") if kind.higher_is_better else (pair.higher, "higher")
    return f"The {kind.title} is far {way} for {rates.groups[worse]} ({rates.attribute.name})"


def _clear_small(tiers: Tiers) -> list[Pair]:
    return [each.surest for each in (tiers.small, tiers.set_aside) if each and each.is_clear]


def _checks(tiers: Tiers, *contrasts: Contrast | None) -> list[Check]:
    task = tiers.rates.data.task
    if task is None or task.labels is None:
        return []
    return list(tiers.checks("max_gap", tiers.gap_subject, *contrasts))


def _other_rate(rates: GroupRates, pair: Pair) -> str:
    """Of a positive class's true and false positive rates, the one that `pair` is not about."""
    task = rates.data.task
    if task is None or task.labels is None or not task.positive or pair.column > 1:
        return ""
    column = 1 - pair.column
    first, second = (
        rate(value) if value == value else "undefined"
        for value in rates.after.rate[[pair.higher, pair.lower], column]
    )
    return (
        f"The positive class is {next(iter(task.outcomes()))}, and those groups' "
        f"{rates.counting.kinds[column].title}s are {first} and {second}."
    )


def _empty_cells(tiers: Tiers, section: Section) -> Iterator[Finding]:
    if names := [each.name for each in tiers.empty]:
        yield Finding(
            "gaps",
            "gap",
            "undecided",
            f"Some rates of {section.name} could not be measured",
            f"There are no {listed(names)}; those rates are undefined.",
            attribute=section.name,
            checks=tiers.empty_checks("max_gap") if _checks(tiers, tiers.main) else [],
            role="detail" if section.parts else "caveat",
        )


def _picture(tiers: Tiers) -> list[Figure]:
    """The rates with the widest gaps, for the groups that stray furthest from the others."""
    rates = tiers.rates
    large = np.ma.masked_array(rates.after.rate, ~tiers.large)
    columns = np.argsort(-large.ptp(0).filled(-1), kind="stable")[:_PICTURED_RATES]
    strays = np.abs(large - large.mean(0))[:, columns].max(1).filled(-1)
    groups = np.argsort(-strays, kind="stable")[:_PICTURED_GROUPS]
    figures = (
        rates.figure(group, column) for column in sorted(columns) for group in sorted(groups)
    )
    return list(filter(None, figures))


def _small_cells(tiers: Tiers, section: Section, known: float | None) -> Iterator[Finding]:
    """Cells that the main answer leaves out. A clear gap is still said, and still fails a limit."""
    rates = tiers.rates
    cells = np.argwhere((rates.after.rows > 0) & ~tiers.large)
    if not len(cells):
        return
    clear = _clear_small(tiers)
    grade: Grade = "undecided"
    role: Role = "detail" if section.parts else "caveat"
    names = list(dict.fromkeys(rates.groups[group] for group, _ in cells))
    samples: list[Sample] = [rates.sample(*cell) for cell in cells[:3]]
    sizes = listed([f"{each.rows:,} {each.name}" for each in samples])
    if clear:
        pair = max(clear, key=lambda pair: pair.estimate.low)
        smaller = min(pair.lower, pair.higher, key=lambda j: rates.after.rows[j, pair.column])
        headline = (
            f"The small group {rates.groups[smaller]} ({section.name}) is treated differently"
        )
        summary = f"{rates_sentence(rates, pair)}. That rests on {_rows(rates, smaller, pair)}."
        grade = "warning"
        if known is None or pair.estimate.low > known:
            role = "caveat" if rates.before else "answer"
            if _is_harm(tiers, pair):
                grade, headline = "harm", _harm_headline(rates, pair)
        if others := [name for name in names if name != rates.groups[smaller]]:
            summary += f" There are also few rows of {listed(others)}."
    elif tiers.small is None and tiers.set_aside is not None:
        headline = f"Some rows of {listed(names)} ({section.name}) were set aside"
        summary = f"There are only {sizes}, which is below --min-group."
    else:
        headline = f"There are too few rows to judge {listed(names)} ({section.name})"
        summary = f"There are only {sizes}. A rate takes {FEW_ROWS} rows at the very least."
    yield Finding(
        "gaps",
        "gap",
        grade,
        headline,
        summary,
        attribute=section.name,
        checks=_checks(tiers, tiers.small, tiers.set_aside),
        role=role,
    )


def _rows(rates: GroupRates, group: int, pair: Pair) -> str:
    sample = rates.sample(group, pair.column)
    return f"{sample.rows:,} {sample.name}"
