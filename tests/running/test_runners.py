"""The runners against transformers' own pipelines, and their precision."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.special import softmax
from transformers import (
    AutoModelForAudioClassification,
    AutoModelForImageClassification,
    ViTImageProcessor,
    Wav2Vec2FeatureExtractor,
    pipeline,
)

from farm_hf import AuditReport, InputError
from farm_hf.running import runner
from farm_hf.running.classifier import Classifier
from farm_hf.running.encoder import Encoder

from ..tiny import make_classifier, make_media_config, make_sentences, make_tokenizer

TEXTS = [row["text"] for row in make_sentences(7)]


def saved(kind, folder):
    """Inputs as the runner takes them and as the pipeline does, and the pipeline's task."""
    rng = np.random.default_rng(0)
    if kind == "images":
        model = AutoModelForImageClassification.from_config(make_media_config("vit"))
        processor = ViTImageProcessor(size={"height": 8, "width": 8})
        inputs = [Image.fromarray(rng.integers(256, size=(9, 9, 3), dtype="uint8")) for _ in TEXTS]
    elif kind == "audio":
        model = AutoModelForAudioClassification.from_config(make_media_config("wav2vec2"))
        processor = Wav2Vec2FeatureExtractor()
        inputs = [rng.normal(size=rng.integers(80, 120)).astype("f") for _ in TEXTS]
    else:
        model, processor = make_classifier(), make_tokenizer()
        inputs = TEXTS if kind == "texts" else [("the film", text) for text in TEXTS]
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return inputs


@pytest.mark.parametrize(
    ("kind", "task"),
    [("texts", "text"), ("pairs", "text"), ("images", "image"), ("audio", "audio")],
)
def test_a_classifier_gives_its_pipelines_scores(tmp_path, kind, task):
    inputs = saved(kind, tmp_path)
    outputs = Classifier.load(str(tmp_path), "cpu")(inputs)
    classify = pipeline(f"{task}-classification", str(tmp_path), device="cpu")
    if kind == "pairs":
        inputs = [{"text": query, "text_pair": text} for query, text in inputs]
    for ours, each in zip(softmax(outputs.logits, axis=1), inputs, strict=True):
        theirs = {found["label"]: found["score"] for found in classify(each, top_k=2)}
        assert ours[1] == pytest.approx(theirs["LABEL_1"], abs=1e-6)
    last_layer = classify.model.classifier(torch.from_numpy(outputs.vectors)).detach()
    np.testing.assert_allclose(last_layer, outputs.logits, atol=1e-6)


def test_audio_of_another_rate_is_refused(tmp_path):
    recording = {"array": saved("audio", tmp_path)[0], "sampling_rate": 8_000}
    with pytest.raises(InputError, match="8,000 samples a second"):
        Classifier.load(str(tmp_path), "cpu")([recording])


def test_half_precision_is_used_only_where_the_hardware_has_it(encoder_dir, monkeypatch):
    exact = Encoder(str(encoder_dir), "cpu")(TEXTS).vectors
    for has_it in (False, True):
        monkeypatch.setattr(runner, "has_bfloat16", lambda device, has_it=has_it: has_it)
        vectors = Encoder(str(encoder_dir), "cpu", half=True)(TEXTS).vectors
        assert vectors.dtype == np.float32 and np.array_equal(vectors, exact) != has_it
        np.testing.assert_allclose(vectors, exact, atol=0.05)


def test_fitting_is_in_half_precision_and_apply_is_not(cli, encoder_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(runner, "has_bfloat16", lambda device: True)
    pd.DataFrame(make_sentences(120)).to_csv("rows.csv")
    erase = f"erase rows.csv --text text --protected gender --model {encoder_dir} --method linear"
    for flags, expected in (
        ("--output half", "bfloat16"),
        ("--no-half-precision --output full", None),
    ):
        assert cli(*erase.split(), *flags.split())[0] == 0
        assert (
            AuditReport.load(f"{flags.split()[-1]}/report.json").setup.get("encoded in") == expected
        )

    def applied(*flags):
        command = "apply rows.csv --text text --model half --overwrite --output new.parquet"
        assert cli(*command.split(), *flags)[0] == 0
        return np.stack(pd.read_parquet("new.parquet").vector)

    assert np.array_equal(applied(), applied("--no-half-precision"))
    assert not np.array_equal(applied(), applied("--half-precision"))
