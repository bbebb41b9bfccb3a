"""The rows, split and task that all attributes of one audit share."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from ..data.attributes import MAX_GROUPS, Attribute, cells, intersection
from ..data.splits import hold_out, linked, repeated_vectors, strata, unit_codes
from ..errors import InputError, quoted
from ..tasks import Task
from .measures import geometry, mdl
from .measures.fairness import measure_gaps
from .measures.leakage import Probing
from .measures.probing import MAX_TEST_ROWS, MAX_TRAIN_ROWS, probe_ready
from .measures.reading import read_attribute_back
from .measures.usefulness import task_scores
from .probes.fitting import Probe
from .results import AttributeAudit, Findings, Usefulness

_TEST_SHARE = 1 / 3
_FEW_ROWS = 5
# Below this many labelled rows, the task's model is fitted three times so that all are scored.
_SCORE_ALL_BELOW = 8_000


class Examination:
    """`views` is [after] or [after, before]."""

    def __init__(
        self,
        views: list[np.ndarray],
        attributes: list[Attribute],
        task: Task | None,
        seed: int,
        split_by: Any,
        test_mask: Any,
        probe_original: bool,
        probes: dict[str, Probe],
    ) -> None:
        self.attributes, self.task, self.seed, self.probes = attributes, task, seed, probes
        self.views = views if probe_original else views[:1]
        self.original = views[1] if len(views) == 2 else None
        self.notes = [notice for each in (*attributes, task) if each for notice in each.notices]
        rng, n = np.random.default_rng(seed), len(views[0] if views else attributes[0].codes)
        self.units = repeated_vectors(views[-1]) if views else np.arange(n)
        self.distinct = np.unique(self.units, return_index=True)[1]
        if split_by is not None:
            self.units = linked(self.units, unit_codes(split_by))
        if test_mask is None:
            self.test = hold_out(strata(attributes, n), _TEST_SHARE, rng, self.units)
        else:
            self.test = cells(test_mask, "test_mask")
            if not all(isinstance(value, (bool, np.bool_)) for value in self.test):
                raise InputError("test_mask must hold True or False for each row.")
            self.test = self.test.astype(bool)
        self.shown = rng.permutation(np.flatnonzero(self.test))[: geometry.MAX_ROWS]
        if views and self.test.sum() > geometry.MAX_ROWS:
            self.notes.append(
                f"Geometry is measured on a sample of {geometry.MAX_ROWS:,} test rows."
            )
        self.probings: dict[str, Probing] = {}
        self.scored, self.scored_rows = self._predictions(own_split=test_mask is None)
        if views and attributes:
            self._note_copies(views[-1], rng)

    def _predictions(self, own_split: bool) -> tuple[Task | None, np.ndarray]:
        """The task on the rows that have a prediction, and which those are."""
        task = self.task
        if task is None:
            return None, np.empty(0, dtype=int)
        complete = task.complete
        if not complete.all():
            self.notes.append(
                f"{(~complete).sum():,} rows lack a label or prediction and are left out of the "
                "task's figures."
            )
        train, test = (np.flatnonzero(complete & side) for side in (~self.test, self.test))
        if not (complete.any() if task.predictions else len(train) and len(test)):
            raise InputError("Too few rows have a label and a prediction. Fill in more of them.")
        if task.predictions:
            return task.take(complete), np.flatnonzero(complete)
        task.require_shared(train, test)
        self.notes.append(
            "The task's figures come from a linear model fitted on other audited rows."
        )
        rng, folds = np.random.default_rng(self.seed), [test]
        if own_split and complete.sum() < _SCORE_ALL_BELOW:
            half = hold_out(np.zeros(len(train)), 0.5, rng, self.units[train])
            folds += [fold for fold in (train[half], train[~half]) if len(fold)]
        others = [
            rng.permutation(np.setdiff1d(np.flatnonzero(complete), fold))[:MAX_TRAIN_ROWS]
            for fold in folds
        ]
        fitted = tuple(
            _joined([task.predict(x, *pair) for pair in zip(others, folds, strict=True)])
            for x in self.views
        )
        rows = np.concatenate(folds)
        return replace(task.take(rows), predictions=fitted), rows

    def _note_copies(self, x: np.ndarray, rng: np.random.Generator) -> None:
        train = rng.permutation(np.flatnonzero(~self.test))[:20_000]
        if len(self.shown) and (share := geometry.near_copies(x, train, self.shown[:400])) > 0.05:
            self.notes.append(
                f"{share:.0%} of the test rows are near copies of a training row, so a probe may "
                "only be remembering them. If such rows share an author or a source, name that "
                "column with --split-by (split_by= in Python)."
            )

    def intersections(self) -> list[Attribute]:
        sets: list[Any] = list(combinations(self.attributes, 2))
        sets += [self.attributes] if len(self.attributes) > 2 else []
        crossed = [intersection(parts) for parts in sets]
        self.notes += [
            f"{each.name} has {len(each.groups):,} groups and is not audited; the limit is "
            f"{MAX_GROUPS}."
            for each in crossed
            if len(each.groups) > MAX_GROUPS
        ]
        return [each for each in crossed if 2 <= len(each.groups) <= MAX_GROUPS]

    def usefulness(self, found: dict[str, AttributeAudit]) -> Usefulness:
        units = self.units[self.scored_rows]
        scores = task_scores(self.scored, self.seed, units) if self.scored else Usefulness()
        kept = [each.neighbours_kept for each in found.values()]
        if self.original is not None and not found:
            views = self.original[self.shown], self.views[0][self.shown]
            kept = [geometry.neighbours_kept(*views, np.zeros(len(self.shown), dtype=int))]
        if shares := [share for share in kept if share is not None]:
            scores = replace(scores, neighbours_kept=float(np.mean(shares)))
        ranks = [geometry.effective_rank(x[self.shown]) for x in self.views] + [None, None]
        return replace(scores, effective_rank_after=ranks[0], effective_rank_before=ranks[1])

    def examine(self, attribute: Attribute) -> AttributeAudit:
        sides: list[dict[str, Any]] = [{}, {}]
        shared: dict[str, Any] = {"change": {}}
        ready = probe_ready(attribute, self.test) if self.views else attribute.counts >= _FEW_ROWS
        small = [
            g
            for g, ok, n in zip(attribute.groups, ready, attribute.counts, strict=True)
            if n and not ok
        ]
        if small:
            effect = "are left out of the probes" if self.views else "make the gaps unreliable"
            self.notes.append(
                f"In {attribute.name!r}, groups that are too small {effect}: {quoted(small)}."
            )
        if unknown := int((~attribute.known).sum()):
            self.notes.append(
                f"{unknown:,} rows of unknown {attribute.name!r} are left out of its figures."
            )
        if self.views and ready.sum() > 1:
            self._probe(attribute.keep_groups(ready), sides, shared)
        scored = attribute.take(self.scored_rows)
        if self.scored and np.count_nonzero(scored.counts) > 1:
            known, units = scored.known, self.units[self.scored_rows]
            gaps, change = measure_gaps(
                self.scored.take(known), scored.take(known), self.seed, units[known]
            )
            shared["change"] |= change
            for side, fairness in zip(sides, gaps, strict=False):
                side["fairness"] = fairness
        elif not self.views and attribute in self.attributes:
            scored.require_groups()
        return AttributeAudit(
            groups=dict(zip(attribute.groups, attribute.counts.tolist(), strict=True)),
            unknown_rows=unknown,
            after=Findings(**sides[0]),
            before=Findings(**sides[1]) if sides[1] else None,
            too_small=small,
            continuous=attribute.values is not None,
            **shared,
        )

    def _probe(
        self, attribute: Attribute, sides: list[dict[str, Any]], shared: dict[str, Any]
    ) -> None:
        every = Probing.of(attribute, self.test, self.units, self.seed)
        labels = self.task.within().codes if self.task and self.task.labels is not None else None
        reading = read_attribute_back(self.views, every, self.probes, labels, self.distinct)
        self.probings[attribute.name] = main = reading.probing
        self._note_sampling(attribute)
        if small := [group for group in attribute.groups if group not in main.attribute.groups]:
            self.notes.append(
                f"In {attribute.name!r}, groups with few test rows are probed only against the "
                f"rest, and not in the headline: {quoted(small)}."
            )
        shared["change"] |= reading.change
        if labels is not None:
            shared["label_leakage"] = main.from_labels(labels)
        shown = self.shown[attribute.known[self.shown]]
        codes = attribute.codes[shown]
        for side, read, x in zip(sides, reading.sides, self.views, strict=False):
            side |= read
            if len(shown) > 1:
                side["same_group_neighbours"] = geometry.same_group_neighbours(x[shown], codes)
                side["v_measure"] = geometry.v_measure(x[shown], codes, self.seed)
                shared["mixed_neighbours"] = geometry.mixed_neighbours(codes)
        if self.original is not None and len(shown):
            before, after = self.original[shown], self.views[0][shown]
            shared["neighbours_kept"] = geometry.neighbours_kept(before, after, codes)

    def _note_sampling(self, attribute: Attribute) -> None:
        train, test = (int(attribute.known[side].sum()) for side in (~self.test, self.test))
        limits = {
            f"The {name} probe trains on": (train, p.most_rows) for name, p in self.probes.items()
        }
        limits["Probes are tested on"] = test, MAX_TEST_ROWS
        limits["MDL codes"] = train + test, mdl.MAX_ROWS
        self.notes += [
            f"{what.replace('_', ' ')} a subsample of {limit:,} rows."
            for what, (rows, limit) in limits.items()
            if rows > limit
        ]


def _joined(folds: list[np.ndarray]) -> np.ndarray:
    """The folds' answers. Models that each give one answer are not to look like one that varies."""
    answers = np.concatenate(folds)
    constant = all((fold == fold[0]).all() for fold in folds)
    return np.broadcast_to(answers[0], answers.shape) if constant else answers
