"""Tokens, images and audio; the protected layer by name; what is refused."""

import json

import datasets
import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import ModelCard
from peft import PrefixTuningConfig, PromptTuningConfig, get_peft_model
from PIL import Image
from torch.nn import functional
from transformers import (
    AutoModel,
    AutoModelForAudioClassification,
    AutoModelForImageClassification,
    AutoModelForQuestionAnswering,
    AutoModelForTokenClassification,
    BertForSequenceClassification,
    DataCollatorForTokenClassification,
    Trainer,
    Wav2Vec2FeatureExtractor,
    pipeline,
)

from farm_hf import (
    BertForFaRMClassification,
    FaRMForSequenceClassification,
    InputError,
    balanced_gap,
    rate_gap,
)
from farm_hf.training.auditing import Auditor

from ..tiny import (
    WIDE,
    assert_same_weights,
    make_classifier,
    make_config,
    make_media_config,
    make_media_rows,
    make_rows,
    make_tagged,
    make_tokenizer,
    make_trainer,
    moved_apart,
    trained,
)

pytestmark = pytest.mark.usefixtures("quick")
ROWS, TAGGED = make_rows(43), make_tagged(43)
SPLIT = {"per_device_train_batch_size": 8, "gradient_accumulation_steps": 4}
PADDING = {"data_collator": DataCollatorForTokenClassification(make_tokenizer())}


def tagger(**options):
    torch.manual_seed(0)
    return AutoModelForTokenClassification.from_config(make_config(**{"num_labels": 3} | options))


def stepped(model, loss):
    loss.backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    return model


def test_each_labelled_token_is_a_row_with_its_sentences_attribute(tmp_path):
    rows, reference = TAGGED[:16], tagger().double()
    batch = PADDING["data_collator"]([{k: r[k] for k in ("input_ids", "labels")} for r in rows])
    outputs, labelled = reference(**batch, output_hidden_states=True), batch["labels"] != -100
    groups = torch.tensor([row["gender"] == "m" for row in rows])[:, None].expand(labelled.shape)
    z = functional.layer_norm(outputs.hidden_states[-1][labelled], (16,))
    stepped(reference, outputs.loss + 0.1 * rate_gap(z, groups[labelled].long()))
    options = {"trainer": PADDING, "farm_method": "paper", "farm_lambda": 0.1}
    assert_same_weights(trained(tmp_path, tagger().double(), rows, **options), reference)


def test_tokens_accumulate_and_are_audited(tmp_path):
    blank = [row | {"labels": [-100] * len(row["labels"])} for row in TAGGED[:8]]
    rows = blank + make_tagged(75)
    whole, parts, without = (
        trained(tmp_path, tagger().double(), rows, trainer=PADDING, **options)
        for options in (
            {"per_device_train_batch_size": 64},
            {"per_device_train_batch_size": 8, "gradient_accumulation_steps": 8},
            {"per_device_train_batch_size": 64, "farm_lambda": 0, "farm_reweight": True},
        )
    )
    assert_same_weights(whole, parts)
    assert moved_apart(whole, without)
    predicted = whole.predict(TAGGED)
    labelled = predicted.label_ids != -100
    accuracy = (predicted.predictions.argmax(2) == predicted.label_ids)[labelled].mean()
    assert predicted.metrics["test_task_accuracy"] == pytest.approx(accuracy)
    assert whole.encode(TAGGED).shape == (labelled.sum(), 16)
    unlabelled = [{"input_ids": row["input_ids"]} for row in TAGGED]
    assert len(whole.encode(unlabelled)) == labelled.sum() + 2 * len(TAGGED)
    seen = [row["input_ids"] for row in rows]
    new = [row for row in make_tagged(43, seed=1) if row["input_ids"] not in seen]
    report = whole.audit(TAGGED + new, baseline=without)
    accuracy = whole.evaluate(new)["eval_task_accuracy"]
    assert report.usefulness.task_after.value == pytest.approx(accuracy)
    clusters = Auditor(whole).new_rows(new, None, {}).options["split_by"]
    assert np.bincount(clusters).tolist() == [len(row["labels"]) - 2 for row in new]
    whole.save_model()
    card = ModelCard.load(tmp_path / "README.md")
    assert card.data.pipeline_tag == "token-classification" and "A token classifier" in card.text


def test_tagging_english_against_the_stock_trainer(tmp_path, shared):
    """The attribute is whether a sentence is long, which its tokens' places give away."""
    path = shared / "ud_ewt_pos" / "ud_ewt_pos.jsonl"
    sentences = [json.loads(line) for line in path.read_text().splitlines()]
    words, tags = (
        {value: i for i, value in enumerate(sorted({v for s in sentences for v in s[key]}))}
        for key in ("tokens", "tags")
    )
    rows = [
        {
            "input_ids": [2, *(5 + words[word] for word in each["tokens"][:16]), 3],
            "labels": [-100, *(tags[tag] for tag in each["tags"][:16]), -100],
            "gender": "long" if len(each["tokens"]) > 10 else "short",
        }
        for each in sentences
    ]
    rows = [rows[i] for i in np.random.default_rng(0).permutation(len(rows))]
    train, test = rows[:2500], rows[2500:2800]

    def model():
        config = make_config(num_labels=len(tags), initializer_range=0.02, hidden_size=32)
        config.vocab_size = len(words) + 5
        torch.manual_seed(0)
        return AutoModelForTokenClassification.from_config(config)

    options = {"optim": "adamw_torch", "learning_rate": 1e-2, "farm_eval_probe": False}
    options |= {"trainer": PADDING, "logging_steps": 100, "per_device_eval_batch_size": 128}
    plain = trained(tmp_path, model(), train, farm_lambda=0, **options)
    stock = Trainer(model(), plain.args, train_dataset=train, **PADDING)
    stock.train()
    assert_same_weights(plain, stock, 1e-5)
    fair = trained(tmp_path, model(), train, farm_lambda=1, **options)
    before, after = (each.evaluate(test)["eval_task_accuracy"] for each in (plain, fair))
    assert after > max(0.7, before - 0.02)
    tokens = [(row["gender"] == "long", tag) for row in test for tag in row["labels"][1:-1]]
    groups, labels = torch.tensor(tokens).T
    before, after = (
        balanced_gap(torch.tensor(each.encode(test)), groups, labels) for each in (plain, fair)
    )
    assert after < 0.9 * before


def media(kind):
    """The Auto class, the processor, an input for a pipeline, and the Hub's task."""
    if kind == "wav2vec2":
        sound = np.random.default_rng(0).normal(size=100).astype("f")
        extractor = Wav2Vec2FeatureExtractor(return_attention_mask=True)
        return AutoModelForAudioClassification, extractor, sound, "audio-classification"
    processor = transformers.ViTImageProcessorPil(size={"height": 8, "width": 8})
    picture = Image.new("RGB", (8, 8), "teal")
    return AutoModelForImageClassification, processor, picture, "image-classification"


@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize("kind", ["vit", "resnet", "wav2vec2"])
def test_images_and_audio(tmp_path, kind, narrow):
    auto, processor, example, task = media(kind)
    rows, new = (both := make_media_rows(kind, 80))[:48], both[48:]
    AutoModel.from_config(make_media_config(kind)).save_pretrained(tmp_path / "encoder")

    def run(**options):
        torch.manual_seed(0)
        load = FaRMForSequenceClassification.from_encoder if narrow else auto.from_pretrained
        given = {"processing_class": processor}
        return trained(tmp_path, load(str(tmp_path / "encoder")), rows, trainer=given, **options)

    trainer, without = run(farm_lambda=1, **SPLIT), run(farm_lambda=0, farm_reweight=True, **SPLIT)
    assert moved_apart(trainer, without)
    counts = {int(b) for name, b in trainer.model.named_buffers() if "batches_tracked" in name}
    assert counts == ({6} if kind == "resnet" else set())
    auditor = Auditor(trainer)
    evidence = auditor.evidence(auditor.new_rows(both, None, {}))
    assert evidence.encoder_vectors.shape == (len(new), 12 if kind == "resnet" else 16)
    z = trainer.encode(rows)
    assert z.shape[1] == (5 if narrow else {"vit": 16, "resnet": 12, "wav2vec2": 16}[kind])
    np.testing.assert_allclose(trainer.encode(rows[:1]), z[:1], atol=1e-4)  # padding is left out

    trainer.save_model(str(tmp_path / "out"))
    card = ModelCard.load(tmp_path / "out" / "README.md")
    assert card.data.pipeline_tag == task and f'pipeline("{task}"' in card.text
    inputs = processor(
        example, return_tensors="pt", **({"sampling_rate": 16000} if kind == "wav2vec2" else {})
    )
    best = trainer.model.eval()(**inputs).logits.softmax(1).max().item()
    found = pipeline(task, str(tmp_path / "out"), device="cpu")(example)
    assert found[0]["score"] == pytest.approx(best, abs=1e-5)
    if narrow:
        assert auto.__name__ in json.loads((tmp_path / "out/config.json").read_text())["auto_map"]


def test_the_second_pass_replays_an_audio_models_masks(tmp_path):
    model = AutoModelForAudioClassification.from_config(make_media_config("wav2vec2"))
    seen = []
    model.classifier.register_forward_hook(lambda _, given, __: seen.append(given[0].detach()))
    given = {"processing_class": media("wav2vec2")[1]}
    trained(tmp_path, model, make_media_rows("wav2vec2", 32), trainer=given, **SPLIT | WIDE)
    torch.testing.assert_close(seen[1:4], seen[4:])


def test_a_transform_that_decodes_images_is_not_run_over_the_whole_data_set(tmp_path):
    decoded = []

    def decode(batch):
        decoded.extend(batch["label"])
        return batch | {"pixel_values": torch.ones(len(batch["label"]), 3, 8, 8)}

    rows = datasets.Dataset.from_list(make_rows(500)).select_columns(["label", "gender"])
    model = AutoModelForImageClassification.from_config(make_media_config("vit"))
    options = {"trainer": {"processing_class": None}, "remove_unused_columns": False}
    trained(tmp_path, model, rows.with_transform(decode), max_steps=1, **options | WIDE)
    assert len(decoded) < 250


def test_farm_layer_names_an_inner_layer(tmp_path):
    reference, rows = make_classifier("distilbert").double(), ROWS[:32]
    batch = make_tokenizer().pad([{"input_ids": r["input_ids"]} for r in rows], return_tensors="pt")
    outputs = reference(
        **batch, labels=torch.tensor([r["label"] for r in rows]), output_hidden_states=True
    )
    z = functional.layer_norm(outputs.hidden_states[-1][:, 0], (16,))
    groups = torch.tensor([int(row["gender"] == "m") for row in rows])
    stepped(reference, outputs.loss + 0.01 * rate_gap(z, groups))
    options = {"farm_layer": "pre_classifier", "farm_method": "paper"}
    trainer = trained(tmp_path, make_classifier("distilbert").double(), rows, **options | SPLIT)
    assert_same_weights(trainer, reference)
    with pytest.raises(InputError, match=r"no module 'preclassifier'.*'pre_classifier'"):
        make_trainer(tmp_path, reference, rows, farm_layer="preclassifier")


def test_farm_layer_corrects_a_wrong_guess(tmp_path):
    class TwoHeads(BertForSequenceClassification):
        def __init__(self, config):
            super().__init__(config)
            self.spare = torch.nn.Linear(16, 2)

    with pytest.raises(InputError, match=r"did not reach spare.*farm_layer"):
        trained(tmp_path, TwoHeads(make_config()), ROWS)
    model, stock = TwoHeads(make_config()), make_classifier()
    model.load_state_dict(stock.state_dict(), strict=False)
    trained(tmp_path, model, ROWS, farm_layer="classifier", farm_lambda=2.5)
    assert_same_weights(model.bert, trained(tmp_path, stock, ROWS, **WIDE).model.bert)


@pytest.mark.parametrize(
    "options", [{"narrow_width": 3}, {"narrow_width": None, "classifier_type": "paper"}]
)
def test_our_models_protect_their_representation(tmp_path, encoder_dir, options):
    model = BertForFaRMClassification.from_pretrained(encoder_dir, num_labels=3, **options)
    ids = torch.tensor([ROWS[0]["input_ids"]])
    expected = model(ids, output_representation=True).representation.detach()
    np.testing.assert_allclose(make_trainer(tmp_path, model, ROWS).encode(ROWS[:1]), expected)


@pytest.mark.parametrize("config", [PrefixTuningConfig, PromptTuningConfig])
@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_prompt_learning(tmp_path, encoder_dir, config, pooling):
    base = BertForFaRMClassification.from_pretrained(encoder_dir, pooling=pooling)
    model = get_peft_model(base, config(task_type="SEQ_CLS", num_virtual_tokens=2))
    start = model.prompt_encoder.default.embedding.weight.clone()
    trainer = trained(tmp_path, model, ROWS)
    assert not torch.equal(start, model.prompt_encoder.default.embedding.weight)
    assert trainer.encode(ROWS).shape == (43, 5)


def test_other_tasks_are_refused_with_their_own_reason(tmp_path):
    pairs = [{"chosen": row["input_ids"], "gender": row["gender"]} for row in ROWS]
    for model, rows, message in (
        (AutoModelForQuestionAnswering.from_config(make_config()), ROWS, "several targets"),
        (make_classifier(num_labels=1), pairs, "no label.*reward model"),
        (torch.nn.Linear(4, 2), ROWS, "plain torch module"),
        (transformers.AutoModelForMaskedLM.from_config(make_config()), ROWS, "no last layer"),
    ):
        with pytest.raises(InputError, match=f"{message}.*balanced_gap"):
            trained(tmp_path, model, rows)
    with pytest.raises(InputError, match=r"Row 0 of 'label' is 'yes'.*class_encode_column"):
        trained(tmp_path, make_classifier(), [row | {"label": "yes"} for row in ROWS])
    by_word = [row | {"labels": row["labels"][:3]} for row in TAGGED]
    with pytest.raises(InputError, match="Give each token a label"):
        trained(tmp_path, tagger(), by_word)


@pytest.mark.parametrize("continuous", [[], ["gender"]])
def test_fractions_under_a_torch_format_and_drop_last(tmp_path, continuous):
    rows = [row | {"gender": 0.1 if row["gender"] == "f" else 2 / 3} for row in make_rows(75)]
    table = datasets.Dataset.from_list(rows).with_format("torch")
    options = {"dataloader_drop_last": True, "continuous_columns": continuous}
    trainer = trained(tmp_path, make_classifier().double(), table, **options)
    assert_same_weights(trainer, trained(tmp_path, make_classifier().double(), rows, **options))
    assert trainer.state.log_history[0]["known_rows"] == 32 and len(trainer.encode(table)) == 75


def test_a_group_in_two_unicode_forms_is_one_group(tmp_path):
    forms = ["\u00e9", "e\u0301"]
    rows = [r | {"gender": forms[i % 2]} if r["gender"] == "f" else r for i, r in enumerate(ROWS)]
    assert trained(tmp_path, make_classifier(), rows).state.log_history[0]["known_rows"] == 32
