"""A rule reads an encoder's own vectors, or the encoder is refused."""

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

from farm_hf import FaRMEraser, InputError
from farm_hf.decisions.encoders import classifier_on
from farm_hf.running.classifier import Classifier
from farm_hf.running.encoder import Encoder

from ..tiny import make_sentences

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
TEXTS = [row["text"] for row in make_sentences(20, seed=1)]


def sentence_model(encoder_dir, pooling="mean", above=(), **options):
    layers = [Transformer(str(encoder_dir), max_seq_length=9), Pooling(16, pooling), *above]
    return SentenceTransformer(modules=layers, device="cpu", **options)


def assert_reads(vectors, folder):
    made = classifier_on(Encoder(str(folder)), ["no", "yes"])
    for part in (made.model, made.processor):
        part.save_pretrained(folder / "saved")
    rescaled = torch.nn.functional.layer_norm(torch.tensor(vectors), vectors.shape[1:])
    read = Classifier.load(str(folder / "saved"))(TEXTS).vectors
    np.testing.assert_allclose(read, rescaled, atol=1e-3)


@pytest.mark.parametrize("pooling", ["mean", "cls", "max", "lasttoken"])
def test_its_pooling_its_length_and_its_later_layers(encoder_dir, tmp_path, pooling):
    above = [Dense(16, 12), Dense(12, 8, bias=False, activation_function=None), Normalize()]
    model = sentence_model(encoder_dir, pooling, above)
    model.save(str(tmp_path), create_model_card=False)
    assert_reads(model.encode(TEXTS), tmp_path)


@pytest.mark.parametrize(("method", "is_saved_again"), [("weave", True), ("codebook", False)])
def test_its_eraser(encoder_dir, sentences, tmp_path, method, is_saved_again):
    source, folder = sentence_model(encoder_dir, above=[Normalize()]), tmp_path / "erased"
    eraser = FaRMEraser(method, random_state=0, epochs=2 if method == "weave" else None)
    eraser.fit(source.encode(sentences.text.tolist()), sensitive_features=sentences.gender)
    eraser.with_encoder(source).save(str(folder))
    if is_saved_again:
        SentenceTransformer(str(folder)).save(
            str(folder := tmp_path / "again"), create_model_card=False
        )
    assert_reads(eraser.transform(source.encode(TEXTS)), folder)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"prompts": {"document": "a book "}}, "the prompt 'a book '"),
        ({"pooling": "weightedmean"}, "by 'weightedmean'"),
        ({"above": [Dense(16, 8, activation_function=torch.nn.GELU())]}, "a Dense layer"),
        ({"above": [Dense(16, 16, use_residual=True)]}, "in a way of its own"),
    ],
)
def test_what_the_saved_model_could_not_repeat_is_refused(encoder_dir, options, reason):
    with pytest.raises(InputError, match=reason):
        classifier_on(Encoder(sentence_model(encoder_dir, **options)), ["no", "yes"])
