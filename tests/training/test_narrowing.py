"""The narrow layer inside a stock model."""

import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from transformers import (
    AutoModel,
    AutoModelForImageClassification,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    DataCollatorForTokenClassification,
    HfArgumentParser,
)

from farm_hf import FaRMTrainingArguments, FaRMWarning, InputError

from .. import tiny
from ..tiny import assert_same_weights, make_classifier, make_rows, make_tokenizer

pytestmark = pytest.mark.usefixtures("quick")
ADAM = {"optim": "adamw_torch", "learning_rate": 3e-3, "weight_decay": 0.1, "max_grad_norm": 1}
ROWS, NEW_ROWS = make_rows(256), make_rows(600, 1)
BATCH = make_tokenizer().pad([{"input_ids": r["input_ids"]} for r in NEW_ROWS], return_tensors="pt")
GQA = {"num_key_value_heads": 2, "head_dim": 8}
# Each family, its settings, and its width for two classes: one more if the next layer has no bias.
FAMILIES = {
    "bert": ("bert", {}, 1),
    "roberta": ("roberta", {}, 1),
    "distilbert": ("distilbert", {}, 1),
    "deberta": ("deberta-v2", {"pooler_hidden_size": 16}, 1),
    "modernbert": ("modernbert", {}, 2),
    "modernbert-mean": ("modernbert", {"classifier_pooling": "mean"}, 2),
    "gpt2": ("gpt2", {"initializer_range": 0.02}, 2),
    "llama": ("llama", GQA, 2),
    "qwen": ("qwen3", GQA, 2),
    "gemma": ("gemma", GQA, 2),
}


def trained(folder, model, rows=ROWS, **options):
    defaults = {"farm_narrow_width": "auto", "farm_lambda": None}
    return tiny.trained(folder, model, rows, **ADAM | defaults | options)


def values_in_use(states):
    return int(states.flatten(0, -2).any(0).sum())


def logits(model, batch=BATCH):
    with torch.no_grad():
        return model.eval()(**batch).logits


def accuracy(model):
    return np.mean(logits(model).argmax(1).numpy() == [row["label"] for row in NEW_ROWS])


def encoder_states(model):
    with torch.no_grad():
        return model.eval().base_model(**BATCH)[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_stock_folder_has_a_narrow_encoder_that_does_the_task(family, tmp_path):
    kind, options, width = FAMILIES[family]
    trainer = trained(tmp_path, make_classifier(kind, **options), num_train_epochs=6)
    trainer.save_model()
    loaded = AutoModelForSequenceClassification.from_pretrained(tmp_path)

    assert type(loaded).__module__.startswith("transformers.") and not [*tmp_path.glob("*.py")]
    torch.testing.assert_close(logits(loaded), logits(trainer.model))
    assert values_in_use(AutoModel.from_pretrained(tmp_path)(**BATCH)[0]) == width
    assert accuracy(loaded) > 0.9
    assert loaded.config.farm_training["settings"]["steps_with_penalty"] == 48


def test_a_vision_transformer(tmp_path):
    model = AutoModelForImageClassification.from_config(tiny.make_media_config("vit"))
    rows = tiny.make_media_rows("vit", 64)
    trained(tmp_path, model, rows, trainer={"processing_class": None}).save_model()
    pixels = torch.tensor(np.stack([row["pixel_values"] for row in rows]))
    assert values_in_use(AutoModel.from_pretrained(tmp_path)(pixels).last_hidden_state) == 1


def skewed(count, seed):
    """Gender agrees with the label in four rows of five, and is the only hint in half of them."""
    rng, tokenizer, rows = np.random.default_rng(seed), make_tokenizer(), []
    for label in rng.integers(2, size=count).tolist():
        gender = ("she", "he")[label ^ (rng.random() < 0.2)]
        hint = ("bad", "good")[label] if rng.random() < 0.5 else "long"
        text = " ".join([gender, *rng.choice(tiny.WORDS[4:], 4), hint])
        rows.append({"label": label, "gender": gender, **tokenizer(text)})
    return rows


def test_the_attribute_is_hidden_from_a_probe_that_reads_the_plain_encoder(tmp_path):
    test, found = [row for row in skewed(1600, 1) if row["label"]], {}
    for name, options in {"plain": {"farm_lambda": 0}, "default": {}}.items():
        options |= {"num_train_epochs": 4, "per_device_train_batch_size": 64}
        model = trained(tmp_path, make_classifier(), skewed(1024, 0), **options).model.eval()
        x = model.bert(torch.tensor([row["input_ids"] for row in test]))[0][:, 0].detach()
        probe = make_pipeline(StandardScaler(), SVC(class_weight="balanced"))
        gender = [row["gender"] for row in test]
        found[name] = cross_val_score(probe, x, gender, scoring="balanced_accuracy").mean()
    assert found["plain"] > 0.9 and found["default"] < 0.65


@pytest.mark.parametrize("family", ["bert", "modernbert", "llama"])
def test_a_trained_classifier_keeps_its_answers_before_any_step(family, tmp_path):
    kind, options, width = FAMILIES[family]
    model = trained(
        tmp_path, make_classifier(kind, **options), farm_lambda=0, num_train_epochs=8
    ).model
    before = accuracy(model)
    trained(tmp_path, model, learning_rate=0, max_steps=1)
    assert values_in_use(encoder_states(model)) == width
    assert before > 0.95 and accuracy(model) > before - 0.02


@pytest.mark.parametrize(
    ("settings", "label", "width"),
    [
        ({"num_labels": 4}, lambda row: row["label"] + 2 * (len(row["input_ids"]) % 2), 3),
        ({"num_labels": 1}, lambda row: 100.0 + row["label"], 1),
        (
            {"num_labels": 2, "problem_type": "multi_label_classification"},
            lambda row: [float(row["label"]), float(len(row["input_ids"]) % 2)],
            2,
        ),
    ],
)
def test_the_width_follows_the_task(settings, label, width, tmp_path):
    rows = [row | {"label": label(row)} for row in ROWS]
    model = trained(tmp_path, make_classifier(**settings), rows).model
    assert values_in_use(encoder_states(model)) == width


def test_rows_that_are_sorted_by_a_rare_label(tmp_path):
    rows = [r for r in make_rows(2400) if not r["label"]] + [r for r in ROWS if r["label"]][:30]
    model = trained(tmp_path, make_classifier(), rows, max_steps=1, learning_rate=0).model
    score = logits(model).diff(dim=1)[:, 0]
    assert np.corrcoef(score, [row["label"] for row in NEW_ROWS])[0, 1] > 0.2
    assert (score > 0).float().mean() < 0.3  # the rare class has not become a common answer


@pytest.mark.parametrize(("family", "targets"), [("bert", "all-linear"), ("llama", None)])
def test_lora_loads_narrow_with_peft_and_with_transformers(family, targets, tmp_path):
    kind, options, width = FAMILIES[family]
    make_classifier(kind, **options).save_pretrained(tmp_path / "base")

    def base():
        return AutoModelForSequenceClassification.from_pretrained(tmp_path / "base")

    model = get_peft_model(base(), LoraConfig(task_type="SEQ_CLS", target_modules=targets))
    trained(tmp_path / "out", model).save_model()
    with_peft = PeftModel.from_pretrained(base(), tmp_path / "out").get_base_model()
    with_transformers = AutoModelForSequenceClassification.from_pretrained(tmp_path / "out")
    for loaded in (with_peft, with_transformers):
        torch.testing.assert_close(logits(loaded), logits(model))
        assert values_in_use(encoder_states(loaded)) == width


@pytest.mark.parametrize("lora", [False, True])
def test_resuming_gives_the_weights_of_an_unbroken_run(lora, tmp_path):
    def model():
        new = make_classifier()
        return get_peft_model(new, LoraConfig(task_type="SEQ_CLS")) if lora else new

    options = ADAM | {"farm_narrow_width": "auto", "save_strategy": "steps", "save_steps": 4}
    unbroken = tiny.trained(tmp_path / "one", model(), ROWS, **options)
    resumed = tiny.make_trainer(tmp_path / "two", model(), ROWS, **options)
    resumed.train(resume_from_checkpoint=str(tmp_path / "one" / "checkpoint-4"))
    assert_same_weights(unbroken, resumed, 1e-6)
    assert resumed.model.config.farm_narrow_layer == unbroken.model.config.farm_narrow_layer


def test_accumulation_gives_the_update_of_one_batch(tmp_path):
    options = {"optim": "sgd", "weight_decay": 0, "max_grad_norm": 0, "learning_rate": 0.05}
    split = {"per_device_train_batch_size": 8, "gradient_accumulation_steps": 4}
    whole = trained(tmp_path, make_classifier().double(), **options)
    assert_same_weights(
        whole, trained(tmp_path, make_classifier().double(), **options, **split), 1e-6
    )


def test_a_narrow_model_trains_on_at_its_width_and_at_no_other(tmp_path):
    trained(tmp_path, make_classifier(), farm_narrow_width=3).save_model()
    model = AutoModelForSequenceClassification.from_pretrained(tmp_path)
    assert values_in_use(encoder_states(trained(tmp_path, model).model)) == 3
    with pytest.raises(InputError, match="already been narrowed to 3"):
        trained(tmp_path, model, farm_narrow_width=1)
    other_task = {"num_labels": 4, "ignore_mismatched_sizes": True}
    with pytest.raises(InputError, match="serves that task only"):
        trained(
            tmp_path, AutoModelForSequenceClassification.from_pretrained(tmp_path, **other_task)
        )


def test_the_commands_folder_is_narrow_exports_and_hides_the_training_vocabulary(
    cli, encoder_dir, sentences, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    sentences.to_csv("rows.csv", index=False)
    columns = ["--text", "text", "--protected", "gender", "--label", "label"]
    options = ["--model", encoder_dir, "--epochs", 1, "--batch-size", 32, "--output", "out"]
    assert cli("train", "rows.csv", *columns, *options)[0] == 0
    model, start = (
        AutoModelForSequenceClassification.from_pretrained("out"),
        AutoModel.from_pretrained(encoder_dir),
    )
    assert values_in_use(encoder_states(model)) == 1
    assert torch.equal(model.get_input_embeddings().weight, start.get_input_embeddings().weight)

    code = Path("out/README.md").read_text().split("```python")[1].split("```")[0]
    exec(code.replace("Some text.", "very " * 100), {"NAME": "out"})  # longer than the model takes

    assert cli("export", "out", "--output", "model.onnx")[0] == 0
    session = onnxruntime.InferenceSession("model.onnx")
    inputs = {
        each.name: BATCH.get(each.name, BATCH.input_ids * 0).numpy()
        for each in session.get_inputs()
    }
    np.testing.assert_allclose(session.run(None, inputs)[0], logits(model), atol=1e-3)


@pytest.mark.parametrize(
    "options", [{"farm_narrow_width": None}, {"farm_method": "paper"}, {"farm_lambda": 0}]
)
def test_what_leaves_the_encoder_wide(options, tmp_path):
    with warnings.catch_warnings(action="error", category=FaRMWarning):
        model = trained(tmp_path, make_classifier(), **options).model
    assert values_in_use(encoder_states(model)) == 16
    settings = model.config.farm_training["settings"]
    assert bool(settings["steps_with_penalty"]) == ("farm_method" in options)
    assert settings["reweighted"] == ("farm_narrow_width" in options)


def frozen_encoder():
    model = make_classifier("distilbert")
    model.base_model.requires_grad_(False)
    return model, ROWS, {}


def tagger():
    model = AutoModelForTokenClassification.from_config(tiny.make_config(num_labels=3))
    collator = DataCollatorForTokenClassification(make_tokenizer())
    return model, tiny.make_tagged(64), {"data_collator": collator}


def shared_layers():
    return make_classifier("albert", num_hidden_layers=2, embedding_size=8), ROWS, {}


def no_last_norm():
    model = AutoModelForImageClassification.from_config(tiny.make_media_config("resnet"))
    return model, tiny.make_media_rows("resnet", 64), {"processing_class": None}


def mixed_layers():
    """A classifier that also reads the embeddings, which no gain of the last norm could hide."""
    model, seen = make_classifier(), []
    model.bert.embeddings.register_forward_hook(lambda _, __, output: seen.append(output[:, 1]))
    model.classifier.register_forward_pre_hook(lambda _, x: x[0] + seen.pop())
    return model, ROWS, {}


@pytest.mark.parametrize(
    "case", [frozen_encoder, tagger, shared_layers, no_last_norm, mixed_layers]
)
def test_where_it_cannot_apply_the_trainer_says_so_and_only_reweights(case, tmp_path):
    model, rows, given = case()
    with pytest.warns(FaRMWarning, match="cannot be narrowed, because"):
        trained(tmp_path, model, rows, trainer=given)
    settings = model.config.farm_training["settings"]
    assert settings["steps_with_penalty"] == 0 and settings["reweighted"]
    with pytest.raises(InputError, match="cannot be narrowed"):
        trained(tmp_path, model, rows, trainer=given, farm_narrow_width=2)


def test_an_untrained_encoder_stays_wide_and_learns_the_task(tmp_path):
    model = make_classifier(initializer_range=0.02, hidden_size=32)
    with pytest.warns(FaRMWarning, match="its encoder is untrained"):
        trained(tmp_path, model, num_train_epochs=6)
    assert accuracy(model) > 0.9


@pytest.mark.parametrize("width", [0, 1.5, "wide", True])
def test_a_width_that_is_none_is_refused(width):
    with pytest.raises(InputError, match="farm_narrow_width"):
        FaRMTrainingArguments("run", protected_columns=["gender"], farm_narrow_width=width)


@pytest.mark.parametrize(("typed", "width"), [("3", 3), ("None", None), ("auto", "auto")])
def test_the_width_as_a_flag(typed, width):
    flags = ["--protected_columns", "gender", "--farm_narrow_width", typed]
    (args,) = HfArgumentParser(FaRMTrainingArguments).parse_args_into_dataclasses(flags)
    assert args.farm_narrow_width == width


def test_the_audit_reads_the_encoders_own_output_and_judges_it_within_labels(tmp_path):
    trainer = trained(tmp_path, make_classifier(), num_train_epochs=4)
    np.testing.assert_allclose(
        trainer.encode(NEW_ROWS), encoder_states(trainer.model)[:, 0], atol=1e-5
    )

    # Here the label tells the gender of nine rows in ten, and the text tells nothing more.
    rng = np.random.default_rng(0)
    rows = [
        row | {"gender": "fm"[row["label"] ^ (rng.random() < 0.1)]} for row in make_rows(3000, 2)
    ]
    report = trainer.audit(rows)
    assert report.attributes["gender"].after.leakage.balanced_accuracy > 0.8
    assert report.failures(max_leakage=0.75) == []
    trainer.save_model()
    assert "serves this task only" in (tmp_path / "README.md").read_text()
