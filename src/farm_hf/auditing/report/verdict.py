"""The findings in plain words: three questions, worst news first, and what to do next."""

from typing import TYPE_CHECKING

from . import on_gaps, on_leakage, on_usefulness
from .wording import GRADES, Answer, Grade, probe_title

if TYPE_CHECKING:
    from .report import AuditReport

__all__ = ["LIMITS", "answers", "decision", "next_step", "probe_title"]

LIMITS = (
    "A probe at chance is no proof of fairness or privacy. A stronger probe, or one with more "
    "rows, may find what these missed, and so may someone who holds the model itself.",
    "No probe looks at the last bits of a float, at a pattern in many coordinates at once such as "
    "their parity, or at several rows of one person together.",
    "The figures hold for rows like those audited, and for the attributes and groups named here.",
    "Erasing an attribute also removes whatever in a task depends on it. Equal rates between "
    "groups are one notion of fairness among several that conflict.",
    "Intervals cover the choice of test rows or queries, and not another fit or seed. Rows count "
    "as independent unless they are equal or were marked as sharing an author.",
)


def answers(report: "AuditReport") -> list[Answer]:
    found = [each for part in (on_usefulness, on_gaps, on_leakage) for each in part.answers(report)]
    return sorted(found, key=lambda answer: GRADES.index(answer.grade))


def _compared(report: "AuditReport") -> bool:
    """Whether there is an original."""
    figures = (
        []
        if report.search is None
        else [*report.search.relevance.values(), *(e.skew for e in report.search.exposure.values())]
    )
    return bool(report.twins or any(f.before for f in [*report.attributes.values(), *figures]))  # type: ignore[attr-defined]


def decision(report: "AuditReport") -> tuple[Grade, str]:
    """The one line at the top of the page."""
    found = answers(report)
    harmed = {answer.topic for answer in found if answer.grade == "harm"}
    gains = {answer.topic for answer in found if answer.gain}
    useful = {answer.grade for answer in found if answer.topic == "usefulness"}
    if harmed == {"usefulness"} and "gap" in gains and not report.usefulness.constant_prediction:
        return (
            "warning",
            "A trade-off: fairer, but less useful. Use it only if that is worth the loss.",
        )
    if harmed:
        return "harm", "Do not use this as it is: it does harm."
    if "open" in useful or (not gains and found[0].grade == "open"):
        return "open", "Too few rows to decide. Do not rely on this yet."
    if not _compared(report):
        if found[0].grade == "warning":
            return "warning", "The attribute shows in what was audited."
        return found[0].grade, "Nothing was found on these rows."
    if not gains:
        return "warning", "No clear gain over the original."
    gain = "Fairer" if "gap" in gains else "Less revealing"
    if "good" in useful:
        return "good", f"{gain}, and still as useful."
    return "open", f"{gain}, but what that cost was not measured."


def next_step(report: "AuditReport") -> str:
    found, setup = answers(report), report.setup
    graded = {(answer.topic, answer.grade) for answer in found}
    trained = "protected_layer" in setup
    if found[0].grade == "harm":
        return _after_harm(report, trained)
    if decision(report)[1].startswith("Too few"):
        return (
            "audit more rows, a few thousand if you can; --test FILE takes held-out rows of your "
            "own."
        )
    if not _compared(report):
        if trained:
            return "pass --baseline (baseline= in Python), to see what training this way changed."
        if found[0].grade == "warning":
            job = (
                "--queries FILE"
                if report.search
                else "--keep COLUMN"
                if report.usefulness.task_after
                else "--strength auto"
            )
            return f"erase it with `farm-hf erase {job}`, which keeps what your job needs."
    elif ("usefulness", "unmeasured") in graded and ("usefulness", "good") not in graded:
        return (
            "measure your own job: pass --keep COLUMN for a classifier, or --queries FILE for "
            "search."
        )
    elif ("gap", "warning") in graded or not any(answer.gain for answer in found):
        if trained:
            return "raise --lambda, and watch the accuracy."
        if report.usefulness.task_after and not setup.get("keep"):
            return (
                f"pass --keep {setup.get('label', 'COLUMN')} (keep= in Python), to make the "
                "groups alike within each label."
            )
        return (
            "allow more erasure with "
            f"{'a higher --max-loss' if report.choice else 'a higher --strength'}, or fine-tune "
            "with `farm-hf train`."
        )
    limits = (
        "--max-gap and --max-loss"
        if any(f.after.fairness for f in report.attributes.values())
        else "--max-leakage and --max-loss"
    )
    step = f"to hold later builds to this result, pass {limits}."
    if ("leakage", "warning") in graded:
        step += (
            " If the attribute also has to be hidden, raise "
            f"{'--lambda' if trained else '--strength'}."
        )
    return step


def _after_harm(report: "AuditReport", trained: bool) -> str:
    setup, choice = report.setup, report.choice
    if trained:
        return "lower --lambda, or train for more --epochs."
    if not _compared(report):
        return "repair the model first, and check --threshold; a constant answer cannot be judged."
    if report.usefulness.task_after and not setup.get("keep"):
        weave = "" if setup.get("method") not in ("paper", "twins") else " --method weave"
        return (
            f"erase again with --keep {setup.get('label', 'COLUMN')}{weave} (keep= in "
            "Python), which "
            "makes the groups alike only within each label."
        )
    if choice and choice.chosen:
        return f"erase more gently, with --max-loss {choice.max_loss / 2:g} or --strength 0."
    if choice or setup.get("strength") == 0 or setup.get("method") in ("linear", "twins"):
        other = "fine-tune with `farm-hf train`" if setup.get("keep") else "fit on more rows"
        return f"this is the gentlest eraser. Accept its cost with --max-loss, or {other}."
    queries = (
        " and your own --queries FILE --qrels FILE"
        if report.search and report.search.own_queries and not setup.get("keep")
        else ""
    )
    return f"erase again with --strength auto{queries}, which stays within --max-loss."
