"""A place in a model: a module's path, and how its tokens become one vector for each row."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from .errors import InputError

Inputs = Mapping[str, Any]


def bare(model: Any) -> Any:
    """The transformers model inside a PEFT wrapper."""
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def _last_token(x: Tensor, inputs: Inputs, config: Any) -> Tensor:
    """A decoder scores every token, and reads the last that is not padding."""
    pad, ids = config.get_text_config().pad_token_id, inputs.get("input_ids")
    if pad is None or ids is None:
        return x[:, -1]
    places = torch.arange(x.shape[1], device=x.device) * (ids != pad).to(x.device)
    return x[torch.arange(len(x), device=x.device), places.argmax(1)]


def _mean_token(x: Tensor, inputs: Inputs, config: Any) -> Tensor:
    mask = inputs.get("attention_mask", torch.ones(x.shape[:2]))[..., None].to(x)
    return (x * mask).sum(1) / mask.sum(1).clamp(min=1)


POOLINGS: dict[str, Callable[[Tensor, Inputs, Any], Tensor]] = {
    "last": _last_token,
    "mean": _mean_token,
}


@dataclass(frozen=True)
class Site:
    """The input of the module at `path` or, with `output`, what it returns."""

    path: str
    pooling: str
    output: bool = False

    @classmethod
    def classifier(cls, model: Any) -> "Site":
        """What the last layer reads, which is taken to be the one with an output for each label."""
        model = bare(model)
        labels = getattr(getattr(model, "config", None), "num_labels", None)
        found = [
            name.replace(".modules_to_save.default", "").replace(".original_module", "")
            for name, module in model.named_modules()
            if getattr(module, "out_features", None) == labels is not None
            and not name.startswith(f"{model.base_model_prefix}.")
        ]
        # An adapter's parts lie inside the layer.
        outer = [name for name in found if not any(name.startswith(f"{o}.") for o in found)]
        if not outer:
            raise InputError(
                f"{type(model).__name__} has no last layer with one output for each label. "
                "Use an AutoModelForSequenceClassification or BertForFaRMClassification."
            )
        return cls(outer[-1], "last")

    @classmethod
    def encoder(cls, model: Any) -> "Site":
        return cls(bare(model).base_model_prefix, "mean", output=True)

    def module(self, model: Any) -> Any:
        """PEFT keeps two copies of a layer that it trains; this is the one that runs."""
        module = bare(model)
        for name in self.path.split("."):
            module = getattr(module, name)
            if hasattr(module, "modules_to_save") and hasattr(module, "original_module"):
                module = module.modules_to_save[module.active_adapters[0]]
        return module

    @contextmanager
    def reading(
        self, model: Any, inputs: Inputs, weights: Tensor | None = None
    ) -> Iterator[list[Tensor]]:
        """Watch one forward pass; the list then holds its vectors, (rows, width).

        `weights`, (n, 1) or (n, labels), scale the gradient of the module's output. At the last
        layer that weighs each row's loss, whichever loss the model or the user computes.
        """
        seen: list[Tensor] = []

        def read(module: nn.Module, args: tuple[Tensor, ...], output: Any) -> None:
            x = output[0] if self.output else args[0]
            seen[:] = [x if x.ndim == 2 else POOLINGS[self.pooling](x, inputs, bare(model).config)]
            if weights is not None and output.requires_grad:
                scale = weights.to(output).view(len(output), *[1] * (output.ndim - 2), -1)
                output.register_hook(lambda grad: grad * scale)

        with self.module(model).register_forward_hook(read):
            yield seen
        if not seen:
            raise InputError(
                f"The forward pass did not reach {self.path}. "
                "Turn torch_compile off, or use a standard sequence classifier."
            )
