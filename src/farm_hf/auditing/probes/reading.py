"""Everything that the probes find out about one attribute, in one or two views of the rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...data.attributes import Attribute
from ..estimates import Estimate
from ..probed_groups import in_headline, probe_ready
from . import mdl, quick_probes
from .fitting import Probe
from .results import MDL, GroupLeakage
from .rows import Posteriors, run_all
from .scoring import Probing, Scored, paired_change, with_labels_known

_MOST_LABELS = 12


@dataclass(frozen=True)
class Reading:
    """The leakage of one attribute: figures by name for each of the `sides`, and their `change`.

    `probing` has the headline's groups and rows, and `posteriors` the probes' scores for its test
    rows on each side.
    """

    probing: Probing
    posteriors: list[Posteriors]
    sides: list[dict[str, Any]]
    change: dict[str, Estimate]


@dataclass(frozen=True)
class _ProbeOutputs:
    """The probes' outputs for one view. `small` is empty if `main` has all the groups."""

    code: MDL | None
    main: Posteriors
    small: Posteriors
    by_label: list[Posteriors]


def read_attribute_back(
    views: list[np.ndarray],
    every: Probing,
    probes: dict[str, Probe],
    labels: Attribute | None,
    distinct: np.ndarray | None,
    false_alarms: float,
) -> Reading:
    """Probe each of the `views`, over all rows and within the task's `labels`.

    `every` has all groups that can be probed.
    MDL codes only the `distinct` rows, if any: a probe that memorises would get copies free.
    """
    main, codes = _large_groups(every), None if labels is None else labels.codes
    strata = {} if codes is None else _strata(main, codes)
    outputs = [_run_probes(x, every, main, list(strata.values()), probes, distinct) for x in views]
    alpha = false_alarms / (1 + bool(strata) + (len(every.attribute.groups) > 2))
    overall = main.scored([each.main for each in outputs], alpha)
    sides: list[dict[str, Any]] = [{"mdl": each.code} for each in outputs]
    change, posteriors = {}, [each.main for each in outputs]
    if strata and labels is not None:
        within = _within_labels(main, strata, labels, outputs, alpha)
        posteriors = [each.main | _per_label(main, strata, each.by_label) for each in outputs]
        if any(_hidden_by_label(*pair) for pair in zip(overall, within, strict=True)):
            overall = list(map(with_labels_known, overall, within))
        change["within_labels"] = paired_change(within)
        for side, scored in zip(sides, within, strict=True):
            side["within_labels"] = scored.leakage
    change["balanced_accuracy"] = paired_change(overall)
    for side, scored, each in zip(sides, overall, outputs, strict=True):
        groups = _against_rest(every, main, each, alpha, codes)
        side["leakage"] = replace(scored.leakage, against_rest=groups or None)
    return Reading(main, posteriors, sides, {name: each for name, each in change.items() if each})


def _run_probes(
    x: np.ndarray,
    every: Probing,
    main: Probing,
    strata: list[Probing],
    probes: dict[str, Probe],
    distinct: np.ndarray | None,
) -> _ProbeOutputs:
    quick = quick_probes(probes)
    coding: dict[str, Any] = {}
    if distinct is not None:
        groups = every.attribute.codes[distinct]
        coding["mdl"] = partial(mdl.online_code, x[distinct], groups, every.seed)
    small = {} if main is every else every.jobs(x, quick)
    in_labels = [stratum.jobs(x, quick) for stratum in strata[:_MOST_LABELS]]
    coded, of_main, of_small, *of_labels = run_all(
        [coding, main.jobs(x, probes), small, *in_labels]
    )
    return _ProbeOutputs(coded.get("mdl"), of_main, of_small, of_labels)


def _within_labels(
    main: Probing,
    strata: dict[int, Probing],
    labels: Attribute,
    outputs: list[_ProbeOutputs],
    alpha: float,
) -> list[Scored]:
    rows = np.concatenate([each.test for each in strata.values()])
    probing = replace(main, test=rows)
    runs = [_within(main, strata, each.main, each.by_label) for each in outputs]
    pooled = probing.scored(runs, alpha, labels.codes[rows])
    if len(strata) == 1:
        return pooled
    # A rare label counts for little in the pooled figure, so each is also judged by itself.
    found = []
    for scored, run in zip(pooled, runs, strict=True):
        by_code = probing.by_label(run, labels.codes[rows], alpha / 2)
        by_label = {labels.groups[code]: leak for code, leak in by_code.items()}
        found.append(replace(scored, leakage=replace(scored.leakage, by_label=by_label)))
    return found


def _against_rest(
    every: Probing, main: Probing, outputs: _ProbeOutputs, alpha: float, labels: np.ndarray | None
) -> dict[str, GroupLeakage]:
    groups = every.against_rest(outputs.small, alpha / 2, labels) if outputs.small else {}
    if len(main.attribute.groups) > 2:
        groups |= main.against_rest(outputs.main, alpha / (1 + bool(outputs.small)), labels)
    return groups


def _only(probing: Probing, groups: np.ndarray, rows: np.ndarray | bool = True) -> Probing:
    attribute = probing.attribute.keep_groups(groups)
    train, test = (part[(attribute.known & rows)[part]] for part in (probing.train, probing.test))
    return replace(probing, attribute=attribute, train=train, test=test)


def _large_groups(every: Probing) -> Probing:
    large = in_headline(every.attribute.take(every.test).counts)
    return every if large.all() else _only(every, large)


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


def _places(main: Probing, stratum: Probing) -> tuple[np.ndarray, list[int]]:
    """The positions of a stratum's test rows and groups among those of `main`."""
    groups = [main.attribute.groups.index(group) for group in stratum.attribute.groups]
    return np.flatnonzero(np.isin(main.test, stratum.test)), groups


def _within(
    main: Probing, strata: dict[int, Probing], overall: Posteriors, own: list[Posteriors]
) -> Posteriors:
    """Stack the scores for each stratum's test rows, with NaN for groups that it lacks.

    They are the overall probes' scores, centred, and those of probes fitted on the stratum alone.
    """
    parts: dict[str, list[np.ndarray]] = {}
    for i, stratum in enumerate(strata.values()):
        rows, groups = _places(main, stratum)
        scores = {name: logp[rows][:, groups] for name, logp in overall.items()}
        scores = {name: each - each.mean(0) for name, each in scores.items()}
        fitted_here = own[i] if i < len(own) else scores
        scores |= {f"{name}_per_label": fitted_here[name] for name in own[0]}
        for name, each in scores.items():
            table = np.full((len(each), len(main.attribute.groups)), np.nan)
            table[:, groups] = each
            parts.setdefault(name, []).append(table)
    return {name: np.vstack(tables) for name, tables in parts.items()}


def _per_label(main: Probing, strata: dict[int, Probing], own: list[Posteriors]) -> Posteriors:
    """The scores of each test row by the probes that were fitted on its stratum, or 0."""
    tables = {name: np.zeros((len(main.test), len(main.attribute.groups))) for name in own[0]}
    for stratum, scores in zip(strata.values(), own, strict=False):
        rows, groups = _places(main, stratum)
        for name, logp in scores.items():
            tables[name][rows[:, None], groups] = logp - logp.mean(1, keepdims=True)
    return {f"{name}_per_label": table for name, table in tables.items()}


def _hidden_by_label(overall: Scored, within: Scored) -> bool:
    """Whether knowing the label lets a probe read clearly more than any could without it."""
    ours, theirs = overall.leakage, within.leakage
    return theirs.chance == ours.chance and theirs.interval[0] > ours.interval[1]
