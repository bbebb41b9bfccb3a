"""Files as other programs write them give the values that went in."""

import csv
import gzip
import json

import numpy as np
import pandas as pd
import pytest
import torch

from farm_hf import FaRMWarning, InputError
from farm_hf.cli.files.reading import read_files
from farm_hf.cli.requests import DataOptions
from farm_hf.io.reading import Source

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
X = np.random.default_rng(0).normal(size=(6, 12)).astype("f")
GENDER = list("fmmffm")
LISTS = pd.DataFrame({"gender": GENDER, "embedding": X.tolist()})
RUN = pd.DataFrame(X).add_prefix("dim_").assign(gender=GENDER)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LISTS[["gender"]].to_csv("groups.csv", index=False)


def assert_read(name, x=X, atol=0, protected="gender", **options):
    rows = read_files(DataOptions(name, [protected], **options))
    np.testing.assert_allclose(rows.vectors, x, rtol=0, atol=atol)
    assert rows.frame[protected].tolist() == GENDER
    return rows


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("m.txt", {}),
        ("m.txt", {"header": "made on Monday\nby hand"}),
        ("m.txt", {"fmt": "%18.10f"}),
        ("m.txt", {"delimiter": ","}),
        ("m.txt.gz", {}),
        ("m.csv", {"delimiter": ","}),
        ("m.tsv", {"delimiter": "\t"}),
    ],
)
def test_a_matrix_without_a_header(name, options):
    np.savetxt(name, X, **options)
    assert_read(name, atol=1e-9, join="groups.csv")


@pytest.mark.parametrize("x", [np.arange(18).reshape(6, 3), np.arange(4, 16).reshape(6, 2)])
def test_whole_numbers_are_no_words_or_counts(x):
    np.savetxt("m.txt", x, fmt="%d")
    assert_read("m.txt", x, join="groups.csv")


def test_numbers_that_are_names(tmp_path):
    pd.DataFrame(X).to_csv("numbered.csv", index=False)
    assert_read("numbered.csv", join="groups.csv")
    pd.DataFrame(X, columns=range(10, 130, 10)).to_csv("tens.csv", index=False)
    assert_read("tens.csv", join="groups.csv", vector="10:120")
    nodes = pd.DataFrame(X, index=range(7, 13)).to_csv(sep=" ", header=False)
    (tmp_path / "nodes.txt").write_text(f"6 12\n{nodes}")
    assert_read("nodes.txt", join="groups.csv")


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zip"])
def test_compressed(ending):
    RUN.to_csv(f"a [1].csv.{ending}", index=False)
    LISTS.to_json(f"a.jsonl.{ending}", orient="records", lines=True, double_precision=15)
    assert_read(f"a [1].csv.{ending}")
    assert_read(f"a.jsonl.{ending}", atol=1e-14)


@pytest.mark.parametrize("indent", [0, 2])
@pytest.mark.parametrize("orient", [None, "records", "index", "split", "table"])
def test_json_as_pandas_writes_it(orient, indent):
    LISTS.to_json("a.json", orient=orient, indent=indent)
    assert_read("a.json", atol=1e-9)
    LISTS.set_axis(list("uvwxyz")).to_json("a.json", orient=orient, indent=indent)
    if orient != "records":
        assert Source("a.json", ["gender"]).table()["index"].tolist() == list("uvwxyz")


def test_json_of_lists_and_of_nested_fields(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(LISTS.to_dict("list")))
    assert_read("a.json")
    nested = LISTS.assign(gender=[{"who": {"gender": g}, g: 1} for g in GENDER])
    nested = nested.rename(columns={"gender": "metadata"})
    nested.to_json("a.jsonl", orient="records", lines=True)
    nested.to_parquet("a.parquet")
    for name in ("a.jsonl", "a.parquet"):
        assert_read(name, atol=1e-9, protected="metadata.who.gender")


@pytest.mark.parametrize("end", [b"", b"\n"])
def test_binary_word2vec(tmp_path, end):
    words = ["</s>", "café", "a", "b", "c", "d"]
    body = b"".join(f"{w} ".encode() + x.tobytes() + end for w, x in zip(words, X, strict=True))
    (tmp_path / "w.bin.gz").write_bytes(gzip.compress(b"6 12\n" + body))
    assert_read("w.bin.gz", join="groups.csv")
    assert Source("w.bin.gz").table().word.tolist() == words


@pytest.mark.parametrize(
    "printed",
    [
        lambda x: repr(list(x)),
        repr,
        str,
        lambda x: repr(torch.tensor(x)),
        lambda x: repr(torch.tensor(x, requires_grad=True) * 1),
        lambda x: repr(list(torch.tensor(x))),
        lambda x: repr(torch.tensor(x))[:-1] + ", device='cuda:0', dtype=torch.float16)",
        lambda x: f"[{'; '.join(map(str, x))}]".replace(".", ","),
    ],
)
def test_vectors_as_they_are_printed(printed):
    LISTS.assign(embedding=list(map(printed, X))).to_csv("a.csv", index=False)
    assert_read("a.csv", atol=1e-4)


@pytest.mark.parametrize("spec", [None, "dim_*", "dim", "dim_0:dim_11"])
def test_a_run_need_not_be_adjacent_or_in_order(spec):
    RUN.assign(dim_5_note=7).sort_index(axis=1).to_csv("a.csv", index=False)
    spec = "dim_*[0-9]" if spec == "dim_*" else spec
    assert assert_read("a.csv", vector=spec).vector_names == list(RUN)[:12]


def test_columns_by_a_list_and_unused_ones_of_one_name():
    table = RUN.assign(a=1, b=2).rename(columns={"a": "note", "b": "note"})
    table.to_csv("a.csv", index=False)
    table.to_excel("a.xlsx", index=False)
    assert_read("a.csv")
    assert_read("a.xlsx", X[:, [3, 1]], atol=1e-7, vector="dim_3,dim_1")


def test_the_test_files_columns_are_matched_by_name():
    table = pd.DataFrame({"age": [1, 2], "height": [3, 4], "gender": ["f", "m"]})
    table.to_csv("a.csv", index=False)
    table[["gender", "height", "age"]].to_csv("b.csv", index=False)
    rows = read_files(DataOptions("a.csv", ["gender"], vector="age:height", test="b.csv"))
    assert rows.vectors.tolist() == [[1, 3], [2, 4]] * 2


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.jsonl", "a.npy", "a.txt", "int.npy"])
def test_digits_that_float32_would_lose_are_kept(name):
    x = np.round(100 * X.astype(float)) + np.eye(12)[0] * 1.7e9
    table = pd.DataFrame(x).add_prefix("dim_")
    table.to_csv("a.csv")
    table.to_parquet("a.parquet")
    table.to_json("a.jsonl", orient="records", lines=True)
    np.save("a.npy", x)
    np.save("int.npy", x.astype(np.int32))
    np.savetxt("a.txt", x)
    assert_read(name, x, join="groups.csv")


def test_float32_stays_float32_through_text():
    RUN.to_csv("a.csv")
    assert assert_read("a.csv").vectors.dtype == np.float32


@pytest.mark.parametrize("place", [0, 1, 2])
def test_both_kinds_of_tsv(tmp_path, place):
    texts = ['"Open and never shut', 'ends so"', '"Whole"', '"Half" of it', "plain", '"']
    table = pd.DataFrame({"id": range(6), "gender": GENDER})
    table.insert(place, "text", texts)
    table.to_csv("a.tsv", sep="\t", index=False, quoting=csv.QUOTE_NONE)
    assert Source("a.tsv", ["text"]).table().text.tolist() == texts
    texts = [*texts[:3], "two\nlines\n", "a\ttab", 'a\n"quoted" line']
    table.assign(text=texts).to_csv("a.tsv", sep="\t", index=False)
    assert Source("a.tsv", ["text"]).table().text.tolist() == texts


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_late_accent(tmp_path, encoding):
    text = "id,text\n" + f"1,{'plain ' * 200}\n" * 4000 + "2,café\n"
    (tmp_path / "a.csv").write_text(text, encoding)
    assert Source("a.csv").table().text.iloc[-1] == "café"


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "mężczyzna"),
        ("cp1250", "Žena pracuje v nemocnici a lékař říká že děti přijdou včas"),
        ("iso8859-2", "Pielęgniarka mówi że było świetnie"),
        ("cp1254", "Kadın hastanede çalışıyor ve öğretmen yarın gelecek"),
        ("cp1257", "Moteris dirba ligoninėje o vyras skaito knygą"),
        ("cp1251", "женщина"),
        ("shift_jis", "女性です"),
        ("gbk", "今天天气"),
    ],
)
def test_other_code_pages_are_refused_until_they_are_named(tmp_path, encoding, text):
    (tmp_path / "a.csv").write_text(f"gender,text\nf,{text}\nm,{text}\n", encoding)
    with pytest.raises(InputError, match="--encoding"):
        Source("a.csv").table()
    assert Source("a.csv", encoding=encoding).table().text.tolist() == [text] * 2


@pytest.mark.parametrize(
    "text",
    [
        "L'infirmière a été très généreuse avec les élèves",
        "Die Ärztin grüßt die Schüler",
        "La città è più bella",
        "La señora trabajó en el país",
        "Lægen på sygehuset købte æbler",
    ],
)
def test_western_languages_need_no_encoding(tmp_path, text):
    (tmp_path / "a.csv").write_text(f"gender,text\nf,{text}\n", "cp1252")
    with pytest.warns(FaRMWarning, match="Windows-1252"):
        assert Source("a.csv").table().text.tolist() == [text]


def test_a_sheet_that_starts_far_down_loses_no_row():
    RUN.to_excel("a.xlsx", index=False, startrow=70)
    assert_read("a.xlsx", atol=1e-7)


def test_a_word_called_total_is_no_total(tmp_path):
    for last, count in (("total,4,7", 3), ("Total,4,6", 2)):
        (tmp_path / "a.csv").write_text(f"word,v0,v1\na,1,2\nb,3,4\n{last}\n")
        assert len(Source("a.csv").table()) == count
