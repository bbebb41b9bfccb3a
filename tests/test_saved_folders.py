"""`saved/3/folders/` holds whole folders as the commands of 0.3.0 wrote them, but for their pages.

Never rewrite those. `outputs.json` has what that release's models gave for its `texts`.
`saved/4/folders/` holds the forms that 0.4.0 added.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from peft import PeftModel
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

import farm_hf.models  # noqa: F401
from farm_hf import AdapterReport, AuditReport
from farm_hf.running.classifier import Classifier

FOLDERS = Path(__file__).parent / "saved" / "3" / "folders"
OUTPUTS = json.loads((FOLDERS / "outputs.json").read_text())
CLASSIFIERS = ["constrain", "train", "train_with_rule", "repair"]


@pytest.fixture
def applied(cli, tmp_path):
    def apply(name):
        source, result = tmp_path / "texts.csv", tmp_path / "result.parquet"
        pd.DataFrame({"text": OUTPUTS["texts"]}).to_csv(source, index=False)
        options = ["--text", "text", "--model", FOLDERS / name, "--output", result]
        status, printed = cli("apply", source, *options)
        assert status == 0, printed
        return pd.read_parquet(result)

    return apply


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_gives_its_logits_and_decisions(name, applied):
    model = AutoModelForSequenceClassification.from_pretrained(FOLDERS / name)
    tokenizer = AutoTokenizer.from_pretrained(FOLDERS / name)
    logits = model(**tokenizer(OUTPUTS["texts"], padding=True, return_tensors="pt")).logits
    np.testing.assert_allclose(logits.detach(), OUTPUTS[name], atol=1e-4)
    decisions = [model.config.id2label[j] for j in np.argmax(OUTPUTS[name], 1)]
    assert applied(name).prediction.tolist() == decisions


def test_an_eraser_gives_its_vectors(applied):
    served = SentenceTransformer(str(FOLDERS / "erase")).encode(OUTPUTS["texts"])
    np.testing.assert_allclose(served, OUTPUTS["erase"], atol=1e-4)
    np.testing.assert_allclose(np.stack(applied("erase").iloc[:, -1]), OUTPUTS["erase"], atol=1e-4)


def test_an_adapter_gives_its_logits():
    base = AutoModelForCausalLM.from_pretrained(FOLDERS / "adapter_base")
    logits = PeftModel.from_pretrained(base, FOLDERS / "adapter")(torch.tensor([[2, 5, 7, 3]]))[0]
    np.testing.assert_allclose(logits[0, -1, :8].detach(), OUTPUTS["adapter"], atol=1e-4)


@pytest.mark.parametrize("name", ["erase", *CLASSIFIERS])
def test_a_folders_report_keeps_its_headline_and_grades(name):
    saved = json.loads((FOLDERS / name / "report.json").read_text())
    report = AuditReport.load(FOLDERS / name / "report.json")
    assert report.headline == saved["headline"]
    assert [each.grade for each in report.findings] == [each["grade"] for each in saved["findings"]]


def test_an_adapters_report_keeps_its_perplexity():
    saved = json.loads((FOLDERS / "adapter" / "report.json").read_text())
    report = AdapterReport.load(FOLDERS / "adapter" / "report.json")
    assert report.to_dict()["perplexity"] == saved["perplexity"]


def test_the_reports_of_a_comparison_open():
    saved = json.loads((FOLDERS.parent / "comparison.json").read_text())
    for row in saved["table"]:
        report = AuditReport.from_dict(saved["reports"][row["method"]])
        leakage = report.attributes[row["attribute"]].after.leakage
        assert leakage.balanced_accuracy == pytest.approx(row["worst_probe"])


LATER_FOLDERS = FOLDERS.parents[1] / "4" / "folders"
LATER_LOGITS = json.loads((LATER_FOLDERS / "logits.json").read_text())


@pytest.mark.parametrize("name", LATER_LOGITS)
def test_a_classifier_of_0_4_gives_its_logits(name):
    rows = pd.read_csv(LATER_FOLDERS / "rows.csv")
    classifier = Classifier.load(str(LATER_FOLDERS / name))
    inputs = classifier.model.encode(rows).numpy() if classifier.takes_vectors else rows.text
    np.testing.assert_allclose(classifier(inputs).logits, LATER_LOGITS[name], atol=1e-4)
