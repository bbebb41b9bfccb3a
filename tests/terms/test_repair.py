import json
import re
from pathlib import Path

import pandas as pd
import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification

from farm_hf import AuditReport, counterfactual_adapter, progress
from farm_hf.terms import counterfactual

from ..tiny import VOCAB, make_classifier, make_config, make_tokenizer
from .test_models import layered

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")]
JOB = ("rows.csv", "--text", "text", "--terms", "who.csv", "--sentences", 40)
PAIR = make_tokenizer()(
    ["she was a long film good", "he was a long film good"], return_tensors="pt"
)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, sentences):
    monkeypatch.chdir(tmp_path)
    sentences.assign(id=range(len(sentences))).to_csv("rows.csv", index=False)
    Path("who.csv").write_text("Group;Term\nwomen;she\nmen;he\n")


def saved(**options):
    make_classifier(**options).save_pretrained("old")
    make_tokenizer().save_pretrained("old")
    return "old"


def move(folder):
    finding = next(
        f for f in AuditReport.load(f"{folder}/report.json").findings if f.measure == "terms"
    )
    return next(figure for figure in finding.figures if figure.name == "term_move")


def examples(folder):
    tables = (finding.tables for finding in AuditReport.load(f"{folder}/report.json").findings)
    return [cell.group for each in tables for cell in each.get("The sentences that move most", [])]


def test_the_adapter_leaves_the_model_as_it_is_and_is_seeded(sentences):
    model, terms = make_classifier().eval(), {"women": ["she"], "men": ["he"]}
    before = model(**PAIR).logits
    adapters = [
        counterfactual_adapter(model, make_tokenizer(), sentences.text, terms, steps=2)
        for _ in "ab"
    ]
    logits = adapters[0](**PAIR).logits
    assert torch.equal(logits, adapters[1](**PAIR).logits) and not torch.equal(logits, before)
    torch.testing.assert_close(adapters[0].merge_and_unload()(**PAIR).logits, logits)
    assert torch.equal(model(**PAIR).logits, before)


def test_half_precision_is_used_where_the_hardware_has_it_and_it_is_exact_enough(
    sentences, monkeypatch
):
    model, terms, seen = make_classifier().eval(), {"women": ["she"], "men": ["he"]}, []
    model.bert.pooler.register_forward_hook(lambda module, x, output: seen.append(output.dtype))

    def last_type():
        counterfactual_adapter(model, make_tokenizer(), sentences.text, terms, steps=1)
        return seen[-1]

    monkeypatch.setattr(counterfactual, "has_bfloat16", lambda device: False)
    assert last_type() == torch.float32
    monkeypatch.setattr(counterfactual, "has_bfloat16", lambda device: True)
    assert last_type() == torch.bfloat16
    table = model.get_input_embeddings().weight.data
    table[VOCAB.index("she")] = table[VOCAB.index("he")] * 1.001
    table[VOCAB.index("she"), 0] += 1e-3
    assert last_type() == torch.float32


def test_a_log_gets_lines_of_progress_and_the_adapter_is_the_saved_change(cli, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    _, printed = cli("repair", *JOB, "--model", saved(), "--steps", 3, "--lora", "--output", "new")
    assert re.search(r"^Repairing: 2 of 3 steps, .* left$", printed, re.MULTILINE), printed
    load = AutoModelForSequenceClassification.from_pretrained
    adapted = PeftModel.from_pretrained(load("old"), "new", subfolder="adapter")
    torch.testing.assert_close(adapted(**PAIR).logits, load("new")(**PAIR).logits)


def test_a_classifier_is_saved_as_a_stock_model_that_moves_less(cli):
    status, printed = cli("repair", *JOB, "--model", saved(), "--steps", 45, "--output", "new")
    assert status == 0 and "too few terms to hold any out" in printed, printed
    assert move("new").change.high < -0.1 * move("new").before.value
    assert not list(Path("new").glob("*.py"))
    assert "auto_map" not in Path("new/config.json").read_text()
    load = AutoModelForSequenceClassification.from_pretrained
    old, new = (load(name)(**PAIR).logits.diff(dim=0).norm() for name in ("old", "new"))
    assert new < old and "wrong model for moderation" in Path("new/README.md").read_text()
    assert not examples("new") and not Path("new/held_out.json").exists()
    assert Path("new-review/held_out.json").exists()

    assert cli("audit", *JOB, "--model", "old", "--max-flips", 0, "--output", "audit")[0] == 1
    assert move("audit").after.value == pytest.approx(move("new").before.value, rel=0.5)
    assert all(re.fullmatch(r"Text \d+", name) for name in examples("audit")) and examples("audit")
    assert cli("audit", *JOB, "--model", "old", "--quote-texts", "--output", "quoted")[0] == 0
    assert all("___" in name for name in examples("quoted"))


@pytest.mark.parametrize(("empty", "status"), [(8, 0), (200, 1)])
def test_rows_without_a_text_fail_a_limit_that_they_could_change(cli, sentences, empty, status):
    sentences.assign(text=sentences.text.where(sentences.index >= empty)).to_csv("rows.csv")
    assert cli("audit", *JOB, "--model", saved(), "--max-flips", 0.2, "--output", "a")[0] == status


def test_a_cross_encoder_keeps_its_activation_its_prompt_and_its_precision(cli):
    own = {"prompts": {"rank": "very "}, "default_prompt_name": "rank"}
    old = CrossEncoder(saved(num_labels=1), activation_fn=torch.nn.Tanh(), **own)
    old.bfloat16().save("own", create_model_card=False)
    status, printed = cli("repair", *JOB, "--model", "own", "--steps", 10, "--output", "new")
    assert status == 0, printed
    new = CrossEncoder("new")
    assert isinstance(new.activation_fn, torch.nn.Tanh)
    assert new.prompts[new.default_prompt_name] == "very "
    assert {each.dtype for each in load_file("new/model.safetensors").values()} == {torch.bfloat16}
    assert move("new").after.value < move("new").before.value


@pytest.mark.parametrize("command", ["audit", "repair"])
@pytest.mark.parametrize("kind", ["SetFit", "adapter", "language model"])
def test_a_model_that_cannot_be_run_whole_is_refused_by_name(cli, encoder_dir, command, kind):
    if kind == "SetFit":
        layered(encoder_dir, "mean").save("own", create_model_card=False)
        Path("own/model_head.pkl").touch()
    elif kind == "adapter":
        get_peft_model(make_classifier(), LoraConfig(task_type="SEQ_CLS")).save_pretrained("own")
    else:
        AutoModelForCausalLM.from_config(make_config("gpt2")).save_pretrained("own")
    status, printed = cli(command, *JOB, "--model", "own", "--output", "new")
    assert status == 2 and re.search(f"own is an? {kind}", printed), printed


@pytest.mark.parametrize("kind", ["encoder", "reranker"])
def test_a_ranker_is_saved_whole_and_its_relevance_measured(cli, kind, encoder_dir, sentences):
    rows = range(60)
    queries = pd.DataFrame({"_id": rows, "text": sentences.text[:60].str[3:]})
    queries.to_json("q.jsonl", orient="records", lines=True)
    pd.DataFrame({"query-id": rows, "corpus-id": rows, "score": 1}).to_csv("r.csv", index=False)
    Path("who.json").write_text(
        json.dumps({"a": ["she", "film", "day"], "b": ["he", "meal", "song"]})
    )
    if kind == "encoder":
        layered(encoder_dir, "lasttoken").save("old", create_model_card=False)
    else:
        saved(num_labels=1)
    search = ("--id", "id", "--queries", "q.jsonl", "--qrels", "r.csv", "--terms", "who.json")
    job = ("repair", *JOB[:3], *JOB[5:], *search, "--model", "old", "--steps", 3)
    status, printed = cli(*job, "--output", "new")
    assert status == 0, printed
    findings = AuditReport.load("new/report.json").findings
    assert [f.attribute for f in findings if f.measure == "terms"] == [
        f"the terms in who.json ({kind} terms)" for kind in ("unseen", "trained")
    ]
    assert move("new").after != move("new").before and "relevance" in {f.measure for f in findings}
    if kind == "encoder":
        old, new = SentenceTransformer("old"), SentenceTransformer("new")
        assert str(new) == str(old) and new.prompts == old.prompts
        assert torch.equal(new[2].linear.weight, old[2].linear.weight)
    else:
        assert CrossEncoder("new").predict([("film", "she")]).shape == (1,)


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("repair", ("--terms", "religon"), "'religon', which is no file"),
        ("repair", ("--terms", "religion"), "tokenizer does not know 'Christian'"),
        ("audit", ("--terms", "who.csv", "--threshold", 0.9), "cannot use '--threshold'"),
    ],
)
def test_mistakes_are_named(cli, command, options, message):
    status, printed = cli(command, *JOB[:3], *options, "--model", saved(), "--output", "new")
    assert status == 2 and message in printed and not Path("new").exists()
