"""Each file that `docs/extending.md` shows is added to the package, with its line in a table."""

import re
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from jinja2 import ChoiceLoader, DictLoader
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from farm_hf import AuditReport, FaRMEraser, InputError, audit
from farm_hf.auditing.measures import MEASURES
from farm_hf.report.wording import _environment

from .conftest import ROOT

FILES = dict(
    re.findall(
        r"```\w+\n\{?# src/(\S+)[^\n]*\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S
    )
)


@pytest.fixture
def added(tmp_path, monkeypatch):
    """Writes the manual's files whose path has a `part`, and lets the package find them."""
    monkeypatch.chdir(tmp_path)
    modules = {path: path.removesuffix(".py").replace("/", ".") for path in FILES if ".py" in path}

    def add(part):
        for name in (name for name in modules if part in name):
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(FILES[name])
            package = import_module(modules[name].rpartition(".")[0])
            monkeypatch.setattr(package, "__path__", [*package.__path__, str(path.parent)])
            module = import_module(modules[name])
        return module

    yield add
    for name in modules.values():
        sys.modules.pop(name, None)


def enter(module, monkeypatch):
    """Adds the manual's line for `module` to the table that it names, which is returned."""
    package, _, name = module.__name__.rpartition(".")
    line = rf'`"(\w+)": {name}\.(\w+)` in `(\w+)`'
    key, member, table = re.search(line, (ROOT / "docs/extending.md").read_text()).groups()
    table = getattr(import_module(package), table)
    monkeypatch.setitem(table, key, getattr(module, member))
    return table


def test_a_new_measure_reaches_the_verdict_a_limit_the_page_and_the_card(added, monkeypatch):
    """Both groups have the same error rates, but positives are rare in one."""
    rng, groups = np.random.default_rng(0), np.arange(8000) % 2
    labels = rng.random(8000) < np.where(groups, 0.5, 0.1)
    given = None, groups, labels, labels ^ (rng.random(8000) < 0.1)
    assert not audit(*given).failures(max_gap=0.1)
    added("precision")
    words = {"report/words/precision.jinja": FILES["farm_hf/report/words/precision.jinja"]}
    monkeypatch.setattr(
        _environment(), "loader", ChoiceLoader([_environment().loader, DictLoader(words)])
    )
    monkeypatch.setattr("farm_hf.auditing.evaluate.MEASURES", [*MEASURES, "precision"])
    report = audit(*given)
    assert report.headline.startswith("Precision differs") and "Precision" in report.verdict[0]
    assert report.failures(max_gap=0.1)[0].startswith("The gap in precision is 0.")
    assert not report.failures(max_gap=0.6)
    report.save_html("report.html")
    assert "Difference in precision" in Path("report.html").read_text()
    FaRMEraser("linear").fit(rng.normal(size=(40, 3)), groups[:40]).save_pretrained(
        "out", report=report
    )
    card = Path("out/README.md").read_text()
    assert "type: precision_difference" in card and "- Precision differs" in card


@pytest.mark.slow
def test_a_new_method_and_probe_reach_the_report_and_the_card(added, blobs, whole_cli, monkeypatch):
    enter(added("drop"), monkeypatch)
    enter(added("bayes"), monkeypatch)
    x, groups = blobs[0][:400], blobs[1][:400]
    pd.DataFrame(x).add_prefix("v").assign(group=groups).to_csv("data.csv", index=False)
    code, printed = whole_cli(
        "erase", "data.csv", "--protected", "group", "--method", "drop", "--output", "out"
    )
    assert code == 0, printed
    found = AuditReport.load("out/report.json").attributes["group"]
    before, after = (side.leakage.probes["naive_bayes"] for side in (found.before, found.after))
    assert after.balanced_accuracy < before.balanced_accuracy - 0.1
    assert not FaRMEraser.from_pretrained("out").transform(x)[:, 0].any()
    for name in ("report.html", "README.md"):
        text = Path("out", name).read_text()
        assert "naive bayes" in text and re.search(r"method\W.{0,30}drop", text)
    three = FaRMEraser("drop", method_options={"count": 3}).fit(x, groups)
    assert np.linalg.matrix_rank(three.matrix_) == 9


def test_a_new_task_is_audited(added, monkeypatch):
    tasks = enter(added("stars"), monkeypatch)
    tasks["classes"] = tasks.pop("classes")
    stars = np.array(["*", "**", "***", "****"] * 10)
    report = audit(None, list("ab") * 20, stars, np.roll(stars, 1))
    assert (
        report.usefulness.task_metric == "near_accuracy"
        and report.usefulness.task_after.value == 0.75
    )
    assert "near accuracy is 75.0%" in str(report)


@pytest.mark.slow
def test_scikit_learn_classifiers_run_beside_our_probes(blobs, tmp_path):
    x, groups, tree = blobs[0][:400], blobs[1][:400], DecisionTreeClassifier(max_depth=2)
    report = audit(x, groups, probes={"$tree$ <b>": tree, "svm": LinearSVC()})
    probes = report.attributes["groups"].after.leakage.probes
    assert min(probes[name].balanced_accuracy for name in ("$tree$ <b>", "svm", "linear")) > 0.95
    assert not hasattr(tree, "tree_")
    report.save_html(tmp_path / "report.html")
    assert "$tree$ &lt;b&gt;" in (tmp_path / "report.html").read_text()
    for bad, message in (
        ({"linear": tree}, "Rename"),
        ({"a": LinearSVC}, "object"),
        ([tree], "dict"),
    ):
        with pytest.raises(InputError, match=message):
            audit(x, groups, probes=bad)
