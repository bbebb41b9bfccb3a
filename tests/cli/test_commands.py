import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from transformers import pipeline
from typer.main import get_command

from farm_hf import AuditReport, FaRMEraser
from farm_hf.cli.files.reading import read_files
from farm_hf.cli.files.splitting import split_files
from farm_hf.cli.main import app
from farm_hf.cli.requests import DataOptions
from farm_hf.running.encoder import Encoder

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, sentences, blobs):
    monkeypatch.chdir(tmp_path)
    sentences.to_csv("text.csv", index=False)
    x, groups, labels = (part[:500] for part in blobs)
    run = pd.DataFrame(x).add_prefix("dim_")
    pd.concat([pd.DataFrame({"id": range(500)}), run], axis=1).assign(
        group=groups, label=labels, guess=groups == "a"
    ).to_csv("vectors.csv", index=False)


def test_help_imports_nothing_heavy(python):
    code = (
        "import sys\nfrom farm_hf.cli.main import app\napp(['--help'], standalone_mode=False)\n"
        "print({'torch', 'transformers', 'numpy', 'pandas', 'sklearn'} & set(sys.modules))"
    )
    assert python("-c", code).endswith("set()\n")


@pytest.mark.parametrize("command", ["audit", "erase", "constrain", "train", "repair"])
def test_help_groups_the_options_and_explains_each(cli, command):
    sections = dict(part.split(":\n", 1) for part in cli(command, "--help")[1].split("\n\n")[3:])
    assert "--output" in sections["Main options"] and "--max-loss" in sections["Limits"]
    assert ("--max-flips" in sections["Limits"]) == (command in ("audit", "repair"))
    assert max(text.count("\n  --") for text in sections.values()) < 16
    assert all(each.help for each in get_command(app).commands[command].params)


def test_help_gives_each_command_a_whole_description(cli):
    listed = " ".join(cli("--help")[1].partition("Commands:")[2].split())
    assert "..." not in listed and f"{listed} ".count(". ") == len(app.registered_commands)


def test_erase_apply_and_audit_vectors(cli, blobs):
    code, printed = cli(
        "erase",
        "vectors.csv",
        "--protected",
        "group",
        "--label",
        "label",
        "--epochs",
        5,
        "--output",
        "out",
    )
    assert code == 0 and "'dim_0:dim_11'" in printed
    report = AuditReport.load("out/report.json")
    assert (
        report.rows["fitting"] + report.rows["audited"] == 500 and report.setup["method"] == "weave"
    )
    assert report.attributes["group"].change["balanced_accuracy"].value < -0.2

    assert cli("apply", "vectors.csv", "--model", "out", "--output", "erased.csv")[0] == 0
    before, after = pd.read_csv("vectors.csv"), pd.read_csv("erased.csv")
    assert list(after) == list(before) and after[["id", "group", "guess"]].equals(
        before[["id", "group", "guess"]]
    )
    np.testing.assert_allclose(
        after.filter(like="dim_"),
        FaRMEraser.from_pretrained("out").transform(blobs[0][:500]),
        atol=1e-6,
    )

    assert (
        cli("audit", "vectors.csv", "--protected", "group", "--model", "out", "--output", "again")[
            0
        ]
        == 0
    )
    assert AuditReport.load("again/report.json").rows["audited"] == report.rows["audited"]
    assert (
        "never replaces"
        in cli("audit", "vectors.csv", "--protected", "group", "--output", "out", "--overwrite")[1]
    )


@pytest.mark.parametrize("method", ["weave", "paper"])
def test_an_encoder_ships_with_its_layers_prompts_and_eraser(cli, encoder_dir, sentences, method):
    layers = [
        modules.Transformer(str(encoder_dir), max_seq_length=9),
        modules.Pooling(16, "cls"),
        modules.Dense(16, 10),
        modules.Normalize(),
    ]
    source = SentenceTransformer(
        modules=layers, prompts={"query": "the "}, default_prompt_name="query"
    )
    source.save("source", create_model_card=False)
    options = [
        "--text",
        "text",
        "--protected",
        "gender",
        "--continuous",
        "age",
        "--method",
        method,
        "--epochs",
        2,
    ]
    assert cli("erase", "text.csv", *options, "--model", "source", "--output", "out")[0] == 0
    texts = sentences.text.tolist()
    expected = FaRMEraser.from_pretrained("out").transform(source.encode(texts))
    np.testing.assert_allclose(SentenceTransformer("out").encode(texts), expected, atol=2e-4)
    assert (
        cli("apply", "text.csv", "--text", "text", "--model", "out", "--output", "new.parquet")[0]
        == 0
    )
    np.testing.assert_allclose(np.stack(pd.read_parquet("new.parquet").vector), expected, atol=1e-5)
    report = AuditReport.load("out/report.json")
    assert any("longer than the encoder's 9 tokens" in note for note in report.notes)
    assert list(report.intersections) == ["gender × age"]


def test_a_plain_encoder_gives_the_mean_of_its_tokens(encoder_dir, sentences):
    texts = sentences.text[:20].tolist()
    tokens = pipeline("feature-extraction", str(encoder_dir), device="cpu")(texts)
    expected = [np.mean(each[0], axis=0) for each in tokens]
    np.testing.assert_allclose(Encoder(str(encoder_dir))(texts).vectors, expected, atol=1e-5)


def test_the_same_text_or_author_is_on_one_side(sentences):
    pd.concat([sentences, sentences.assign(text=sentences.text.str.upper())]).to_csv("twice.csv")
    rows = read_files(DataOptions("twice.csv", ["gender"], text="text", split_by="age"))
    split = split_files(rows, 0.5)
    for column in (np.char.lower(rows.texts), rows.frame.age.to_numpy()):
        assert not set(column[split.learning]) & set(column[split.test])
    sentences[:200].to_csv("first.csv")
    split = split_files(
        read_files(DataOptions("first.csv", ["gender"], text="text", test="text.csv")), 0.5
    )
    assert len(split.learning) == 200 and split.test.min() >= 400


def test_audit_of_predictions_alone_imports_no_torch(python):
    code = (
        "import atexit, sys\nfrom farm_hf.cli.main import main\n"
        "heavy = {'torch', 'transformers', 'sklearn', 'matplotlib', 'scipy.stats'}\n"
        "atexit.register(lambda: print(heavy & set(sys.modules)))\nmain()"
    )
    pd.read_csv("vectors.csv").reset_index(names="text").to_csv("texts.csv")
    command = "audit texts.csv --text text --protected group --label label --prediction guess"
    command += " --output out"
    assert python("-c", code, *command.split()).endswith("set()\n")
    found = AuditReport.load("out/report.json").attributes["group"].after
    assert found.leakage is None and found.fairness.gaps["demographic_parity"].value > 1.9


@pytest.mark.parametrize(
    "options", [["--baseline"], ["--lora"], ["--no-narrow", "--method", "paper"]]
)
def test_train(cli, encoder_dir, sentences, tmp_path, options):
    sentences.assign(mood=np.where(sentences.label, "good", "bad")).to_csv("text.csv")
    common = ["--text", "text", "--label", "mood", "--protected", "gender", "--epochs", 1]
    assert (
        cli("train", "text.csv", *common, "--model", encoder_dir, "--output", "out", *options)[0]
        == 0
    )
    assert {path.suffix for path in (tmp_path / "out").iterdir()} <= {
        ".json",
        ".safetensors",
        ".py",
        ".md",
        ".html",
    }
    report = AuditReport.load("out/report.json")
    assert (report.attributes["gender"].before is not None) == (
        "--baseline" in options
    ) and report.history["task_loss"]
    assert (
        cli("apply", "text.csv", "--text", "text", "--model", "out", "--output", "new.jsonl")[0]
        == 0
    )
    expected = [
        each["label"]
        for each in pipeline("text-classification", "out")(sentences.text[:40].tolist())
    ]
    assert pd.read_json("new.jsonl", lines=True).prediction[:40].tolist() == expected
    assert cli("audit", "text.csv", *common[:6], "--model", "out", "--output", "again")[0] == 0
    first, again = (
        r.usefulness.task_after for r in (report, AuditReport.load("again/report.json"))
    )
    assert (again.value, *again.interval) == pytest.approx((first.value, *first.interval))


def test_a_rule_on_a_trained_model_uses_none_of_its_training_rows(cli, encoder_dir, sentences):
    def held_out(folder):
        return {*json.loads(Path(folder, "held_out.json").read_text())["row"]}

    data = ["--text", "text", "--label", "label", "--protected", "gender", "--model"]
    assert cli("train", "text.csv", *data, encoder_dir, "--epochs", 0.2, "--output", "a")[0] == 0
    sentences[:-1].assign(text=sentences.text.str.upper()).to_csv("less.csv")
    code, printed = cli("constrain", "less.csv", *data, "a", "--output", "b")
    assert code == 0, printed
    assert held_out("b-review") < held_out("a-review")
    assert cli("audit", "text.csv", *data, "b", "--output", "again")[0] == 0
    assert held_out("again") - {399} == held_out("b-review")


def test_compare(cli, tmp_path, monkeypatch):
    two = {"weave 1": FaRMEraser(strength=1, epochs=5), "paper": FaRMEraser("paper", epochs=1)}
    monkeypatch.setattr("farm_hf.cli.run.compare.standard_erasers", lambda *_: two)
    code, printed = cli(
        "compare",
        "vectors.csv",
        "--protected",
        "group",
        "--transformer",
        "sklearn.decomposition:PCA",
        "--output",
        "out",
    )
    table = pd.read_csv("out/comparison.csv").set_index("method")
    assert (
        code == 0
        and {"original", "weave 1", "paper", "PCA"} <= set(table.index)
        and "PCA" in printed
    )
    assert (
        table.worst_probe["weave 1"] < table.worst_probe["PCA"]
        and (tmp_path / "out/comparison.png").exists()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("erase missing.csv --protected group --output new", "no file missing.csv"),
        ("erase vectors.csv --protected id --output new", "500 distinct values"),
        ("erase vectors.csv --protected group --output out", "--overwrite"),
        ("erase vectors.csv --protected group --output . --overwrite", "left alone"),
        ("erase vectors.csv --protected group --strength 9 --output new", "strength is 9"),
        ("erase text.csv --protected gender --text text --output new", "--model"),
        (
            "erase text.csv --protected gender --text text --model ./nowhere --output new",
            "Could not load",
        ),
        ("erase vectors.csv --protected group --label dim_0 --output new", "scores such as"),
    ],
)
def test_a_mistake_exits_2_and_writes_nothing(cli, blobs, tmp_path, arguments, message):
    FaRMEraser(strength=0).fit(torch.tensor(blobs[0]), blobs[1]).save_pretrained("out")
    (tmp_path / "README.md").write_text("The user's own.")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    code, printed = cli(*arguments.split())
    assert code == 2 and message in printed and printed.count("Error:") == 1
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before
