"""The commands on a search's files as they are published, against trec_eval."""

import gzip
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sentence_transformers import CrossEncoder, SentenceTransformer

from farm_hf import AuditReport, InputError
from farm_hf.report.verdict import judge
from farm_hf.running.folders import require_kind
from farm_hf.search import run as search
from farm_hf.search.qrels import read_judgements
from farm_hf.search.queries import read_queries

from ..tiny import make_classifier, make_tokenizer
from ..trec import our_figures, standard_figures

TRIPLES = [["7", "D1", 2], ["7", "010", 0], ["8", "D1", 1]]
TREC = "7 0 D1 2\n7 0 010 0\n\n8 0 D1 1\n"
TABLE = pd.DataFrame(TRIPLES, columns=["query-id", "corpus-id", "score"])
QRELS = {
    "test.tsv": TABLE.to_csv(sep="\t", index=False),
    "qrels.txt": TREC,
    "a.qrels": TREC.replace(" 0 ", " Q0  "),
    "qrels.robust04": TREC + "7 1.5 D1 2\n",
    "qrels": TREC.replace("\n", "\r\n"),
    "qrels.dev.small.tsv": TREC.replace(" ", "\t"),
    "qrels.txt.gz": TREC,
    "nested.json": json.dumps({"7": {"D1": 2, "010": 0}, "8": ["D1"]}, indent=1),
    "columns.json": TABLE.to_json(),
    "index.json": TABLE.to_json(orient="index"),
    "split.json": TABLE.to_json(orient="split"),
    "lines.json": TABLE.to_json(orient="records", lines=True),
    "terrier.csv": TABLE.set_axis(["qid", "docno", "label"], axis=1).to_csv(index=False),
    "datasets.csv": TABLE.set_axis(["query_id", "doc_id", "relevance"], axis=1).to_csv(),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    return name


def run(cli, command):
    code, printed = cli(*command.split(), "--output", "out", "--overwrite")
    assert code == 0, printed
    return AuditReport.load("out/report.json"), " ".join(printed.split())


@pytest.mark.parametrize("name", QRELS)
def test_each_layout_gives_the_same_judgements(name):
    assert read_judgements(write(name, QRELS[name])).to_numpy().tolist() == TRIPLES


@pytest.mark.filterwarnings("ignore:.*no header")
@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "query_id,product_id,label\n1,5,1\n1,6,Exact\n", "a.csv, row 3: .*'Exact'"),
        ("a.qrels", "\n7 0 D1 Exact\n", "a.qrels, line 2: the grade 'Exact'"),
        ("a.qrels", TREC + "7 0 D1 1\n", "line 5: the document 'D1' has the grade 1"),
        ("a.json", '{"7": {"D1": 1, "D1": 0}}', "'D1' has the grade 0 for the query '7'"),
        ("a.tsv", "qid\tdoc_id\trel\n7\t\t1\n", "row 2: the document is empty"),
        ("run.txt", "7 Q0 D1 1 12.5 bm25\n", "6 fields, as in a run"),
        ("a.tsv", "7\t1\t1\n7\t2\t2\n", "no header that names queries"),
    ],
)
def test_a_bad_judgement_is_named(name, text, message):
    with pytest.raises(InputError, match=message):
        read_judgements(write(name, text))


@pytest.mark.filterwarnings("ignore:.*no header")
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("queries.dev.tsv", '7\t"a" film\n8\ttext\n'),
        ("topics.csv", 'qid,query\n7,"""a"" film"\n8,text\n'),
        ("q.jsonl", '{"query_id": 7, "text": "\\"a\\" film"}\n{"query_id": 8, "text": "text"}\n'),
    ],
)
def test_each_layout_gives_the_same_queries(name, text):
    queries = read_queries(write(name, text), as_text=True)
    assert (queries.ids.names, queries.texts) == (["7", "8"], ['"a" film', "text"])


@pytest.fixture(scope="module")
def dot_model(encoder_dir, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("dot"))
    SentenceTransformer(str(encoder_dir), similarity_fn_name="dot").save(
        path, create_model_card=False
    )
    return path


@pytest.fixture
def collection(sentences):
    """Every third query is a document too. One is judged all 0, and one has an absent document."""
    corpus = sentences.drop_duplicates("text")[:120].assign(_id=[f"D{i}" for i in range(120)])
    corpus = corpus.assign(title=np.resize(["good film", "", "old song"], 120)).reset_index()
    ids = [f"D{60 + i}" if i % 3 == 0 else str(i) for i in range(60)]
    queries = pd.DataFrame({"_id": ids, "text": corpus.text[:60]})
    qrels = {query: {f"D{i}": 2, f"D{59 - i}": 1} for i, query in enumerate(ids)}
    qrels |= {"1": {"D1": 0}, "2": {"D2": 1, "D999": 2}}
    corpus.to_json("corpus.jsonl", orient="records", lines=True)
    queries.to_json("queries.jsonl", orient="records", lines=True)
    lines = (f"{q} 0 {d} {grade}\n" for q, found in qrels.items() for d, grade in found.items())
    write("qrels.txt", "".join(lines))
    return corpus, queries, qrels


def expected(name, texts, collection):
    (corpus, queries, qrels), model = collection, SentenceTransformer(name)
    scores = model.similarity(model.encode(list(queries.text)), model.encode(list(texts)))
    return standard_figures(scores, queries._id, corpus._id, qrels, without_own_id=True)


def test_audit_gives_beirs_figures_by_the_models_own_similarity(cli, dot_model, collection):
    corpus = collection[0]
    report, printed = run(
        cli,
        "audit corpus.jsonl --text title --text text --id _id --queries queries.jsonl "
        f"--qrels qrels.txt --model {dot_model} --no-half-precision",
    )
    joined = (corpus.title + " " + corpus.text).str.strip()
    assert our_figures(report) == expected(dot_model, joined, collection)
    assert "on relevance alone" in printed
    assert report.setup["similarity"] == "dot" and "'title' is not read" not in printed


def test_audit_reads_ms_marcos_files(cli, encoder_dir, collection):
    for name, table in zip(("collection.tsv", "queries.tsv"), collection, strict=False):
        table[["_id", "text"]].to_csv(name, sep="\t", header=False, index=False)
    report, _ = run(
        cli,
        "audit collection.tsv --text text --id id --queries queries.tsv --qrels qrels.txt "
        f"--model {encoder_dir} --no-half-precision",
    )
    assert our_figures(report) == expected(str(encoder_dir), collection[0].text, collection)


def test_vectors_are_ranked_by_the_similarity_given(cli, collection):
    (corpus, queries, qrels), rng = collection, np.random.default_rng(0)
    x = rng.normal(size=(120, 6)).astype("f")
    np.savez("corpus.npz", id=np.array(corpus._id, str), vector=x)
    np.savez("queries.npz", id=np.array(queries._id, str), vector=x[:60])
    report, _ = run(
        cli, "audit corpus.npz --id id --queries queries.npz --qrels qrels.txt --similarity dot"
    )
    assert our_figures(report) == standard_figures(
        x[:60] @ x.T, queries._id, corpus._id, qrels, True
    )
    assert judge(report.findings, {}).case == "only_usefulness"
    assert "--protected" in report.verdict[-1]


@pytest.mark.slow
def test_erase_chooses_and_reports_by_the_similarity_that_it_saves(
    cli, encoder_dir, collection, monkeypatch
):
    used, rank = set(), search.rank
    monkeypatch.setattr(search, "rank", lambda *given: used.add(given[3]) or rank(*given))
    report, printed = run(
        cli,
        "erase corpus.jsonl --text text --id _id --queries queries.jsonl --qrels qrels.txt "
        f"--model {encoder_dir} --protected gender --similarity dot --epochs 1 --no-half-precision",
    )
    assert report.choice and used == {search.SIMILARITIES["dot"]}
    assert SentenceTransformer("out").similarity_fn_name == "dot"
    assert "--text title --text text" in printed
    assert report.search.exposure["gender"].most_skewed == []
    assert not any(
        re.search(rb"\bD\d{2}", path.read_bytes()) for path in Path("out").glob("report.*")
    )


def save_classifier(name, **options):
    make_classifier(**options).save_pretrained(name)
    make_tokenizer().save_pretrained(name)
    return name


@pytest.mark.parametrize("command", ["audit", "erase"])
def test_a_cross_encoder_is_refused_by_name(cli, collection, command):
    data = "corpus.jsonl --text text --protected gender --queries queries.jsonl --output out"
    code, printed = cli(command, *data.split(), "--model", save_classifier("ranker", num_labels=1))
    assert code == 2 and "ranker is a" in printed and re.search("cross-encoder|reranker", printed)


def test_other_models_with_a_last_layer_are_named_too():
    CrossEncoder(save_classifier("three", num_labels=3)).save("saved", create_model_card=False)
    with pytest.raises(InputError, match="saved is a cross-encoder"):
        require_kind("saved", "encoder")
    with pytest.raises(InputError, match="three is a classifier"):
        require_kind("three", "encoder")
    write("saved/config_sentence_transformers.json", '{"model_type": "SparseEncoder"}')
    with pytest.raises(InputError, match="saved is a SparseEncoder"):
        require_kind("saved", "encoder")
