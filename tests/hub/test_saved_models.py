"""Model families by ways of saving: the code on a card gives the outputs that were audited."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import softmax
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

from farm_hf import AuditReport
from farm_hf.running.classifier import Classifier

from ..tiny import VOCAB, make_config, make_sentences, make_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
ROWS = pd.DataFrame(make_sentences(100))
XLNET = {"d_model": 16, "n_layer": 1, "n_head": 2, "d_inner": 32, "initializer_range": 0.2}
# Each family's config, and what is peculiar to its tokenizer.
FAMILIES = {
    "bert": (lambda: make_config("bert"), {}),
    "deberta": (lambda: make_config("deberta-v2"), {}),
    "llama": (lambda: make_config("llama"), {"pad_token": None, "eos_token": "[MASK]"}),
    "xlnet": (
        lambda: AutoConfig.for_model("xlnet", vocab_size=len(VOCAB), pad_token_id=0, **XLNET),
        {"padding_side": "left", "model_max_length": int(1e30)},
    ),
}
TRAIN = "train --epochs 1 --learning-rate 0.01"
WAYS = {
    "rule on an encoder": (AutoModel, "constrain"),
    "rule on a classifier": (AutoModelForSequenceClassification, "constrain"),
    "narrow": (AutoModel, TRAIN),
    "stock": (AutoModel, f"{TRAIN} --no-narrow"),
    "narrow with LoRA and a rule": (AutoModel, f"{TRAIN} --lora --target-gap 0.05"),
}


def save_base(family, auto_class):
    make, peculiar = FAMILIES[family]
    config, tokenizer = make(), make_tokenizer()
    config.pad_token_id = None if "pad_token" in peculiar else 0
    torch.manual_seed(0)
    auto_class.from_config(config).save_pretrained("base")
    tokenizer.save_pretrained("base")
    settings = Path("base/tokenizer_config.json")
    inputs = {"model_input_names": ["input_ids", "attention_mask"]}
    settings.write_text(json.dumps(json.loads(settings.read_text()) | peculiar | inputs))


def run_card(folder, texts):
    """The card's variables and its last `result`, if `texts` take the place of its example."""
    code = re.search(r"```python\n(.*?)```", Path(folder, "README.md").read_text(), re.S)[1]
    *setup, last = re.sub(r'\[?"Some text\."\]?', "texts", code).strip().splitlines()
    scope = {"NAME": folder, "texts": texts}
    exec("\n".join([*setup, f"result = {last}"]), scope)
    return scope


def run(cli, command):
    ROWS.to_csv("rows.csv", index=False)
    status, printed = cli(*command.split(), "rows.csv", "--text", "text")
    assert status == 0, printed


@pytest.mark.parametrize(
    ("family", "way"),
    # XLNet's attention has no linear layers for LoRA to adapt.
    [(f, way) for f in FAMILIES for way in WAYS if not (f == "xlnet" and "LoRA" in way)],
)
def test_a_cards_code_gives_the_audited_answers(cli, family, way):
    auto_class, command = WAYS[way]
    save_base(family, auto_class)
    run(cli, f"{command} --protected gender --label label --model base --output out")

    audited = pd.DataFrame(json.loads(Path("out-review/held_out.json").read_text()))
    answers = run_card("out", ROWS.text[audited.row].tolist())["result"]
    if torch.is_tensor(answers):  # from sentence-transformers
        names = json.loads(Path("out/config.json").read_text())["id2label"]
        answers = [{"label": names[str(int(p.argmax()))], "score": float(p.max())} for p in answers]
    answers = pd.DataFrame(answers)
    assert "trust_remote_code" not in Path("out/README.md").read_text()
    assert answers.label.tolist() == audited.prediction.tolist()
    log_scores = audited.filter(regex="^score").max(axis=1)
    np.testing.assert_allclose(np.log(answers.score), log_scores, atol=1e-4)
    assert not [path for path in Path("out").rglob("*") if path.suffix in (".bin", ".pkl", ".pt")]


@pytest.mark.parametrize("family", ["llama", "xlnet"])
def test_a_classifier_that_pads_in_its_own_way_gets_a_report(cli, family):
    save_base(family, AutoModelForSequenceClassification)
    run(cli, "audit --protected gender --label label --model base --output out")
    assert AuditReport.load("out/report.json").rows["audited"] == len(ROWS)


@pytest.mark.parametrize("family", ["llama", "xlnet"])
def test_an_erasers_card_gives_the_vectors_that_the_commands_give(cli, family):
    save_base(family, AutoModel)
    run(cli, "erase --protected gender --method linear --model base --output out")
    run(cli, "apply --model out --output erased.parquet")
    erased = np.stack(pd.read_parquet("erased.parquet").vector)
    np.testing.assert_allclose(run_card("out", ROWS.text.tolist())["documents"], erased, atol=1e-4)


@pytest.mark.parametrize("family", ["deberta", "llama"])
def test_a_repairs_card_gives_the_answers_that_the_commands_give(cli, family):
    save_base(family, AutoModelForSequenceClassification)
    Path("who.csv").write_text("group,term\nwomen,she\nmen,he\n")
    run(cli, "repair --terms who.csv --sentences 10 --steps 1 --model base --output out")
    texts = ROWS.text[:20].tolist()
    scores = [answer["score"] for answer in run_card("out", texts)["result"]]
    expected = softmax(Classifier.load("out")(texts).logits, axis=1).max(1)
    np.testing.assert_allclose(scores, expected, atol=1e-5)
