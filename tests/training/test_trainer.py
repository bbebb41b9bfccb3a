import copy
import json
from types import SimpleNamespace as Namespace
from unittest import mock

import datasets
import numpy as np
import pytest
import torch
from accelerate.utils import DistributedType
from peft import LoraConfig, PeftModel, get_peft_model
from scipy.stats.contingency import crosstab, expected_freq
from torch.nn import functional
from transformers import DataCollatorWithPadding, Trainer, TrainerCallback

from benchmarks import plain
from farm_hf import (
    BertForFaRMClassification,
    FaRMTrainer,
    FaRMTrainingArguments,
    InputError,
    balanced_gap,
)
from farm_hf.auditing.probes import PROBES, quick_probes
from farm_hf.training.checks import require_supported
from farm_hf.training.gradient_cache import GradientCache

from ..tiny import WIDE, make_classifier, make_rows, make_tokenizer, make_trainer, weights

pytestmark = pytest.mark.usefixtures("quick")
KINDS = ["bert", "roberta", "distilbert", "gpt2"]
ROWS = make_rows(75)


def trained(folder, model, rows=ROWS, **options):
    trainer = make_trainer(folder, model, rows, **options)
    trainer.train()
    return trainer


def batch_of(rows):
    kept = [{key: row[key] for key in ("input_ids", "attention_mask", "label")} for row in rows]
    return DataCollatorWithPadding(make_tokenizer())(kept)


def published_loss(model, batches, rows, lambdas):
    """Task loss + Σ λ (R − Rc) of a BERT, the plain way, with every graph kept."""
    z = torch.cat(
        [
            model.dropout(model.bert(b["input_ids"], b["attention_mask"]).pooler_output)
            for b in batches
        ]
    )
    loss = functional.cross_entropy(model.classifier(z), torch.cat([b["labels"] for b in batches]))
    z = functional.layer_norm(z, z.shape[1:])
    for column, weight in lambdas.items():
        known = [i for i, row in enumerate(rows) if row[column] is not None]
        onehot = functional.one_hot(
            torch.tensor(np.unique([rows[i][column] for i in known], return_inverse=True)[1])
        )
        loss = loss + weight * (plain.rate(z[known]) - plain.group_rate(z[known], onehot))
    return loss


def stepped(model, loss):
    loss.backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    return weights(model)


@pytest.mark.parametrize(("partition", "share"), [("n", 1), ("one", 0.5)])
def test_published_loss_with_two_attributes_some_unknown(tmp_path, partition, share):
    rows = [row | {"gender": row["gender"] if i % 3 else None} for i, row in enumerate(ROWS[:32])]
    reference, lambdas = make_classifier().double(), {"gender": 0.3, "region": 0.1}
    loss = published_loss(
        reference, [batch_of(rows)], rows, {k: v * share for k, v in lambdas.items()}
    )
    options = {
        "protected_columns": list(lambdas),
        "farm_lambda": lambdas,
        "farm_partition": partition,
    }
    trainer = trained(tmp_path, make_classifier().double(), rows, farm_method="paper", **options)
    torch.testing.assert_close(weights(trainer.model), stepped(reference, loss), atol=1e-10, rtol=0)
    logged = trainer.state.log_history[0]
    assert logged["loss"] == pytest.approx(loss.item())
    assert (
        logged["rate"] - logged["group_rate"] == pytest.approx(logged["rate_gap"])
        and logged["task_loss"] < logged["loss"]
    )


def test_the_second_pass_replays_the_dropout_masks(tmp_path):
    class Seed(TrainerCallback):
        def on_step_begin(self, *_, **__):
            torch.manual_seed(5)

    model, reference = make_classifier(dropout=0.3).double(), make_classifier(dropout=0.3).double()
    options = {
        "per_device_train_batch_size": 8,
        "gradient_accumulation_steps": 4,
        "farm_lambda": 0.5,
    }
    trained(
        tmp_path, model, ROWS[:32], trainer={"callbacks": [Seed()]}, farm_method="paper", **options
    )
    torch.manual_seed(5)
    loss = published_loss(
        reference, [batch_of(ROWS[i : i + 8]) for i in range(0, 32, 8)], ROWS[:32], {"gender": 0.5}
    )
    torch.testing.assert_close(weights(model), stepped(reference, loss), atol=1e-10, rtol=0)


TASKS = {
    "binary": ({}, lambda row: row["label"]),
    "multi-class": ({"num_labels": 3}, lambda row: len(row["text"]) % 3),
    "multi-label": (
        {"problem_type": "multi_label_classification"},
        lambda row: [float(row["label"]), float(row["age"] > 40)],
    ),
    "regression": ({"num_labels": 1}, lambda row: row["age"] / 70),
}


@pytest.mark.parametrize(
    ("kind", "task"),
    [*((kind, "binary") for kind in KINDS), *(("bert", task) for task in list(TASKS)[1:])],
)
def test_accumulation_equals_one_large_batch(tmp_path, kind, task):
    """75 rows: the last update is short, and so is its last batch."""
    config, label = TASKS[task]
    rows = [
        row | {"label": np.float64(label(row)) if task == "regression" else label(row)}
        for row in ROWS
    ]
    results = [
        trained(tmp_path, make_classifier(kind, **config).double(), rows, **options)
        for options in (
            {},
            {"per_device_train_batch_size": 8, "gradient_accumulation_steps": 4},
            {"farm_lambda": 0, "farm_reweight": True},
        )
    ]
    whole, parts, without = (weights(trainer.model) for trainer in results)
    torch.testing.assert_close(parts, whole, atol=1e-8, rtol=0)
    assert (whole - without).abs().max() > 1e-5
    metrics = results[0].evaluate(rows)
    assert {
        "eval_loss",
        "eval_leakage",
        "eval_mean_prediction_gap" if task == "regression" else "eval_tpr_gap",
    } <= set(metrics)


@pytest.mark.parametrize("method", ["balanced", "paper"])
def test_continuous_attribute_accumulates(tmp_path, method):
    options = {"protected_columns": ["age"], "continuous_columns": ["age"], "farm_method": method}
    whole = trained(tmp_path, make_classifier().double(), **options)
    parts = trained(
        tmp_path,
        make_classifier().double(),
        per_device_train_batch_size=8,
        gradient_accumulation_steps=4,
        **options,
    )
    torch.testing.assert_close(weights(parts.model), weights(whole.model), atol=1e-8, rtol=0)
    assert (
        whole.state.log_history[0]["rate_gap"] != 0 and whole.evaluate(ROWS)["eval_chance"] == 0.25
    )


def test_only_a_split_update_uses_the_gradient_cache(tmp_path):
    with mock.patch.object(GradientCache, "of", wraps=GradientCache.of) as fill:
        trained(tmp_path, make_classifier(), ROWS[:32])
        assert fill.call_count == 0
        trained(tmp_path, make_classifier(), ROWS[:64], gradient_accumulation_steps=2)
        assert fill.call_count == 1


def test_compute_loss_outside_the_loop_has_the_penalty(tmp_path):
    trainer = make_trainer(tmp_path, make_classifier().double(), ROWS, farm_method="paper")
    loss = trainer.compute_loss(trainer.model, next(iter(trainer.get_train_dataloader())))
    expected = published_loss(trainer.model, [batch_of(ROWS[:32])], ROWS[:32], {"gender": 0.01})
    assert loss.item() == pytest.approx(expected.item(), abs=1e-10)


def test_two_processes_equal_one(torchrun, tmp_path):
    from ..two_processes import CASES, run, run_rewards

    torchrun("-m", "tests.two_processes", tmp_path)
    for name in CASES:
        two, one = json.loads((tmp_path / f"{name}.json").read_text()), run(name, tmp_path, 32, 1)
        np.testing.assert_allclose(two["weights"], one["weights"], atol=1e-8, rtol=0, err_msg=name)
        np.testing.assert_allclose(two["encoded"], one["encoded"], atol=1e-8, rtol=0, err_msg=name)
        assert two["fitted"] == one["fitted"]
        assert (
            two["logged"] == pytest.approx(one["logged"], abs=1e-5) and two["syncs"] == one["steps"]
        )
    rewards = json.loads((tmp_path / "rewards.json").read_text())
    np.testing.assert_allclose(rewards, run_rewards(tmp_path, 32, 1), atol=1e-6, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_encode_is_what_the_last_layer_reads(tmp_path, kind):
    trainer = make_trainer(tmp_path, model := make_classifier(kind), ROWS)
    last = {"roberta": "classifier.out_proj", "gpt2": "score"}.get(kind, "classifier")
    bare_rows = [{key: row[key] for key in ("input_ids", "token_type_ids")} for row in ROWS]
    logits = model.get_submodule(last)(torch.tensor(trainer.encode(bare_rows))).detach()
    np.testing.assert_allclose(logits, trainer.predict(ROWS).predictions, atol=1e-5)


def test_reweighting_is_a_weighted_loss(tmp_path):
    rows = [
        row
        for i, row in enumerate(make_rows(60))
        if (row["gender"] == "f") == row["label"] or i % 3 == 0
    ][:32]
    y, g = (np.array([row[key] for row in rows]) for key in ("label", "gender"))
    # Kamiran and Calders' weight is a cell's expected count over its real one; each gains a row.
    table = crosstab(y, g == "m").count
    w = ((expected_freq(table) + 1) / (table + 1))[y, (g == "m").astype(int)]
    reference, batch = make_classifier().double(), batch_of(rows)
    loss = (
        functional.cross_entropy(reference(**batch).logits, batch["labels"], reduction="none")
        * torch.tensor(w)
    ).mean()
    trainer = trained(tmp_path, make_classifier().double(), rows, farm_lambda=0, farm_reweight=True)
    torch.testing.assert_close(weights(trainer.model), stepped(reference, loss), atol=1e-10, rtol=0)


@pytest.mark.parametrize("accumulation", [1, 2])
def test_custom_loss_without_lambda_is_the_plain_trainer(tmp_path, accumulation):
    def weighted(outputs, labels, num_items_in_batch):
        weight = torch.tensor([1.0, 3.0]).double()
        return (
            functional.cross_entropy(outputs.logits, labels, weight, reduction="sum")
            / num_items_in_batch
        )

    options = {
        "trainer": {"compute_loss_func": weighted},
        "gradient_accumulation_steps": accumulation,
    }
    ours = trained(tmp_path, make_classifier(dropout=0.1).double(), farm_lambda=0, **options)
    stock = Trainer(
        make_classifier(dropout=0.1).double(),
        ours.args,
        train_dataset=ROWS,
        processing_class=make_tokenizer(),
        compute_loss_func=weighted,
    )
    stock.train()
    torch.testing.assert_close(weights(ours.model), weights(stock.model), atol=1e-12, rtol=0)


@pytest.mark.parametrize(
    ("known", "counts", "penalised"),
    [(lambda i: i % 10 == 0, [4, 3, 1], False), (lambda i: i % 3, [21, 21, 8], True)],
    ids=["few known", "most known"],
)
def test_kinds_of_data_set_agree(tmp_path, known, counts, penalised):
    rows = [row | {"gender": row["gender"] if known(i) else None} for i, row in enumerate(ROWS)]
    table = datasets.Dataset.from_list(rows)
    coded = table.map(
        lambda row: {"gender": {"f": 0, "m": 1, None: -1}[row["gender"]]}
    ).cast_column("gender", datasets.ClassLabel(names=["f", "m"]))
    expected = trained(tmp_path, make_classifier().double(), rows, max_steps=3)
    logged = expected.state.log_history[:3]
    assert [entry["known_rows"] for entry in logged] == counts
    if penalised:
        assert all(entry["rate_gap"] > 0 for entry in logged)
    for data in (table, coded, coded.with_format("torch"), table.to_iterable_dataset()):
        trainer = trained(tmp_path, make_classifier().double(), data, max_steps=3)
        torch.testing.assert_close(
            weights(trainer.model), weights(expected.model), atol=1e-10, rtol=0
        )


def test_a_run_without_the_attribute_is_refused(tmp_path):
    hidden = datasets.Dataset.from_list(ROWS).with_format("torch", columns=["input_ids", "label"])
    for rows, message in (
        (hidden, "no 'gender'.*set_format"),
        ([row | {"gender": None} for row in ROWS], "No row has"),
    ):
        with pytest.raises(InputError, match=message):
            trained(tmp_path, make_classifier(), rows)


def test_bad_arguments_are_refused(tmp_path):
    for options, message in (
        ({"protected_columns": None}, "Name the protected"),
        ({"farm_lambda": [1, 2]}, "one for each"),
        ({"farm_criterion": "odds"}, "equalized_odds"),
    ):
        with pytest.raises(InputError, match=message):
            make_trainer(tmp_path, None, ROWS, **options)
    with pytest.raises(InputError, match="FaRMTrainingArguments"):
        FaRMTrainer(make_classifier())
    args = FaRMTrainingArguments(str(tmp_path), protected_columns="gender", use_cpu=True)
    zero = {"stage": 3, "offload_param": {"device": "cpu"}}
    for kind, plugin, name in (
        ("DEEPSPEED", {"zero_optimization": {"stage": 1}}, "ZeRO 1"),
        ("DEEPSPEED", {"zero_optimization": zero}, "offload_param"),
        ("DEEPSPEED", {"zero_optimization": {"stage": 2}, "fp16": {"enabled": True}}, "fp16"),
        ("FSDP", None, "FSDP 1"),
        ("MEGATRON_LM", None, "MEGATRON_LM"),
    ):
        state = Namespace(deepspeed_plugin=Namespace(deepspeed_config=plugin), is_fsdp2=False)
        with pytest.raises(InputError, match=name):
            require_supported(args, Namespace(distributed_type=DistributedType(kind), state=state))


@pytest.mark.parametrize("criterion", ["equalized_odds", "parity"])
def test_the_default_loss_is_the_task_loss_plus_the_public_penalty(
    tmp_path, criterion, monkeypatch
):
    calls = []

    def watched(z, *given, generator, **options):
        calls.append(generator.get_state())
        return balanced_gap(z, *given, generator=generator, **options)

    monkeypatch.setattr("farm_hf.training.penalty.balanced_gap", watched)
    options = {"farm_criterion": criterion, "farm_reweight": False}
    narrowed = trained(tmp_path, make_classifier().double(), ROWS[:32], learning_rate=0).model
    reference, batch = copy.deepcopy(narrowed), batch_of(ROWS[:32])
    calls.clear()
    trainer = trained(tmp_path, narrowed, ROWS[:32], **options)
    z = reference.bert(batch["input_ids"], batch["attention_mask"]).last_hidden_state[:, 0]
    groups = torch.tensor([row["gender"] == "m" for row in ROWS[:32]])
    labels, (state,) = batch["labels"] if criterion == "equalized_odds" else None, calls
    z = (z - z.mean(0))[:, z.any(0)]
    gap = balanced_gap(z, groups, labels, generator=torch.Generator().set_state(state))
    expected = stepped(reference, reference(**batch).loss + 2.5 * gap)
    torch.testing.assert_close(weights(trainer.model), expected, atol=1e-10, rtol=0)


def test_lambda_warms_up(tmp_path):
    history = trained(
        tmp_path, make_classifier(), farm_method="paper", farm_lambda=1, farm_warmup_steps=2
    ).state.log_history[:3]
    assert [
        (step["loss"] - step["task_loss"]) / step["rate_gap"] for step in history
    ] == pytest.approx([0.5, 1, 1], rel=1e-3)


@pytest.mark.parametrize("metric", ["tpr_gap", "leakage"])
def test_the_fairest_checkpoint_is_loaded(tmp_path, metric):
    figures = iter([0.3, 0.1, 0.2])
    options = {
        "per_device_eval_batch_size": 75,
        "farm_eval_probe": metric == "leakage",
        "eval_strategy": "steps",
        "save_strategy": "steps",
        "eval_steps": 1,
        "save_steps": 1,
        "load_best_model_at_end": True,
        "metric_for_best_model": metric,
    }
    real = trained(tmp_path / "a", make_classifier(), trainer={"eval_dataset": ROWS}, **options)
    assert real.state.best_metric == min(
        e[f"eval_{metric}"] for e in real.state.log_history if "eval_loss" in e
    )
    given = {"eval_dataset": ROWS, "compute_metrics": lambda _: {metric: next(figures)}}
    assert trained(
        tmp_path / "b", make_classifier(), trainer=given, **options
    ).state.best_model_checkpoint.endswith("-2")


def test_resume_gives_the_same_weights(tmp_path):
    options = {
        "per_device_train_batch_size": 8,
        "gradient_accumulation_steps": 2,
        "num_train_epochs": 2,
        "optim": "adamw_torch",
        "learning_rate": 1e-3,
        "train_sampling_strategy": "random",
        "save_strategy": "steps",
        "save_steps": 3,
        "farm_warmup_steps": 0.5,
    }
    unbroken = trained(tmp_path, make_classifier(dropout=0.2), **options)
    resumed = make_trainer(tmp_path / "again", make_classifier(dropout=0.2), ROWS, **options)
    resumed.train(resume_from_checkpoint=str(tmp_path / "checkpoint-3"))
    torch.testing.assert_close(weights(resumed.model), weights(unbroken.model), atol=0, rtol=0)


def test_mixed_precision_and_checkpointing(tmp_path):
    options = {"per_device_train_batch_size": 16, "gradient_accumulation_steps": 2, "max_steps": 1}
    options |= WIDE
    start = weights(make_classifier())
    exact, checkpointed, half = (
        weights(trained(tmp_path, make_classifier(dropout=0.1), **options | more).model) - start
        for more in ({}, {"gradient_checkpointing": True}, {"bf16": True})
    )
    torch.testing.assert_close(checkpointed, exact)
    assert functional.cosine_similarity(half, exact, 0) > 0.9 and not torch.equal(half, exact)


@pytest.mark.parametrize("narrow", [False, True])
def test_lora(tmp_path, encoder_dir, narrow):
    def base():
        return (
            BertForFaRMClassification.from_pretrained(encoder_dir) if narrow else make_classifier()
        )

    model = get_peft_model(base(), LoraConfig(task_type="SEQ_CLS", r=2, init_lora_weights=False))
    before = {name: p.clone() for name, p in model.named_parameters() if "lora_" in name}
    only_penalty = {
        "compute_loss_func": lambda outputs, labels, num_items_in_batch: outputs.logits.sum() * 0
    }
    trained(
        tmp_path,
        model,
        trainer=only_penalty,
        gradient_checkpointing=True,
        gradient_accumulation_steps=2,
    )
    assert before and not any(
        torch.equal(p, model.get_parameter(name)) for name, p in before.items()
    )

    trainer = trained(tmp_path, model)
    assert {"eval_loss", "eval_tpr_gap"} <= set(trainer.evaluate(ROWS))
    without_attribute = trainer.predict(
        [{k: v for k, v in row.items() if k != "gender"} for row in ROWS]
    )
    assert (
        without_attribute.predictions.shape == (75, 2) and "test_loss" in without_attribute.metrics
    )
    trainer.save_model(str(tmp_path / "out"))
    batch = batch_of(ROWS)
    reloaded = PeftModel.from_pretrained(base(), tmp_path / "out" / ("adapter" * narrow)).eval()
    for other in (reloaded, copy.deepcopy(reloaded).merge_and_unload()):
        torch.testing.assert_close(
            other(**batch).logits, model.eval()(**batch).logits, atol=1e-5, rtol=0
        )


@mock.patch.dict(PROBES, quick_probes(PROBES))
def test_training_hides_the_attribute_and_the_card_says_so(tmp_path, encoder_dir):
    from huggingface_hub import ModelCard

    def rows(count, seed):
        """A third of the texts lose the word that gives the label, so a model has to guess."""
        return [
            row | dict(make_tokenizer()(row["text"].rsplit(" ", i % 3 == 0)[0]))
            for i, row in enumerate(make_rows(count, seed))
        ]

    skewed = [
        row
        for i, row in enumerate(rows(1200, 0))
        if (row["gender"] == "f") == row["label"] or i % 4 == 0
    ]

    def run(**options):
        torch.manual_seed(0)
        model = BertForFaRMClassification.from_pretrained(encoder_dir, pooling="mean")
        return trained(
            tmp_path,
            model,
            skewed,
            optim="adamw_torch",
            learning_rate=5e-3,
            num_train_epochs=8,
            per_device_train_batch_size=64,
            per_device_eval_batch_size=200,
            logging_steps=20,
            **options,
        )

    baseline, trainer, test = run(farm_lambda=0), run(), rows(600, seed=1)
    report = trainer.audit(test, baseline=baseline)
    found = report.attributes["gender"]
    # The other rows are coin flips for any model, so accuracy is judged where it can be earned.
    answerable = [row for i, row in enumerate(test) if i % 3]
    assert trainer.evaluate(answerable)["eval_task_accuracy"] > 0.98
    assert found.change["balanced_accuracy"].value < -0.1
    assert (
        found.after.fairness.gaps["tpr_gap_rms"].value
        < found.before.fairness.gaps["tpr_gap_rms"].value / 2
    )
    assert (
        report.encoder_leakage["gender"].balanced_accuracy > found.after.leakage.balanced_accuracy
    )
    trainer.save_model(str(tmp_path / "final"))
    assert {path.suffix for path in (tmp_path / "final").iterdir()} == {
        ".json",
        ".safetensors",
        ".py",
        ".md",
    }
    card = ModelCard.load(tmp_path / "final" / "README.md")
    figures = {result.metric_type: result.metric_value for result in card.data.eval_results}
    assert figures["leakage"] == pytest.approx(found.after.leakage.balanced_accuracy, abs=1e-4)
    assert "classifier.out" in card.text and "encoder below" in card.text
    assert str(encoder_dir) not in card.content and not any(
        row["text"] in card.content for row in test
    )
