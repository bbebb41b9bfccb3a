import tracemalloc

import ir_measures
import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.metrics.pairwise import cosine_similarity

from farm_hf import AuditReport, InputError, audit_search
from farm_hf.search import ranking


@pytest.fixture(scope="module")
def index():
    """Queries near the first documents, all leaning towards group b; and each query's grades."""
    rng = np.random.default_rng(0)
    documents, b = rng.normal(size=(600, 16)), rng.random(600) < 0.4
    documents[:, 0] = 2 * b - 1
    queries = documents[:60] + rng.normal(size=(60, 16))
    queries[:, 0] = 3
    grades = {q: {q: 2, q + 100: 1, q + 200: 0} for q in range(50)}
    return queries, documents, np.where(b, "b", "a"), grades


@pytest.mark.parametrize("similarity", ["cosine", "dot"])
@pytest.mark.parametrize("block", [2**24, 2**11])
def test_relevance_equals_ir_measures(index, monkeypatch, similarity, block):
    monkeypatch.setattr(ranking, "_BLOCK_SCORES", block)
    monkeypatch.setattr(ranking, "_MOST_QUERIES", 25)
    queries, documents, groups, grades = index
    scores = (
        cosine_similarity(queries, documents) if similarity == "cosine" else queries @ documents.T
    )
    run = {str(q): {str(d): float(s) for d, s in enumerate(row)} for q, row in enumerate(scores)}
    qrels = {str(q): {str(d): grade for d, grade in found.items()} for q, found in grades.items()}
    search = audit_search(queries, documents, groups, grades, similarity=similarity).search
    assert (search.queries, search.judged) == (60, 50)
    for ours, name in zip(
        search.relevance.values(), ("nDCG@10", "RR@10", "R@10", "R@100"), strict=True
    ):
        theirs = ir_measures.parse_measure(name).calc_aggregate(qrels, run)
        assert ours.after.value == pytest.approx(theirs) and 0.05 < theirs < 0.99

    shown, is_b = search.exposure["groups"], groups[np.argsort(-scores)[:, :50]] == "b"
    discount, shares = 1 / np.log2(np.arange(2, 52)), is_b.mean(1)
    assert shown.groups["b"].top.after.value == pytest.approx(shares.mean())
    assert shown.groups["b"].exposure.after.value == pytest.approx(
        (is_b @ discount).mean() / discount.sum()
    )
    assert shown.skew.after.value == pytest.approx(
        np.sqrt(np.mean((shares - np.mean(groups == "b")) ** 2))
    )
    assert (shown.most_skewed[0].group, shares[int(shown.most_skewed[0].id)]) == ("b", shares.max())
    assert shown.luck == pytest.approx((0.4 * 0.6 / 50) ** 0.5, rel=0.05)


def test_every_form_of_judgement_agrees(index):
    queries, documents, groups, _ = index
    ids = {"query_ids": [f"q{i}" for i in range(60)], "document_ids": [f"d{i}" for i in range(600)]}
    forms = [range(60), [[i] for i in range(60)], np.eye(60, 600), csr_array(np.eye(60, 600))]
    found = [audit_search(queries, documents, None, form).search.relevance for form in forms]
    by_id = audit_search(
        queries, documents, groups, {f"q{i}": {f"d{i}": 1} for i in range(60)}, **ids
    ).search
    assert (
        all(each == by_id.relevance for each in found)
        and by_id.exposure["groups"].most_skewed[0].id[0] == "q"
    )
    for bad, message in (
        ({"q0": ["d0"]}, "query_ids"),
        ([[600]] * 60, "'600'"),
        ([1], "1 entries"),
    ):
        with pytest.raises(InputError, match=message):
            audit_search(queries, documents, groups, bad)
    with pytest.raises(InputError, match="8 wide"):
        audit_search(queries[:, :8], documents, groups)


def test_before_and_after(index, tmp_path):
    queries, documents, groups, grades = index
    twins = documents * np.r_[-1, np.ones(15)]

    def erased(kept):
        ids = [f"<b>{i}" for i in range(60)]
        return audit_search(
            queries[:, kept],
            documents[:, kept],
            groups,
            list(grades.values()) + [None] * 10,
            (queries, documents),
            twins=twins[:, kept],
            original_twins=twins,
            query_ids=ids,
        )

    gentle, harsh = erased(slice(1, None)), erased(slice(1, 4))
    skew, moved = gentle.search.exposure["groups"].skew, gentle.search.rewording
    assert skew.change.interval[1] < 0 and skew.after.value < 0.1 and moved.after.value == 0
    scores, swapped = (cosine_similarity(queries, each) for each in (documents, twins))
    top = np.take_along_axis(
        np.abs(scores - swapped) / scores.std(1)[:, None], np.argsort(-scores)[:, :10], 1
    )
    assert moved.before.value == pytest.approx(top.mean(), rel=1e-4)
    assert [f.gain for f in gentle.findings if f.topic == "gap"] == [True, True]
    assert not gentle.failures(max_loss=0.1)
    assert harsh.findings[0].case == "fell" and harsh.failures(max_loss=0.1)
    assert AuditReport.from_dict(gentle.to_dict()) == gentle
    gentle.save_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "nDCG@10" in page and "&lt;b&gt;" in page and "<b>" not in page


def test_too_few_queries_decide_nothing(index):
    queries, documents, groups, _ = index
    report = audit_search(queries[:9], documents, groups, range(9), (queries[:9], documents))
    assert {finding.case for finding in report.findings} == {"too_few_queries"}
    assert report.failures(max_loss=0.5)


@pytest.mark.parametrize("width", [16, 1024])
@pytest.mark.parametrize("similarity", ["cosine", "dot", "euclidean", "manhattan"])
def test_a_search_that_ties_every_document_is_a_harm(similarity, width):
    """The scores are inexact, and near 0 for queries that equal the document or are orthogonal."""
    rng = np.random.default_rng(0)
    document, queries = rng.normal(size=width), rng.normal(size=(60, width))
    queries[:20] -= np.outer(queries[:20] @ document, document) / (document @ document)
    queries[20:25] = document
    copies = np.tile(document, (203, 1)).astype("f")
    last_bit_apart = np.nextafter(copies, rng.choice([-9, 9], copies.shape).astype("f"))
    for documents in (copies, last_bit_apart):
        report = audit_search(queries, documents, None, range(60), similarity=similarity)
        assert report.findings[0].grade == "harm" and report.search.tied == 60
        assert report.search.relevance["ndcg@10"].after.value == 0

    distinct = 1e-4 * (copies + 0.01 * rng.normal(size=copies.shape))
    assert audit_search(1e-4 * queries, distinct, None, similarity=similarity).search.tied == 0


def test_judged_queries_that_were_not_given_fail_a_limit_unless_accepted(index):
    queries, documents = index[1][:60], index[1]
    ids = {"query_ids": [f"q{i}" for i in range(60)]}
    given = queries, documents, None, {f"q{i}": [i] for i in range(120)}, (queries, documents)
    assert audit_search(*given, **ids).failures(max_loss=0.2)
    assert not audit_search(*given, **ids, allow_missing="inputs").failures(max_loss=0.2)


def test_memory_does_not_grow_with_the_index(monkeypatch):
    monkeypatch.setattr(ranking, "_BLOCK_SCORES", 2**16)
    monkeypatch.setattr("farm_hf.data.vectors._BLOCK_VALUES", 2**16)
    documents, peaks = np.random.default_rng(0).normal(size=(40_000, 32)).astype("f"), []
    for count in (4_000, 40_000):
        tracemalloc.start()
        audit_search(documents[:32], documents[:count], None, range(32))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
