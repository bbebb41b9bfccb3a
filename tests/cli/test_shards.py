import json
import shutil
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from safetensors.torch import load_file, save_file

from farm_hf import FaRMEraser, InputError
from farm_hf.cli.shards.receipts import Receipts
from farm_hf.cli.shards.shards import Process, convert_shards, list_shards

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
COMMAND = ("apply", "in", "--model", "eraser", "--output", "out")
NAMES = [f"year={2020 + i // 3}/part-{i}.parquet" for i in range(6)]


@pytest.fixture(autouse=True)
def expected(tmp_path, monkeypatch, blobs):
    monkeypatch.chdir(tmp_path)
    eraser = FaRMEraser("linear").fit(*blobs[:2])
    eraser.save_pretrained("eraser")
    table = pd.DataFrame({"id": range(60), "v": list(blobs[0][:60])})
    for i, name in enumerate(NAMES):
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        table[10 * i : 10 * i + 10].to_parquet(Path("in", name), index=False)
    return eraser.transform(blobs[0][:60])


def written():
    paths = (Path("out", name) for name in NAMES)
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths if path.exists()}


def assert_whole(expected):
    table = pd.read_parquet("out").sort_values("id")
    assert table.id.tolist() == list(range(60)) and Path("out/_SUCCESS").exists()
    np.testing.assert_allclose(np.stack(table.v), expected, atol=1e-5)


def test_a_folder_goes_on_after_a_bad_shard(cli, expected):
    Path("in/README.md").write_text("About")
    pd.read_parquet(Path("in", NAMES[0]))[:0].to_parquet("in/empty.parquet")
    good = Path("in", NAMES[4]).read_bytes()
    Path("in", NAMES[4]).write_bytes(good[:-9])
    code, printed = cli(*COMMAND)
    assert code == 2 and "part-4" in printed and not Path("out/_SUCCESS").exists()
    before = written()
    Path("in", NAMES[4]).write_bytes(good)
    assert "Wrote 60 rows" in cli(*COMMAND)[1]
    assert len(before) == 4 and before.items() <= written().items()
    assert_whole(expected)


def test_shards_of_two_runs_never_mix(cli, blobs):
    cli(*COMMAND)
    before = written()
    Path("out/notes.txt").write_text("mine")
    FaRMEraser("linear").fit(blobs[0], blobs[2]).save_pretrained("eraser", overwrite=True)
    assert "--overwrite" in cli(*COMMAND)[1]
    assert cli(*COMMAND, "--overwrite", "--vector", "id")[0] == 2 and written() == before
    Path("in", NAMES[1]).write_bytes(b"damaged")
    assert cli(*COMMAND, "--overwrite")[0] == 2
    assert len(written()) == 1 and not written().items() & before.items()
    assert Path("out/notes.txt").exists() and not Path("out/_SUCCESS").exists()
    Path("out", NAMES[2]).write_text("mine")
    assert "left alone" in cli(*COMMAND, "--overwrite")[1]
    assert "apart from" in cli(*COMMAND[:-1], "in/erased")[1]


def test_a_saved_data_set_stays_one(cli, blobs, expected):
    data = datasets.Dataset.from_dict({"v": blobs[0][:60], "group": blobs[1][:60]})
    data = data.class_encode_column("group")
    datasets.DatasetDict(train=data, test=data).save_to_disk("saved", num_shards={"train": 2})
    assert cli("apply", "saved", *COMMAND[2:])[0] == 0
    after = datasets.load_from_disk("out")
    assert after["train"].features == data.features and len(after["test"]) == 60
    np.testing.assert_allclose(after["train"][:]["v"], expected, atol=1e-5)


def test_a_saved_data_set_with_an_empty_shard_stays_one(cli, blobs):
    data = datasets.Dataset.from_dict({"v": blobs[0][:4]})
    data.save_to_disk("saved", num_shards=2)
    with pa.ipc.new_stream("saved/data-00000-of-00002.arrow", data.features.arrow_schema):
        pass
    assert cli("apply", "saved", *COMMAND[2:])[0] == 0 and len(datasets.load_from_disk("out")) == 2


def test_the_mark_goes_when_work_is_due(cli):
    cli(*COMMAND)
    Path("in/new.parquet").write_bytes(b"damaged")
    assert cli(*COMMAND)[0] == 2 and not Path("out/_SUCCESS").exists()
    Path("in/new.parquet").unlink()
    assert cli(*COMMAND)[0] == 0 and Path("out/_SUCCESS").exists()


@pytest.mark.parametrize("content", ["", "{}", "[1]", "\0\0"])
def test_a_shard_with_a_damaged_receipt_is_redone(cli, expected, content):
    cli(*COMMAND)
    before = written()
    Receipts(Path("out")).path(NAMES[2]).write_text(content)
    Path("out", NAMES[2]).write_bytes(b"")
    assert "Read 10 rows from 1 file in in." in cli(*COMMAND)[1]
    assert len(before.items() & written().items()) == 5
    assert_whole(expected)


def run_with(model, before=lambda name: None, overwrite=False):
    """A run that writes the name of its `model` into each shard."""

    def convert(name, to):
        before(name)
        return to.write_text(model)

    folder = list_shards(Path("in"), Path("out"))
    return convert_shards(folder, Path("out"), model, convert, overwrite, Process.launched())


@pytest.mark.parametrize(("place", "overwrite"), [(0, False), (2, True)])
def test_two_runs_at_once_never_mix(place, overwrite):
    """The second run starts and ends while the first is working on one shard."""

    def interfere(name):
        if name == NAMES[place]:
            run_with("second", overwrite=overwrite)

    with pytest.raises(InputError, match="model, input or options"):
        run_with("first", interfere)
    assert {path.read_text() for path in written()} == {"second"} and len(written()) == 6
    assert Path("out/_SUCCESS").exists()


@pytest.mark.parametrize(
    ("rank", "count"), [("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"), ("RANK", "WORLD_SIZE")]
)
def test_each_process_takes_the_shards_of_its_rank(monkeypatch, rank, count):
    monkeypatch.setenv("SLURM_LOCALID", "0")
    monkeypatch.setenv(count, "2")
    for number in (1, 0):
        assert not Path("out/_SUCCESS").exists()
        monkeypatch.setenv(rank, str(number))
        run_with("model", (taken := []).append)
        assert taken == NAMES[number::2]
    assert Path("out/_SUCCESS").exists()


def change_weights():
    weights = load_file("encoder/model.safetensors")
    name = next(name for name in weights if "layer.0" in name)
    save_file(weights | {name: weights[name] + 1e-6}, "encoder/model.safetensors")


def change_json(name, change):
    Path(name).write_text(json.dumps(change(json.loads(Path(name).read_text()))))


@pytest.mark.parametrize(
    "change",
    [
        change_weights,
        lambda: change_json("eraser/config.json", lambda c: c | {"prompts": {"document": "he "}}),
        lambda: change_json("encoder/config.json", lambda c: c | {"layer_norm_eps": 1e-9}),
        lambda: change_json("encoder/tokenizer_config.json", lambda c: c | {"model_max_length": 9}),
        lambda: change_json("encoder/tokenizer_config.json", lambda c: c | {"mask_token": "[X]"}),
    ],
    ids=["weights", "prompt", "config", "length", "tokenizer"],
)
def test_a_run_does_not_go_on_with_another_encoder(cli, encoder_dir, change):
    shutil.copytree(encoder_dir, "encoder")
    save_text_eraser("encoder")
    Path("texts").mkdir()
    Path("texts/a.csv").write_text("text\nshe\n")
    command = ("apply", "texts", "--text", "text", "--output", "out", "--model")
    assert cli(*command, "eraser")[0] == 0
    shutil.copytree("eraser", "moved")
    assert "1 of 1 shards are done already" in cli(*command, "moved")[1]
    change()
    Path("texts/b.csv").write_text("text\nhe\n")
    code, printed = cli(*command, "eraser")
    assert code == 2 and "from another model" in printed and not Path("out/b.csv").exists()


def save_text_eraser(encoder):
    eraser = FaRMEraser("linear").fit(np.random.default_rng(0).normal(size=(40, 16)), [0, 1] * 20)
    eraser.head_.config.encoder = str(encoder)
    eraser.save_pretrained("eraser", overwrite=True)


def test_an_empty_shard_of_text_has_the_new_column(cli, encoder_dir):
    save_text_eraser(encoder_dir)
    Path("texts").mkdir()
    for name, rows in (("a", 0), ("b", 2)):
        pd.DataFrame({"text": ["she", "he"]})[:rows].to_parquet(f"texts/{name}.parquet")
    assert cli("apply", "texts", *COMMAND[2:], "--text", "text")[0] == 0
    assert pd.read_parquet("out/a.parquet").empty
    assert np.stack(pd.read_parquet("out").vector).shape == (2, 16)


def test_shards_of_text(cli, encoder_dir, sentences):
    save_text_eraser(encoder_dir)
    Path("texts").mkdir()
    for i in range(2):
        part = pd.DataFrame({"meta": [{"text": text} for text in sentences.text[i : i + 2]]})
        part.to_json(f"texts/{i}.jsonl.gz", orient="records", lines=True)
    assert cli("apply", "texts", *COMMAND[2:], "--text", "meta.text")[0] == 0
    first, second = (pd.read_json(f"out/{i}.jsonl.gz", lines=True).vector for i in range(2))
    np.testing.assert_allclose(first[1], second[0], atol=1e-5)
    assert not np.allclose(first[0], first[1])


def test_torchrun_leaves_one_file_to_the_first_process(cli, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    command = ("apply", f"in/{NAMES[0]}", *COMMAND[2:5])
    assert cli(*command, "own.csv")[0] == 0 and Path("own.csv").exists()
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "job")
    assert cli(*command, "same.csv")[0] == 0 and not Path("same.csv").exists()


# One process of two, which is killed half-way through writing its second shard.
KILLED = """
import os, signal, sys
import pyarrow.parquet as pq
from farm_hf.cli.main import main

def die(*arguments, calls=[], write=pq.ParquetWriter.write_table):
    write(*arguments)
    calls.append(1)
    if len(calls) == 2:
        os.kill(os.getpid(), signal.SIGKILL)

if not os.fork():
    pq.ParquetWriter.write_table = die
    main()
sys.exit(not os.WIFSIGNALED(os.wait()[1]))
"""


def test_a_killed_process_is_resumed_by_any_number(cli, python, expected):
    python("-c", KILLED, *COMMAND, RANK="1", WORLD_SIZE="2")
    before = written()
    assert list(before) == [Path("out", NAMES[1])]
    assert len(pd.read_parquet("out")) == 10 and not Path("out/_SUCCESS").exists()

    assert "Wrote 60 rows" in cli(*COMMAND)[1]
    assert before.items() <= written().items() and len(list(Path("out").rglob("*.parquet"))) == 6
    assert_whole(expected)
