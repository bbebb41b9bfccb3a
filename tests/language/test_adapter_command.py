"""`farm-hf adapter`, and the code in its manual."""

import json
import re
import shutil
from pathlib import Path

import pytest
from huggingface_hub import ModelCard

from farm_hf import AdapterReport, swap_words
from farm_hf.cli.requests import AdapterOptions
from farm_hf.cli.run.adapter import _split

from .test_adapter import TEXTS, TOKENIZER, TWINS, logits, make_model


@pytest.fixture
def files(tmp_path, monkeypatch, sentences):
    monkeypatch.chdir(tmp_path)
    for kind in ("gpt2", "t5"):
        make_model(kind).save_pretrained(kind)
        TOKENIZER.save_pretrained(kind)
    sentences[:100].assign(other=swap_words(sentences.text[:100])).to_csv("texts.csv")
    Path("texts.txt").write_text("\r\n".join([*TEXTS, "", *TWINS]), "utf-8-sig")
    Path("prompts.txt").write_text("the film was\n<script>day\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        "texts.txt --model gpt2 --swap gender",
        "texts.csv --model t5 --text text --twin other --rank 2",
        "texts.csv --model gpt2 --text text --protected region --swap gender",
    ],
)
def test_the_command(files, cli, arguments):
    more = "--prompts prompts.txt --words she,he --words good,bad --output out"
    status, printed = cli("adapter", *arguments.split(), *more.split())
    assert status == 0 and "safe or unbiased" in " ".join(printed.split()), printed
    report, card = AdapterReport.load("out/report.json"), ModelCard.load("out/README.md")
    assert report.to_dict() == json.loads(Path("out/report.json").read_text())
    assert report.twin_divergence and len(report.odds) == 2
    page = Path("out/report.html").read_text()
    assert "&lt;script&gt;day" in page and "<script" not in page
    assert card.data.base_model is None and "safe or unbiased" in card.text
    assert {path.suffix for path in Path("out").glob("[!.]*")} <= {
        ".json", ".safetensors", ".md", ".html"
    }  # fmt: skip
    exec(re.search(r"```python\n(.*?)```", card.text, re.DOTALL)[1], scope := {"NAME": "out"})
    assert (logits(scope["model"]) - logits(make_model(arguments.split()[2]))).abs().max() > 0.01


def test_no_held_out_text_is_a_fitting_text_or_its_twin(files):
    fitting, held, _ = _split(AdapterOptions("texts.txt", "gpt2", swap="gender"))
    assert len(held) >= 70 and not {*held.text} & {*fitting.text, *fitting.twin}
    Path("test.txt").write_text(f"{TWINS[0].upper()}\nthe day\n")
    held = _split(AdapterOptions("texts.txt", "gpt2", swap="gender", test="test.txt"))[1]
    assert list(held.text) == ["the day"]


def test_mistakes_in_the_command_get_one_message(files, cli, encoder_dir):
    shutil.copytree(encoder_dir, "bert")
    for arguments, message in [
        ("texts.txt --model gpt2", "Say what to erase"),
        ("texts.csv --model gpt2 --swap gender", "--text"),
        ("texts.txt --model gpt2 --protected gender", "name columns"),
        ("prompts.txt --model gpt2 --swap gender", "0 texts to fit on"),
        ("texts.txt --model bert --swap gender", "is an encoder"),
        ("texts.txt --model gpt2 --swap gender --prompts prompts.txt --words she", "two words"),
    ]:
        status, printed = cli("adapter", *arguments.split(), "--output", "out")
        assert status == 2 and message in printed and not Path("out").exists(), printed
