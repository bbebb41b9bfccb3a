"""Completes the folder of a PEFT model, so that it loads as the model that was trained.

PEFT saves an adapter and the name of its base. That loses the base's config, such as its padding
token; any frozen layer that its checkpoint lacks, such as DeBERTa's pooler; and its class.
"""

import copy
import shutil
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from ..models.modeling_farm import AUTO_CLASSES
from ..running.sites import Site, bare
from .checks import is_sharded

_CONFIG, _WEIGHTS = "adapter_config.json", "adapter_model.safetensors"


def is_adapted(model: Any) -> bool:
    return hasattr(model, "get_base_model")


def has_our_layers(model: Any) -> bool:
    return hasattr(bare(model).config, "narrow_width")


def is_saved_merged(model: Any, accelerator: Accelerator) -> bool:
    """Whether a finished folder holds the whole model, with the adapter merged into it."""
    is_quantised = getattr(bare(model), "is_quantized", False)
    can_merge = hasattr(model, "merge_and_unload") and not (is_quantised or is_sharded(accelerator))
    return can_merge and has_our_layers(model)


def merged_copy(model: Any, accelerator: Accelerator) -> Any:
    """A copy of the model with any adapter merged, without quantisation or a trainer's wrappers."""
    model = copy.deepcopy(getattr(model, "_orig_mod", model))
    model = accelerator.unwrap_model(model, keep_fp32_wrapper=False)
    if getattr(bare(model), "is_quantized", False):  # merging would round the adapter away
        _dequantise(model)
    return model.merge_and_unload() if hasattr(model, "merge_and_unload") else model


@torch.no_grad()
def _dequantise(model: Any) -> None:
    """Restore full weights, under adapter layers of the kind that merges into those.

    bitsandbytes repacks a weight once it has run on a CPU, so each is read by running its layer.
    """
    from peft.tuners.lora import Linear, LoraLayer

    packed = {
        name: each
        for name, each in model.named_modules()
        if isinstance(each, nn.Linear) and not each.weight.is_floating_point()
    }
    for name, layer in packed.items():
        inputs = torch.eye(layer.in_features + 1, layer.in_features, device=layer.weight.device)
        outputs = layer(inputs).float()
        full = nn.Linear(
            layer.in_features, layer.out_features, layer.bias is not None, outputs.device
        )
        full.weight.copy_((outputs[:-1] - outputs[-1]).T)
        if layer.bias is not None:
            full.bias.copy_(outputs[-1])
        model.set_submodule(name, full)
    bare(model).hf_quantizer.remove_quantization_config(bare(model))
    for layer in model.modules():
        if isinstance(layer, LoraLayer) and type(layer.get_base_layer()) is nn.Linear:
            layer.__class__ = Linear


def frozen_top_layers(model: Any) -> dict[str, Tensor]:
    """The frozen weights of any narrowed norm or pooler, and above the encoder.

    Every process has to call this.
    """
    from peft.utils.integrations import gather_params_ctx

    encoder = Site.encoder(model)
    inside = {id(weight) for weight in encoder.module(model).parameters()} if encoder else set()
    if Site.narrow_layer(model):
        norm = Site(bare(model).config.farm_narrow_layer["norm"], "tokens").module(model)
        inside -= {id(weight) for weight in norm.parameters()}
    model, weights = getattr(model, "_orig_mod", model), {}
    for name, weight in model.named_parameters():
        is_top = ".pooler." in name or (encoder is not None and id(weight) not in inside)
        is_plain = weight.is_floating_point() and ".original_module." not in name
        if is_top and is_plain and not weight.requires_grad:
            with gather_params_ctx(weight, modifier_rank=None):  # under ZeRO 3
                weights[name] = _whole(weight).detach().cpu().clone()
    return weights


def complete_adapter(model: Any, top_layers: dict[str, Tensor], folder: Path) -> None:
    """Add the base's config and its `frozen_top_layers` to the adapter that `folder` holds."""
    if (folder / _WEIGHTS).exists():  # FSDP may have saved shards alone
        weights = top_layers | load_file(folder / _WEIGHTS)
        save_file(weights, folder / _WEIGHTS, metadata={"format": "pt"})
    (folder / "base_config").mkdir(exist_ok=True)
    bare(model).config.to_json_file(folder / "base_config" / "config.json")


def set_adapter_apart(model: Any, accelerator: Accelerator, folder: Path) -> None:
    """Move the adapter of one of our classes into `adapter/`, and save the merged model above it.

    At the top of a folder, the Auto classes would put it on a stock classifier without a word.
    """
    if not (has_our_layers(model) and (folder / _CONFIG).exists()):
        return
    (folder / "adapter").mkdir(exist_ok=True)
    for name in (_CONFIG, _WEIGHTS):
        shutil.move(folder / name, folder / "adapter" / name)
    if is_saved_merged(model, accelerator):
        merged_copy(model, accelerator).save_pretrained(folder)


def card_facts(model: Any, finished: bool) -> dict[str, Any]:
    """What the code on an adapter's card needs to know, to build the base again."""
    base = bare(model)
    quantiser: Any = getattr(base, "hf_quantizer", None)
    was_quantised_on_loading = quantiser is not None and not quantiser.pre_quantized
    return {
        "our_class": has_our_layers(model) and type(base).__name__.removeprefix("FSDP"),
        "auto_class": _auto_class(base),
        "is_apart": has_our_layers(model) and finished,
        "quantisation": was_quantised_on_loading and type(quantiser.quantization_config).__name__,
    }


def _auto_class(base: Any) -> str:
    for kind in ("Token", "Video"):
        if type(base).__name__.endswith(f"{kind}Classification"):
            return f"AutoModelFor{kind}Classification"
    return AUTO_CLASSES.get(base.main_input_name, AUTO_CLASSES["input_ids"])


def _whole(weight: nn.Parameter) -> Tensor:
    """A weight that FSDP may have sharded."""
    return weight.full_tensor() if hasattr(weight, "full_tensor") else weight
