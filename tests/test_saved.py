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
    for name, outputs in expected.items():
        if json.loads((folder / name / "config.json").read_text())["model_type"] == "farm_head":
            erased = FaRMEraser.from_pretrained(folder / name).transform(np.eye(4))
            np.testing.assert_allclose(erased, outputs, atol=1e-5)
        else:
            model = AutoModelForSequenceClassification.from_pretrained(folder / name)
            logits = model(torch.tensor([[2, 5, 7, 3]])).logits.detach()
            np.testing.assert_allclose(logits, outputs, atol=1e-4)
    report, saved = (
        AuditReport.load(folder / "report.json"),
        json.loads((folder / "report.json").read_text()),
    )
    for key in set(saved) - {"farm_format_version", "verdict"}:
        assert report.to_dict()[key] == saved[key]
    assert report.failures(max_leakage=1) == []
    report.save_html(tmp_path / "report.html")
    assert "Worst probe" in (tmp_path / "report.html").read_text()
