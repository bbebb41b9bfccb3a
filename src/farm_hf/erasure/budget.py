"""Chooses the strongest setting that validation rows show to be within a budget: "auto"."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from ..auditing.estimates import Paired
from ..auditing.held_out import Transform
from ..errors import InputError, warn
from .job import Job
from .validation import LabelValidation, Validation, standard_error

STRENGTHS = (0.0, 0.25, 0.5, 0.75, 1.0, 2.0)
# The rank decides most of the loss, so a trial takes this share of a fit's steps.
TRIAL_EFFORT = 0.07
# How many standard errors worse than it was measured a score is taken to be: a bound that holds
# nine times in ten. Otherwise noise would often pick the best-looking of several trials.
_SCORE_ERRORS = 1.28


@dataclass(frozen=True)
class StrengthChoice:
    """What `strength="auto"` tried, scored on rows that are none of the report's."""

    metric: str
    original: float
    max_loss: float
    strengths: list[float]
    scores: list[float]
    chosen: float
    within_budget: bool
    lowest_scores: list[float] | None = None
    less_fair: list[float] | None = None


@dataclass(frozen=True)
class Trial:
    """One fit's `score`, and the `lowest` that its noise allows. It has to stay above `floor`.

    `predictions` are those of the kept label, if there is one.
    """

    metric: str
    original: float
    floor: float
    score: float
    lowest: float
    loses_a_class: bool
    predictions: np.ndarray | None

    @property
    def is_within_budget(self) -> bool:
        return self.lowest >= self.floor and not self.loses_a_class


@dataclass(frozen=True)
class Budget:
    """The share of its score that the kept `label` and each of the `others` may lose."""

    max_loss: float
    label: LabelValidation | None
    others: Sequence[Validation]

    def __post_init__(self) -> None:
        if not (isinstance(self.max_loss, Real) and 0 <= self.max_loss <= 1):
            raise InputError(
                f"max_loss is {self.max_loss!r}; pass a share from 0 to 1, such as 0.02."
            )

    def without_scored_rows(self, job: Job) -> Job:
        weights = job.weights.copy()
        for validation in filter(None, (self.label, *self.others)):
            weights[validation.left_out] = 0
        return job.reweighted(weights)

    def trial(self, transform: Transform) -> Trial:
        """Score `transform`. Of several scores, the one that keeps the lowest share counts."""
        scores = [(each.metric, each.score(transform)) for each in self.others]
        predictions, loses_a_class = None, False
        if self.label:
            predictions = self.label.predict(transform)
            if self.label.is_scored:
                scores.append((self.label.train_task.metric, self.label.score(predictions)))
                loses_a_class = self.label.loses_a_class(predictions, self.max_loss)
        metric, table = scores[0][0], np.array([_with_lowest(score) for _, score in scores])
        if len(table) > 1:
            originals = table[:, :1]
            metric = "share_kept"
            table = 1 + (table - originals) / np.where(originals, abs(originals), 1)
        original, score, lowest = table.min(0).tolist()
        floor = original - self.max_loss * abs(original)
        return Trial(metric, original, floor, score, lowest, loses_a_class, predictions)

    def is_less_fair(self, trial: Trial, other: Trial) -> bool:
        if self.label is None or trial.predictions is None or other.predictions is None:
            return False
        return self.label.is_less_fair(trial.predictions, other.predictions)


def _with_lowest(score: Paired) -> tuple[float, float, float]:
    """The original score, the new one, and the new one less the allowance for its noise."""
    assert score.before and score.change
    lowest = score.after.value - _SCORE_ERRORS * standard_error(score.change)
    return score.before.value, score.after.value, lowest


def choose_strength(
    job: Job, fit: Callable[[Job, float], Transform], budget: Budget
) -> StrengthChoice:
    """Try short fits, and take the strongest that is affordable and as fair as the weaker ones."""
    job, trials = budget.without_scored_rows(job), dict[float, Trial]()

    def attempt(strength: float, effort: float) -> None:
        trials[strength] = budget.trial(fit(replace(job, effort=effort), strength))

    def is_affordable(strength: float) -> bool:
        """Whether it is within the budget, or clearly loses less than strength 0."""
        trial = trials[strength]
        beats_the_weakest = trial.lowest > trials[0].score and not trial.loses_a_class
        return trial.is_within_budget or beats_the_weakest

    def passes(strength: float) -> bool:
        weaker = [trials[each] for each in trials if each < strength]
        return is_affordable(strength) and not any(
            budget.is_less_fair(trials[strength], other) for other in weaker
        )

    for strength in STRENGTHS:
        attempt(strength, TRIAL_EFFORT)
        # One miss may be noise. After two in a row, stronger settings only lose more.
        if len(trials) > 2 and all(each.score < each.floor for each in list(trials.values())[-2:]):
            break

    # Longer fits move rows further and lose more, so the pick has to pass at full length too.
    # The small moves of weak settings settle sooner.
    chosen = 0.0
    for strength in sorted(set(trials) - {0}, reverse=True):
        if passes(strength):
            attempt(strength, min(1, strength))
            if passes(strength):
                chosen = strength
                break

    choice = StrengthChoice(
        trials[0].metric,
        trials[0].original,
        float(budget.max_loss),
        strengths=list(trials),
        scores=[trial.score for trial in trials.values()],
        chosen=chosen,
        within_budget=trials[chosen].is_within_budget,
        lowest_scores=[trial.lowest for trial in trials.values()],
        less_fair=[each for each in trials if each > chosen and is_affordable(each)],
    )
    if not choice.within_budget:
        warn(_why_not_within_budget(choice, trials))
    return choice


def _why_not_within_budget(choice: StrengthChoice, trials: dict[float, Trial]) -> str:
    trial = trials[choice.chosen]
    goal = f"the held-out {trial.metric} within {100 * choice.max_loss:g}% of {trial.original:.3f}"
    taken = f"so the weakest is taken, which scores {trial.score:.3f}"
    if choice.chosen:
        taken = (
            f"so {choice.chosen:g} is taken, which beats the weakest's {trials[0].score:.3f} with "
            f"{trial.score:.3f}"
        )
    if any(trials[each].is_within_budget for each in choice.less_fair or ()):
        return f"No strength keeps {goal} and is as fair as the weaker ones, {taken}."
    if trial.score < trial.floor:
        return f"No strength keeps {goal}, {taken}."
    if trial.loses_a_class:
        return f"No strength keeps {goal} and the recall of every class, {taken}."
    return (
        f"The validation rows are too few to show that a strength keeps {goal}, {taken} and may "
        f"be as low as {trial.lowest:.3f}. For more erasure, add rows or raise max_loss."
    )
