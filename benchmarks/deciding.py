"""Decisions that meet a stated gap, beside other ways to get them."""

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from fairlearn.postprocessing import ThresholdOptimizer
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import Pipeline
from transformers import AutoTokenizer

from farm_hf import FaRMClassifier
from farm_hf.data.groups import read_attributes
from farm_hf.data.tasks import read_task
from farm_hf.data.tasks.data import Data
from farm_hf.decisions.criteria import Aim
from farm_hf.decisions.estimators import linear_estimator
from farm_hf.decisions.last_layer import Layer, Refit, refit_layer

from . import data, every_layer, releases
from .data import Split
from .recipes import Run
from .skewed_rows import many_classes
from .top_layer import TOKENS

# Each method's targets, from the weakest. The tables of single figures show the default.
TARGETS, DEFAULT = (0.12, 0.08, 0.05, 0.02, 0.0), 0.02
_GAPS = (8, 6, 5, 4, 3)
COLUMNS = {
    "lost": ("accuracy lost", "%"),
    **{f"within_{gap}": (f"gap ≤ {gap}", "%") for gap in _GAPS},
    "narrowest": ("smallest gap", "%"),
    "at_narrowest": ("task there", "%"),
    "one_fit_s": ("plain fit, s", ".3f"),
    "layer_fits": ("last layer / plain", ".1f"),
    "fits": ("FaRMClassifier / plain", ".1f"),
}
FINE_TUNED = "dialect, fine-tuned"
_ADULT_COLUMNS = (
    "age workclass weight education years marital occupation relationship race sex gain loss "
    "hours country income"
)


@cache
def adult_table() -> pd.DataFrame:
    options = {"names": _ADULT_COLUMNS.split(), "skipinitialspace": True, "comment": "|"}
    paths = (data.DATA / "adult" / f"adult.{part}.gz" for part in ("data", "test"))
    frame = pd.concat([pd.read_csv(path, **options) for path in paths], ignore_index=True)
    return frame.assign(income=frame.income.str.rstrip("."))


def adult(seed: int) -> Split:
    """Half the rows fit. The inputs are every column but sex and the census weight."""
    frame = adult_table()
    inputs = pd.get_dummies(frame.drop(columns=["sex", "weight", "income"])).to_numpy("f")
    rows = np.random.default_rng(seed).permutation(len(frame))
    return data.split_of(frame, rows, ["sex"], "income", len(rows) // 2, 0).with_vectors(inputs)


@cache
def texts(name: str) -> pd.DataFrame:
    if name != "measuring_hate":
        return data.table(name)
    frame = pd.read_csv(data.DATA / "abuse" / f"{name}.csv.gz", keep_default_na=False)
    return frame.sample(10_000, random_state=0)


def vectors(name: str) -> np.ndarray:
    def encode() -> np.ndarray:
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer(data.MINILM).to(torch.bfloat16)
        model.max_seq_length = 64
        encoded = model.encode(texts(name).text.tolist(), batch_size=64, convert_to_tensor=True)
        return encoded.float().cpu().numpy()

    return data.cached(f"{name}-minilm-bfloat16", encode)


def happydb(attribute: str, label: str, seed: int) -> Split:
    split = data.skewed(texts("happydb"), seed, 0.8, [attribute], label)
    return split.with_vectors(vectors("happydb"))


def measuring_hate(seed: int) -> Split:
    frame, rows = texts("measuring_hate"), np.random.default_rng(seed).permutation(10_000)
    split = data.split_of(frame, rows, ["identity"], "label", 5_000, 0)
    return split.with_vectors(vectors("measuring_hate"))


def plainly_trained(seed: int) -> tuple[pd.DataFrame, np.ndarray, Layer]:
    """The rows that a plain MiniLM was not trained on, its last layer's inputs, and that layer."""
    frame = data.table("dialect").iloc[data.dialect(seed).rows[every_layer.TRAINING_ROWS :]]

    def train() -> np.ndarray:
        rows = every_layer.rows_of("dialect", seed)[0]
        model = every_layer.trained(rows, every_layer.METHODS["plain"], seed).cpu()
        tokenizer = AutoTokenizer.from_pretrained(data.MINILM)
        tokens = tokenizer(frame.text.tolist(), truncation=True, max_length=TOKENS)
        states = every_layer.outputs(model, frame.assign(input_ids=tokens["input_ids"]))[0]
        x, last = model.bert.pooler(torch.tensor(states)[:, None]).detach(), model.classifier
        return np.block(
            [
                [x.numpy(), np.ones((len(x), 1), "f")],
                [last.weight.detach().numpy(), last.bias.detach().numpy()[:, None]],
            ]
        )

    x, last = np.split(data.cached(f"dialect-plain-{seed}", train), [len(frame)])
    return frame, x[:, :-1], Layer(last[:, :-1].T.astype(float), last[:, -1].astype(float))


def fine_tuned(seed: int) -> Split:
    """A seed draws 1,500 fitting rows for one of three models."""
    frame, x, _ = plainly_trained(seed % 3)
    rows = np.random.default_rng(seed).permutation(len(frame))
    return data.split_of(frame, rows, ["dialect"], "flagged", 1_500, 0).with_vectors(x)


def dozen_classes(seed: int) -> Split:
    """A class has about 75 rows of one group and 25 of the other to fit on."""
    x, labels, groups = many_classes(51_200, 12, 2, seed)
    return Split(np.arange(len(x)), pd.DataFrame({"group": groups}), 1200, 0, labels, x)


TASKS = {
    "dialect": lambda seed: data.dialect(seed).with_vectors(vectors("dialect")),
    "social": partial(happydb, "parenthood", "social"),
    "agency": partial(happydb, "gender", "agency"),
    "measuring_hate": measuring_hate,
    FINE_TUNED: fine_tuned,
    "12 classes": dozen_classes,
    "Adult": adult,
}


@dataclass(frozen=True)
class Trial:
    """One split. Each method learns from its fitting rows, and gives decisions for the others."""

    task: str
    seed: int

    @cached_property
    def split(self) -> Split:
        split = TASKS[self.task](self.seed)
        return replace(split, groups=pd.factorize(split.groups.iloc[:, 0], sort=True)[0])

    @cached_property
    def finished(self) -> Layer | None:
        return plainly_trained(self.seed % 3)[2] if self.task == FINE_TUNED else None

    @property
    def learning(self) -> tuple[np.ndarray, ...]:
        split = self.split
        return tuple(part[split.fit] for part in (split.x, split.labels, split.groups))

    @property
    def new(self) -> np.ndarray:
        return self.split.x[self.split.held]

    @property
    def new_groups(self) -> np.ndarray:
        return self.split.groups[self.split.held]

    def estimator(self) -> Pipeline:
        if self.task != "Adult":
            return linear_estimator(self.split.x)
        trees = HistGradientBoostingClassifier(
            learning_rate=0.3, max_iter=25, random_state=self.seed
        )
        return Pipeline([("trees", trees)])

    def last_layer(self, target: float = DEFAULT) -> Refit:
        x, y, groups = self.learning
        rows = Data(
            read_attributes(groups), np.arange(len(y)), np.ones(len(y)), read_task(y, []), x
        )
        return refit_layer(rows, Aim(target_gap=target), self.seed, self.finished)

    def classifier(self) -> FaRMClassifier:
        x, y, groups = self.learning
        wrapped = self.estimator() if self.task == "Adult" else None
        return FaRMClassifier(wrapped, random_state=self.seed).fit(x, y, sensitive_features=groups)

    @cached_property
    def fitted_classifier(self) -> FaRMClassifier:
        return self.classifier()

    @cached_property
    def label_logits(self) -> tuple[np.ndarray, ...]:
        if self.finished is None:
            return self.logits(self.learning[1])
        return tuple(self.finished(x) @ [-1, 1] for x in (self.learning[0], self.new))

    def logits(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the fitting rows out of fold, and for the new rows."""
        x, model = self.learning[0], self.estimator()
        held_out = cross_val_predict(model, x, targets, cv=3, method="decision_function")
        return held_out, model.fit(x, targets).decision_function(self.new)

    @cached_property
    def plain(self) -> np.ndarray:
        logits = self.label_logits[1]
        return logits.argmax(1) if logits.ndim == 2 else (logits > 0).astype(int)

    def point(self, decisions: np.ndarray) -> list[float]:
        """The accuracy, and the root mean square of the classes' gaps in recall."""
        y = self.split.labels[self.split.held]
        recalls = pd.Series(decisions == y).groupby([y, self.new_groups]).mean().unstack()
        return [
            float(np.mean(decisions == y)),
            float(np.sqrt(np.mean((recalls[0] - recalls[1]) ** 2))),
        ]


# Each method yields its decisions at each of the targets, or its only ones.


def reweighted(trial: Trial) -> Iterator[np.ndarray]:
    x, y, groups = trial.learning
    table, model = pd.crosstab(y, groups).to_numpy(), trial.estimator()
    weights = (np.outer(table.sum(1), table.sum(0)) / table.sum() / table.clip(1))[y, groups]
    yield model.fit(x, y, **{f"{model.steps[-1][0]}__sample_weight": weights}).predict(trial.new)


def by_oxonfair(trial: Trial) -> Iterator[np.ndarray]:
    from oxonfair import DeepFairPredictor, group_metrics

    _, y, groups = trial.learning
    both = zip(trial.label_logits, trial.logits(groups), strict=True)
    held_out, new = (np.column_stack([label, expit(group)]) for label, group in both)
    predictor = DeepFairPredictor(y, held_out, groups, use_fast="hybrid")
    for target in TARGETS:
        objective = group_metrics.accuracy, group_metrics.equalized_odds, target
        predictor.fit(*objective, recompute=target == TARGETS[0])
        yield np.asarray(predictor.predict(new))


def by_thresholds(trial: Trial) -> Iterator[np.ndarray]:
    _, y, groups = trial.learning
    held_out, new = (logits[:, None].astype(float) for logits in trial.label_logits)
    model = ThresholdOptimizer(estimator=LogisticRegression(), constraints="equalized_odds")
    model.fit(held_out, y, sensitive_features=groups)
    yield model.predict(new, sensitive_features=trial.new_groups, random_state=trial.seed)


_RELEASED_RULE = """
import json, sys, warnings, numpy as np
from sklearn.linear_model import LogisticRegression
from farm_hf import FaRMClassifier
warnings.simplefilter("ignore")
for path in sys.argv[2:]:
    given, finished, found = dict(np.load(path)), None, []
    if "coef" in given:
        finished = LogisticRegression()
        finished.coef_, finished.intercept_ = given["coef"], given["intercept"]
        finished.classes_ = np.arange(2)
    for target in json.loads(sys.argv[1]):
        options = {"prefit": finished is not None, "random_state": int(given["seed"])}
        model = FaRMClassifier(finished, target_gap=target, **options)
        model.fit(given["x"], given["y"], sensitive_features=given["groups"])
        found.append(model.predict(given["new"]).tolist())
    print(json.dumps(found))
"""


def by_released_rule(trials: list[Trial]) -> list[list[list[int]]]:
    """The decisions of the last release's rule, for each trial and target."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{trial.seed}.npz") for trial in trials]
        for trial, path in zip(trials, paths, strict=True):
            (x, y, groups), more = trial.learning, {}
            if layer := trial.finished:
                more = {"coef": np.diff(layer.weight).T, "intercept": np.diff(layer.bias)}
            np.savez(path, x=x, y=y, groups=groups, new=trial.new, seed=trial.seed, **more)
        checkout = releases.unpack(releases.LAST_RELEASE, Path(folder))
        printed = releases.run_python(checkout, "-c", _RELEASED_RULE, json.dumps(TARGETS), *paths)
    return list(map(json.loads, printed.splitlines()))


def methods(task: str, trials: list[Trial]) -> dict[str, Callable[[Trial], Any]]:
    found = {"plain": lambda trial: [trial.plain], "reweighted": reweighted}
    if task == "Adult":
        found["FaRMClassifier"] = lambda trial: [trial.fitted_classifier.predict(trial.new)]
    else:
        released = cache(partial(by_released_rule, trials))
        found["new last layer"] = lambda trial: (
            trial.last_layer(target).layer(trial.new).argmax(1) for target in TARGETS
        )
        found["LinearPost"] = lambda trial: np.array(released()[trials.index(trial)])
    if task != "12 classes":
        found |= {"OxonFair": by_oxonfair, "ThresholdOptimizer, given groups": by_thresholds}
    if task != FINE_TUNED:
        found["FaRMClassifier, given groups"] = lambda trial: [
            trial.fitted_classifier.predict(trial.new, sensitive_features=trial.new_groups)
        ]
    return found


def measure(trial: Trial, method: Callable[[Trial], Any]) -> dict[str, Any]:
    curve = [trial.point(decisions) for decisions in (trial.plain, *method(trial))]
    accuracy, gap = curve[1 + TARGETS.index(DEFAULT) * (len(curve) > 2)]
    figures = {"task": accuracy, "tpr_gap_rms": gap, "lost": curve[0][0] - accuracy}
    return figures | {"curve": np.round(curve, 5).tolist()}


def along(curve: np.ndarray) -> dict[str, float]:
    """The best accuracy within each gap, on straight lines between a curve's points."""
    points = np.vstack([np.linspace(one, other, 200) for one, other in pairwise(curve)])
    reached = {f"within_{gap}": points[points[:, 1] <= gap / 100, 0] for gap in _GAPS}
    accuracy, gap = curve[curve[:, 1].argmin()].tolist()
    figures = {name: float(found.max()) for name, found in reached.items() if len(found)}
    return figures | {"narrowest": gap, "at_narrowest": accuracy}


def deciding(run: Run) -> None:
    """The fine-tuned models have few fitting rows, so they get three times the draws."""
    for task in TASKS:
        count = len(run.seeds) * (3 if task == FINE_TUNED else 1)
        trials = [Trial(task, run.seeds[0] + j) for j in range(count)]
        for name, method in methods(task, trials).items():
            key = {"data": task, "method": name}
            records = [
                run.store.once(
                    "deciding", key | {"seed": trial.seed}, partial(measure, trial, method)
                )
                for trial in trials
            ]
            curve = np.mean([record["figures"]["curve"] for record in records], axis=0)
            if len(curve) > 2 and task != "Adult":
                run.store.once("decision_curves", key, partial(along, curve))


def decision_cost(run: Run) -> None:
    """Median processor times of three runs, which take turns."""

    def ratios(trial: Trial) -> dict[str, float]:
        jobs = {"one_fit_s": partial(trial.estimator().fit, *trial.learning[:2])}
        jobs |= {} if trial.task == "Adult" else {"layer_fits": trial.last_layer}
        jobs |= {} if trial.finished else {"fits": trial.classifier}
        times = pd.DataFrame(
            {name: seconds(job) for name, job in jobs.items()} for _ in range(3)
        ).median()
        return (times / times.one_fit_s).to_dict() | {"one_fit_s": times.one_fit_s}

    for task in TASKS:
        run.store.once("decision_cost", {"data": task}, partial(ratios, Trial(task, run.seeds[0])))


def seconds(job: Callable[[], Any]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


RECIPES = {job.__name__: job for job in (deciding, decision_cost)}
