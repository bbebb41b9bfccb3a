from dataclasses import replace

import numpy as np
import pytest

from farm_hf import AuditReport, InputError, audit
from farm_hf.report.next_step import Subject

from ..erasure.test_keeping import skewed


def predicted(after, before, rows=6000, **subject):
    """A report on predictions with these true positive rates for the groups a and b."""
    rng = np.random.default_rng(0)
    g, y, drawn = np.arange(rows) % 2, rng.integers(2, size=rows), rng.random(rows)
    sides = [np.where(drawn < np.array(rates)[g], y, 1 - y) for rates in (after, before)]
    report = audit(None, {"team": np.array(["a", "b"])[g]}, y, sides[0], None, sides[1])
    return replace(report, subject=Subject(**{"kind": "eraser"} | subject))


@pytest.mark.parametrize(
    ("report", "grade", "opening", "step"),
    [
        (lambda: predicted((0.9, 0.9), (0.8, 0.9)), "good", "The gap between", "--max-gap"),
        (
            lambda: predicted((0.9, 0.9), (0.8, 0.99)),
            "warning",
            "Some rates got worse for b",
            "--max-gap",
        ),
        (
            lambda: predicted((0.7, 0.7), (0.9, 0.9), label="job"),
            "harm",
            "Usefulness fell by 22%",
            "--keep job",
        ),
        (
            lambda: predicted((0.8, 0.99), (0.9, 0.9), kept=True),
            "harm",
            "The gap between the groups of team grew",
            "--strength auto",
        ),
        (
            lambda: predicted((0.8, 0.8), (0.8, 0.99), kept=True, gentler=None),
            "warning",
            "Usefulness fell",
            "farm-hf train",
        ),
        (
            lambda: predicted((0.9, 0.9), (0.8, 0.99), rows=40),
            "undecided",
            "There are too few rows",
            "more rows",
        ),
        (
            lambda: predicted((0.8, 0.99), (0.8, 0.99), kind="trained"),
            "warning",
            "The gap between the groups of team did not",
            "--lambda",
        ),
    ],
)
def test_the_worst_news_comes_first_and_a_next_step_last(report, grade, opening, step):
    report = report()
    assert report._judged.grade == grade and report.verdict[0].startswith(opening)
    assert report.verdict[-1].startswith("Next:") and step in report.verdict[-1]


@pytest.mark.slow
def test_an_eraser_that_hides_the_group_and_ruins_the_task_opens_with_the_harm():
    x, g, y = skewed(1500, agree=0.5)
    report = audit(x[:, 2:], g, y, original=x)
    assert report.headline.startswith("Do not use") and report.failures(max_loss=0.1)
    assert any(finding.gain for finding in report.findings if finding.topic == "leakage")
    assert "shuffled groups reach" in " ".join(report.verdict)


@pytest.mark.slow
def test_a_layer_that_holds_only_the_label_is_not_blamed_for_it():
    x, g, y = skewed(1500)
    report = audit(x[:, :1], g, y)
    assert report.attributes["groups"].after.leakage.detected
    assert "no more of groups than the label does" in str(report) and "reveal" not in str(report)
    assert report.failures(max_leakage=0.7)
    report.setup["keep"] = "job"  # the setup is only shown
    assert report.failures(max_leakage=0.7)
    kept, by_setup = audit(x[:, :1], g, y, keep=True), audit(x[:, :1], g, y, setup={"keep": "job"})
    assert kept.findings == by_setup.findings and not kept.failures(max_leakage=0.8)


def test_small_groups_are_named_apart_from_the_gap_between_large_ones():
    rng, sizes = np.random.default_rng(0), {"north": 3000, "south": 2000, "east": 18, "west": 32}
    g = np.repeat(list(sizes), list(sizes.values()))
    y, rates = rng.integers(2, size=len(g)), np.repeat([0.8, 0.6, 1, 0.3], list(sizes.values()))
    report = audit(None, g, y, np.where(rng.random(len(g)) < rates, y, 1 - y))
    fairness = report.attributes["groups"].after.fairness
    assert (
        fairness.among_large["tpr_gap_rms"].value == pytest.approx(0.2, abs=0.03)
        and fairness.gaps["tpr_gap_rms"].value > 0.5
    )
    large, small = report.verdict[:2]
    assert "for north" in large and "for south" in large and "west" not in large
    assert small.startswith("The small group west") and "few rows of east" in small


def test_a_limit_passes_only_when_the_rows_show_it():
    fair, few = predicted((0.9, 0.9), (0.8, 0.99)), predicted((0.9, 0.9), (0.9, 0.9), rows=40)
    assert fair.failures() == fair.failures(max_gap=0.05, max_loss=0.02) == []
    assert "which is above max_gap" in predicted((0.8, 0.99), (0.9, 0.9)).failures(max_gap=0.05)[0]
    assert "cannot show" in few.failures(max_gap=0.2)[0]
    assert "not measured" in fair.failures(max_flips=1)[0]
    constant = audit(None, list("ab") * 500, [0, 0, 1, 1] * 250, [1] * 1000)
    assert len(constant.failures(max_gap=1, max_loss=1)) == 2
    with pytest.raises(InputError, match="from 0 to 1"):
        fair.failures(max_gap=5)


def test_the_record_tells_data_apart_and_is_saved():
    first, again, other = (predicted((0.9, rate), (0.9, 0.9), rows=200) for rate in (0.9, 0.9, 0.5))
    assert first.record["data_sha256"] == again.record["data_sha256"] != other.record["data_sha256"]
    assert {"date", "version", "command"} < set(first.record) and AuditReport.from_dict(
        first.to_dict()
    ) == first
