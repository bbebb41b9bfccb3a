"""Whatever is not the vector comes out of `apply` as it went in."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook, load_workbook

from farm_hf import FaRMEraser, InputError
from farm_hf.cli.apply import ApplyOptions
from farm_hf.cli.run.apply import apply
from farm_hf.io import batch
from farm_hf.io.numbers import read_vectors
from farm_hf.io.reading import Source

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
X = np.random.default_rng(0).normal(size=(11, 4)).astype("f")
LEAVES = [
    (pa.null(), [None]),
    (pa.bool_(), [True, False]),
    (pa.int8(), [-128, 0, 127]),
    (pa.int64(), [2**63 - 1, -1]),
    (pa.uint64(), [2**64 - 1, 0]),
    (pa.float32(), [0.1, -np.inf, 1e-40]),
    (pa.float64(), [0.1 + 0.2, 1.0, 1e300]),
    (pa.decimal128(25, 3), [Decimal("1234567890123456789012.345")]),
    (pa.string(), ["", "NA", "007", "=1+1", "é\n", "2020-01-01"]),
    (pa.large_string(), [" padded "]),
    (pa.binary(), [b"\0\xff", b""]),
    (pa.date32(), [-30_000, 19_000]),
    (pa.time64("ns"), [1]),
    (pa.duration("us"), [-5]),
    (pa.timestamp("ns", "Asia/Tokyo"), [1_700_000_000_123_456_789]),
]
VECTORS = [pa.list_(pa.float32()), pa.large_list(pa.float64()), pa.list_(pa.float32(), 4), None]


@pytest.fixture(scope="module")
def eraser(tmp_path_factory, blobs):
    fitted = FaRMEraser("linear").fit(pd.DataFrame(blobs[0][:, :4]).add_prefix("v"), blobs[1])
    fitted.save_pretrained(folder := tmp_path_factory.mktemp("eraser"))
    return str(folder), X @ fitted.matrix_


@pytest.fixture
def run(eraser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(batch, "CHUNK_ROWS", 4)
    return lambda data, to, **options: apply(
        ApplyOptions(data, eraser[0], tmp_path / to, **options)
    )


def random_type(rng, depth=0):
    """A type, and a function that draws one of its values."""
    shape = rng.integers(9) if depth < 3 else 8
    if shape > 4:
        kind, choices = LEAVES[rng.integers(len(LEAVES))]
        return kind, lambda: rng.choice(np.array([*choices, None], object))
    (a, draw_a), (b, draw_b) = random_type(rng, depth + 1), random_type(rng, depth + 1)
    kind, draw = [
        (pa.list_(a), lambda: [draw_a() for _ in range(rng.integers(3))]),
        (pa.large_list(a), lambda: [draw_a()]),
        (pa.struct({"a": a, "b c": b}), lambda: {"a": draw_a(), "b c": draw_b()}),
        (pa.map_(pa.string(), a), lambda: [(key, draw_a()) for key in "xy"[: rng.integers(3)]]),
        (pa.list_(pa.int16(), 2), lambda: [1, None]),
    ][shape]
    # Parquet cannot read back a fixed-size list that is missing, or lies in a missing object.
    return kind, lambda: None if "fixed" not in str(kind) and rng.random() < 0.2 else draw()


@pytest.mark.parametrize("seed", range(20))
def test_random_schemas(run, eraser, monkeypatch, seed):
    monkeypatch.setattr(batch, "CHUNK_ROWS", 1)
    rng = np.random.default_rng(seed)
    columns = [("kind", pa.array(rng.choice(["b", "a"], 11)).dictionary_encode())]
    for name in ("id", "a.b", "é", " x")[: rng.integers(1, 5)]:
        kind, draw = random_type(rng)
        columns.append((name, pa.array([draw() for _ in X], kind)))
    kind = VECTORS[seed % 4]
    ours = (
        {"v": pa.array(X.tolist(), kind)}
        if kind
        else {f"v{j}": pa.array(X[:, j]) for j in range(4)}
    )
    columns += ours.items()
    table = pa.table(dict(columns[i] for i in rng.permutation(len(columns))))
    noted = [field.with_metadata({"unit": field.name}) for field in table.schema]
    table = pa.table(table.columns, schema=pa.schema(noted, {"made by": "me"}))
    pq.write_table(table, "in.parquet", row_group_size=7)

    assert run("in.parquet", "out.parquet", vector="v") == 11
    before, after = pq.read_table("in.parquet"), pq.read_table("out.parquet")
    assert after.schema.equals(before.schema, check_metadata=True)
    assert after["kind"].to_pylist() == before["kind"].to_pylist()
    assert after.drop_columns(["kind", *ours]).equals(before.drop_columns(["kind", *ours]))
    erased = np.column_stack([after[name].to_pylist() for name in ours])
    np.testing.assert_allclose(erased, eraser[1], atol=1e-5)

    other = f"out.{['csv', 'jsonl', 'npz', 'xlsx', 'arrow'][seed % 5]}"
    run("in.parquet", other, vector="v")
    table = Source(other).table()
    assert table.kind.tolist() == before["kind"].to_pylist()
    erased = read_vectors(table, ["vector"] if "vector" in table else list(ours), other)
    np.testing.assert_allclose(erased, eraser[1], atol=1e-5)


@pytest.mark.parametrize("kind", ["float32", "Int64"])
@pytest.mark.parametrize(
    "index", [pd.RangeIndex(5, 27, 2), pd.Index(list("abcdefghijk"), name="k")]
)
def test_pandas_gets_its_index_and_types_back(run, index, kind):
    frame = pd.DataFrame(X.round(), index).add_prefix("v").astype(kind)
    frame = frame.assign(
        n=pd.array([None, *range(10)], "Int64"), c=pd.Categorical([*"ab" * 5, "c"])
    )
    frame.to_parquet("in.parquet")
    run("in.parquet", "out.parquet")
    after = pd.read_parquet("out.parquet")
    pd.testing.assert_frame_equal(after[["n", "c"]], frame[["n", "c"]])
    assert list(after) == list(frame) and after.v0.dtype == np.float32


def test_features_and_tensors_survive(run, eraser):
    data = datasets.Dataset.from_dict({"v": X, "y": [0, 1] * 5 + [-1]})
    data.cast_column("y", datasets.ClassLabel(names=["no", "yes"])).save_to_disk("saved")
    run("saved", "out.parquet")
    schema = pq.read_schema("out.parquet")
    assert datasets.Features.from_arrow_schema(schema)["y"].names == ["no", "yes"]
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(X)
    pq.write_table(pa.table({"v": tensors}), "in.parquet")
    run("in.parquet", "tensors.parquet")
    found = pq.read_table("tensors.parquet")["v"].combine_chunks().to_numpy_ndarray()
    np.testing.assert_allclose(found, eraser[1], atol=1e-6)


def test_json_records(run, tmp_path):
    odd = [1, 1.0, "1", True, None, 2**70, [1, None], {"a": 1}, {"b": [{}]}, "2020-01-01", "\ud83d"]
    records = [
        {"odd": cell, "meta": {f"k{i % 3}": i}, "n": i / 2 if i % 5 else i, "v": x}
        for i, (cell, x) in enumerate(zip(odd, X.tolist(), strict=True))
    ]
    records[10]["late"] = 1
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    run("in.jsonl", "out.jsonl.gz")
    run("out.jsonl.gz", "out.jsonl")
    for line, record in zip(
        (tmp_path / "out.jsonl").read_text().splitlines(), records, strict=True
    ):
        found = json.loads(line)
        assert all(repr(found[name]) == repr(record[name]) for name in record if name != "v")
    with pytest.raises(InputError, match="'late' first appears after row 8"):
        run("in.jsonl", "out.csv")
    simpler = (r | {"odd": i if i < 4 else "x"} for i, r in enumerate(records))
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, simpler)))
    run("in.jsonl", "out.parquet")
    after = pq.read_table("out.parquet").to_pydict()
    assert after["late"] == [None] * 10 + [1] and after["n"] == [r["n"] for r in records]
    assert after["odd"] == list("0123xxxxxxx")
    assert after["meta"][4] == {"k0": None, "k1": 4, "k2": None}


def test_csv_cells_keep_their_spelling(run, tmp_path):
    cells = ["007", "1.50", "NA", "", "1e3", " a ", "'-5", "'=1+1", '"a,""b"""', "True", "1" * 19]
    lines = [",note,note,v0,v1,v2,v3", *(f"{i},{c},x,1,2,3,4" for i, c in enumerate(cells))]
    (tmp_path / "in.csv").write_text("\n".join(lines))
    run("in.csv", "out.csv")
    after = (tmp_path / "out.csv").read_text().splitlines()
    assert [line.rsplit(",", 4)[0] for line in after] == [line.rsplit(",", 4)[0] for line in lines]
    run("in.csv", "out.parquet")
    assert pq.read_schema("out.parquet").names[:4] == ["unnamed_1", "note", "note.1", "v0"]


@pytest.mark.parametrize(("name", "delimiter"), [("m.txt", " "), ("m.tsv", "\t")])
def test_a_bare_matrix_stays_bare(run, eraser, name, delimiter):
    np.savetxt(name, X, delimiter=delimiter)
    run(name, name, overwrite=True)
    np.testing.assert_allclose(np.loadtxt(name, delimiter=delimiter), eraser[1], atol=1e-6)


def test_arrays(run):
    others = {
        "word": np.array(["é" * i for i in range(11)]),
        "raw": np.array([b"ab"] * 11),
        "id": np.arange(11, dtype=np.uint64) + 2**63,
        "box": np.arange(22, dtype=np.int16).reshape(11, 2),
        "when": np.arange(11).astype("datetime64[s]"),
    }
    np.savez("in.npz", v=np.asfortranarray(X).astype(">f4"), **others)
    run("in.npz", "out.npz", vector="v")
    with np.load("out.npz") as after:
        for name, array in others.items():
            np.testing.assert_array_equal(after[name], array, strict=True)


def test_what_excel_would_round_is_written_as_text(run):
    cells = {
        "id": 1234567890123456789,
        "zoned": datetime(2020, 1, 2, 3, tzinfo=UTC),
        "old": datetime(1850, 1, 2),
        "fine": datetime(2020, 1, 2, 0, 0, 0, 123456),
        "plain": datetime(2020, 1, 2, 3),
        "n": 12,
        "x": 0.1 + 0.2,
        "flag": True,
    }
    pq.write_table(pa.Table.from_pylist([cells | {"v": X[0].tolist()}]), "in.parquet")
    run("in.parquet", "out.xlsx")
    given = list(cells.values())
    assert list(load_workbook("out.xlsx").active.values)[1][:-1] == (
        *map(str, given[:4]),
        *given[4:],
    )


def test_a_workbook_is_read_as_audit_reads_it_and_loses_no_sheet(run, eraser, tmp_path):
    book = Workbook()
    book.active.append(["About", "These are notes"])
    sheet, ids = book.create_sheet("Data"), [1, "2", 3.5, *range(8)]
    for row in (["Title"], ["id", "v0", "v1", "v2", "v3"]):
        sheet.append(row)
    for name, x in zip([*ids, "Total"], [*X.tolist(), X.sum(0).tolist()], strict=True):
        sheet.append([name, *x])
    book.save("in.xlsx")
    assert run("in.xlsx", "out.xlsx") == 11
    rows = list(load_workbook("out.xlsx").active.values)[1:]
    assert [row[0] for row in rows] == ids
    np.testing.assert_allclose([row[1:] for row in rows], eraser[1], atol=1e-6)
    before = (tmp_path / "in.xlsx").read_bytes()
    with pytest.raises(InputError, match="would lose"):
        run("in.xlsx", "in.xlsx", overwrite=True)
    assert (tmp_path / "in.xlsx").read_bytes() == before


def test_float64_is_erased_as_in_python(run, eraser):
    x = X + np.array([1.7e9, 0, 0, 0])
    pd.DataFrame(x).to_csv("in.csv", index=False)
    run("in.csv", "out.npy")
    expected = FaRMEraser.from_pretrained(eraser[0]).transform(pd.DataFrame(x).add_prefix("v"))
    np.testing.assert_allclose(np.load("out.npy"), expected, rtol=1e-13)


def test_readers_of_a_suffix_open_what_is_written(run, eraser, tmp_path):
    kinds = pd.Categorical([*"abcdefghijk"])
    frame = pd.DataFrame({"kind": kinds, "v": list(X)})
    frame.to_feather("file.arrow")
    with pq.ParquetWriter("in.parquet", pa.Table.from_pandas(frame).schema) as writer:
        for part in (frame[:4], frame[4:]):  # each row group has a dictionary of its own
            part = part.assign(kind=part.kind.cat.remove_unused_categories())
            writer.write_table(pa.Table.from_pandas(part))
    for data, output, read in (
        ("file.arrow", "a.arrow", pd.read_feather),
        ("in.parquet", "b.arrow", pd.read_feather),
        ("in.parquet", "c.json", lambda name: json.loads((tmp_path / name).read_text())),
        ("c.json", "d.json.gz", pd.read_json),
    ):
        run(data, output)
        after = pd.DataFrame(read(output))
        assert after.kind.tolist() == list(kinds)
        np.testing.assert_allclose(np.stack(after.v), eraser[1], atol=1e-5)
    assert pd.read_feather("b.arrow").kind.dtype == "category"


def test_a_streaming_layout_is_kept(run):
    datasets.Dataset.from_dict({"v": X}).save_to_disk("saved")
    run("saved/data-00000-of-00001.arrow", "out.arrow")
    assert pa.ipc.open_stream("out.arrow").read_all().num_rows == 11
    datasets.load_from_disk("saved").to_json("lines.json")
    run("lines.json", "out.json")
    assert len(pd.read_json("out.json", lines=True)) == 11
