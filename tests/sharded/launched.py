"""Run under torchrun by `test_sharded`: every case under one back end, on two CPU processes."""

import gc
import json
import sys
from pathlib import Path

import torch
from accelerate.state import AcceleratorState, PartialState
from accelerate.utils import DistributedType
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForSequenceClassification

from farm_hf import BertForFaRMClassification, BertForFaRMConfig, InputError

from ..conftest import quick_audits
from ..rewards.rewarding import trained_on
from ..tiny import WIDE, make_classifier, make_config, make_pairs, make_rows, make_trainer

ROWS, NEW_ROWS = make_rows(75), make_rows(101, seed=1)
# The stock model is narrowed in "narrowed" and "lora", and "narrow" is a class of ours.
CASES = ("whole", "narrowed", "lora", "narrow", "dropout", "bfloat16")


def zero(stage):
    sharding = {"stage": stage}
    if stage == 3:
        sharding |= {"stage3_gather_16bit_weights_on_model_save": True}
        sharding |= {"stage3_param_persistence_threshold": 0}
    automatic = ("train_micro_batch_size_per_gpu", "gradient_accumulation_steps")
    config = dict.fromkeys((*automatic, "gradient_clipping"), "auto")
    config |= {"zero_allow_untested_optimizer": True, "bf16": {"enabled": "auto"}}
    return {"deepspeed": config | {"zero_optimization": sharding | {"reduce_bucket_size": 4096}}}


BACK_ENDS = {"plain": dict, "zero2": lambda: zero(2), "zero3": lambda: zero(3)}
BACK_ENDS["fsdp2"] = lambda: {
    "fsdp": True,
    "fsdp_config": {"version": 2, "transformer_layer_cls_to_wrap": "BertLayer"},
}


def save_start(case, folder):
    torch.manual_seed(0)
    if case == "narrow":
        sizes = make_config(num_hidden_layers=2).to_dict()
        model = BertForFaRMClassification(BertForFaRMConfig(**sizes))
    elif case == "rewards":
        model = make_classifier(num_hidden_layers=2, num_labels=1)
    else:
        model = make_classifier(num_hidden_layers=2, dropout=0.2 * (case == "dropout"))
    model.save_pretrained(folder / "start")


def new_model(case, folder):
    """Once ZeRO 3's arguments exist, as from the second trainer on, loading shards the model."""
    model = AutoModelForSequenceClassification.from_pretrained(folder / "start")
    if case != "lora":
        return model
    torch.manual_seed(0)
    return get_peft_model(model, LoraConfig(task_type="SEQ_CLS", init_lora_weights=False))


def new_trainer(case, model, folder, batch, accumulation, **options):
    """Three updates in each of two epochs, of which the last is short and has repeats."""
    options |= {"per_device_train_batch_size": batch, "gradient_accumulation_steps": accumulation}
    options |= {"num_train_epochs": 2, "save_strategy": "steps", "save_steps": 4}
    options |= {"bf16": case == "bfloat16", "optim_args": "momentum=0.5", "learning_rate": 0.03}
    options |= WIDE if case in ("whole", "dropout", "bfloat16") else {}
    options |= {"learning_rate": 0.001} if case in ("narrowed", "lora") else {}
    return make_trainer(folder, model, ROWS, **options)


def figures(trainer):
    with quick_audits():
        metrics, report = trainer.evaluate(NEW_ROWS), trainer.audit(NEW_ROWS)
    return {
        "encoded": trainer.encode(NEW_ROWS).tolist(),
        "gaps": [entry["rate_gap"] for entry in trainer.state.log_history if "rate_gap" in entry],
        "evaluated": [metrics["eval_tpr_gap"], metrics["eval_task_accuracy"]],
        "audited": report.by_group.tpr.tolist(),
    }


def own_share(trainer):
    """Of the weights or, since ZeRO 2 shards only what the optimiser holds, of that."""
    parameters = list(trainer.model.parameters())
    if hasattr(parameters[0], "ds_tensor"):
        own = sum(p.ds_tensor.numel() + p.numel() for p in parameters)
        return own / sum(p.ds_numel for p in parameters)
    if trainer.is_deepspeed_enabled:
        own = trainer.model_wrapped.optimizer.single_partition_of_fp32_groups
        return sum(p.numel() for p in own) / sum(p.numel() for p in parameters if p.requires_grad)
    own = sum((p.to_local() if hasattr(p, "to_local") else p).numel() for p in parameters)
    return own / sum(p.numel() for p in parameters)


def run(back_end, case, folder):
    def trainer():
        model = new_model(case, folder)
        return new_trainer(case, model, folder / "run", 8, 2, **BACK_ENDS[back_end]())

    first = trainer()
    first.train()
    found = {"share": own_share(first), **figures(first)}
    first.save_model(folder / "saved")
    try:
        first.constrain(NEW_ROWS)
    except InputError as error:
        found["refusal"] = str(error)
    del first
    gc.collect()
    resumed = trainer()
    resumed.train(resume_from_checkpoint=str(folder / "run" / "checkpoint-4"))
    resumed.save_model(folder / "resumed")
    return found


def run_rewards(folder, batch, accumulation, **options):
    options |= {"per_device_train_batch_size": batch, "gradient_accumulation_steps": accumulation}
    start, pairs = str(folder / "start"), Dataset.from_list(make_pairs(81, seed=1))
    trainer = trained_on(folder / "run", make_pairs(64), start, **options)
    with quick_audits():
        report = trainer.audit(pairs)
    trainer.save_model(folder / "saved")
    return [trainer.evaluate(pairs)["eval_reward_gap"], report.usefulness.task_after.value]


def shard_on_the_cpu():
    """accelerate runs FSDP as plain data parallelism unless there is an accelerator."""
    theirs = AcceleratorState.__init__

    def ours(state, *args, fsdp_plugin=None, **options):
        theirs(state, *args, fsdp_plugin=fsdp_plugin, **options)
        if fsdp_plugin is not None:
            found = {"distributed_type": DistributedType.FSDP, "device": torch.device("cpu")}
            PartialState._shared_state.update(found)
            vars(state).update(found, fsdp_plugin=fsdp_plugin)
            if state.mixed_precision != "no":
                fsdp_plugin.set_mixed_precision(state.mixed_precision)

    AcceleratorState.__init__ = ours


if __name__ == "__main__":
    back_end, root = sys.argv[1], Path(sys.argv[2])
    shard_on_the_cpu()
    for case in sys.argv[3:] or CASES:
        if case == "rewards":
            result = run_rewards(root / case, 8, 2, **BACK_ENDS[back_end]())
        else:
            result = run(back_end, case, root / case)
        (root / case / f"{torch.distributed.get_rank()}.json").write_text(json.dumps(result))
        gc.collect()
    torch.distributed.destroy_process_group()
