"""A limit has to hold whatever the values that were left out."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from farm_hf import InputError, audit
from farm_hf.auditing.audit import gather
from farm_hf.auditing.evaluate import RunFacts, evaluate
from farm_hf.auditing.evidence import AuditSettings
from farm_hf.auditing.worst_case import worst_gap
from farm_hf.data.groups import read_attributes
from farm_hf.data.omissions import Omission
from farm_hf.data.tasks.data import Data
from farm_hf.data.tasks.scores import read_scored_task
from farm_hf.report.verdict import judge

ROWS = 8_000
LIMITS = {
    "max_gap": 0.1,
    "max_fpr_gap": 0.1,
    "min_impact_ratio": 0.8,
    "max_loss": 0.05,
    "max_leakage": 0.6,
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def sound(rng):
    """The columns of a model that is as good as its original, and treats two groups alike."""
    groups, labels = rng.integers(2, size=(2, ROWS))
    answers = labels ^ (rng.random(ROWS) < 0.1)
    sides = {"predictions": answers, "original_predictions": answers}
    return {"groups": groups, "labels": labels, **sides}


def blanked(columns, name, rows):
    return columns | {name: np.where(rows, None, columns[name])}


def not_met(report):
    """The limits that fail. None may fail for another reason than what was left out."""
    failures = [each for each in judge(report.findings, LIMITS).failures if each.limit]
    assert {each.kind for each in failures} <= {"left_out"}
    return {each.limit for each in failures}


def case_of(report):
    return next((each.case for each in report.findings if each.measure == "omissions"), None)


def with_omissions(sound, *omissions, rows=slice(None), **options):
    task = read_scored_task(sound["labels"], [sound["predictions"]] * 2, False, None, None)
    attributes = [each.take(rows) for each in read_attributes(sound["groups"])]
    evidence = gather(attributes, task.take(rows), [], **options)
    return evaluate(replace(evidence, omissions=omissions), RunFacts("a test"))


@pytest.mark.parametrize(
    ("column", "failing"),
    [
        ("groups", {"max_gap", "max_fpr_gap", "min_impact_ratio", "max_leakage"}),
        ("labels", {"max_gap", "max_fpr_gap"}),
        ("predictions", {"max_gap", "max_fpr_gap", "min_impact_ratio", "max_loss"}),
    ],
)
def test_many_blanks_fail_the_limits_that_they_could_change(sound, rng, column, failing):
    many = blanked(sound, column, rng.random(ROWS) < 0.3)
    report = audit(None, **many)
    assert not_met(report) == failing
    assert f"--allow-missing {column}" in report.failures(max_gap=0.1)[0]
    assert report.left_out[0].rows == sum(cell is None for cell in many[column])
    assert not audit(None, **many, allow_missing=column).failures(**LIMITS)
    others = {"groups", "labels", "predictions"} - {column}
    assert not_met(audit(None, **many, allow_missing=others)) == failing


def test_a_few_blanks_fail_nothing_and_are_listed(sound):
    for place, column in enumerate(sound):
        sound = blanked(sound, column, np.arange(ROWS) // 10 == place)
    report = audit(None, **sound)
    assert not report.failures(**LIMITS) and case_of(report) == "listed"
    assert [each.rows for each in report.left_out] == [10] * 4


@pytest.mark.parametrize("column", ["labels", "groups", "predictions"])
def test_errors_cannot_hide_behind_blanks(sound, rng, column):
    spoiled = (sound["groups"] == 1) & (rng.random(ROWS) < 0.2)
    sound["predictions"] = np.where(spoiled, 1 - sound["labels"], sound["predictions"])
    report = audit(None, **blanked(sound, column, spoiled))
    assert "left_out" in {each.kind for each in judge(report.findings, {"max_gap": 0.1}).failures}
    assert report.failures(max_loss=0.05)
    cases = {"labels": "uneven", "groups": "unknown_differ", "predictions": "unanswered"}
    assert case_of(report) == cases[column]
    assert judge(report.findings, {}).grade in ("warning", "harm")


@pytest.mark.parametrize("limit", ["max_gap", "max_fpr_gap", "min_impact_ratio"])
@pytest.mark.parametrize("seed", range(3))
def test_the_worst_case_is_the_worst_of_all_fillings(limit, seed):
    rng = np.random.default_rng(seed)
    table, weights = rng.integers(2, size=(3, 60)).astype(float), rng.uniform(1, 3, 60)
    holes = ([0, 0, 1, 1, 2, 2], [0, 1, 2, 3, 4, 5])

    def figure(groups, labels, answers):
        def rates(among):
            cells = [among & (groups == group) for group in (0, 1)]
            return sorted(np.average(answers[rows], weights=weights[rows]) for rows in cells)

        if limit == "min_impact_ratio":
            return np.divide(*rates(labels >= 0))
        return max(np.ptp(rates(labels == y)) for y in ((0, 1) if limit == "max_gap" else (0,)))

    figures = []
    for filling in itertools.product((0, 1), repeat=6):
        table[holes] = filling
        figures.append(figure(*table))
    table[holes] = np.nan
    (attribute,) = read_attributes(table[0])
    task = read_scored_task(table[1], [table[2]], False, None, None)
    data = Data([attribute], np.arange(60), weights, task)
    found = worst_gap(limit, attribute, data, 0, AuditSettings()).estimate
    worst = 1 - min(figures) if limit == "min_impact_ratio" else max(figures)
    # Of two rates, the one whose interval ends higher is reported.
    assert found.value <= worst + 1e-9 <= found.high
    assert found.value == pytest.approx(worst) or limit == "max_gap"


def test_blanks_are_judged_in_the_cell_that_a_rate_comes_from(rng):
    groups, labels = rng.integers(2, size=ROWS), (rng.random(ROWS) < 0.06).astype(int)
    blank = (groups & labels) & (rng.random(ROWS) < 0.3)
    report = audit(None, groups, labels, np.where(blank, None, labels))
    assert judge(report.findings, {"max_gap": 0.1}).case == "limit_left_out"


def test_a_group_that_gets_no_answers_is_the_headline(sound, rng):
    blank = (sound["groups"] == 1) & (rng.random(ROWS) < 0.9)
    report = audit(None, **blanked(sound, "predictions", blank))
    assert case_of(report) == "unanswered" and "missing for 1" in report.headline


def test_blanks_count_against_the_model_that_left_them(sound, rng):
    labels, blank = sound["labels"], rng.random(ROWS) < 0.2
    patchy = blanked(sound, "original_predictions", blank)
    right_there = np.where(blank, labels, sound["predictions"])
    assert not audit(None, **patchy | {"predictions": right_there}).failures(**LIMITS)
    wrong_there = right_there ^ (blank & (sound["groups"] == 1))
    assert {"max_gap", "max_loss"} <= not_met(audit(None, **patchy | {"predictions": wrong_there}))


def test_blanks_in_a_regression(rng):
    groups, labels = rng.integers(2, size=ROWS), rng.normal(size=ROWS)
    answers = labels + rng.normal(size=ROWS) / 3
    for blanks, passes in ((2, True), (200, False)):
        patchy = np.where(np.arange(ROWS) < blanks, np.nan, answers)
        report = audit(None, groups, labels, patchy, None, answers, regression=True)
        assert (not report.failures(max_loss=0.05)) == passes


def test_a_stand_in_accounts_for_rows_without_a_label(rng, only):
    only("gaps")
    groups, labels = rng.integers(2, size=(2, 1_500))
    x, known = rng.normal(size=(1_500, 2)) + 5 * labels[:, None], rng.random(1_500) < 0.7
    report = audit(x, groups, np.where(known, labels, None))
    assert judge(report.findings, {"max_gap": 0.1}).case == "limit_left_out"


@pytest.mark.parametrize(
    ("omission", "failing"),
    [
        (Omission("files", "the file b.csv"), set(LIMITS)),
        (Omission("inputs", "rows without a text", 2_000), set(LIMITS)),
        (Omission("inputs", "rows without a text", 5), set()),
        (Omission("fitted", "rows that the model was fitted on", 20_000), set()),
    ],
)
def test_what_a_job_left_out(sound, omission, failing):
    report = with_omissions(sound, omission)
    assert not_met(report) == failing and omission.what in report.left_out[0].what
    if failing:
        assert not not_met(with_omissions(sound, omission, allow_missing=omission.kind))


def test_a_group_without_a_row_that_counts(sound):
    sound["groups"][:40] = 2
    kept, dropped = sound["groups"] < 2, Omission("inputs", "rows without a text", 40)
    assert "max_gap" in not_met(with_omissions(sound, dropped, rows=kept))
    assert not not_met(with_omissions(sound, dropped, rows=kept, min_group=41))
    weightless = audit(None, **sound, sample_weight=kept)
    assert "the group 2" in weightless.failures(max_gap=0.1)[0]


def test_an_intersection_that_is_too_large_to_audit(sound, rng, only):
    only("gaps")
    sound["groups"] = dict(zip("ab", rng.integers(25, size=(2, ROWS)), strict=True))
    assert judge(audit(None, **sound).findings, {"max_gap": 0.5}).case == "limit_left_out"
    assert not audit(None, **sound, allow_missing="intersections").failures(max_gap=0.5)


def test_an_unknown_kind_is_refused(sound):
    with pytest.raises(InputError, match=r"'rows'.*'groups'"):
        audit(None, **sound, allow_missing="labels, rows")


def test_leakage_allows_for_rows_without_a_group(rng, only):
    only("leakage", probes=["linear"])
    x, groups = rng.normal(size=(3_000, 2)), rng.integers(2, size=3_000)
    for blanks, failing in ((10, []), (900, ["left_out"])):
        report = audit(x, np.where(np.arange(3_000) < blanks, None, groups))
        failures = judge(report.findings, {"max_leakage": 0.6}).failures
        assert [each.kind for each in failures] == failing


@pytest.mark.parametrize("share", [0.8, 1])
def test_a_group_that_an_accepted_omission_takes_is_still_named(sound, rng, share):
    sound["groups"] = rng.choice(["north", "south", "west"], ROWS, p=[0.3, 0.3, 0.4])
    blank = (sound["groups"] == "west") & (rng.random(ROWS) < share)
    columns = blanked(sound, "predictions", blank) | {"original_predictions": None}
    report = audit(None, **columns, allow_missing="predictions", min_group=100)
    verdict = judge(report.findings, {"max_gap": 0.15})
    assert case_of(report) == "lost_groups" and not verdict.failures
    assert "west" in verdict.headline and "west" in report.headline
