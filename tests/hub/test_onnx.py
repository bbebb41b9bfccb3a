import json
from pathlib import Path

import numpy as np
import pytest
from onnxruntime import InferenceSession
from sentence_transformers.sentence_transformer import modules
from transformers import AutoTokenizer

from farm_hf.hub import onnx

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")


@pytest.mark.parametrize("method", ["weave", "paper"])
def test_the_eraser_alone(make_source, fit, cli, sentences, method):
    source = make_source(modules.Normalize())
    (eraser := fit(source, method)).save_pretrained("out")
    assert cli("export", "out", "--output", "e.onnx")[0] == 0
    session, x = InferenceSession("e.onnx"), source.encode(sentences.text[:130].tolist())
    for rows in (x[:1], x[:7], x, np.zeros_like(x[:2])):
        (erased,) = session.run(["erased"], {"vectors": rows})
        np.testing.assert_allclose(erased, eraser.transform(rows), atol=1e-4)
    assert b"site-packages" not in Path("e.onnx").read_bytes()


def test_one_graph_from_token_ids(make_source, fit, cli, sentences, monkeypatch):
    prompts = {"query": "the ", "document": "a book "}
    source = make_source(
        modules.Dense(16, 12), modules.Normalize(), prompts=prompts, truncate_dim=8
    )
    eraser = fit(source, "weave")
    eraser.with_encoder(source).save("out")
    monkeypatch.setattr(onnx, "_MOST_BYTES", 0)  # as for a model of several GB
    status, printed = cli("export", "out", "--output", "e.onnx", "--with-encoder")
    assert status == 0 and Path("e.onnx.data").exists(), printed
    session = InferenceSession("e.onnx")
    about = session.get_modelmeta().custom_metadata_map
    tokenizer = AutoTokenizer.from_pretrained("out/0_Transformer")

    def run(texts, use):
        texts = [about[f"{use}_prompt"] + text for text in texts]
        limit = int(about["max_tokens"])
        tokens = tokenizer(
            texts, padding=True, truncation=True, max_length=limit, return_tensors="np"
        )
        return session.run(["sentence_embedding"], dict(tokens))[0]

    for texts in ([""], ["day"] * 2, ["old " * 40, "she", "he was"], sentences.text[:33].tolist()):
        for use in prompts:
            expected = eraser.transform(getattr(source, f"encode_{use}")(texts))
            np.testing.assert_allclose(run(texts, use), expected, atol=1e-4)
    check = json.loads(about["check"])
    assert run([check["sentence"]], "document")[0, :5] == pytest.approx(check["erased"], abs=1e-4)


def test_a_graph_that_is_wrong_is_not_saved(make_source, fit, cli, monkeypatch):
    fit(make_source()).save_pretrained("out")
    traced, other = onnx._traced, fit(make_source(modules.Dense(16, 16))).head_.layers
    monkeypatch.setattr(onnx, "_traced", lambda _, *rest: traced(other, *rest))
    status, printed = cli("export", "out", "--output", "e.onnx")
    assert status == 2 and "does not give" in printed and not Path("e.onnx").exists()


def test_mistakes_get_one_message(make_source, fit, cli, encoder_dir, monkeypatch):
    source = make_source(include_prompt=False, prompts={"query": "the "})
    (eraser := fit(source)).save_pretrained("head")
    eraser.with_encoder(source).save("whole")
    Path("old.onnx").write_text("mine")
    for arguments, message in [
        (["head", "--output", "e.bin"], "ends in .onnx"),
        (["head", "--output", "old.onnx"], "--overwrite"),
        ([encoder_dir, "--output", "e.onnx"], "is an embedding model"),
        (["head", "--output", "e.onnx", "--with-encoder"], "names no encoder"),
        (["whole", "--output", "e.onnx", "--with-encoder"], "out of its pooling"),
    ]:
        status, printed = cli("export", *arguments)
        assert status == 2 and message in printed
    monkeypatch.setattr(onnx, "find_spec", lambda name: None)
    assert (
        "pip install onnx onnxscript onnxruntime" in cli("export", "head", "--output", "e.onnx")[1]
    )
