"""Chooses the device to compute on."""

from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import parse_flag_from_env

from .errors import InputError

_CPU_FEATURES = ("avx512_bf16", "amx_bf16")


def choose_device(given: str | torch.device | None) -> torch.device:
    """The given device, else accelerate's.

    Creating accelerate's state would fix the device of any later Trainer, so it is only read.
    """
    if given is not None:
        try:
            return torch.empty(0, device=given).device
        except (RuntimeError, AssertionError) as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"The device {given!r} cannot be used: {reason}. Try 'cpu'.") from None
    if "device" in PartialState._shared_state:
        return PartialState._shared_state["device"]
    found = (
        None
        if parse_flag_from_env("ACCELERATE_USE_CPU")
        else torch.accelerator.current_accelerator(True)
    )
    return found or torch.device("cpu")


def working_device(model: Any) -> torch.device:
    """Where a model's inputs go. Weights that are offloaded come there for each forward pass."""
    if model.device.type != "meta":
        return model.device
    hooks = (getattr(module, "_hf_hook", None) for module in model.modules())
    places = (getattr(hook, "execution_device", None) for hook in hooks)
    return torch.device(next((place for place in places if place is not None), "meta"))


def has_float64(device: torch.device) -> bool:
    """Whether the device supports float64. Apple's GPUs do not."""
    try:
        torch.empty(0, dtype=torch.float64, device=device)
    except (TypeError, RuntimeError):
        return False
    return True


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, _CPU_FEATURES))
