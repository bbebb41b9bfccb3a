"""Would something simpler than a decision rule have done as well?"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..auditing.evidence import Evidence
from ..auditing.figures import Estimate
from ..auditing.findings import Figure, Finding
from ..auditing.measures.task_score import scored_rows
from ..auditing.statistics.bootstrap import Resampler, estimate
from ..data.tasks.data import Data
from ..report.wording import capitalised, listed, points
from .target import held_rates

_OURS = "this model"
# A control is called better only if it is ahead in accuracy by this much, at no wider a gap.
_NOTABLE_LEAD = 0.01


class _Scores(NamedTuple):
    accuracy: Estimate
    gap: Estimate


def measure(evidence: Evidence) -> Iterator[Finding]:
    if not evidence.controls or evidence.decided is None:
        return
    data, task = evidence.decided
    models = {_OURS: task.predictions[0], **evidence.controls}
    found = {name: _scores(data.answered(each), evidence) for name, each in models.items()}
    scores = {name: each for name, each in found.items() if each}
    if _OURS not in scores:
        return
    better = [name for name, each in scores.items() if _is_better(each, scores[_OURS])]
    results = [
        f"{each.accuracy.value:.1%} and {points(each.gap.value)} points for {name}"
        for name, each in scores.items()
    ]
    table = [
        Figure(label, figure, group=capitalised(name))
        for name, each in scores.items()
        for label, figure in (("Accuracy", each.accuracy), ("Widest gap", each.gap))
    ]
    yield Finding(
        "controls",
        "gap",
        "warning" if better else "good",
        f"On these rows, {listed(better)} did better than the rule"
        if better
        else "No simpler model was both as fair and clearly more accurate",
        f"The accuracy and the gap are {listed(results)}.",
        "Reweighting refits the last layer with weights that make label and group independent.",
        tables={"Beside simpler models": table},
        role="caveat",
    )


def _scores(data: Data, evidence: Evidence) -> _Scores | None:
    """The gap is that of the worst attribute."""
    contrasts = (held_rates(data, attribute, evidence).main for attribute in data.attributes)
    gaps = [contrast.estimate for contrast in contrasts if contrast]
    if not gaps:
        return None
    rows, task = scored_rows(data)
    right = np.column_stack([task.row_scores(task.predictions[0], rows.weights)])
    resampler = Resampler(rows.clusters, evidence.settings.seed, rows.weights)
    accuracy = estimate(resampler.means(right, are_shares=True)[:, 0, 0].clip(max=1))
    return _Scores(accuracy, max(gaps, key=lambda gap: gap.value))


def _is_better(control: _Scores, ours: _Scores) -> bool:
    is_ahead = control.accuracy.value > ours.accuracy.value + _NOTABLE_LEAD
    return is_ahead and control.gap.value <= ours.gap.value
