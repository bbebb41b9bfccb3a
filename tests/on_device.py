"""Run by `test_device`: every method, runner and trainer on a second device, and on the CPU."""

import json
import os
import sys
import tempfile
import traceback
import warnings
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from accelerate.state import AcceleratorState
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from transformers import (
    AutoModel,
    AutoModelForTokenClassification,
    DataCollatorForTokenClassification,
)

import farm_hf
from farm_hf.erasure.methods import METHODS
from farm_hf.running.classifier import Classifier
from farm_hf.running.encoder import Encoder

from . import tiny
from .language.test_adapter import GENDER, TEXTS, TOKENIZER, TWINS, make_model
from .rewards.rewarding import make_reward_model, trained_on
from .simulated import DEVICE, FromLists, Simulating

FOLDER = Path(tempfile.mkdtemp(dir="."))


def eraser(method, device):
    rng = np.random.default_rng(0)
    x, groups = rng.normal(size=(200, 6)).astype("f"), rng.integers(2, size=200)
    x[:, 0] += 3 * groups
    attributes = pd.DataFrame({"group": groups, "age": rng.random(200)})
    given = {"sensitive_features": attributes, "keep": x[:, 1] > 0, "twins": x + np.eye(6)[0]}
    given = {name: value for name, value in given.items() if name in METHODS[method].takes}
    options = {"epochs": 2, "continuous": ["age"], "random_state": 0, "device": device}
    return farm_hf.FaRMEraser(method, **options).fit(x, **given).transform(x.astype(float))


def encoder(device):
    return Encoder(str(tiny.make_encoder(FOLDER / "encoder")), device)(TEXTS[:8]).vectors


def classifier(device):
    tiny.make_classifier().save_pretrained(FOLDER / "classifier")
    TOKENIZER.save_pretrained(FOLDER / "classifier")
    return Classifier.load(str(FOLDER / "classifier"), device)(TEXTS[:8]).logits


def erasing_adapter(kind, given, device):
    adapter = farm_hf.erasing_adapter(make_model(kind).to(device), TOKENIZER, TEXTS[:16], **given)
    report = farm_hf.audit_adapter(
        adapter, TOKENIZER, TEXTS[16:20], twins=TWINS[16:20], prompts=["the day"]
    )
    return [report.twin_divergence.after.value, report.odds[0].mean.after.value]


def repair(make, device):
    torch.manual_seed(0)
    model, terms = make().to(device).eval(), {"women": ["she"], "men": ["he"]}
    adapter = farm_hf.counterfactual_adapter(model, TOKENIZER, TEXTS[:16], terms, steps=2)
    report = farm_hf.audit_terms(adapter, TOKENIZER, TEXTS[16:24], terms, original=model)
    return [figure.after.value for each in report.findings for figure in each.figures]


def trainer(kind, device, **options):
    torch.manual_seed(0)
    model, rows, given = tiny.make_classifier(), tiny.make_rows(48), {}
    if kind == "lora":
        model = get_peft_model(model, LoraConfig(task_type="SEQ_CLS"))
    if kind == "narrow":
        model = farm_hf.BertForFaRMClassification(
            farm_hf.BertForFaRMConfig(**model.config.to_dict())
        )
    if kind == "tokens":
        model = AutoModelForTokenClassification.from_config(tiny.make_config(num_labels=3))
        rows = tiny.make_tagged(48)
        given = {"data_collator": DataCollatorForTokenClassification(TOKENIZER)}
    AcceleratorState._reset_state(reset_partial_state=True)
    options |= {"per_device_train_batch_size": 12, "gradient_accumulation_steps": 2}
    with patch.dict(os.environ, ACCELERATE_TORCH_DEVICE=str(device)):
        options |= {"use_cpu": device == "cpu", "dataloader_pin_memory": False}
        found = tiny.make_trainer(FOLDER / "run", model, rows, given, **options)
        found.train()
    assert model.device == torch.device(device)
    figures = [found.evaluate(rows)["eval_tpr_gap"], *found.encode(rows).ravel()]
    if kind == "narrow":
        figures.append(found.audit(tiny.make_rows(48, 1)).usefulness.task_after.value)
        ruled = found.constrain(tiny.make_rows(120, 2))
        figures += ruled(torch.tensor([[2, 5, 7, 3]]).to(ruled.device)).logits.tolist()[0]
    return figures


def reward_trainer(device):
    pairs = Dataset.from_list(tiny.make_pairs(48))
    AcceleratorState._reset_state(reset_partial_state=True)
    options = {"per_device_train_batch_size": 12, "gradient_accumulation_steps": 2}
    options |= {"use_cpu": device == "cpu", "dataloader_pin_memory": False, "farm_reweight": True}
    with patch.dict(os.environ, ACCELERATE_TORCH_DEVICE=str(device)):
        found = trained_on(FOLDER / "run", pairs, make_reward_model().float(), **options)
    assert found.model.device == torch.device(device)
    return [found.evaluate(pairs)["eval_reward_gap"], *found.encode(pairs).ravel()]


def mistake(device):
    return (torch.ones(2, device=device) + torch.ones(2)).tolist()


AGE = {"protected_columns": ["gender", "age"], "continuous_columns": ["age"]}
CASES = {
    **{f"the {method} eraser": partial(eraser, method) for method in METHODS},
    "an encoder": encoder,
    "a classifier": classifier,
    "an adapter from twins": partial(erasing_adapter, "llama", {"twins": TWINS[:16]}),
    "an adapter from groups": partial(erasing_adapter, "t5", {"sensitive_features": GENDER[:16]}),
    "a classifier's repair": partial(repair, tiny.make_classifier),
    "a reranker's repair": partial(repair, partial(tiny.make_classifier, num_labels=1)),
    "an encoder's repair": partial(repair, lambda: AutoModel.from_config(tiny.make_config())),
    "a narrow model's training": partial(trainer, "narrow"),
    "training with LoRA and a quantity": partial(trainer, "lora", **AGE),
    "training by the paper": partial(trainer, "stock", farm_method="paper", **AGE),
    "training a tagger": partial(trainer, "tokens"),
    "training a reward model": reward_trainer,
    "a mistake": mistake,
}


def outcome(case):
    """The largest difference from the CPU's result, or the error."""
    expected = case("cpu")
    try:
        with Simulating(), FromLists():
            return float(np.abs(np.subtract(case(DEVICE), expected)).max())
    except Exception:
        return traceback.format_exc()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    Path(sys.argv[1]).write_text(json.dumps({name: outcome(case) for name, case in CASES.items()}))
