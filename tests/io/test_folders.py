"""A folder gives every row once, whatever its shards are called and whatever the output is."""

import json
import os
import zipfile
from pathlib import Path
from urllib.parse import quote

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from farm_hf import FaRMEraser, FaRMWarning, InputError
from farm_hf.cli.apply import ApplyOptions
from farm_hf.cli.files.reading import read_files
from farm_hf.cli.requests import DataOptions
from farm_hf.cli.run.apply import apply
from farm_hf.io import batch
from farm_hf.io.reading import Source

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
X = np.random.default_rng(0).normal(size=(40, 4)).astype("f")
ROWS = pd.DataFrame({"id": [f"{i:05}" for i in range(501, 541)], "g": [*"fm" * 20], "v": [*X]})
NAMES = ["books", "dev-blogs", "train", "test-1", "val", "_b", "state", "metadata", "cache-1"]
NAMES += ["a [1]", "10:30", "é *", "data-00000-of-00002", "README", "part-10", "part-2"]
FOLDERS = ["", "", "train", "test/deep", "_old", "data", "run-10:30", "linked"]


def write_stream(frame, path):
    table = pa.Table.from_pandas(frame)
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table)


def as_lists(frame):
    return frame.assign(v=frame.v.map(np.ndarray.tolist))


WRITERS = [
    (".parquet", lambda frame, path: frame.to_parquet(path)),
    (".csv", lambda frame, path: as_lists(frame).to_csv(path, index=False)),
    (".TSV.gz", lambda frame, path: as_lists(frame).to_csv(path, sep="\t", index=False)),
    (".jsonl", lambda frame, path: frame.to_json(path, orient="records", lines=True)),
    (".json", lambda frame, path: frame.to_json(path, orient="records")),
    (".arrow", lambda frame, path: frame.to_feather(path)),
    (".arrow", write_stream),
]


@pytest.fixture(scope="module")
def eraser(tmp_path_factory, blobs):
    fitted = FaRMEraser("linear").fit(blobs[0][:, :4], blobs[1])
    fitted.save_pretrained(folder := tmp_path_factory.mktemp("eraser"))
    return str(folder), fitted.transform(X)


@pytest.fixture(autouse=True)
def run(eraser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(batch, "CHUNK_ROWS", 4)
    Path("in").mkdir()
    return lambda data, to, **options: apply(ApplyOptions(data, eraser[0], Path(to), **options))


def put(name, frame, write=WRITERS[0][1]):
    (path := Path("in", name).absolute()).parent.mkdir(parents=True, exist_ok=True)
    write(frame.reset_index(drop=True), path)


def assert_each_row_once(name, vectors, expected=ROWS, split="all"):
    rows = read_files(DataOptions(name, ["g"], split=split, split_by="id"))
    order = np.argsort(rows.frame.id.to_numpy())
    assert rows.frame.id[order].tolist() == expected.id.tolist()
    assert rows.frame.g[order].tolist() == expected.g.tolist()
    np.testing.assert_allclose(rows.vectors[order], vectors, atol=1e-5)


@pytest.mark.parametrize("seed", range(7))
def test_random_folders(run, eraser, seed):
    rng, (suffix, write) = np.random.default_rng(seed), WRITERS[seed % len(WRITERS)]
    Path("elsewhere").mkdir()
    Path("in/linked").symlink_to("../elsewhere")
    Path("elsewhere/loop").symlink_to("../in")
    Path("in/notes.md").write_text("About")
    names = [Path(rng.choice(FOLDERS), name + suffix) for name in rng.choice(NAMES, 6, False)]
    ends = [0, *sorted(rng.integers(41, size=4)), 40, 40]
    for name, start, end in zip(names, ends[:-1], ends[1:], strict=True):
        part = ROWS[start:end][rng.permutation(list(ROWS))]
        if rng.random() < 0.3:
            part = part.assign(v=part.v.map(lambda v: v.astype(float)))
        put(name, part, write)

    assert_each_row_once("in", X)
    one_file = f"one.{['parquet', 'csv', 'json', 'arrow', 'npz'][seed % 5]}"
    assert run("in", one_file, split="all") == run("in", "out") == 40
    assert_each_row_once(one_file, eraser[1])
    assert_each_row_once("out", eraser[1])
    assert all(Path("out", name).is_file() for name in names)


def test_every_command_says_what_it_read_and_left_out(cli, eraser):
    for i, name in enumerate(["books", "news", "dev-blogs", "wiki"]):
        put(f"{name}.parquet", ROWS[10 * i : 10 * i + 10].assign(p=[0, 1, 1, 0, 1] * 2))
    put("_temporary/0/books.parquet", ROWS)
    put(".old.parquet", ROWS)
    Path("in/extra.csv").write_text("id\n1\n")
    Path("in/latest.parquet").symlink_to("wiki.parquet")
    left_out = "Left out: '.old.parquet', 'extra.csv', 'latest.parquet', '_temporary/'."
    for command in (
        ("apply", "in", "--model", eraser[0], "--output", "one.csv"),
        ("apply", "in", "--model", eraser[0], "--output", "out"),
        ("audit", "in", "--protected", "g", "--prediction", "p", "--output", "report"),
    ):
        code, printed = cli(*command)
        assert code == 0 and printed.count("Read 40 rows from 4 files in in.") == 1, printed
        assert left_out in printed
    assert any(
        left_out in note for note in json.loads(Path("report/report.json").read_text())["notes"]
    )
    held = json.loads(Path("report/held_out.json").read_text())
    assert held["row"] == list(range(40)) and held["line"] == [*range(1, 11)] * 4
    printed = cli("apply", "in/wiki.parquet", "--model", eraser[0], "--output", "wiki.csv")[1]
    assert "Read 10 rows from in/wiki.parquet." in printed


def test_partitions_become_a_column(run, eraser):
    rows = ROWS.assign(g=["f", "a/b c", "007", None] * 10)
    for group, part in rows.fillna({"g": "__HIVE_DEFAULT_PARTITION__"}).groupby("g"):
        put(f"g={quote(group, safe='')}/part-0.parquet", part.drop(columns="g"))
    run("in", "one.parquet")
    pd.testing.assert_series_equal(
        pd.read_parquet("one.parquet").sort_values("id", ignore_index=True).g, rows.g
    )
    run("in", "out")
    assert pq.read_schema("out/g=f/part-0.parquet").names == ["id", "v"]
    found = Source("out").table().sort_values("id").g
    assert found.fillna("").tolist() == rows.g.fillna("").tolist()


@pytest.mark.parametrize("name", ["data.zip", "data.csv.zip"])
def test_a_zip_is_read_as_a_folder(name):
    with zipfile.ZipFile(name, "w") as archive:
        archive.mkdir("data")
        archive.writestr("__MACOSX/data/._a.csv", "\0")
        for file, part in (("a", ROWS[:7]), ("b", ROWS[7:])):
            archive.writestr(f"data/{file}.csv", as_lists(part).to_csv(index=False))
    with pytest.warns(FaRMWarning, match="Left out: '__MACOSX/'"):
        assert_each_row_once(name, X)
    with zipfile.ZipFile("one.zip", "w") as archive:
        archive.writestr("a.parquet", ROWS.to_parquet())
    assert_each_row_once("one.zip", X)


def test_a_zip_with_a_password_is_refused():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a.csv", "g\nf\n")
        archive.getinfo("a.csv").flag_bits |= 1
    with pytest.raises(InputError, match="password"):
        Source("a.zip").table()


def test_a_hub_data_set_with_splits_asks_for_one(monkeypatch):
    data = datasets.Dataset.from_pandas(ROWS)
    splits = datasets.DatasetDict(test=data.select([0]), train=data.select(range(1, 40)))
    monkeypatch.setattr(datasets, "load_dataset", lambda name: splits)
    with pytest.raises(InputError, match="--split"):
        Source("someone/rows").table()
    assert Source("someone/rows", split="test").table().id.tolist() == ["00501"]
    assert_each_row_once("someone/rows", X)


def test_a_folder_with_splits_asks_for_one():
    for i, name in enumerate(["data/train-0", "train/1", "dev", "contest"]):
        put(f"{name}.parquet", ROWS[10 * i : 10 * i + 10])
    with pytest.raises(InputError, match="--split"):
        Source("in").table()
    assert len(Source("in", split="all").table()) == 40
    with pytest.warns(FaRMWarning, match="Left out: 'contest.parquet', 'dev.parquet'"):
        assert Source("in", split="train").table().id.tolist() == ROWS.id[:20].tolist()
    assert Source("in", split="validation").table().id.tolist() == ROWS.id[20:30].tolist()
    with pytest.raises(InputError, match="has the word 'test'"):
        Source("in", split="test").table()

    data = datasets.Dataset.from_pandas(ROWS)
    datasets.DatasetDict(train=data, test=data.select([3])).save_to_disk("saved")
    os.link("saved/test/data-00000-of-00001.arrow", "saved/train/data-00001-of-00002.arrow")
    with pytest.warns(FaRMWarning, match="Left out: 'test/data-00000.*', 'train/data-00001"):
        assert_each_row_once("saved", X, split="train")
    with pytest.raises(InputError, match="--split"):
        Source("saved").table()
    assert Source("saved", split="test").table().id.tolist() == ["00504"]
    os.remove("saved/train/data-00000-of-00001.arrow")
    with pytest.raises(InputError, match=r"train/data-00000-of-00001\.arrow of saved is missing"):
        Source("saved").table()


def test_shards_whose_columns_differ(run):
    put("a.parquet", ROWS[:20].assign(n=1))
    put("b.parquet", ROWS[20:].assign(n=0.5, late="x").rename(columns={"g": "G"}))
    with pytest.warns(FaRMWarning, match="'late' are not in every shard.*'a.parquet'"):
        assert_each_row_once("in", X)
    run("in", "one.parquet")
    after = pq.read_table("one.parquet").to_pydict()
    assert after["n"] == [1] * 20 + [0.5] * 20 and after["late"] == [None] * 20 + ["x"] * 20
    with pytest.raises(InputError, match=r"'late' first appears in b\.parquet"):
        run("in", "one.csv")


def test_class_numbers_that_mean_different_things_are_never_stacked(run):
    for name, classes in (("a", ["f", "m"]), ("b", ["m", "f"])):
        data = datasets.Dataset.from_dict({"v": X[:2], "g": [0, 0]})
        data.cast_column("g", datasets.ClassLabel(names=classes)).to_parquet(f"in/{name}.parquet")
    assert Source("in").table().g.tolist() == [*"ffmm"]
    with pytest.raises(InputError, match=r"b\.parquet numbers the classes of 'g' as 'm', 'f'"):
        run("in", "one.parquet")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("g,v0,v1\nf,1,2\nm,x,2\n", "in, row 3 of sub/b.csv: the column 'v0'"),
        ("g,v0,v1\nf,1,2,3\n", "in/sub/b.csv, line 2: 4 cells"),
        ("f,one,two\nm,three,four\n", "sub/b.csv has the columns 'f', 'one', 'two'"),
    ],
)
def test_a_fault_names_its_shard(content, message):
    Path("in/sub").mkdir()
    Path("in/a.csv").write_text("g,v0,v1\nf,1,2\nm,3,4\n")
    Path("in/sub/b.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_files(DataOptions("in", ["g"]))


def test_one_file_is_not_written_among_the_shards(run):
    put("a.parquet", ROWS)
    with pytest.raises(InputError, match="one more shard"):
        run("in", "in/all.parquet")


def test_an_unfinished_output_is_noticed(run):
    put("a.parquet", ROWS)
    run("in", "out")
    os.remove("out/_SUCCESS")
    with pytest.warns(FaRMWarning, match="has not finished"):
        Source("out").table()


@pytest.mark.parametrize(
    ("suffix", "write", "shape_of"),
    [
        (".npy", lambda path, x: np.save(path, x), lambda path: np.load(path).shape),
        (".npz", lambda path, x: np.savez(path, x=x), lambda path: np.load(path)["x"].shape),
        (
            ".vec",
            lambda path, x: Path(path).write_text(f"{len(x)} 4\n" + "w 1 2 3 4.5\n" * len(x)),
            lambda path: tuple(map(int, Path(path).read_text().split())),
        ),
        (
            ".xlsx",
            lambda path, x: pd.DataFrame(x).add_prefix("v").to_excel(path, index=False),
            lambda path: pd.read_excel(path).shape,
        ),
    ],
)
def test_an_empty_shard_of_arrays_or_cells(run, suffix, write, shape_of):
    write(f"in/a{suffix}", X[:0])
    with pytest.raises(InputError, match="No shard of in has any rows"):
        run("in", "none")
    write(f"in/b{suffix}", X)
    assert run("in", "out") == 40 and shape_of(f"out/a{suffix}") == (0, 4)


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_zip_with_two_files_of_one_name_is_refused():
    with zipfile.ZipFile("twice.zip", "w") as archive:
        archive.writestr("a.csv", "id,g\n1,f\n")
        archive.writestr("a.csv", "id,g\n2,m\n")
    with pytest.raises(InputError, match=r"more than one file called 'a\.csv'"):
        Source("twice.zip").table()


def test_a_partition_that_a_column_contradicts_is_named():
    Path("hive/g=x").mkdir(parents=True)
    Path("hive/g=x/a.csv").write_text("id,g\n1,f\n")
    with pytest.warns(FaRMWarning, match="give g other values"):
        assert Source("hive").table().g.tolist() == ["f"]


def test_a_splits_folder_decides_for_its_files():
    for i, name in enumerate(["parts/test/a.csv", "parts/train/test_kits.csv"]):
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(f"id,g\n{i},f\n")
    assert Source("parts", split="test").table().id.tolist() == ["0"]
