"""`farm-hf adapter`, and the code in its manual."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from huggingface_hub import ModelCard

from farm_hf import AdapterReport, swap_words
from farm_hf.language.reading import TextReader

from .test_adapter import TEXTS, TOKENIZER, TWINS, logits, make_model


@pytest.fixture
def files(tmp_path, monkeypatch, sentences):
    monkeypatch.chdir(tmp_path)
    for kind in ("gpt2", "t5"):
        make_model(kind).save_pretrained(kind)
        TOKENIZER.save_pretrained(kind)
    sentences[:100].assign(other=swap_words(sentences.text[:100])).to_csv("texts.csv")
    Path("texts.txt").write_text("\r\n".join([*TEXTS, "", *TWINS]), "utf-8-sig")
    Path("prompts.txt").write_text("the film was\na day\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        "texts.txt --model gpt2 --swap gender",
        "texts.csv --model t5 --text text --twin other --rank 2",
        "texts.csv --model gpt2 --text text --protected region --swap gender",
    ],
)
def test_the_command(files, whole_cli, arguments):
    more = "--prompts prompts.txt --words she,he --words good,bad --output out"
    status, printed = whole_cli("adapter", *arguments.split(), *more.split())
    assert status == 0, printed
    report, card = AdapterReport.load("out/report.json"), ModelCard.load("out/README.md")
    assert report.to_dict() == json.loads(Path("out/report.json").read_text())
    assert report.twin_divergence and len(report.odds) == 2
    assert "safe or unbiased" in Path("out/report.html").read_text()
    assert not any(b"the film was" in path.read_bytes() for path in Path("out").iterdir())
    review = pd.read_json("out-review/held_out.json").query("file == 'prompts'")
    assert review["log odds of she over he"].mean() == pytest.approx(
        report.odds[0].mean.after.value
    )
    assert card.data.base_model is None and "safe or unbiased" in card.text
    assert {path.suffix for path in Path("out").glob("[!.]*")} <= {
        ".json", ".safetensors", ".md", ".html"
    }  # fmt: skip
    exec(re.search(r"```python\n(.*?)```", card.text, re.DOTALL)[1], scope := {"NAME": "out"})
    assert (logits(scope["model"]) - logits(make_model(arguments.split()[2]))).abs().max() > 0.01


def test_no_held_out_text_is_a_fitting_text_or_its_twin(files):
    reader = TextReader(TOKENIZER, swap="gender")
    rows = reader.split("texts.txt", None, 256, 0)
    assert len(rows.test) >= 44 and not {*rows.test.text} & {*rows.fit.text, *rows.fit.twin}
    Path("test.txt").write_text(f"{TWINS[0].upper()}\nthe day\n")
    rows = reader.split("texts.txt", "test.txt", 256, 0)
    assert list(rows.test.text) == ["the day"] and rows.omissions[-1].rows == 1


def test_columns_are_joined_in_the_order_given(files, sentences):
    rows = TextReader(TOKENIZER, ["region", "text"], swap="gender").split("texts.csv", None, 9, 0)
    joined = sentences.region + " " + sentences.text
    assert list(rows.fit.text) == list(joined[rows.fit.row])


def test_mistakes_in_the_command_get_one_message(files, cli, encoder_dir):
    shutil.copytree(encoder_dir, "bert")
    for arguments, message in [
        ("texts.txt --model gpt2", "Say what to erase"),
        ("texts.csv --model gpt2 --swap gender", "--text"),
        ("texts.txt --model gpt2 --protected gender", "name columns"),
        ("prompts.txt --model gpt2 --swap gender", "0 texts to fit on"),
        ("texts.txt --model bert --swap gender", "is an embedding model"),
        ("texts.txt --model gpt2 --swap gender --prompts prompts.txt --words she", "two words"),
    ]:
        status, printed = cli("adapter", *arguments.split(), "--output", "out")
        assert status == 2 and message in printed and not Path("out").exists(), printed
