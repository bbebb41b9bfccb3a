"""Each measure takes the evidence and returns findings. They are listed by name in `MEASURES`.

A measure may also return `Details` for the report's raw figures, and pass notices to `warn`.
"""

from collections.abc import Callable, Iterable

from ...decisions import controls, target
from ...language import measures as language
from ...rewards import measures as rewards
from ...search import measures as search
from ...terms import agreement
from ...terms import measures as terms
from ..evidence import Evidence
from ..findings import Details, Finding
from . import (
    auc,
    bound,
    by_group,
    false_positives,
    gaps,
    geometry,
    groups,
    impact,
    leakage,
    left_out,
    matching,
    recall,
    skill,
    task_score,
    trees,
    twins,
    unanswered,
    worse_off,
)

Measure = Callable[[Evidence], Iterable[Finding | Details]]

# Findings of one grade are shown in this order, and the first question among them heads the page.
MEASURES: dict[str, Measure] = {
    "groups": groups.measure,
    "skill": skill.measure,
    "unanswered": unanswered.measure,
    "left_out": left_out.measure,
    "target": target.measure,
    "gaps": gaps.measure,
    "rewards": rewards.measure,
    "terms": terms.measure,
    "agreement": agreement.measure,
    "task_score": task_score.measure,
    "recall": recall.measure,
    "worse_off": worse_off.measure,
    "controls": controls.measure,
    "trees": trees.measure,
    "by_group": by_group.measure,
    "false_positives": false_positives.measure,
    "impact": impact.measure,
    "auc": auc.measure,
    "search": search.measure,
    "twins": twins.measure,
    "leakage": leakage.measure,
    "bound": bound.measure,
    "matching": matching.measure,
    "geometry": geometry.measure,
    "language": language.measure,
}
