"""What a report's answers come to as a whole. `words/verdict.jinja` words each case."""

from dataclasses import dataclass

from .findings import Finding, Grade
from .limits import Failure


@dataclass(frozen=True)
class Decision:
    """The `case` and `grade` of a whole report, and the finding that its headline cites."""

    case: str
    grade: Grade
    cited: Finding | None = None


def is_trade_off(answers: list[Finding]) -> bool:
    harms = [answer for answer in answers if answer.grade == "harm"]
    is_fairer = any(answer.gain and answer.topic == "gap" for answer in answers)
    return bool(harms) and all(harm.cost for harm in harms) and is_fairer


def decide(answers: list[Finding], has_original: bool) -> Decision:
    """Decide by the findings alone."""
    if is_trade_off(answers):
        return _qualified("trade_off", "warning", _against_gain(answers), {"gap"})
    if answers[0].grade == "harm":
        return Decision("harm", "harm", answers[0])
    if saved := [answer for answer in answers if answer.case == "saved"]:
        return Decision("saved", "unmeasured", saved[0])
    leading = [answer for answer in answers if answer.role == "answer"] or answers
    worst, gains = leading[0], {answer.topic for answer in leading if answer.gain}
    usefulness = {answer.grade for answer in leading if answer.topic == "usefulness"}
    if "undecided" in usefulness or (worst.grade == "undecided" and not gains):
        return _qualified("undecided", "undecided", [a for a in answers if a.grade == "warning"])
    if not has_original:
        if answers[0].grade == "warning":
            return Decision("warning", "warning", answers[0])
        if is_only_on_usefulness(answers):
            return Decision("only_usefulness", worst.grade, worst)
        return _qualified("nothing_found", worst.grade, answers)
    if not gains and had_no_gap(answers):
        return _qualified("no_gap", "warning", answers)
    if not gains:
        return _qualified("no_gain", "warning", answers, {"gap", "leakage"})
    gain = "fairer" if "gap" in gains else "hides_more"
    # Where gaps were measured, the page's question is about them, whatever the gain is.
    topics = {"gap"} if "gap" in gains else {"gap", "leakage"}
    if "warning" in usefulness:
        return _qualified(f"{gain}_at_a_cost", "warning", _against_gain(answers), topics)
    if "good" in usefulness:
        return _qualified(gain, "good", answers, topics)
    return _qualified(f"{gain}_at_unknown_cost", "undecided", answers, topics)


def is_only_on_usefulness(answers: list[Finding]) -> bool:
    return all(answer.topic == "usefulness" for answer in answers)


def had_no_gap(answers: list[Finding]) -> bool:
    """Whether every answer on gaps says that the original had none."""
    cases = {each.case for each in answers if each.topic == "gap" and each.role == "answer"}
    return cases == {"no_gap_to_close"}


def _against_gain(answers: list[Finding]) -> list[Finding]:
    """Where the headline states a cost already, who bears it adds less than a doubt on the gain."""
    return [a for a in answers if a.topic != "usefulness" and a.measure != "worse_off"]


def _qualified(
    case: str, grade: Grade, answers: list[Finding], topics: set[str] | None = None
) -> Decision:
    """Cite the first caveat, or answer on `topics`, that does not bear the decision out."""
    for answer in answers:
        contradicts = answer.topic in (topics or ()) and answer.grade in ("warning", "undecided")
        if (contradicts and not answer.gain) or (
            answer.role == "caveat" and answer.grade != "good"
        ):
            is_weakened = grade == "good" and answer.grade == "warning"
            return Decision(case, "warning" if is_weakened else grade, answer)
    return Decision(case, grade)


def decide_under_limits(
    answers: list[Finding], failures: list[Failure], unlimited: Decision
) -> Decision:
    """Decide under limits, given the decision by the findings alone."""
    kinds = {each.kind for each in failures}
    if any(each.kind == "missed" and each.limit for each in failures):
        return Decision("missed", "harm")
    if failures and unlimited.grade == "harm":
        return unlimited
    if any(each.leans for each in failures):
        return Decision("leans", "undecided")
    for kind in ("undecided", "left_out"):
        if kind in kinds:
            return Decision(f"limit_{kind}", "undecided")
    if failures:
        return Decision("limit_unmeasured", "undecided")
    if unlimited.grade == "good":
        return Decision("met", "good")
    reservation = next((a for a in answers if a.grade in ("harm", "warning", "undecided")), None)
    return Decision("met_with_reservation", "good", reservation)
