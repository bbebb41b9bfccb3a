"""The claims of docs/serving.md, and its example."""

import re
import runpy
import sys

import faiss
import numpy as np
import pytest
from sentence_transformers import SentenceTransformer
from transformers import AutoModel, pipeline

from farm_hf import FaRMDebiasingHead, FaRMEraser, InputError

from ..conftest import ROOT


@pytest.fixture
def saved(make_source, fit):
    source = make_source(prompts={"query": "the "})
    eraser = fit(source)
    eraser.with_encoder(source).save("erased")
    return source, eraser


def test_the_table_of_loaders(saved, cli):
    SentenceTransformer("erased").save_pretrained("new")
    assert isinstance(AutoModel.from_pretrained("erased"), FaRMDebiasingHead)
    for folder in ("erased/0_Transformer", "new/erased_0_Transformer"):
        tokens = pipeline("feature-extraction", folder, device="cpu")("she was good")[0]
        np.testing.assert_allclose(np.mean(tokens, 0), saved[0].encode("she was good"), atol=1e-5)
    with pytest.raises(InputError, match="not an eraser"):
        FaRMEraser.from_pretrained("new")
    assert cli("export", "new", "--output", "e.onnx")[0] == 2


def test_the_pages_onnx_client(saved, cli):
    page = (ROOT / "docs/serving.md").read_text()
    for command in re.findall(r"^farm-hf (.*--with-encoder)$", page, re.MULTILINE):
        assert cli(*command.split())[0] == 0
    exec(re.search(r"```python\n(from onnxruntime.*?)```", page, re.DOTALL)[1], scope := {})
    expected = saved[1].transform(saved[0].encode_query(["a good book"]))
    np.testing.assert_allclose(scope["vectors"], expected, atol=1e-4)


def test_the_search_example(saved, sentences, monkeypatch, capsys):
    (source, eraser), texts = saved, sentences.text[:60].tolist()
    sentences[:60].to_csv("data.csv")
    monkeypatch.setattr(sys, "argv", ["", "erased", "data.csv", "good film"])
    runpy.run_path(str(ROOT / "examples/search_index.py"))
    documents = eraser.transform(source.encode(texts))
    documents /= np.linalg.norm(documents, axis=1, keepdims=True)
    stored = faiss.read_index("erased.faiss").reconstruct_n(0, 60)
    np.testing.assert_allclose(stored, documents, atol=1e-5)
    scores = documents @ eraser.transform(source.encode_query(["good film"]))[0]
    printed = re.findall(r"^  \S+  (.*)$", capsys.readouterr().out, re.MULTILINE)
    assert printed == [texts[row] for row in np.argsort(-scores)[:5]]
