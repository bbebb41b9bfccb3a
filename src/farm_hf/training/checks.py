"""Refuses a model, a back end or a first step with which the penalty would be lost or wrong."""

from typing import Any

from accelerate import Accelerator
from accelerate.utils import DistributedType
from torch import Tensor
from torch.optim import Optimizer
from transformers import PreTrainedModel, Trainer, TrainingArguments

from ..errors import InputError, quoted, warn
from ..running.sites import bare
from .hooks import ForwardPass, trained_pass
from .targets import ELSEWHERE
from .update import Update

_FEWEST_ROWS = 4


def require_classifier(model: Any, label_names: list[str]) -> None:
    name = type(bare(model)).__name__
    if not isinstance(bare(model), PreTrainedModel):
        raise InputError(
            f"{name} is a plain torch module, with no config to say what its task and labels are. "
            f"Derive it from transformers.PreTrainedModel, or {ELSEWHERE}."
        )
    if len(label_names) > 1:
        raise InputError(
            f"{name} has several targets ({quoted(label_names)}), and FaRMTrainer compares the "
            "groups within one label for each row or token. If one of them is that label, pass it "
            f"alone as label_names. For question answering and the like, {ELSEWHERE}."
        )


def require_supported(args: TrainingArguments, accelerator: Accelerator | None = None) -> None:
    """Refuse a back end under which the whole batch's gradient is not known to come out."""
    if not hasattr(Trainer, "loss_is_scaled_for_ga"):
        raise InputError(
            "This version of transformers would divide the whole batch's gradient by the "
            "accumulation steps. Install one in the range that farm-hf declares, from 5.19."
        )
    name = "tensor, context or sequence parallelism" if args.parallelism_config else None
    if name is None and accelerator is not None:
        name = _unsupported_back_end(accelerator) or _unsupported_batches(args, accelerator)
    if name is not None:
        raise InputError(
            f"FaRMTrainer cannot give the whole batch's gradient under {name}. Use one device, "
            "plain data parallelism, DeepSpeed ZeRO 2 or 3, or FSDP 2."
        )


def is_sharded(accelerator: Accelerator) -> bool:
    return accelerator.distributed_type in (DistributedType.DEEPSPEED, DistributedType.FSDP)


def check_first_pass(
    update: Update, task_loss: Tensor, passes: list[ForwardPass], optimizer: Optimizer | None
) -> bool:
    """Refuse a loss that the row weights or the penalty cannot reach. Say whether z is frozen."""
    objective, forward = update.objective, passes[trained_pass(passes)]
    frozen = not _is_trained(objective.at_site(forward), optimizer)
    if objective.changes_the_update and forward.passed_on.grad_fn not in _ancestors(task_loss):
        raise InputError(
            f"The task loss does not depend on {objective.hooks.last.path}, which was taken for "
            "the classifier's last layer. Name the right one with farm_layer."
        )
    # `from_eraser` is frozen by design: the eraser has already protected that layer.
    has_eraser = getattr(bare(update.model).config, "debiasing_head", None)
    if objective.has_penalty and frozen and not has_eraser:
        raise InputError(
            f"No weight below {objective.penalty.site.path} is being trained, so the penalty on "
            "its input could change nothing. Unfreeze a layer and give it to the optimiser, or "
            "add a narrow layer or LoRA. To train the last layer alone on reweighted rows, "
            "pass farm_lambda=0 and farm_reweight=True."
        )
    if objective.has_penalty and (rows := len(update.whole.all_rows.strata)) < _FEWEST_ROWS:
        warn(
            f"An update has {rows} row(s), too few for the penalty to "
            "compare groups. Raise gradient_accumulation_steps, which costs no memory, until "
            "an update has 32 rows or more."
        )
    return frozen


def _is_trained(z: Tensor, optimizer: Optimizer | None) -> bool:
    """Whether a gradient of `z` would reach a weight that the optimiser moves."""
    if optimizer is None:
        return z.requires_grad
    moved = {id(p) for group in optimizer.param_groups for p in group["params"]}
    # Re-entrant checkpointing hides its weights until the backward pass.
    return any(
        id(getattr(node, "variable", None)) in moved or node.name() == "CheckpointFunctionBackward"
        for node in _ancestors(z)
    )


def _ancestors(tensor: Tensor) -> set[Any]:
    """The nodes of the autograd graph that a gradient of `tensor` would reach."""
    found = set()
    waiting = [tensor.grad_fn]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in found:
            found.add(node)
            waiting.extend(earlier for earlier, _ in node.next_functions)
    return found


def _unsupported_deepspeed(config: dict[str, Any]) -> str | None:
    zero = config.get("zero_optimization", {})
    if (stage := zero.get("stage", 0)) not in (2, 3):
        return f"DeepSpeed ZeRO {stage}"
    for key in ("offload_optimizer", "offload_param"):
        if zero.get(key, {}).get("device", "none") != "none":
            return f"DeepSpeed's {key}"
    if config.get("fp16", {}).get("enabled") is True:
        return "DeepSpeed's fp16 (bf16 works)"
    options = ("tensor_parallel", "pipeline", "sequence_parallel_size")
    return next((f"DeepSpeed's {key}" for key in options if config.get(key)), None)


def _unsupported_back_end(accelerator: Accelerator) -> str | None:
    kind, state = accelerator.distributed_type, accelerator.state
    if kind == DistributedType.DEEPSPEED:
        return _unsupported_deepspeed(state.deepspeed_plugin.deepspeed_config)
    if kind == DistributedType.FSDP:
        if not state.is_fsdp2:
            return "FSDP 1"
        offloads = type(state.fsdp_plugin.cpu_offload).__name__ == "CPUOffloadPolicy"
        return "FSDP's cpu_offload" if offloads else None
    is_plain = kind == DistributedType.NO or kind.value.startswith("MULTI_")
    return None if is_plain else kind.value


def _unsupported_batches(args: TrainingArguments, accelerator: Accelerator) -> str | None:
    if accelerator.num_processes == 1:
        return None
    if not accelerator.even_batches:
        return "even_batches=False"
    if args.train_sampling_strategy == "batch_rebalance":
        return "batch_rebalance"
    if accelerator.dispatch_batches is False and not args.dataloader_drop_last:
        return "dispatch_batches=False unless dataloader_drop_last=True"
    return None
