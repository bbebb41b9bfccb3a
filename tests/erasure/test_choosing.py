"""What `erase` fits on, and what `--strength auto` is held to."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sentence_transformers import SentenceTransformer

from farm_hf import AuditReport
from farm_hf.erasure.fitting import Method, projection_without
from farm_hf.erasure.methods.weave.method import Weave

SEARCH = ("--id", "id", "--queries", "queries.jsonl", "--qrels", "qrels.tsv")


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    """400 documents. Coordinate 0 tells the label, and the first 100 each have a query."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x, ids = rng.normal(size=(400, 24)).astype("f"), np.arange(400)
    table = pd.DataFrame({"id": ids, "group": ids % 2, "job": x[:, 0] > 0, "vector": x.tolist()})
    table.to_json("documents.jsonl", orient="records", lines=True)
    queries = table[:100][["id", "vector"]].rename(columns={"id": "_id"})
    queries.to_json("queries.jsonl", orient="records", lines=True)
    judged = pd.DataFrame({"query-id": ids[:100], "corpus-id": ids[:100], "score": 1})
    judged.to_csv("qrels.tsv", sep="\t", index=False)
    return x


@pytest.fixture
def jobs(monkeypatch):
    """What each fit was given. Every strength above 0 removes coordinate 0, and nothing else."""
    seen, fit_isolated = [], Method.fit_isolated
    monkeypatch.setattr(
        Method, "fit_isolated", lambda self, job: seen.append(job) or fit_isolated(self, job)
    )
    monkeypatch.setattr(
        Weave,
        "fit",
        lambda self, job: projection_without(torch.eye(job.vectors.shape[1]).double()[:1]),
    )
    return seen


def erase(cli, *arguments):
    code, printed = cli("erase", *arguments, "--output", "out", "--overwrite")
    assert code == 0, printed
    return AuditReport.load(Path("out/report.json"))


def test_a_kept_label_has_its_budget_beside_that_of_search(cli, jobs):
    job = ("documents.jsonl", "--protected", "group", *SEARCH, "--max-loss", "0.2")
    assert erase(cli, *job).choice.chosen == 2
    assert erase(cli, *job, "--keep", "job").choice.chosen == 0


def test_trials_are_not_fitted_on_the_documents_that_score_them(cli, jobs, index):
    erase(cli, "documents.jsonl", "--protected", "group", *SEARCH)
    *trials, final = jobs
    judged = {row.tobytes() for row in index[:100]}
    is_judged = np.array([row.tobytes() in judged for row in final.vectors.take(slice(None))])
    assert is_judged.sum() > 30 and final.weights.all() and trials
    for trial in trials:
        np.testing.assert_array_equal(trial.weights == 0, is_judged)


def test_texts_are_also_fitted_on_as_queries(cli, jobs, encoder_dir, sentences):
    sentences[:120].to_csv("text.csv")
    job = ("text.csv", "--text", "text", "--protected", "gender", "--model", encoder_dir)
    report = erase(cli, *job, "--query-prompt", "the old ")
    fitted = jobs[-1].vectors.take(slice(None))
    as_queries = SentenceTransformer(str(encoder_dir)).encode(
        sentences.text[:120].tolist(), prompt="the old "
    )
    added = fitted[report.rows["fitting"] :]
    assert len(added) == -(-report.rows["fitting"] // 4)
    assert np.abs(added[:, None] - as_queries).max(2).min(1).max() < 0.03
