"""One judgement of a list of findings, from which both the headline and the exit code come."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..auditing.findings import GRADES, Finding, Grade
from .limits import Failure, failure, not_measured

_UNMEASURED = Finding(
    "verdict",
    "usefulness",
    "unmeasured",
    "Usefulness was not measured",
    "That takes a task's labels, or judged queries.",
)
# The first screen has room for this many answers, but never leaves out a harm.
_FIRST_SCREEN = 5


@dataclass(frozen=True)
class Verdict:
    """`answers` are the findings that matter, worst news first, graded under the limits.

    With limits, `grade` is "good" exactly if there are no `failures`.
    """

    grade: Grade
    headline: str
    answers: list[Finding]
    failures: list[Failure]
    has_original: bool
    has_limits: bool

    @property
    def first_answers(self) -> list[Finding]:
        harms = sum(answer.grade == "harm" for answer in self.answers)
        on_use = next(answer for answer in self.answers if answer.topic == "usefulness")
        first = self.answers[: max(min(harms, 2 * _FIRST_SCREEN), _FIRST_SCREEN)]
        return first if on_use in first else [*first, on_use]


def judge(findings: Sequence[Finding], limits: Mapping[str, float]) -> Verdict:
    """A build fails if a limit is not shown to be met, or on a harm that no limit accepts."""
    covered = {check.limit for finding in findings for check in finding.checks}
    failures = [not_measured(name) for name in limits if name not in covered]
    # The reader is to see why a limit is met, even if only a detail covers it.
    unanswered = set(limits) - {c.limit for f in findings if f.role != "detail" for c in f.checks}
    answers, failed = [], []
    for finding in findings:
        own = _failures(finding, limits)
        graded = _under_limits(finding, own, limits)
        failures += own
        failed += [graded] if own else []
        vouches = graded.grade == "good" and any(c.limit in unanswered for c in graded.checks)
        if graded.role != "detail" or graded.grade == "harm" or own or vouches:
            answers.append(graded)
    if not any(answer.topic == "usefulness" for answer in answers):
        answers.append(_UNMEASURED)
    answers.sort(key=lambda answer: (GRADES.index(answer.grade), answer.role != "answer"))
    has_original = any(figure.before for finding in findings for figure in finding.figures)
    grade, headline = _decision(answers, has_original)
    if limits:
        harms = [] if _is_trade_off(answers) else [a for a in answers if a.grade == "harm"]
        failures += [_unaccepted(a) for a in harms if not a.advisory and a not in failed]
        grade, headline = _gated(answers, failures, grade, headline)
    return Verdict(
        grade, headline, answers, list(dict.fromkeys(failures)), has_original, bool(limits)
    )


def _failures(finding: Finding, limits: Mapping[str, float]) -> list[Failure]:
    """Once a limit is missed, what else the rows cannot decide about it is beside the point."""
    found = (failure(c, limits[c.limit]) for c in finding.checks if c.limit in limits)
    failures = [each for each in found if each]
    missed = {each.limit for each in failures if each.kind == "missed"}
    return [each for each in failures if each.kind == "missed" or each.limit not in missed]


def _under_limits(
    finding: Finding, failures: list[Failure], limits: Mapping[str, float]
) -> Finding:
    """The user's own limit says what is a harm, in place of our default."""
    if any(each.kind == "missed" for each in failures):
        return replace(finding, grade="harm", cost=False)
    if failures:
        is_worse = finding.grade in ("harm", "warning")
        return finding if is_worse else replace(finding, grade="undecided")
    if not any(check.limit in limits and not check.set_aside for check in finding.checks):
        return finding
    if finding.grade == "harm":
        accepted = f"{finding.headline}, which is within your limit"
        role = "caveat" if finding.role == "detail" else finding.role
        return replace(finding, grade="warning", headline=accepted, role=role)
    if finding.grade == "undecided":
        summary = f"{finding.headline}, but enough to show that your limit is met."
        headline = "The figure is within your limit"
        return replace(
            finding, grade="good", headline=headline, summary=summary, detail=finding.summary
        )
    return finding


def _unaccepted(harm: Finding) -> Failure:
    accepting = sorted({c.limit for c in harm.checks if c.figure and not c.set_aside})
    way_out = f" To accept that, set {' or '.join(accepting)}." if accepting else ""
    return Failure("missed", None, f"{harm.short}{way_out}")


def _is_trade_off(answers: list[Finding]) -> bool:
    harms = [answer for answer in answers if answer.grade == "harm"]
    is_fairer = any(answer.gain and answer.topic == "gap" for answer in answers)
    return bool(harms) and all(harm.cost for harm in harms) and is_fairer


def _decision(answers: list[Finding], has_original: bool) -> tuple[Grade, str]:
    """The headline that the findings give by themselves."""
    if _is_trade_off(answers):
        trade_off = "A trade-off: fairer, but less useful. Use it only if that is worth the loss."
        return _qualified("warning", trade_off, _against_gain(answers), {"gap"}, "")
    if answers[0].grade == "harm":
        return "harm", f"Do not use this as it is. {answers[0].headline}."
    leading = [answer for answer in answers if answer.role == "answer"] or answers
    worst, gains = leading[0], {answer.topic for answer in leading if answer.gain}
    usefulness = {answer.grade for answer in leading if answer.topic == "usefulness"}
    if "undecided" in usefulness or (worst.grade == "undecided" and not gains):
        return "undecided", "Too few rows to decide. Do not rely on this yet."
    if not has_original and worst.grade == "warning":
        return "warning", f"{worst.headline}."
    if not has_original and is_only_on_usefulness(answers):
        return worst.grade, f"Only usefulness was measured. {worst.summary}"
    if not has_original:
        return _qualified(worst.grade, "Nothing was found on these rows.", answers, set())
    if not gains:
        return _qualified(
            "warning", "No clear gain over the original.", answers, {"gap", "leakage"}, ""
        )
    topic = "gap" if "gap" in gains else "leakage"
    gain = "Fairer" if topic == "gap" else "Less revealing"
    if "warning" in usefulness:
        costly = f"{gain}, but less useful."
        return _qualified("warning", costly, _against_gain(answers), {topic}, "")
    if "good" in usefulness:
        return _qualified("good", f"{gain}, and still as useful.", answers, {topic})
    return _qualified(
        "undecided", f"{gain}, but what that cost was not measured.", answers, {topic}
    )


def is_only_on_usefulness(answers: list[Finding]) -> bool:
    return all(answer.topic == "usefulness" for answer in answers)


def _against_gain(answers: list[Finding]) -> list[Finding]:
    """Where the headline states a cost already, who bears it adds less than a doubt on the gain."""
    return [a for a in answers if a.topic != "usefulness" and a.measure != "worse_off"]


def _qualified(
    grade: Grade, headline: str, answers: list[Finding], topics: set[str], link: str = "But "
) -> tuple[Grade, str]:
    """Adds the first caveat, or answer on `topics`, that does not bear the headline out."""
    for answer in answers:
        contradicts = answer.topic in topics and answer.grade == "warning" and not answer.gain
        if contradicts or (answer.role == "caveat" and answer.grade != "good"):
            text = answer.headline[0].lower() + answer.headline[1:] if link else answer.headline
            is_weakened = grade == "good" and answer.grade == "warning"
            return "warning" if is_weakened else grade, f"{headline} {link}{text}."
    return grade, headline


def _gated(
    answers: list[Finding], failures: list[Failure], grade: Grade, headline: str
) -> tuple[Grade, str]:
    """The headline under limits, given the `grade` and `headline` of the findings alone."""
    kinds = {each.kind for each in failures}
    missed = [each for each in failures if each.kind == "missed" and each.limit]
    if missed:
        return "harm", f"Do not use this as it is. It misses your {_flags(missed)}."
    if failures and grade == "harm":
        return grade, headline
    if leaning := [each for each in failures if each.leans]:
        measured = f"As measured it misses your {_flags(leaning)}"
        return "undecided", f"{measured}, though the rows cannot prove it. Do not rely on this."
    if "undecided" in kinds:
        return (
            "undecided",
            "Too few rows to show that your limits are met. Do not rely on this yet.",
        )
    if failures:
        return "undecided", "A limit could not be checked. Do not rely on this yet."
    if grade == "good":
        return "good", f"Your limits are met. {headline}"
    reservation = next((a for a in answers if a.grade in ("harm", "warning", "undecided")), None)
    return "good", "Your limits are met." + (f" {reservation.headline}." if reservation else "")


def _flags(failures: list[Failure]) -> str:
    names = sorted({each.limit for each in failures if each.limit})
    return " and ".join("--" + name.replace("_", "-") for name in names)
