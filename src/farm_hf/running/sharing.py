"""A copy of a model that PEFT may change, on the memory of the original's weights."""

import copy
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from transformers import PreTrainedModel

from ..errors import InputError


def sharing_copy(model: PreTrainedModel) -> PreTrainedModel:
    """PEFT replaces layers and freezes weights in place, so it gets new ones on the same data.

    A quantised weight has state of its own, which a forward pass may rewrite, so that is copied.
    """
    parameters = list(model.parameters())
    shared: dict[int, Any] = {id(buffer): buffer for buffer in model.buffers()}
    shared |= {id(p): Tensor._make_subclass(type(p), p.data, False) for p in parameters}
    states = [vars(m.state) for m in model.modules() if hasattr(getattr(m, "state", None), "CB")]
    for state in (*map(vars, parameters), *states):
        shared |= {id(v): v for v in state.values() if isinstance(v, Tensor)}
    offloaded = (getattr(_hook(module), "weights_map", None) for module in model.modules())
    shared |= {id(weights): weights for weights in offloaded if weights is not None}
    copied = copy.deepcopy(model, shared)
    for parameter in parameters:
        vars(shared[id(parameter)]).update(copy.deepcopy(vars(parameter), shared))
    return copied


def merge_into_copy(base: nn.Module, merge: Callable, *args: Any, **kwargs: Any) -> None:
    """PEFT merges in place, and until now the weight's memory was also the caller's."""
    if getattr(_hook(base), "offload", False):
        raise InputError(
            "Merging would rewrite your model's offloaded weights. Save the adapter, load it onto "
            "a fresh copy of the model with PeftModel.from_pretrained, and merge there."
        )
    if type(base.weight) is nn.Parameter:
        base.weight.data = base.weight.data.clone()
    merge(*args, **kwargs)


def _hook(module: nn.Module) -> Any:
    """Under a `device_map`, accelerate's hook brings a module its weights."""
    return getattr(module, "_hf_hook", None)
