"""Quick, seeded versions of `benchmarks/calibration.py`, and the audit on awkward rows."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame
from sklearn.metrics import roc_auc_score

from benchmarks import calibration
from farm_hf import InputError, audit
from farm_hf.auditing.audit import gather
from farm_hf.auditing.evidence import AuditSettings, Evidence
from farm_hf.auditing.statistics.bootstrap import (
    Resampler,
    estimate,
    permutation_threshold,
    shuffles,
)
from farm_hf.data.groups import read_attributes
from farm_hf.data.tasks import read_task
from farm_hf.data.tasks.data import Data
from farm_hf.report.verdict import judge


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("length, by 1%", 0.98),
        ("opposite in each label", 0.94),
        ("one coordinate rounded", 0.95),
        ("beside 40 tiny groups", 0.94),
        ("beside a group of four", 0.94),
    ],
)
def test_planted_leaks_are_found(name, least, only):
    only("leakage")
    report = audit(**calibration.planted(name, 0, rows=900, width=4))
    assert report.attributes["groups"].after.leakage.balanced_accuracy > least
    assert report.findings[0].case == "read" and report.failures(max_leakage=0.8)
    assert ("between '0', '1'" in report.findings[0].detail) == name.startswith("beside")


@pytest.mark.slow
def test_one_group_of_many_and_a_small_one_are_named(only):
    only("leakage", probes=["linear"])
    given = calibration.planted("one of 20 groups", 0, rows=1200, width=4)
    assert "The group 7 is told from the rest" in str(audit(**given))
    given["groups"] = np.where(np.arange(1200) < 21, "few", np.where(np.arange(1200) % 2, "a", "b"))
    given["X"][:21, 1] += 9
    assert "The group few is told from the rest" in str(audit(**given))


@pytest.mark.slow
def test_leakage_is_calibrated(only):
    """A fault in one case raises an alarm in most of its runs, and so in both of these."""
    only("leakage", probes=["linear", "nearest_neighbours"])
    found = {
        case: calibration.rates(calibration.leakage_trial, case, range(500, 502))
        for case in list(calibration.LEAKAGE)[1:]
    }
    assert found.pop("a shift of 1.5") == {"runs": 2, "alarms": 1, "coverage": 1}
    assert sum(each["alarms"] for each in found.values()) < 1
    assert sum(1 - each["coverage"] for each in found.values()) < 1


@pytest.mark.parametrize("case", ["none, 60 authors of 10 rows", "10 points, 20 before"])
def test_gaps_are_calibrated(case):
    found = calibration.rates(calibration.gap_trial, case, range(500, 530))
    assert min(found["coverage"], found["change_coverage"]) >= 0.86


def test_the_interval_of_a_small_sample_still_covers_its_mean():
    """A plain bootstrap of six rows covers about 80% of the time."""
    samples = np.random.default_rng(0).normal(size=(6, 1000))
    series = Resampler(np.arange(6), seed=0).means(samples)[:, 0]
    low, high = np.transpose([estimate(column).interval for column in series.T])
    assert 0.9 < np.mean((low < 0) & (high > 0)) < 0.98


@pytest.mark.parametrize(("alpha", "z"), [(0.05, 1.645), (0.0005, 3.291)])
def test_a_threshold_holds_further_out_than_the_shuffles_reach(alpha, z):
    draws = np.random.default_rng(0).normal(size=(200, 500))
    assert np.mean([permutation_threshold(d, alpha) for d in draws]) == pytest.approx(z, abs=0.06)


def test_a_leak_in_a_quantitys_tail_fails_the_limit(only):
    only("leakage", probes=["linear"])
    rng = np.random.default_rng(0)
    age, x = rng.uniform(18, 80, 2400), rng.normal(size=(2400, 2))
    assert not audit(x, {"age": age}, continuous=True).failures(max_leakage=0.6)
    x[:, 0] += 8 * (age > 77)
    report = audit(x, {"age": age}, continuous=True)
    assert report.attributes["age"].after.leakage.interval[1] < 0.6
    assert {each.kind for each in judge(report.findings, {"max_leakage": 0.6}).failures} == {
        "missed"
    }


def test_an_intersection_with_groups_that_overlap_is_probed(only):
    only("leakage", probes=["linear"])
    rng = np.random.default_rng(0)
    deaf, muslim, sex = rng.integers(2, size=(3, 900))
    identity = [
        ["deaf"] * one + ["muslim"] * other for one, other in zip(deaf, muslim, strict=True)
    ]
    x = rng.normal(size=(900, 2)) + 8 * (deaf ^ sex)[:, None]
    report = audit(x, {"identity": pd.Series(identity), "sex": sex})
    assert not report.attributes["sex"].after.leakage.detected
    assert report.intersections["identity × sex"].after.leakage.detected


def test_a_third_is_tested_even_if_each_row_has_its_own_combination_of_attributes():
    attributes = read_attributes(np.random.default_rng(0).integers(2, size=(300, 12)), False)
    data = Data(attributes, np.arange(300), np.ones(300), None)
    assert Evidence(AuditSettings(), data).tested.sum() == pytest.approx(100, abs=3)


def test_shuffles_move_whole_clusters_within_their_stratum():
    clusters, rng = np.repeat(np.arange(40), np.arange(40) % 5 + 1), np.random.default_rng(0)
    codes, strata = clusters % 4, clusters % 2
    dealt = shuffles(codes, clusters, strata, rng)
    first = np.unique(clusters, return_index=True)[1]
    assert (dealt == dealt[:, first][:, clusters]).all() and (dealt % 2 == strata).all()
    assert (np.sort(dealt[:, first]) == np.sort(codes[first])).all() and 0.4 < (
        dealt == codes
    ).mean() < 0.6


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        lambda x: x * np.float32(1e20),
        lambda x: x * np.float32(1e-25),
        lambda x: x + np.float64(1.7e9),
    ],
)
def test_extreme_values_give_the_result_of_plain_ones(blobs, tmp_path, change):
    x, groups = blobs[0][:150], blobs[1][:150]
    report = audit(change(x), groups)
    assert report.attributes["groups"].after.leakage.balanced_accuracy > 0.95
    assert report.usefulness.effective_rank_after > 10
    report.save_html(tmp_path / "report.html")


@pytest.mark.slow
def test_wide_vectors_with_few_rows(monkeypatch):
    rng, eigh = np.random.default_rng(0), np.linalg.eigh

    def small_only(matrix):
        assert len(matrix) <= 100
        return eigh(matrix)

    monkeypatch.setattr(np.linalg, "eigh", small_only)
    g = np.arange(100) % 2
    x = (rng.normal(size=(100, 1024)) + 0.5 * g[:, None]).astype("f")
    assert audit(x, g).attributes["groups"].after.leakage.balanced_accuracy > 0.95


def test_names_neither_merge_nor_split():
    a, b = ["p × q", "p", "p", "p × q"] * 5, ["r", "q × r", "r", "q × r"] * 5
    accents = [
        unicodedata.normalize(form, name) for form in ("NFC", "NFD") for name in ("é", "e")
    ] * 5
    report = audit(None, {"a": a, "b": b}, predictions=[0, 1] * 10)
    assert list(report.intersections["a × b"].groups.values()) == [5] * 4
    assert sorted(
        audit(None, accents, predictions=[0, 1] * 10).attributes["groups"].groups.values()
    ) == [10, 10]


def test_labels_that_are_written_two_ways():
    groups, x = list("aabb") * 15, np.random.default_rng(0).normal(size=(60, 2))
    test = np.arange(60) >= 40
    task = read_task(["no", "yes"] * 20 + ["N", "Y"] * 10, [])
    with pytest.raises(InputError, match=r"'N', 'Y'.*'no', 'yes'"):
        gather(read_attributes(groups), task, [x], probe_test=test)
    with pytest.raises(InputError, match=r"'Y' are never among the labels.*'yes' are never"):
        audit(None, groups, ["no", "yes"] * 30, ["no", "Y"] * 30)
    for written in (["0.0", "1.0"], ["False", "TRUE"], [False, True], ["0,0", "1,0"]):
        assert audit(None, groups, ["0", "1"] * 30, written * 30).usefulness.task_after.value == 1


def test_scores_give_the_auc_by_group_and_a_stated_threshold():
    rng = np.random.default_rng(0)
    g, y = rng.choice(list("ab"), 600), rng.integers(2, size=600)
    deciles = np.clip((rng.normal(size=600) + y * (1 + (g == "a"))) * 2 + 4, 1, 10).round()
    report = audit(None, g, np.array(["low", "high"])[y], deciles, threshold=5, positive="high")
    fairness = report.attributes["groups"].after.fairness
    theirs = MetricFrame(metrics=roc_auc_score, y_true=y, y_pred=deciles, sensitive_features=g)
    assert {k: v["auc"] for k, v in fairness.by_group.items()} == pytest.approx(
        theirs.by_group.to_dict()
    )
    assert fairness.gaps["auc_gap"].value == pytest.approx(theirs.difference())
    assert report.usefulness.task_after.value == pytest.approx(np.mean((deciles >= 5) == y))
    assert "A score of 0.5 or more is the class '1'." in audit(None, g, y, deciles / 11).notes
    for labels, scores, message in (
        (y, deciles + 0.5, "--threshold"),
        (g, deciles / 11, "--positive"),
    ):
        with pytest.raises(InputError, match=message):
            audit(None, g, labels, scores)

    y, table = rng.integers(3, size=600), rng.dirichlet(np.ones(3), 600)
    found = audit(None, g, y, table).attributes["groups"].after.fairness.by_group["a"]["auc"]
    assert found == pytest.approx(roc_auc_score(y[g == "a"], table[g == "a"], multi_class="ovr"))
