import os
import subprocess
import sys
import time
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import psutil
import pytest

from farm_hf import FaRMEraser

from ..conftest import ROOT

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


def test_shards_of_text(cli, encoder_dir, sentences):
    eraser = FaRMEraser("linear").fit(np.random.default_rng(0).normal(size=(40, 16)), [0, 1] * 20)
    eraser.head_.config.encoder = str(encoder_dir)
    eraser.save_pretrained("eraser", overwrite=True)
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


# The command, but each process stops for good half-way through writing its second shard.
STALLING = """
import os, time
from pathlib import Path
import pyarrow.parquet as pq
from farm_hf.cli.main import main

write, calls = pq.ParquetWriter.write_table, []

def stall(*arguments):
    write(*arguments)
    calls.append(1)
    if len(calls) == 2:
        Path(f"stalled-{os.environ['RANK']}").touch()
        time.sleep(600)

pq.ParquetWriter.write_table = stall
main()
"""


def test_two_processes_are_killed_and_go_on(torchrun, expected):
    Path("stalling.py").write_text(STALLING)
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", *meeting]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "src")}
    with subprocess.Popen([*launcher, "stalling.py", *COMMAND], env=environment) as job:
        try:
            deadline = time.monotonic() + 240
            while len(list(Path().glob("stalled-*"))) < 2:
                assert job.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
        finally:
            workers = psutil.Process(job.pid).children(recursive=True) if job.poll() is None else []
            for process in (job, *workers):
                process.kill()
    before = written()
    assert list(before) == [Path("out", name) for name in NAMES[:2]]
    assert len(pd.read_parquet("out")) == 20 and not Path("out/_SUCCESS").exists()

    assert torchrun("-m", "farm_hf", *COMMAND).count("Wrote 30 rows") == 2
    assert before.items() <= written().items() and len(list(Path("out").rglob("*.parquet"))) == 6
    assert_whole(expected)
