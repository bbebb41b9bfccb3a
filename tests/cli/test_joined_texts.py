"""`--text` given twice is one text, as BEIR joins a title and a body."""

import pandas as pd
import pytest
from sentence_transformers import SentenceTransformer

from farm_hf import FaRMEraser
from farm_hf.cli.files.reading import read_files
from farm_hf.cli.requests import DataOptions

from .. import interface

JOINED = ["good film she was new", "he was old", "bad trip", "NA she"]


@pytest.fixture(autouse=True)
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = {"text": ["she was new", "he was old", "", "she"], "gender": list("fmmf")}
    titled = pd.DataFrame(rows | {"title": ["good film", None, "bad trip", "NA"]})
    titled.to_json("corpus.jsonl", orient="records", lines=True)


def test_every_command_takes_several():
    found = [flags["--text"] for flags in interface.commands().values() if "--text" in flags]
    assert len(found) >= 8 and all(flag["multiple"] for flag in found)


def test_columns_are_joined_in_the_order_given():
    columns = ["title", "text"]
    files = read_files(DataOptions("corpus.jsonl", ["gender"], columns, unknown=["NA"]))
    assert files.texts == list(files.data.inputs) == JOINED


def test_apply_encodes_the_joined_text(cli, encoder_dir, sentences):
    encoder = SentenceTransformer(str(encoder_dir))
    eraser = FaRMEraser("linear").fit(encoder.encode(list(sentences.text)), sentences.gender)
    (model := eraser.with_encoder(encoder)).save("eraser")
    command = "apply corpus.jsonl --text title --text text --model eraser --output out.parquet"
    code, printed = cli(*command.split())
    assert code == 0, printed
    for ours, theirs in zip(
        pd.read_parquet("out.parquet").vector, model.encode(JOINED), strict=True
    ):
        assert ours == pytest.approx(theirs, abs=1e-4)
