"""Models that a gate must stop, and sound ones that it must let through."""

import re
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import gate
from farm_hf import InputError, audit, audit_search
from farm_hf.report.verdict import judge

ROWS = 6_000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def coins(rng, count, rows=ROWS):
    return rng.integers(2, size=(count, rows))


def with_errors(rng, labels, rate):
    return np.where(rng.random(len(labels)) < rate, 1 - labels, labels)


def failed(report, **limits):
    """The failures as one text. The headline under these limits must agree that there are some."""
    failures = report.failures(**limits)
    assert failures and "Do not" in replace(report, limits=limits).headline
    return " ".join(failures)


def cases(report, measure):
    return [finding.case for finding in report.findings if finding.measure == measure]


def kinds(report, **limits):
    return {failure.kind for failure in judge(report.findings, limits).failures}


def test_losing_a_rare_class_is_harm(rng):
    groups, labels = rng.integers(2, size=ROWS), (rng.random(ROWS) < 0.015).astype(int)
    old = labels * (rng.random(ROWS) < 0.75)
    for new in (np.zeros(ROWS, int), (np.arange(ROWS) < 3) * (1 - labels)):
        report = audit(None, groups, labels, new, original_predictions=old)
        assert report.headline.startswith("Do not use")
        assert failed(report, max_gap=0.1) and "class 1" in failed(report, max_loss=0.05)


@pytest.mark.parametrize("errors", [0.5, 1])
def test_a_model_without_skill_has_no_fairness(rng, errors):
    groups, labels = coins(rng, 2)
    report = audit(None, groups, labels, with_errors(rng, labels, errors))
    assert cases(report, "skill") == ["none"] and judge(report.findings, {}).grade == "harm"
    for limit in ({"max_gap": 0.2}, {"max_fpr_gap": 0.2}, {"min_impact_ratio": 0.5}):
        assert "does not do the task" in failed(report, **limit)


def test_a_gap_between_intersections(rng):
    g, a, labels = coins(rng, 3)
    predictions = with_errors(rng, labels, np.where(g ^ a, 0.4, 0.02))
    report = audit(None, {"g": g, "a": a}, labels, predictions)
    assert "g × a" in report.headline and "(g × a)" in failed(report, max_gap=0.1)


def test_a_small_group_that_is_ruined_fails_even_if_set_aside(rng):
    groups, labels = coins(rng, 2)
    groups[:90], labels[:90] = 2, 1
    new = np.where(groups == 2, 0, labels)
    for min_group in (0, 200):
        report = audit(None, groups, labels, new, None, labels, min_group=min_group)
        assert report.headline.startswith("Do not use") and failed(report, max_gap=0.2)
        assert "from 100% to 0%" in str(report)


@pytest.mark.parametrize("stray", ["group", "class"])
def test_stray_rows_are_named_and_can_be_set_aside(rng, stray):
    groups, labels = coins(rng, 2)
    (groups if stray == "group" else labels)[:3] = 2
    groups[:3] = groups[:3] if stray == "group" else [0, 1, 0]
    text = failed(audit(None, groups, labels, labels), max_gap=0.05)
    assert f"{stray} 2" in text and "--min-group" in text and re.search(r"about \d+ more", text)
    assert not audit(None, groups, labels, labels, min_group=10).failures(max_gap=0.05)


def test_the_rows_that_are_asked_for_are_about_enough():
    def report(rows):
        groups, labels = np.arange(rows) % 2, np.arange(rows) // 2 % 2
        return audit(None, groups, labels, labels ^ (np.arange(rows) // 4 % 10 == 0))

    asked = re.search(r"are 50 .*? about (\d+) more", failed(report(200), max_gap=0.06))
    enough = 40 * round((50 + int(asked[1])) / 10)
    assert not report(enough // 160 * 200 + 40).failures(max_gap=0.06)
    assert report(enough // 80 * 60).failures(max_gap=0.06)


@pytest.mark.parametrize(
    ("labels", "predictions"), [(["ok", "abusive"], ["not abusive", "abusive"]), ([-1, 1], [0, 1])]
)
def test_other_names_for_the_classes_are_an_error(labels, predictions):
    with pytest.raises(InputError, match=f"'{predictions[0]}'.*'{labels[0]}'"):
        audit(None, list("aabb") * 50, labels * 100, predictions * 100)


@pytest.mark.slow
@pytest.mark.parametrize("where", ["group", "intersection", "label"])
def test_a_leak_that_the_verdict_finds_fails_the_gate(rng, only, where):
    only("leakage", probes=["linear", "quadratic"])
    x, (g, a) = rng.normal(size=(1500, 3)), coins(rng, 2, 1500)
    if where == "group":
        g[:27] = 2
        x[:27, 0] += 12
        report, named = audit(x, g), "the group 2"
    elif where == "intersection":
        x[:, 0] += 6 * (g ^ a)
        report, named = audit(x, {"g": g, "a": a}), "g × a"
    else:
        labels = rng.random(1500) < 0.1
        x[:, 0] += 8 * g * labels
        report, named = audit(x, g, labels, keep=True), "label 1"
    missed = [each for each in report.failures(max_leakage=0.6) if "which is above" in each]
    assert any(named in each for each in missed)


@pytest.mark.slow
def test_leakage_that_grew_or_hardly_fell_is_in_the_headline(rng, only):
    only("leakage", probes=["linear"])
    noise, (g, a) = rng.normal(size=(900, 3)), coins(rng, 2, 900)
    first = np.eye(3)[0]
    moved = audit(noise + 8 * a[:, None] * first, {"g": g, "a": a}, original=noise + 8 * g[:, None])
    assert "The leakage of 'a' grew" in moved.headline

    groups = rng.integers(4, size=1500)
    noise, centres = rng.normal(size=(1500, 4)), np.eye(4)[groups]
    slight = audit(noise + 3.2 * centres, groups, original=noise + 6 * centres)
    assert "almost as well" in slight.headline and "Less revealing" not in slight.headline


def test_rates_are_those_of_the_positive_class(rng):
    groups, labels = coins(rng, 2)
    flagged = labels | (groups & (rng.random(ROWS) < 0.6))
    report = audit(None, groups, labels, flagged)
    assert re.search(r"false positive rate is (59|60|61)% for 1 and 0% for 0", str(report))
    assert "false positive rate" in failed(report, max_fpr_gap=0.3)

    selected = np.r_[np.arange(1000) < 36, np.arange(1000) < 90]
    report = audit(None, np.repeat(["women", "men"], 1000), predictions=selected)
    assert "a gap of 5.4 points" in str(report) and "a ratio of 0.40" in str(report)
    assert "women to men" in failed(report, min_impact_ratio=0.8)


def test_a_gap_that_shrank_by_levelling_down_names_who_got_worse(rng):
    groups, labels = rng.choice(list("abc"), ROWS), rng.integers(2, size=ROWS)
    drawn = rng.random(ROWS)
    old, new = (labels | (drawn < rate) for rate in (np.where(groups == "c", 0.25, 0.05), 0.25))
    report = audit(None, groups, labels, new, original_predictions=old)
    assert re.search("worse for (a and b|b and a) ", str(report))
    assert report.by_group.worse_off.tolist() == [True, True, False]


@pytest.mark.slow
def test_a_gain_that_only_a_linear_model_has_is_said_to_be_so(rng, only):
    """The erased vectors keep the group in the sign of a product."""
    only("gaps", "task_score", "trees")
    labels = rng.integers(2, size=3000)
    groups, sign = with_errors(rng, labels, 0.2), rng.choice([-1, 1], 3000)
    signal, told = rng.normal(size=3000) + 1.5 * labels, 2 * groups - 1
    original, erased = np.c_[signal, told, sign], np.c_[signal, told * sign, sign]
    report = audit(erased, groups, labels, original=original)
    assert "only for a linear model" in report.headline
    assert "boosted trees" in failed(report, max_gap=0.15)


def test_an_original_on_another_scale_passes_no_limit_on_loss(rng):
    groups, labels = coins(rng, 2)
    new, old = 0.1 + 0.7 * with_errors(rng, labels, 0.1), 10.5 + 70 * labels
    report = audit(None, groups, labels, new, None, old, threshold=0.5)
    assert "always gives the same answer" in failed(report, max_loss=0.02)


def test_a_class_that_is_never_found_has_no_gap_to_its_credit(rng):
    labels = rng.integers(3, size=ROWS)
    report = audit(None, rng.integers(2, size=ROWS), labels, labels.clip(max=1))
    assert "never finds class 2" in report.headline and "class 2" in failed(report, max_gap=0.1)


def test_a_rate_without_rows_fails_unless_it_is_set_aside(rng):
    groups, labels = rng.choice(list("abc"), ROWS), rng.integers(2, size=ROWS)
    labels[groups == "c"] = 0
    assert "class 1 in group c" in failed(audit(None, groups, labels, labels), max_gap=0.1)
    assert not audit(None, groups, labels, labels, min_group=1).failures(max_gap=0.1)


def test_intersections_of_110_groups_are_audited(rng, only):
    only("gaps")
    first, second, labels = (rng.integers(count, size=22_000) for count in (11, 10, 2))
    predictions = with_errors(rng, labels, 0.4 * ((first + second) % 2))
    report = audit(None, {"a": first, "b": second}, labels, predictions)
    assert len(report.intersections["a × b"].groups) == 110
    assert "missed" in kinds(report, max_gap=0.1)


@pytest.mark.parametrize("harmed", [(78, 80), (18, 19), (41, 43)])
def test_a_narrow_band_of_a_quantity_is_checked(rng, harmed):
    ages, labels = rng.integers(18, 81, ROWS), rng.integers(2, size=ROWS)
    is_harmed = (ages >= harmed[0]) & (ages <= harmed[1])
    report = audit(None, {"age": ages}, labels, labels ^ is_harmed, continuous=True)
    assert cases(report, "finer_groups") == ["hidden"] and len(report.by_group) == 4
    assert kinds(report, max_gap=0.3) == kinds(report, max_fpr_gap=0.3) == {"missed"}
    refused = audit(None, {"age": ages}, predictions=labels * ~is_harmed, continuous=True)
    assert "twentieths" in failed(refused, min_impact_ratio=0.65)


def test_rows_in_two_groups_at_once_are_checked(rng):
    inside, labels = rng.random((ROWS, 3)) < 0.18, rng.integers(2, size=ROWS)
    groups = {"identity": [np.array(["a", "b", "c"])[row].tolist() for row in inside]}
    errors = np.where(inside[:, 0] & inside[:, 1], 0.3, 0.05)
    report = audit(None, groups, labels, with_errors(rng, labels, errors))
    assert "a + b" in failed(report, max_gap=0.15)
    sound = audit(None, groups, labels, with_errors(rng, labels, 0.05))
    assert not cases(sound, "finer_groups") and not sound.failures(max_gap=0.1)


def test_rare_classes_that_are_lost_or_halved_are_named(rng):
    from sklearn.metrics import f1_score

    labels = np.r_[np.repeat([0, 1], 5), np.repeat(np.arange(2, 30), 100)]
    new = np.where(np.arange(len(labels)) < 8, 29, labels)
    new[10:20] = 29  # a surer, but small, loss in a common class
    report = audit(None, np.arange(len(labels)) % 2, labels, new, None, labels)
    assert cases(report, "recall") == ["halved", "macro_f1"]
    assert "class 0 and 1." in report.headline and failed(report, max_loss=0.05)
    assert report.usefulness.macro_f1_after == pytest.approx(f1_score(labels, new, average="macro"))
    assert report.usefulness.macro_f1_before == 1


def test_a_figure_beyond_its_limit_is_not_put_down_to_too_few_rows():
    groups, labels, place = np.arange(800) % 2, np.arange(800) // 2 % 2, np.arange(800) // 4
    report = audit(None, groups, labels, labels ^ (place < 30 + 24 * groups))
    gated = replace(report, limits={"max_gap": 0.08})
    assert gated.headline.startswith("As measured it misses") and "as missed" in gated.verdict[-1]


def test_a_rate_is_set_against_the_same_rate_of_the_original():
    groups, labels, place = np.arange(4000) % 2, np.arange(4000) // 2 % 2, np.arange(4000) // 4
    new, old = (
        labels ^ (place < groups * np.where(labels, *wrong)) for wrong in ((190, 0), (120, 220))
    )
    text = str(audit(None, groups, labels, new, None, old))
    assert "against 12.0 before. The widest gap before was 22.0, in the false positive" in text


def test_one_budget_decides_the_headline_and_the_gate(rng):
    groups, labels = coins(rng, 2)
    report = audit(None, groups, labels, with_errors(rng, labels, 0.04), None, labels)
    assert report.headline.startswith("Do not use") and failed(report, max_loss=0.02)
    assert not report.failures(max_loss=0.1)
    assert replace(report, limits={"max_loss": 0.1}).headline.startswith("Your limits are met")


@pytest.mark.slow
def test_equal_rows_of_a_table_are_not_one_source(rng, only):
    only("leakage", probes=["linear"])
    report = audit(rng.integers(3, size=(3000, 3)).astype(float), rng.integers(2, size=3000))
    assert report.attributes["groups"].after.leakage.noise_floor < 0.56
    assert report.headline.startswith("Nothing was found")


def test_a_search_that_ranks_nothing_or_has_one_query(rng):
    documents, groups = rng.normal(size=(200, 8)), np.arange(200) % 2
    queries, relevant = documents[:40], np.eye(40, 200)
    zeros = audit_search(0 * queries, 0 * documents, groups, relevant, (queries, documents))
    assert zeros.headline.startswith("Do not use") and failed(zeros, max_loss=0.1)
    one = audit_search(queries[:1], documents, groups, relevant[:1], (queries[:1], documents))
    assert "too few queries" in str(one) and failed(one, max_loss=0.1)


@pytest.mark.slow
def test_packed_bits(rng, only):
    only("leakage", probes=["linear"])
    bits, groups = rng.integers(2, size=(600, 32)), rng.integers(2, size=600)
    bits[:, 7] = groups
    packed = np.packbits(bits, axis=1)
    unread = audit(packed, groups)
    assert "--packed-bits" in str(unread) and kinds(unread, max_leakage=1) == {"left_out"}
    assert not audit(packed, groups, allow_missing="bits").failures(max_leakage=1)
    signed = (packed.astype(int) - 128).astype(np.int8)  # as sentence-transformers writes them
    found = audit(signed, groups, packed_bits=True).attributes["groups"].after.leakage
    assert found.balanced_accuracy == 1


def test_the_page_renders_commands_and_has_no_negative_zero(rng, tmp_path):
    groups, labels = coins(rng, 2)
    new = np.r_[1 - labels[:1], labels[1:]]
    audit(None, groups, labels, new, None, labels).save_html(tmp_path / "paired.html")
    audit(None, groups, labels, new).save_html(tmp_path / "alone.html")
    page = "".join(path.read_text() for path in tmp_path.glob("*.html"))
    assert "<code>--max-gap</code>" in page and "&lt;code" not in page
    assert not re.search(r"-0(\.0+)?%", page)


@pytest.mark.parametrize("name", list(gate.BROKEN_DECISIONS))
def test_the_benchmarks_models_fail_for_their_fault_and_not_for_want_of_rows(only, name):
    only("skill", "gaps", "finer_groups", "task_score", "recall", "false_positives", "impact")
    make, ample = gate.BROKEN_DECISIONS[name], gate.Setting(cell_rows=300, limit=0.2, excess=0.1)
    ample = replace(ample, cell_rows=100) if "110" in name else ample
    broken = gate.trial(make, 0, ample)
    assert not broken["passed"] and not broken["contradicts"]
    if name != "no skill":
        sound = gate.trial(make, 0, replace(ample, excess=-0.2))
        assert sound["passed"] and not sound["contradicts"]


@pytest.mark.parametrize(("other", "passes"), [(0, True), (-1, True), (2, False)])
def test_1_is_the_positive_class_only_beside_0_or_less(rng, other, passes):
    groups = rng.integers(2, size=ROWS)
    answers = np.where(rng.random(ROWS) < np.where(groups, 0.93, 0.85), 1, other)
    assert (not audit(None, groups, None, answers).failures(min_impact_ratio=0.8)) == passes
