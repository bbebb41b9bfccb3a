"""One judgement of a list of findings, from which both the headline and the exit code come."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from . import limits as limit_rules
from .decision import decide, decide_under_limits, is_trade_off
from .findings import GRADES, Finding, Grade
from .limits import Failure, failure, not_measured
from .wording import Words

WORDS = Words("report/words/verdict.jinja")
_BOXES = 4


@dataclass(frozen=True)
class Verdict:
    """The `findings` as graded under the limits, and what they come to.

    `answers` are those that matter, worst news first. With limits, `grade` is "good" exactly if
    there are no `failures`.
    """

    case: str
    grade: Grade
    question: str
    headline: str
    findings: list[Finding]
    answers: list[Finding]
    failures: list[Failure]
    has_original: bool
    has_limits: bool

    @property
    def first_answers(self) -> list[Finding]:
        """The answers for the first screen, without any sentence that was said above them."""
        said, answers = set(_sentences(self.headline)), []
        for answer in self._first:
            new = [each for each in _sentences(answer.summary) if each not in said]
            answers.append(replace(answer, summary=" ".join(new)))
            said.update(new)
        return answers

    @property
    def details(self) -> list[Finding]:
        """The findings that are not on the first screen."""
        first = self._first
        return [each for each in self.findings if not any(each is shown for shown in first)]

    @property
    def further_harms(self) -> list[Finding]:
        """The harms for which the first screen has no room."""
        return [each for each in self.details if each.grade == "harm"]

    def cites(self, answer: Finding) -> bool:
        """Whether the headline has said the answer's own already."""
        return f"{answer.headline[1:]}." in self.headline

    @property
    def _first(self) -> list[Finding]:
        """The worst answers, of which one is always on usefulness."""
        first = self.answers[:_BOXES]
        if not any(answer.topic == "usefulness" for answer in first):
            first[-1] = next(answer for answer in self.answers if answer.topic == "usefulness")
        return first


def _sentences(text: str) -> list[str]:
    return re.split(r"(?<=\.) ", text)


def judge(findings: Sequence[Finding], limits: Mapping[str, float]) -> Verdict:
    """Judge findings. A limit not shown to be met fails, as does a harm that none accepts."""
    covered = {check.limit for finding in findings for check in finding.checks}
    by_finding = _failures(findings, limits)
    failures = [not_measured(name) for name in limits if name not in covered]
    failures += [each for own in by_finding for each in own]
    # The reader is to see why a limit is met, even if only a detail covers it.
    unanswered = set(limits) - {c.limit for f in findings if f.role != "detail" for c in f.checks}
    unmet = {each.limit for each in failures}
    regraded = [
        _under_limits(finding, own, limits, unmet)
        for finding, own in zip(_without_empty_praise(findings), by_finding, strict=True)
    ]
    answers, failed = [], []
    for graded, own in zip(regraded, by_finding, strict=True):
        failed += [graded] if own else []
        vouches = graded.grade == "good" and any(c.limit in unanswered for c in graded.checks)
        if graded.role != "detail" or graded.grade == "harm" or own or vouches:
            answers.append(graded)
    if not any(answer.topic == "usefulness" for answer in answers):
        answers.append(_no_usefulness(findings))
    answers.sort(key=lambda answer: (GRADES.index(answer.grade), answer.role != "answer"))
    has_original = any(figure.before for finding in findings for figure in finding.figures)
    decision = decide(answers, has_original)
    headline = WORDS.say("headline", decision, _claims(answers))
    if limits:
        harms = [] if is_trade_off(answers) else [a for a in answers if a.grade == "harm"]
        failures += [_unaccepted(a) for a in harms if not a.advisory and a not in failed]
        decision = decide_under_limits(answers, failures, decision)
        headline = WORDS.say("gated_headline", decision, failures, headline)
    questions = (each.question for each in findings if each.question and each.role == "answer")
    return Verdict(
        decision.case,
        decision.grade,
        next(questions, None) or WORDS.say("usual_question"),
        headline,
        regraded,
        answers,
        list(dict.fromkeys(failures)),
        has_original,
        has_limits=bool(limits),
    )


def _failures(findings: Sequence[Finding], limits: Mapping[str, float]) -> list[list[Failure]]:
    """Each finding's failures, without those that are beside the point.

    Once a finding misses a limit, what else it cannot decide does not matter. Once any finding
    fails a limit, neither does the worst case for the data that were left out.
    """
    found = []
    for finding in findings:
        own = [failure(c, limits[c.limit]) for c in finding.checks if c.limit in limits]
        missed = {each.limit for each in own if each and each.kind == "missed"}
        found.append([f for f in own if f and (f.kind == "missed" or f.limit not in missed)])
    failed = {each.limit for own in found for each in own if each.kind != "left_out"}
    return [[f for f in own if f.kind != "left_out" or f.limit not in failed] for own in found]


def _without_empty_praise(findings: Sequence[Finding]) -> Sequence[Finding]:
    """Usefulness that held is no good news if the model does not do the task."""
    if not any((each.measure, each.grade) == ("skill", "harm") for each in findings):
        return findings

    def regraded(held: Finding) -> Finding:
        headline = held.headline if held.role == "detail" else WORDS.say("nothing_to_lose")
        return replace(held, grade="unmeasured", headline=headline)

    return [regraded(f) if (f.topic, f.grade) == ("usefulness", "good") else f for f in findings]


def _under_limits(
    finding: Finding, failures: list[Failure], limits: Mapping[str, float], unmet: set[str | None]
) -> Finding:
    """Grade a finding again, since the user's own limit says what is a harm.

    `failures` are the finding's own, and `unmet` are the limits that any finding fails.
    """
    if any(each.kind == "missed" for each in failures):
        return replace(finding, grade="harm", cost=False)
    if failures:
        is_worse = finding.grade in ("harm", "warning")
        return finding if is_worse else replace(finding, grade="undecided")
    if not any(c.limit in limits and not (c.set_aside or c.missing) for c in finding.checks):
        return finding
    if finding.grade == "harm":
        role = "caveat" if finding.role == "detail" else finding.role
        return replace(finding, grade="warning", headline=WORDS.say("accepted", finding), role=role)
    if finding.grade == "undecided" and not any(c.limit in unmet for c in finding.checks):
        headline, summary = WORDS.say("within_limit"), WORDS.say("enough_rows", finding)
        return replace(
            finding, grade="good", headline=headline, summary=summary, detail=finding.summary
        )
    return finding


def _no_usefulness(findings: Sequence[Finding]) -> Finding:
    """Say that no task was scored, and what is known all the same, such as the neighbours kept."""
    known = [f for f in findings if (f.topic, f.grade) == ("usefulness", "unmeasured")]
    summary = WORDS.say("usefulness_needs", known[:1])
    return Finding("verdict", "usefulness", "unmeasured", WORDS.say("no_usefulness"), summary)


def _claims(answers: list[Finding]) -> dict[str, str]:
    """By topic, the claim of the first answer that is a gain, or that has one on usefulness."""
    claiming = (a for a in reversed(answers) if a.gain or (a.topic == "usefulness" and a.claim))
    return {answer.topic: answer.claim for answer in claiming}


def _unaccepted(harm: Finding) -> Failure:
    accepting = sorted({c.limit for c in harm.checks if c.figure and not c.set_aside})
    return Failure("missed", None, limit_rules.WORDS.say("unaccepted", harm, accepting))
