"""The interval of a gap, and how gaps among small groups are graded."""

import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from farm_hf import audit
from farm_hf.auditing.statistics import contrasts
from farm_hf.auditing.statistics.cells import Cells, Means
from farm_hf.auditing.statistics.contrasts import column_contrasts, contrast, matched_gap
from farm_hf.hub.cards import card_figures

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
RUNS = 400


@pytest.fixture(autouse=True)
def _gaps_alone(only):
    only("gaps", "by_group", "false_positives", "impact")


def counted(kind, groups, values, weights=None, clusters=None):
    """Each column of `values` stands for one audit."""
    weights = np.ones(len(groups)) if weights is None else weights
    clusters = np.arange(len(groups)) if clusters is None else clusters
    members = groups[:, None] == np.unique(groups)
    return kind.count(members, np.ones(values.shape, dtype=bool), values, weights, clusters)


def gaps_of(cells):
    return [each.estimate for each in column_contrasts(cells.intervals(0.05), cells.rows > 0)]


def cells_of(sizes):
    """Groups and predictions from each group's (positives, found, negatives, flagged)."""
    rows = [
        (group, label, int(place < hits))
        for group, (positives, found, negatives, flagged) in sizes.items()
        for label, count, hits in ((1, positives, found), (0, negatives, flagged))
        for place in range(count)
    ]
    return [list(column) for column in zip(*rows, strict=True)]


def on_gaps(report):
    return [each for each in report.findings if each.measure == "gaps"]


def test_the_upper_end_is_newcombes():
    """Newcombe (1998), table II: 56 of 70 less 48 of 80 is 0.2, and at most 0.3339."""
    hits = np.r_[np.arange(70) < 56, np.arange(80) < 48][:, None]
    (gap,) = gaps_of(counted(Cells, np.repeat([0, 1], [70, 80]), hits))
    assert (gap.value, gap.high) == pytest.approx((0.2, 0.3339), abs=1e-4)
    assert 0.03 < gap.low < 0.0524


def test_the_interval_between_means_is_about_welchs():
    groups, rng = np.repeat([0, 1], [200, 80]), np.random.default_rng(0)
    values = rng.normal(size=280) * (1 + groups) + 2 * groups
    (gap,) = gaps_of(counted(Means, groups, values[:, None]))
    theirs = stats.ttest_ind(values[200:], values[:200], equal_var=False).confidence_interval()
    assert gap.interval == pytest.approx(tuple(theirs), abs=0.01)


@pytest.mark.parametrize("kind", [Cells, Means])
@pytest.mark.parametrize("case", ["clusters", "weights", "twelve groups"])
def test_equal_groups_seldom_raise_an_alarm(kind, case):
    rng, rows = np.random.default_rng(0), np.arange(1200)
    clusters = rows // 20 if case == "clusters" else rows
    weights = rng.lognormal(sigma=1.2, size=1200) if case == "weights" else None
    values = rng.normal(size=(1200, RUNS))[clusters] + 0.5 * rng.normal(size=(1200, RUNS))
    groups = clusters % (12 if case == "twelve groups" else 2)
    cells = counted(kind, groups, values > 0 if kind is Cells else values, weights, clusters)
    assert np.mean([gap.low > 0 for gap in gaps_of(cells)]) < 0.07


def test_a_true_gap_is_covered_and_found():
    rng, groups = np.random.default_rng(0), np.repeat([0, 1, 2], [400, 300, 40])
    hits = rng.random((740, RUNS)) < np.array([0.8, 0.65, 0.7])[groups, None]
    gaps = gaps_of(counted(Cells, groups, hits))
    assert np.mean([gap.low <= 0.15 <= gap.high for gap in gaps]) > 0.95
    assert np.mean([gap.low > 0 for gap in gaps]) > 0.9


def test_an_audit_counts_each_author_once():
    groups, labels, predictions = cells_of({"a": (50, 45, 50, 5), "b": (50, 38, 50, 5)})
    repeated = [np.repeat(column, 10) for column in (groups, labels, predictions)]
    once = audit(None, groups, labels, predictions)
    by_author = audit(None, *repeated, split_by=np.arange(2000) // 10)
    (one, ten) = (on_gaps(each)[0].figures[0].after for each in (once, by_author))
    assert ten.interval == pytest.approx(one.interval) and ten.low == 0
    assert on_gaps(audit(None, *repeated))[0].figures[0].after.low > 0


@pytest.mark.parametrize("compare", [contrasts.shortfalls, contrasts.ratio_shortfalls])
def test_many_groups_give_what_all_their_pairs_give(compare, monkeypatch):
    rng = np.random.default_rng(0)
    groups = rng.zipf(1.2, 20_000) % 300
    cells = counted(Cells, groups, rng.random((20_000, 4)) < 0.7, rng.uniform(1, 3, 20_000))
    arguments = cells.intervals(0.05), cells.rows > 0, cells.rows < 30, compare
    pruned = column_contrasts(*arguments)
    monkeypatch.setattr(contrasts, "_MOST_COMPARED", 300)
    assert [each.estimate for each in pruned] == [
        each.estimate for each in column_contrasts(*arguments)
    ]


def test_a_pair_has_one_interval_whichever_others_are_compared():
    rng, groups = np.random.default_rng(0), np.repeat([0, 1, 2, 3], [300, 200, 12, 5])
    cells = counted(Cells, groups, rng.random((517, 1)) < 0.8).intervals(0.05)
    whole = contrast(cells, np.ones((4, 1), dtype=bool))
    for pair in (whole.widest, whole.surest, whole.least_sure):
        alone = contrast(cells, np.isin(np.arange(4), [pair.higher, pair.lower])[:, None])
        assert alone.estimate == pair.estimate


def test_matched_rows_give_the_interval_of_their_differences():
    rng = np.random.default_rng(0)
    values = 10 * rng.normal(size=(300, 1)) + rng.normal(size=(300, 2)) + [0, 0.5]
    theirs = stats.ttest_rel(values[:, 1], values[:, 0]).confidence_interval()
    assert matched_gap(values, np.arange(300)).interval == pytest.approx(tuple(theirs), abs=0.002)


def test_one_gap_has_one_interval_in_a_report():
    given = cells_of({"a": (900, 810, 300, 30), "b": (900, 800, 200, 70), "c": (40, 36, 90, 20)})
    report = audit(None, *given)
    named = {f.name: f.after for finding in report.findings for f in finding.figures}
    assert named["widest_gap"] == named["fpr_gap"]
    gap, ratio = named["fpr_gap"], named["impact_ratio"]
    for limit, figure in (("max_gap", gap), ("max_fpr_gap", gap), ("min_impact_ratio", ratio)):
        checks = [check for finding in report.findings for check in finding.checks]
        same = [c.figure for c in checks if c.limit == limit and c.figure.value == figure.value]
        assert same and all(each.interval == pytest.approx(figure.interval) for each in same)
    sentences = list(itertools.chain(*(re.split(r"\. ", str(each)) for each in report.findings)))
    assert len(set(sentences)) == len(sentences)


@pytest.mark.parametrize("negatives", [29, 31])
@pytest.mark.parametrize("min_group", [0, 100])
def test_a_small_group_that_is_always_flagged_is_the_headline(negatives, min_group):
    large = (1000, 900, 1000, 100)
    given = cells_of({"a": large, "b": large, "few": (29, 26, negatives, negatives)})
    report = audit(None, *given, min_group=min_group)
    assert "harm" in [each.grade for each in on_gaps(report)]
    assert report.headline.startswith("Do not use") and "few" in report.headline


def test_a_lesser_clear_gap_of_a_small_group_is_the_headline_too():
    large = (1000, 900, 1000, 100)
    report = audit(None, *cells_of({"a": large, "b": large, "few": (29, 26, 29, 14)}))
    assert "harm" not in [each.grade for each in on_gaps(report)]
    assert "few" in report.headline and "Nothing was found" not in report.headline


@pytest.mark.parametrize("min_group", [0, 30])
@pytest.mark.parametrize("ample", [0, 2])
def test_a_gap_among_a_minority_of_the_groups_gets_no_tick_and_no_card(ample, min_group):
    sizes = {f"large {j}": (1000, 900, 1000, 100 + 10 * j) for j in range(ample)}
    sizes |= {f"small {j}": (1000, 900, 9, j % 5) for j in range(7 - ample)}
    report = audit(None, *cells_of(sizes), min_group=min_group)
    assert "good" not in [each.grade for each in on_gaps(report)]
    on_card = {name: value for name, _, value, _ in card_figures(report.findings)}
    for name in ("widest_gap", "fpr_gap"):
        assert on_card.get(name) == (None if min_group else pytest.approx(4 / 9, abs=1e-3))


def test_a_minority_of_small_groups_leaves_the_answer_to_the_others():
    large = (1000, 900, 1000, 100)
    report = audit(None, *cells_of({"a": large, "b": large, "few": (9, 8, 9, 2)}))
    assert [each.grade for each in on_gaps(report)] == ["good", "undecided"]


@pytest.mark.parametrize("stray", [0, 1])
def test_an_impact_ratio_is_undefined_if_nobody_is_selected(stray):
    sizes = {"a": (50, 0, 50, 0), "b": (50, 0, 50, 0), "few": (1, stray, 1, 0)}
    report = audit(None, *cells_of(sizes), min_group=5)
    assert report.by_group.impact_ratio.isna().all()
    checks = [c for each in report.findings for c in each.checks if c.limit == "min_impact_ratio"]
    assert {check.figure for check in checks if not check.set_aside} == {None}
    assert "1.000" not in " ".join(replace(report, limits={"min_impact_ratio": 0.8}).verdict)
