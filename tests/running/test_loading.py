"""The loader gives the whole of a model, or refuses it by name."""

import json
import pickle

import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    pipeline,
)

from farm_hf import InputError
from farm_hf.running.classifier import Classifier
from farm_hf.running.encoder import Encoder
from farm_hf.running.folders import model_kind
from farm_hf.running.loading import (
    load_classifier,
    load_language_model,
    load_new_classifier,
    load_sentence_model,
)

from ..tiny import VOCAB, make_config, make_sentences, make_tokenizer

TEXTS = [row["text"] for row in make_sentences(7)]
LOADERS = {
    "classifier": (AutoModelForSequenceClassification, "bert", load_classifier),
    "encoder": (AutoModel, "bert", Encoder),
    "language model": (AutoModelForCausalLM, "gpt2", load_language_model),
    "new classifier": (AutoModelForMaskedLM, "bert", load_new_classifier),
}


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(auto_class, family="bert", tokenizer=None, name="model", **options):
    torch.manual_seed(0)
    config = make_config(family, **options) if isinstance(family, str) else family
    auto_class.from_config(config).save_pretrained(name)
    (tokenizer or make_tokenizer()).save_pretrained(name)
    return name


def sentence_model(*above, name="model", **options):
    model = SentenceTransformer(save(AutoModel, name="base"), device="cpu")
    model.extend(above)
    model.save(name, create_model_card=False, **options)
    return model


def edit_config(folder, **changes):
    path = folder / "model/config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def as_pickle(folder):
    torch.save(load_file(folder / "model/model.safetensors"), folder / "model/pytorch_model.bin")
    (folder / "model/model.safetensors").unlink()


def cut_short(folder):
    path = folder / "model/model.safetensors"
    path.write_bytes(path.read_bytes()[:200])


DAMAGE = {
    "pytorch_model.bin": as_pickle,
    "be dropped": lambda folder: edit_config(folder, num_hidden_layers=1),
    "start at random": lambda folder: edit_config(folder, num_hidden_layers=3),
    "--trust-remote-code": lambda folder: edit_config(folder, auto_map={"AutoModel": "own.Own"}),
    "Could not load": cut_short,
}


@pytest.mark.parametrize("message", DAMAGE)
@pytest.mark.parametrize("use", LOADERS)
def test_every_loader_refuses_a_model_that_it_would_not_run_as_saved(tmp_path, use, message):
    auto_class, family, load = LOADERS[use]
    load(save(auto_class, family, num_hidden_layers=2))
    DAMAGE[message](tmp_path)
    with pytest.raises(InputError, match=message):
        load("model")


@pytest.mark.parametrize(
    ("auto_class", "family", "options", "kind", "noun"),
    [
        (AutoModelForSequenceClassification, "bert", {}, "classifier", "a classifier"),
        (AutoModelForSequenceClassification, "bert", {"num_labels": 1}, "reranker", "a cross-enc"),
        (AutoModelForCausalLM, "llama", {}, "language model", "a language model"),
        (AutoModelForTokenClassification, "bert", {}, "other", "a BertForTokenClassification"),
    ],
)
def test_a_model_with_a_head_is_no_encoder_until_it_is_saved_as_one(
    auto_class, family, options, kind, noun
):
    assert model_kind(save(auto_class, family, **options)) == kind
    with pytest.raises(InputError, match=f"model is {noun}") as refusal:
        Encoder("model")
    exec(str(refusal.value).rpartition(" with ")[2].rstrip("."))
    assert Encoder("encoder")(TEXTS).vectors.shape == (len(TEXTS), 16)


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert"])
def test_a_head_for_pretraining_is_no_part_of_an_encoder(family):
    vectors = Encoder(save(AutoModelForMaskedLM, family))(TEXTS[:1]).vectors
    tokens = make_tokenizer()(TEXTS[:1], return_tensors="pt")
    states = AutoModel.from_pretrained("model")(**tokens).last_hidden_state
    np.testing.assert_allclose(vectors, states.mean(1).detach(), atol=1e-5)


@pytest.mark.parametrize("use", ["classifier", "encoder"])
def test_a_head_that_the_config_does_not_name_is_not_dropped(use):
    auto_class, family, load = LOADERS[use]
    weights = load_file(f"{save(auto_class, family)}/model.safetensors")
    save_file(weights | {"temperature": torch.ones(1)}, "model/model.safetensors")
    with pytest.raises(InputError, match="'temperature' would be dropped"):
        load("model")


def test_a_subclass_is_not_run_as_its_parent(tmp_path):
    save(AutoModelForSequenceClassification)
    edit_config(tmp_path, architectures=["MeanBertForSequenceClassification"])
    with pytest.raises(InputError, match="class MeanBertForSequenceClassification"):
        load_classifier("model")


def test_setfit_and_a_classifiers_adapter_are_refused_by_name(tmp_path):
    sentence_model(name="setfit")
    (tmp_path / "setfit/model_head.pkl").write_bytes(pickle.dumps({}))
    base = AutoModelForSequenceClassification.from_pretrained("base")
    get_peft_model(base, LoraConfig(task_type="SEQ_CLS")).save_pretrained("lora")
    for name, noun in (("setfit", "a SetFit classifier"), ("lora", "an adapter for base")):
        for *_, load in LOADERS.values():
            with pytest.raises(InputError, match=f"{name} is {noun}"):
                load(name)


def test_an_embedding_model_keeps_its_adapter():
    model = SentenceTransformer(save(AutoModel, name="base"), device="cpu")
    model.add_adapter(LoraConfig(init_lora_weights=False))
    model.save("model", create_model_card=False)
    np.testing.assert_allclose(Encoder("model")(TEXTS).vectors, model.encode(TEXTS), atol=1e-5)


def test_layers_above_the_pooling_are_run_or_refused(tmp_path):
    model = sentence_model(Dense(16, 8))
    np.testing.assert_allclose(Encoder("model")(TEXTS).vectors, model.encode(TEXTS), atol=1e-5)
    with pytest.raises(InputError, match="'Dense'"):
        load_new_classifier("model")
    sentence_model(Dense(16, 8), name="pickled", safe_serialization=False)
    with pytest.raises(InputError, match=r"2_Dense/pytorch_model\.bin"):
        Encoder("pickled")


def test_a_cross_encoder_keeps_its_prompt_or_is_refused():
    base = save(AutoModelForSequenceClassification, name="base", num_labels=1)
    model = CrossEncoder(base, prompts={"rank": "the good "}, default_prompt_name="rank")
    model.save("model")
    pairs = [("film", text) for text in TEXTS]
    np.testing.assert_allclose(load_sentence_model("model").predict(pairs), model.predict(pairs))
    with pytest.raises(InputError, match="with a prompt"):
        load_classifier("model")


def xlnet_config():
    sizes = {"d_model": 16, "n_layer": 1, "n_head": 2, "d_inner": 32, "initializer_range": 0.2}
    return AutoConfig.for_model("xlnet", vocab_size=len(VOCAB), pad_token_id=0, **sizes)


@pytest.mark.parametrize(
    ("family", "changes", "can_pad"),
    [
        ("bert", {}, True),
        ("gpt2", {}, True),
        ("gpt2", {"padding_side": "left"}, False),
        ("gpt2", {"pad_token": None}, False),
        ("llama", {"pad_token": None}, False),
        ("xlnet", {"padding_side": "left", "model_max_length": int(1e30)}, True),
        ("xlnet", {"padding_side": "right"}, False),
    ],
)
def test_a_text_gets_its_pipelines_score_however_the_model_pads(family, changes, can_pad):
    config = xlnet_config() if family == "xlnet" else make_config(family)
    config.pad_token_id = None if "pad_token" in changes else 0
    model, tokenizer = load_classifier(save(AutoModelForSequenceClassification, config))
    for setting, value in changes.items():
        setattr(tokenizer, setting, value)
    classifier = Classifier(model, tokenizer)
    classify = pipeline("text-classification", model, tokenizer=tokenizer, top_k=None)
    theirs = [
        next(each["score"] for each in row if each["label"] == "LABEL_1")
        for row in classify(TEXTS, function_to_apply="none")
    ]
    np.testing.assert_allclose(classifier(TEXTS).logits[:, 1], theirs, atol=1e-5)
    assert classifier.can_pad == can_pad


def test_an_encoder_without_a_limit_reads_whole_texts():
    tokenizer = make_tokenizer()
    tokenizer.model_max_length = int(1e30)
    outputs = Encoder(save(AutoModelForCausalLM, xlnet_config(), tokenizer))(["good " * 600])
    assert outputs.cut == 0 and np.isfinite(outputs.vectors).all()
