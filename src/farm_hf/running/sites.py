"""A place in a model: a module's path, and how its tokens become one vector for each row."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ..errors import InputError, quoted
from ..models.modeling_farm import mean_pooled

Inputs = Mapping[str, Any]


def bare(model: Any) -> Any:
    """The transformers model inside the wrappers of `torch.compile` and PEFT."""
    model = getattr(model, "_orig_mod", model)
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def hides_within_labels(config: Any) -> bool:
    """Whether the model was narrowed so as to tell no more of the attribute than its label does."""
    return getattr(config, "farm_narrow_layer", {}).get("within_labels", False)


def _has_module(model: nn.Module, path: str) -> bool:
    try:
        model.get_submodule(path)
    except AttributeError:
        return False
    return True


def _encoder_name(model: Any) -> str | None:
    children = [name for name, m in model.named_children() if isinstance(m, PreTrainedModel)]
    prefix = model.base_model_prefix
    return prefix if hasattr(model, prefix) else next(iter(children), None)


def _mean(x: Tensor, inputs: Inputs, model: Any) -> Tensor:
    return mean_pooled(x, inputs.get("attention_mask"), model.base_model)


def _last_token(x: Tensor, inputs: Inputs, model: Any) -> Tensor:
    """The last token that is not padding, which is the one that a decoder's classifier reads."""
    ids = inputs.get("input_ids")
    pad = getattr(model.config.get_text_config(), "pad_token_id", None)
    # Under prompt tuning the model gets embeddings, and cannot tell the padding either.
    if pad is None or ids is None or ids.shape[1] != x.shape[1]:
        return x[:, -1]
    places = torch.arange(x.shape[1], device=x.device) * (ids != pad).to(x.device)
    return x[torch.arange(len(x), device=x.device), places.argmax(1)]


POOLINGS: dict[str, Callable[[Tensor, Inputs, Any], Tensor]] = {
    "first": lambda x, inputs, model: x[:, 0],
    "last": _last_token,
    "mean": _mean,
    "tokens": lambda x, inputs, model: x,
}


@dataclass(frozen=True)
class Site:
    """The input of the module at `path` or, with `output`, what it returns."""

    path: str
    pooling: str
    output: bool = False

    @classmethod
    def classifier(cls, model: Any, named: str | None = None) -> "Site":
        """What the last layer reads: by our guess, the last with an output for each label.

        `named` corrects the guess if it is the path of another such layer, or if there is none.
        """
        model = bare(model)
        layers = _last_layers(model)
        if named is not None and (named in layers or not layers):
            return replace(cls.named(model, named), pooling="last")
        if not layers:
            raise InputError(
                f"{type(model).__name__} has no last layer with one output for each of its "
                f"{model.config.num_labels} labels. If it is a classifier, name its last layer "
                "with farm_layer. Otherwise add farm_hf.balanced_gap to your own loss."
            )
        return cls(layers[-1], "last")

    @classmethod
    def narrow_layer(cls, model: Any) -> "Site | None":
        """The encoder's output as the classifier reads it, if training has narrowed that."""
        model = bare(model)
        record = getattr(model.config, "farm_narrow_layer", None)
        # Another class that is loaded from the same folder has the config, but not the layer.
        if not (record and _has_module(model, record["reader"])):
            return None
        return cls(record["reader"], record["pooling"])

    @classmethod
    def named(cls, model: Any, path: str) -> "Site":
        """What the module at `path` reads, as the mean over any tokens."""
        model = bare(model)
        paths = [unwrapped(name) for name, _ in model.named_modules() if name]
        if path not in paths:
            near = get_close_matches(path, set(paths), 5, 0.3) or paths[-5:]
            raise InputError(
                f"{type(model).__name__} has no module {path!r}. Pass a name from "
                f"model.named_modules(), such as {quoted(near)}."
            )
        return cls(path, "mean")

    @classmethod
    def encoder(cls, model: Any) -> "Site | None":
        """The mean of the encoder's output, if the model has its encoder as one module."""
        name = _encoder_name(bare(model))
        return None if name is None else cls(name, "mean", output=True)

    def module(self, model: Any) -> Any:
        """The module at this site. Of PEFT's two copies of a trained layer, the one that runs."""
        module = bare(model)
        for name in self.path.split("."):
            module = getattr(module, name)
            if hasattr(module, "modules_to_save") and hasattr(module, "original_module"):
                module = module.modules_to_save[module.active_adapters[0]]
        return module

    def pooled(self, x: Tensor, model: Any, inputs: Inputs) -> Tensor:
        return x if x.ndim == 2 else POOLINGS[self.pooling](x, inputs, bare(model))

    @contextmanager
    def hooked(self, model: Any, hook: Callable[[Tensor, Any], Any]) -> Iterator[None]:
        """Call `hook(input, output)` in each pass. What it returns replaces the output."""

        # A compiled graph would keep the hook that it was traced with.
        @torch.compiler.disable
        def call(module: nn.Module, args: tuple, kwargs: dict, output: Any) -> Any:
            given = (x for x in (*args, *kwargs.values()) if isinstance(x, Tensor))
            return hook(next(given, output), output)

        with self.module(model).register_forward_hook(call, with_kwargs=True):
            yield

    @contextmanager
    def reading(self, model: Any, inputs: Inputs) -> Iterator[list[Tensor]]:
        """Watch one forward pass; the list then holds its vectors, (rows, width)."""
        seen: list[Tensor] = []

        def read(x: Tensor, output: Any) -> None:
            returned = output if isinstance(output, Tensor) else output[0]
            seen[:] = [self.pooled(returned if self.output else x, model, inputs)]

        with self.hooked(model, read):
            yield seen
        if not seen:
            raise self.not_reached()

    def not_reached(self) -> InputError:
        return InputError(
            f"The forward pass did not reach {self.path}. Call the whole model, or name a layer "
            "that does run with farm_layer."
        )


def unwrapped(path: str) -> str:
    """A module's path without the parts that PEFT adds to a layer that it trains."""
    return path.replace(".modules_to_save.default", "").replace(".original_module", "")


def _last_layers(model: Any) -> list[str]:
    """The paths of the layers that may be the last. Our own models name theirs."""
    if isinstance(getattr(model, "last_layer", None), str):
        return [model.last_layer]
    return ["classifier.out"] if hasattr(model.config, "narrow_width") else _scoring_layers(model)


def _scoring_layers(model: Any) -> list[str]:
    """The layers above the encoder that have one output for each label."""
    found = [
        unwrapped(name)
        for name, module in model.named_modules()
        if getattr(module, "out_features", None) == model.config.num_labels
        and not name.startswith(f"{_encoder_name(model)}.")
    ]
    # An adapter's parts lie inside the layer.
    return [name for name in found if not any(name.startswith(f"{o}.") for o in found)]
