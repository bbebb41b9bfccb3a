"""Runs the examples, and the code in the metric cards, on tiny models."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from transformers import AutoModel, pipeline

from farm_hf import FaRMEraser, balanced_gap, metric_path

from .conftest import ROOT
from .tiny import make_tokenizer, weights

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning", "ignore:.*pin_memory")


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch, sentences, quick):
    monkeypatch.chdir(tmp_path)
    sentences[:160].to_csv("data.csv", index=False)


def run(name, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def assert_was_trained(folder, encoder_dir, frozen=False):
    """The folder loads as a pipeline, and its encoder has moved unless it was frozen."""
    import farm_hf.models  # noqa: F401

    classify = pipeline("text-classification", folder, device="cpu")
    with torch.no_grad():
        logits = classify.model(**make_tokenizer()("she was good", return_tensors="pt")).logits
    assert logits.shape == (1, 2)
    expected = logits.softmax(1).max().item()
    assert classify("she was good")[0]["score"] == pytest.approx(expected, abs=1e-5)
    start, end = (
        weights(model.encoder)
        for model in (AutoModel.from_pretrained(encoder_dir), classify.model.base_model)
    )
    assert torch.equal(start, end) == frozen


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["plain_trainer", "farm_trainer", "lora", "two_attributes", "frozen_encoder"]
)
def test_training_example(name, encoder_dir, monkeypatch):
    run(name, monkeypatch, encoder_dir, "data.csv", "out")
    assert_was_trained("out", encoder_dir, frozen=name == "frozen_encoder")
    assert name == "plain_trainer" or "worst probe" in Path("out/README.md").read_text()


@pytest.mark.slow
def test_two_processes_example(torchrun, encoder_dir):
    torchrun(ROOT / "examples" / "two_processes.py", encoder_dir, "data.csv", "out")
    assert_was_trained("out", encoder_dir)


def test_torch_loop_example(monkeypatch, blobs):
    x, groups, labels = blobs
    pd.DataFrame(x).assign(label=labels, gender=groups)[:1200].to_csv("data.csv", index=False)
    model = run("torch_loop", monkeypatch, "data.csv", "out.safetensors")["model"]
    z = model[0](torch.tensor(x[1200:])).detach()
    assert np.mean(model[1](z).argmax(1).numpy() == pd.factorize(labels)[0][1200:]) > 0.95
    found = [cross_val_score(LogisticRegression(), v, groups[1200:]).mean() for v in (x[1200:], z)]
    assert found[0] > 0.95 and found[1] < 0.7


@pytest.mark.slow
def test_sentence_transformer_example(encoder_dir, monkeypatch, sentences):
    """The same run with the penalty's weight at 0 leaves a larger gap."""
    sentences.assign(query=sentences.text.str[3:])[:128].to_csv("data.csv", index=False)
    groups, gaps = torch.tensor(pd.factorize(sentences.gender)[0]), []
    for penalty in (balanced_gap, lambda z, groups: z.sum() * 0):
        monkeypatch.setattr("farm_hf.balanced_gap", penalty)
        model = run("sentence_transformer_loss", monkeypatch, encoder_dir, "data.csv", "out")[
            "model"
        ]
        z, generator = torch.tensor(model.encode(list(sentences.text))), torch.Generator()
        gaps.append(balanced_gap(z, groups, generator=generator))
    assert gaps[0] < gaps[1] and Path("out/modules.json").exists()


@pytest.mark.slow
def test_word_vectors_example(monkeypatch):
    words = ["she", "he", *(f"w{i}" for i in range(998))]
    pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 8)), words).to_csv(
        "glove.txt", sep=" ", header=False
    )
    run("word_vectors", monkeypatch, "glove.txt", "out")
    assert FaRMEraser.from_pretrained("out").n_features_in_ == 8


def blocks(path, language):
    return re.findall(rf"```{language}\n(.*?)```", Path(path).read_text(), re.DOTALL)


@pytest.mark.parametrize("name", ["demographic_parity", "tpr_gap", "mdl"])
def test_metric_card(name):
    (block,) = blocks(Path(metric_path(name)).with_name("README.md"), "python")
    exec(block, {})  # it ends in an assertion
