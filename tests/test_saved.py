"""`saved/N/` holds tiny models and reports as format version N wrote them. Never rewrite those."""

import html
import json
from pathlib import Path

import numpy as np
import pytest

import farm_hf
from farm_hf import AuditReport, InputError

pytestmark = pytest.mark.filterwarnings("ignore:Most of these vectors")
SAVED = Path(__file__).parent / "saved"
OUTPUTS = sorted(SAVED.glob("*/outputs.json"))
REPORTS = sorted(SAVED.glob("*/*report.json"))


def named(path):
    return str(path.relative_to(SAVED))


@pytest.mark.parametrize("path", OUTPUTS, ids=named)
def test_every_saved_model_gives_its_outputs(path):
    import torch
    from transformers import AutoModelForSequenceClassification

    assert farm_hf.FaRMHeadConfig  # importing it registers our models
    for name, outputs in json.loads(path.read_text()).items():
        folder = path.parent / name
        if json.loads((folder / "config.json").read_text())["model_type"] == "farm_head":
            erased = farm_hf.FaRMEraser.from_pretrained(folder).transform(np.eye(4))
            np.testing.assert_allclose(erased, outputs, atol=1e-5)
        else:
            model = AutoModelForSequenceClassification.from_pretrained(folder)
            logits = model(torch.tensor([[2, 5, 7, 3]])).logits.detach()
            np.testing.assert_allclose(logits, outputs, atol=1e-4)


def assert_holds(whole, part):
    """Later formats add keys, but drop and change none."""
    if isinstance(part, dict):
        for key in part:
            assert_holds(whole[key], part[key])
    elif isinstance(part, list):
        for pair in zip(whole, part, strict=True):
            assert_holds(*pair)
    else:
        assert whole == part


@pytest.mark.parametrize("path", REPORTS, ids=named)
def test_every_saved_report_opens_whole(path, tmp_path):
    saved, report = json.loads(path.read_text()), AuditReport.load(path)
    for finding in saved.get("findings", []):
        finding.pop("curve", None)
    version, verdict = saved.pop("farm_format_version"), saved.pop("verdict")
    if headline := saved.pop("headline", None):
        assert report.headline.split(".")[0] == headline.split(".")[0]
    assert_holds(report.to_dict(), saved)
    assert report.verdict[: len(verdict)] == verdict
    assert AuditReport.from_dict(report.to_dict()) == report
    report.save_html(tmp_path / "report.html")
    page = html.unescape((tmp_path / "report.html").read_text())
    for finding in report.findings:
        assert finding.headline in page
        for figure in finding.figures:
            assert format(figure.after.value, "z" + figure.form) in page
    assert any(finding.figures for finding in report.findings), version


@pytest.mark.parametrize(
    ("name", "limit", "missed", "met"),
    [
        ("1/report.json", "max_leakage", 0.84, 0.86),
        ("2/report.json", "max_leakage", 0.51, 0.52),
        ("2/report.json", "max_loss", 0.06, 0.07),
        ("2/scores_report.json", "max_gap", 0.14, 0.15),
    ],
)
def test_a_saved_report_meets_a_limit_just_above_its_saved_interval(name, limit, missed, met):
    report = AuditReport.load(SAVED / name)
    assert report.failures(**{limit: missed}) and not report.failures(**{limit: met})


def test_a_saved_model_that_always_gave_one_answer_meets_no_limit_on_gaps():
    assert AuditReport.load(SAVED / "2/trained_report.json").failures(max_gap=1)


def test_figures_that_an_earlier_format_lacks_are_none():
    report = AuditReport.load(SAVED / "2/report.json")
    assert [report.choice.lowest_scores, report.choice.less_fair, report.search.tied] == [None] * 3


def test_a_newer_or_damaged_report_is_refused():
    saved = json.loads((SAVED / "3/report.json").read_text())
    with pytest.raises(InputError, match="farm_format_version 5"):
        AuditReport.from_dict(saved | {"farm_format_version": 5})
    with pytest.raises(InputError, match="damaged at rows"):
        AuditReport.from_dict(saved | {"rows": "many"})
    with pytest.raises(InputError, match="damaged"):
        AuditReport.from_dict({"farm_format_version": 2})
