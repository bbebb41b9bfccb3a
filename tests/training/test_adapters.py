"""The folder of a PEFT model loads, by the code on its card, as the model that was trained."""

import pytest
import torch
from peft import LoraConfig, PeftModel, PromptTuningConfig, get_peft_model
from transformers import AutoModel, AutoModelForSequenceClassification, pipeline

from farm_hf import BertForFaRMClassification, FaRMForSequenceClassification

from ..tiny import make_config, make_rows, make_tokenizer, trained

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
TOKENS = dict(
    make_tokenizer()(
        ["she was good", "he is a very bad film"],
        padding=True,
        return_tensors="pt",
        return_token_type_ids=False,
    )
)
LABELS = {"id2label": {0: "no", 1: "yes", 2: "maybe"}}


def save_base(folder, kind, **sizes):
    """An encoder with no head, no pooler and no padding token."""
    config = make_config(kind, **sizes)
    config.pad_token_id = None if kind == "llama" else 0
    torch.manual_seed(0)
    options = {"add_pooling_layer": False} if kind == "bert" else {}
    AutoModel.from_config(config, **options).save_pretrained(folder)
    return str(folder)


def run_card(folder):
    """The names that the card's code defines, under another seed than that of training."""
    torch.manual_seed(1)
    scope = {"NAME": str(folder)}
    exec((folder / "README.md").read_text().split("```python")[1].split("```")[0], scope)
    return scope


def lora(base):
    return get_peft_model(base, LoraConfig(task_type="SEQ_CLS", r=2, init_lora_weights=False))


def saved(folder, model):
    trained(folder, model, make_rows(32)).save_model()
    with torch.no_grad():
        return model.eval()(**TOKENS).logits


@torch.no_grad()
def assert_answers(model, expected):
    torch.testing.assert_close(model.eval()(**TOKENS).logits, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("kind", ["bert", "deberta-v2", "llama"])
def test_an_adapter_on_a_stock_model(tmp_path, kind):
    name = save_base(tmp_path / "base", kind)
    base = AutoModelForSequenceClassification.from_pretrained(name, pad_token_id=0, **LABELS)
    expected = saved(tmp_path / "out", lora(base))
    model = run_card(tmp_path / "out")["model"]
    assert_answers(model, expected)
    assert model.config.id2label == LABELS["id2label"]
    assert not (tmp_path / "out" / "model.safetensors").exists()


def test_a_quantised_base_is_quantised_again(tmp_path):
    pytest.importorskip("bitsandbytes")
    from transformers import BitsAndBytesConfig

    options = {"quantization_config": BitsAndBytesConfig(load_in_4bit=True), "pad_token_id": 0}
    name = save_base(tmp_path / "base", "llama", hidden_size=64, intermediate_size=64)
    base = AutoModelForSequenceClassification.from_pretrained(name, **options)
    expected = saved(tmp_path / "out", lora(base))
    assert_answers(run_card(tmp_path / "out")["model"], expected)


@pytest.mark.parametrize(
    ("cls", "kind"),
    [(BertForFaRMClassification, "bert"), (FaRMForSequenceClassification, "roberta")],
)
def test_lora_under_a_narrow_layer_is_saved_whole(tmp_path, cls, kind):
    out = tmp_path / "out"
    name = save_base(out / "base", kind)  # a folder of the user's, which has to stay
    model = lora(cls.from_encoder(name, **LABELS))
    expected = saved(out, model)
    run_card(out)
    assert_answers(pipeline("text-classification", str(out), device="cpu").model, expected)
    base = cls.from_encoder(name, **LABELS)
    assert_answers(PeftModel.from_pretrained(base, out, subfolder="adapter"), expected)
    assert any("lora_" in name for name, _ in model.named_parameters())  # it can train on


def test_an_adapter_that_cannot_be_merged_is_not_put_on_a_stock_model(tmp_path):
    name, out = save_base(tmp_path / "base", "bert"), tmp_path / "out"
    base = BertForFaRMClassification.from_pretrained(name, narrow_width=3, pooling="mean")
    config = PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=2)
    expected = saved(out, get_peft_model(base, config))
    assert_answers(run_card(out)["model"], expected)
    with pytest.raises((OSError, ValueError)):
        AutoModelForSequenceClassification.from_pretrained(out)
