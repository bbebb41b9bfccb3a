"""Everything that the probes find out about one attribute, in one or two views of the rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..probes.fitting import Probe
from ..results import Estimate
from . import mdl
from .leakage import FALSE_ALARMS, Probing, Scored, paired_change, with_labels_known
from .probing import Run, probe_ready, run_all

# These run again within each large label, and on groups too small for the headline.
_QUICK = ("linear", "quadratic", "nearest_neighbours", "length")
_MOST_LABELS = 12
# One row in a group with fewer test rows moves its recall by over ten points.
_FEW_TEST_ROWS = 10


@dataclass(frozen=True)
class Reading:
    """`sides` hold fields of `Findings`. `probing` has the groups and rows of the headline."""

    probing: Probing
    sides: list[dict[str, Any]]
    change: dict[str, Estimate]


def read_attribute_back(
    views: list[np.ndarray],
    every: Probing,
    probes: dict[str, Probe],
    labels: np.ndarray | None,
    distinct: np.ndarray,
) -> Reading:
    """`every` has all groups that can be probed. `labels` are strata, -1 where there is none.

    MDL codes only the `distinct` rows: a probe that memorises would get a row's copies free.
    """
    main, quick = _large_groups(every), {name: probes[name] for name in _QUICK}
    strata = {} if labels is None else _strata(main, labels)
    own = dict(list(strata.items())[:_MOST_LABELS])
    found = []
    for x in views:
        code: dict[str, Any] = {
            "mdl": partial(
                mdl.online_code, x[distinct], every.attribute.codes[distinct], every.seed
            )
        }
        extra = {} if main is every else every.jobs(x, quick)
        found.append(
            run_all([code, main.jobs(x, probes), extra, *(p.jobs(x, quick) for p in own.values())])
        )
    by_group = len(every.attribute.groups) > 2
    alpha = FALSE_ALARMS / (1 + bool(strata) + by_group)
    overall = main.scored([each[1] for each in found], alpha)
    sides, change = [each[0] for each in found], {}
    if strata and labels is not None:
        rows = np.concatenate([each.test for each in strata.values()])
        runs = [_within(main, strata, each[1], each[3:]) for each in found]
        within = replace(main, test=rows).scored(runs, alpha, labels[rows])
        if any(_hidden_by_label(*pair) for pair in zip(overall, within, strict=True)):
            overall = list(map(with_labels_known, overall, within))
        change["within_labels"] = paired_change(within)
        for side, each in zip(sides, within, strict=True):
            side["within_labels"] = each.leakage
    change["balanced_accuracy"] = paired_change(overall)
    for side, each, (_, run, small, *_) in zip(sides, overall, found, strict=True):
        groups = every.against_rest(small, alpha / 2) if small else {}
        if len(main.attribute.groups) > 2:
            groups |= main.against_rest(run, alpha / (1 + bool(small)))
        side["leakage"] = replace(each.leakage, against_rest=groups or None)
    return Reading(main, sides, {name: each for name, each in change.items() if each})


def _only(probing: Probing, groups: np.ndarray, rows: np.ndarray | bool = True) -> Probing:
    attribute = probing.attribute.keep_groups(groups)
    train, test = (part[(attribute.known & rows)[part]] for part in (probing.train, probing.test))
    return replace(probing, attribute=attribute, train=train, test=test)


def _large_groups(every: Probing) -> Probing:
    """Small groups would add noise to the headline, and could hide a leak between large ones."""
    sizes = every.attribute.take(every.test).counts
    large = sizes >= _FEW_TEST_ROWS
    return (
        _only(every, large)
        if 1 < large.sum() < len(large) and 2 * sizes[large].sum() > sizes.sum()
        else every
    )


def _strata(main: Probing, labels: np.ndarray) -> dict[int, Probing]:
    """The labels within which two groups or more can be probed, the largest first."""
    used, test, found = np.r_[main.train, main.test], np.zeros(len(labels), dtype=bool), {}
    test[main.test] = True
    for label in np.unique(labels[main.test]):
        rows = used[labels[used] == label]
        ready = probe_ready(main.attribute.take(rows), test[rows])
        if label >= 0 and ready.sum() > 1:
            found[int(label)] = _only(main, ready, labels == label)
    return dict(sorted(found.items(), key=lambda item: -len(item[1].test)))


def _within(main: Probing, strata: dict[int, Probing], overall: Run, own: list[Run]) -> Run:
    """For the strata's test rows in turn: the overall probes' scores, centred within the stratum,
    and those of probes that were fitted on the stratum alone. Other groups are NaN.
    """
    place = np.zeros(len(main.units), dtype=int)
    place[main.test] = np.arange(len(main.test))
    parts: dict[str, list[np.ndarray]] = {}
    for i, stratum in enumerate(strata.values()):
        groups = [main.attribute.groups.index(group) for group in stratum.attribute.groups]
        scores = {name: logp[place[stratum.test]][:, groups] for name, logp in overall.items()}
        scores = {name: each - each.mean(0) for name, each in scores.items()}
        scores |= {
            f"{name}_per_label": (own[i] if i < len(own) else scores)[name] for name in _QUICK
        }
        for name, each in scores.items():
            table = np.full((len(each), len(main.attribute.groups)), np.nan)
            table[:, groups] = each
            parts.setdefault(name, []).append(table)
    return {name: np.vstack(tables) for name, tables in parts.items()}


def _hidden_by_label(overall: Scored, within: Scored) -> bool:
    """Whether knowing the label lets a probe read clearly more than any could without it."""
    ours, theirs = overall.leakage, within.leakage
    return theirs.chance == ours.chance and theirs.interval[0] > ours.interval[1]
