import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForSequenceClassification

from farm_hf import InputError

from ..tiny import make_classifier, make_rows, make_tokenizer, make_trainer, trained

pytestmark = [
    pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning"),
    pytest.mark.usefixtures("quick"),
]
TOKENS = make_tokenizer()(
    ["she was good", "he is a very bad film"], padding=True, return_tensors="pt"
)


@pytest.mark.parametrize("lora", [False, True])
def test_the_trainers_model_stays_and_the_copy_is_saved_whole(tmp_path, lora):
    model = make_classifier()
    model = get_peft_model(model, LoraConfig(task_type="SEQ_CLS")) if lora else model
    trainer = trained(tmp_path, model, make_rows(128))
    before = trainer.model.eval()(**TOKENS).logits
    constrained = trainer.constrain(make_rows(200, 1), "fpr", 0.05)
    assert torch.equal(trainer.model(**TOKENS).logits, before)

    vectors = torch.from_numpy(
        trainer.encode([{k: v[1] for k, v in TOKENS.items()} | {"gender": "m"}])
    )
    torch.testing.assert_close(constrained.plain_logits(vectors), before[1:], atol=1e-4, rtol=0)
    constrained.save_pretrained(tmp_path / "saved")
    loaded = AutoModelForSequenceClassification.from_pretrained(tmp_path / "saved")
    assert torch.equal(loaded(**TOKENS).logits, constrained(**TOKENS).logits)
    assert "has not been audited" in (tmp_path / "saved" / "README.md").read_text()


def test_a_constrained_model_is_audited_against_its_target(tmp_path):
    rows = list({row["text"]: row for row in make_rows(400)}.values())
    trainer, test = trained(tmp_path, make_classifier(), rows[:64]), rows[264:]
    constrained = trainer.constrain(rows[64:264], "parity", 0.1)
    report = make_trainer(tmp_path, constrained, None).audit(test, baseline=trainer)
    tokens = make_tokenizer()([row["text"] for row in test], padding=True, return_tensors="pt")
    right = constrained(**tokens).logits.argmax(1).numpy() == [row["label"] for row in test]
    assert report.usefulness.task_after.value == pytest.approx(np.mean(right))
    assert "target of 10.0 points" in " ".join(report.verdict)
    assert report.headline in constrained.model_card and "decision rule" in constrained.model_card


def test_a_regression_is_refused(tmp_path):
    trainer = make_trainer(tmp_path, make_classifier(num_labels=1), None)
    with pytest.raises(InputError, match="one of two or more classes"):
        trainer.constrain(make_rows(20))
