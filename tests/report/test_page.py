import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from farm_hf import audit
from farm_hf.auditing.estimates import Estimate
from farm_hf.hub.cards import CardKind, model_card
from farm_hf.report.findings import Check, Finding, LineChart
from farm_hf.report.page import Axis, page
from farm_hf.report.verdict import judge

ODD = '<b onclick="x()">$a$ & {{ b }}'


class Page(HTMLParser):
    """A report's page as its `tags` with their attributes, and its `text`."""

    def __init__(self, report):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page(report, judge(report.findings, report.limits)))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def named(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


@pytest.fixture(scope="module")
def report():
    """The new model errs more often in every group, and most in the one with the odd name."""
    rng = np.random.default_rng(0)
    team, site, y = rng.choice([ODD, "b"], 4000), rng.choice(["x", "y"], 4000), np.arange(4000) % 2
    after, before = (y ^ (rng.random(4000) < p) for p in (np.where(team == ODD, 0.4, 0.15), 0.05))
    return audit(None, {"team": team, "site": site}, y, after, None, before)


def test_users_text_stays_text_and_nothing_is_fetched(report):
    shown = Page(replace(report, notes=[ODD], setup={ODD: ODD}))
    assert ODD in shown.text and not shown.named("b") and not shown.named("script")
    links = [
        value for _, each in shown.tags for key, value in each.items() if key in ("src", "href")
    ]
    assert all(link.startswith("data:") for link in links)


def test_four_boxes_come_first_and_every_other_finding_is_folded(report):
    shown, verdict = Page(report), judge(report.findings, {})
    assert len([each for _, each in shown.tags if "answer" in each.get("class", "")]) == 4
    assert not any("open" in each for each in shown.named("details"))
    assert all(each.headline in shown.text for each in report.findings if not each.only_for_limits)
    assert shown.text.count(verdict.answers[0].headline) == 1
    assert str(report).count(verdict.answers[0].headline) == 1


def test_what_only_a_limit_asks_for_is_shown_with_that_limit_or_as_a_harm(report):
    found = next(each for each in report.findings if each.measure == "false_positives")
    assert found.headline not in Page(report).text
    assert found.headline not in Page(replace(report, limits={"max_loss": 1})).text
    assert found.headline in Page(replace(report, limits={"max_fpr_gap": 1})).text
    harms = [replace(found, grade="harm", headline=f"Harm {n}") for n in range(6)]
    assert "Harm 5" in Page(replace(report, findings=harms)).text


def test_the_dots_lie_where_the_rates_are(report):
    figures = judge(report.findings, {}).answers[0].picture
    panel = [each for each in figures if each.label == figures[0].label]
    rates = [side.value for each in panel for side in (each.before, each.after)]
    places = [float(each["cx"]) for each in Page(report).named("circle")][: len(rates)]
    assert np.corrcoef(rates, places)[0, 1] > 0.9999


def test_a_finding_that_misses_a_limit_has_no_tick(report):
    check = Check("max_gap", "It", Estimate(0.2, (0.1, 0.3)))
    mine = Finding("mine", "gap", "good", "Mine is fine", checks=[check], role="detail")
    report = replace(report, findings=[*report.findings, mine])
    assert "✓ Mine is fine" in Page(report).text
    assert "✗ Mine is fine" in Page(replace(report, limits={"max_gap": 0.05})).text


def test_curves_are_drawn_even_if_flat(report):
    curve = LineChart(
        "strength", "score", [(0, 0.5), (1, 0.5)], {"chosen": (1, 0.5)}, {"budget": 0.5}
    )
    mine = Finding("mine", "gap", "good", "It is flat", curves=[curve])
    shown = Page(replace(report, findings=[mine], history={"loss": [3.0, 1.0, 2.0]}))
    assert [len(each["points"].split()) for each in shown.named("polyline")] == [2, 3]


@pytest.mark.parametrize("values", [(0.7, 0.951), (-3, 1e4), (0.3, 0.3), (0, 0), (-2e-7, -1e-7)])
def test_an_axis_covers_its_values(values):
    axis = Axis.covering(values)
    assert 2 <= len(axis.ticks) <= 7 and all(0 <= axis.at(value, 0, 100) <= 100 for value in values)


def test_a_card_says_held_out_only_of_rows_that_are(report):
    def card(held_out):
        audited = replace(report, results=type(report.results)(report.results, held_out=held_out))
        kind = CardKind("model", "hub/templates/card.md.jinja")
        return model_card(kind, attributes=["team"], settings={}, report=audited)

    assert len(re.findall("held-out rows", card(True))) >= 2 and "held-out" not in card(False)


def test_single_rows_are_drawn_for_an_audit_but_never_saved(quick):
    x, groups = np.random.default_rng(0).normal(size=(90, 3)), np.arange(90) % 2
    report = audit(x, groups)
    plain = Page(type(report).from_dict(report.to_dict()))
    assert len(Page(report).named("circle")) - len(plain.named("circle")) == 30


def test_the_first_screen_says_what_was_audited_and_when(report):
    shown = Page(replace(report, setup={"model": "my/model", "data": "test.csv"}))
    first = shown.text.partition("Next:")[0]
    assert all(each in first for each in ("my/model", "test.csv", "4,000"))
    assert report.record["date"][:10] in first
