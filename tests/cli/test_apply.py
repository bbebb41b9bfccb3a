import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch

from farm_hf import FaRMEraser
from farm_hf.io import reading
from farm_hf.workflows.inputs import Rows
from farm_hf.workflows.options import DataOptions

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, sentences, blobs):
    monkeypatch.chdir(tmp_path)
    sentences.to_csv("text.csv", index=False)
    x, groups, labels = (part[:500] for part in blobs)
    run = pd.DataFrame(x).add_prefix("dim_")
    pd.concat([pd.DataFrame({"id": range(500)}), run], axis=1).assign(
        group=groups, label=labels, guess=groups == "a"
    ).to_csv("vectors.csv", index=False)


def test_apply_streams(cli, blobs, monkeypatch):
    FaRMEraser(strength=0).fit(blobs[0], blobs[1]).save_pretrained("out")
    monkeypatch.setattr(reading, "CHUNK_ROWS", 500)
    peaks = []
    for copies in (1, 2, 40):
        np.save("in.npy", np.tile(blobs[0], (copies, 1)))
        tracemalloc.start()
        assert (
            cli("apply", "in.npy", "--model", "out", "--output", "out.npy", "--overwrite")[0] == 0
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert np.load("out.npy").shape == (72_000, 12) and peaks[2] < 1.5 * peaks[1]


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
    monkeypatch.setattr(reading, "CHUNK_ROWS", 100)
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    code, printed = cli(*arguments.split())
    assert code == 2 and message in printed and printed.count("Error:") == 1
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_rows_follow_an_erasers_columns(blobs):
    table = pd.read_csv("vectors.csv")
    table.sort_index(axis=1).to_csv("sorted.csv", index=False)
    eraser = FaRMEraser("linear").fit(table.filter(like="dim_"), table.group)
    rows = Rows(DataOptions("sorted.csv", ["group"], vector="dim_*"))
    np.testing.assert_allclose(rows.vectors_for(eraser), blobs[0][:500])
    assert rows.vector_names == list(eraser.feature_names_in_)
