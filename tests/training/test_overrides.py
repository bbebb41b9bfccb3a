"""A subclass keeps the penalty, or is told at the first step why it cannot."""

import inspect

import datasets
import numpy as np
import pytest
import torch
import transformers.trainer
from accelerate.data_loader import DataLoaderShard
from torch.nn import functional
from torch.utils.data import DataLoader, WeightedRandomSampler
from transformers import DataCollatorWithPadding, Trainer, TrainingArguments, Wav2Vec2Model

from farm_hf import (
    FaRMMixin,
    FaRMTrainer,
    FaRMTrainingArguments,
    FaRMWarning,
    InputError,
)

from ..tiny import (
    WIDE,
    ClassWeighted,
    assert_same_weights,
    make_classifier,
    make_rows,
    make_tokenizer,
    make_trainer,
    moved_apart,
    trained,
)

pytestmark = pytest.mark.usefixtures("quick")
ROWS = make_rows(43)
SPLIT = {"per_device_train_batch_size": 8, "gradient_accumulation_steps": 4}


def run(folder, cls=None, rows=ROWS, **options):
    return trained(folder, make_classifier().double(), rows, cls=cls, **options)


class Weighted(ClassWeighted, FaRMTrainer):
    pass


def test_class_weights_get_the_penalty_and_the_step_of_one_large_batch(tmp_path):
    def weighted(outputs, labels, num_items_in_batch):
        return functional.cross_entropy(outputs.logits, labels, torch.tensor([1.0, 3.0]).double())

    whole = run(tmp_path, Weighted)
    by_function = run(tmp_path, trainer={"compute_loss_func": weighted}, farm_reweight=True)
    assert_same_weights(whole, by_function)
    assert_same_weights(whole, run(tmp_path, Weighted, **SPLIT))
    assert moved_apart(whole, run(tmp_path, Weighted, farm_lambda=0, farm_reweight=True))
    assert {"eval_loss", "eval_tpr_gap"} <= set(whole.evaluate(ROWS))

    plain = run(tmp_path, Weighted, farm_lambda=0, **SPLIT)
    stock = type("Stock", (ClassWeighted, Trainer), {})
    stock = stock(make_classifier().double(), whole.args, None, ROWS, None, make_tokenizer())
    stock.train()
    assert_same_weights(plain, stock)


class OtherTrainer(ClassWeighted, Trainer):
    """As a library's trainer has it: an argument, a loss, a scaling and a log of its own."""

    def __init__(self, model, args, *, tag, **kwargs):
        super().__init__(model, args, **kwargs)
        self.tag = tag
        self.loss_is_scaled_for_ga = False

    def log(self, logs, start_time=None):
        super().log(logs | {"tag": self.tag}, start_time)


def test_the_mixin_joins_another_trainer(tmp_path):
    class Joined(FaRMMixin, OtherTrainer):
        pass

    joined = run(tmp_path, Joined, trainer={"tag": 7}, farm_eval_probe=False, **SPLIT)
    assert not isinstance(joined, FaRMTrainer)
    assert_same_weights(joined, run(tmp_path, Weighted))
    assert {"tag", "rate_gap"} <= set(joined.state.log_history[0])
    assert "eval_tpr_gap" in joined.evaluate(ROWS)
    assert joined.model.config.farm_training["settings"]["steps_with_penalty"] == 2


class CallsSuper(FaRMTrainer):
    def compute_loss(self, model, inputs, return_outputs=False, **kwargs):
        return super().compute_loss(model, inputs, return_outputs, **kwargs)


class CallsSuperTwice(CallsSuper):
    def compute_loss(self, model, inputs, return_outputs=False, **kwargs):
        return super().compute_loss(model, inputs, return_outputs, **kwargs)


class KeepsOnlyTheOutputs(FaRMTrainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        outputs = super().compute_loss(model, inputs, True)[1]
        loss = functional.cross_entropy(outputs.logits, inputs["labels"], reduction="sum")
        loss = loss / num_items_in_batch
        return (loss, outputs) if return_outputs else loss


class LooksFirst(FaRMTrainer):
    calls = 0

    def compute_loss(self, model, inputs, return_outputs=False, **kwargs):
        with torch.no_grad():
            model(**inputs)
        outputs = model(**inputs)
        self.calls += model.training
        return (outputs.loss, outputs) if return_outputs else outputs.loss


class OwnSteps(FaRMTrainer):
    def training_step(self, model, inputs, num_items_in_batch=None):
        loss = self.compute_loss(model.train(), inputs)
        self.accelerator.backward(loss)
        return loss.detach()

    def prediction_step(self, model, inputs, prediction_loss_only, ignore_keys=None):
        assert set(inputs) <= set(inspect.signature(model.forward).parameters)
        return model(**inputs).loss.detach(), None, None


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    trainer = run(tmp_path_factory.mktemp("run"), farm_eval_probe=False)
    return trainer, trainer.evaluate(ROWS)


@pytest.mark.parametrize("cls", [CallsSuperTwice, KeepsOnlyTheOutputs, LooksFirst, OwnSteps])
def test_any_way_to_write_the_same_loss_gives_the_same_update(tmp_path, cls, expected):
    trainer = run(tmp_path, cls, farm_eval_probe=False, **SPLIT)
    assert_same_weights(trainer, expected[0])
    metrics = trainer.evaluate(ROWS)
    assert all(metrics[k] == pytest.approx(expected[1][k]) for k in ("eval_loss", "eval_tpr_gap"))
    assert getattr(trainer, "calls", 6) == 6  # the caching pass never got as far


@pytest.mark.parametrize("prepared", [False, True])
def test_the_users_own_loaders(tmp_path, prepared):
    def sampler():
        chances = [1 + 2 * row["label"] for row in ROWS]
        return WeightedRandomSampler(chances, 64, generator=torch.Generator().manual_seed(0))

    class Sampled(FaRMTrainer):
        def get_train_dataloader(self):
            loader = DataLoader(table, 32, sampler=sampler(), collate_fn=self.data_collator)
            return self.accelerator.prepare(loader) if prepared else loader

        def get_eval_dataloader(self, eval_dataset=None):
            return DataLoader(eval_dataset, 16, collate_fn=self.data_collator)

    table = datasets.Dataset.from_list(ROWS).select_columns(["input_ids", "label", "gender"])
    trainer = run(tmp_path, Sampled, None, farm_reweight=False, **WIDE)
    drawn = [ROWS[i] for i in sampler()]
    assert_same_weights(trainer, run(tmp_path, None, drawn, farm_reweight=False, **WIDE))
    assert "eval_tpr_gap" in trainer.evaluate(table)


class GoesRoundTheLoss(FaRMTrainer):
    def training_step(self, model, inputs, num_items_in_batch=None):
        self.compute_loss(model, inputs)
        loss = model(inputs["input_ids"], labels=inputs["labels"]).loss
        loss.backward()
        return loss.detach()


class OwnBatchSamples(FaRMTrainer):
    def get_batch_samples(self, epoch_iterator, num_batches, device):
        return [next(epoch_iterator) for _ in range(num_batches)], None


class SkipsTheLastLayer(FaRMTrainer):
    def compute_loss(self, model, inputs, **kwargs):
        return model.bert(inputs["input_ids"]).pooler_output.mean()


class IgnoresTheLogits(FaRMTrainer):
    def compute_loss(self, model, inputs, **kwargs):
        return model(**inputs, output_hidden_states=True).hidden_states[-1].mean()


class DoublesTheBatch(FaRMTrainer):
    def compute_loss(self, model, inputs, **kwargs):
        return model(**{name: torch.cat([x, x]) for name, x in inputs.items()}).loss


class ListOfBatches(FaRMTrainer):
    def get_train_dataloader(self):
        return [self.data_collator([{"input_ids": [2, 5, 3], "label": 0}])]


@pytest.mark.parametrize(
    ("cls", "message"),
    [
        (GoesRoundTheLoss, "without the penalty.*training_step"),
        (OwnBatchSamples, "get_batch_samples must call super"),
        (SkipsTheLastLayer, "did not reach classifier"),
        (IgnoresTheLogits, "does not depend on classifier"),
        (DoublesTheBatch, "read 64 rows for a batch of 32"),
        (ListOfBatches, "a list, does not collate"),
    ],
)
def test_what_would_lose_the_penalty_is_an_error_before_any_update(tmp_path, cls, message):
    trainer = make_trainer(tmp_path, make_classifier(), ROWS, cls=cls, **WIDE)
    with pytest.raises(InputError, match=message):
        trainer.train()
    assert_same_weights(trainer, make_classifier(), 0)


def test_a_collator_that_parts_rows_from_their_groups_is_an_error(tmp_path):
    pad = DataCollatorWithPadding(make_tokenizer())
    for collate, message in (
        (lambda rows: pad(sorted(rows, key=lambda row: len(row["input_ids"]))), "reorders"),
        (lambda rows: pad(rows[1:]), "drops"),
        (lambda rows: pad([r | {"label": [0.3, 0.7]} for r in rows]), "unlike the data set"),
    ):
        with pytest.raises(InputError, match=message):
            run(tmp_path, trainer={"data_collator": collate})


def test_one_loader_serves_two_trainers(tmp_path, expected):
    rows = [{key: row[key] for key in ("input_ids", "label", "gender")} for row in ROWS]
    loader = DataLoader(rows, 32, collate_fn=DataCollatorWithPadding(make_tokenizer()))
    shared = type("Shared", (FaRMTrainer,), {"get_train_dataloader": lambda self: loader})
    run(tmp_path, shared, None, farm_lambda=0)
    assert_same_weights(run(tmp_path, shared, None), expected[0])


def test_a_protected_layer_that_cannot_move_is_an_error(tmp_path):
    frozen, unlisted = make_classifier(), make_classifier()
    frozen.bert.requires_grad_(False)
    frozen.enable_input_require_grads()  # as gradient checkpointing does
    given = {"optimizers": (torch.optim.SGD(unlisted.classifier.parameters(), 0.1), None)}
    for model, more in ((frozen, None), (unlisted, given)):
        with pytest.raises(InputError, match="No weight below classifier"):
            trained(tmp_path, model, ROWS, trainer=more, **WIDE)
    assert trained(tmp_path, frozen, ROWS, farm_lambda=0, farm_reweight=True).state.global_step == 2


def test_rows_that_leave_nothing_to_compare(tmp_path):
    with pytest.raises(InputError, match="nothing to compare"):
        run(tmp_path, rows=[row | {"gender": row["label"]} for row in ROWS])
    with pytest.warns(FaRMWarning) as caught:
        run(tmp_path, rows=ROWS[:12], per_device_train_batch_size=1)
    assert "1 row(s)" in str(caught[0].message) and "accumulation" in str(caught[0].message)
    with pytest.warns(FaRMWarning, match="Only 0 of 6 updates"):
        run(
            tmp_path,
            rows=sorted(ROWS, key=lambda row: row["gender"]),
            per_device_train_batch_size=8,
        )


def test_several_gpus_in_one_process(tmp_path, monkeypatch, expected):
    settled = FaRMTrainingArguments.__post_init__

    def two_gpus(args):
        settled(args)
        args._n_gpu = 2

    monkeypatch.setattr(FaRMTrainingArguments, "__post_init__", two_gpus)
    with pytest.warns(FaRMWarning, match="one of the 2 GPUs.*torchrun"):
        assert_same_weights(run(tmp_path), expected[0])
    spread = make_classifier().double()
    spread.hf_device_map = {"bert": "cpu:0", "classifier": "cpu:1"}
    trainer = trained(tmp_path, spread, ROWS, **SPLIT)
    assert trainer.is_model_parallel
    assert_same_weights(trainer, expected[0])


@pytest.mark.parametrize("labels", [1, 2])
def test_a_compiled_model_takes_the_uncompiled_update(tmp_path, labels):
    """The regression's updates are split over two batches, and the classifier's are not."""

    def run(**options):
        model = make_classifier(num_labels=labels).double()
        sizes = {"per_device_train_batch_size": 16, "gradient_accumulation_steps": 3 - labels}
        return trained(tmp_path, model, rows, max_steps=3, **sizes, **options)

    rows = [
        {"input_ids": row["input_ids"][:6], "gender": row["gender"]}
        | {"label": np.float64(row["age"] / 70) if labels == 1 else row["label"]}
        for row in ROWS[:32]
    ]
    torch.compiler.reset()
    with torch._dynamo.config.patch(recompile_limit=4, fail_on_recompile_limit_hit=True):
        compiled = run(torch_compile=True, torch_compile_backend="eager")
    assert hasattr(compiled.model_wrapped, "_orig_mod")
    assert_same_weights(compiled, run())
    assert compiled.model.config.problem_type.startswith("regression" if labels == 1 else "single")


# Each name that we rely on and that transformers does not promise: its first parameters, and a
# function of the stock Trainer that must still use it.
PRIVATE = {
    "_set_signature_columns_if_needed": ([], "_remove_unused_columns"),
    "_get_dataloader": (
        ["dataset", "description", "batch_size", "sampler_fn"],
        "get_train_dataloader",
    ),
    "_get_train_sampler": (["train_dataset"], "get_train_dataloader"),
    "_get_num_items_in_batch": (["batch_samples", "device"], "get_batch_samples"),
    "_prepare_inputs": (["inputs"], "training_step"),
    "save_model": (["output_dir", "_internal_call"], "_save_checkpoint"),
    "_save": (["output_dir", "state_dict"], "save_model"),
    "_push_from_checkpoint": (["checkpoint_folder"], "_save_checkpoint"),
    "_signature_columns": (None, "_remove_unused_columns"),
    "_train_batch_size": (None, "get_train_dataloader"),
    "loss_is_scaled_for_ga": (None, "training_step"),
    "model_accepts_loss_kwargs": (None, "compute_loss"),
    "push_in_progress": (None, "_push_from_checkpoint"),
    "state.stateful_callbacks": (None, "_save_checkpoint"),
}


@pytest.mark.parametrize("name", PRIVATE)
def test_the_private_names_of_trainer_are_as_we_expect(name):
    parameters, user = PRIVATE[name]
    assert f"self.{name}" in inspect.getsource(getattr(Trainer, user))
    if parameters is not None:
        found = list(inspect.signature(getattr(Trainer, name)).parameters)
        assert found[1 : 1 + len(parameters)] == parameters


def test_the_other_private_names_are_as_we_expect():
    assert "return self._n_gpu" in inspect.getsource(TrainingArguments.n_gpu.fget)
    assert "TRAINING_ARGS_NAME" in Trainer._push_from_checkpoint.__code__.co_names
    assert Trainer._push_from_checkpoint.__globals__ is vars(transformers.trainer)
    assert '"_*"' in inspect.getsource(Trainer._push_from_checkpoint)
    assert isinstance(DataLoaderShard([0]).base_dataloader, DataLoader)
    frames = inspect.signature(Wav2Vec2Model._get_feature_vector_attention_mask)
    assert list(frames.parameters)[1:3] == ["feature_vector_length", "attention_mask"]
    assert "_attn_implementation" in dir(transformers.PreTrainedConfig)
    assert (
        "_raise_exceptions_for_missing_entries"
        in inspect.signature(transformers.utils.hub.cached_files).parameters
    )
    assert (
        "_raise_exceptions_for_connection_errors"
        in inspect.signature(transformers.utils.hub.cached_files).parameters
    )


def test_a_transformers_that_would_shrink_the_update_is_refused(tmp_path, monkeypatch):
    monkeypatch.delattr(Trainer, "loss_is_scaled_for_ga")
    with pytest.raises(InputError, match=r"from 5\.19"):
        run(tmp_path)
