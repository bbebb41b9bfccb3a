"""A limit is not met while files or rows that could change the answer were left out."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from farm_hf import AuditReport
from farm_hf.cli.files.reading import read_files
from farm_hf.cli.files.splitting import split_files
from farm_hf.cli.requests import DataOptions

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
ROWS = np.arange(4000)
FAIR = pd.DataFrame({"g": ROWS % 2, "y": ROWS // 2 % 2, "p": ROWS // 2 % 2})
UNFAIR = FAIR.assign(p=FAIR.p ^ (FAIR.g & (ROWS // 4 % 10 < 3)))


@pytest.fixture
def gate(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    command = "audit --protected g --label y --prediction p --max-gap 0.05 --output out --overwrite"
    return lambda more: cli(*f"{command} {more}".split())[0]


def test_a_folder_of_splits_needs_a_choice(gate):
    FAIR.to_csv("in/train.csv")
    UNFAIR.to_csv("in/test.csv")
    assert [gate(f"in {split}") for split in ("", "--split train", "--split test")] == [2, 0, 1]


@pytest.mark.parametrize("name", ["a.parquet", "in/a.csv"])
def test_a_column_of_splits_needs_a_choice(gate, name):
    rows = pd.concat([FAIR.assign(Split="train")] * 2 + [UNFAIR[:800].assign(Split="Testing")])
    (rows.to_csv if name.endswith("csv") else rows.to_parquet)(name)
    data = name.split("/")[0]
    assert [gate(data), gate(f"{data} --split banana")] == [2, 2]
    assert [gate(f"{data} --split {each}") for each in ("train", "test", "all")] == [0, 1, 0]
    assert len(read_files(DataOptions(data, ["g"], split="test"), False).data) == 800


def test_a_split_that_a_file_does_not_show_is_refused(gate):
    for name in ("a.csv", "test.csv"):
        FAIR.to_csv(name)
    assert [gate("a.csv --split test"), gate("test.csv --split train")] == [2, 2]
    assert [gate("a.csv --split train"), gate("test.csv --split test")] == [0, 0]
    assert gate("a.csv --split train --test test.csv") == 0
    FAIR.assign(split=["test"] * 3999 + [None]).to_csv("a.csv")
    assert gate("a.csv --split test") == 2


def test_a_file_of_no_known_split(gate):
    FAIR.to_csv("in/train.csv")
    UNFAIR[:400].to_csv("in/holdout.csv")
    assert [gate("in"), gate("in --split holdout")] == [2, 1]
    FAIR.to_csv("in/test.csv")
    assert [gate("in --split test"), gate("in --split test --allow-missing files")] == [1, 0]


@pytest.mark.parametrize("roles", ["--prediction Y", "--prediction g", "--baseline-prediction p"])
def test_a_column_has_one_role(gate, roles):
    FAIR.to_csv("a.csv")
    assert gate(f"a.csv {roles}") == 2


def test_texts_beside_predictions_mark_the_copies(gate):
    pd.concat([FAIR.assign(text=ROWS)[:40]] * 100).to_csv("a.csv")
    assert [gate("a.csv"), gate("a.csv --text text")] == [0, 1]
    assert AuditReport.load("out/report.json").rows == {"audited": 4000, "independent_units": 40}


@pytest.mark.parametrize("name", ["b.parquet", "b.feather"])
def test_a_shard_in_another_format(gate, name):
    FAIR.to_csv("in/a.csv")
    for harmless in ("README.md", "_metadata", ".DS_Store"):
        Path("in", harmless).touch()
    assert gate("in") == 0
    UNFAIR[:400].to_parquet(f"in/{name}")
    assert gate("in") == 1 and gate("in --allow-missing files") == 0


def test_another_sheet_with_the_same_columns(gate):
    with pd.ExcelWriter("a.xlsx") as book:
        FAIR[:1200].to_excel(book, sheet_name="north")
        UNFAIR[:40].to_excel(book, sheet_name="south")
    assert gate("a.xlsx") == 1 and gate("a.xlsx --allow-missing files") == 0


@pytest.mark.parametrize(("column", "kind"), [("y", "labels"), ("g", "groups")])
def test_a_shard_that_calls_a_column_by_another_name(gate, column, kind):
    FAIR.to_csv("in/a.csv")
    UNFAIR.rename(columns={column: "other"}).to_csv("in/b.csv")
    assert gate("in") == 1 and gate(f"in --allow-missing {kind}") == 0


def test_a_shard_without_the_column_of_lists_is_in_no_group(gate):
    Path("in/a.csv").write_text("g,p\na,1\nb,0\na;b,1\n,1\n")
    Path("in/b.csv").write_text("group,p\na,1\n")
    groups = read_files(DataOptions("in", ["g"]), needs_input=False).data.attributes[0]
    assert groups.known.tolist() == [True] * 4 + [False]


@pytest.mark.parametrize("short", ["a.csv", "b.csv"])
def test_words_that_a_join_drops(gate, short):
    table = FAIR.assign(word=[f"w{row}" for row in ROWS])
    for dropped, code in ((2, 0), (1000, 1)):
        for name, columns in (("a.csv", ["word", "p"]), ("b.csv", ["word", "g", "y"])):
            table[columns][dropped * (name == short) :].to_csv(name, index=False)
        assert gate("a.csv --join b.csv") == code


def test_rows_without_a_text(gate):
    texts = FAIR.assign(text=[f"text {row}" for row in ROWS])
    texts.assign(text=texts.text.mask(ROWS < 1000), g=np.where(ROWS < 10, 2, FAIR.g)).to_csv(
        "a.csv"
    )
    files = read_files(DataOptions("a.csv", ["g"], "text"))
    omissions = files.omissions(split_files(files, 0.5))
    assert [(each.kind, each.rows) for each in omissions if each.rows] == [("inputs", 500)]
    assert len(files.data.attributes[0].groups) == 3 and files.places.row[0] == 1000
