"""For the measures that still word their own findings."""

from ..auditing.estimates import Estimate, Paired, Sample
from ..auditing.statistics.sample_size import more_rows
from .findings import Check, Figure, Finding, Grade
from .wording import capitalised, number, sentences, with_interval

USUAL_BUDGET, _MARGIN = 0.02, 0.03


def score_finding(
    measure: str, subject: str, score: Figure, sample: Sample, budget: float = USUAL_BUDGET
) -> Finding:
    """For any score of the user's job in which more is better."""
    label, form = score.label[0].lower() + score.label[1:], score.form
    beside = f"{capitalised(score.beside)}." if score.beside else ""
    if not (score.before and score.change):
        reason = "there is no original to compare with"
        return Finding(
            measure,
            "usefulness",
            "unmeasured",
            f"{subject} has no original to compare with",
            sentences(f"The {label} is {with_interval(score.after, form)}.", beside),
            figures=[score],
            checks=[Check("max_loss", f"The share of {label} lost", None, reason=reason)],
        )
    lost = Paired(score.after, score.before, score.change).share_lost
    grade, headline = _judged(subject, lost, budget)
    summary = (
        f"The {label} is {number(score.after.value, form)}, against "
        f"{number(score.before.value, form)} before."
    )
    needed = more_rows([sample], lost.high - lost.value, abs(budget + _MARGIN - lost.value))
    low, high = (number(end, form, signed=True) for end in score.change.interval)
    return Finding(
        measure,
        "usefulness",
        grade,
        headline,
        sentences(summary, needed if grade == "undecided" else beside),
        f"The change lies between {low} and {high}.",
        figures=[score],
        checks=[Check("max_loss", f"The share of {label} lost", lost, [sample])],
        cost=True,
    )


def _judged(subject: str, lost: Estimate, budget: float) -> tuple[Grade, str]:
    if lost.value > budget and lost.low > 0:
        return "harm", f"{subject} fell by {lost.value:.0%}"
    if lost.high > budget + _MARGIN:
        return "undecided", f"There are too few rows to tell whether {subject.lower()} held"
    if lost.low > 0:
        return "good", f"{subject} held, but for a loss of {lost.value:.1%}"
    return "good", f"{subject} held"
