import json
import shutil

import numpy as np
import pytest

from farm_hf.cli.requests import TrainOptions
from farm_hf.training.schedule import ByLength, Schedule


def test_a_small_file_gets_enough_updates_and_a_cpu_small_passes():
    options = TrainOptions("model", batch_size=None)
    small, large = (Schedule.of(options, count, 128, on_cpu=True) for count in (1400, 200_000))
    assert small.steps >= 100 and small.learning_rate > large.learning_rate == 5e-5
    assert (large.rows, large.passes) == (4, 32)
    assert Schedule.of(options, 200_000, 128, on_cpu=False).rows == 128


@pytest.mark.long
@pytest.mark.parametrize(("flags", "rows"), [([], 16), (["--batch-size", 128], 128)])
def test_a_batch_size_that_is_given_is_kept(cli, encoder_dir, sentences, tmp_path, flags, rows):
    sentences[:200].to_csv(tmp_path / "text.csv")
    columns = ["--text", "text", "--label", "label", "--protected", "gender", "--epochs", 1]
    code, printed = cli(
        "train",
        tmp_path / "text.csv",
        *columns,
        "--model",
        encoder_dir,
        "--output",
        tmp_path / "out",
        *flags,
    )
    assert code == 0 and "task_loss" not in printed, printed
    assert f"batch_size | {rows} " in (tmp_path / "out" / "README.md").read_text()


def test_sorting_by_length_stays_within_each_update():
    lengths = np.random.default_rng(0).integers(3, 50, 100)
    sampler = ByLength(lengths, 32, seed=0)
    first, second = list(sampler), list(sampler)
    assert sorted(first) == list(range(100)) and set(first[:32]) != set(second[:32])
    assert list(np.flatnonzero(np.diff(lengths[first]) < 0)) == [31, 63, 95]


OWN_CODE = """
from transformers import BertConfig, BertForSequenceClassification
class OwnConfig(BertConfig):
    model_type = "own_classifier"
class OwnModel(BertForSequenceClassification):
    config_class = OwnConfig
"""


@pytest.mark.slow
def test_an_encoders_own_code_runs_only_when_trusted(cli, encoder_dir, sentences, tmp_path):
    own = shutil.copytree(encoder_dir, tmp_path / "own")
    (own / "own_code.py").write_text(OWN_CODE)
    classes = dict.fromkeys(
        ["AutoModel", "AutoModelForSequenceClassification"], "own_code.OwnModel"
    )
    config = json.loads((own / "config.json").read_text()) | {"model_type": "own_classifier"}
    config["auto_map"] = classes | {"AutoConfig": "own_code.OwnConfig"}
    (own / "config.json").write_text(json.dumps(config))
    sentences[:100].to_csv(tmp_path / "text.csv")
    command = ["train", tmp_path / "text.csv", "--model", own, "--output", tmp_path / "out"]
    command += ["--text", "text", "--label", "label", "--protected", "gender"]
    for flag in ("--trust-remote-code", "--no-narrow"):
        code, printed = cli(*command)
        assert code == 2 and flag in printed
        command.append(flag)
    assert cli(*command)[0] == 0 and (tmp_path / "out" / "own_code.py").exists()
