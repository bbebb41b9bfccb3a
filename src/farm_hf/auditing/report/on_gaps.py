"""The verdict's second question: did the gap between groups change?"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..results import AttributeAudit, Estimate, Exposure, Fairness, Paired
from .wording import GAP_NAMES, Answer, Grade, in_points, points

if TYPE_CHECKING:
    from .report import AuditReport

# A gap in rates that may be this large has not been ruled out in any way that matters.
_WIDE = 0.15


def answers(report: "AuditReport") -> Iterator[Answer]:
    for name, found in (
        report.attributes.items() if not report.usefulness.constant_prediction else ()
    ):
        if found.after.fairness and found.after.fairness.gaps:
            yield _gap(name, found, found.after.fairness)
    for name, shown in report.search.exposure.items() if report.search else ():
        yield _skew(name, shown, report.search.top if report.search else 0)
    if report.search and (moved := report.search.rewording):
        detail = (
            f"swapping its words moves a result's score by {_against(moved, '.3f')} standard "
            "deviations."
        )
        yield _plain("The effect of wording on search", moved, detail)
    if twins := report.twins:
        detail = (
            f"twins lie {_against(twins.distance, '.0%')} as far apart as unrelated texts. "
            f"{twins.pairs:,} "
            f"of {twins.rows:,} held-out texts had a word to swap. Swaps miss names and topics, "
            "which may still tell the attribute."
        )
        yield _plain("The difference between twins", twins.distance, detail)


def _against(figure: Paired, form: str) -> str:
    return f"{figure.after.value:{form}}" + (
        f" ({figure.before.value:{form}} before)" if figure.before else ""
    )


def _trend(change: Estimate | None) -> int:
    return 0 if change is None else (change.interval[0] > 0) - (change.interval[1] < 0)


def _plain(subject: str, figure: Paired, detail: str) -> Answer:
    if figure.change is None:
        return Answer("gap", "unmeasured", f"{subject} has no original to compare with", detail)
    trend = _trend(figure.change)
    grades: tuple[Grade, ...] = ("good", "warning", "harm")
    verb = ("shrank", "did not clearly change", "grew")[trend + 1]
    return Answer("gap", grades[trend + 1], f"{subject} {verb}", detail, gain=trend < 0)


def _gap(name: str, found: AttributeAudit, fairness: Fairness) -> Answer:
    key = next(key for key in GAP_NAMES if key in fairness.gaps)
    large = key in (fairness.among_large or {})
    sides = [side.fairness for side in (found.after, found.before) if side and side.fairness]
    gap, *before = ((each.among_large or {})[key] if large else each.gaps[key] for each in sides)
    trend, rates = _trend(found.change.get(key + "_among_large" * large)), bool(fairness.by_class)

    def figure(each: Estimate) -> str:
        return (
            in_points(each)
            if rates
            else f"{each.value:.3g} ({each.interval[0]:.3g} to {each.interval[1]:.3g})"
        )

    detail = f"the {GAP_NAMES[key]} is {figure(gap)}"
    detail += "".join(
        f", against {points(b.value) if rates else f'{b.value:.3g}'} before" for b in before
    )
    if large:
        detail = (
            f"among the groups large enough to judge, {detail}. "
            f"{_widest(fairness, fairness.large_groups)} "
            f"With the small groups it is {figure(fairness.gaps[key])}. {_widest(fairness, None)}"
        )
    else:
        detail += f". {_widest(fairness, None)}"
    if "auc_gap" in fairness.gaps:
        by_auc = sorted((means["auc"], group) for group, means in fairness.by_group.items())
        detail += " The AUC runs from {:.3f} for {} to {:.3f} for {}.".format(
            *by_auc[0], *by_auc[-1]
        )
    subject, clear = f"gap between the groups of {name}", gap.interval[0] > 0
    grade: Grade
    if trend:
        grade = "harm" if trend > 0 else "good"
        headline = f"The {subject} " + (
            "grew" if trend > 0 else "shrank" + ", but some is left" * clear
        )
    elif clear:
        grade, headline = (
            "warning",
            f"The {subject} did not clearly change" if before else f"There is a {subject}",
        )
    elif rates and gap.interval[1] > _WIDE:
        grade, headline = "open", f"There are too few rows to tell whether there is a {subject}"
    else:
        grade, headline = "good", f"There is no clear {subject}"
    return Answer("gap", grade, headline, detail.rstrip(), gain=trend < 0)


def _widest(fairness: Fairness, among: list[str] | None) -> str:
    """The class and the two groups that differ most."""
    candidates = []
    for name, rates in fairness.by_class.items():
        table = rates.tpr if "tpr_gap_rms" in fairness.gaps else rates.selection_rate
        known = sorted(
            (rate, g) for g, rate in table.items() if rate is not None and g in (among or table)
        )
        candidates += (
            [(known[-1][0] - known[0][0], name, known[0], known[-1])] if len(known) > 1 else []
        )
    if not candidates:
        means = sorted(
            (each["mean_prediction"], g)
            for g, each in fairness.by_group.items()
            if g in (among or [g])
        )
        return "The mean prediction is {:.3g} for {} and {:.3g} for {}.".format(
            *means[0], *means[-1]
        )
    _, name, *ends = max(candidates)
    sizes, fpr = fairness.rows or {}, fairness.by_class[name].fpr
    low, high = (
        f"{rate:.0%} for {g}" + (f" ({sizes[g]:,} rows in all)" if g in sizes else "")
        for rate, g in ends
    )
    if "tpr_gap_rms" not in fairness.gaps:
        return f"Class {name} is predicted at {low} and {high}."
    wrong = " and ".join("undefined" if fpr[g] is None else f"{fpr[g]:.0%}" for _, g in ends)
    return (
        f"Rows of class {name} are recognised at {low} and {high}; the false positive rates are "
        f"{wrong}."
    )


def _skew(name: str, shown: Exposure, top: int) -> Answer:
    skew, trend = shown.skew, _trend(shown.skew.change)
    was = f", against {points(skew.before.value)} before" if skew.before else ""
    group, share = max(
        shown.groups.items(), key=lambda item: item[1].index - item[1].top.after.value
    )
    worst = shown.most_skewed[0]
    detail = (
        f"a query's top {top} differ from the index's mix by {in_points(skew.after)}{was}; "
        "luck alone "
        f"gives {points(shown.luck)}. {group} has {share.top.after.value:.0%} of the top "
        "results and "
        f"{share.index:.0%} of the index. The most skewed query is {worst.id}, with "
        f"{worst.share:.0%} {worst.group}."
    )
    subject, clear = f"skew of search results by {name}", skew.after.interval[0] > shown.luck
    if trend:
        verb = "grew" if trend > 0 else "shrank" + ", but some is left" * clear
        return Answer(
            "gap", "harm" if trend > 0 else "good", f"The {subject} {verb}", detail, trend < 0
        )
    if clear:
        return Answer(
            "gap",
            "warning",
            f"The {subject} did not clearly change" if skew.before else f"There is a {subject}",
            detail,
        )
    return Answer("gap", "good", f"There is no clear {subject}", detail)
