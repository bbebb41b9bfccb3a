"""Is each class still found? Accuracy hardly moves when a rare class is lost."""

from collections.abc import Iterator

import numpy as np

from ...data.attributes import Attribute
from ...report.wording import in_points, rate
from ..evidence import Evidence
from ..figures import Estimate
from ..findings import Check, Figure, Finding, Sample
from ..statistics.counting import GroupRates, by_class, true_positives
from .task_score import USUAL_BUDGET

# A fairer model moves errors from class to class, so one class may lose this much beyond a budget.
_ALLOWANCE = 0.1
_FALSE_ALARMS = 0.04


def measure(evidence: Evidence) -> Iterator[Finding]:
    if evidence.decided is None:
        return
    data, task = evidence.decided
    if task.gaps != "rates" or task.labels is None or len(task.predictions) < 2:
        return
    everyone = Attribute("everyone", ("all",), np.zeros(len(data), dtype=int))
    rates = GroupRates(true_positives(by_class(task)), everyone, data)
    assert rates.before is not None
    sizes, after, before = rates.after.rows[0], rates.after.rate[0], rates.before.rate[0]
    if not sizes.any():
        return
    fall, low, high = (table[0] for table in rates.worsening(_FALSE_ALARMS))
    ruined = (fall > before / 2) & (low > before / 4)
    clear = (low > 0) & (fall > USUAL_BUDGET + _ALLOWANCE)
    worst = int(np.nanargmax(low + 2 * ruined + clear))
    judged = sizes >= max(1, evidence.settings.min_group)
    least_sure = int(np.where(judged, high, -np.inf).argmax()) if judged.any() else worst

    def lost(j: int) -> Estimate:
        return Estimate(float(fall[j]), (float(low[j]), float(high[j])))

    checks = [
        Check(
            "max_loss",
            f"The recall lost by class {task.classes[j]}",
            lost(j),
            [Sample(f"rows of class {task.classes[j]}", int(sizes[j]), abs(float(fall[j])))],
            allowance=0.0 if ruined[j] else _ALLOWANCE,
            set_aside=not judged[j],
            can_set_aside=True,
        )
        for j in {worst, least_sure}
    ]
    name, is_harm = task.classes[worst], bool(ruined[worst] or clear[worst])
    change = f": a loss of {in_points(lost(worst))}" if fall[worst] > 0 else ""
    figure = rates.figure(0, worst)
    assert figure is not None
    yield Finding(
        "recall",
        "usefulness",
        "harm" if is_harm else "good",
        f"The model finds fewer rows of class {name}" if is_harm else "No class clearly lost much",
        f"It finds {rate(after[worst])} of the {sizes[worst]:,} rows of class {name}, against "
        f"{rate(before[worst])} before{change}.",
        figures=[Figure(f"Recall of class {name}", figure.after, figure.before)],
        checks=checks,
        role="detail",
        cost=not ruined[worst],
    )
