"""Training under DeepSpeed and FSDP, on two real processes. `make test-sharded` runs this."""

import json

import numpy as np
import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForSequenceClassification

from ..conftest import run_python, run_two_processes
from ..tiny import weights
from .launched import CASES, figures, new_model, new_trainer, run_rewards, save_start

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning", "ignore:.*pin_memory")
EXACT = ("whole", "narrowed", "lora", "narrow")


def launched(back_end, folder, cases):
    for case in cases:
        save_start(case, folder / case)
    environment = {"DS_ACCELERATOR": "cpu", "LOCAL_SIZE": "2"}
    run_two_processes(
        folder, "-m", "tests.sharded.launched", back_end, folder, *cases, **environment
    )
    return folder


@pytest.fixture(scope="module", params=["zero2", "zero3", "fsdp2"])
def sharded(request, tmp_path_factory):
    return launched(request.param, tmp_path_factory.mktemp(request.param), [*CASES, "rewards"])


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return launched("plain", tmp_path_factory.mktemp("plain"), ["dropout"])


def found(folder, case, process=0):
    return json.loads((folder / case / f"{process}.json").read_text())


def loaded(folder, case, name="saved"):
    """In this one process."""
    if case == "lora" and name != "start":
        return PeftModel.from_pretrained(loaded(folder, case, "start"), folder / case / name)
    return AutoModelForSequenceClassification.from_pretrained(folder / case / name)


def assert_close(one, other):
    torch.testing.assert_close(weights(one), weights(other), atol=2e-5, rtol=0)


@pytest.mark.parametrize("case", EXACT)
def test_the_updates_and_figures_are_those_of_one_large_batch(sharded, case, tmp_path):
    one = new_trainer(case, new_model(case, sharded / case), tmp_path, 32, 1)
    one.train()
    assert (weights(one.model) - weights(new_model(case, sharded / case))).abs().max() > 0.01
    assert_close(loaded(sharded, case), one.model)
    for name, expected in figures(one).items():
        for process in (0, 1):
            np.testing.assert_allclose(found(sharded, case, process)[name], expected, atol=2e-4)


@pytest.mark.parametrize("case", ["narrowed", "lora"])
def test_the_saved_encoder_is_narrow(sharded, case):
    output = loaded(sharded, case).bert(torch.tensor([[2, 5, 7, 3]])).last_hidden_state
    assert output[0].any(0).sum() == 1


def test_a_reward_model_trains_as_in_one_process(sharded, tmp_path):
    save_start("rewards", tmp_path / "rewards")
    expected = run_rewards(tmp_path / "rewards", 32, 1)
    one = loaded(tmp_path, "rewards")
    assert (weights(one) - weights(loaded(tmp_path, "rewards", "start"))).abs().max() > 1e-3
    assert_close(loaded(sharded, "rewards"), one)
    np.testing.assert_allclose(found(sharded, "rewards"), expected, atol=2e-4)


def test_with_dropout_they_are_those_of_plain_data_parallelism(sharded, plain):
    """One large batch would draw other masks."""
    assert_close(loaded(sharded, "dropout"), loaded(plain, "dropout"))
    assert (
        weights(loaded(plain, "dropout")) - weights(loaded(sharded, "whole"))
    ).abs().max() > 0.01


def test_bfloat16_follows_float32(sharded):
    start = weights(loaded(sharded, "whole", "start"))
    moves = [weights(loaded(sharded, case)).float() - start for case in ("bfloat16", "whole")]
    assert torch.cosine_similarity(*moves, dim=0) > 0.9


@pytest.mark.parametrize("case", [*EXACT, "dropout"])
def test_a_resumed_run_ends_in_the_same_model(sharded, case):
    assert_close(loaded(sharded, case, "resumed"), loaded(sharded, case))


@pytest.mark.parametrize("case", CASES)
def test_each_process_holds_about_half(sharded, case):
    assert all(0.4 < found(sharded, case, process)["share"] < 0.6 for process in (0, 1))


def test_the_saved_folder_needs_no_farm_hf_and_a_rule_is_refused(sharded):
    saved = sharded / "narrow" / "saved"
    assert not list(saved.glob("*.bin")) and "101 held-out" in (saved / "README.md").read_text()
    script = (
        "import sys; sys.modules['farm_hf'] = None\n"
        "from transformers import AutoModelForSequenceClassification as Auto\n"
        f"print(type(Auto.from_pretrained({str(saved)!r}, trust_remote_code=True)).__name__)"
    )
    assert run_python(sharded, "-c", script).strip() == "BertForFaRMClassification"
    assert "in one process" in found(sharded, "whole")["refusal"]
