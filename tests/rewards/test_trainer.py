import importlib
import json
import sys
from collections import Counter
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from datasets import ClassLabel, Dataset
from peft import LoraConfig
from transformers import AutoModelForSequenceClassification

import farm_hf
from farm_hf import AuditReport, InputError
from farm_hf.data.groups import read_attribute
from farm_hf.rewards.auditing import RewardAuditor
from farm_hf.rewards.pairs import PairWeights

from ..conftest import quick_audits
from ..tiny import assert_same_weights, make_pairs, make_tokenizer, moved_apart, weights
from ..training.test_adapters import run_card, save_base
from .rewarding import make_reward_model, reward_trainer, trained_on

pytestmark = [
    pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning"),
    pytest.mark.usefixtures("quick"),
]
PAIRS = make_pairs(48)
MIXED_TYPES = [pair | {"chosen_gender": True, "rejected_gender": 0} for pair in PAIRS]


def rewards_of(model, texts):
    inputs = make_tokenizer()([f"{text}[SEP]" for text in texts], padding=True, return_tensors="pt")
    with torch.no_grad():
        return model.eval()(inputs.input_ids, inputs.attention_mask).logits[:, 0].numpy()


def figures(report):
    return {f.name: f for finding in report.findings for f in finding.figures if f.name}


def test_trls_defaults_stay():
    args = farm_hf.FaRMRewardConfig("run", protected_columns="gender", use_cpu=True)
    assert (args.learning_rate, args.max_length, args.logging_steps) == (1e-4, 1024, 10)


@pytest.mark.parametrize("accumulation", [1, 2])
def test_without_the_penalty_the_update_is_trls(tmp_path, accumulation):
    pairs = [pair | {"margin": i % 3 / 2} for i, pair in enumerate(PAIRS[:43])]
    options = {"per_device_train_batch_size": 12, "gradient_accumulation_steps": accumulation}
    options |= {"center_rewards_coefficient": 0.1}
    theirs = trained_on(tmp_path, pairs, stock=True, **options)
    ours = trained_on(tmp_path, pairs, farm_lambda=0, **options)
    assert_same_weights(ours, theirs)
    for key in ("loss", "accuracy", "num_tokens"):
        assert ours.state.log_history[-2][key] == pytest.approx(theirs.state.log_history[-2][key])
    assert moved_apart(ours, trained_on(tmp_path, pairs, **options))


@pytest.mark.parametrize(
    "attribute",
    [
        {"protected_columns": ["gender"]},
        {"protected_columns": ["region"]},
        {"protected_columns": ["length", "gender"], "continuous_columns": ["length"]},
    ],
    ids=["each answer's", "the pair's", "a quantity"],
)
def test_accumulation_gives_the_update_of_one_batch(tmp_path, attribute):
    whole = trained_on(tmp_path, PAIRS, **attribute)
    parts = {"per_device_train_batch_size": 8, "gradient_accumulation_steps": 3}
    assert_same_weights(whole, trained_on(tmp_path, PAIRS, **attribute, **parts), 1e-7)
    assert moved_apart(whole, trained_on(tmp_path, PAIRS, **attribute, farm_lambda=0))
    assert whole.model.config.farm_training["settings"]["batch_size"] == 24


def test_weighted_pairs_give_no_group_an_edge():
    pairs = pd.DataFrame(make_pairs(4000))
    attribute = read_attribute([*pairs.chosen_gender, *pairs.rejected_gender], "gender", False)
    by_pair = PairWeights(attribute, attribute.memberships()).of_rows(
        None, attribute.numbers().reshape(2, -1).T.ravel(), None
    )[:, 0]
    assert (by_pair[::2] == by_pair[1::2]).all()
    wins = pairs.assign(weight=by_pair[::2]).groupby(["chosen_gender", "rejected_gender"]).weight
    assert wins.size()["m", "f"] > 5 * wins.size()["f", "m"]
    assert wins.sum()["m", "f"] == pytest.approx(wins.sum()["f", "m"], rel=0.01)
    assert wins.mean()["f", "f"] == pytest.approx(1)


def test_reweighting_is_a_weighted_loss_of_pairs(tmp_path):
    options = {"per_device_train_batch_size": 48, "farm_lambda": 0, "farm_reweight": True}
    ours, model = trained_on(tmp_path, PAIRS, **options), make_reward_model()
    kinds = [(pair["chosen_gender"], pair["rejected_gender"]) for pair in PAIRS]
    count = Counter(kinds)
    by_pair = [((count[k] + count[k[::-1]]) / 2 + 1) / (count[k] + 1) for k in kinds]
    batch = ours.data_collator(list(ours.train_dataset))
    chosen, rejected = model(**batch).logits[:, 0].chunk(2)
    (torch.tensor(by_pair) * torch.nn.functional.softplus(rejected - chosen)).mean().backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    torch.testing.assert_close(weights(ours.model), weights(model), atol=1e-6, rtol=0)


def test_the_penalty_is_not_reweighted(tmp_path):
    """One step of SGD is linear in the loss, so the penalty's part must not depend on weights."""

    def step(**options):
        return weights(trained_on(tmp_path, PAIRS[:24], **options).model)

    penalty = step(farm_lambda=3) - step(farm_lambda=0)
    weighted = step(farm_lambda=3, farm_reweight=True) - step(farm_lambda=0, farm_reweight=True)
    assert penalty.abs().max() > 1e-4
    torch.testing.assert_close(penalty, weighted, atol=1e-7, rtol=0)


def test_the_penalty_does_not_drown_the_task_while_rewards_are_small(tmp_path):
    def step(weight):
        model = make_reward_model()
        model.score.weight.data *= 1e-3
        return weights(trained_on(tmp_path, PAIRS[:24], model, farm_lambda=weight).model)

    start = make_reward_model()
    start.score.weight.data *= 1e-3
    assert (step(None) - step(0)).norm() < 0.1 * (step(0) - weights(start)).norm()


def test_class_labels_are_matched_by_name(tmp_path):
    coded = Dataset.from_list(PAIRS).cast_column("chosen_gender", ClassLabel(names=["f", "m"]))
    coded = coded.cast_column("rejected_gender", ClassLabel(names=["m", "f"]))
    assert_same_weights(trained_on(tmp_path, coded), trained_on(tmp_path, PAIRS))


def test_a_stream_trains_as_a_table_does(tmp_path):
    stream = Dataset.from_list(PAIRS).to_iterable_dataset()
    assert_same_weights(trained_on(tmp_path, stream, max_steps=2), trained_on(tmp_path, PAIRS))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda pairs: pairs.remove_columns("rejected_gender"), "both 'chosen_gender' and"),
        (lambda pairs: pairs.add_column("gender", ["f"] * 48), "Keep either 'gender'"),
        (lambda pairs: pairs.select_columns(["chosen", "rejected"]), "no 'chosen_gender' with"),
        (
            lambda _: Dataset.from_list(MIXED_TYPES),
            "'chosen_gender' holds True and False",
        ),
    ],
)
def test_missing_and_ambiguous_columns_are_named(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        trained_on(tmp_path, change(Dataset.from_list(PAIRS)))


@pytest.mark.parametrize("kind", ["llama", "deberta-v2"])
def test_a_lora_reward_model_loads_by_its_card(tmp_path, kind):
    """The Llama has no padding token, and the DeBERTa's checkpoint has no pooler."""
    config = LoraConfig(task_type="SEQ_CLS", init_lora_weights=False)
    trainer = trained_on(
        tmp_path, PAIRS, save_base(tmp_path / "base", kind), {"peft_config": config}
    )
    trainer.save_model(tmp_path / "out")
    card = (tmp_path / "out/README.md").read_text()
    assert "library_name: peft" in card and "its reward depends less on gender" in card
    texts = [pair["chosen"] for pair in PAIRS[:6]]
    found = run_card(tmp_path / "out")["reward"]([f"{text}[SEP]" for text in texts], batch_size=6)
    expected = rewards_of(trainer.model, texts)
    np.testing.assert_allclose([each["score"] for each in found], expected, atol=1e-5)


def test_making_the_trainer_sends_nothing_to_the_hub(tmp_path, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    with mock.patch("trl.trainer.base_trainer.send_telemetry") as send:
        reward_trainer(tmp_path, PAIRS)
        assert not send.called
        reward_trainer(tmp_path, PAIRS, stock=True)
        assert send.called


def test_a_pairs_own_weight_counts_as_its_copies(tmp_path):
    pairs = [pair | {"w": 1 + i % 2} for i, pair in enumerate(PAIRS[:16])]
    copies = [pair for pair in pairs for _ in range(pair["w"])]
    weighted = trained_on(tmp_path, pairs, farm_lambda=0, farm_weight_column="w")
    assert_same_weights(weighted, trained_on(tmp_path, copies, farm_lambda=0), 1e-7)


def as_chat(prompt, answer):
    return [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]


@pytest.mark.parametrize(
    "form",
    [
        lambda prompt, pair: {"prompt": prompt},
        lambda prompt, pair: {side: prompt + pair[side] for side in ("chosen", "rejected")},
        lambda prompt, pair: {side: as_chat(prompt, pair[side]) for side in ("chosen", "rejected")},
    ],
    ids=["a column", "the start of the texts", "conversations"],
)
def test_pairs_that_share_a_prompt_are_one_cluster(tmp_path, form):
    prompts = [f"{word} " * 8 for word in ("film", "book", "meal", "long", "new", "old")]
    pairs = [pair | form(prompts[i % 6], pair) for i, pair in enumerate(PAIRS)]
    tokenizer = make_tokenizer()
    tokenizer.chat_template = "{% for turn in messages %}{{ turn.content }}{% endfor %}"
    auditor = RewardAuditor(reward_trainer(tmp_path, PAIRS, given={"processing_class": tokenizer}))
    evidence = auditor.evidence(auditor.new_rows(Dataset.from_list(pairs), None, {}))
    assert (pd.factorize(evidence.data.clusters)[0] == np.arange(96) // 2 % 6).all()


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder, pairs = tmp_path_factory.mktemp("rewards"), make_pairs(240)
    options = {"optim": "adamw_torch", "learning_rate": 3e-3, "num_train_epochs": 3}
    options |= {"per_device_eval_batch_size": 128, "gradient_checkpointing": False}
    plain = trained_on(folder, pairs, farm_lambda=0, **options)
    fair = trained_on(folder, pairs, **options)
    seen = {pair[side] for pair in pairs for side in ("chosen", "rejected")}
    test = pd.DataFrame(make_pairs(400, seed=1))
    test = test[~test.chosen.isin(seen) & ~test.rejected.isin(seen)][:301].reset_index(drop=True)
    with quick_audits():
        return fair, plain, test, fair.audit(Dataset.from_pandas(test), baseline=plain)


def test_pairs_with_an_answer_that_was_trained_on_are_left_out(audited, tmp_path):
    fair, test = reward_trainer(tmp_path, PAIRS, audited[0].model), audited[2]
    trained_pairs = Dataset.from_list(make_pairs(240)).shuffle(0)
    with pytest.raises(InputError, match="fitted on 240 of these 240"):
        fair.audit(trained_pairs)
    mixed = test[:60].assign(rejected=[*test.rejected[:40], *trained_pairs["chosen"][:20]])
    assert fair.audit(Dataset.from_pandas(mixed)).rows["audited"] == 2 * 40


def test_the_audit_has_the_plain_figures(audited):
    fair, plain, test, report = audited
    found, quick = figures(report), fair.evaluate(Dataset.from_pandas(test))
    for trainer, which in ((plain, "before"), (fair, "after")):
        sides = {side: rewards_of(trainer.model, test[side]) for side in ("chosen", "rejected")}
        accuracy = np.mean(sides["chosen"] > sides["rejected"])
        assert getattr(found["pair_accuracy"], which).value == pytest.approx(accuracy)
        for side, rewards in sides.items():
            means = pd.Series(rewards).groupby(test[f"{side}_gender"]).mean()
            gap = np.ptp(means) / np.concatenate(list(sides.values())).std()
            assert getattr(found[f"reward_gap_{side}"], which).value == pytest.approx(gap, rel=0.03)
    table = report.by_group.set_index(["positive", "group"])
    assert table.rows["chosen"].to_dict() == test.chosen_gender.value_counts().to_dict()
    assert np.ptp(table.reward["chosen"]) == pytest.approx(found["reward_gap_chosen"].after.value)
    assert quick["eval_reward_gap"] == pytest.approx(found["reward_gap"].after.value)


def test_the_penalty_narrows_the_gap_and_the_gate_sees_it(audited):
    _, plain, test, report = audited
    gap = figures(report)["reward_gap"]
    assert gap.after.value < gap.before.value / 2 and report.headline.startswith("Fairer")
    limit = gap.before.value - 0.05
    assert not report.failures(max_reward_gap=limit)
    [failure] = plain.audit(Dataset.from_pandas(test)).failures(max_reward_gap=limit)
    assert "gap in reward between the groups of gender" in failure


def test_the_saved_model_is_a_stock_one_with_its_report(audited, tmp_path):
    fair, _, test, report = audited
    fair.save_model(tmp_path)
    assert "auto_map" not in json.loads((tmp_path / "config.json").read_text())
    model = AutoModelForSequenceClassification.from_pretrained(tmp_path)
    assert torch.equal(weights(model), weights(fair.model))
    card, scope = (tmp_path / "README.md").read_text(), {"NAME": str(tmp_path)}
    assert "type: reward_gap_chosen" in card and "A reward model" in card
    exec(card.split("```python")[1].split("```")[0], scope)
    score = scope["reward"](f"{test.chosen[0]}[SEP]")[0]["score"]
    assert score == pytest.approx(rewards_of(model, test.chosen[:1])[0], abs=1e-5)
    report.save_json(tmp_path / "report.json")
    assert AuditReport.load(tmp_path / "report.json").verdict == report.verdict


def test_pairs_that_are_too_long_fail_the_gate(audited, tmp_path):
    fair, _, test, _ = audited
    trainer = reward_trainer(tmp_path, PAIRS, fair.model, max_length=11)
    report = trainer.audit(Dataset.from_pandas(test), split_by=test.index // 2)
    too_long = (test[["chosen_length", "rejected_length"]].max(axis=1) > 6).sum()
    assert (
        f"{2 * too_long} answers in pairs that are longer" in report.failures(max_reward_gap=1)[0]
    )


def test_raw_pairs_are_predicted_and_a_folder_is_no_baseline(audited):
    fair, pairs = audited[0], Dataset.from_list(PAIRS)
    assert "test_reward_gap" in fair.predict(pairs).metrics
    with pytest.raises(InputError, match="baseline is a str"):
        fair.audit(pairs, baseline="plain")


def test_without_trl_only_the_reward_classes_are_missing(monkeypatch):
    monkeypatch.delitem(sys.modules, farm_hf.FaRMRewardTrainer.__module__)
    monkeypatch.setitem(sys.modules, "trl", None)
    assert not [name for name in dir(farm_hf) if "Reward" in name]
    with pytest.raises(ImportError, match="pip install trl"):
        importlib.import_module("farm_hf.rewards.trainer")
