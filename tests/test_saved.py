"""`saved/N/` holds tiny models and a report as format version N wrote them. Never rewrite those."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification

from farm_hf import AuditReport, FaRMEraser

pytestmark = pytest.mark.filterwarnings("ignore:Most of these vectors")
VERSIONS = sorted((Path(__file__).parent / "saved").iterdir())


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_every_format_version_still_opens(folder, tmp_path):
    expected = json.loads((folder / "outputs.json").read_text())
    for name in ("weave", "linear", "paper"):
        erased = FaRMEraser.from_pretrained(folder / name).transform(np.eye(4))
        np.testing.assert_allclose(erased, expected[name], atol=1e-5)
    for name in ("bert", "other"):
        model = AutoModelForSequenceClassification.from_pretrained(folder / name)
        logits = model(torch.tensor([[2, 5, 7, 3]])).logits.detach()
        np.testing.assert_allclose(logits, expected[name], atol=1e-4)
    report, saved = (
        AuditReport.load(folder / "report.json"),
        json.loads((folder / "report.json").read_text()),
    )
    assert report.to_dict()["attributes"] == saved["attributes"]
    assert report.usefulness.task_after.value == saved["usefulness"]["task_after"]["value"]
    assert report.failures(max_leakage=1) == []
    report.save_html(tmp_path / "report.html")
    assert "Worst probe" in (tmp_path / "report.html").read_text()
