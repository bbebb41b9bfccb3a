import json
import shutil
from functools import cache

import numpy as np
import pandas as pd
import pytest
from transformers import pipeline

from farm_hf.cli.run.schedule import ByLength, Schedule
from farm_hf.cli.train import TrainOptions

COLUMNS = ["--text", "text", "--label", "label", "--protected", "gender", "--epochs", 1]


def test_a_small_file_gets_enough_updates_and_a_cpu_small_passes():
    options = TrainOptions("model", batch_size=None)
    small, large = (Schedule.of(options, count, 128, on_cpu=True) for count in (1400, 200_000))
    assert small.steps >= 100 and small.learning_rate > large.learning_rate == 5e-5
    assert (large.rows, large.passes) == (4, 32)
    assert Schedule.of(options, 200_000, 128, on_cpu=False).rows == 128


@pytest.fixture(scope="module")
def train(cli, encoder_dir, sentences, tmp_path_factory):
    """Runs the command on 200 rows, of which four have no label, and gives its folder."""
    root = tmp_path_factory.mktemp("train")
    rows = sentences[:200].drop_duplicates("text")
    label = rows.label.astype("Int64").mask(rows.index % 50 == 7)
    rows.assign(label=label, weight=1 + 49 * rows.label).to_csv(root / "text.csv")

    @cache
    def run(*flags):
        out = tmp_path_factory.mktemp("train") / "out"
        files = [root / "text.csv", "--model", encoder_dir, "--output", out]
        code, printed = cli("train", *files, *COLUMNS, *flags)
        assert code == 0 and "task_loss" not in printed, printed
        return out

    return run


def test_a_batch_size_that_is_given_is_kept(train):
    for flags, rows in (((), 16), (("--batch-size", 128), 128)):
        assert f"batch_size | {rows} " in (train(*flags) / "README.md").read_text()


def test_the_weights_train(train):
    def mean_score(folder):
        review = json.loads((folder.with_name("out-review") / "held_out.json").read_text())
        return np.mean(review["score of 1"])

    assert mean_score(train("--weight", "weight")) > mean_score(train())


@pytest.mark.parametrize("flags", [(), ("--lora", "--target-gap", 0.1)])
def test_the_review_lies_beside_the_folder_and_has_its_answers(train, sentences, flags):
    folder = train(*flags)
    review = pd.read_json(folder.with_name("out-review") / "held_out.json", dtype=False)
    texts = sentences[:200].drop_duplicates("text").text.iloc[review.row].tolist()
    answers = pipeline("text-classification", str(folder), device="cpu")(texts)
    assert [answer["label"] for answer in answers] == review.prediction.tolist()
    assert not {"held_out.json", "fitted_rows.json"} & {file.name for file in folder.iterdir()}
    assert "farm_data" not in (folder / "config.json").read_text()


def test_a_layer_above_the_pooling_is_not_dropped(cli, encoder_dir, sentences, tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense

    model = SentenceTransformer(str(encoder_dir), device="cpu").append(Dense(16, 16))
    model.save(str(tmp_path / "dense"), create_model_card=False)
    sentences[:100].to_csv(tmp_path / "text.csv")
    files = [tmp_path / "text.csv", "--model", tmp_path / "dense", "--output", tmp_path / "out"]
    code, printed = cli("train", *files, *COLUMNS)
    assert code == 2 and "'Dense'" in printed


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
    command += COLUMNS
    code, printed = cli(*command)
    assert code == 2 and "--trust-remote-code" in printed
    assert (
        cli(*command, "--trust-remote-code")[0] == 0 and (tmp_path / "out" / "own_code.py").exists()
    )
