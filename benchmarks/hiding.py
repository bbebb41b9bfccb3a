"""The codebook beside other erasers, its variants, and how often its bound holds."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from farm_hf import FaRMEraser, audit, audit_search, balanced_gap
from farm_hf.auditing.statistics.tables import Tally
from farm_hf.data.splits import value_codes
from farm_hf.erasure.methods import METHODS
from farm_hf.erasure.methods.codebook.method import Codebook

from . import data
from .measures import codes
from .recipes import Run
from .search import Gap

COLUMNS = {
    "bound": ("bound", "%"),
    "table": ("a table reaches", "%"),
    "untold": ("untold job", "%"),
    "pooled": ("ten rows pooled", "%"),
    "matched": ("matched", "%"),
    "truth": ("true best probe", "%"),
    "below_truth": ("bound below it", "%"),
    "draws": ("draws", ".0f"),
}
Transform = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Job:
    """`kept` is a label that the eraser is told of. `untold` scores a job that it is not."""

    x: np.ndarray
    groups: np.ndarray
    clusters: np.ndarray
    fit: np.ndarray
    held: np.ndarray
    untold: Callable[["Job", Transform], float]
    kept: np.ndarray | None = None


def _accuracy(labels: np.ndarray, job: Job, transform: Transform) -> float:
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.02, max_iter=200))
    model.fit(transform(job.x[job.fit]), labels[job.fit])
    return float(model.score(transform(job.x[job.held]), labels[job.held]))


def _gap(seed: int) -> Job:
    """The untold job is to find a passage by its article's title, as nDCG@10."""
    task = Gap("MiniLM", seed)

    def ndcg(job: Job, transform: Transform) -> float:
        titles, documents = task.titles(job.held), transform(job.x[job.held])
        found = audit_search(transform(titles.vectors), documents, None, titles.judgements.grades)
        return found.search.relevance["ndcg@10"].after.value

    return Job(task.vectors["documents"], task.gender, task.article, task.fit, task.index, ndcg)


def _of_split(split: data.Split, untold: np.ndarray, kept: np.ndarray | None = None) -> Job:
    rows, groups = np.arange(len(split.rows)), codes(split.groups.iloc[:, 0])
    parts = rows[split.fit], rows[split.held]
    return Job(np.array(split.x), groups, rows, *parts, partial(_accuracy, untold), kept)


def _dialect(seed: int) -> Job:
    split = data.dialect(seed).with_vectors(data.minilm("dialect"))
    return _of_split(split, split.labels)


def _happydb(is_kept: bool, seed: int) -> Job:
    split = data.happydb(seed, ["gender"]).with_vectors(data.minilm("happydb"))
    if not is_kept:
        return _of_split(split, split.labels)
    return _of_split(split, codes(data.table("happydb").agency)[split.rows], split.labels)


JOBS = {"GAP": _gap, "dialect": _dialect, "HappyDB, social kept": partial(_happydb, True)}


@dataclass(frozen=True)
class ByRateGap(Codebook):
    """The rate gap of the rows' soft codes, in the place of the χ² distance."""

    balance: float = 0.5

    def imbalance(self, rows: Any) -> Callable[[torch.Tensor], torch.Tensor]:
        groups, generator = rows.groups[0].argmax(1), torch.Generator().manual_seed(0)
        return lambda assigned: balanced_gap(
            assigned, groups, rows.labels, 3.0, shuffles=1, generator=generator
        )


def _ours(job: Job, seed: int, method: str = "codebook", **options: Any) -> Transform:
    groups, keep = job.groups[job.fit], None if job.kept is None else job.kept[job.fit]
    if options.pop("shuffled", False):
        groups = np.random.default_rng(seed).permutation(groups)
    eraser = FaRMEraser(method, random_state=seed, method_options=options)
    with patch.dict(METHODS, by_rate_gap=ByRateGap):
        eraser.fit(job.x[job.fit], groups, keep=None if method == "paper" else keep)
    return eraser.transform


def _k_means(job: Job, seed: int) -> Transform:
    model = KMeans(32, n_init=1, random_state=seed).fit(job.x[job.fit])
    return lambda x: model.cluster_centers_[model.predict(x)]


ERASERS: dict[str, Callable[[Job, int], Transform]] = {
    "original": lambda job, seed: np.asarray,
    "k-means": _k_means,
    "paper": partial(_ours, method="paper"),
    "weave": partial(_ours, method="weave"),
    "codebook": _ours,
}
VARIANTS = {
    "default": _ours,
    "no balancing": partial(_ours, balance=0),
    "shuffled attribute": partial(_ours, shuffled=True),
    "rate gap": partial(_ours, method="by_rate_gap"),
    "no emphasis": partial(_ours, emphasis=0),
    "128 codes": partial(_ours, codes=128),
}


def _fitted(fit: Callable, job: Job, seed: int) -> tuple[Transform, dict[str, float]]:
    start = time.process_time()
    transform = fit(job, seed)
    figures = {"fit_cpu_s": time.process_time() - start, "untold": job.untold(job, transform)}
    if job.kept is not None:
        figures["task"] = _accuracy(job.kept, job, transform)
    return transform, figures


def _audited(fit: Callable, job: Job, seed: int) -> dict[str, Any]:
    """With a kept label, every leakage is within labels."""
    (transform, figures), held, is_kept = _fitted(fit, job, seed), job.held, job.kept is not None
    report = audit(
        transform(job.x[held]),
        {"group": job.groups[held]},
        job.kept[held] if is_kept else None,
        original=job.x[held],
        split_by=job.clusters[held],
        keep=is_kept,
        random_state=seed,
    )
    found = report.attributes["group"].after
    leak = found.within_labels if is_kept else found.leakage
    return figures | {
        "worst": leak.balanced_accuracy,
        "majority": leak.majority_rate,
        "bound": found.bound_within_labels if is_kept else found.bound,
        "pooled": found.pooled["ten_rows"].balanced_accuracy,
        "matched": report.matching.share,
    }


def _counted(fit: Callable, job: Job, seed: int) -> dict[str, float]:
    """A table stands in for the probes, averaged over twenty choices of its test rows."""
    (transform, figures), held = _fitted(fit, job, seed), job.held
    erased, rng = transform(job.x[held]), np.random.default_rng(seed)
    strata = np.zeros(len(held), dtype=int) if job.kept is None else job.kept[held]
    values = value_codes(erased)
    tally = Tally(values, job.groups[held], strata, job.clusters[held])
    tables = [tally.held_out(rng.random(len(held)) < 1 / 3)[0] for _ in range(20)]
    return figures | {"table": float(np.mean(tables)), "bound": tally.upper_bound()}


def codebook(run: Run) -> None:
    """`weave` is there for its time, and gets one seed."""
    for name, make in JOBS.items():
        for method, fit in ERASERS.items():
            for seed in run.seeds[:1] if method == "weave" else run.seeds:
                key = {"data": name, "method": method, "seed": seed}
                run.store.once("codebook", key, partial(_audited, fit, make(seed), seed))


def codebook_variants(run: Run) -> None:
    jobs = {"GAP": _gap, "dialect": _dialect, "HappyDB": partial(_happydb, False)}
    for name, make in jobs.items():
        for method, fit in VARIANTS.items():
            for seed in run.seeds:
                key = {"data": name, "method": method, "seed": seed}
                run.store.once("codebook_variants", key, partial(_counted, fit, make(seed), seed))


@dataclass(frozen=True)
class Population:
    """Each cell of a label and a group has its own known chances of the values.

    A cluster's rows all have one value, which is the worst case, and its size is 1 to `largest`.
    """

    values: int
    shares: tuple[float, ...] = (0.5, 0.5)
    labels: int = 1
    clusters: int = 600
    largest: int = 1
    apart: float = 0.6

    def draw(self, seed: int) -> tuple[Tally, float]:
        """Rows, and the balanced accuracy of the best probe of the population."""
        rng, count = np.random.default_rng(seed), len(self.shares)
        own = rng.dirichlet(np.full(self.values, 0.3), (self.labels, count))
        chances = self.apart * own + (1 - self.apart) / self.values
        groups = rng.choice(count, self.clusters, p=self.shares)
        labels = rng.integers(self.labels, size=self.clusters)
        below = chances[labels, groups].cumsum(1) < rng.random((self.clusters, 1))
        sizes = rng.integers(1, self.largest + 1, self.clusters)
        rows = np.repeat(np.arange(self.clusters), sizes)
        truth = chances.max(1).sum(1).mean() / count
        return Tally(below.sum(1)[rows], groups[rows], labels[rows], rows), float(truth)


POPULATIONS = {
    "2 values": Population(2),
    "32 values": Population(32),
    "32 values, no leak": Population(32, apart=0),
    "one group in twenty": Population(4, (0.95, 0.05)),
    "five groups": Population(8, (0.2,) * 5),
    "within three labels": Population(4, labels=3),
    "clusters of up to 20 rows": Population(2, clusters=150, largest=20),
}


def coverage(population: Population, draws: int) -> dict[str, float]:
    drawn = map(population.draw, range(draws))
    bounds, truths = np.array([(tally.upper_bound(), truth) for tally, truth in drawn]).T
    return {
        "draws": draws,
        "truth": float(truths.mean()),
        "bound": float(bounds.mean()),
        "below_truth": float(np.mean(bounds < truths)),
    }


def bound_coverage(run: Run) -> None:
    for case, population in POPULATIONS.items():
        run.store.once("bound_coverage", {"case": case}, partial(coverage, population, 2_000))


RECIPES = {"codebook": codebook, "codebook_variants": codebook_variants}
SYNTHETIC = {"bound_coverage": bound_coverage}
