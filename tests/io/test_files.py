import json

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from openpyxl import Workbook, load_workbook

from farm_hf import FaRMWarning, InputError
from farm_hf.cli.files.reading import read_files
from farm_hf.cli.requests import DataOptions
from farm_hf.io.batch import Batch
from farm_hf.io.columns import vector_columns
from farm_hf.io.numbers import read_vectors
from farm_hf.io.reading import Source
from farm_hf.io.writing import writer_for

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
CLEAN = (
    'id,text,gender,v0,v1\n1,"café, “open”",f,0.5,1.25\n2,NA,m,-2,3e-1\n3,null,NA,4,5\n4,x,,6,7\n'
)
SEMICOLONS = (
    "id;text;gender;v0;v1\n1;café, “open”;f;0,5;1,25\n2;NA;m;-2;3e-1\n3;null;NA;4;5\n4;x;;6;7\n"
)


def assert_clean(path):
    texts = read_files(DataOptions(str(path), ["gender"], text="text"))
    assert texts.texts == ["café, “open”", "NA", "null", "x"]
    assert texts.data.attributes[0].groups == ("f", "m", "NA") and list(
        texts.data.attributes[0].codes
    ) == [
        0,
        1,
        2,
        -1,
    ]
    np.testing.assert_allclose(
        read_files(DataOptions(str(path), ["gender"])).vectors,
        [[0.5, 1.25], [-2, 0.3], [4, 5], [6, 7]],
    )


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        SEMICOLONS.encode(),
        SEMICOLONS.replace(";", "\t").encode(),
        f"{CLEAN}Total,,,8.5,13.55\n".encode(),
        f"sep=;\n{SEMICOLONS}".encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\n\n,,,,\n").encode(),
        f"Survey of 2020, by gender\n\n{CLEAN}".encode(),
        CLEAN.replace("text,gender", " Text , GENDER ").encode(),
        CLEAN.replace("\n", ",\n").encode(),
        CLEAN.replace("3,null", "id,text,gender,v0,v1\n3,null").encode(),
    ],
)
def test_csv_as_people_save_it(tmp_path, content):
    (tmp_path / "data.csv").write_bytes(content)
    assert_clean(tmp_path / "data.csv")


def test_other_formats(tmp_path):
    columns = {"text": ["café, “open”", "NA", "null", "x"], "gender": ["f", "m", "NA", None]}
    frame = pd.DataFrame(columns | {"embedding": [[0.5, 1.25], [-2, 0.3], [4, 5], [6, 7]]})
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.to_json(tmp_path / "a.json", orient="records", indent=1)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv")
    np.savez_compressed(
        tmp_path / "a.npz",
        text=columns["text"],
        gender=["f", "m", "NA", ""],
        x=frame.embedding.tolist(),
    )
    coded = datasets.Dataset.from_pandas(frame.assign(gender=[0, 1, 2, -1])).cast_column(
        "gender", datasets.ClassLabel(names=["f", "m", "NA"])
    )
    datasets.DatasetDict({"train": coded}).save_to_disk(tmp_path / "saved")
    (tmp_path / "repository").mkdir()
    coded.to_parquet(tmp_path / "repository" / "train.parquet")
    book = Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (
        ["Title"],
        [],
        list(frame),
        *frame.assign(embedding=frame.embedding.map(str)).to_numpy().tolist(),
    ):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    for path in tmp_path.iterdir():
        assert_clean(path)


def test_a_value_named_unknown_is_counted(tmp_path):
    (tmp_path / "data.csv").write_text(CLEAN)
    with pytest.warns(FaRMWarning, match=r"1 cells \('NA'\) are read as unknown"):
        rows = read_files(
            DataOptions(str(tmp_path / "data.csv"), ["gender"], text="text", unknown=["NA"])
        )
    assert rows.data.attributes[0].groups == ("f", "m") and rows.texts[1] == "NA"


@pytest.mark.parametrize("count_line", ["", "4 2\n"])
def test_word_vectors(tmp_path, count_line):
    (tmp_path / "words.txt").write_text(
        f'{count_line}new york 1 2\n" 3 4 \n1999 5 6\nroute 66 7 8\n'.replace("route 66", "a\xa0b")
    )
    (tmp_path / "groups.csv").write_text("word,group\n1999,a\nnew york,b\nabsent,a\n")
    assert Source(str(tmp_path / "words.txt")).table().word.tolist() == [
        "new york",
        '"',
        "1999",
        "a\xa0b",
    ]
    rows = read_files(
        DataOptions(str(tmp_path / "words.txt"), ["group"], join=str(tmp_path / "groups.csv"))
    )
    assert rows.vectors.tolist() == [[1, 2], [5, 6]] and list(rows.data.attributes[0].codes) == [
        1,
        0,
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "has no rows"),
        ("a.csv", f"```csv\n{CLEAN}```\n", "line 7: ``` is no row"),
        ("a.txt", "7 0.5 1.5\n8 2.5 3.5\n", "a name or a coordinate"),
        ("a.csv", "sex,v0,v1\nf,1,2\n", "no single column 'gender'.*'sex'"),
        ("a.csv", "gender,v0,v1\nf,1,2\nm,nan,2\n", "row 3.*NaN"),
        ("a.csv", "gender,v0,v1\nf,1,2\nm,one,2\n", "row 3.*'one'"),
        ("a.csv", "gender,v0,v1\nf,1,2\nm,1,2,3\n", "line 3: 4 cells"),
        ("a.csv", 'gender,v0,v1\nf,1,2\n"m,1,2\n', "line 3: a quotation mark"),
        ("a.csv", "gender;v0;v1\nf;1,234;2\nm;1;2\n", "decimals or thousands"),
        ("a.csv", "gender,v\nf,[1 2 ... 4]\n", "cut short"),
        ("a.csv", "gender,v\nf,[1 2]\nm,[1 2 3]\n", "row 3.*3 values"),
        ("a.csv", "gender,id,time,height\nf,1,2,3\n", "found none.*FIRST:LAST"),
        ("a.csv", "gender,gender,v\nf,m,[1 2]\n", "more than one column"),
        (
            "a.csv",
            "gender,v\n" + "".join(f"{i},[1 2]\n" for i in range(500)),
            "500 distinct values; the limit is 100",
        ),
        ("a.jsonl", '{"gender": "f"}\n{"gender"\n', "line 2: not valid JSON"),
        ("a.vec", "3 2\nshe 1 2\n", "promises 3 words"),
        ("a.parquet", "text", "damaged"),
        ("a.xlsx", "text", "damaged"),
        ("a.pkl", "text", "suffix"),
        ("a.csv.gz", "text", "damaged"),
        ("a.bin", "text", "word2vec"),
        ("a.bin", "3 2\nshe 12345678", "promises 3 words"),
        ("adult.data", "39, State-gov, 77516, Male\n50, Private, 83311, Female\n", "no header"),
        ("a.csv", 'f,"[1, 2]"\nm,"[3, 4]"\n', "no header: line 1"),
        ("a.tsv", "she\t0.1\t0.2\nhe\t0.3\t0.4\n", "no header"),
        ("a.csv", 'gender,v\nf,"tensor([1., 2.,  ..., 4.])"\n', "cut short"),
        ("a.csv", 'gender,v\nf,"[1, 2]"\nm,"[[1], [2]]"\n', "row 3.*not a number"),
        ("a.csv", "gender,v\nf,[1 2]\nm,\n", "row 3"),
        ("a.csv", "gender,v0,v1,v1\nf,1,2,3\n", "more than one column named 'v1'"),
        ("a.csv", "gender,v0,v1,v3,v4\nf,1,2,3,4\n", "several"),
        ("a.txt", "she 1 2\nhe 3 4\n5 6\n", "row 3.*1 values"),
    ],
    ids=lambda value: value[:24],
)
def test_faults_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_files(DataOptions(str(tmp_path / name), ["gender"]))


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]))
    with pytest.raises(InputError, match="pickles"):
        Source(str(tmp_path / "a.npy")).table()


@pytest.mark.parametrize(
    "suffix", ["csv", "tsv", "jsonl", "parquet", "xlsx", "npy", "npz", "txt", "vec"]
)
def test_every_value_returns(tmp_path, suffix):
    x = np.random.default_rng(0).normal(size=(5, 1024)).astype("f")
    frame = pd.DataFrame({"word": ["a", "=1+1", "'=quoted", "-5", "a long é"], "vector": list(x)})
    path = tmp_path / f"out.{suffix}"
    parts = [pa.table(dict(part)) for part in (frame[:2], frame[2:])]
    writer_for(path)(path, (Batch(part, range(len(part)), vector=["vector"]) for part in parts))
    table = Source(str(path)).table()
    np.testing.assert_array_equal(read_vectors(table, vector_columns(table, None, ""), ""), x)
    if suffix != "npy":
        assert table.word.tolist() == frame.word.tolist()
    if suffix == "csv":
        assert pd.read_csv(path).word[1] == "'=1+1"
    if suffix == "xlsx":
        assert load_workbook(path).active["A3"].data_type == "s"
    if suffix == "jsonl":
        assert len(json.loads(path.read_text().splitlines()[0])["vector"]) == 1024


def test_decimal_commas_in_any_column_of_numbers(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "g;age;y;p;w\n1,2;30,5;1,0;0,75;1,5\n1;41;0,0;2,5e-1;2\n2;NA;1,0;NA;0,125\n2;7,25;0,0;1;1\n"
    )
    roles = {"continuous": ["age"], "label": "y", "prediction": "p", "weight": "w"}
    options = DataOptions(str(path), ["g"], unknown=["NA"], group_separator=",", **roles)
    rows = read_files(options, needs_input=False)
    task = rows.task_with(rows.column("p"))
    np.testing.assert_array_equal(task.scores[0][:, 1], [0.75, 0.25, np.nan, 1])
    assert task.labels.tolist() == [1, 0, 1, 0]
    assert rows.data.weights.tolist() == [1.5, 2, 0.125, 1]
    assert rows.frame.g[0] == "1,2" and float(rows.frame.age[3]) == 7.25


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("2", "1,234"), "row 2 has '1,234'.*thousands"),
        (("0,5", "0.5"), "row 1 has '0,5'"),
        (("2", "2.533,42"), "row 2 has '2.533,42'.*thousands"),
        (("2", ""), "is empty in data row 2"),
        (("2", "−1.5"), "is -1.5 in data row 2"),
    ],
)
def test_a_number_that_cannot_be_used_is_named(tmp_path, cells, message):
    (tmp_path / "a.csv").write_text("g;w\nf;{}\nm;{}\n".format(*cells), "utf-8")
    with pytest.raises(InputError, match=message):
        read_files(DataOptions(str(tmp_path / "a.csv"), ["g"], weight="w"), needs_input=False)


@pytest.mark.parametrize(("cell", "fault"), [("Oslo", "holds 'Oslo'"), ("", "is empty")])
def test_a_fault_in_a_range_names_its_column(tmp_path, cell, fault):
    (tmp_path / "a.csv").write_text(f"g,age,city,height\nf,1,2,3\nm,4,5,6\nm,7,{cell},9\n")
    with pytest.raises(
        InputError, match=f"row 4: the column 'city' of .*'age,city,height' {fault}"
    ):
        read_files(DataOptions(str(tmp_path / "a.csv"), ["g"], vector="age:height"))
