from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from farm_hf import AuditReport, InputError, audit
from farm_hf.auditing.estimates import Estimate, Sample
from farm_hf.report.findings import Check, Figure, Finding
from farm_hf.report.next_step import next_step, situations
from farm_hf.report.verdict import judge

ONE = Estimate.exact(1)


@cache
def predicted(after, before, rows=6000):
    """A report on predictions with these true positive rates for the groups a and b."""
    rng = np.random.default_rng(0)
    g, y, drawn = np.arange(rows) % 2, rng.integers(2, size=rows), rng.random(rows)
    sides = [np.where(drawn < np.array(rates)[g], y, 1 - y) for rates in (after, before)]
    return audit(None, {"team": np.array(["a", "b"])[g]}, y, sides[0], None, sides[1])


def skewed(rows, agree):
    """The first coordinate tells the label and the second the group, which often equals it."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=rows)
    g = np.where(rng.random(rows) < agree, y, 1 - y)
    return rng.normal(size=(rows, 4)) + 4 * np.column_stack([y, g, 0 * y, 0 * y]), g, y


def finding(grade, headline="It is so", summary="", topic="gap", **more):
    return Finding("mine", topic, grade, headline, summary, **more)


@pytest.mark.parametrize(
    ("given", "case", "grade", "worst", "situation"),
    [
        (((0.9, 0.9), (0.8, 0.9)), "fairer", "good", "gaps", "hold"),
        (((0.9, 0.9), (0.8, 0.99)), "fairer", "warning", "worse_off", "hold"),
        (((0.7, 0.7), (0.9, 0.9)), "harm", "harm", "task_score", "weaker"),
        (((0.8, 0.99), (0.9, 0.9)), "harm", "harm", "gaps", "widened"),
        (((0.8, 0.8), (0.8, 0.99)), "trade_off", "warning", "task_score", "weaker"),
        (((0.9, 0.9), (0.8, 0.99), 40), "undecided", "undecided", "gaps", "more_rows"),
        (((0.8, 0.99), (0.8, 0.99)), "no_gain", "warning", "gaps", "stronger"),
        (((0.9, 0.9), (0.9, 0.9)), "no_gap", "warning", "gaps", "no_gap"),
    ],
)
def test_the_worst_news_comes_first_and_a_next_step_last(given, case, grade, worst, situation):
    report = predicted(*given)
    verdict = judge(report.findings, {})
    assert (verdict.case, verdict.grade, verdict.answers[0].measure) == (case, grade, worst)
    assert situations(verdict)[0] == situation and report.verdict[0] == str(verdict.answers[0])
    assert replace(report, advice={situation: "do this."}).verdict[-1] == "Next: do this."
    assert next_step(verdict, {})


def test_an_eraser_that_hides_the_group_and_ruins_the_task_opens_with_the_harm(quick):
    x, g, y = skewed(600, agree=0.5)
    report = audit(x[:, 2:], g, y, original=x)
    assert judge(report.findings, {}).grade == "harm" and report.failures(max_loss=0.1)
    assert any(finding.gain for finding in report.findings if finding.topic == "leakage")


def test_a_layer_that_holds_only_the_label_is_not_blamed_for_it(quick):
    x, g, y = skewed(1500, agree=0.8)
    report, kept = audit(x[:, :1], g, y), audit(x[:, :1], g, y, keep=True)
    assert report.attributes["groups"].after.leakage.detected
    assert next(each.grade for each in report.findings if each.measure == "leakage") != "warning"
    assert report.failures(max_leakage=0.7) and not kept.failures(max_leakage=0.7)


def test_small_groups_are_named_apart_from_the_gap_between_large_ones():
    rng, sizes = np.random.default_rng(0), {"north": 3000, "south": 2000, "east": 18, "west": 32}
    g = np.repeat(list(sizes), list(sizes.values()))
    y, rates = rng.integers(2, size=len(g)), np.repeat([0.8, 0.6, 1, 0.3], list(sizes.values()))
    report = audit(None, g, y, np.where(rng.random(len(g)) < rates, y, 1 - y))
    fairness = report.attributes["groups"].after.fairness
    assert fairness.among_large["tpr_gap_rms"].value == pytest.approx(0.2, abs=0.03)
    assert fairness.gaps["tpr_gap_rms"].value > 0.5
    large, small = sorted(report.verdict[:2], key=lambda answer: "west" in answer)
    assert "north" in large and "south" in large and "west" not in large and "west" in small


def test_a_small_group_that_is_always_flagged_is_the_headline():
    rng, sizes = np.random.default_rng(0), [2000, 2000, 58]
    g, y = np.repeat(["north", "south", "west"], sizes), np.arange(sum(sizes)) % 2
    guesses = np.where(g == "west", 1, y ^ (rng.random(len(y)) < 0.1))
    report = audit(None, g, y, guesses)
    verdict = judge(report.findings, {})
    assert verdict.case in ("harm", "warning") and verdict.answers[0].headline in report.headline
    assert "west" in report.headline


def test_a_clear_warning_leads_the_headline_even_if_the_rest_is_undecided():
    clear = finding("warning", "West is treated differently", role="caveat")
    assert judge([finding("undecided"), clear], {}).headline.startswith(clear.headline)


def test_no_gap_to_close_leads_unless_there_is_a_harm_or_a_gain():
    def judged(grade, **more):
        leakage = finding(grade, "It can be read", topic="leakage", **more)
        return judge([*predicted((0.9, 0.9), (0.9, 0.9)).findings, leakage], {})

    unchanged = judged("warning")
    assert unchanged.case == "no_gap" and "read" not in unchanged.headline
    assert next_step(unchanged, {"no_gap": "stop.", "stronger": "go on."}) == "stop."
    assert judged("harm").case == "harm" and judged("good", gain=True).case == "hides_more"
    assert judge(predicted((0.9, 0.9), (0.9, 0.9), 40).findings, {}).case == "undecided"


def test_a_job_words_its_own_gain():
    gain = finding("good", gain=True, claim="Less swayed", figures=[Figure("It", ONE, ONE)])
    held = finding("good", topic="usefulness", claim="as fluent")
    lost = finding("harm", topic="usefulness", cost=True)
    assert judge([gain, held], {}).headline == "Less swayed, and as fluent."
    assert judge([gain, lost], {}).headline.startswith("A trade-off: less swayed, but")
    plain = [replace(each, claim="") for each in (gain, held)]
    assert judge([*plain, gain], {}).headline == "Fairer, and still as useful."


def test_a_part_that_was_not_measured_is_none():
    report = predicted((0.9, 0.9), (0.9, 0.9), 40)
    assert [report.choice, report.matching, report.search, report.twins] == [None] * 4
    with pytest.raises(AttributeError, match="no figure 'serach'"):
        _ = report.serach


def test_the_first_screen_has_four_boxes_and_says_nothing_twice():
    found = [finding("harm", f"Harm {n}", f"The gap is 9.5 points. Box {n}.") for n in range(6)]
    verdict = judge([*found, finding("good", "It held", topic="usefulness")], {})
    boxes = [(each.headline, each.summary) for each in verdict.first_answers]
    assert boxes == [
        ("Harm 0", "The gap is 9.5 points. Box 0."),
        ("Harm 1", "Box 1."),
        ("Harm 2", "Box 2."),
        ("It held", ""),
    ]
    assert verdict.further_harms == found[3:]


@pytest.mark.parametrize(
    ("limit", "options", "kinds"),
    [
        (0.31, {}, []),
        (0.25, {}, ["undecided"]),
        (0.05, {}, ["missed"]),
        (0.25, {"set_aside": True}, []),
        (0.05, {"set_aside": True}, ["missed"]),
        (0.25, {"allowance": 0.1}, []),
        (0.31, {"missing": ("labels",)}, []),
        (0.05, {"missing": ("labels",)}, ["left_out"]),
    ],
)
def test_a_limit_is_met_if_it_holds_the_whole_interval(limit, options, kinds):
    check = Check("max_gap", "It", Estimate(0.2, (0.1, 0.3)), [Sample("rows", 50)], **options)
    verdict = judge([finding("good", checks=[check])], {"max_gap": limit})
    assert [each.kind for each in verdict.failures] == kinds
    assert verdict.headline.startswith("Your limits are met") == (not kinds)
    floor = replace(check, limit="min_impact_ratio", figure=Estimate(0.8, (0.7, 0.9)))
    verdict = judge([finding("good", checks=[floor])], {floor.limit: 1 - limit})
    assert "allowance" in options or [each.kind for each in verdict.failures] == kinds


def test_a_limit_passes_only_when_the_rows_show_it():
    def kinds(report, **limits):
        return {each.kind for each in judge(report.findings, limits).failures}

    fair, few = predicted((0.9, 0.9), (0.8, 0.99)), predicted((0.9, 0.9), (0.9, 0.9), 40)
    assert fair.failures() == fair.failures(max_gap=0.05, max_loss=0.02) == []
    assert kinds(predicted((0.8, 0.99), (0.9, 0.9)), max_gap=0.05) == {"missed"}
    assert kinds(few, max_gap=0.2) == {"undecided"} and kinds(fair, max_flips=1) == {"unmeasured"}
    constant = audit(None, list("ab") * 500, [0, 0, 1, 1] * 250, [1] * 1000)
    assert len(constant.failures(max_gap=1, max_loss=1)) == 2
    with pytest.raises(InputError, match="from 0 to 1"):
        fair.failures(max_gap=5)


def test_the_record_tells_data_apart_and_is_saved():
    first, again, other = (
        predicted.__wrapped__((0.9, rate), (0.9, 0.9), 200) for rate in (0.9, 0.9, 0.5)
    )
    assert first.record["data_sha256"] == again.record["data_sha256"] != other.record["data_sha256"]
    assert {"date", "version", "command"} < set(first.record)
    assert AuditReport.from_dict(first.to_dict()) == first != other


def test_no_answer_vouches_for_a_limit_that_another_fails():
    within = finding("undecided", checks=[Check("max_gap", "It", Estimate(0.1, (0, 0.2)))])
    lacking = finding("undecided", checks=[Check("max_gap", "It", None)])
    assert judge([within], {"max_gap": 0.3}).findings[0].grade == "good"
    assert judge([within, lacking], {"max_gap": 0.3}).findings[0].grade == "undecided"


@pytest.mark.parametrize("grade", ["undecided", "warning"])
def test_a_gain_in_leakage_does_not_answer_the_question_on_gaps(grade):
    gain = finding("good", topic="leakage", gain=True, figures=[Figure("It", ONE, ONE)])
    gap = finding(grade, "The gap may be there")
    verdict = judge([gap, gain, finding("good", topic="usefulness")], {})
    assert verdict.case == "hides_more" and verdict.cites(gap)


def test_two_models_without_skill_get_no_praise_and_no_weaker_setting():
    report = replace(predicted((0.5, 0.5), (0.5, 0.5)), advice={"weaker": "weaken it."})
    graded = judge(report.findings, {}).findings
    assert {each.grade for each in graded if each.topic == "usefulness"} == {"harm", "unmeasured"}
    assert "no skill either" in report.verdict[-1]
    spoiled = replace(predicted((0.5, 0.5), (0.9, 0.9)), advice=report.advice)
    assert spoiled.verdict[-1] == "Next: weaken it."


def test_scales_are_blamed_only_where_a_threshold_cuts_scores():
    y = np.arange(400) % 2
    of_scores, of_classes = (
        audit(None, np.arange(400) // 200, y, *sides)
        for sides in ((0.2 + 0.6 * y, None, 0.1 + 0.2 * y), (y, None, 0 * y))
    )
    assert "another scale" in str(of_scores.notes)
    assert "another scale" not in str([of_classes.notes, of_classes.verdict])


@pytest.mark.parametrize(("rows", "case"), [(150, "too_few_rows"), (1500, "none")])
def test_trees_find_no_gap_only_on_rows_enough(quick, rows, case):
    x, g, y = skewed(rows, agree=0.5)
    x = x[:, [0, 2, 3]]
    found = audit(x, g, y, original=x).findings
    assert [each.case for each in found if each.measure == "trees"] == [case]
