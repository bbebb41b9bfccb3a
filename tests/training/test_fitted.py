"""Rows that a model was fitted on are in no audit and in no rule, and in no saved folder."""

import hashlib
from pathlib import Path

import datasets
import numpy as np
import pytest
import torch
from transformers import AutoModelForImageClassification, AutoModelForSequenceClassification

from farm_hf import FaRMWarning, InputError
from farm_hf.report.verdict import judge
from farm_hf.training.auditing import Auditor
from farm_hf.training.fitted import FittedRecord

from ..tiny import make_classifier, make_media_config, make_rows, make_trainer, trained

pytestmark = [
    pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning"),
    pytest.mark.usefixtures("quick"),
]
DISTINCT = list({row["text"]: row for row in make_rows(260)}.values())
TRAIN, RULE, NEW = DISTINCT[:64], DISTINCT[64:184], DISTINCT[184:244]
TABLE = datasets.Dataset.from_list(TRAIN)


def new_rows(trainer, rows, baseline=None):
    return len(Auditor(trainer).new_rows(rows, baseline, {}).examples)


def is_in_doubt(report):
    """Whether a limit that any model keeps fails because something was left out."""
    return "left_out" in [each.kind for each in judge(report.findings, {"max_leakage": 1}).failures]


def is_called_held_out(trainer, rows=NEW):
    """Whether the card says so. Limits can then be met, and otherwise not."""
    is_met = not is_in_doubt(trainer.audit(rows))
    trainer.save_model()
    card = Path(trainer.args.output_dir, "README.md").read_text()
    assert ("held-out rows" in card) == is_met
    return is_met


@pytest.fixture(scope="module")
def trainer(tmp_path_factory):
    options = {"save_strategy": "steps", "save_steps": 1}
    trainer = trained(tmp_path_factory.mktemp("run"), make_classifier(), TABLE, **options)
    trainer.save_model()
    return trainer


def padded(row):
    return row | {
        key: row[key] + [0] * 2 for key in ("input_ids", "attention_mask", "token_type_ids")
    }


@pytest.mark.parametrize(
    "rows",
    [
        TABLE,
        TABLE.shuffle(0).select(range(40)).with_format("torch"),
        TABLE.to_iterable_dataset(),
        [padded(row) | {"label": 1 - row["label"]} for row in TRAIN],
    ],
    ids=["itself", "a shuffled part", "a stream", "padded and relabelled"],
)
def test_the_training_rows_are_refused(trainer, rows):
    for method in (trainer.audit, trainer.constrain):
        with pytest.raises(InputError, match=r"fitted on (\d+) of these \1 rows"):
            method(rows)


def test_training_rows_among_new_ones_change_no_figure(trainer):
    mixed = [row for both in zip(TRAIN, NEW, strict=False) for row in both]
    weights = np.arange(1, 121)
    report = trainer.audit(mixed, sample_weight=weights)
    expected = trainer.audit(NEW, sample_weight=weights[1::2])
    assert report.rows["audited"] == 60 and report.by_group.equals(expected.by_group)
    assert [each.rows for each in report.left_out if each.kind == "fitted"] == [60]


def test_a_rule_leaves_them_out_and_its_own_rows_are_fitted_too(trainer, tmp_path):
    with pytest.warns(FaRMWarning, match="trained on 64 of"):
        model = trainer.constrain(TRAIN + RULE)
    assert model.config.farm_constraint["rows"] == len(RULE)
    other = make_trainer(tmp_path, model, None)
    with pytest.raises(InputError, match="fitted on 120 of these 120"):
        other.audit(RULE)
    assert new_rows(other, TRAIN + RULE + NEW) == 60 and is_called_held_out(other)
    assert new_rows(trainer, RULE) == 120  # the plain model has not seen them


def test_the_baselines_rows_are_left_out_too(trainer, tmp_path):
    baseline = trained(tmp_path, make_classifier(), RULE, farm_lambda=0)
    assert new_rows(trainer, RULE + NEW, baseline=baseline) == 60


def test_a_stream_is_known_however_it_was_shuffled(tmp_path):
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return (TRAIN[i] for i in np.random.default_rng(0).permutation(64))

    trainer = trained(tmp_path, make_classifier(), Stream(), max_steps=2)
    assert new_rows(trainer, TRAIN + NEW) == 60


def test_a_resumed_run_knows_the_rows_before_its_checkpoint(trainer, tmp_path):
    resumed = make_trainer(tmp_path, make_classifier(), TRAIN)
    resumed.train(resume_from_checkpoint=f"{trainer.args.output_dir}/checkpoint-1")
    assert new_rows(resumed, TRAIN + NEW) == 60


def test_a_loaded_model_needs_its_training_rows_or_the_users_word(trainer, tmp_path):
    def loaded(rows):
        model = AutoModelForSequenceClassification.from_pretrained(trainer.args.output_dir)
        return make_trainer(tmp_path, model, rows)

    assert not is_called_held_out(loaded(None), TRAIN)
    assert not is_in_doubt(loaded(None).audit(NEW, allow_missing="record"))
    assert new_rows(told := loaded(TRAIN), TRAIN + NEW) == 60 and is_called_held_out(told)


def test_randomly_augmented_rows_are_not_taken_for_new_ones(tmp_path):
    def augment(batch):
        return batch | {"pixel_values": torch.randn(len(batch["label"]), 3, 8, 8)}

    rows = TABLE.select_columns(["label", "gender"]).with_transform(augment)
    model = AutoModelForImageClassification.from_config(make_media_config("vit"))
    options = {"trainer": {"processing_class": None}, "remove_unused_columns": False}
    trainer = trained(tmp_path, model, rows, **options)
    with pytest.raises(InputError, match="fitted on 64"):
        trainer.audit(rows)
    assert not is_called_held_out(trainer, rows.select(range(60)))


def test_a_saved_folder_does_not_depend_on_the_fingerprints(trainer, tmp_path):
    def saved(name):
        trainer.save_model(str(tmp_path / name))
        files = (tmp_path / name).iterdir()
        return {file.name: hashlib.sha256(file.read_bytes()).digest() for file in files}

    record = FittedRecord.of(trainer.model)
    assert len(record.fingerprints) == 64
    with_them = saved("with")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(record, "fingerprints", set())
        assert saved("without") == with_them
