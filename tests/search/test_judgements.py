"""`audit_search` against trec_eval, for each form of `relevant` and each awkward judgement."""

import ir_measures
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from sentence_transformers.util import SimilarityFunction

from farm_hf import FaRMWarning, InputError, audit_search
from farm_hf.search import ranking
from farm_hf.search.judgements import Ids
from farm_hf.search.relevant import read_relevant

from ..trec import our_figures, standard_figures

RNG = np.random.default_rng(0)
DOCUMENTS = RNG.normal(size=(150, 8)).astype("f") * RNG.uniform(0.5, 2, (150, 1)).astype("f")
QUERIES = DOCUMENTS[20:32] + RNG.normal(size=(12, 8)).astype("f")
Q, D = [f"q{i}" for i in range(12)], [f"d{i}" for i in range(150)]
IDS = {"query_ids": Q, "document_ids": D}
QRELS = {Q[i]: {D[20 + i]: 2, D[50 + i]: 1, D[90 + i]: 0} for i in range(12)}
TRIPLES = [(q, d, grade) for q, found in QRELS.items() for d, grade in found.items()]
FRAME = pd.DataFrame(TRIPLES, columns=["qid", "doc_id", "relevance"])
GRADES = np.eye(12, 150, 20) * 2 + np.eye(12, 150, 50)


def grades_of(relevant, with_ids=True):
    ids = (Ids(12, Q), Ids(150, D)) if with_ids else (Ids(12), Ids(150))
    return read_relevant(relevant, *ids).grades.toarray()


GRADED = {
    "triples": lambda: TRIPLES,
    "a DataFrame": lambda: FRAME[["relevance", "doc_id", "qid"]],
    "an Arrow table": lambda: pa.table(FRAME.set_axis(["query-id", "corpus-id", "score"], axis=1)),
    "records": lambda: FRAME.to_dict("records"),
    "ir-measures' own": lambda: (ir_measures.Qrel(*triple) for triple in TRIPLES),
    "a Series by pair": lambda: FRAME.set_index(["qid", "doc_id"]).relevance,
    "a Series of dicts": lambda: pd.Series(QRELS).iloc[::-1],
    "a pivot": lambda: FRAME.pivot_table("relevance", "qid", "doc_id"),
    "a shuffled table": lambda: pd.DataFrame(GRADES, Q, D).iloc[::-1, ::-1],
    "a plain table": lambda: pd.DataFrame(GRADES),
    "lists": GRADES.tolist,
    "tensors": lambda: list(torch.tensor(GRADES)),
}


@pytest.mark.parametrize("form", GRADED)
def test_each_form_gives_the_same_grades(form):
    np.testing.assert_array_equal(grades_of(GRADED[form]()), GRADES)


def test_forms_without_grades_or_ids():
    relevant = FRAME[FRAME.relevance > 0]
    grouped = relevant.groupby("qid").doc_id.apply(list)  # q10 comes before q2
    pairs = relevant[["qid", "doc_id"]]
    for form in (grouped, pairs, pairs.to_numpy(), (GRADES > 0).tolist()):
        np.testing.assert_array_equal(grades_of(form), GRADES > 0)
    numbered = np.c_[np.argwhere(GRADES), GRADES[GRADES > 0]]
    np.testing.assert_array_equal(grades_of(numbered, with_ids=False), GRADES)
    # A column of a filtered table goes by position, and so do three documents for each query.
    column = pd.Series(range(20, 32), index=range(100, 124, 2))
    np.testing.assert_array_equal(grades_of(column, with_ids=False), GRADES == 2)
    assert grades_of([(i, 50 + i, 90 + i) for i in range(12)], with_ids=False).sum() == 36


def test_one_triple_for_each_query_is_read_if_ids_tell():
    np.testing.assert_array_equal(grades_of(TRIPLES[::3]), GRADES * (GRADES == 2))
    with pytest.raises(InputError, match="or three relevant documents"):
        grades_of([(i, 20 + i, 1) for i in range(12)], with_ids=False)


def test_a_form_with_a_second_reading_gets_a_notice():
    with pytest.warns(FaRMWarning, match="as two relevant documents"):
        grades_of([(i, 20 + i) for i in range(12)], with_ids=False)


def test_a_series_or_a_table_is_read_by_its_index_without_ids_too():
    backwards = pd.Series({i: [20 + i] for i in reversed(range(12))})
    np.testing.assert_array_equal(grades_of(backwards, with_ids=False), GRADES == 2)
    np.testing.assert_array_equal(grades_of(backwards[:3], with_ids=False)[9:], GRADES[9:] == 2)
    table = pd.DataFrame(GRADES).iloc[::-1, ::-1]
    np.testing.assert_array_equal(grades_of(table, with_ids=False), GRADES)
    same = pd.Series({i: [i] for i in reversed(range(40))})
    assert our_figures(audit_search(DOCUMENTS[:40], DOCUMENTS, None, same))["ndcg@10"] == 1


@pytest.mark.parametrize(
    ("relevant", "with_ids", "message"),
    [
        ([[0, 1, 0, 0]] * 12, False, "looks like grades"),
        (pd.Series(QRELS), False, "pass query_ids"),
        (FRAME.groupby("qid").size(), False, "pass query_ids"),
        (pd.DataFrame(TRIPLES), True, "columns query_id, doc_id and relevance"),
        (FRAME.assign(label=0), True, "'relevance', 'label'"),
        ([*TRIPLES, ("q3", "d23", 1)], True, "'d23' has the grade 1 for the query 'q3'"),
        ({"q1": {"d1": "Exact"}}, True, "query 'q1': the grade 'Exact'"),
        ({"q1": ["D1"]}, True, "No judgement"),
        ("qrels.tsv", True, "Pass a dict"),
    ],
)
def test_what_cannot_be_read_is_refused(relevant, with_ids, message):
    with pytest.raises(InputError, match=message):
        grades_of(relevant, with_ids)


@pytest.mark.parametrize("name", ["cosine", "dot", "euclidean", "manhattan"])
def test_each_similarity_is_that_of_sentence_transformers(name):
    score, twins = SimilarityFunction.to_similarity_fn(name), DOCUMENTS[:, ::-1].copy()
    scores, swapped = (score(QUERIES, each).numpy() for each in (DOCUMENTS, twins))
    report = audit_search(QUERIES, DOCUMENTS, None, QRELS, similarity=name, twins=twins, **IDS)
    assert our_figures(report) == standard_figures(scores, Q, D, QRELS)
    moves = np.abs(scores - swapped) / scores.std(1, keepdims=True)
    top = np.take_along_axis(moves, np.argsort(-scores)[:, :10], 1)
    assert report.search.rewording.after.value == pytest.approx(top.mean(), rel=1e-4)


def test_zero_grades_and_absent_documents_count_as_in_trec_eval():
    qrels = QRELS | {"q0": {"d20": 0, "d21": -1}, "q1": {"gone": 1}, "q2": {"d22": 1, "lost": 3}}
    with pytest.warns(FaRMWarning, match="2 relevant documents outside") as notices:
        report = audit_search(
            QUERIES, DOCUMENTS, None, qrels | {"unasked": {"d1": 1}}, similarity="dot", **IDS
        )
    assert "gone" not in str(notices[0].message) and report.search.judged == 12
    assert our_figures(report) == standard_figures(QUERIES @ DOCUMENTS.T, Q, D, qrels)


@pytest.mark.parametrize("block", [2**24, 2**8])
def test_ties_are_broken_as_in_trec_eval(monkeypatch, block):
    monkeypatch.setattr(ranking, "_BLOCK_SCORES", block)
    queries, documents = np.sign(QUERIES), np.sign(DOCUMENTS)
    report = audit_search(queries, documents, None, QRELS, similarity="dot", **IDS)
    assert our_figures(report) == standard_figures(queries @ documents.T, Q, D, QRELS)


@pytest.mark.parametrize("count", [150, 40])
def test_a_query_does_not_find_itself(monkeypatch, count):
    monkeypatch.setattr(ranking, "_BLOCK_SCORES", 2**8)
    documents = np.r_[DOCUMENTS[: count - 12], QUERIES]
    names, qrels = D[: count - 12] + Q, {Q[i]: {D[20 + i]: 1, D[0]: 1} for i in range(8)}
    with pytest.warns(FaRMWarning, match="For 12 of the queries"):
        report = audit_search(QUERIES, documents, None, qrels, query_ids=Q, document_ids=names)
    scores = SimilarityFunction.to_similarity_fn("cosine")(QUERIES, documents)
    assert our_figures(report) == standard_figures(scores, Q, names, qrels, without_own_id=True)


def test_an_answer_that_shares_its_querys_number_is_found():
    ids = {"query_ids": range(12), "document_ids": range(150)}
    report = audit_search(DOCUMENTS[:12], DOCUMENTS, None, range(12), **ids)
    assert our_figures(report)["ndcg@10"] == 1
