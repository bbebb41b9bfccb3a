"""A stock model's last layer reads an encoder's own vectors, or the encoder is refused."""

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import (
    Dense,
    Normalize,
    Pooling,
    Transformer,
)
from transformers import AutoModel, pipeline

from farm_hf import FaRMEraser, InputError
from farm_hf.cli.run.constrain import save_classifier
from farm_hf.decisions.encoders import classifier_on
from farm_hf.running.classifier import Classifier
from farm_hf.running.encoder import Encoder

from ..tiny import make_config, make_sentences, make_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
TEXTS = [row["text"] for row in make_sentences(20, seed=1)]


def sentence_model(encoder_dir, pooling="mean", above=(), **options):
    layers = [Transformer(str(encoder_dir), max_seq_length=9), Pooling(16, pooling), *above]
    return SentenceTransformer(modules=layers, device="cpu", **options)


def saved_on(folder):
    made = classifier_on(Encoder(str(folder)), ["no", "yes"])
    save_classifier(made.model, made.processor, folder / "saved")
    return Classifier.load(str(folder / "saved"))(TEXTS)


def assert_reads(vectors, folder):
    outputs = saved_on(folder)
    np.testing.assert_allclose(outputs.vectors, vectors, atol=1e-4)
    served = SentenceTransformer(str(folder / "saved")).encode(TEXTS)
    np.testing.assert_allclose(served, outputs.logits, atol=1e-4)
    with pytest.raises(ValueError, match="farm_sentence_classifier"):
        pipeline("text-classification", str(folder / "saved"))


@pytest.mark.parametrize(
    ("family", "pooling"),
    [("bert", "mean"), ("bert", "cls"), ("roberta", "mean"), ("distilbert", "mean")],
)
def test_an_encoder_like_bert_becomes_its_familys_classifier(tmp_path, family, pooling):
    for part in (AutoModel.from_config(make_config(family)), make_tokenizer()):
        part.save_pretrained(tmp_path / "base")
    model = sentence_model(tmp_path / "base", pooling, [Normalize()])
    model.save(str(tmp_path), create_model_card=False)
    outputs = saved_on(tmp_path)
    read, own = (
        torch.layer_norm(torch.tensor(x), [16], eps=1e-9)
        for x in (outputs.vectors, model.encode(TEXTS))
    )
    np.testing.assert_allclose(read, own, atol=0.01)
    classify = pipeline("text-classification", str(tmp_path / "saved"), truncation=True)
    assert type(classify.model).__module__.startswith(f"transformers.models.{family}.")
    scores = [answer["score"] for answer in classify(TEXTS)]
    np.testing.assert_allclose(scores, torch.tensor(outputs.logits).softmax(1).amax(1), atol=1e-5)


@pytest.mark.parametrize("pooling", ["mean", "max", "lasttoken", "weightedmean"])
def test_its_pooling_its_length_and_its_later_layers(encoder_dir, tmp_path, pooling):
    above = [Dense(16, 12), Dense(12, 8, bias=False, activation_function=None), Normalize()]
    model = sentence_model(encoder_dir, pooling, above)
    model.save(str(tmp_path), create_model_card=False)
    assert_reads(model.encode(TEXTS), tmp_path)


def erased_by(method, encoder_dir, sentences, folder):
    source = sentence_model(encoder_dir, above=[Normalize()])
    eraser = FaRMEraser(method, random_state=0, epochs=2 if method == "weave" else None)
    eraser.fit(source.encode(sentences.text.tolist()), sensitive_features=sentences.gender)
    eraser.with_encoder(source).save(str(folder))
    return eraser.transform(source.encode(TEXTS))


def test_its_eraser(encoder_dir, sentences, tmp_path):
    assert_reads(erased_by("weave", encoder_dir, sentences, tmp_path), tmp_path)


def test_what_a_stock_model_could_not_repeat_is_refused(encoder_dir, sentences, tmp_path):
    with pytest.raises(InputError, match="the prompt 'a book '"):
        classifier_on(Encoder(sentence_model(encoder_dir, prompts={"document": "a book "})), "ab")
    erased_by("codebook", encoder_dir, sentences, tmp_path)
    with pytest.raises(InputError, match="code of its own"):
        saved_on(tmp_path)
