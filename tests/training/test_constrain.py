import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForSequenceClassification, BitsAndBytesConfig

from farm_hf import InputError

from ..tiny import make_classifier, make_rows, make_tokenizer, make_trainer, trained

pytestmark = [
    pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning"),
    pytest.mark.usefixtures("quick"),
]
TOKENS = make_tokenizer()(
    ["she was good", "he is a very bad film"], padding=True, return_tensors="pt"
)


@pytest.mark.parametrize(("lora", "width"), [(False, "auto"), (True, None)])
def test_the_copy_is_of_its_own_class_and_differs_only_in_its_last_layer(tmp_path, lora, width):
    model = make_classifier()
    own_class = type(model)
    model = get_peft_model(model, LoraConfig(task_type="SEQ_CLS")) if lora else model
    trainer = trained(tmp_path, model, make_rows(128), farm_narrow_width=width)
    before = trainer.model.eval()(**TOKENS, output_hidden_states=True)
    constrained = trainer.constrain(make_rows(200, 1), "fpr", 0.05)
    assert torch.equal(trainer.model(**TOKENS).logits, before.logits)
    after = constrained(**TOKENS, output_hidden_states=True)
    torch.testing.assert_close(after.hidden_states, before.hidden_states, atol=1e-4, rtol=0)
    assert type(constrained) is own_class and not torch.allclose(after.logits, before.logits)

    make_trainer(tmp_path, constrained, None).save_model(str(tmp_path / "saved"))
    loaded = AutoModelForSequenceClassification.from_pretrained(tmp_path / "saved")
    assert torch.equal(loaded(**TOKENS).logits, after.logits)
    assert not list((tmp_path / "saved").glob("*.py"))
    assert "has not been audited" in (tmp_path / "saved" / "README.md").read_text()
    assert not hasattr(trained(tmp_path, loaded, make_rows(16)).model.config, "farm_constraint")


def test_after_qlora(tmp_path):
    pytest.importorskip("bitsandbytes")
    make_classifier("llama", hidden_size=64, intermediate_size=64).save_pretrained(
        tmp_path / "base"
    )
    options = {"quantization_config": BitsAndBytesConfig(load_in_4bit=True), "pad_token_id": 0}
    base = AutoModelForSequenceClassification.from_pretrained(tmp_path / "base", **options)
    lora = LoraConfig(task_type="SEQ_CLS", init_lora_weights=False)
    trainer = make_trainer(tmp_path, get_peft_model(base, lora), None)
    trainer.constrain(make_rows(100), target_gap=1).save_pretrained(tmp_path / "saved")
    loaded = AutoModelForSequenceClassification.from_pretrained(tmp_path / "saved")
    states = [
        each.eval()(TOKENS["input_ids"], output_hidden_states=True).hidden_states[-1].float()
        for each in (loaded, trainer.model)
    ]
    torch.testing.assert_close(*states, atol=0.05, rtol=0)


def test_a_constrained_model_is_audited_against_its_target(tmp_path):
    rows = list({row["text"]: row for row in make_rows(400)}.values())
    trainer, test = trained(tmp_path, make_classifier(), rows[:64]), rows[264:]
    constrained = trainer.constrain(rows[64:264], "parity", 0.1)
    auditor = make_trainer(tmp_path, constrained, None)
    report = auditor.audit(test, baseline=trainer)
    tokens = make_tokenizer()([row["text"] for row in test], padding=True, return_tensors="pt")
    right = constrained(**tokens).logits.argmax(1).numpy() == [row["label"] for row in test]
    assert report.usefulness.task_after.value == pytest.approx(np.mean(right))
    assert "target of 10.0 points" in " ".join(report.verdict)
    auditor.save_model(str(tmp_path / "saved"))
    card = (tmp_path / "saved" / "README.md").read_text()
    assert report.headline in card and "target_gap" in card and "trust_remote_code" not in card


def test_a_regression_is_refused(tmp_path):
    trainer = make_trainer(tmp_path, make_classifier(num_labels=1), None)
    with pytest.raises(InputError, match="one of two or more classes"):
        trainer.constrain(make_rows(20))
