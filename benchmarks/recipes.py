"""One short recipe for each experiment. Headline rows use every seed, the others the first."""

import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import FunctionTransformer
from transformers import AutoModelForSequenceClassification

from farm_hf import BertForFaRMClassification, FaRMEraser

from . import data, plain
from .baselines import GapOnly, Inlp, Leace
from .data import MINILM, Split
from .measures import (
    Corpus,
    Tuning,
    audited,
    codes,
    fitted,
    measure_eraser,
    measure_tuning,
    paper_probe,
    trained,
)
from .results import Store
from .top_layer import TopLayer
from .words import word_tasks

OURS = ("original", "paper", "weave")
TUNING_SEED = 100
TUNINGS = {
    "plain": Tuning("stock", {"farm_lambda": 0}),
    "reweighted": Tuning("stock", {"farm_lambda": 0, "farm_reweight": True}),
    "paper": Tuning("paper", {"farm_method": "paper"}),
    "paper, shuffled": Tuning("paper", {"farm_method": "paper"}, corruption=1),
    "balanced, stock classifier": Tuning("stock"),
    "balanced": Tuning("narrow"),
    "balanced, shuffled": Tuning("narrow", corruption=1),
}
RECIPES: dict[str, Callable[["Run"], None]] = {}


@dataclass(frozen=True)
class Run:
    """`others` are the user's own transformers, each entered as another row."""

    store: Store
    seeds: tuple[int, ...] = (0, 1, 2)
    others: dict[str, Any] = field(default_factory=dict)

    def erasers(
        self, seed: int, names: Iterable[str] | None = None, **paper: Any
    ) -> dict[str, Any]:
        known = {
            "original": FunctionTransformer(),
            "INLP": Inlp(),
            "LEACE": Leace(),
            "paper": FaRMEraser("paper", random_state=seed, **paper),
            "weave": FaRMEraser(random_state=seed),
        }
        chosen = {name: known[name] for name in names or known}
        return chosen | {name: clone(other, safe=False) for name, other in self.others.items()}

    def erase(
        self,
        experiment: str,
        split: Split,
        seed: int,
        erasers: dict,
        more: Callable | None = None,
        **key: Any,
    ) -> None:
        for method, eraser in erasers.items():
            extra = more and partial(more, method, split, seed)
            measure = partial(measure_eraser, eraser, split, seed, key.get("corruption", 0), extra)
            self.store.once(experiment, key | {"method": method, "seed": seed}, measure)

    def tune(
        self,
        experiment: str,
        corpus: Corpus,
        seed: int,
        tunings: dict,
        probe: bool = False,
        **key: Any,
    ) -> list:
        return [
            self.store.once(
                experiment,
                key | {"method": method, "seed": seed},
                partial(measure_tuning, tuning, corpus, seed, probe),
            )
            for method, tuning in tunings.items()
        ]


def recipe(function: Callable[[Run], None]) -> Callable[[Run], None]:
    RECIPES[function.__name__] = function
    return function


def with_paper_probe(
    method: str, split: Split, seed: int, transform: Callable, z: np.ndarray
) -> dict:
    return {"paper_probe": paper_probe(z, split, seed)}


def word_figures(
    vocabulary: tuple, method: str, split: Split, seed: int, transform: Callable, z: np.ndarray
) -> dict:
    figures = with_paper_probe(method, split, seed, transform, z)
    figures["matrix_rank"] = int(np.linalg.matrix_rank(z[split.held]))
    if method in ("paper", "weave"):
        scores = plain.probe_scores(
            z[split.held], codes(split.groups.gender)[split.held], split.test_mask, seed
        )
        figures["plain_probes"] = max(scores.values())
    if not seed:
        from sklearn.manifold import TSNE

        points = TSNE(max_iter=500, random_state=seed).fit_transform(z[-400:])
        figures["tsne"] = (
            np.c_[points, codes(split.groups.gender)[-400:]].astype(float).round(1).tolist()
        )
    return figures | (word_tasks(*vocabulary, transform, seed) if data.DATA.exists() else {})


def happydb(seed: int, *protected: str) -> Split:
    return data.happydb(seed, list(protected)).with_vectors(data.minilm("happydb"))


def top_layer_corpus(
    seed: int, protected: tuple[str, ...] = ("parenthood",), label: str = "social"
) -> Corpus:
    split = data.skewed(data.table("happydb"), seed, 0.8, list(protected), label)
    return on_states("happydb", split)


def on_states(name: str, split: Split) -> Corpus:
    """MiniLM's top layer and a classifier, on the cached output of the layers below."""

    def new_model(kind: str) -> Any:
        model = new_classifier(MINILM, 2, kind)
        model.bert = TopLayer(model.bert, data.states(name))
        return model

    settings = {"per_device_train_batch_size": 128, "learning_rate": 7e-4, "num_train_epochs": 3}
    return Corpus(split, [{"input_ids": [int(row)]} for row in split.rows], new_model, settings)


def new_classifier(name: str, labels: int, kind: str) -> Any:
    if kind == "stock":
        return AutoModelForSequenceClassification.from_pretrained(name, num_labels=labels)
    options = {"narrow_width": None, "classifier_type": "paper"} if kind == "paper" else {}
    return BertForFaRMClassification.from_pretrained(name, num_labels=labels, **options)


@recipe
def word_vectors(run: Run) -> None:
    for seed in run.seeds:
        split = data.gender_task(*data.glove(), seed)
        run.erase(
            "word_vectors", split, seed, run.erasers(seed), partial(word_figures, data.glove())
        )


@recipe
def passages(run: Run) -> None:
    """GAP stands in for the biographies' strong attribute."""
    for seed in run.seeds:
        run.erase("passages", data.gap(seed), seed, run.erasers(seed), with_paper_probe)


@recipe
def happy_moments(run: Run) -> None:
    """HappyDB stands in for the biographies' task."""
    for seed in run.seeds:
        for attribute in ("parenthood", "gender", "india"):
            run.erase(
                "happy_moments",
                happydb(seed, attribute),
                seed,
                run.erasers(seed),
                with_paper_probe,
                attribute=attribute,
            )


@recipe
def hard_cases(run: Run) -> None:
    cases = {
        "1,000 rows of width 768": data.few_wide_rows,
        "90/10": data.rare_group,
        "20 groups": data.twenty_groups,
    }
    for seed in run.seeds:
        for case, make in cases.items():
            run.erase("hard_cases", make(seed), seed, run.erasers(seed, OURS), case=case)


@recipe
def continuous(run: Run) -> None:
    seed = run.seeds[0]
    erasers = {"original": FunctionTransformer()}
    erasers |= {
        method: FaRMEraser(method, continuous=True, random_state=seed)
        for method in ("paper", "weave")
    }
    run.erase("continuous", happydb(seed, "age"), seed, erasers)


@recipe
def strengths(run: Run) -> None:
    seed = run.seeds[0]
    erasers = {f"weave {s:g}": FaRMEraser(strength=s, random_state=seed) for s in (0, 0.5, 2, 3)}
    erasers |= {f"INLP {rounds}": Inlp(rounds) for rounds in (10, 30)}
    for name, split in (
        ("word_vectors", data.gender_task(*data.glove(), seed)),
        ("passages", data.gap(seed)),
    ):
        run.erase("strengths", split, seed, erasers, data=name)


@recipe
def skew(run: Run) -> None:
    seed = run.seeds[0]
    for share in (0.8, 0.5, 0.6, 0.7):
        split = data.skewed(
            data.table("happydb"), seed, share, ["parenthood"], "social"
        ).with_vectors(data.minilm("happydb"))
        run.erase("skew", split, seed, run.erasers(seed), skewed_task, skew=share)


def skewed_task(method: str, split: Split, seed: int, transform: Callable, z: np.ndarray) -> dict:
    """As in the paper, the task's classifier learns from the skewed rows."""
    from sklearn.linear_model import LogisticRegression

    from farm_hf import demographic_parity, tpr_gap

    scaled = (z - z[split.fit].mean(0)) / z[split.fit].std()
    predictions = (
        LogisticRegression(C=0.02)
        .fit(scaled[split.fit], split.labels[split.fit])
        .predict(scaled[split.held])
    )
    labels, groups = split.labels[split.held], split.groups.iloc[split.held, 0]
    return with_paper_probe(method, split, seed, transform, z) | {
        "task": float(np.mean(predictions == labels)),
        "demographic_parity": demographic_parity(predictions, groups=groups)["demographic_parity"],
        "tpr_gap_rms": tpr_gap(labels, predictions, groups=groups)["gap_rms"],
    }


def tuned_adversary(run: Run) -> Tuning:
    """The setting that leaks least on a split of its own, within a point of the best accuracy."""
    trials = {
        f"adversarial {weight:g}{', by label' * by_label}": Tuning(
            "narrow", {}, 0, weight, by_label
        )
        for by_label, weights in ((False, (0.03, 0.1, 0.3, 1)), (True, (0.3, 1, 3, 10)))
        for weight in weights
    }
    found = [
        record["figures"]
        for record in run.tune("adversary", top_layer_corpus(TUNING_SEED), TUNING_SEED, trials)
    ]
    floor = max(figures["task"] for figures in found) - 0.01
    return min(
        zip(found, trials.values(), strict=True),
        key=lambda pair: (pair[0]["task"] < floor, pair[0]["worst"]),
    )[1]


def partitions() -> dict[str, Tuning]:
    return {"plain": TUNINGS["plain"]} | {
        f"{method}, {name}-partition": Tuning(
            TUNINGS[method].model, {"farm_method": method, "farm_partition": partition}
        )
        for method in ("paper", "balanced")
        for name, partition in (("N", "n"), ("1", "one"))
    }


@recipe
def two_attributes(run: Run) -> None:
    seed = run.seeds[0]
    run.tune("two_attributes", top_layer_corpus(seed, ("parenthood", "gender")), seed, partitions())


@recipe
def corruption(run: Run) -> None:
    seed = run.seeds[0]
    for share in (0.1, 0.3, 0.5):
        split = data.gender_task(*data.glove(), seed)
        run.erase("corrupted_erasing", split, seed, run.erasers(seed, OURS[1:]), corruption=share)
    tunings = {name: replace(TUNINGS[name], corruption=0.3) for name in ("paper", "balanced")}
    run.tune("corrupted_tuning", top_layer_corpus(seed), seed, tunings, corruption=0.3)


@recipe
def sweep(run: Run) -> None:
    seed = run.seeds[0]
    for method, values in (("paper", (1e-4, 1e-3, 1)), ("balanced", (0.1, 10))):
        for value in values:
            tuning = Tuning(TUNINGS[method].model, {"farm_method": method, "farm_lambda": value})
            run.tune(
                "sweep", top_layer_corpus(seed), seed, {method: tuning}, setting=f"λ = {value:g}"
            )
    tuning = Tuning("narrow", {"per_device_train_batch_size": 32, "learning_rate": 3e-4})
    run.tune("sweep", top_layer_corpus(seed), seed, {"balanced": tuning}, setting="batch 32")


@recipe
def collapse(run: Run) -> None:
    seed = run.seeds[0]
    run.erase(
        "collapse", data.gender_task(*data.glove(), seed), seed, {"Rc − R alone": GapOnly(seed)}
    )


@recipe
def cards(run: Run) -> None:
    """Makes the eraser whose card is in `model_cards/`. Its weights are not kept."""
    seed, folder = run.seeds[0], data.HERE.parent / "model_cards"
    split = data.gap(seed)
    eraser = fitted(FaRMEraser(random_state=seed), split, seed)
    eraser.head_.config.encoder, eraser.head_.config.pooling = MINILM, "mean"
    report = audited(eraser.transform(split.x), split, seed, original=split.x[split.held])
    with tempfile.TemporaryDirectory() as scratch:
        eraser.save_pretrained(scratch, report=report)
        (folder / "minilm-gap-gender-eraser.md").write_text(eraser.head_.model_card)


@recipe
def classifier_card(run: Run) -> None:
    """Makes the classifier whose card is in `model_cards/`. Its weights are not kept."""
    seed, corpus = run.seeds[0], top_layer_corpus(run.seeds[0])
    with tempfile.TemporaryDirectory() as scratch:
        (baseline, _), (trainer, rows) = (
            trained(TUNINGS[name], corpus, seed, scratch) for name in ("plain", "balanced")
        )
        trainer.audit(rows[corpus.split.held], baseline=baseline)
    path = data.HERE.parent / "model_cards" / "minilm-happydb-social-classifier.md"
    path.write_text(trainer.model.model_card)
