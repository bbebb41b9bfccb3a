"""A model's folder holds nothing about any single row, and its fitting rows are still known."""

import base64
import hashlib
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from farm_hf import AuditReport
from farm_hf.cli.files.reading import read_files
from farm_hf.cli.requests import DataOptions

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
ERASE = "erase rows.csv --protected group --method linear --output"
LOOSE = "--max-leakage 1"


def people(count, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(count, 4))).add_prefix("x")
    return table.assign(group=rng.choice(["a", "b"], count))


@pytest.fixture(scope="module")
def fitted(cli, tmp_path_factory):
    home = tmp_path_factory.mktemp("private") / "work"
    home.mkdir()
    people(600, 0).to_csv(home / "rows.csv", index=False)
    options = "--protected", "group", "--method", "linear", "--output", home / "out"
    code, printed = cli("erase", home / "rows.csv", *options)
    assert code == 0 and "out-review" in printed
    return home


@pytest.fixture(autouse=True)
def in_a_copy(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(fitted, tmp_path / "copy"))


def held_out(folder):
    return json.loads(Path(folder, "held_out.json").read_text())["row"]


def audit(cli, table, options="", model="out"):
    """The exit code, and the index of the rows that were audited."""
    table.to_csv("new.csv", index=False)
    command = f"audit new.csv --protected group --model {model} --output audit --overwrite"
    code, printed = cli(*f"{command} {options}".split())
    assert code < 2, printed
    return code, sorted(table.index[held_out("audit")])


def test_the_folder_names_no_row_and_no_path(fitted):
    assert {path.name for path in Path("out-review").glob("[!.]*")} == {
        "held_out.json",
        "fitted_rows.json",
    }
    record = json.loads(Path("out-review/fitted_rows.json").read_text())
    private = [fitted.parent.name, "farm_data", record["digest"], *record["fitted"]]
    for path in Path("out").rglob("*"):
        assert path.name != "held_out.json"
        assert not [word for word in private if word.encode() in path.read_bytes()], path
    assert "erase rows.csv" in AuditReport.load("out/report.json").record["command"]


def test_fitted_rows_are_left_out_wherever_they_stand(cli):
    own, held = pd.read_csv("rows.csv"), held_out("out-review")
    assert doubts(own) == (600 - len(held), [])
    assert doubts(own[:-1]) == (len({*range(599)} - {*held}), [0])
    mixed = pd.concat([own, people(50, 1)], ignore_index=True).sample(frac=1, random_state=0)
    assert audit(cli, mixed.iloc[:, ::-1], LOOSE) == (0, [*held, *range(600, 650)])
    own.drop(held).to_csv("new.csv", index=False)
    code, printed = cli(
        *["audit", "new.csv", "--protected", "group", "--model", "out", "--output", "other"]
    )
    assert code == 2 and "new to it" in printed


def doubts(table, model="out", **options):
    """The number of rows that are left out, and the doubts that fail a limit."""
    table.to_csv("new.csv", index=False)
    seen = read_files(DataOptions("new.csv", ["group"], **options)).seen_by(model).seen
    return len(seen.rows), [each.rows for each in seen.omissions if each.kind == "record"]


def test_without_its_record_a_model_meets_no_limit(cli):
    shutil.copytree("out", "moved")
    assert audit(cli, people(300, 1), LOOSE, "moved")[0] == 1
    assert audit(cli, people(300, 1), f"{LOOSE} --allow-missing record", "moved")[0] == 0


def test_a_record_counts_only_for_its_own_weights_and_kind_of_input():
    own = pd.read_csv("rows.csv")
    assert doubts(own.assign(text=own.x0), text="text") == (0, [None])
    with open("out/model.safetensors", "ab") as weights:
        weights.write(b" ")
    assert doubts(own) == (0, [None])


def test_a_folder_with_a_bit_for_each_row_knows_its_own_file(cli):
    own, held = pd.read_csv("rows.csv", float_precision="round_trip"), held_out("out-review")
    shutil.rmtree("out-review")
    x = np.ascontiguousarray(own.filter(like="x"), np.float32)
    bits = base64.b64encode(np.packbits(~own.index.isin(held))).decode()
    old = {"farm_data": {"sha256": hashlib.sha256(x.data).hexdigest(), "fitted_on": bits}}
    config = Path("out/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | old))
    assert audit(cli, own, LOOSE) == (0, held)
    assert doubts(own[:-1]) == (0, [None])


def test_rows_that_are_equal_by_chance_are_not_taken_for_fitted_ones(cli):
    def counts(seed):
        table = people(600, seed)
        return table.assign(**{name: table[name].gt(0) * 1 for name in table.filter(like="x")})

    counts(0).assign(label=np.arange(600) % 2).to_csv("rows.csv", index=False)
    command = "constrain rows.csv --protected group --label label --output out --overwrite"
    assert cli(*command.split())[0] == 0
    assert doubts(counts(0)) == (600 - len(held_out("out-review")), [])
    assert doubts(counts(1)) == (0, [600])


def test_overwriting_removes_the_rows_that_an_earlier_release_left(cli):
    shutil.move("out-review/held_out.json", "out")
    assert cli(*f"{ERASE} out --overwrite".split())[0] == 0
    assert not Path("out/held_out.json").exists() and not Path("out-review-1").exists()


def test_the_review_of_a_model_that_has_moved_is_kept(cli):
    before = held_out("out-review")
    Path("out").rename("first")
    assert cli(*f"{ERASE} out --seed 1".split())[0] == 0
    assert held_out("out-review-1") == before != held_out("out-review")


def test_rows_stay_outside_every_models_folder(cli, monkeypatch):
    assert cli(*["audit", "rows.csv", "--protected", "group", "--output", "out/audit"])[0] == 0
    assert len(held_out("out-review/audit")) == 600
    Path("here").mkdir()
    monkeypatch.chdir("here")
    assert cli(*f"{ERASE} .".replace("rows", "../rows").split())[0] == 0
    assert held_out("../here-review") == held_out("../out-review")
    assert not [*Path().rglob("held_out.json"), *Path("../out").rglob("held_out.json")]


def test_a_result_in_the_reviews_place_is_left_alone(cli):
    assert cli(*["audit", "rows.csv", "--protected", "group", "--output", "new-review"])[0] == 0
    assert cli(*f"{ERASE} new --overwrite".split())[0] == 2
    assert Path("new-review/report.json").exists() and not Path("new").exists()


@pytest.mark.parametrize("job", ["erase --method linear", "constrain --vector x0:x3"])
def test_a_group_of_one_test_row_keeps_the_report_out_of_the_models_folder(cli, job):
    for name, table in {"fit": people(400, 1), "test": people(400, 2)}.items():
        table["label"] = (table.x0 > 0).astype(int)
        table.loc[:0, "group"] = "lonely" if name == "test" else "a"
        table.to_csv(f"{name}.csv", index=False)
    command = f"{job} fit.csv --test test.csv --protected group --label label --output model"
    for again in ([], ["--overwrite"]):
        status, printed = cli(*command.split(), *again)
        assert status == 0 and f"Report: {Path('model-review/private_report.html')}" in printed
    saved = b"".join(path.read_bytes() for path in Path("model").rglob("*.*"))
    assert b"lonely" not in re.sub(rb"There are fewer than 5 rows .*? left out", b"", saved)
    assert "lonely" in set(AuditReport.load("model-review/private_report.json").by_group.group)
