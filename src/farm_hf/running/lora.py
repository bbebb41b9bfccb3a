"""Puts LoRA layers on a model that stays as it is, and writes projections into them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from peft.tuners.lora import LoraLayer
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from ..devices import working_device
from ..errors import InputError, quoted, warn
from .sharing import merge_into_copy, sharing_copy

_NAME = "default"
# Attention's output projection, as the common families name it. What it reads is all that one
# token learns from the others, so an earlier word's attribute passes through here.
_ATTENTION_OUTPUT = re.compile(
    r"(attn|attention)\w*\.(o_proj|out_proj|c_proj|o|wo|dense|out_lin|output\.dense)$", re.I
)


def wrapped(model: Any, target_modules: str | Sequence[str] | None, rank: int) -> PeftModel:
    """A `PeftModel` whose adapter does nothing yet. It shares the memory of `model`'s weights."""
    if not isinstance(model, PreTrainedModel) or getattr(model, "peft_config", None):
        raise InputError(
            f"The model is a {type(model).__name__}, and must be a transformers model without an "
            "adapter. If it has one, pass model.merge_and_unload()."
        )
    kinds = {type(module) for module in model.modules()}
    task = "SEQ_2_SEQ_LM" if model.config.is_encoder_decoder else "CAUSAL_LM"
    config = LoraConfig(
        r=rank,
        lora_alpha=rank,
        target_modules=_targets(model, target_modules),
        fan_in_fan_out=Conv1D in kinds,
        task_type=task if model.can_generate() else None,
    )
    try:
        with torch.random.fork_rng(devices=[]):
            adapter = get_peft_model(sharing_copy(model), config)
            _give_memory(adapter, working_device(model))
    except ValueError as error:
        raise InputError(
            f"target_modules is {target_modules!r}: {str(error)[:200]} {layer_names(model)}"
        ) from None
    embeddings = {id(m.weight) for m in adapter.modules() if isinstance(m, nn.Embedding)}
    for name, layer in lora_layers(adapter).items():
        base = layer.get_base_layer()
        if not isinstance(base, (nn.Linear, Conv1D)) or id(base.weight) in embeddings:
            raise InputError(
                f"target_modules takes in {name}, which is no linear layer, or shares its weights "
                "with the embeddings so that merging would change them. Leave it out."
            )
        layer.merge = partial(merge_into_copy, base, layer.merge)
    return adapter.eval().requires_grad_(False)


def lora_layers(adapter: PeftModel) -> dict[str, Any]:
    modules = adapter.get_base_model().named_modules()
    return {name: module for name, module in modules if isinstance(module, LoraLayer)}


def blocks_of(model: nn.Module) -> tuple[str, Sequence[nn.Module]]:
    """The path and the modules of the list that holds most of a model's weights, if any does."""
    lists = [(name, m) for name, m in model.named_modules() if isinstance(m, nn.ModuleList)]
    found: Any = max(lists, key=lambda each: _size(each[1]), default=("", []))
    return found


def _size(module: nn.Module) -> int:
    return sum(weight.numel() for weight in module.parameters())


def _mixtures(model: nn.Module) -> tuple[str, ...]:
    """How the paths begin of the layers that lie inside a mixture of experts."""
    return tuple(f"{name}." for name, m in model.named_modules() if hasattr(m, "experts"))


def block_layers(model: nn.Module) -> list[str]:
    """The paths of the linear layers in a model's blocks, apart from mixtures of experts."""
    blocks, mixtures = f"{blocks_of(model)[0]}.", _mixtures(model)
    linear = (name for name, m in model.named_modules() if isinstance(m, (nn.Linear, Conv1D)))
    return [name for name in linear if name.startswith(blocks) and not name.startswith(mixtures)]


def save_adapter(adapter: PeftModel, folder: Path, base: str, task: str | None) -> None:
    """Save the LoRA weights alone, for the model `base` as PEFT loads it for `task`."""
    config = replace(adapter.peft_config[_NAME], task_type=task, inference_mode=True)
    config.base_model_name_or_path = base
    config.save_pretrained(folder)
    weights = get_peft_model_state_dict(adapter, save_embedding_layers=False)
    save_file(weights, folder / "adapter_model.safetensors", metadata={"format": "pt"})


def clear(layer: Any) -> None:
    for part in (layer.lora_A, layer.lora_B):
        part[_NAME].weight.zero_()


def set_projection(layer: Any, directions: Tensor, readers: Tensor) -> None:
    """Make the layer read x − (x Aᵀ) V, which is the weight W − (W Vᵀ) A. Both are (rank, d).

    A weight may be packed, scaled or offloaded, so W Vᵀ comes from running the layer. It gets
    `directions` in their own type, at the size of real inputs so that a bias does not drown them.
    """
    down, up, size = layer.lora_A[_NAME].weight, layer.lora_B[_NAME].weight, layer.in_features**0.5
    inputs = torch.cat([directions * size, torch.zeros_like(directions[:1])]).to(up.device)
    with torch.autocast(up.device.type, enabled=False):
        outputs = layer.get_base_layer()(inputs).to(up.dtype)
    down.copy_(readers.to(down.dtype))
    up.copy_((outputs[-1] - outputs[:-1]).T / size)


def warn_of_other_mixers(adapter: PeftModel) -> None:
    """Hybrid models also mix their tokens in blocks that have a short convolution."""
    model, targets = adapter.get_base_model(), list(lora_layers(adapter))
    blocks = {n.rpartition(".")[0] for n, m in model.named_modules() if isinstance(m, nn.Conv1d)}
    missed = sorted(b for b in blocks if not any(name.startswith(f"{b}.") for name in targets))
    if missed:
        warn(
            f"{len(missed)} blocks, such as {missed[0]}, mix tokens by a convolution or a state "
            f"space. The adapter covers only the {len(targets)} attention layers, so the attribute "
            "can pass through those. To cover them, add their last linear layer to target_modules, "
            f"if PEFT allows it. {layer_names(model.get_submodule(missed[0]), 'Their')}"
        )


def _give_memory(adapter: PeftModel, device: torch.device) -> None:
    """PEFT puts the LoRA weights of an offloaded layer where that layer's are, which is nowhere."""
    for layer in lora_layers(adapter).values():
        if any(weight.is_meta for weight in layer.lora_A.parameters()):
            layer.lora_A.to_empty(device=device)
            layer.lora_B.to_empty(device=device)
            layer.reset_lora_parameters(_NAME, True)


def _targets(model: PreTrainedModel, given: str | Sequence[str] | None) -> str | Sequence[str]:
    """PEFT's own "all-linear" takes in experts and their routers, which are no such layers."""
    mixtures = _mixtures(model)
    if given != "all-linear" or not mixtures:
        return _default_targets(model) if given is None else given
    last = model.get_output_embeddings()
    linear = (n for n, m in model.named_modules() if isinstance(m, nn.Linear) and m is not last)
    return "|".join(re.escape(name) for name in linear if not name.startswith(mixtures))


def _default_targets(model: PreTrainedModel) -> list[str]:
    names = [
        ".".join(name.split(".")[-3 if name.endswith("output.dense") else -2 :])
        for name, module in model.named_modules()
        if isinstance(module, (nn.Linear, Conv1D)) and _ATTENTION_OUTPUT.search(name)
    ]
    if not names:
        raise InputError(
            f"No layer of {type(model).__name__} is known to be attention's output projection. "
            f"Name it in target_modules. {layer_names(model)}"
        )
    return sorted(set(names))


def layer_names(model: nn.Module, whose: str = "The model's") -> str:
    linear = (name for name, m in model.named_modules() if isinstance(m, (nn.Linear, Conv1D)))
    names = dict.fromkeys(name.rpartition(".")[2] for name in linear)
    return f"{whose} linear layers are {quoted(names, 12)}."
