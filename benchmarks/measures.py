"""Fits one method on one split and measures it. Erasing and fine-tuning share the figures."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import balanced_accuracy_score, f1_score
from sklearn.neural_network import MLPClassifier
from transformers import PrinterCallback, set_seed

from farm_hf import (
    AuditReport,
    FaRMEraser,
    FaRMTrainer,
    FaRMTrainingArguments,
    demographic_parity,
    mdl,
    tpr_gap,
)
from farm_hf.auditing.audit import gather
from farm_hf.auditing.evaluate import RunFacts, evaluate
from farm_hf.auditing.probes import probe_table
from farm_hf.auditing.probes.scoring import Probing
from farm_hf.data.attributes import intersection
from farm_hf.data.groups import read_attributes
from farm_hf.data.splits import repeated_vectors
from farm_hf.data.tasks import read_task
from farm_hf.data.vectors import read_whole
from farm_hf.running.sites import Site

from .baselines import AdversarialTrainer
from .data import Split

PAPER_PROBE_ROWS = 3_000


def codes(column: pd.Series) -> np.ndarray:
    return pd.factorize(column, sort=True)[0]


def figures_of(report: AuditReport) -> dict[str, Any]:
    """The first attribute's figures and, under their names, the leakage of any others."""
    (_, first), *others = (report.attributes | report.intersections).items()
    leak, kept = first.after.leakage, report.usefulness
    figures = {
        "worst": leak.balanced_accuracy,
        "chance": leak.chance,
        "accuracy": leak.accuracy,
        "majority": leak.majority_rate,
        "r2": leak.r2,
        "mdl": first.after.mdl.bits / 1000,
        "v_measure": first.after.v_measure,
        "kept": first.neighbours_kept,
        "rank": kept.effective_rank_after,
        "task": kept.task_after and kept.task_after.value,
    }
    gaps = first.after.fairness.gaps if first.after.fairness else {}
    figures |= {name: gap.value for name, gap in gaps.items()}
    for name, found in zip(("second", "crossed"), (found for _, found in others), strict=False):
        figures[name] = found.after.leakage.balanced_accuracy
    return {name: value for name, value in figures.items() if value is not None}


def paper_probe(z: np.ndarray, split: Split, seed: int) -> float:
    """The accuracy of the paper's probe: a stock MLP on unscaled features of the fitting rows."""
    y, train = codes(split.groups.iloc[:, 0]), slice(min(split.n_fit, PAPER_PROBE_ROWS))
    test = slice(split.n_fit + split.n_probe, None)
    return float(MLPClassifier(random_state=seed).fit(z[train], y[train]).score(z[test], y[test]))


def corrupted(groups: pd.DataFrame, share: float, seed: int) -> pd.DataFrame:
    """The first attribute with a share of its rows moved to another group; 1 shuffles it."""
    rng, y = np.random.default_rng(seed), codes(groups.iloc[:, 0])
    moved = (y + rng.integers(1, y.max() + 1, len(y))) % (y.max() + 1)
    y = rng.permutation(y) if share == 1 else np.where(rng.random(len(y)) < share, moved, y)
    return groups.assign(**{groups.columns[0]: y})


def fitted(eraser: Any, split: Split, seed: int, corruption: float = 0) -> Any:
    groups = split.groups[split.fit]
    groups = corrupted(groups, corruption, seed) if corruption else groups
    if isinstance(eraser, FaRMEraser):
        return eraser.fit(split.x[split.fit], sensitive_features=groups)
    return eraser.fit(split.x[split.fit], codes(groups.iloc[:, 0]))


def audited(
    z: np.ndarray, split: Split, seed: int, original: np.ndarray, continuous: bool = False
) -> AuditReport:
    """The audit of `z`, which holds all the split's rows, on those that were held out."""
    task = None if split.labels is None else read_task(split.labels[split.held], [])
    attributes = read_attributes(split.groups[split.held], continuous)
    views = [read_whole(x, "X") for x in (z[split.held], original)]
    evidence = gather(attributes, task, views, random_state=seed, probe_test=split.test_mask)
    return evaluate(evidence, RunFacts("audit"))


def measure_eraser(
    eraser: Any, split: Split, seed: int, corruption: float = 0, more: Callable | None = None
) -> dict[str, Any]:
    """`more(transform, z)` adds figures of the recipe's own."""
    start = time.perf_counter()
    transform = fitted(eraser, split, seed, corruption).transform
    seconds, z = time.perf_counter() - start, transform(split.x)
    continuous = split.groups.dtypes.iloc[0].kind == "f"
    report = audited(z, split, seed, split.x[split.held], continuous)
    history = {
        name: np.round(values, 3).tolist()
        for name, values in getattr(eraser, "history_", {}).items()
    }
    figures = figures_of(report) | {"seconds": seconds} | (more(transform, z) if more else {})
    return figures | ({"history": history} if history and not seed else {})


@dataclass(frozen=True)
class Corpus:
    """A split's rows as model inputs, how to make a model for them, and how to train it."""

    split: Split
    inputs: list[dict[str, Any]]
    new_model: Callable[[str], Any]
    arguments: dict[str, Any]
    tokenizer: Any = None


@dataclass(frozen=True)
class Tuning:
    """`model` is "stock", "narrow" or "paper". `adversary` is the weight of an AdS loss."""

    model: str
    arguments: dict[str, Any] = field(default_factory=dict)
    corruption: float = 0
    adversary: float = 0
    by_label: bool = False


def trained(
    tuning: Tuning, corpus: Corpus, seed: int, folder: str
) -> tuple[FaRMTrainer, list[dict]]:
    """The trainer after training, and all the split's rows with their true attributes."""
    split = corpus.split

    def rows(groups: pd.DataFrame) -> list[dict]:
        extra = groups.assign(labels=split.labels[: len(groups)]).to_dict("records")
        return [row | more for row, more in zip(corpus.inputs, extra, strict=False)]

    groups = split.groups[split.fit]
    train = rows(corrupted(groups, tuning.corruption, seed) if tuning.corruption else groups)
    set_seed(seed)
    model = corpus.new_model(tuning.model)
    quiet = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True, "logging_steps": 5}
    quiet["use_cpu"] = not torch.cuda.is_available()
    settings = quiet | {"per_device_eval_batch_size": 256} | corpus.arguments | tuning.arguments
    args = FaRMTrainingArguments(folder, protected_columns=list(groups), seed=seed, **settings)
    trainer = runner = FaRMTrainer(
        model, args, train_dataset=train, processing_class=corpus.tokenizer
    )
    if tuning.adversary:
        group = codes(groups.iloc[:, 0])
        train = [row | {"group": int(g)} for row, g in zip(train, group, strict=True)]
        common = {"train_dataset": train, "processing_class": corpus.tokenizer}
        runner = AdversarialTrainer(
            model,
            args,
            weight=tuning.adversary,
            by_label=tuning.by_label,
            groups=group.max() + 1,
            **common,
        )
    runner.remove_callback(PrinterCallback)
    runner.train()
    return trainer, rows(split.groups)


@dataclass(frozen=True)
class Outcome:
    """The protected layer and the prediction for each of a split's rows, and the logged terms."""

    z: np.ndarray
    predictions: np.ndarray
    history: dict[str, list[float]]


def outcome_of(tuning: Tuning, corpus: Corpus, seed: int) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        trainer, rows = trained(tuning, corpus, seed, folder)
        z = trainer.encode(rows)
    last = Site.classifier(trainer.model).module(trainer.model).eval()
    predictions = last(torch.tensor(z, device=trainer.model.device)).argmax(1).cpu().numpy()
    steps = [step for step in trainer.state.log_history if "rate_gap" in step]
    names = ("task_loss", "rate_gap") if steps else ()
    return Outcome(z, predictions, {n: [round(step[n], 3) for step in steps] for n in names})


def measure_tuning(
    tuning: Tuning, corpus: Corpus, seed: int, as_the_paper: bool = False
) -> dict[str, Any]:
    """Accuracy, gaps and the worst probe. `as_the_paper` adds what only the paper's tables have."""
    split, outcome = corpus.split, outcome_of(tuning, corpus, seed)
    labels, predictions = split.labels[split.held], outcome.predictions[split.held]
    z, groups = outcome.z[split.held], split.groups[split.held]
    first = groups.iloc[:, 0]
    leak, *others = leakages(z, groups, split.test_mask, seed)
    figures = {
        "task": float(np.mean(predictions == labels)),
        "tpr_gap_rms": tpr_gap(labels, predictions, groups=first)["gap_rms"],
        "demographic_parity": demographic_parity(predictions, groups=first)["demographic_parity"],
        "worst": leak.balanced_accuracy,
        "chance": leak.chance,
        "accuracy": leak.accuracy,
        "majority": leak.majority_rate,
        "label_alone": _from_labels(labels, codes(first), split.test_mask),
    }
    figures |= {n: o.balanced_accuracy for n, o in zip(("second", "crossed"), others, strict=False)}
    if as_the_paper:
        figures |= {
            "task_f1": float(f1_score(labels, predictions, average="macro")),
            "mdl": mdl(z, groups=first, random_state=seed).bits / 1000,
            "paper_probe": paper_probe(outcome.z, split, seed),
        }
        figures |= {"history": outcome.history} if outcome.history and not seed else {}
    return figures


def leakages(z: np.ndarray, groups: pd.DataFrame, test: np.ndarray, seed: int) -> list[Any]:
    """The audit's probes alone, for each attribute and their intersection."""
    attributes = read_attributes(groups)
    attributes += [intersection(attributes)] if len(attributes) > 1 else []
    probings = [Probing.of(attribute, test, repeated_vectors(z), seed) for attribute in attributes]
    return [probing.score(probing.posteriors(z, probe_table()))[0][0] for probing in probings]


def _from_labels(labels: np.ndarray, groups: np.ndarray, test: np.ndarray) -> float:
    """The balanced accuracy of the best guess of the group from the true label alone."""
    guess = pd.crosstab(labels[~test], groups[~test], normalize="columns").idxmax(axis=1)
    return float(balanced_accuracy_score(groups[test], guess.reindex(labels[test], fill_value=0)))
