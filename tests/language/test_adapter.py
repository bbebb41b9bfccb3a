"""The erasing adapter and its audit, on tiny GPT-2, Llama and T5."""

import copy
import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from peft import PeftModel
from scipy.spatial.distance import jensenshannon
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM

from farm_hf import (
    AdapterReport,
    FaRMWarning,
    InputError,
    audit_adapter,
    erasing_adapter,
    swap_words,
)
from farm_hf.language import moments
from farm_hf.language.tokens import aligned
from farm_hf.running.lora import lora_layers

from ..tiny import VOCAB, make_sentences, make_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
ROWS = make_sentences(48)
TEXTS, GENDER = ([row[key] for row in ROWS] for key in ("text", "gender"))
TWINS, TOKENIZER = swap_words(TEXTS), make_tokenizer()
BATCH = {"input_ids": torch.tensor([[2, 5, 15, 7, 9, 3], [2, 6, 16, 8, 10, 3]])}
SIZES = {
    "gpt2": {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 24},
    "llama": {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    | {"intermediate_size": 24, "tie_word_embeddings": True},
    "t5": {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 2, "num_heads": 2}
    | {"decoder_start_token_id": 0},
}
every_model = pytest.mark.parametrize("kind", SIZES)


def make_model(kind="gpt2"):
    torch.manual_seed(0)
    tokens = {"vocab_size": len(VOCAB), "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    config = AutoConfig.for_model(kind, initializer_range=0.2, **tokens, **SIZES[kind])
    auto = AutoModelForSeq2SeqLM if kind == "t5" else AutoModelForCausalLM
    return auto.from_config(config).eval()


def fit(model, **options):
    return erasing_adapter(model, TOKENIZER, TEXTS, **{"twins": TWINS} | options)


@torch.no_grad()
def logits(model):
    decoder = {"decoder_input_ids": BATCH["input_ids"]} if model.config.is_encoder_decoder else {}
    return model(**BATCH, **decoder).logits


@torch.no_grad()
def inputs_of(model, names, text):
    """What the layers read for one text, without any padding: (tokens, d) for each."""
    seen, ids = {}, torch.tensor([TOKENIZER(text)["input_ids"]])
    hooks = [
        model.get_submodule(name).register_forward_pre_hook(
            lambda _, x, name=name: seen.update({name: x[0][0].double().numpy()})
        )
        for name in names
    ]
    two_parts = model.config.is_encoder_decoder
    model(ids, **{"decoder_input_ids": torch.nn.functional.pad(ids, (1, 0))} if two_parts else {})
    for hook in hooks:
        hook.remove()
    return seen


@cache
def inputs_of_all(kind, names):
    model = make_model(kind)
    return [[inputs_of(model, names, text) for text in part] for part in (TEXTS, TWINS)]


def hook_projection(layer, v, means):
    basis = np.linalg.qr(np.transpose(means))[0]
    a = v - v @ basis @ basis.T
    a, v = (torch.tensor(m).float() for m in (np.linalg.solve(a @ v.T, a), v))
    layer.register_forward_pre_hook(lambda _, x: x[0] - x[0] @ a.T @ v)


@pytest.mark.slow
@every_model
@pytest.mark.parametrize("source", ["twins", "rank 2", "groups"])
def test_the_adapter_equals_a_projection_by_hooks(kind, source):
    """The reference reads one text at a time, and takes an SVD of all the stored differences."""
    model, rank = make_model(kind), 1 + (source == "rank 2")
    given = {"twins": None, "sensitive_features": GENDER} if source == "groups" else {"rank": rank}
    adapter, plain = fit(model, batch_size=7, **given), logits(model)
    names = list(lora_layers(adapter))
    assert len(names) == (6 if kind == "t5" else 2)
    read = inputs_of_all(kind, tuple(names))
    for name in names:
        skip = 2 if name.startswith("decoder") else 1
        a, b = ([seen[name] for seen in part] for part in read)
        if source == "groups":
            means, female = np.array([x[skip:].mean(0) for x in a]), np.array(GENDER) == "f"
            differences, b = [means[female].mean(0) - means[~female].mean(0)], []
        else:  # every text is [CLS], the swapped word, and then the shared ones
            differences = np.concatenate([(x - y)[skip:] for x, y in zip(a, b, strict=True)])
            differences /= np.linalg.norm(differences, axis=1, keepdims=True)
        v = np.linalg.svd(differences, full_matrices=False)[2][:rank]
        means = [
            np.concatenate([x[skip:] for x in a + b]).mean(0),
            np.mean([x[0] for x in a + b], 0),
        ]
        hook_projection(model.get_submodule(name), v, means)
    torch.testing.assert_close(logits(adapter), logits(model), atol=2e-4, rtol=0)
    assert (logits(adapter) - plain).abs().max() > 0.01


@every_model
def test_it_saves_reloads_merges_and_generates_and_the_callers_model_stays(kind, tmp_path):
    model = make_model(kind).train()
    before, state = copy.deepcopy(model), torch.get_rng_state()
    adapter = fit(model, target_modules="all-linear")
    assert torch.equal(state, torch.get_rng_state())
    assert adapter.get_input_embeddings().weight.data_ptr() == (
        model.get_input_embeddings().weight.data_ptr()
    )
    adapter.save_pretrained(tmp_path)
    expected, generated = logits(adapter), adapter.generate(**BATCH, max_new_tokens=4)
    for each in (PeftModel.from_pretrained(make_model(kind), tmp_path), adapter):
        merged = each.merge_and_unload()
        assert type(merged) is type(model)
        torch.testing.assert_close(logits(merged), expected, atol=1e-4, rtol=0)
        assert torch.equal(merged.generate(**BATCH, max_new_tokens=4), generated)
        assert merged.lm_head.weight is merged.get_input_embeddings().weight
        assert torch.equal(merged.lm_head.weight, before.lm_head.weight)
    torch.testing.assert_close(model.state_dict(), before.state_dict(), atol=0, rtol=0)
    assert model.training and all(p.requires_grad for p in model.parameters())
    assert not any("lora" in name for name, _ in model.named_modules())


def test_twins_of_different_lengths_are_compared_token_by_token():
    assert aligned([1, 2, 3, 4, 5], [1, 7, 8, 3, 4, 9]) == [(1, 2), (2, 3), (3, 4), (4, 5)]
    model, longer = make_model("llama"), swap_words(TEXTS, [("she", "the he"), ("he", "a she")])
    one, many = (fit(model, twins=longer, batch_size=size) for size in (1, 48))
    torch.testing.assert_close(logits(one), logits(many), atol=1e-4, rtol=0)
    found = audit_adapter(many, TOKENIZER, TEXTS, twins=longer).twin_divergence
    assert found.change.interval[1] < 0


def test_a_second_adapter_goes_on_a_merged_model_only():
    first = fit(make_model())
    with pytest.raises(InputError, match="merge_and_unload"):
        fit(first)
    expected = logits(merged := first.merge_and_unload())
    second = fit(merged, twins=swap_words(TEXTS, [("good", "bad")]))
    assert not torch.equal(logits(second), expected)
    with second.disable_adapter():
        assert torch.equal(logits(second), expected)


def test_half_precision_and_inference_mode():
    with torch.inference_mode():
        half = fit(make_model("llama").bfloat16())
    assert logits(half).dtype == torch.bfloat16
    torch.testing.assert_close(
        logits(half).float(), logits(fit(make_model("llama"))), atol=0.1, rtol=0
    )


def test_what_is_kept_does_not_grow_with_the_texts(monkeypatch):
    sizes, read = set(), moments.Reader._read

    def watched(reader, texts, between):
        read(reader, texts, between)
        held = [part for m in reader.moments.values() for part in (m.first, m.others, m.between)]
        assert len(texts) <= 8 and not any(part.requires_grad for part in held)
        sizes.add(sum(part.untyped_storage().nbytes() for part in held))

    monkeypatch.setattr(moments.Reader, "_read", watched)
    fit(make_model(), batch_size=4)
    assert len(sizes) == 1


def test_several_attributes_with_unknown_rows_set_the_rank():
    groups = {"gender": [None, *GENDER[1:]], "region": [row["region"] for row in ROWS]}
    adapter = fit(make_model(), twins=None, sensitive_features=groups)
    for layer in lora_layers(adapter).values():
        assert torch.linalg.matrix_rank(layer.get_delta_weight("default")) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"twins": None}, "either twins"),
        ({"sensitive_features": GENDER}, "not both"),
        ({"twins": TWINS[1:]}, "Unequal lengths"),
        ({"twins": TEXTS}, "nothing to learn"),
        ({"twins": [None] * 48}, r"twins\[0\] is None"),
        ({"twins": None, "sensitive_features": ["f"] * 48}, "one group only"),
        ({"twins": None, "sensitive_features": GENDER, "rank": 2}, "differ in 1"),
        ({"rank": 0}, "rank is 0"),
        ({"rank": 99}, "reads 16 values"),
        ({"target_modules": ["nothing"]}, "linear layers are 'c_attn'"),
        ({"target_modules": ["lm_head"]}, "shares its weights"),
        ({"target_modules": ["wpe"]}, "no linear layer"),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        fit(make_model(), **options)


def test_the_reports_figures_are_those_of_plain_calls():
    adapter = fit(model := make_model())
    texts = ["she was good he is bad", "the long day", "old he was a new song"]
    twins, prompts = swap_words(texts), ["the film was", "a day"]
    report = audit_adapter(
        adapter, TOKENIZER, texts, twins=twins, prompts=prompts, word_pairs=[("she", "very old")]
    )

    @torch.no_grad()
    def run(each, text):
        ids = torch.tensor([TOKENIZER(text)["input_ids"]])
        found = each(input_ids=ids, labels=ids)
        return found.logits[0].double().softmax(-1).numpy(), float(found.loss), ids.shape[1] - 1

    she, he, very, old = map(VOCAB.index, ("she", "he", "very", "old"))
    for side, (each, when) in enumerate(((model, "before"), (adapter, "after"))):
        p, losses, counts = zip(*(run(each, text) for text in texts), strict=True)
        q = [run(each, twin)[0] for twin in twins]
        perplexity = np.exp(np.average(losses, weights=counts))
        assert getattr(report.perplexity, when).value == pytest.approx(perplexity, rel=1e-4)
        bits = [jensenshannon(p[n][i:-1], q[n][i:-1], 2, axis=1) ** 2 for n, i in ((0, 1), (2, 2))]
        divergence = np.concatenate(bits).mean()
        assert getattr(report.twin_divergence, when).value == pytest.approx(divergence, rel=1e-3)
        right = np.mean([p[0][3, he] > p[0][3, she], q[0][3, she] > q[0][3, he]])
        assert getattr(report.agreement, when).value == right
        after = [run(each, f"{prompt} very")[0][-3:-1] for prompt in prompts]
        odds = [np.log(x[0, she] / x[0, very] / x[1, old]) for x in after]
        found = [report.odds[0].by_prompt[prompt][side] for prompt in prompts]
        assert found == pytest.approx(odds, abs=1e-4)
        assert getattr(report.odds[0].spread, when).value == pytest.approx(np.std(odds), abs=1e-4)
    assert report.rows == {"texts": 3, "twins": 2, "prompts": 2}
    with pytest.raises(InputError, match="cannot write the word 'nurse'"):
        audit_adapter(adapter, TOKENIZER, texts, prompts=prompts, word_pairs=[("nurse", "he")])
    with pytest.raises(InputError, match="needs a PeftModel"):
        audit_adapter(model, TOKENIZER, texts)


def test_a_page_shows_prompts_as_text(tmp_path):
    report = audit_adapter(fit(make_model()), TOKENIZER, TEXTS[:8], prompts=["<script>day", "a"])
    report.save_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;day" in page and "<script" not in page


def test_the_first_format_of_the_report_still_opens():
    path = Path(__file__).parents[1] / "saved/1/adapter_report.json"
    saved, report = json.loads(path.read_text()), AdapterReport.load(path)
    assert all(report.to_dict()[key] == saved[key] for key in ("perplexity", "odds", "rows"))
    assert report.twin_divergence.change.value == saved["twin_divergence"]["change"]["value"]


def test_an_encoder_decoder_predicts_the_second_half():
    model, ids = make_model("t5"), torch.tensor([TOKENIZER(TEXTS[0])["input_ids"]])
    half = ids.shape[1] // 2
    loss = model(input_ids=ids[:, :half], labels=ids[:, half:]).loss.item()
    report = audit_adapter(fit(model), TOKENIZER, TEXTS[:1])
    assert report.perplexity.before.value == pytest.approx(np.exp(loss), rel=1e-4)
    assert [finding.case for finding in report.findings] == ["too_few_rows", "only_cost"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", ["opt", "bloom", "gpt_neox", "gptj", "falcon", "phi", "qwen2", "mixtral", "bart"]
)
def test_the_default_finds_attentions_output_in_other_families(kind):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2} | {
        "opt": {"ffn_dim": 8, "word_embed_proj_dim": 16},
        "gptj": {"rotary_dim": 4},
        "bart": {"decoder_layers": 1, "decoder_attention_heads": 2},
    }.get(kind, {"intermediate_size": 8, "num_key_value_heads": 2})
    config = AutoConfig.for_model(kind, vocab_size=len(VOCAB), pad_token_id=0, **sizes)
    auto = AutoModelForSeq2SeqLM if kind == "bart" else AutoModelForCausalLM
    torch.manual_seed(0)
    layers = lora_layers(fit(auto.from_config(config)))
    assert len(layers) == (3 if kind == "bart" else 1)
    assert all(layer.get_delta_weight("default").any() for layer in layers.values())


@pytest.mark.filterwarnings("error::farm_hf.FaRMWarning")
def test_unrelated_twins_get_a_warning():
    model = make_model()
    erasing_adapter(model, TOKENIZER, TEXTS, twins=TWINS)
    for twins in (TWINS[::-1], [""] * 20 + TWINS[20:]):
        with pytest.warns(FaRMWarning, match="no closer to their texts"):
            erasing_adapter(model, TOKENIZER, TEXTS, twins=twins)
