"""A card states what ran, and every pushed commit has one."""

from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import HfApi, ModelCard
from huggingface_hub.utils import filter_repo_objects
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForSequenceClassification, Trainer, pipeline

from farm_hf import BertForFaRMClassification
from farm_hf.training.auditing import Auditor

from ..tiny import WIDE, make_classifier, make_rows, make_trainer, trained

pytestmark = pytest.mark.usefixtures("quick")
ROWS = make_rows(43)


def card_of(trainer):
    trainer.save_model()
    return Path(trainer.args.output_dir, "README.md").read_text()


def test_a_card_states_the_run_and_not_the_arguments(tmp_path):
    given = {"optimizers": (torch.optim.SGD((model := make_classifier()).parameters(), 0.03), None)}
    trainer = trained(tmp_path, model, ROWS, trainer=given, per_device_train_batch_size=64)
    trainer.args.farm_lambda = 7
    card = card_of(trainer)
    for row in ("lambda | 1 ", "batch_size | 43 ", "learning_rate | 0.03 ", "with_penalty | 1 "):
        assert row in card
    loaded = AutoModelForSequenceClassification.from_pretrained(tmp_path)
    assert "lambda | 1 " in card_of(make_trainer(tmp_path / "again", loaded, ROWS, farm_lambda=7))


@pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
def test_the_base_and_the_data_set_that_are_named_reach_the_metadata(tmp_path):
    trainer = make_trainer(tmp_path, make_classifier(), ROWS)
    trainer.create_model_card(finetuned_from="someone/base", dataset_name="someone/posts")
    metadata = ModelCard.load(tmp_path / "README.md").data
    assert (metadata.base_model, metadata.datasets) == ("someone/base", "someone/posts")


@pytest.mark.parametrize("is_narrow", [False, True])
def test_a_python_user_gets_no_advice_on_flags(is_narrow):
    advice = Auditor.advice.sentences(is_command=False, is_narrow=is_narrow)
    assert "no_gap" in advice and not any("--" in step for step in advice.values())


def test_no_penalty_is_claimed_where_none_ran(tmp_path):
    one_row_each = WIDE | {"per_device_train_batch_size": 1}
    for trainer, words in (
        (make_trainer(tmp_path, make_classifier(), ROWS), "No run of"),
        (trained(tmp_path, make_classifier(), ROWS, farm_lambda=0), "with no penalty"),
        (trained(tmp_path, make_classifier(), ROWS[:9], **one_row_each), "with no"),
    ):
        card = card_of(trainer)
        assert words in card and "lambda" not in card and "says less" not in card


def test_a_resumed_run_counts_all_its_steps_and_drops_an_old_audit(tmp_path):
    options = {"save_strategy": "steps", "save_steps": 1}
    trained(tmp_path, make_classifier(), ROWS, **options)
    resumed = make_trainer(tmp_path / "again", make_classifier(), ROWS, **options)
    resumed.audit(make_rows(24, seed=1))
    resumed.train(resume_from_checkpoint=str(tmp_path / "checkpoint-1"))
    assert "with_penalty | 2 " in (card := card_of(resumed)) and "not been audited" in card


@pytest.mark.parametrize(("strategy", "lora"), [("every_save", True), ("checkpoint", False)])
def test_every_commit_during_training_loads(tmp_path, encoder_dir, monkeypatch, strategy, lora):
    commits = []

    def upload(self, folder_path, ignore_patterns=None, path_in_repo=None, **_):
        files = [
            str(p.relative_to(folder_path)) for p in Path(folder_path).rglob("*") if p.is_file()
        ]
        if path_in_repo is None:
            commits.append(tmp_path / f"commit-{len(commits)}")
            commits[-1].mkdir()
            for name in filter_repo_objects(files, ignore_patterns=ignore_patterns):
                (commits[-1] / name).parent.mkdir(exist_ok=True)
                (commits[-1] / name).write_bytes(Path(folder_path, name).read_bytes())
        (done := Future()).set_result(None)
        return done

    monkeypatch.setattr(HfApi, "upload_folder", upload)
    monkeypatch.setattr(HfApi, "create_repo", lambda _, name, **__: SimpleNamespace(repo_id=name))
    options = {"save_strategy": "steps", "save_steps": 1, "hub_strategy": strategy}
    model = BertForFaRMClassification.from_pretrained(encoder_dir)
    model = get_peft_model(model, LoraConfig(task_type="SEQ_CLS")) if lora else model
    trained(tmp_path / "run", model, ROWS, push_to_hub=True, **options).push_to_hub()
    assert len(commits) == 3 and not list((tmp_path / "run").glob("*.bin"))
    for commit, steps in zip(commits, (1, 2, 2), strict=True):
        assert {p.suffix for p in commit.rglob("*.*")} == {".json", ".safetensors", ".py", ".md"}
        assert not (commit / "adapter_config.json").exists()
        assert {"modeling_farm.py", "configuration_farm.py"} <= {p.name for p in commit.iterdir()}
        assert f"| steps | {steps} |" in (commit / "README.md").read_text()
    assert pipeline("text-classification", str(commits[0]), device="cpu")("she was good")


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"hub_strategy": "end"}, 0),
        ({"hub_strategy": "checkpoint", "save_strategy": "epoch"}, 2),
        ({"hub_strategy": "every_save"}, 1),
        ({"hub_strategy": "all_checkpoints", "hub_always_push": True, "hub_revision": "dev"}, 4),
    ],
)
def test_pushes_ask_the_hub_for_what_the_stock_trainer_asks(tmp_path, monkeypatch, options, count):
    """No upload ever ends here, so the second push finds the first one busy."""
    requests = []

    def upload(self, **request):
        requests.append(request)
        return Future()

    monkeypatch.setattr(HfApi, "upload_folder", upload)
    monkeypatch.setattr(HfApi, "create_repo", lambda _, name, **__: SimpleNamespace(repo_id=name))
    options = {"push_to_hub": True, "save_strategy": "steps"} | options
    for name in ("checkpoint-1", "checkpoint-2"):
        (tmp_path / name).mkdir()
    for cls in (Trainer, None):
        trainer = make_trainer(tmp_path, make_classifier(), ROWS, cls=cls, **options)
        for name in ("checkpoint-1", "checkpoint-2"):
            trainer._push_from_checkpoint(str(tmp_path / name))
    assert len(requests) == 2 * count and requests[:count] == requests[count:]
    if count:
        assert len(trainer.push_in_progress.jobs) == count and not list(tmp_path.glob("*.bin"))
