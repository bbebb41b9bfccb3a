import subprocess
from functools import partialmethod

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModelForSequenceClassification

from benchmarks import data, real_sets, recipes, render, shared_prompt
from benchmarks.__main__ import main
from benchmarks.results import Store
from benchmarks.top_layer import TopLayer, lower_states
from benchmarks.unpadded import unpadded
from farm_hf import FaRMEraser, answer_classifier, audit

from .conftest import ROOT
from .tiny import make_chat_model, make_chat_tokenizer, make_classifier, make_tokenizer


def test_top_layer_equals_the_whole_model(tmp_path, sentences):
    make_classifier(num_hidden_layers=2).save_pretrained(tmp_path)
    make_tokenizer().save_pretrained(tmp_path)
    model, texts = (
        AutoModelForSequenceClassification.from_pretrained(tmp_path),
        sentences.text[:20].tolist(),
    )
    expected = model(**make_tokenizer()(texts, padding=True, return_tensors="pt")).logits
    model.bert = TopLayer(model.bert, lower_states(str(tmp_path), texts))
    torch.testing.assert_close(model(torch.arange(20)[:, None]).logits, expected, atol=5e-3, rtol=0)


def test_skewed_splits(shared):
    splits = {
        skew: data.skewed(data.table("happydb"), 0, skew, ["parenthood"], "social")
        for skew in (0.5, 0.8)
    }
    for skew, split in splits.items():
        agree = split.labels == (split.groups.parenthood == "y").to_numpy()
        assert (
            agree[split.fit].mean() == pytest.approx(skew, abs=0.001)
            and agree[split.held].mean() == 0.5
        )
        assert len(set(split.rows)) == len(split.rows)
    assert list(splits[0.5].rows[splits[0.5].held]) == list(splits[0.8].rows[splits[0.8].held])


@pytest.mark.slow
def test_default_eraser_on_real_word_vectors(shared, quick):
    split = data.gender_task(*data.glove(), seed=7, each=1500)
    erased = (
        FaRMEraser(random_state=0)
        .fit(split.x[split.fit], split.groups[split.fit])
        .transform(split.x[split.held])
    )
    found = audit(erased, split.groups[split.held], original=split.x[split.held]).attributes[
        "gender"
    ]
    assert (
        found.before.leakage.balanced_accuracy > 0.98
        and found.after.leakage.balanced_accuracy < 0.75
    )
    assert found.neighbours_kept > 0.3


@pytest.mark.slow
def test_the_papers_sets_on_small_files_of_their_layout(
    tmp_path, sentences, encoder_dir, monkeypatch, quick
):
    rng = np.random.default_rng(0)
    frame = sentences.assign(
        profession=sentences.region,
        mention=sentences.label,
        sentiment=sentences.label,
        race=sentences.gender,
        age=sentences.age > 40,
    )
    frame[:70].to_csv(tmp_path / "train.csv", index=False)
    frame[70:140].to_csv(tmp_path / "test.csv", index=False)
    for name in ("pos_pos", "pos_neg", "neg_pos", "neg_neg"):
        np.save(
            tmp_path / f"{name}.npy",
            rng.normal(size=(50, 8)) + 3 * np.eye(8)[0] * name.endswith("pos"),
        )
    words = [*data.GENDER_PAIRS.replace("-", " ").split(), *(f"w{i}" for i in range(400))]
    pd.DataFrame(rng.normal(size=(420, 12)), words).to_csv(
        tmp_path / "glove.txt", sep=" ", header=False
    )
    monkeypatch.setattr(data, "DATA", tmp_path / "absent")
    # One row of each kind is enough to show that a layout is read.
    monkeypatch.setattr(recipes.Run, "erasers", partialmethod(recipes.Run.erasers, names=["LEACE"]))
    monkeypatch.setattr(real_sets, "TUNINGS", {"paper": recipes.TUNINGS["paper"]})
    monkeypatch.setattr(real_sets, "partitions", lambda: dict([recipes.partitions().popitem()]))

    results = tmp_path / "results"
    arguments = [f"--{name}={tmp_path}" for name in ("dial", "bios", "pan16")]
    arguments += [
        f"--glove={tmp_path / 'glove.txt'}",
        f"--encoder={encoder_dir}",
        f"--results={results}",
        "--seeds=1",
        "--transformer=sklearn.decomposition:PCA",
    ]
    main(arguments)
    stored = {path.name: path.read_text() for path in results.glob("*.jsonl")}
    assert set(stored) == {
        f"{name}.jsonl"
        for name in ("glove_300", "dial", "dial_constrained", "bios", "bios_constrained", "pan16")
    }
    dial = render.runs(Store(results), "dial")[0].groupby("method").worst.mean()
    assert dial["PCA"] > dial["LEACE"] and "| adversarial |" in (results / "tables.md").read_text()
    main(arguments)
    assert {path.name: path.read_text() for path in results.glob("*.jsonl")} == stored


def test_a_stored_run_names_its_commit_and_is_repeated_only_when_asked(tmp_path):
    def run(store, value, key="a"):
        return store.once("trial", {"key": key}, lambda: {"value": value})["figures"]["value"]

    assert [run(Store(tmp_path), 1), run(Store(tmp_path), 2, "b"), run(Store(tmp_path), 3)] == [
        1,
        2,
        1,
    ]
    again = Store(tmp_path, again=True)
    assert [run(again, 4), run(again, 5)] == [4, 4]
    assert [record["figures"]["value"] for record in again.records("trial")] == [4, 2]
    head = subprocess.run(
        ["git", "rev-parse", "HEAD"], cwd=ROOT, capture_output=True, text=True
    ).stdout
    assert (again.records("trial")[0]["environment"]["commit"] or "")[:7] == head[:7]


def test_the_docs_show_the_stored_runs():
    for page in render.PAGES:
        assert (
            render.filled(page.read_text(), Store(ROOT / "benchmarks" / "results"))
            == page.read_text()
        )


def test_the_unpadded_bert_has_the_stock_ones_gradients():
    model = make_classifier(num_hidden_layers=2).double()
    batch = make_tokenizer()(["she was very good", "bad"], padding=True, return_tensors="pt")
    expected = torch.autograd.grad(model(**batch).logits.sum(), list(model.parameters()))
    with unpadded(model.bert):
        found = torch.autograd.grad(model(**batch).logits.sum(), list(model.parameters()))
    torch.testing.assert_close(found, expected)


@pytest.mark.filterwarnings("ignore:.*past_key_values")
def test_a_shared_prompt_gives_the_stock_logits_and_gradients():
    own = make_chat_tokenizer()
    chat = make_chat_model(own, num_hidden_layers=2)
    model, tokenizer = answer_classifier(chat, own, "a good film {text}", ["No", "Yes"])
    texts, opening, weights = ["she was very good", "bad"], 4, list(model.parameters())
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    logits = model(**batch).logits
    with shared_prompt.shared_opening(opening):
        found = torch.autograd.grad(model(**batch).logits.sum(), weights)
    torch.testing.assert_close(found, torch.autograd.grad(logits.sum(), weights))

    ids = tokenizer(texts).input_ids
    states = shared_prompt.lower_states(model.model, ids, opening, top=1)
    shared_prompt.keep_top(model.model, 1)
    with shared_prompt.top_layers(states, np.array([*map(len, ids)]), opening):
        torch.testing.assert_close(model(torch.tensor([[0], [1]])).logits, logits)
