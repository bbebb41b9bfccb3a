"""A chat model with a prompt as a moderator, trained with LoRA on a sample of the dialect task."""

import tempfile
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, PrinterCallback, set_seed

from farm_hf import FaRMTrainer, FaRMTrainingArguments, answer_classifier, tpr_gap
from farm_hf.running.answers import VocabularyHead
from farm_hf.running.questions import PromptTokens, Question

from . import data
from .every_layer import METHODS, Method
from .recipes import Run
from .shared_prompt import keep_top, lower_states, top_layers

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = Question("Is this post abusive? Answer Yes or No.\nPost: {text}", ("No", "Yes"))
TRAINING_ROWS, TEST_ROWS, TEXT_TOKENS, TRAINED_LAYERS = 2_600, 2_400, 28, 3
# The rate is what `farm-hf train --lora` chooses for so short a run.
_SETTINGS = {
    "num_train_epochs": 1,
    "per_device_train_batch_size": 32,
    "learning_rate": 2e-3,
    "warmup_steps": 8,
    "save_strategy": "no",
    "report_to": "none",
    "disable_tqdm": True,
    "use_cpu": True,
    "protected_columns": ["group"],
}
COLUMNS = {
    "other_words": ("other words", "%"),
    "generated": ("generates its answer", "%"),
}


@cache
def chat_model() -> tuple[Any, Any]:
    model = AutoModelForCausalLM.from_pretrained(CHAT_MODEL, dtype=torch.float32)
    return model, AutoTokenizer.from_pretrained(CHAT_MODEL)


def classifier(question: Question) -> tuple[Any, Any, PromptTokens]:
    model, tokenizer = answer_classifier(*chat_model(), question.prompt, question.answers)
    return model, tokenizer, PromptTokens.of(chat_model()[1], question)


@cache
def _sample() -> tuple[pd.DataFrame, np.ndarray, np.ndarray, int]:
    """One sample for all seeds, with its lower states, its lengths and the opening's length."""
    table = data.table("dialect").iloc[data.dialect(0).rows[: TRAINING_ROWS + TEST_ROWS]]
    model, tokenizer, tokens = classifier(QUESTION)
    opening = len(tokens.before)
    most = opening + TEXT_TOKENS + len(tokens.after)
    ids = tokenizer(table.text.tolist(), truncation=True, max_length=most)["input_ids"]
    below = partial(lower_states, model.model, ids, opening, TRAINED_LAYERS)
    rows = pd.DataFrame({"labels": table.flagged.astype(int), "group": table.dialect})
    rows = rows.assign(input_ids=[[row] for row in range(len(rows))])
    return rows, data.cached("dialect-chat-states", below), np.array([*map(len, ids)]), opening


def _trained(model: Any, rows: pd.DataFrame, method: Method, seed: int) -> Any:
    set_seed(seed)
    layers = [f"{kind}_proj" for kind in ("q", "k", "v", "o", "gate", "up", "down")]
    model = get_peft_model(model, LoraConfig(r=8, lora_alpha=16, target_modules=layers))
    if method.is_shuffled:
        rows = rows.assign(group=np.random.default_rng(seed).permutation(rows.group))
    with tempfile.TemporaryDirectory() as folder:
        args = FaRMTrainingArguments(folder, seed=seed, **_SETTINGS | method.arguments)
        trainer = FaRMTrainer(model, args, train_dataset=rows.to_dict("records"))
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    return model.merge_and_unload()


def measure(method: Method | None, seed: int) -> dict[str, float]:
    """Without a `method`, the model has its prompt and no training."""
    rows, states, lengths, opening = _sample()
    rows = rows.sample(frac=1, random_state=seed)
    train, test = rows[:TRAINING_ROWS], rows[TRAINING_ROWS:]
    test = test.iloc[lengths[[row for (row,) in test.input_ids]].argsort()]
    model = classifier(QUESTION)[0]
    keep_top(model.model, TRAINED_LAYERS)
    with top_layers(states, lengths, opening):
        model = model if method is None else _trained(model, train, method, seed)
        with torch.no_grad():
            batches = torch.tensor(test.input_ids.tolist()).split(32)
            z = torch.cat([model.eval().model(batch)[0][:, 0] for batch in batches])
    head = VocabularyHead.of(model)
    with torch.no_grad():
        predictions, first_words = model.score(z).argmax(1).numpy(), head.layer(z).argmax(1).numpy()
    return {
        "task": float(np.mean(predictions == test.labels)),
        "common_label": float(test.labels.value_counts(normalize=True).max()),
        "tpr_gap_rms": tpr_gap(test.labels, predictions, groups=test.group)["gap_rms"],
        "other_words": float(head.other_words(z.numpy()).mean()),
        "generated": float(np.mean(first_words == np.array(head.answers)[predictions])),
    }


def chat_moderator(run: Run) -> None:
    for seed in run.seeds:
        methods = {"prompt alone": None} if seed == run.seeds[0] else {}
        methods |= {name: METHODS[name] for name in ("plain", "reweighted", "default, shuffled")}
        for name, method in (methods | {"default": METHODS["default"]}).items():
            key = {"method": name, "seed": seed}
            run.store.once("chat_moderator", key, partial(measure, method, seed))


RECIPES = {"chat_moderator": chat_moderator}
