"""Templates fail only when they run, so this reads every branch of them."""

import re
from pathlib import Path

import pytest
from jinja2 import meta, nodes

import farm_hf
from farm_hf.auditing.estimates import Sample
from farm_hf.auditing.statistics.rows_needed import missing_rows
from farm_hf.report.grading import _Draft
from farm_hf.report.wording import _environment

PACKAGE = Path(farm_hf.__file__).parent
WORDS = [path for path in PACKAGE.rglob("*.jinja") if len(path.suffixes) == 1]
SOURCE = "".join(path.read_text() for path in PACKAGE.rglob("*.py"))


def given_names(path):
    """The names that the code defines for a template, as in Words(path, {"name": value})."""
    tables = re.findall(rf'"{path.relative_to(PACKAGE)}",\s*(\{{.*?\}})', SOURCE, re.S)
    return {*_Draft().functions(), *re.findall(r'"(\w+)":', "".join(tables))}


@pytest.mark.parametrize("path", WORDS, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_a_template_uses_only_names_and_filters_that_exist(path):
    environment = _environment()
    tree = environment.parse(path.read_text())
    assert {each.name for each in tree.find_all(nodes.Filter)} <= set(environment.filters)
    if macros := {each.name for each in tree.find_all(nodes.Macro)}:
        stored = {each.name for each in tree.find_all(nodes.Name) if each.ctx == "store"}
        assert meta.find_undeclared_variables(tree) <= given_names(path) | macros | stored


def test_half_the_margin_takes_four_times_the_rows():
    small, large = Sample("small", 1000), Sample("large", 10**6)
    ((sample, more),) = missing_rows([large, small], margin=0.04, wanted=0.02)
    assert sample is small and more == pytest.approx(3000, rel=0.1)
    assert missing_rows([large], margin=0.5, wanted=0.01) is None
