"""The commands agree with each other, and a reviewer can recompute what they report."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from farm_hf import AuditReport, FaRMEraser, compare

from ..erasure.test_keeping import skewed

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(cli, command, code=0):
    found, printed = cli(*command.split())
    assert found == code, printed
    return AuditReport.load(Path(command.split()[-1], "report.json"))


def assert_recomputed(report, table, folder, members):
    """`members` has a column of booleans for each group."""
    held = pd.DataFrame(json.loads(Path(f"{folder}-review/held_out.json").read_text()))
    rows = table.iloc[held.row].assign(selected=held.prediction.to_numpy() == "1")
    assert len(rows) == report.rows["audited"] < len(table)
    for found in report.by_group.itertuples():
        positives = rows[members[found.group][rows.index] & (rows.label == 1)]
        assert found.positives == len(positives)
        assert found.tpr == pytest.approx(np.average(positives.selected, weights=positives.weight))


def test_erase_compare_and_audit_give_the_same_findings(cli, quick):
    x, groups, labels = skewed(600)
    weights = 1 + np.arange(600) % 3
    table = pd.DataFrame({"v": list(x), "group": groups, "label": labels, "weight": weights})
    table.to_parquet("rows.parquet")
    data = "rows.parquet --vector v --protected group --label label --weight weight"
    erased = run(cli, f"erase {data} --keep label --method linear --strength 1 --output out")
    audited = run(cli, f"audit {data} --model out --output again")
    eraser = {"linear": FaRMEraser("linear", random_state=0)}
    compared = compare(eraser, x, {"group": groups}, labels, keep=True, sample_weight=weights)
    measured = [finding for finding in audited.findings if finding.measure != "omissions"]
    assert erased.findings == measured == compared.reports["linear"].findings

    found = erased.attributes["group"].after
    shown = compared.table.set_index("method").worst_probe["linear"]
    assert shown == found.within_labels.balanced_accuracy < found.leakage.balanced_accuracy
    assert_recomputed(erased, table, "out", pd.get_dummies(table.group.astype(str)))


@pytest.mark.parametrize("command", ["erase --method linear --keep label", "train --epochs 1"])
def test_groups_that_overlap_and_weights(cli, sentences, encoder_dir, command):
    members = pd.DataFrame({"woman": sentences.gender == "f", "old": sentences.age > 50})
    table = sentences.assign(
        identity=[";".join(members.columns[row]) for row in members.to_numpy()],
        weight=sentences.age / 40,
    )
    table.to_csv("rows.csv", index=False)
    data = "rows.csv --text text --label label --protected identity --weight weight"
    report = run(cli, f"{command} {data} --model {encoder_dir} --output out")
    assert set(report.by_group.group) == {"woman", "old", "(none)"}
    assert_recomputed(report, table, "out", members.assign(**{"(none)": ~members.any(axis=1)}))


def test_the_new_limits_set_the_exit_code(cli):
    rows = np.arange(4000)
    group, label = np.where(rows < 3, "stray", np.where(rows % 2, "f", "m")), rows // 2 % 2
    hired = label | ((group == "m") & (rows // 4 % 5 == 0))  # 50% of f, and 60% of m
    pd.DataFrame({"group": group, "label": label, "hired": hired}).to_csv("rows.csv")
    command = "audit rows.csv --protected group --label label --prediction hired --overwrite"
    for limits, code in (
        ("--min-impact-ratio 0.75", 1),
        ("--min-impact-ratio 0.75 --max-fpr-gap 0.25 --min-group 10", 0),
        ("--min-impact-ratio 0.9 --min-group 10", 1),
        ("--max-fpr-gap 0.1 --min-group 10", 1),
    ):
        report = run(cli, f"{command} {limits} --output out", code)
        assert report.headline.startswith("Your limits are met") == (code == 0)


@pytest.mark.parametrize(
    ("flags", "rate"),
    [
        (["--positive", "hire,interview"], 0.5),
        (["--positive", "hire", "--positive", "interview"], 0.5),
        (["--positive", "hire,interview", "--positive", "wait, then ask"], 0.75),
    ],
)
def test_every_positive_class_that_is_named_counts(cli, flags, rate):
    answers = ["hire", "interview", "wait, then ask", "reject"] * 100
    pd.DataFrame({"group": ["f"] * 200 + ["m"] * 200, "answer": answers}).to_csv("rows.csv")
    columns = "--protected", "group", "--prediction", "answer"
    status, printed = cli("audit", "rows.csv", *columns, *flags, "--output", "out")
    assert status == 0, printed
    assert AuditReport.load("out/report.json").by_group.selection_rate.tolist() == [rate, rate]


def test_predictions_are_judged_on_the_test_file_alone(cli, tmp_path):
    rng = np.random.default_rng(0)
    for name, rows, errors in (("data", 8_000, 0), ("test", 1_000, 0.3)):
        groups, labels = rng.integers(2, size=(2, rows))
        predictions = labels ^ (groups & (rng.random(rows) < errors))
        frame = pd.DataFrame({"g": groups, "y": labels, "p": predictions})
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    files = tmp_path / "data.csv", "--test", tmp_path / "test.csv", "--output", tmp_path / "out"
    columns = "--protected", "g", "--label", "y", "--prediction", "p"
    assert cli("audit", *files, *columns, "--max-gap", 0.1)[0] == 1
    rates = AuditReport.load(tmp_path / "out/report.json").by_group.tpr
    assert rates.tolist() == pytest.approx([1, 0.7], abs=0.06)
