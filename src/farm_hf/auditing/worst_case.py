"""The worst that a figure could be, whatever the values of the rows that were left out.

These are Manski's bounds: nothing is assumed about why a value is missing.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..data.attributes import Attribute
from ..data.tasks import Task
from ..data.tasks.data import Data
from .estimates import Estimate
from .evidence import AuditSettings
from .limited_rates import limited_rates
from .statistics.cells import members_of
from .statistics.contrasts import Comparing, Ends, Pair
from .statistics.counting import GroupRates
from .statistics.tiers import Gap, Tiers

# Stands for a rate of 0 where its logarithm is needed.
_TINY = 1e-9


def widened(figure: Estimate, rows: int, omitted: int, span: float) -> Estimate:
    """Widen the interval of a mean over `rows` by as much as `omitted` more rows could move it."""
    reach = span * omitted / max(1, rows + omitted)
    return Estimate(figure.value, (figure.low - reach, figure.high + reach))


def with_worst_losses(data: Data, allowed: frozenset[str]) -> tuple[Data, int]:
    """Fill in missing labels and predictions so that the model loses most against its original.

    A missing label agrees with the original, a missing answer of the original is right, and one of
    the model is wrong. Also returns how many rows have neither a label nor the original's answer.
    """
    task = data.task
    assert task is not None and task.labels is not None
    after, before = task.predictions
    no_label, no_after, no_before = (~task.known(each) for each in (task.labels, after, before))
    is_excused = no_label & ("labels" in allowed)
    is_excused |= (no_after | no_before) & ("predictions" in allowed)
    is_open = ~task.complete & ~is_excused & (data.weights > 0)
    is_blank = is_open & no_label & no_before
    # Where both models give one answer, no label can make a loss of it.
    is_filled = is_open & ~is_blank & (after != before)
    labels = np.where(is_filled & no_label, before, task.labels)
    before = np.where(is_filled & no_before, labels, before)
    after = np.where(is_filled & no_after, task.wrong_answers(labels), after)
    filled = replace(task, labels=labels, predictions=(after, before), scores=())
    return replace(data, task=filled), int(is_blank.sum())


def worst_gap(
    limit: str, attribute: Attribute, data: Data, unseen: int, settings: AuditSettings
) -> Gap | None:
    """Find the two groups whose rates under `limit` could lie furthest apart.

    Rows without a group, a label or a prediction take the worst that they could have, unless the
    settings allow that omission. So do `unseen` more rows, of which nothing is known.
    """
    assert data.task is not None
    limited = limited_rates(_with_placeholders(data.task))[limit]
    rows = _PartialRows.of(attribute, data, not limited.is_ratio, settings.allow_missing)
    rates = GroupRates(limited.counting, attribute, replace(data, weights=rows.certain_weights))
    may_count = limited.counting.eligible | rows.no_label[:, None]
    hit, no_answer = limited.counting.hits[0], rows.no_prediction[:, None]
    members = members_of(attribute).T.astype(float)

    def open_weight(possible: np.ndarray) -> np.ndarray:
        """Sum the weight of the uncertain rows that could be in each cell."""
        is_open = rows.open_weights > 0
        weights = possible[is_open] * rows.open_weights[is_open, None]
        of_any_group = weights[~attribute.known[is_open]].sum(0) + unseen * data.weights.max()
        return members[:, is_open] @ weights + of_any_group

    cells = rates.after
    certain = members @ (limited.counting.eligible * rows.certain_weights[:, None])
    more_hits = open_weight(may_count & (hit | no_answer))
    more_misses = open_weight(may_count & (~hit | no_answer))
    ends = np.nan_to_num([cells.rate, *cells.wilson()])
    highest = 1 - (1 - ends) * certain / (certain + more_hits).clip(1e-300)
    lowest = ends * certain / (certain + more_misses).clip(1e-300)
    # A cell is set aside by the rows that are known to be of its group.
    own_rows = members @ (may_count & (rows.certain_weights + rows.open_weights > 0)[:, None])
    judged = (own_rows >= max(1, settings.min_group)) & cells.rows.any(0)
    pairs = _widest_pairs(highest.clip(_TINY), lowest.clip(_TINY), judged, limited.compare)
    worst = max(pairs, key=lambda pair: pair.estimate.high, default=None)
    return worst and Tiers(rates, min_group=0, alpha=0.05).gap(worst)


@dataclass(frozen=True)
class _PartialRows:
    """The rows of a rate: those that are certain, and those that lack something and still count."""

    no_label: np.ndarray
    no_prediction: np.ndarray
    certain_weights: np.ndarray
    open_weights: np.ndarray

    @classmethod
    def of(
        cls, attribute: Attribute, data: Data, needs_labels: bool, allowed: frozenset[str]
    ) -> "_PartialRows":
        task, nobody = data.task, np.zeros(len(data), dtype=bool)
        assert task is not None
        lacking = {
            "groups": ~attribute.known,
            "labels": ~task.known(np.asarray(task.labels)) if needs_labels else nobody,
            "predictions": ~task.known(task.predictions[0]),
        }
        is_uncertain = np.any(list(lacking.values()), axis=0)
        is_excused = np.any([nobody, *(lacking[k] for k in lacking if k in allowed)], axis=0)
        return cls(
            lacking["labels"],
            lacking["predictions"],
            data.weights * ~is_uncertain,
            data.weights * (is_uncertain & ~is_excused),
        )


def _with_placeholders(task: Task) -> Task:
    """The model's own task with the first class for every unknown, so that all rows count."""

    def filled(values: np.ndarray) -> np.ndarray:
        return values if task.known(values).all() else values.clip(0)

    labels = None if task.labels is None else filled(task.labels)
    return replace(task, labels=labels, predictions=(filled(task.predictions[0]),), scores=())


def _widest_pairs(
    highest: np.ndarray, lowest: np.ndarray, judged: np.ndarray, compare: Comparing
) -> Iterator[Pair]:
    """For each column, set every group at its highest against every other at its lowest."""
    for column in np.flatnonzero(judged.sum(0) > 1).tolist():
        groups = np.flatnonzero(judged[:, column])
        first: Ends = tuple(highest[:, groups, column, None])
        second: Ends = tuple(lowest[:, groups, column])
        value, _, high = compare(first, second)
        np.fill_diagonal(high, -np.inf)
        i, j = divmod(int(high.argmax()), len(groups))
        gap = Estimate(float(value[i, j]), (float(value[i, j]), min(float(high[i, j]), 1.0)))
        yield Pair(column, int(groups[i]), int(groups[j]), gap)
