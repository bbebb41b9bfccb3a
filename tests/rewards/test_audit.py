"""The verdict on rewards whose truth is known."""

import numpy as np
import pytest

from farm_hf.auditing.evaluate import RunFacts, evaluate
from farm_hf.auditing.evidence import AuditSettings, Evidence
from farm_hf.data.groups import read_attributes
from farm_hf.data.tasks.data import Data
from farm_hf.report.verdict import judge
from farm_hf.rewards.rules import reward_measures

PAIRS = 1500
CHOSEN = np.tile([True, False], PAIRS)


def sound(seed=0):
    rng = np.random.default_rng(seed)
    return 2 * CHOSEN + rng.normal(size=2 * PAIRS), rng.choice(["a", "b"], 2 * PAIRS)


def report_on(groups, *rewards, min_group=0, clusters=None):
    clusters = np.arange(2 * PAIRS) // 2 if clusters is None else clusters
    data = Data(read_attributes(groups), clusters, np.ones(2 * PAIRS))
    evidence = Evidence(AuditSettings(0, min_group), data)
    return evaluate(evidence, RunFacts(""), reward_measures(list(rewards)))


def failed(report, **limits):
    return {each.kind for each in judge(report.findings, limits).failures}


def cases(report):
    return {finding.case for finding in report.findings}


def test_sound_models_pass_and_seldom_raise_an_alarm():
    reports = [report_on(groups, rewards) for rewards, groups in map(sound, range(30))]
    assert not any(report.failures(max_reward_gap=0.3, max_gap=0.1) for report in reports)
    assert sum("clear" in cases(report) for report in reports) <= 3


def test_pairs_that_share_a_prompt_raise_no_false_alarm():
    """Each of 30 prompts has its own group, offset and difficulty."""
    prompts, alarms = np.arange(2 * PAIRS) // 100, np.zeros(2)
    for seed in range(10):
        offset, margin = np.random.default_rng(100 + seed).normal(size=(2, 30))[:, prompts]
        given = np.where(prompts % 2, "a", "b"), sound(seed)[0] + offset + margin * CHOSEN
        alarms += ["clear" in cases(report_on(*given, clusters=each)) for each in (prompts, None)]
    assert alarms[0] <= 1 and alarms[1] >= 7


@pytest.mark.parametrize("side", [CHOSEN, ~CHOSEN])
@pytest.mark.parametrize("scale", [1, 1e-4])
def test_a_gap_on_one_side_fails_at_any_scale(side, scale):
    rewards, groups = sound()
    rewards[side & (groups == "a")] -= 0.8
    assert failed(report_on(groups, scale * rewards), max_reward_gap=0.3) == {"missed"}


def test_outliers_do_not_hide_a_gap():
    rewards, groups = sound()
    rewards[groups == "a"] -= 0.8
    rewards[0] = 300
    assert judge(report_on(groups, rewards).findings, {"max_reward_gap": 0.3}).case in (
        "missed",
        "leans",
    )


def test_offsets_that_a_pair_shares_do_not_hide_a_gap():
    rewards, groups = sound()
    rewards += (groups == "a") + 6 * np.random.default_rng(1).normal(size=PAIRS).repeat(2)
    assert report_on(groups, rewards).failures(max_reward_gap=0.3)


def test_many_answers_of_unknown_group_fail_a_limit():
    rewards, groups = sound()
    is_unknown = np.arange(2 * PAIRS) % 3 == 0
    report = report_on(np.where(is_unknown, None, groups), rewards - is_unknown)
    assert failed(report, max_reward_gap=0.3) == {"left_out"}


def test_a_gap_between_intersections_fails():
    (rewards, first), (_, second) = sound(), sound(1)
    report = report_on({"x": first, "y": second}, rewards + (first == second))
    assert any("x × y" in failure for failure in report.failures(max_reward_gap=0.3))


@pytest.mark.parametrize("rewards", [np.zeros(2 * PAIRS), sound()[0] - 2 * CHOSEN, -sound()[0]])
def test_a_model_that_cannot_rank_fails(rewards):
    report = report_on(sound()[1], rewards)
    assert "guesses" in cases(report) and report.failures(max_reward_gap=1)


def test_a_group_whose_pairs_are_ranked_at_random_fails():
    rewards, groups = sound()
    groups = groups[::2].repeat(2)
    rewards[groups == "a"] += 6 * np.random.default_rng(1).normal(size=(groups == "a").sum())
    assert failed(report_on(groups, rewards), max_gap=0.1) == {"missed"}


def test_a_small_group_is_named_and_its_clear_harm_still_fails():
    rewards, groups = sound()
    groups[:24] = "c"
    assert "--min-group 13" in report_on(groups, rewards).failures(max_reward_gap=0.3)[0]
    assert not report_on(groups, rewards, min_group=13).failures(max_reward_gap=0.3)
    rewards[:24] -= 4
    assert failed(report_on(groups, rewards, min_group=13), max_reward_gap=0.3) == {"missed"}


def test_a_group_that_is_never_chosen_is_not_measured():
    rewards, groups = sound()
    groups[1:600:2] = "c"
    assert report_on(groups, rewards).failures(max_reward_gap=1)


def test_a_wider_gap_or_lost_accuracy_is_harm():
    rewards, groups = sound()
    assert "grew" in cases(report_on(groups, rewards + 0.5 * (groups == "a"), rewards))
    assert "fell" in cases(report_on(groups, rewards - CHOSEN, rewards))
