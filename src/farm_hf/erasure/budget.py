"""`strength="auto"`: the strongest setting whose held-out score stays within a budget."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from ..data.splits import hold_out, repeated_vectors, strata
from ..errors import InputError, warn
from .job import Job

Transform = Callable[[Any], np.ndarray]
Scoring = Callable[[Transform], float]


@dataclass(frozen=True)
class OwnScoring:
    """A scoring of ours. It names its metric and the rows that trials must leave out.

    Unlike a user's, it does not replace the kept label's score: both have to stay within budget.
    """

    score: Scoring
    metric: str
    left_out: np.ndarray

    def __call__(self, transform: Transform) -> float:
        return self.score(transform)


STRENGTHS = (0.0, 0.25, 0.5, 0.75, 1.0, 2.0)
# The rank decides most of the loss, so a trial takes few steps. The trials, one check at full
# length and the final fit together cost less than three fits.
_TRIAL_EFFORT = 0.07
_HELD_OUT, _MOST_SCORED, _FEWEST_SCORED = 0.3, 8_000, 40


def choose_strength(
    job: Job, fit: Callable[[Job, float], Transform], scoring: Scoring | None, max_loss: float
) -> dict[str, Any]:
    """The choice and the curve behind it, as `StrengthChoice` in a report has them."""
    if not (isinstance(max_loss, Real) and 0 <= max_loss <= 1):
        raise InputError(f"max_loss is {max_loss!r}; pass a share from 0 to 1, such as 0.02.")
    if scoring is None or (isinstance(scoring, OwnScoring) and job.task):
        scoring = (
            _both(_by_label(job), scoring) if isinstance(scoring, OwnScoring) else _by_label(job)
        )
    metric, weights = "score", job.weights.copy()
    if isinstance(scoring, OwnScoring):
        metric, weights[scoring.left_out] = scoring.metric, 0
    job = replace(job, weights=weights, effort=_TRIAL_EFFORT)

    def score(transform: Transform) -> float:
        value = scoring(transform)
        if not (
            isinstance(value, Real) or (np.ndim(value) == 0 and value is not None)
        ) or not np.isfinite(float(value)):
            raise InputError(f"scoring returned {value!r}; it must return one finite number.")
        return float(value)

    original, scores = score(np.asarray), list[float]()
    floor = original - max_loss * abs(original)
    for strength in STRENGTHS:
        scores.append(score(fit(job, strength)))
        # One miss may be noise. After two in a row, stronger settings only lose more.
        if len(scores) > 2 and max(scores[-2:]) < floor:
            break
    # Longer fits move rows further and lose more, so the pick has to pass at full length too.
    # Gentle moves settle sooner.
    if pick := max(
        (s for s, value in zip(STRENGTHS, scores, strict=False) if value >= floor), default=0
    ):
        scores[STRENGTHS.index(pick)] = score(fit(replace(job, effort=min(1, pick)), pick))
    within = [s for s, value in zip(STRENGTHS, scores, strict=False) if value >= floor]
    if not within:
        warn(
            f"No strength keeps the held-out {metric} within {100 * max_loss:g}% of "
            f"{original:.3f}, so the gentlest is taken, which scores {scores[0]:.3f}."
        )
    return {
        "metric": metric,
        "original": original,
        "max_loss": float(max_loss),
        "strengths": list(STRENGTHS[: len(scores)]),
        "scores": scores,
        "chosen": max(within, default=0.0),
        "within_budget": bool(within),
    }


def _both(first: OwnScoring, second: OwnScoring) -> OwnScoring:
    bases = [(each, each(np.asarray)) for each in (first, second)]

    def lowest(transform: Transform) -> float:
        return min(1 + (each(transform) - base) / (abs(base) or 1) for each, base in bases)

    return OwnScoring(lowest, "share_kept", np.union1d(first.left_out, second.left_out))


def _by_label(job: Job) -> OwnScoring:
    """A linear model's score for the kept label, on rows that the trials leave out."""
    if job.task is None:
        raise InputError(
            "strength='auto' has nothing to score by. Pass keep=labels to fit or scoring= to "
            "FaRMEraser; on the command line, --keep COLUMN or --queries FILE."
        )
    rng, labelled = job.rng(), np.flatnonzero(job.task.complete & (job.weights > 0))
    rows = np.sort(rng.permutation(labelled)[:_MOST_SCORED])
    if len(rows) < _FEWEST_SCORED:
        raise InputError(
            f"strength='auto' needs {_FEWEST_SCORED} rows with a label to keep, and there are "
            f"{len(rows)}. Label more rows, or pass a number as strength."
        )
    x, task = job.vectors.take(rows, job.vectors.dtype), job.task.take(rows)
    cells = strata([each.take(rows) for each in (*job.attributes, job.within)])
    # Most cells of a task with many labels are too small to be split by themselves.
    cells = np.where(np.bincount(cells)[cells] < 10, -1, cells)
    held = hold_out(cells, _HELD_OUT, rng, repeated_vectors(x))
    train, test = rng.permutation(np.flatnonzero(~held)), np.flatnonzero(held)

    def scoring(transform: Transform) -> float:
        scores = task.take(test).row_scores(task.predict(transform(x), train, test))
        return float(np.average(scores, weights=job.weights[rows[test]]))

    return OwnScoring(scoring, task.metric, rows[held])
