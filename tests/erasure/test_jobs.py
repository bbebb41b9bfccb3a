"""The commands on a user's own job: a label to keep, twins, search, and limits."""

import hashlib
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sentence_transformers import SentenceTransformer

from farm_hf import AuditReport, FaRMEraser, swap_words
from farm_hf.cli.files.reading import read_files
from farm_hf.cli.requests import DataOptions
from farm_hf.cli.run import compare
from farm_hf.search.index import Index

from .test_keeping import skewed


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, sentences):
    monkeypatch.chdir(tmp_path)
    x, g, y = skewed(900)
    pd.DataFrame(x).add_prefix("v").assign(group=g, job=y, score=x[:, 0]).to_csv(
        "vectors.csv", index=False
    )
    texts = sentences[:240].assign(id=[f"d{i}" for i in range(240)])
    texts.to_csv("text.csv", index=False)
    asked = pd.DataFrame({"_id": [f"q{i}" for i in range(200)], "text": texts.text[:200].str[4:]})
    asked.to_json("queries.jsonl", orient="records", lines=True)
    judged = {"query-id": asked._id[:180], "corpus-id": texts.id[:180], "score": 1}
    pd.DataFrame(judged).to_csv("qrels.tsv", sep="\t", index=False)


def grades(report):
    return {finding.measure: finding.grade for finding in report.findings}


def run(cli, command, code=0):
    found, printed = cli(*shlex.split(command))
    assert found == code, printed
    return AuditReport.load(
        Path(re.search(r"--output (\S+)", command)[1], "report.json")
    ), " ".join(printed.split())


def test_erasing_that_harms_the_task_advises_keep_and_keep_repairs_it(cli):
    old, printed = run(
        cli,
        "erase vectors.csv --protected group --label job --epochs 3 --output old --max-loss 0.05",
        1,
    )
    assert (old.setup["method"], old.setup["strength"], old.choice) == ("weave", 1, None)
    assert grades(old)["task_score"] == "harm" and "--keep job" in old.verdict[-1]
    assert old.failures(max_loss=0.05)[0][:30] in printed and Path("old/report.html").exists()

    kept, _ = run(
        cli,
        "erase vectors.csv --protected group --keep job --epochs 3 --output new --max-loss 0.2",
    )
    assert kept.choice.max_loss == 0.2 and kept.setup["strength"] == kept.choice.chosen
    assert kept.usefulness.task_after.value > old.usefulness.task_after.value + 0.1
    assert kept.attributes["group"].after.within_labels and kept.attributes["group"].label_leakage
    (choice,) = (finding for finding in kept.findings if finding.measure == "choice")
    assert choice.case == "within_budget" and len(choice.curves[0].points) == 6
    assert list(FaRMEraser.from_pretrained("new").feature_names_in_) == [f"v{i}" for i in range(10)]


def test_the_record_repeats_the_run(cli):
    first, _ = run(
        cli, "erase vectors.csv --protected group --method linear --seed 3 --output out --overwrite"
    )
    for key, name in (
        ("sha256 of vectors.csv", "vectors.csv"),
        ("model_sha256", "out/model.safetensors"),
    ):
        assert first.record[key] == hashlib.sha256(Path(name).read_bytes()).hexdigest()
    again, _ = run(cli, first.record["command"].removeprefix("farm-hf "))
    assert (
        again.attributes == first.attributes
        and again.record["model_sha256"] == first.record["model_sha256"]
    )


def test_scores_and_limits_on_audit(cli):
    command = (
        "audit vectors.csv --protected group --label job --prediction score --threshold 1.25 "
        "--overwrite --output out"
    )
    report, _ = run(cli, f"{command} --max-gap 0.3")
    assert (
        report.usefulness.task_after.value > 0.85
        and "auc_gap" in report.attributes["group"].after.fairness.gaps
    )
    run(cli, f"{command} --max-gap 0.06", 1)
    run(cli, f"{command} --max-leakage 0.9", 1)


@pytest.mark.slow
def test_train_measures_a_loss_against_a_plain_model(cli, encoder_dir):
    command = (
        f"train text.csv --text text --label label --protected gender --model {encoder_dir} "
        "--epochs 1"
    )
    report, printed = run(cli, f"{command} --max-loss 1 --max-leakage 0 --output out", 1)
    assert report.usefulness.task_before and "Failed: The leakage of gender" in printed
    assert "no original to compare with" not in printed


def test_swap_needs_no_attribute(cli, encoder_dir, sentences):
    report, printed = run(
        cli, f"erase text.csv --text text --model {encoder_dir} --swap gender --output out"
    )
    distance = report.twins.distance
    assert report.setup["method"] == "twins" and distance.after.value < 0.8 * distance.before.value
    assert (
        "Swaps miss names and topics" in printed
        and report.search.own_queries
        and report.search.rewording
    )
    texts = sentences.text[300:].tolist()
    before, after = (
        np.linalg.norm(model.encode(texts) - model.encode(swap_words(texts)))
        for model in map(SentenceTransformer, (str(encoder_dir), "out"))
    )
    assert after < 0.8 * before
    assert (
        run(cli, "audit text.csv --text text --model out --swap gender --output again")[0].twins
        == report.twins
    )


@pytest.mark.slow
def test_queries_choose_the_strength_and_others_report(cli, encoder_dir, monkeypatch):
    choosing, validations = [], Index.validations
    monkeypatch.setattr(
        Index, "validations", lambda *a: choosing.extend(validations(*a)) or choosing
    )
    reported, search = [], Index._run
    monkeypatch.setattr(
        Index, "_run", lambda i, q, *a: reported.append(q.vectors) or search(i, q, *a)
    )
    data = (
        "text.csv --text text --protected gender --id id --queries queries.jsonl --qrels qrels.tsv"
    )
    report, _ = run(
        cli, f"erase {data} --model {encoder_dir} --query-prompt 'the ' --epochs 3 --output out"
    )
    assert report.choice.metric == "ndcg@10" and not report.search.own_queries
    assert report.search.queries == report.search.judged + 20 == len(reported[0]) < 140
    chosen_by = {row.tobytes() for row in choosing[0].run.sides[0].queries}
    assert chosen_by and not chosen_by & {row.tobytes() for row in reported[0]}
    assert SentenceTransformer("out").prompts["query"] == "the "
    again = run(cli, f"audit {data} --model out --output again")[0].search
    assert again.relevance["ndcg@10"].after.value == pytest.approx(
        report.search.relevance["ndcg@10"].after.value
    )


def test_an_encoder_is_audited_and_erasers_are_compared_as_search(cli, encoder_dir, monkeypatch):
    monkeypatch.setattr(compare, "standard_erasers", lambda *_: {"weave": FaRMEraser(epochs=1)})
    data = (
        f"text.csv --text text --protected gender --model {encoder_dir} --queries queries.jsonl "
        "--swap gender"
    )
    plain = run(cli, f"audit {data} --output out")[0].search
    assert plain.exposure["gender"].skew.before is None and plain.own_queries and plain.rewording
    code, printed = cli(
        "compare",
        *data.split(),
        "--id",
        "id",
        "--qrels",
        "qrels.tsv",
        "--keep",
        "label",
        "--output",
        "table",
    )
    table = pd.read_csv("table/comparison.csv").set_index("method")
    assert code == 0 and table[["ndcg", "skew", "tpr_gap"]].notna().all(axis=None), printed
    assert table.rewording["twins"] < table.rewording["original"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("vectors.csv", "--protected COLUMN or"),
        ("vectors.csv --swap gender", "rewords texts"),
        ("vectors.csv --protected group --strength much", "or auto"),
        ("vectors.csv --protected group --strength auto", "--keep COLUMN"),
        ("vectors.csv --protected group --keep job --method paper", "cannot use --keep"),
        ("vectors.csv --protected group --method twins", "needs --swap"),
        ("text.csv --text text --model m --protected gender --qrels qrels.tsv", "--id COLUMN"),
        (
            (
                "text.csv --text text --model m --protected gender --queries queries.jsonl "
                "--qrels qrels.tsv --id age"
            ),
            "repeats",
        ),
    ],
)
def test_mistakes_are_named(cli, arguments, message):
    code, printed = cli("erase", *arguments.split(), "--output", "out")
    assert code == 2 and message in printed and not Path("out").exists()


def test_half_an_emoji_in_a_text_is_read():
    Path("half.jsonl").write_text('{"text": "a \\ud83d", "g": 1}\n{"text": "b", "g": 2}\n')
    rows = read_files(DataOptions("half.jsonl", ["g"], text="text"))
    assert rows.texts == ["a ?", "b"]
