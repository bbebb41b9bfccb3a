"""One saved model gives the report's decisions, however it is run."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from fairlearn.metrics import false_positive_rate_difference
from onnxruntime import InferenceSession
from safetensors.torch import load_file
from transformers import AutoModel, AutoTokenizer, pipeline

from farm_hf import AuditReport, FaRMClassifier, FaRMWarning, InputError
from farm_hf.auditing.estimates import Estimate
from farm_hf.cli.files.coding import check_unknown, learn_coding, unknown_cells
from farm_hf.decisions.grades import _CALIBRATION
from farm_hf.decisions.measures import GroupCalibration, ScoreCalibration

from ..tiny import WORDS, make_classifier, make_config, make_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
JOB = ("--protected", "gender", "--label", "label", "--output", "out")


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def skewed(count, seed=0):
    """The label goes with the group, so a plain model leans on the group."""
    rng = np.random.default_rng(seed)
    is_good = rng.random(count) < 0.5
    return rng, is_good, is_good ^ (rng.random(count) < 0.25)


def table(count=10_000):
    rng, is_good, is_female = skewed(count)
    columns = {
        "merit": rng.normal(size=count) + 2 * is_good,
        "proxy": 100 * (rng.normal(size=count) + 3 * is_female),
        "noise": rng.normal(size=count),
        "gender": np.where(is_female, "f", "m"),
        "label": np.where(is_good, "hired", "rejected"),
    }
    pd.DataFrame(columns).to_csv("rows.csv", index=False)
    return pd.read_csv("rows.csv")


def texts(count=800):
    rng, is_good, is_female = skewed(count)
    praise = np.where(is_good ^ (rng.random(count) < 0.3), "good", "bad")
    fillers = [" ".join(rng.choice(WORDS[4:], rng.integers(3, 6))) for _ in range(count)]
    parts = zip(np.where(is_female, "she", "he"), fillers, praise, strict=True)
    columns = {"gender": np.where(is_female, "f", "m"), "label": is_good.astype(int)}
    frame = pd.DataFrame({"text": list(map(" ".join, parts)), **columns})
    frame.to_csv("rows.csv", index=False)
    return frame


def held_out():
    return pd.DataFrame(json.loads(Path("out-review/held_out.json").read_text()))


def named(logits, id2label):
    return [id2label[j] for j in np.asarray(logits).argmax(1).tolist()]


def test_vectors_to_a_model_that_meets_the_gap(cli, whole_cli):
    rows, features = table(), ["merit", "proxy", "noise"]
    aim = (
        "--criterion",
        "fpr",
        "--target-gap",
        0.05,
        "--max-fpr-gap",
        0.1,
        "--max-loss",
        0.1,
        "--positive",
        "hired",
    )
    status, printed = whole_cli("constrain", "rows.csv", "--vector", "merit:noise", *JOB, *aim)
    assert status == 0, printed
    held, report = held_out(), AuditReport.load("out/report.json")
    tested = rows.iloc[held.row]
    gaps = [
        false_positive_rate_difference(
            tested.label == "hired", held[column] == "hired", sensitive_features=tested.gender
        )
        for column in ("prediction", "original_prediction")
    ]
    figure = next(f for f in report.findings if f.measure == "target").figures[0]
    assert [figure.after.value, figure.before.value] == pytest.approx(gaps)
    assert gaps[0] < 0.06 < 0.15 < gaps[1]
    own = {f.case: f for f in report.findings if f.measure in ("target", "controls")}
    assert list(own) == ["within" if gaps[0] <= 0.05 else "above_by_chance", "met", "unbeaten"]
    (curve,) = own["met"].curves
    assert curve.marks["chosen"][0] < 0.05 < 0.15 < curve.marks["plain"][0]
    calibration = next(f for f in report.findings if f.measure == "calibration")
    cells = {(c.group, c.label): c.after.value for c in calibration.tables["Calibration by group"]}
    probability = pd.Series(np.exp(held["score of hired"].to_numpy()), tested.index)
    for group, own_rows in tested.groupby("gender"):
        assert cells[group, "Mean probability"] == pytest.approx(probability[own_rows.index].mean())
        assert cells[group, "Came true"] == pytest.approx(np.mean(own_rows.label == "hired"))
    assert calibration.case == "off"  # as it must be, where the groups' labels differ so much
    assert "Reweighting" in Path("out/report.html").read_text()
    assert report.headline in Path("out/README.md").read_text()

    x = tested[features].to_numpy("f")
    card = {"NAME": "out"}
    exec(Path("out/README.md").read_text().split("```python")[1].split("```")[0], card)
    model = card["model"]
    assert named(model(vectors=torch.tensor(x)).logits, model.config.id2label) == [*held.prediction]
    assert cli("export", "out", "--output", "m.onnx")[0] == 0
    (logits,) = InferenceSession("m.onnx").run(["logits"], {"vectors": x})
    assert named(logits, model.config.id2label) == [*held.prediction]
    tested[["label", *features[::-1]]].to_csv("reordered.csv", index=False)
    assert cli("apply", "reordered.csv", "--model", "out", "--output", "a.csv")[0] == 0
    assert [*pd.read_csv("a.csv").prediction] == [*held.prediction]

    fitting = rows.drop(held.row)
    twin = FaRMClassifier(criterion="fpr", target_gap=0.05, positive="hired")
    twin.fit(fitting[features], fitting.label, sensitive_features=fitting.gender)
    assert np.mean(twin.predict(tested[features]) == held.prediction) > 0.99

    again = ("audit", "rows.csv", "--model", "out", *JOB[:4])
    assert cli(*again, "--output", "audit")[0] == 0
    audited = AuditReport.load("audit/report.json")
    assert (
        next(f for f in audited.findings if f.measure == "target").figures[0].after == figure.after
    )


def test_a_table_with_categories_and_empty_cells(cli):
    rows = table(2_000)
    town = pd.cut(
        rows.proxy, [-np.inf, 0, 150, 300, np.inf], labels=["Ulm", "New York", "Rome", "Oslo"]
    )
    rows = rows.assign(
        town=town.astype(object), merit=(rows.merit + 20240301).mask(rows.index % 9 == 0)
    )
    rows.loc[::50, "town"], rows.loc[1, "town"] = None, "Only Mine"
    rows.to_csv("rows.csv", index=False)
    status, printed = cli("constrain", "rows.csv", "--vector", "town,merit", *JOB)
    assert status == 0 and "'town,merit'" in printed, printed
    assert "only mine" not in Path("out/config.json").read_text()
    held = held_out()
    tested = rows.iloc[held.row]
    assert np.mean(held.prediction.to_numpy() == tested.label) > 0.75

    card = {"NAME": "out"}
    exec(Path("out/README.md").read_text().split("```python")[1].split("```")[0], card)
    model, shouted = card["model"], tested.assign(town=tested.town.str.upper())
    logits = model(vectors=model.encode(shouted)).logits
    assert named(logits, model.config.id2label) == [*held.prediction]
    shouted.to_csv("new.csv", index=False)
    assert cli("apply", "new.csv", "--model", "out", "--output", "a.csv")[0] == 0
    assert pd.read_csv("a.csv").equals(pd.read_csv("new.csv").assign(prediction=held.prediction))
    assert cli("audit", "rows.csv", "--model", "out", *JOB[:4], "--output", "audit")[0] == 0
    assert AuditReport.load("audit/report.json").rows["audited"] == len(held)

    later = pd.concat([tested.dropna()[tested.dropna().town != "Only Mine"]] * 4, ignore_index=True)
    later = later.assign(merit=later.merit + np.linspace(0.01, 0.1, len(later)))
    jobs = ("apply", "--output", "b.csv"), ("audit", *JOB[:4], "--output", "b")
    for command, *options in jobs:
        later.assign(town=later.town.mask(later.index % 5 > 0, "NYC")).to_csv("new.csv")
        status, printed = cli(command, "new.csv", "--model", "out", *options)
        assert status == 2 and "'new york'" in printed and not Path(options[-1]).exists(), printed
        later.assign(town=later.town.mask(later.index % 1000 == 0, "NYC")).to_csv("new.csv")
        status, printed = cli(command, "new.csv", "--model", "out", *options)
        assert status == 0 and " ".join(printed.split()).count("4 in 'town'") == 1, printed


def test_unknown_cells_are_counted_and_weighed_against_the_fits_own():
    fitted = pd.DataFrame({"age": range(100), "zip": ["a"] * 20 + [f"z{j}" for j in range(80)]})
    coding = learn_coding(fitted, ["age", "zip"], "fit.csv")
    later = fitted.assign(age=fitted.age.mask(fitted.age < 3))
    unknown = unknown_cells(later, coding, "later.csv")
    assert unknown == {"age": 3, "zip": 80}
    with pytest.warns(FaRMWarning, match="3 in 'age', 80 in 'zip'"):
        check_unknown(unknown, 100, coding, "later.csv")
    with pytest.raises(InputError, match="51 of 100 rows, the column 'age'"):
        check_unknown(Counter(age=51), 100, coding, "later.csv")


@pytest.mark.parametrize(
    ("excess", "interval", "case"),
    [
        (-0.084, (-0.157, -0.011), "off"),
        (-0.05, (-0.12, 0.02), "near"),
        (0.01, (0.005, 0.02), "near"),
    ],
)
def test_a_group_that_is_clearly_off_gets_no_tick(excess, interval, case):
    group = GroupCalibration("f", 0.3, 0.3 - excess, Estimate(excess, interval), 0.1)
    result = ScoreCalibration("gender", "1", [group])
    assert next(rule.case for rule in _CALIBRATION if rule.applies(result)) == case


def assert_same_everywhere(cli, rows):
    held = held_out()[:60]
    tested = rows.text[held.row].tolist()
    assert [each["label"] for each in pipeline("text-classification", "out")(tested)] == [
        *held.prediction
    ]
    assert cli("apply", "rows.csv", "--model", "out", "--text", "text", "--output", "a.csv")[0] == 0
    assert [*pd.read_csv("a.csv", dtype=str).prediction[held.row]] == [*held.prediction]
    return tested, [*held.prediction]


def test_an_encoder_becomes_one_model(cli, encoder_dir):
    rows = texts()
    status, printed = cli("constrain", "rows.csv", "--text", "text", "--model", encoder_dir, *JOB)
    assert status == 0, printed
    assert (held_out().prediction != held_out().original_prediction).mean() > 0.05
    tested, decisions = assert_same_everywhere(cli, rows)
    assert "\n```python\nfrom transformers import pipeline\n" in Path("out/README.md").read_text()
    assert not list(Path("out").glob("*.py"))
    assert str(encoder_dir) not in Path("out/config.json").read_text()

    assert cli("export", "out", "--output", "m.onnx")[0] == 0
    session = InferenceSession("m.onnx")
    tokens = AutoTokenizer.from_pretrained("out")(tested, padding=True, return_tensors="np")
    names = json.loads(session.get_modelmeta().custom_metadata_map["id2label"])
    assert named(session.run(["logits"], dict(tokens))[0], [*names.values()]) == decisions


def test_another_encoder_becomes_a_sentence_transformer(cli):
    rows = texts(200)
    for part in (AutoModel.from_config(make_config("deberta-v2")), make_tokenizer()):
        part.save_pretrained("base")
    status, printed = cli("constrain", "rows.csv", "--text", "text", "--model", "base", *JOB)
    assert status == 0, printed
    held = held_out()
    assert cli("apply", "rows.csv", "--model", "out", "--text", "text", "--output", "a.csv")[0] == 0
    assert [*pd.read_csv("a.csv", dtype=str).prediction[held.row]] == [*held.prediction]
    again = ("audit", "rows.csv", "--text", "text", "--model", "out", *JOB[:4], "--output", "audit")
    assert cli(*again)[0] == 0 and len(rows) > len(held)
    assert AuditReport.load("audit/report.json").rows["audited"] == len(held)
    assert cli("export", "out", "--output", "m.onnx")[0] == 0


def test_the_folder_is_the_same_size_however_many_rows_there_were(whole_cli):
    """It would grow if it held as much as a bit for each row."""
    sizes = []
    for count in (1_000, 20_000):
        table(count).mask(lambda rows: np.eye(*rows.shape, 4, dtype=bool)).to_csv("rows.csv")
        job = ("constrain", "rows.csv", "--vector", "merit:noise", *JOB, "--overwrite")
        assert whole_cli(*job)[0] == 0
        sizes.append({path.name: path.stat().st_size for path in Path("out").iterdir()})
    assert len(held_out()) == pytest.approx(10_000, abs=10)
    growth = {name: size - sizes[0][name] for name, size in sizes[1].items()}
    assert max(growth.values()) < 19_000 / 8 and growth["model.safetensors"] == 0


def test_a_finished_classifier_keeps_all_but_its_last_layer(cli):
    rows, finished = texts(), make_classifier("gpt2", id2label={0: "blame", 1: "praise"})
    tokens = make_tokenizer()(rows.text[:200].tolist(), padding=True, return_tensors="pt")
    tokens.pop("token_type_ids")
    optimiser = torch.optim.Adam(finished.parameters(), 0.01)
    for _ in range(15):
        finished(**tokens, labels=torch.tensor(rows.label[:200])).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    finished.save_pretrained("finished")
    make_tokenizer().save_pretrained("finished")

    status, printed = cli("constrain", "rows.csv", "--text", "text", "--model", "finished", *JOB)
    assert status == 0 and "taken for the model's classes" in printed, printed
    tested, _ = assert_same_everywhere(cli, rows)
    plain = [each["label"] for each in pipeline("text-classification", "finished")(tested)]
    assert plain == [*held_out().original_prediction[:60]]
    assert (held_out().prediction != held_out().original_prediction).any(), printed
    again = ("audit", "rows.csv", "--text", "text", "--model", "out", *JOB[:4], "--output", "audit")
    status, printed = cli(*again)
    assert status == 0 and "farm-hf constrain" not in printed, printed
    saved = load_file("out/model.safetensors")
    for name, weight in load_file("finished/model.safetensors").items():
        assert torch.equal(saved[name], weight) != (name == "score.weight")


def test_training_ends_in_a_rule_that_saw_no_training_or_test_row(cli, encoder_dir):
    rows = texts(300)
    job = ("train", "rows.csv", "--text", "text", "--model", encoder_dir, *JOB, "--lambda", 0)
    status, printed = cli(*job, "--epochs", 1, "--learning-rate", 0.01, "--target-gap", 0.05)
    assert status == 0, printed
    report, config = (
        AuditReport.load("out/report.json"),
        json.loads(Path("out/config.json").read_text()),
    )
    assert report.rows["training"] + config["farm_constraint"]["rows"] + len(held_out()) == len(
        rows
    )
    assert {"target", "controls", "leakage"} <= {finding.measure for finding in report.findings}


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"label": "x"}, (), "holds only 'x'"),
        ({}, ("--model", "finished"), "--text and --model go together"),
        ({"noise": 20240301 + np.arange(200) % 9}, (), "'noise' is about 20,240,305"),
        ({"noise": ["1O", *range(199)]}, (), "row 2: the column 'noise' holds '1O'"),
        ({"noise": [f"id{j}" for j in range(200)]}, (), "If it is an id"),
        ({}, ("--continuous", "noise"), "copy it under another name"),
        ({}, ("--positive", "fired"), "the labels are 'hired', 'rejected'"),
    ],
)
def test_mistakes_are_named_and_leave_nothing(cli, change, options, message):
    table(200).assign(**change).to_csv("rows.csv", index=False)
    status, printed = cli("constrain", "rows.csv", "--vector", "merit:noise", *JOB, *options)
    assert status == 2 and message in printed and not Path("out").exists(), printed
