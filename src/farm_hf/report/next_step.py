"""What to do about a verdict, which depends on how the model was made."""

from dataclasses import dataclass, replace
from typing import Literal

from ..auditing.findings import Finding
from .verdict import Verdict, is_only_on_usefulness

_USUAL_LIMITS = {"terms": "--max-flips", "gaps": "--max-gap"}
_NOT_OF_A_GAP = ("skill", "unanswered", "left_out")
_SOLVE_AGAIN = "solve a new rule on rows like these, starting from the model without one."
_MORE_TEST_ROWS = "audit more rows; --test FILE takes held-out rows of your own."
_CONSTRAIN = (
    "To get a classifier that meets a stated gap, run `farm-hf constrain` on the same file."
)


@dataclass(frozen=True)
class Subject:
    """What was audited, as far as the next step depends on it.

    `label` names the task's column, and `kept` says that an eraser kept it. `gentler` is the
    option that would erase less, if there is one, and `by_budget` that `auto` chose the strength.
    `firmer` is what to do to hide more, where there is no strength to raise.
    """

    kind: Literal["given", "eraser", "trained", "constrained", "repaired", "reward"] = "given"
    label: str | None = None
    kept: bool = False
    can_keep: bool = True
    gentler: str | None = "--strength auto"
    by_budget: bool = False
    firmer: str | None = None

    def as_codebook(self) -> "Subject":
        gentler = "more --codes or, if you need no bound, --method weave"
        return replace(self, gentler=gentler, firmer="take fewer --codes, or fit on more rows")


def next_step(verdict: Verdict, subject: Subject) -> str:
    """An eraser that kept a label is one step short of the classifier that its user wants."""
    if subject.kind == "reward":
        return _for_reward_model(verdict)
    figures = {figure.name for answer in verdict.answers for figure in answer.figures}
    step = _step(verdict, subject)
    is_one_short = subject.kind == "eraser" and subject.kept and "widest_gap" in figures
    return f"{step} {_CONSTRAIN}" if is_one_short and "farm-hf constrain" not in step else step


def _step(verdict: Verdict, subject: Subject) -> str:
    graded = {(answer.topic, answer.grade) for answer in verdict.answers}
    measures = {answer.measure for answer in verdict.answers}
    if verdict.answers[0].grade == "harm":
        return _after_harm(verdict, subject, measures)
    if verdict.failures and all(each.kind == "unmeasured" for each in verdict.failures):
        return "supply what the failed limit needs, or leave that limit out."
    if any(each.leans for each in verdict.failures):
        return "treat the limit as missed, or audit more rows to be sure."
    if "terms" in measures and (verdict.failures or _is_open(verdict)):
        return "audit more texts, and raise --sentences."
    if verdict.failures or ("usefulness", "undecided") in graded or _is_open(verdict):
        return "audit more rows." if subject.kind == "given" else _MORE_TEST_ROWS
    if not verdict.has_original:
        if is_only_on_usefulness(verdict.answers):
            return "to see how the groups fare, name their column with --protected."
        if subject.kind == "trained":
            return "pass --baseline (baseline= in Python), to see what training this way changed."
        if subject.kind == "constrained":
            is_missed = any((a.measure, a.grade) == ("target", "warning") for a in verdict.answers)
            return _SOLVE_AGAIN if is_missed else "audit again when the data change."
        warnings = [answer for answer in verdict.answers if answer.grade == "warning"]
        if any(answer.measure not in _NOT_OF_A_GAP for answer in warnings):
            return _first_repair(measures)
        if warnings:
            return "look into the warning above before you rely on this model."
    elif ("usefulness", "unmeasured") in graded and ("usefulness", "good") not in graded:
        return "measure your own job, with --keep COLUMN for a classifier or --queries for search."
    elif subject.kind != "given" and _wants_more(verdict):
        return _stronger(subject, "task_score" in measures)
    limit = next(
        (flag for name, flag in _USUAL_LIMITS.items() if name in measures), "--max-leakage"
    )
    step = f"to hold later builds to this result, pass {limit} and --max-loss."
    if verdict.has_limits:
        step = "keep these limits in your build, and audit again when the model or the data change."
    if ("leakage", "warning") in graded:
        dial = "--lambda" if subject.kind == "trained" else "--strength"
        step += f" If the attribute also has to be hidden, {subject.firmer or f'raise {dial}'}."
    return step


def _for_reward_model(verdict: Verdict) -> str:
    """It has no command, so its steps name the arguments of Python."""
    worst = verdict.answers[0]
    if worst.grade == "harm" and worst.measure == "skill":
        return "train for longer or lower farm_lambda, and check which answers are the chosen."
    if worst.grade == "harm" and worst.topic == "usefulness":
        return "lower farm_lambda, or accept the cost with max_loss."
    if worst.grade != "harm" and any(answer.grade == "undecided" for answer in verdict.answers):
        return "audit more pairs."
    if not verdict.has_original:
        return "pass baseline=, a model trained with farm_lambda=0, to see what changed."
    if any(a.topic == "gap" and a.grade in ("harm", "warning") for a in verdict.answers):
        return "to narrow the gap further, raise farm_lambda, and watch the pair accuracy."
    return "hold later builds to this with report.failures(max_reward_gap=..., max_loss=...)."


def _is_open(verdict: Verdict) -> bool:
    return verdict.grade == "undecided" and not any(answer.gain for answer in verdict.answers)


def _wants_more(verdict: Verdict) -> bool:
    leading = [answer for answer in verdict.answers if answer.role == "answer"]
    gap_stays = any((answer.topic, answer.grade) == ("gap", "warning") for answer in leading)
    return gap_stays or not any(answer.gain for answer in leading)


def _first_repair(measures: set[str]) -> str:
    if "terms" in measures:
        return (
            "unless your task needs to see these terms, remove their effect with `farm-hf repair`."
        )
    if "search" in measures:
        return "erase it with `farm-hf erase --queries FILE`, which keeps what your search needs."
    if "gaps" in measures:
        return "narrow the gap with `farm-hf train` or, without fine-tuning, `farm-hf constrain`."
    return "erase it with `farm-hf erase`. Add --keep COLUMN or --queries FILE to protect your job."


def _keep(subject: Subject) -> str:
    method = "" if subject.can_keep else " --method weave"
    return f"--keep {subject.label or 'COLUMN'}{method} (keep= in Python)"


def _stronger(subject: Subject, has_task: bool) -> str:
    if subject.kind == "trained":
        return "raise --lambda, and watch the accuracy."
    if subject.kind == "repaired":
        return "repair again with more --steps, and with the terms and texts that move the answers."
    if subject.kind == "constrained":
        return (
            "lower --target-gap, choose the --criterion that covers the gap, or pass more rows. "
            "If you can fine-tune, `farm-hf train --target-gap` goes further."
        )
    if has_task and not subject.kept:
        return f"pass {_keep(subject)}, to make the groups alike within each label."
    dial = "--max-loss" if subject.by_budget else "--strength"
    firmer = subject.firmer or f"allow more erasure with a higher {dial}"
    return f"{firmer}, or fine-tune with `farm-hf train`."


def _has_cost(verdict: Verdict) -> bool:
    return any(answer.grade == "harm" and answer.cost for answer in verdict.answers)


def _widened(harm: Finding) -> bool:
    """More of a treatment that widened a gap is no cure for it."""
    if harm.topic != "gap" or not harm.figures:
        return False
    gap = harm.figures[0]
    return gap.before is not None and gap.after.low > gap.before.value


def _after_harm(verdict: Verdict, subject: Subject, measures: set[str]) -> str:
    harm = verdict.answers[0]
    if harm.measure == "unanswered":
        return "give every row a prediction, and audit again."
    if subject.kind == "given":
        if harm.measure == "skill":
            return "repair the model first, and check --threshold and --positive."
        return (
            "keep the original model for now." if verdict.has_original else _first_repair(measures)
        )
    if subject.kind == "repaired":
        if harm.topic == "usefulness":
            return "keep the original for now, and repair with more of your texts or fewer lists."
        return _stronger(subject, has_task=False)
    if subject.kind == "constrained":
        if harm.measure == "skill":
            return "check that the labels mean the same as the model's classes."
        if harm.topic == "usefulness":
            return "accept the cost with --max-loss, raise --target-gap, or use `farm-hf train`."
        return _stronger(subject, has_task=True)
    if harm.topic == "leakage" and subject.kind == "eraser" and not _has_cost(verdict):
        return f"name every attribute with --protected, and {subject.firmer or 'raise --strength'}."
    if harm.topic != "usefulness" and not (_has_cost(verdict) or _widened(harm)):
        return _stronger(subject, "task_score" in measures)
    if subject.kind == "trained":
        return "lower --lambda, or train for more --epochs."
    if "task_score" in measures and not subject.kept:
        return f"erase again with {_keep(subject)}, which erases only within each label."
    if subject.gentler:
        return f"erase more gently, with {subject.gentler}."
    other = "fine-tune with `farm-hf train`" if subject.kept else "fit on more rows"
    return f"this is the gentlest eraser. Accept its cost with --max-loss, or {other}."
