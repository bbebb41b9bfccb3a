"""The erasing adapter on models as people load large ones: quantised, offloaded, hybrid, chat."""

import json
from pathlib import Path

import pandas as pd
import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    BitsAndBytesConfig,
)

from farm_hf import FaRMWarning, InputError, audit_adapter, erasing_adapter
from farm_hf.language.tokens import token_ids
from farm_hf.report.verdict import judge
from farm_hf.running.lora import lora_layers

from ..tiny import VOCAB, make_rows, make_tokenizer, make_trainer
from .test_adapter import TEXTS, TOKENIZER, TWINS, fit, logits

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning", "ignore:MatMul8bit")
TEMPLATE = "[CLS] {% for message in messages %}{{ message.content }} {% endfor %}"
BITS = {
    4: {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4"},
    8: {"load_in_8bit": True},
}


def make_model(kind="llama", **options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    tokens = {"vocab_size": len(VOCAB), "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    config = AutoConfig.for_model(kind, initializer_range=0.1, **sizes | heads | tokens | options)
    return AutoModelForCausalLM.from_config(config).eval()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path, tokenizer = tmp_path_factory.mktemp("llama"), make_tokenizer()
    make_model(attention_bias=True).save_pretrained(path)
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(path)
    return path


def quantised(folder, bits, auto=AutoModelForCausalLM):
    pytest.importorskip("bitsandbytes")
    config = BitsAndBytesConfig(**BITS[bits])
    return auto.from_pretrained(folder, quantization_config=config, device_map="cpu")


def updates(adapter):
    layers = lora_layers(adapter).values()
    return torch.cat(
        [(m.lora_B.default.weight @ m.lora_A.default.weight).flatten() for m in layers]
    )


def likeness(adapter, folder):
    exact = fit(AutoModelForCausalLM.from_pretrained(folder))
    return 1 - (updates(adapter) - updates(exact)).norm() / updates(exact).norm()


class ScaledFloat8(torch.nn.Linear):
    """As FP8 layers are stored, whose own kernels need a GPU: the weight lacks its scale."""

    def forward(self, x):
        return x @ self.weight.to(x).T / 64 + self.bias


@pytest.mark.slow
@pytest.mark.parametrize("bits", BITS)
def test_a_quantised_base_gives_nearly_the_float32_adapter_and_stays_as_it_was(folder, bits):
    model = quantised(folder, bits)
    adapter = fit(model)
    assert likeness(adapter, folder) > {4: 0.6, 8: 0.9}[bits]
    report = audit_adapter(adapter, TOKENIZER, TEXTS[:24], twins=TWINS[:24])
    assert report.twin_divergence.change.trend < 0
    with pytest.warns(UserWarning, match="rounding"):
        adapter.merge_and_unload()
    assert torch.equal(logits(model), logits(quantised(folder, bits)))


def test_a_weight_that_is_stored_without_its_scale(folder):
    model = AutoModelForCausalLM.from_pretrained(folder)
    for block in model.model.layers:
        layer = block.self_attn.o_proj
        layer.__class__ = ScaledFloat8
        layer.weight = torch.nn.Parameter((64 * layer.weight).to(torch.float8_e4m3fn), False)
    assert likeness(fit(model), folder) > 0.9


def test_an_offloaded_model_gives_the_same_adapter(folder, tmp_path):
    places = {"model.embed_tokens": "disk", "model.layers.1": "disk", "lm_head": "cpu"}
    places |= dict.fromkeys(["model.layers.0", "model.norm", "model.rotary_emb"], "cpu")
    model = AutoModelForCausalLM.from_pretrained(folder, device_map=places, offload_folder=tmp_path)
    before, adapter = logits(model), fit(model)
    assert likeness(adapter, folder) > 0.999
    assert audit_adapter(adapter, TOKENIZER, TEXTS[:8], twins=TWINS[:8]).twin_divergence
    adapter.save_pretrained(tmp_path / "adapter")
    fresh = AutoModelForCausalLM.from_pretrained(folder)
    loaded = PeftModel.from_pretrained(fresh, tmp_path / "adapter")
    torch.testing.assert_close(logits(loaded), logits(adapter))
    with pytest.raises(InputError, match="offloaded"):
        adapter.merge_and_unload()
    assert torch.equal(logits(model), before)


def test_an_adapter_under_which_twins_diverge_more_is_a_harm(folder):
    adapter = fit(AutoModelForCausalLM.from_pretrained(folder))
    for layer in lora_layers(adapter).values():
        layer.lora_B.default.weight.mul_(-2)
    report = audit_adapter(adapter, TOKENIZER, TEXTS, twins=TWINS)
    assert judge(report.findings, {}).grade == "harm"
    assert [finding.case for finding in report.findings if finding.topic == "gap"] == ["grew"]


@pytest.mark.parametrize(
    ("kind", "options", "mixer"),
    [
        ("lfm2", {"layer_types": ["conv", "full_attention"]}, "conv"),
        ("jamba", {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 1}, "mamba"),
    ],
)
def test_a_hybrids_other_mixers_are_named_and_can_be_covered(kind, options, mixer):
    model = make_model(kind, **options)
    with pytest.warns(FaRMWarning, match=rf"1 blocks, such as model.layers.0.{mixer},.*out_proj"):
        fit(model)
    adapter = fit(model, target_modules=[f"{mixer}.out_proj"])
    assert (logits(adapter) - logits(model)).abs().max() > 0.01


@pytest.mark.parametrize("kind", ["mixtral", "qwen2_moe"])
def test_all_linear_on_a_mixture_of_experts(kind, tmp_path):
    sizes = {"moe_intermediate_size": 16, "shared_expert_intermediate_size": 16}
    options = {"num_local_experts": 2, "num_experts": 2, "num_experts_per_tok": 2} | sizes
    adapter = fit(make_model(kind, **options), target_modules="all-linear")
    assert sum(name.endswith("q_proj") for name in lora_layers(adapter)) == 2
    adapter.save_pretrained(tmp_path)
    loaded = PeftModel.from_pretrained(make_model(kind, **options), tmp_path)
    torch.testing.assert_close(logits(loaded), logits(adapter))


def as_chat(text):
    return [{"role": "user", "content": text}]


def test_conversations_go_through_the_template_with_one_start_token(folder):
    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), make_tokenizer()
    chats, twins = ([as_chat(text) for text in texts] for texts in (TEXTS, TWINS))
    with pytest.raises(InputError, match="no chat template"):
        erasing_adapter(model, tokenizer, chats, twins=twins)
    tokenizer.chat_template = TEMPLATE
    assert token_ids(tokenizer, "[CLS] she is", 9) == token_ids(tokenizer, "she is", 9)
    assert likeness(erasing_adapter(model, tokenizer, chats, twins=twins), folder) > 0.999


@pytest.mark.slow
def test_the_command_reads_messages_however_they_are_saved(cli, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"messages": map(as_chat, TEXTS)})
    table.to_json("a.jsonl", orient="records", lines=True)
    table.to_parquet("b.parquet")
    table.to_csv("c.csv", index=False)
    table.map(json.dumps).to_csv("d.csv", index=False)
    pd.DataFrame({"messages": TEXTS}).to_csv("plain.csv", index=False)
    job, found = ["--text", "messages", "--swap", "gender", "--output", "out", "--overwrite"], set()
    for name in ("a.jsonl", "b.parquet", "c.csv", "d.csv", "plain.csv"):
        code, printed = cli("adapter", name, *job, "--model", folder)
        assert code == 0, printed
        found.add(Path("out/adapter_model.safetensors").read_bytes())
    assert len(found) == 1

    code, printed = cli("adapter", "a.jsonl", *job, "--model", "out")
    assert code == 2 and "out is an adapter" in printed


@pytest.mark.slow
def test_a_classifier_trains_with_lora_on_a_4_bit_base(folder, tmp_path, quick):
    base = quantised(folder, 4, AutoModelForSequenceClassification)
    model = get_peft_model(base, LoraConfig(task_type="SEQ_CLS", target_modules=["v_proj"]))
    rows = make_rows(128)
    options = {"optim": "adamw_torch", "learning_rate": 0.01, "num_train_epochs": 5}
    trainer = make_trainer(tmp_path, model, rows, **options)
    trainer.train()
    assert updates(model).abs().max() > 0
    assert trainer.audit(make_rows(200, seed=1)).usefulness.task_after.value > 0.9
