"""The bound on every probe, and what else leaks: matching and pooling."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm, ortho_group
from sklearn.metrics import balanced_accuracy_score

from benchmarks.hiding import POPULATIONS, coverage
from farm_hf import AuditReport, audit
from farm_hf.auditing.statistics.tables import Tally

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")


@pytest.fixture(autouse=True)
def _the_bound_alone(only):
    only("bound")


def coded(rows, codes=16, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(codes, 6)), rng.integers(codes, size=rows), rng.integers(2, size=rows)


def leakage_failures(report, limit):
    return [each for each in report.failures(max_leakage=limit) if "max_leakage" in each]


@pytest.mark.parametrize("case", POPULATIONS)
def test_the_bound_falls_below_the_truth_at_most_once_in_twenty(case):
    found = coverage(POPULATIONS[case], 500)
    assert found["below_truth"] <= 0.05 and found["bound"] < found["truth"] + 0.2


def test_a_bound_that_ignored_clusters_would_fail_that():
    drawn = map(POPULATIONS["clusters of up to 20 rows"].draw, range(200))
    below = [
        replace(t, clusters=np.arange(len(t.groups))).upper_bound() < true for t, true in drawn
    ]
    assert np.mean(below) > 0.1


def test_the_bound_is_the_best_of_all_tables_plus_hoeffdings_margin():
    rng = np.random.default_rng(0)
    groups = rng.choice(3, 200, p=[0.6, 0.3, 0.1])
    values = (groups + rng.integers(3, size=200)) % 4
    tables = map(np.array, itertools.product(range(3), repeat=4))
    best = max(balanced_accuracy_score(groups, table[values]) for table in tables)
    margin = np.sqrt(np.log(20) / 2 * (1 / np.bincount(groups)).sum()) / 3
    tally = Tally(values, groups, np.zeros(200, dtype=int), np.arange(200))
    assert tally.upper_bound() == pytest.approx(best + margin)


def test_the_verdict_and_the_limit_use_the_bound(tmp_path, only):
    only("leakage", "bound", probes=["linear"], with_mdl=True)
    book, codes, groups = coded(1500)
    report = audit(book[codes], {"g": groups})
    found = report.attributes["g"].after
    assert 0.55 < found.bound < 0.6 and found.mdl.rows == 1500
    assert report.findings[-1].case == "tight" and "one row at a time" in str(report)
    assert not report.failures(max_leakage=found.bound + 1e-6)
    # The probes alone would pass this.
    assert found.leakage.interval[1] < found.bound - 1e-3
    (failure,) = report.failures(max_leakage=found.bound - 1e-3)
    assert "bound on every probe" in failure and "more are needed" in failure
    report.save_json(tmp_path / "report.json")
    assert AuditReport.load(tmp_path / "report.json") == report


def test_codes_that_each_hold_one_group_never_pass():
    book, codes, _ = coded(900, codes=300)
    alone = audit(book[codes], {"g": codes % 2})
    assert "may be codes" in alone.failures(max_leakage=0.99)[0] and "copies" in str(alone)
    original = np.random.default_rng(1).normal(size=(900, 2))
    report = audit(book[codes], {"g": codes % 2}, original=original)
    assert report.attributes["g"].after.bound == 1
    assert "above max_leakage" in report.failures(max_leakage=0.8)[0]


def test_neither_more_codes_nor_copies_of_rows_lower_the_bound():
    original = np.random.default_rng(1).normal(size=(200, 2))

    def bound(count, rows):
        book, codes, groups = coded(200, count)
        report = audit(book[codes][rows], groups[rows], None, None, original[rows])
        return report.attributes["groups"].after.bound

    once = bound(2, np.arange(200))
    assert bound(2, np.arange(2400) % 200) == pytest.approx(once)
    assert bound(400, np.arange(200)) > once + 0.2


def test_rows_without_the_kept_label_are_judged_too(only):
    only("leakage", "bound", probes=["linear"])
    book, codes, groups = coded(1800, codes=4)
    labels = np.where(np.arange(1800) % 2, codes % 2, None)
    leaky = book[np.where(np.arange(1800) % 2, codes, groups)]
    for x in (leaky, leaky + np.random.default_rng(0).normal(0, 0.01, leaky.shape)):
        assert leakage_failures(audit(x, groups, labels, labels, keep=True), 0.7)


def test_pooling_sees_a_leak_that_is_opposite_in_each_label(only):
    only("leakage", probes=["linear"])
    book, codes, groups = coded(1500, codes=2)
    labels = np.arange(1500) // 2 % 2
    x = book[np.where(np.arange(1500) % 2, groups ^ labels, codes)]
    found = audit(x, groups, labels, keep=True).attributes["groups"].after
    assert found.pooled["ten_rows"].balanced_accuracy > 0.85


def test_clusters_widen_the_bound_and_many_values_have_none():
    book, codes, groups = coded(600, codes=4)
    apart, together = (
        audit(book[codes], {"g": groups}, split_by=by).attributes["g"].after.bound
        for by in (None, np.arange(600) // 10)
    )
    assert together > apart + 0.08
    in_last_bits = audit(book[codes] + 1e-12 * groups[:, None], {"g": groups})
    assert [each.case for each in in_last_bits.findings] == ["read"]
    jittered = book[codes] + 1e-12 * np.arange(600)[:, None]
    assert audit(jittered, {"g": groups}).attributes["g"].after.bound is None


def test_a_kept_label_is_bounded_within_labels(only):
    only("leakage", "bound", probes=["linear"])
    book, codes, _ = coded(3000, codes=8)
    labels = codes % 2
    groups = labels ^ (np.random.default_rng(1).random(3000) < 0.25)
    kept, plain = (audit(book[codes], {"g": groups}, labels, keep=k) for k in (True, False))
    found = kept.attributes["g"].after
    assert found.bound > 0.75 and found.bound_within_labels < 0.58
    assert not leakage_failures(kept, 0.62) and leakage_failures(plain, 0.62)


def test_decisions_are_bounded_for_each_group_and_intersection():
    rng = np.random.default_rng(0)
    a, b, decisions = rng.integers(2, size=(3, 6000))
    report = audit(None, {"a": a}, predictions=decisions)
    assert 0.5 < report.attributes["a"].after.bound < 0.54
    assert not leakage_failures(report, 0.6)
    assert "from the decisions" in str(replace(report, limits={"max_leakage": 0.6}))
    assert leakage_failures(audit(None, {"a": a}, predictions=0.6 * decisions + 0.1 * a), 0.6)
    assert "a × b" in leakage_failures(audit(None, {"a": a, "b": b}, predictions=a ^ b), 0.6)[0]
    a[:20], decisions[:20] = 2, 2
    assert "group 2" in " ".join(
        leakage_failures(audit(None, {"a": a}, predictions=decisions), 0.6)
    )


def test_harmless_decisions_do_not_vouch_for_their_vectors(blobs, only):
    only("leakage", "bound", probes=["linear"])
    x, groups, labels = (each[:600] for each in blobs)
    report = audit(x, {"g": groups}, labels, predictions=labels)
    assert report.attributes["g"].after.bound is None and leakage_failures(report, 0.8)


def test_matching_sees_through_a_rotation_and_not_through_a_codebook(only):
    only("matching")
    rng = np.random.default_rng(0)
    x, groups = rng.normal(size=(600, 12)), rng.integers(2, size=600)

    def matching(erased):
        report = audit(erased, groups, original=x)
        assert [(each.case, each.role) for each in report.findings] == [("matched", "answer")]
        return report.matching

    rotated = matching(x @ ortho_group.rvs(12, random_state=0))
    assert rotated.by_similarity < 0.1 and rotated.share == rotated.with_eraser == 1
    signs = matching(np.where(np.arange(12) < 3, np.sign(x), 0))
    assert signs.share <= signs.with_eraser == 8 / signs.rows
    assert matching(rng.normal(size=(600, 5))).share < 0.03


def test_a_classifier_is_neither_matched_nor_ranked(only):
    only("matching", "geometry")
    x = np.random.default_rng(0).normal(size=(300, 4))
    groups, labels = (x[:, :2] > 0).T
    report = audit(x[:, 1:], groups, labels, labels, x, labels)
    assert report.matching is None and report.usefulness.effective_rank_after is None
    assert not report.findings and report.usefulness.neighbours_kept > 0


def test_pooling_reaches_what_theory_says_of_two_normal_groups(only):
    only("leakage", probes=["linear"])
    rng = np.random.default_rng(0)
    groups, x = np.arange(6000) % 2, rng.normal(size=(6000, 2))
    people = np.arange(6000) // 8 * 2 + groups  # four rows each
    pooled = audit(x + [0.6, 0] * groups[:, None], groups, split_by=people).attributes["groups"]
    for kind, rows in (("ten_rows", 10), ("cluster", 4)):
        found = pooled.after.pooled[kind]
        assert found.balanced_accuracy == pytest.approx(norm.cdf(0.3 * rows**0.5), abs=0.06)
        assert found.detected and found.rows == rows
    (name, none), *others = audit(x, groups).attributes["groups"].after.pooled.items()
    assert name == "ten_rows" and not none.detected and not others
