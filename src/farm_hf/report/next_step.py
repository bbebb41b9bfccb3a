"""What to do about a verdict. The verdict picks the situation, and the job may word the step."""

from collections.abc import Mapping

from .decision import had_no_gap, is_only_on_usefulness
from .findings import Finding
from .verdict import Verdict
from .wording import Words

_ADVICE = Words("report/words/advice.jinja")


def next_step(verdict: Verdict, advice: Mapping[str, str]) -> str:
    """Word the next step with the job's `advice`, or else with the usual one."""
    worst = verdict.answers[0]
    if worst.grade == "harm" and worst.remedy:
        return worst.remedy
    checks = (check for answer in verdict.answers for check in answer.checks)
    limit = next((check.limit for check in checks if check.limit != "max_loss"), None)
    usual = _ADVICE.sentences(limit=limit, has_original=verdict.has_original)
    names = ["always", *situations(verdict)]  # a report of an earlier format has only one step
    step = next(steps[name] for steps in (advice, usual) for name in names if name in steps)
    graded = {(answer.topic, answer.grade) for answer in verdict.answers}
    is_done = step in (usual["hold"], usual["keep_limits"])
    additions = {
        "also_hide": is_done and ("leakage", "warning") in graded,
        "also_on_gaps": any(answer.measure == "gaps" for answer in verdict.answers),
    }
    added = [advice[name] for name, applies in additions.items() if applies and name in advice]
    return " ".join([step, *added])


def situations(verdict: Verdict) -> list[str]:
    """Name the verdict's situation, from the most specific name to the most general."""
    answers, failures = verdict.answers, verdict.failures
    graded = {(answer.topic, answer.grade) for answer in answers}
    kinds = {each.kind for each in failures}
    if answers[0].grade == "harm":
        return _after_harm(verdict)
    if kinds == {"unmeasured"}:
        return ["unmeasured_limit"]
    if any(each.leans for each in failures):
        return ["leaning_limit"]
    if failures and "undecided" not in kinds and "left_out" in kinds:
        return ["left_out"]
    is_open = verdict.grade == "undecided" and not any(answer.gain for answer in answers)
    if failures or is_open or ("usefulness", "undecided") in graded:
        return ["more_rows"]
    done = "keep_limits" if verdict.has_limits else "hold"
    if not verdict.has_original:
        if is_only_on_usefulness(answers):
            return ["no_groups"]
        warnings = [answer for answer in answers if answer.grade == "warning"]
        if not warnings:
            return ["no_original", done]
        causes = [a for a in warnings if a.topic != "usefulness" and a.measure != "omissions"]
        if not causes:
            return ["no_original", "warning"]
        return [f"{causes[0].measure}_warning", "no_original", *_repair(answers)]
    if ("usefulness", "unmeasured") in graded and ("usefulness", "good") not in graded:
        return ["no_usefulness"]
    if not _wants_more(answers):
        return [done]
    return ["no_gap", "stronger"] if had_no_gap(answers) else ["stronger", done]


def _after_harm(verdict: Verdict) -> list[str]:
    harm = verdict.answers[0]
    has_cost = any(answer.grade == "harm" and answer.cost for answer in verdict.answers)
    if harm.measure == "skill":
        return ["no_skill", "weaker"]
    if harm.topic == "usefulness" or has_cost:
        by_job = ["weaker"]
    elif _widened(harm):
        by_job = ["widened", "weaker"]
    else:
        by_job = ["leakage_grew", "stronger"] if harm.topic == "leakage" else ["stronger"]
    return [*by_job, *(["keep_original"] if verdict.has_original else _repair(verdict.answers))]


def _repair(answers: list[Finding]) -> list[str]:
    has_gaps = any(answer.measure == "gaps" for answer in answers)
    return ["repair", "narrow_gap" if has_gaps else "hide"]


def _wants_more(answers: list[Finding]) -> bool:
    leading = [answer for answer in answers if answer.role == "answer"]
    gap_stays = any((answer.topic, answer.grade) == ("gap", "warning") for answer in leading)
    return gap_stays or not any(answer.gain for answer in leading)


def _widened(harm: Finding) -> bool:
    """Whether a gap is clearly wider than before. More of the same treatment is no cure for it."""
    if harm.topic != "gap" or not harm.figures:
        return False
    gap = harm.figures[0]
    return gap.before is not None and gap.after.low > gap.before.value
