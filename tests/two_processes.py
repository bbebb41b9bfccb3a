"""Run under torchrun by `test_two_processes_equal_one`."""

import gc
import json
import sys
from pathlib import Path

import torch
from datasets import Dataset
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from transformers import (
    AutoModelForTokenClassification,
    DataCollatorForTokenClassification,
    TrainerCallback,
)

from farm_hf import FaRMTrainer
from farm_hf.training.fitted import FittedRecord

from .rewards.rewarding import trained_on
from .tiny import (
    ClassWeighted,
    make_classifier,
    make_config,
    make_pairs,
    make_rows,
    make_tagged,
    make_tokenizer,
    make_trainer,
    weights,
)

ROWS = make_rows(91)
# Rows, and the accumulation steps of each of the two processes.
CASES = {
    "even": (ROWS[:64], 1),
    "second process has only repeats": (ROWS[:69], 1),
    "second process has some repeats": (ROWS, 1),
    "cached gradients": (ROWS[:75], 2),
    "one group or none": (
        [r | {"gender": None if i % 32 >= 16 else "fm"[i >= 40]} for i, r in enumerate(ROWS)],
        1,
    ),
    "class weights": (ROWS[:69], 2),
    "tokens": (make_tagged(69), 2),
}


def run(name, folder, batch, accumulation):
    syncs = []

    def counting(state, bucket):
        syncs.extend([1] if bucket.is_last() else [])
        return allreduce_hook(state, bucket)

    class Count(TrainerCallback):
        def on_train_begin(self, *_, **__):
            if torch.distributed.is_initialized():
                trainer.model_wrapped.register_comm_hook(None, counting)

    rows = CASES[name][0]
    options = {"per_device_train_batch_size": batch, "gradient_accumulation_steps": accumulation}
    model, given = make_classifier(), {"callbacks": [Count()]}
    if name == "tokens":
        model = AutoModelForTokenClassification.from_config(make_config(num_labels=3))
        given["data_collator"] = DataCollatorForTokenClassification(make_tokenizer())
    trainer = make_trainer(
        folder,
        model.double(),
        rows,
        given,
        type("Mine", (ClassWeighted, FaRMTrainer), {}) if name == "class weights" else None,
        num_train_epochs=2,
        per_device_eval_batch_size=24,
        farm_eval_probe=False,
        farm_weight_column="age" if name == "cached gradients" else None,
        **options,
    )
    trainer.train()
    last, metrics = trainer.state.log_history[-2], trainer.evaluate(rows)
    return {
        "weights": weights(trainer.model).tolist(),
        "encoded": trainer.encode(rows).tolist(),
        "logged": [last[key] for key in ("loss", "task_loss", "rate_gap", "known_rows")]
        + [metrics["eval_tpr_gap"]],
        "fitted": sorted(FittedRecord.of(trainer.model).fingerprints),
        "steps": trainer.state.global_step,
        "syncs": len(syncs),
    }


def run_rewards(folder, batch, accumulation):
    """The last batch of the evaluation is filled up with repeats."""
    options = {"per_device_train_batch_size": batch, "gradient_accumulation_steps": accumulation}
    trainer = trained_on(folder, make_pairs(64), farm_reweight=True, **options)
    pairs = Dataset.from_list(make_pairs(21, seed=1))
    gap = trainer.evaluate(pairs)["eval_reward_gap"]
    return [*weights(trainer.model).tolist(), *trainer.encode(pairs).ravel().tolist(), gap]


if __name__ == "__main__":
    for case, (_, steps) in CASES.items():
        result = run(case, sys.argv[1], 16 // steps, steps)
        if torch.distributed.get_rank() == 0:
            Path(sys.argv[1], f"{case}.json").write_text(json.dumps(result))
    result = run_rewards(sys.argv[1], 8, 2)
    if torch.distributed.get_rank() == 0:
        Path(sys.argv[1], "rewards.json").write_text(json.dumps(result))
    # An uncollected trainer keeps gloo's threads alive, and those can abort the exit.
    gc.collect()
    torch.distributed.destroy_process_group()
