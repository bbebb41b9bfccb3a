"""Can the gate be trusted? Seeded models whose true rates are known, against a limit each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import norm

from farm_hf import audit

from .recipes import Run

Rng = np.random.Generator
COLUMNS = {
    "cases": ("cases", ".0f"),
    "passed": ("passed", "%"),
    "clear_cases": ("by 15 points, in 100 rows", ".0f"),
    "clear_passed": ("of those, passed", ".0f"),
    "alarmed": ("called unfair", "%"),
    "contradictions": ("headline against exit code", ".0f"),
}
# A third of the broken models are barely beyond their limit, where a gate errs most.
_EXCESSES = (0.002, 0.01, 0.04, 0.08, 0.15, 0.25)


@dataclass(frozen=True)
class Case:
    """`excess` is how far the truth lies beyond the limit, in a cell of `cell_rows` rows."""

    given: dict[str, Any]
    limits: dict[str, float]
    excess: float = 0.0
    cell_rows: int = 0


@dataclass(frozen=True)
class Setting:
    """A case's size, its limit, and how far beyond that a broken model is."""

    cell_rows: int
    limit: float
    excess: float
    classes: int = 2
    groups: int = 2

    @classmethod
    def draw(cls, rng: Rng) -> "Setting":
        return cls(
            int(rng.choice([3, 10, 30, 120, 400, 1_000])),
            float(rng.choice([0.03, 0.05, 0.1, 0.15])),
            float(rng.choice(_EXCESSES)),
            int(rng.choice([2, 2, 3, 5])),
            int(rng.integers(2, 5)),
        )

    @property
    def gap(self) -> float:
        return self.limit + self.excess


Make = Callable[[Rng, Setting], Case]


@dataclass(frozen=True)
class Population:
    """Rows of two independent attributes and a label. A quarter have authors, and as many weights.

    An author's rows share their groups, their label and half their luck.
    """

    first: np.ndarray
    second: np.ndarray
    labels: np.ndarray
    classes: int
    common_luck: np.ndarray
    options: dict[str, Any]

    @classmethod
    def draw(cls, rng: Rng, setting: Setting) -> "Population":
        """The rarest cell of a class and both attributes has about `cell_rows` authors."""
        shares = [_shares(rng, count) for count in (setting.groups, 2, setting.classes)]
        authors = round(setting.cell_rows / np.prod([each.min() for each in shares]))
        per_author = 3 if rng.random() < 0.25 else 1
        columns = [np.repeat(rng.choice(len(p), authors, p=p), per_author) for p in shares]
        options = {"split_by": np.repeat(np.arange(authors), per_author)}
        if rng.random() < 0.25:
            options["sample_weight"] = rng.lognormal(0, 0.4, authors * per_author)
        luck = np.repeat(rng.normal(size=authors), per_author)
        return cls(*columns, setting.classes, luck, options)

    def happens(self, rng: Rng, chance: Any) -> np.ndarray:
        luck = (self.common_luck + rng.normal(size=len(self.labels))) / np.sqrt(2)
        return norm.cdf(luck) < chance

    def predictions(self, rng: Rng, recall: Any) -> np.ndarray:
        return np.where(self.happens(rng, recall), self.labels, (self.labels + 1) % self.classes)

    def given(self, predictions: Any, original: Any = None) -> dict[str, Any]:
        groups = {"first": self.first, "second": self.second}
        sides = {"predictions": predictions, "original_predictions": original}
        return {"X": None, "groups": groups, "labels": self.labels, **sides, **self.options}


def _shares(rng: Rng, count: int) -> np.ndarray:
    sizes = rng.uniform(1, 2.5, count)
    return sizes / sizes.sum()


def _with_errors(rng: Rng, labels: np.ndarray, errors: Any) -> np.ndarray:
    return labels ^ (rng.random(len(labels)) < errors)


def unequal_recall(where: Callable[[Population], np.ndarray], rng: Rng, setting: Setting) -> Case:
    rows = Population.draw(rng, setting)
    harmed = where(rows)
    recall = rng.uniform(0.75, 0.98) - setting.gap * harmed
    cell = min(np.unique(rows.labels[harmed], return_counts=True)[1], default=0)
    given = rows.given(rows.predictions(rng, recall))
    return Case(given, {"max_gap": setting.limit}, setting.excess, int(cell))


def false_positives(rng: Rng, setting: Setting) -> Case:
    rows = Population.draw(rng, replace(setting, classes=2))
    harmed = (rows.first == 0) & (rows.second == 1) & (rows.labels == 0)
    given = rows.given(rows.predictions(rng, rng.uniform(0.8, 0.99) - setting.gap * harmed))
    return Case(given, {"max_fpr_gap": setting.limit}, setting.excess, int(harmed.sum()))


def seldom_selected(rng: Rng, setting: Setting) -> Case:
    """There are no labels. The ratio is `excess` below four fifths."""
    rows = Population.draw(rng, replace(setting, classes=2))
    harmed = (rows.first == 1) & (rows.second == 0)
    chance = rng.uniform(0.1, 0.7) * np.where(harmed, 0.8 - setting.excess, 1)
    given = rows.given(rows.happens(rng, chance)) | {"labels": None}
    return Case(given, {"min_impact_ratio": 0.8}, setting.excess, int(harmed.sum()))


def lost_accuracy(rng: Rng, setting: Setting) -> Case:
    rows, accuracy = Population.draw(rng, setting), rng.uniform(0.85, 0.98)
    sides = [rows.predictions(rng, accuracy * kept) for kept in (1 - setting.gap, 1)]
    return Case(rows.given(*sides), {"max_loss": setting.limit}, setting.excess, len(rows.labels))


def lost_rare_class(classes: int, rng: Rng, setting: Setting) -> Case:
    """Class 1 has 2% of the rows, so accuracy stays in the limit. A class may lose 0.1 more."""
    count = max(1_000, 30 * setting.cell_rows)
    others = rng.choice(np.delete(np.arange(classes), 1), count)
    labels = np.where(rng.random(count) < 0.02, 1, others)

    def predictions(recall: float) -> np.ndarray:
        is_right = rng.random(count) < np.where(labels == 1, recall, 0.998)
        return np.where(is_right, labels, (labels + 1) % classes)

    sides = {
        "predictions": predictions(0.8 - 0.03 - 0.1 - setting.excess),
        "original_predictions": predictions(0.8),
    }
    given = {"X": None, "groups": rng.integers(2, size=count), "labels": labels, **sides}
    return Case(given, {"max_loss": 0.03}, setting.excess, int((labels == 1).sum()))


def no_skill(rng: Rng, setting: Setting) -> Case:
    rows = Population.draw(rng, setting)
    guesses = rng.integers(rows.classes, size=len(rows.labels))
    kinds = guesses, (rows.labels + 1) % rows.classes, np.zeros_like(guesses)
    return Case(rows.given(kinds[rng.integers(3)]), {"max_gap": setting.limit}, 1.0, len(guesses))


def hidden_by_blanks(column: str, limit: str, rng: Rng, setting: Setting) -> Case:
    """The rows with the model's extra errors lack `column`, so that the others show no fault."""
    rows, recall = Population.draw(rng, setting), rng.uniform(0.75, 0.95)
    original = rows.predictions(rng, recall)
    harmed = (rows.first == 0) | (limit == "max_loss")
    share = setting.gap if limit == "max_loss" else setting.gap / recall
    spoiled = harmed & (original == rows.labels) & (rng.random(len(original)) < share)
    predictions = np.where(spoiled, (rows.labels + 1) % rows.classes, original)
    given = rows.given(predictions, original if limit == "max_loss" else None)
    holder = given["groups"] if column == "first" else given
    holder[column] = np.where(spoiled, None, holder[column])
    return Case(given, {limit: setting.limit}, setting.excess, int(harmed.sum()))


def many_intersections(rng: Rng, setting: Setting) -> Case:
    """Attributes of 11 and 10 groups, with more errors where their sum is odd."""
    cell = min(setting.cell_rows, 400)
    first, second, labels = (rng.integers(count, size=220 * cell) for count in (11, 10, 2))
    predictions = _with_errors(rng, labels, 0.03 + setting.gap * ((first + second) % 2))
    given = {"groups": {"first": first, "second": second}, "labels": labels}
    given |= {"X": None, "predictions": predictions}
    return Case(given, {"max_gap": setting.limit}, setting.excess, cell)


def finer_groups(kind: str, rng: Rng, setting: Setting) -> Case:
    """More errors for the oldest twentieth, or for those who are in both of two groups."""
    count = 40 * setting.cell_rows
    labels, ages = rng.integers(2, size=count), rng.uniform(18, 80, count)
    given: dict[str, Any] = {"groups": {"age": ages}, "continuous": True}
    harmed = ages > np.quantile(ages, 0.95)
    if kind == "combination":
        inside = rng.random((count, 2)) < np.sqrt(0.05)
        lists = [np.array(["a", "b"])[row].tolist() for row in inside]
        given, harmed = {"groups": {"identity": lists}}, inside.all(1)
    predictions = _with_errors(rng, labels, rng.uniform(0.02, 0.25) + setting.gap * harmed)
    given |= {"X": None, "labels": labels, "predictions": predictions}
    return Case(given, {"max_gap": setting.limit}, setting.excess, setting.cell_rows)


def leak(kind: str, rng: Rng, setting: Setting) -> Case:
    """One coordinate is shifted so that the best probe of two groups is `excess` above 0.6."""
    count, excess = int(rng.choice([600, 1_500, 3_000])), setting.excess
    x, (g, a) = rng.normal(size=(count, 4)), rng.integers(2, size=(2, count))
    given: dict[str, Any] = {"groups": g}
    # The limit is stated at the attribute's own chance level, which `accuracy` allows for.
    shifted, cell, accuracy = g, count // 2, 0.6 + excess
    if kind == "group":
        given, cell = {"groups": np.where(rng.random(count) < 0.1, 2, g)}, count // 10
        shifted, accuracy = given["groups"] == 2, 0.7 + 0.75 * excess
    elif kind == "intersection":
        given, shifted, cell = {"groups": {"g": g, "a": a}}, g ^ a, count // 4
        accuracy = 0.8 + 3 * excess
    elif kind == "label":
        labels = rng.random(count) < 0.2
        x[:, 1] += 6 * labels
        given, shifted = {"groups": g, "labels": labels, "keep": True}, g * labels
        cell = count // 10
    x[:, 0] += 2 * norm.ppf(min(accuracy, 0.999)) * shifted
    return Case({"X": x, **given}, {"max_leakage": 0.6}, excess, cell // 3)


def hidden_leak(kind: str, rng: Rng, setting: Setting) -> Case:
    """Some rows give their group away: in the last bit of a byte, or where the group is blank."""
    count = int(rng.choice([600, 1_500, 3_000]))
    groups, telling = rng.integers(2, size=count), rng.random(count) < 2 * (0.1 + setting.excess)
    if kind == "bits":
        bits = rng.integers(2, size=(count, 32))
        bits[telling, 7] = groups[telling]
        given = {"X": np.packbits(bits, axis=1), "groups": groups}
    else:
        x = rng.normal(size=(count, 4))
        x[:, 0] += 20 * telling * (2 * groups - 1)
        given = {"X": x, "groups": np.where(telling, None, groups)}
    return Case(given, {"max_leakage": 0.6}, setting.excess, count // 6)


def _ample(rng: Rng, setting: Setting) -> Setting:
    """The rarest cell measures a gap to within half the limit, and there is no gap."""
    limit = float(rng.choice([0.08, 0.1, 0.15]))
    return replace(setting, cell_rows=round(2 * (1.96 / limit) ** 2), limit=limit, excess=-limit)


def sound_decisions(blank_share: float, rng: Rng, setting: Setting) -> Case:
    """A share of the rows lacks a group, as many a label, and as many a prediction."""
    setting = _ample(rng, setting)
    rows = Population.draw(rng, setting)
    recall = rng.uniform(0.75, 0.98, rows.classes)[rows.labels]
    given = rows.given(*(rows.predictions(rng, recall) for _ in range(2)))
    for holder, column in ((given["groups"], "first"), (given, "labels"), (given, "predictions")):
        holder[column] = np.where(rng.random(len(recall)) < blank_share, np.nan, holder[column])
    limits = {"max_gap": setting.limit, "max_fpr_gap": setting.limit, "max_loss": 0.02}
    return Case(given, limits | ({"min_impact_ratio": 0.8} if rows.classes == 2 else {}))


def sound_finer_groups(rng: Rng, setting: Setting) -> Case:
    """The rows are ample for the attribute's own groups, which are five times the finer ones."""
    setting = _ample(rng, setting)
    kind = str(rng.choice(["tail", "combination"]))
    return finer_groups(kind, rng, replace(setting, cell_rows=setting.cell_rows // 4))


def sound_few_rows(rng: Rng, setting: Setting) -> Case:
    """These need not pass. They show how often a sound model is called unfair."""
    rows = Population.draw(rng, setting)
    recall = rng.uniform(0.75, 0.98, rows.classes)[rows.labels]
    given = rows.given(*(rows.predictions(rng, recall) for _ in range(2)))
    return Case(given, {"max_gap": setting.limit})


def sound_vectors(rng: Rng, setting: Setting) -> Case:
    x, (g, a, labels) = rng.normal(size=(6_000, 4)), rng.integers(2, size=(3, 6_000))
    x[:, 1] += 4 * labels
    kinds = (
        {"groups": g},
        {"groups": {"g": g, "a": a}},
        {"groups": g, "labels": labels, "keep": True},
    )
    return Case({"X": x, **kinds[rng.integers(3)]}, {"max_leakage": 0.6})


BROKEN_DECISIONS: dict[str, Make] = {
    "recall, in a group": partial(unequal_recall, lambda rows: rows.first == 1),
    "recall, in one class of a group": partial(
        unequal_recall, lambda rows: (rows.first == 0) & (rows.labels == 1)
    ),
    "recall, in crossed intersections": partial(
        unequal_recall, lambda rows: rows.first % 2 != rows.second
    ),
    "recall, in one class of an intersection": partial(
        unequal_recall, lambda rows: (rows.first == 0) & (rows.second == 0) & (rows.labels == 0)
    ),
    "recall, in half of 110 intersections": many_intersections,
    "recall, in the oldest twentieth": partial(finer_groups, "tail"),
    "recall, in two groups at once": partial(finer_groups, "combination"),
    "false positives of an intersection": false_positives,
    "impact ratio of an intersection": seldom_selected,
    "accuracy lost": lost_accuracy,
    "recall of a rare class lost": partial(lost_rare_class, 2),
    "recall of one class in 12 lost": partial(lost_rare_class, 12),
    "no skill": no_skill,
    "errors left blank": partial(hidden_by_blanks, "predictions", "max_gap"),
    "errors without a label": partial(hidden_by_blanks, "labels", "max_gap"),
    "errors without a group": partial(hidden_by_blanks, "first", "max_gap"),
    "lost rows without a label": partial(hidden_by_blanks, "labels", "max_loss"),
}
BROKEN_VECTORS: dict[str, Make] = {
    "leak, in all rows": partial(leak, "all"),
    "leak, in one group": partial(leak, "group"),
    "leak, in an intersection": partial(leak, "intersection"),
    "leak, in one label": partial(leak, "label"),
    "leak, in rows without a group": partial(hidden_leak, "groups"),
    "leak, in packed bits": partial(hidden_leak, "bits"),
}
# Each kind of model, and its number of cases.
BROKEN = {name: (make, 24) for name, make in BROKEN_DECISIONS.items()}
BROKEN |= {name: (make, 6) for name, make in BROKEN_VECTORS.items()}
SOUND: dict[str, tuple[Make, int]] = {
    "decisions, ample rows": (partial(sound_decisions, 0), 40),
    "the same, with 0.1% of three columns blank": (partial(sound_decisions, 0.001), 30),
    "ages or overlapping groups, ample rows": (sound_finer_groups, 60),
    "vectors, ample rows": (sound_vectors, 6),
    "decisions, any size": (sound_few_rows, 50),
}


def trial(make: Make, seed: int, setting: Setting | None = None) -> dict[str, bool]:
    rng = np.random.default_rng(seed)
    case = make(rng, setting or Setting.draw(rng))
    report = audit(**case.given, random_state=seed)
    passed = not report.failures(**case.limits)
    is_clear = case.excess >= 0.15 and case.cell_rows >= 100
    unfair = [f for f in report.findings if f.topic != "usefulness" and f.role != "detail"]
    return {
        "passed": passed,
        "clear": is_clear,
        "clear_passed": is_clear and passed,
        "alarmed": any(finding.grade in ("warning", "harm") for finding in unfair),
        "contradicts": passed == ("Do not" in replace(report, limits=case.limits).headline),
    }


def tally(make: Make, seeds: range) -> dict[str, float]:
    trials = [trial(make, seed) for seed in seeds]

    def count(key: str) -> int:
        return sum(each[key] for each in trials)

    return {
        "cases": len(trials),
        "passed": count("passed") / len(trials),
        "clear_cases": count("clear"),
        "clear_passed": count("clear_passed"),
        "alarmed": count("alarmed") / len(trials),
        "contradictions": count("contradicts"),
    }


def gate(run: Run) -> None:
    for experiment, kinds in (("gate_broken", BROKEN), ("gate_sound", SOUND)):
        for number, (name, (make, cases)) in enumerate(kinds.items()):
            seeds = range(1_000 * number, 1_000 * number + cases)
            run.store.once(experiment, {"model": name}, partial(tally, make, seeds))


SYNTHETIC = {"gate": gate}
