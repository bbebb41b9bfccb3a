import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch

from farm_hf import FaRMEraser
from farm_hf.cli.files.reading import read_files
from farm_hf.cli.requests import DataOptions
from farm_hf.io import batch

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, sentences, blobs):
    monkeypatch.chdir(tmp_path)
    sentences.to_csv("text.csv", index=False)
    table = pd.DataFrame(blobs[0][:500]).add_prefix("dim_").assign(group=blobs[1][:500])
    table.to_csv("vectors.csv", index_label="id")


def test_apply_streams(cli, blobs, monkeypatch):
    FaRMEraser(strength=0).fit(blobs[0], blobs[1]).save_pretrained("out")
    monkeypatch.setattr(batch, "CHUNK_ROWS", 500)
    peaks = []
    for copies in (1, 2, 20):
        np.save("in.npy", np.tile(blobs[0], (copies, 1)))
        tracemalloc.start()
        assert (
            cli("apply", "in.npy", "--model", "out", "--output", "out.npy", "--overwrite")[0] == 0
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert np.load("out.npy").shape == (36_000, 12) and peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            "apply vectors.csv --model out --vector dim_0:dim_3 --output new.csv",
            "expecting 12 features",
        ),
        ("apply vectors.csv --model out --output text.csv", "exists"),
        ("apply vectors.csv --model out --output new.pkl", "Cannot write"),
        ("apply text.csv --model out --text text --output new.csv", "names no encoder"),
        ("apply late.csv --model out --output new.csv", "row 502"),
        ("apply vectors.csv --model future --output new.csv", "farm_format_version 7"),
    ],
)
def test_a_mistake_exits_2_and_writes_nothing(
    cli, blobs, tmp_path, monkeypatch, arguments, message
):
    eraser = FaRMEraser(strength=0).fit(torch.tensor(blobs[0]), blobs[1])
    eraser.save_pretrained("out")
    eraser.save_pretrained("future")
    config = tmp_path / "future" / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"farm_format_version": 7}))
    (tmp_path / "late.csv").write_text((tmp_path / "vectors.csv").read_text() + "500,1,2\n")
    (tmp_path / "README.md").write_text("The user's own.")
    monkeypatch.setattr(batch, "CHUNK_ROWS", 100)
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    code, printed = cli(*arguments.split())
    assert code == 2 and message in printed and printed.count("Error:") == 1
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_rows_follow_an_erasers_columns(blobs):
    table = pd.read_csv("vectors.csv")
    table.sort_index(axis=1).to_csv("sorted.csv", index=False)
    eraser = FaRMEraser("linear").fit(table.filter(like="dim_"), table.group)
    rows = read_files(DataOptions("sorted.csv", ["group"], vector="dim_*"))
    rows = rows.in_order_for(eraser.head_)
    np.testing.assert_allclose(rows.vectors, blobs[0][:500])
    assert rows.vector_names == list(eraser.feature_names_in_)


def erased(cli, table, *options):
    table.to_csv("in.csv", index=False)
    code, printed = cli(
        "apply", "in.csv", "--model", "out", "--output", "a.csv", "--overwrite", *options
    )
    return pd.read_csv("a.csv") if code == 0 else printed


@pytest.mark.parametrize("options", [[], ["--vector", "dim_*"], ["--vector", "dim_0:dim_9"]])
@pytest.mark.parametrize("fitted_sorted", [True, False])
def test_columns_sorted_as_text(cli, options, fitted_sorted):
    table = pd.read_csv("vectors.csv").assign(dim_10=lambda t: t.dim_10 + 3 * (t.group == "a"))
    x = (table.sort_index(axis=1) if fitted_sorted else table).filter(like="dim_")
    eraser = FaRMEraser("linear").fit(x, table.group)
    eraser.save_pretrained("out")
    after = erased(cli, table.sort_index(axis=1), *options)
    assert list(after) == sorted(table)
    np.testing.assert_allclose(after[list(x)], eraser.transform(x), atol=1e-5)


def test_columns_that_cannot_be_matched(cli):
    table = pd.read_csv("vectors.csv")
    x = table.filter(like="dim_")
    FaRMEraser("linear").fit(x.to_numpy(), table.group).save_pretrained("out")
    assert "out of order" in erased(cli, table.sort_index(axis=1))
    eraser = FaRMEraser("linear").fit(x, table.group)
    eraser.save_pretrained("out", overwrite=True)
    assert "lack 'dim_3'" in erased(cli, x.rename(columns={"dim_3": "dim_12"}), "--vector", "dim_*")
    assert "also have 'dim_12'" in erased(cli, x.assign(dim_12=0))
    renamed = x.set_axis([f"V{j + 1}" for j in range(12)], axis=1)
    np.testing.assert_allclose(erased(cli, renamed), eraser.transform(x), atol=1e-5)


def test_encoding(cli, tmp_path, blobs):
    FaRMEraser("linear").fit(*blobs[:2]).save_pretrained("out")
    pd.read_csv("vectors.csv").assign(group="жена").to_csv("in.csv", encoding="cp1251")
    command = ["apply", "in.csv", "--model", "out", "--output", "a.csv", "--encoding"]
    assert "is no encoding" in cli(*command, "russian")[1]
    assert cli(*command, "cp1251")[0] == 0 and set(pd.read_csv("a.csv").group) == {"жена"}


@pytest.mark.parametrize(
    "arguments",
    [
        "apply vectors.csv --model out --output memory://x.jsonl",
        "apply shards --model out --output memory://erased",
        "apply memory://x.jsonl --model out --output new.csv",
        "erase vectors.csv --protected group --output memory://eraser",
        "export out --output simplecache::memory://x.onnx",
    ],
)
def test_a_url_is_refused(cli, blobs, tmp_path, arguments):
    FaRMEraser("linear").fit(*blobs[:2]).save_pretrained("out")
    (tmp_path / "shards").mkdir()
    before = set(tmp_path.iterdir())
    code, printed = cli(*arguments.split())
    assert code == 2 and "is a URL" in printed and set(tmp_path.iterdir()) == before


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "csv.gz", "npz", "xlsx"])
def test_a_colon_in_a_folders_name(cli, blobs, suffix):
    FaRMEraser("linear").fit(*blobs[:2]).save_pretrained("run-10:30/eraser")
    first, model = f"run-10:30/o.{suffix}", ("--model", "run-10:30/eraser")
    pd.read_csv("vectors.csv")[:5].to_csv("few.csv", index=False)
    assert cli("apply", "few.csv", *model, "--output", first)[0] == 0
    assert "Wrote 5 rows" in cli("apply", first, *model, "--output", "again.csv")[1]
