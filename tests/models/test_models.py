import json
import re
from functools import partial

import numpy as np
import pytest
import torch
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModel, AutoModelForSequenceClassification, pipeline

from farm_hf import (
    BertForFaRMClassification,
    BertForFaRMConfig,
    FaRMEraser,
    FaRMForSequenceClassification,
    audit,
)
from farm_hf.hub.cards import CardKind, model_card
from farm_hf.models.modeling_farm import mean_pooled
from farm_hf.running.encoder import Encoder

from ..conftest import ROOT
from ..local_hub import local_hub
from ..tiny import make_encoder, make_media_config, make_rows, make_tokenizer, make_trainer, weights

pytestmark = pytest.mark.filterwarnings("ignore:Too few rows")
TEXTS = ["she was very good", "he is a long old bad film"]
BATCH = make_tokenizer()(TEXTS, padding=True, return_tensors="pt")
LABELS = {"id2label": {0: "bad", 1: "good"}}


def assert_round_trip(model, folder):
    model.save_pretrained(folder)
    make_tokenizer().save_pretrained(folder)
    loaded = AutoModelForSequenceClassification.from_pretrained(folder)
    assert type(loaded) is type(model)
    logits = model.eval()(**BATCH).logits
    torch.testing.assert_close(loaded(**BATCH).logits, logits, atol=0, rtol=0)
    best = logits.softmax(1).max(1)
    for result, score, index in zip(
        pipeline("text-classification", str(folder), device="cpu")(TEXTS), *best, strict=True
    ):
        assert result == {
            "label": LABELS["id2label"][int(index)],
            "score": pytest.approx(score.item(), abs=1e-5),
        }
    return loaded


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"narrow_width": None, "classifier_type": "paper"},
        {"narrow_width": 6, "pooling": "mean"},
    ],
)
def test_bert_variants(encoder_dir, tmp_path, options):
    model = BertForFaRMClassification.from_pretrained(encoder_dir, **LABELS, **options)
    for layer in (m for m in model.classifier.modules() if isinstance(m, torch.nn.Linear)):
        assert all(0 < p.abs().max() <= layer.in_features**-0.5 for p in layer.parameters())
    torch.testing.assert_close(
        model.bert(**BATCH)[0], AutoModel.from_pretrained(encoder_dir)(**BATCH)[0]
    )
    assert model(**BATCH).representation is None
    z = model(**BATCH, output_representation=True).representation
    torch.testing.assert_close(z.var(1, correction=0), torch.ones(2), atol=1e-3, rtol=0)
    assert_round_trip(model, tmp_path)
    assert json.loads((tmp_path / "config.json").read_text())["farm_format_version"] == 1


@pytest.mark.parametrize("kind", ["roberta", "distilbert", "gpt2"])
def test_other_encoders_get_the_narrow_layer(tmp_path, kind):
    source = make_encoder(tmp_path / "encoder", kind)
    model = FaRMForSequenceClassification.from_encoder(str(source), **LABELS)
    torch.testing.assert_close(weights(model.encoder), weights(AutoModel.from_pretrained(source)))
    adapted = get_peft_model(model, LoraConfig(task_type="SEQ_CLS"))
    trainer = make_trainer(tmp_path / "run", adapted, make_rows(64), gradient_checkpointing=True)
    trainer.train()
    assert trainer.encode(make_rows(5)).shape == (5, 5)
    assert_round_trip(adapted.merge_and_unload(), tmp_path / "saved")


def test_frozen_under_a_fitted_head(encoder_dir, sentences, tmp_path):
    encoder = Encoder(str(encoder_dir))
    eraser = FaRMEraser(epochs=3, random_state=0).fit(
        encoder(sentences.text).vectors, sentences.gender
    )
    model = BertForFaRMClassification.from_eraser(eraser, str(encoder_dir), **LABELS)
    start = weights(model.classifier.out)
    make_trainer(tmp_path / "run", model, make_rows(64)).train()
    assert not torch.equal(weights(model.classifier.out), start)
    erased = torch.nn.functional.layer_norm(
        torch.tensor(eraser.transform(encoder(TEXTS).vectors)), (16,)
    )
    torch.testing.assert_close(
        model(**BATCH, output_representation=True).representation, erased, atol=1e-4, rtol=0
    )
    loaded = assert_round_trip(model, tmp_path / "saved")
    assert [name for name, p in loaded.named_parameters() if p.requires_grad] == [
        "classifier.out.weight",
        "classifier.out.bias",
    ]

    adapted = get_peft_model(loaded, LoraConfig(task_type="SEQ_CLS"))
    adapted.save_pretrained(tmp_path / "adapter")
    blank = BertForFaRMClassification.from_pretrained(
        encoder_dir, pooling="mean", debiasing_head=model.config.debiasing_head
    )
    torch.testing.assert_close(
        PeftModel.from_pretrained(blank, tmp_path / "adapter")(**BATCH).logits,
        model(**BATCH).logits,
    )


# The child pushes with farm-hf, and the parent then loads without ever importing it.
PUSH_AND_LOAD = """
import json, os, runpy, sys, numpy as np, torch
from transformers import AutoModel, pipeline
if not os.fork():
    import farm_hf
    from tests.tiny import make_rows, make_tokenizer, make_trainer
    example, sys.argv[1:] = sys.argv[1], ["eraser", "bert", "team"]
    runpy.run_path(example)
    eraser = farm_hf.FaRMEraser.from_pretrained("eraser")
    again = farm_hf.FaRMEraser.from_pretrained("team/eraser")
    assert np.array_equal(again.transform(np.eye(12)), eraser.transform(np.eye(12)))
    model = farm_hf.FaRMForSequenceClassification.from_pretrained("other")
    make_trainer("run", model, make_rows(8), hub_model_id="team/other").push_to_hub(license="mit")
    model = farm_hf.FaRMForSequenceClassification.from_pretrained("rule")
    model.save_pretrained("copy", push_to_hub=True, repo_id="team/rule")
    make_tokenizer().push_to_hub("team/rule")
    os._exit(0)
assert os.wait()[1] == 0
sys.modules["farm_hf"] = None
head = AutoModel.from_pretrained("team/eraser", trust_remote_code=True)
found = {"eraser": head(torch.eye(12)).tolist()}
for name in ("bert", "other", "rule"):
    classify = pipeline("text-classification", f"team/{name}", trust_remote_code=True)
    found[name] = classify("she was good")[0]["score"]
print(json.dumps(found))
"""


@pytest.mark.filterwarnings("ignore:Most of these vectors", "ignore::farm_hf.FaRMWarning")
def test_push_and_load_without_farm_hf(blobs, encoder_dir, tmp_path, python):
    eraser = FaRMEraser("linear").fit(blobs[0], blobs[1])
    eraser.save_pretrained(tmp_path / "eraser")
    models = {
        "bert": BertForFaRMClassification.from_pretrained(encoder_dir),
        "other": FaRMForSequenceClassification.from_encoder(str(encoder_dir)),
    }
    for name, model in models.items():
        trainer = make_trainer(tmp_path / name, model, make_rows(32))
        trainer.train()
        trainer.save_model()
    models["rule"] = trainer.constrain(make_rows(100, 1))
    models["rule"].save_pretrained(tmp_path / "rule")
    with local_hub() as hub:
        where = {"HF_ENDPOINT": hub.url, "HF_TOKEN": "local", "HF_HUB_DISABLE_XET": "1"}
        example = ROOT / "examples" / "push_and_load.py"
        printed = python("-c", PUSH_AND_LOAD, example, HF_HOME=str(tmp_path / "home"), **where)
    loaded = json.loads(printed.splitlines()[-1])
    np.testing.assert_allclose(loaded["eraser"], eraser.transform(np.eye(12)), atol=1e-4)
    for name, model in models.items():
        logits = model.eval()(**make_tokenizer()("she was good", return_tensors="pt")).logits
        assert loaded[name] == pytest.approx(logits.softmax(1).max().item(), abs=1e-5)
    for files in hub.repos.values():
        assert b"Intended use and limits" in files["README.md"]
        assert not any(name.endswith(".bin") for name in files)
    assert b"license: mit" in hub.repos["team/other"]["README.md"]


@pytest.mark.parametrize("name", ["constrain", "train_with_rule"])
def test_a_saved_model_with_a_rule_takes_the_options_of_any_other(name):
    folder = ROOT / "tests" / "saved" / "3" / "folders" / name
    load = partial(AutoModelForSequenceClassification.from_pretrained, folder)
    constrained = load()
    for attention in ("eager", "sdpa"):
        model = load(attn_implementation=attention)
        assert model.base_model.config._attn_implementation == attention
        torch.testing.assert_close(model(**BATCH).logits, constrained(**BATCH).logits)
    assert model(**BATCH).hidden_states is None
    states = constrained.plain(**BATCH, output_hidden_states=True).hidden_states
    torch.testing.assert_close(model(**BATCH, output_hidden_states=True).hidden_states, states)
    torch.testing.assert_close(load(output_hidden_states=True)(**BATCH).hidden_states, states)
    assert len(load(attn_implementation="eager")(**BATCH, output_attentions=True).attentions) == 1
    half = load(dtype=torch.bfloat16)
    assert half.base_model.dtype == torch.bfloat16 and half(**BATCH).logits.dtype == torch.float32


def test_padded_audio_is_pooled_over_the_frames_that_transformers_counts():
    encoder = AutoModel.from_config(make_media_config("wav2vec2"))
    mask = (torch.arange(120) < torch.tensor([[120], [84], [85], [31]])).long()
    states = encoder(torch.randn(4, 120), mask).last_hidden_state
    frames = encoder._get_feature_vector_attention_mask(states.shape[1], mask)
    expected = torch.stack([row[kept].mean(0) for row, kept in zip(states, frames, strict=True)])
    torch.testing.assert_close(mean_pooled(states, mask, encoder), expected)


def test_code_that_is_copied_into_folders_calls_nothing_private():
    """It may define the hooks that transformers asks of a model, which do no harm if unused."""
    source = "".join(path.read_text() for path in (ROOT / "src/farm_hf/models").glob("*_farm*.py"))
    used = set(re.findall(r"[.(\s\"](_[a-z]\w*)", source))
    assert used - set(re.findall(r"def (\w+)", source)) == {
        "_above_encoder",
        "_config",
        "_keep_in_fp32_modules_strict",
        "_lora_targets",
        "_supports_flash_attn",
        "_supports_flex_attn",
        "_supports_sdpa",
    }
    assert re.findall(r"super\(\)\.(_[a-z]\w*)", source) == ["_init_weights", "_apply_freeze"]


def test_names_stay_text_in_a_card():
    name = "<script> *a* $x$ | [b](c)\n---\n# d"
    report = audit(None, {name: list("xxyy")}, [0, 1, 0, 1], [0, 1, 0, 0])
    kind = CardKind("classifier", "training/templates/classifier.md.jinja")
    card = ModelCard(
        model_card(
            kind, attributes=[name], settings={}, report=report, remote_code=False, adapter=None
        )
    )
    assert any(name in result.metric_name for result in card.data.eval_results)
    html = MarkdownIt("js-default", {"html": True}).render(card.text)
    assert "<td>&lt;script&gt; *a* $x$ | [b](c) --- # d</td>" in html
    assert not any(tag in html for tag in ("<script", "<em>", "<a ", "<hr"))


def test_starting_from_a_plain_bert_is_no_cause_for_a_warning(encoder_dir, tmp_path, monkeypatch):
    warned = []
    monkeypatch.setattr("transformers.configuration_utils.logger.warning", warned.append)
    assert BertForFaRMClassification.from_pretrained(encoder_dir).config.model_type == "farm_bert"
    assert not warned
    BertForFaRMConfig.from_pretrained(make_encoder(tmp_path, "roberta"))
    assert "roberta" in warned[0]
