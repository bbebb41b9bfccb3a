"""The trainer beside its controls, and the paper's claims on a strong attribute."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from transformers import AutoTokenizer

from . import data
from .measures import Corpus, Tuning
from .real_sets import PAPER_TRAINING
from .recipes import (
    TUNINGS,
    Run,
    new_classifier,
    on_states,
    skewed_task,
    top_layer_corpus,
    tuned_adversary,
)

COLUMNS = {
    "label_alone": ("label alone", "%"),
}
TASKS: dict[str, Callable[[int], Corpus]] = {
    "dialect": lambda seed: on_states("dialect", data.dialect(seed)),
    "social": top_layer_corpus,
    "agency": lambda seed: top_layer_corpus(seed, ("gender",), "agency"),
}
LOSSES = {
    "plain": Tuning("stock", {"farm_lambda": 0}),
    "reweighted": Tuning("stock", {"farm_lambda": 0, "farm_reweight": True}),
    "shuffled": Tuning("stock", corruption=1),
    "no feedback": Tuning("stock", {"farm_feedback": 0}),
    "default": Tuning("stock"),
}
PUBLISHED = {"plain": Tuning("paper", {"farm_method": "paper", "farm_lambda": 0})} | {
    name: TUNINGS[name] for name in ("paper", "paper, shuffled")
}
TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"
# The rows for each model, beside the adversary. On dialect, our class has all of them.
_FEWER = {
    "stock": ("plain", "reweighted"),
    "narrow": ("shuffled", "no feedback", "default"),
}


def controls(run: Run) -> None:
    """Five seeds, counted on from the first of the run's."""
    adversary = tuned_adversary(run)
    for seed in range(run.seeds[0], run.seeds[0] + 5):
        for task, corpus in TASKS.items():
            for model, names in _FEWER.items():
                names = LOSSES if (task, model) == ("dialect", "narrow") else names
                tunings = {name: replace(LOSSES[name], model=model) for name in names}
                if model == "narrow":
                    tunings = {"adversarial": adversary} | tunings
                    tunings.pop("plain", None)
                run.tune(f"controls_{task}", corpus(seed), seed, tunings, model=model)


def constrained(run: Run) -> None:
    """The published loss on a weak attribute and on a strong one, with the paper's figures."""
    tunings = PUBLISHED | {"adversarial": tuned_adversary(run), "balanced": TUNINGS["balanced"]}
    seed = run.seeds[0]
    for experiment, task in (("constrained", "social"), ("constrained_dialect", "dialect")):
        run.tune(experiment, TASKS[task](seed), seed, tunings, probe=True)


def all_layers(run: Run) -> None:
    """The dialect task through every layer, at the paper's λ, rate, batch size and length."""
    seed, split = run.seeds[0], data.dialect(run.seeds[0])
    texts = data.table("dialect").text.iloc[split.rows].tolist()
    steady = {"lr_scheduler_type": "constant", "max_steps": 400, "bf16": data.BFLOAT16}
    tokenizer = AutoTokenizer.from_pretrained(TINY_BERT)
    tokens = tokenizer(texts, truncation=True, max_length=32)["input_ids"]
    inputs = [{"input_ids": ids} for ids in tokens]
    new_model = partial(new_classifier, TINY_BERT, 2)
    corpus = Corpus(split, inputs, new_model, PAPER_TRAINING | steady, tokenizer)
    run.tune("all_layers", corpus, seed, PUBLISHED, probe=True, encoder="BERT-Tiny, 400 updates")


def dialect_erasing(run: Run) -> None:
    """As for the paper's DIAL, the task's classifier learns from the skewed, erased rows."""
    seed = run.seeds[0]
    split = data.dialect(seed).with_vectors(data.minilm("dialect"))
    run.erase("dialect_erasing", split, seed, run.erasers(seed, depth=7), skewed_task)


RECIPES = {job.__name__: job for job in (controls, constrained, all_layers, dialect_erasing)}
