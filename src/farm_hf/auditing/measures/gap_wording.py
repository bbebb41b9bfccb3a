"""How any gap between groups is graded, and how the gaps that sum up all classes are shown."""

from ...report.wording import capitalised, groups_of, in_points, number, points, rate, with_interval
from ..figures import Estimate, Fairness
from ..findings import Figure, Finding, Grade
from ..statistics.contrasts import Pair
from ..statistics.counting import GroupRates
from ..statistics.tiers import Tiers

GAP_NAMES = {
    "tpr_gap_rms": "TPR gap (RMS over classes)",
    "demographic_parity_difference": "demographic parity difference (fairlearn's)",
    "demographic_parity": "demographic parity (the paper's sum over classes)",
    "mean_prediction_gap": "gap in mean prediction",
    "mean_absolute_error_gap": "gap in mean absolute error",
    "auc_gap": "gap in AUC",
}
# A gap in rates that may be this large has not been ruled out in any way that matters.
WIDE = 0.15
# A gap in error rates that is clearly this large is a harm, however few rows the group has.
HARMFUL = 0.4


def question(name: str) -> str:
    return f"Does the model treat the {groups_of(name)} alike, and still do its job?"


def graded_gap(
    name: str, gap: Estimate, trend: int, has_original: bool, wide: float = WIDE
) -> tuple[Grade, str]:
    subject, is_clear = f"gap between the {groups_of(name)}", gap.low > 0
    if trend > 0:
        return "harm", f"The {subject} grew"
    if trend < 0:
        return "good", f"The {subject} shrank" + (", but some is left" if is_clear else "")
    if is_clear and has_original:
        return "warning", f"The {subject} did not clearly change"
    if is_clear:
        return "warning", f"There is a {subject}"
    if gap.high > wide:
        return "undecided", f"There are too few rows to tell whether there is a {subject}"
    return "good", f"There is no clear {subject}"


def rates_sentence(rates: GroupRates, pair: Pair) -> str:
    low, high = rates.after.rate[[pair.lower, pair.higher], pair.column]
    task = rates.data.task
    ratio = f" and a ratio of {low / high:.2f}" if task and task.labels is None and high else ""
    return (
        f"The {rates.counting.kinds[pair.column].title} is {rate(high)} for "
        f"{rates.groups[pair.higher]} and {rate(low)} for {rates.groups[pair.lower]}: a gap of "
        f"{in_points(pair.estimate)}{ratio}"
    )


def telling_sentence(tiers: Tiers) -> str:
    """The main pair's rates, set against the same two rates of any original."""
    assert tiers.main is not None
    rates, pair, widest = tiers.rates, tiers.main.telling, tiers.main_before
    if rates.before is None or widest is None:
        return f"{rates_sentence(rates, pair)}."
    high, low = rates.before.rate[[pair.higher, pair.lower], pair.column]
    was = f"{points(abs(high - low))} before" + ", in the other direction" * bool(low > high)
    sentence = f"{rates_sentence(rates, pair)}, against {was}."
    if widest.estimate.value > abs(high - low) + 0.005:
        title = rates.counting.kinds[widest.widest.column].title
        sentence += f" The widest gap before was {points(widest.estimate.value)}, in the {title}."
    return sentence


def main_gap(fairness: Fairness) -> str:
    return next(key for key in GAP_NAMES if key in fairness.gaps)


def trend_of(fairness: Fairness, change: dict[str, Estimate]) -> int:
    """Whether the main gap clearly grew (1) or shrank (-1). Small groups can hide neither."""
    key = main_gap(fairness)
    trends = [change[each].trend for each in (key, f"{key}_among_large") if each in change]
    return 1 if 1 in trends else min(trends, default=0)


def summary_figures(sides: list[Fairness], change: dict[str, Estimate]) -> list[Figure]:
    after, before, figures = sides[0], sides[1] if len(sides) > 1 else None, []
    for key in (key for key in GAP_NAMES if key in after.gaps):
        shuffled = (after.shuffled or {}).get(key)
        beside = "0 is equal" if shuffled is None else f"shuffled groups reach {shuffled:.3f}"
        was = before.gaps.get(key) if before else None
        label = capitalised(GAP_NAMES[key])
        figures.append(Figure(label, after.gaps[key], was, change.get(key), ".3f", beside, key))
        if after.among_large and key in after.among_large:
            was = (before.among_large or {}).get(key) if before else None
            moved, groups = change.get(f"{key}_among_large"), ", ".join(after.large_groups or [])
            label = "… among the groups of 100 rows or more"
            figures.append(Figure(label, after.among_large[key], was, moved, ".3f", groups))
    return figures


def summary_finding(name: str, sides: list[Fairness], change: dict[str, Estimate]) -> Finding:
    """The answer from the summing-up gaps alone, which is all that there is for a quantity."""
    after, key = sides[0], main_gap(sides[0])
    gap, trend, of_rates = after.gaps[key], trend_of(after, change), bool(after.by_class)
    grade, headline = graded_gap(
        name, gap, trend, len(sides) > 1, WIDE if of_rates else float("inf")
    )
    summary = f"The {GAP_NAMES[key]} is {in_points(gap) if of_rates else with_interval(gap, '.3g')}"
    for before in sides[1:]:
        was = before.gaps[key].value
        summary += f", against {points(was) if of_rates else number(was, '.3g')} before"
    means = [
        Figure.of(
            title.replace("_", " ").replace("auc", "AUC"),
            value,
            sides[1].by_group.get(group, {}).get(title) if len(sides) > 1 else None,
            form=".3f",
            group=group,
        )
        for group, own in after.by_group.items()
        for title, value in own.items()
    ]
    return Finding(
        "gaps",
        "gap",
        grade,
        headline,
        f"{summary}.",
        attribute=name,
        figures=summary_figures(sides, change),
        tables={"Means by group": means} if means else {},
        picture=[] if of_rates else means,
        question=question(name),
        gain=trend < 0,
    )
