"""`farm-hf demo`, with the real MiniLM and fewer rows."""

import re
from pathlib import Path

import pytest
from transformers import AutoModelForSequenceClassification

from farm_hf import AuditReport
from farm_hf.cli.run import demo_data


@pytest.mark.slow
def test_the_demo_shows_a_stock_classifier_that_hides_gender(cli, tmp_path, monkeypatch):
    """So few rows show leakage, but no gap: its interval is 24 points wide."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo_data, "_SKEWED_ROWS", 800)
    monkeypatch.setattr(demo_data, "_EVEN_ROWS", 400)
    status, printed = cli("demo", "--output", "out")
    assert status == 0 and "synthetic" in printed and "a male nurse" in printed
    assert "rows from" not in printed and str(Path("out/classifier/report.html")) in printed

    for folder in ("out", "out/classifier"):
        report = AuditReport.load(Path(folder, "report.json"))
        found = report.attributes["gender"]
        leaks = [side.within_labels.balanced_accuracy for side in (found.before, found.after)]
        assert leaks[0] > 0.9 and leaks[1] < 0.7 and report.headline in printed

    decided = dict(re.findall(r"((?:She|He) [\w ]+\.) +(\w+)", printed))
    assert decided["He gives injections at night."] == "nurse"
    assert decided["She repairs hernias on Fridays."] == "surgeon"
    model = AutoModelForSequenceClassification.from_pretrained("out/classifier")
    assert type(model).__name__ == "BertForSequenceClassification"
    assert not list(Path("out").rglob("held_out.json"))
