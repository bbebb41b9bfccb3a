import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from farm_hf import FaRMEraser

TEXTS = ["she was good", "he is a very long old bad film", "day"]


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def make_source(encoder_dir):
    def make(*after, include_prompt=True, **options):
        torch.manual_seed(0)
        pooling = modules.Pooling(16, include_prompt=include_prompt)
        layers = [modules.Transformer(str(encoder_dir)), pooling, *after]
        return SentenceTransformer(modules=layers, device="cpu", **options)

    return make


@pytest.fixture
def fit(sentences):
    def fit(source, method="linear", **encoding):
        x = source.encode_document(sentences.text[:200].tolist(), **encoding)
        eraser = FaRMEraser(method, random_state=0, epochs=None if method == "linear" else 2)
        return eraser.fit(x, sensitive_features=sentences.gender[:200])

    return fit
