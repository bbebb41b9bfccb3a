"""The trainer as people use it: every layer of a stock MiniLM, on real posts."""

import tempfile
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer
from transformers import AutoTokenizer, PrinterCallback, Trainer, TrainingArguments, set_seed

from farm_hf import FaRMTrainer, FaRMTrainingArguments, audit, tpr_gap

from . import data
from .data import BFLOAT16, MINILM
from .recipes import Run, new_classifier
from .top_layer import TOKENS
from .unpadded import unpadded

TRAINING_ROWS, TEST_ROWS = 3_500, 4_000
# What `farm-hf train --epochs 2` chooses for that many rows.
SCHEDULE = {
    "num_train_epochs": 2,
    "per_device_train_batch_size": 64,
    "learning_rate": 1e-4,
    "warmup_steps": 11,
}
_QUIET = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True}
# Each file of abusive posts, and its attribute.
_ABUSE = {
    "measuring_hate": ("measuring_hate", "identity"),
    "hatexplain": ("hatexplain_train", "african"),
    "edos": ("edos", "women"),
}
COLUMNS = {
    "within_labels": ("leakage within labels", "%"),
    "common_label": ("commonest label", "%"),
}


@dataclass(frozen=True)
class Method:
    """The arguments that differ from the defaults. FairGrad's rate replaces our trainer."""

    arguments: dict[str, Any] = field(default_factory=dict)
    is_shuffled: bool = False
    fairness_rate: float | None = None


_WEIGHTS_ALONE = {"farm_lambda": 0, "farm_reweight": True}
METHODS = {
    "plain": Method({"farm_lambda": 0}),
    "reweighted": Method(_WEIGHTS_ALONE),
    "FairGrad": Method(fairness_rate=0.1),
    "default, left wide": Method({"farm_narrow_width": None}),
    "default, λ = 0": Method(_WEIGHTS_ALONE | {"farm_feedback": 14, "farm_narrow_width": 1}),
    "default, shuffled": Method(is_shuffled=True),
    "default": Method(),
}


def every_layer(run: Run) -> None:
    """Dialect has every control. The other sets have the plain model."""
    for name in ("dialect", *_ABUSE):
        for seed in run.seeds[:1] if name == "edos" else run.seeds:
            for method in METHODS if name == "dialect" else ("plain", "default"):
                key = {"data": name, "method": method, "seed": seed}
                run.store.once("every_layer", key, partial(measure, name, METHODS[method], seed))


def narrowing_cost(run: Run) -> None:
    """The accuracy that the narrow layer costs where it is at risk: a low rate, or many classes."""
    for case, name, rate in (
        ("dialect, rate 2e-5", "dialect", 2e-5),
        ("12 topics", "topics", 1e-4),
    ):
        for seed in run.seeds[:1]:
            for method in ("default, left wide", "default"):
                chosen = Method(METHODS[method].arguments | {"learning_rate": rate})
                key = {"case": case, "method": method, "seed": seed}
                run.store.once("narrowing_cost", key, partial(measure, name, chosen, seed, False))


def measure(name: str, method: Method, seed: int, probes: bool = True) -> dict[str, float]:
    train, test = rows_of(name, seed)
    z, logits = outputs(trained(train, method, seed), test)
    labels, groups, predictions = test.labels.to_numpy(), test.group.to_numpy(), logits.argmax(1)
    figures = {
        "task": float(np.mean(predictions == labels)),
        "common_label": float(np.bincount(labels).max() / len(labels)),
        "tpr_gap_rms": tpr_gap(labels, predictions, groups=groups)["gap_rms"],
    }
    if name == "dialect":
        errors = pd.Series(predictions != labels).groupby([groups, labels]).mean()
        kinds = ("flagged", "missed")
        figures |= {f"{kinds[label]}_{group}": rate for (group, label), rate in errors.items()}
    if probes:
        report = audit(z[:, z.any(0)], {"group": groups}, labels, predictions, random_state=seed)
        found = report.attributes["group"].after
        figures |= {
            "within_labels": found.within_labels.balanced_accuracy,
            "worst": found.leakage.balanced_accuracy,
            "majority": found.leakage.majority_rate,
        }
    return figures


def rows_of(name: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training rows and the test rows, with `input_ids`, `labels` and `group`."""
    first_test_row = TRAINING_ROWS
    if name == "dialect":
        split = data.dialect(seed)
        table, first_test_row = data.table("dialect").iloc[split.rows], split.n_fit
        labels, groups = table.flagged, table.dialect
    elif name == "topics":
        table = data.table("happydb").drop_duplicates("text").sample(frac=1, random_state=seed)
        words = TfidfVectorizer(stop_words="english", min_df=5).fit_transform(table.text)
        labels, groups = KMeans(12, random_state=seed).fit_predict(words), table.parenthood
    else:
        file, attribute = _ABUSE[name]
        table = pd.read_csv(data.DATA / "abuse" / f"{file}.csv.gz", keep_default_na=False)
        table = table.drop_duplicates("text").sample(frac=1, random_state=seed)
        labels, groups = table.label, table[attribute]
    rows = table.assign(labels=pd.factorize(labels, sort=True)[0], group=groups)
    tokenize = partial(AutoTokenizer.from_pretrained(MINILM), truncation=True, max_length=TOKENS)
    train, test = (
        part[["labels", "group"]].assign(input_ids=tokenize(part.text.tolist())["input_ids"])
        for part in (rows[:TRAINING_ROWS], rows[first_test_row:][:TEST_ROWS])
    )
    return train, test


def trained(rows: pd.DataFrame, method: Method, seed: int) -> Any:
    set_seed(seed)
    model = new_classifier(MINILM, int(rows.labels.max()) + 1, "stock")
    if method.is_shuffled:
        rows = rows.assign(group=np.random.default_rng(seed).permutation(rows.group))
    has_gpu = torch.cuda.is_available()
    settings = _QUIET | SCHEDULE | {"seed": seed, "use_cpu": not has_gpu, "bf16": BFLOAT16}
    given = {"processing_class": AutoTokenizer.from_pretrained(MINILM)}
    with tempfile.TemporaryDirectory() as folder, unpadded(model.bert):
        if method.fairness_rate:
            args = TrainingArguments(folder, remove_unused_columns=False, **settings)
            trainer = FairGradTrainer(model, args, rows, method.fairness_rate, **given)
        else:
            settings |= {"protected_columns": ["group"]} | method.arguments
            args = FaRMTrainingArguments(folder, **settings)
            trainer = FaRMTrainer(model, args, train_dataset=rows.to_dict("records"), **given)
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    return trainer.accelerator.unwrap_model(model, keep_fp32_wrapper=False)


class FairGradTrainer(Trainer):
    """The stock trainer with the loss of the package fairgrad, under equalised odds."""

    def __init__(
        self, model: Any, args: Any, rows: pd.DataFrame, rate: float, **given: Any
    ) -> None:
        from fairgrad.torch import CrossEntropyLoss

        rows = rows.assign(group=pd.factorize(rows.group, sort=True)[0])
        super().__init__(model, args, train_dataset=rows.to_dict("records"), **given)
        self.criterion = CrossEntropyLoss(
            fairness_measure="equal_odds",
            y_train=rows.labels.to_numpy(),
            s_train=rows.group.to_numpy(),
            fairness_rate=rate,
        )

    def compute_loss(self, model: Any, inputs: dict, *_: Any, **__: Any) -> torch.Tensor:
        groups, labels = inputs.pop("group"), inputs.pop("labels")
        return self.criterion(model(**inputs).logits, labels, groups, mode="train")


@torch.no_grad()
def outputs(model: Any, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The encoder's output for each row's first token, and the logits."""
    tokenizer, order = AutoTokenizer.from_pretrained(MINILM), rows.input_ids.map(len).argsort()
    states, logits = [], []
    with unpadded(model.eval().bert), torch.autocast("cpu", torch.bfloat16, enabled=BFLOAT16):
        for part in np.array_split(order.to_numpy(), len(rows) // 64):
            batch = tokenizer.pad(
                {"input_ids": rows.input_ids.iloc[part].tolist()}, return_tensors="pt"
            )
            output = model.bert(**batch.to(model.device))
            states.append(output.last_hidden_state[:, 0].float())
            logits.append(model.classifier(output.pooler_output).float())
    places = order.to_numpy().argsort()
    return torch.cat(states)[places].cpu().numpy(), torch.cat(logits)[places].cpu().numpy()


RECIPES = {"every_layer": every_layer, "narrowing_cost": narrowing_cost}
