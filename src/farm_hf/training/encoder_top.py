"""Finds the layers at the top of a stock encoder, by watching it run."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..running.sites import POOLINGS, Inputs, Site, bare, unwrapped
from .outputs import logits_of

# A trained encoder's values vary between rows by far more than this share of their size.
_FAINT = 0.02


class CannotNarrowError(Exception):
    """The model has no output that could be narrowed. The message is the reason, as a clause."""


class LayerCall(NamedTuple):
    site: Site
    input: Tensor
    output: Tensor


@dataclass(frozen=True)
class EncoderTop:
    """The encoder's last norm, and the linear layers on both sides of it.

    Their pooling is the one by which the classifier turns the tokens into a vector.

    Attributes:
        writer: The layer whose output is added to the norm's input, if there is one that trains.
        reader: The first layer above the norm. It may be the classifier's last.
        in_use: How many values of the norm's output are not 0.
        is_untrained: Whether those values hardly differ between rows.
    """

    writer: Site | None
    norm: Site
    reader: Site
    in_use: int
    is_untrained: bool

    @classmethod
    def of(cls, model: Any, inputs: Inputs) -> "EncoderTop":
        """Run the model on a batch. Raise `CannotNarrowError` unless all goes through one norm."""
        encoder = Site.encoder(model)
        if encoder is None:
            raise CannotNarrowError("it has no encoder of its own")
        calls = _calls(model, inputs)
        inside = [c for c in calls if c.site.path.startswith(f"{encoder.path}.")]
        norms = [call for call in inside if _is_norm(call.site.module(model))]
        if not norms:
            raise CannotNarrowError("its encoder does not end in a norm")
        norm = norms[-1]
        places = [i for i, call in enumerate(calls) if call.site == norm.site]
        below, above = calls[: places[0]], calls[places[0] + 1 :]
        if len(places) > 1:
            raise CannotNarrowError("its encoder's layers share their weights")
        if not any(_is_trained(call.site.module(model)) for call in below):
            raise CannotNarrowError("its encoder is frozen")
        if not above or not _reads_only(model, inputs, norm, above[0]):
            raise CannotNarrowError("its classifier reads more than the encoder's last norm")
        if not above[0].site.module(model).weight.is_floating_point():
            raise CannotNarrowError(f"{above[0].site.path} is quantised")

        reader = above[0]
        pooling = _pooling(model, inputs, norm, reader)
        norm_site, writer = replace(norm.site, pooling=pooling), below[-1]
        z = norm_site.pooled(norm.output, model, inputs).float()
        can_write = writer.output.shape == norm.input.shape and _is_plain(writer.site.module(model))
        return cls(
            replace(writer.site, pooling=pooling) if can_write else None,
            norm_site,
            replace(reader.site, pooling=pooling),
            int(norm.output.flatten(0, -2).any(0).sum()),
            len(z) > 1 and bool(z.std(0).median() < _FAINT * z.abs().median()),
        )


def _is_norm(module: nn.Module) -> bool:
    """Whether it is a layer norm or an RMS norm, with a gain for each coordinate."""
    has_gain = getattr(getattr(module, "weight", None), "ndim", 0) == 1
    return has_gain and type(module).__name__.endswith(("LayerNorm", "RMSNorm"))


def _is_trained(module: nn.Module) -> bool:
    return any(weight.requires_grad for weight in module.parameters())


def _is_plain(module: nn.Module) -> bool:
    """Whether it is a linear layer that trains as a whole, and not through an adapter."""
    return type(module) is nn.Linear and module.weight.requires_grad


def _calls(model: Any, inputs: Inputs) -> list[LayerCall]:
    """The calls of norms and linear layers in one pass, in order."""
    layers = dict.fromkeys(
        unwrapped(name)
        for name, module in bare(model).named_modules()
        if _is_norm(module) or hasattr(module, "in_features")
    )
    # An adapter's parts lie inside the layer that it adapts.
    outer = [path for path in layers if not any(path.startswith(f"{o}.") for o in layers)]
    calls: list[LayerCall] = []

    def record(site: Site, x: Tensor, output: Tensor) -> None:
        calls.append(LayerCall(site, x, output))

    sites = [Site(path, "tokens") for path in outer]
    run_with_hooks(model, inputs, {site: partial(record, site) for site in sites})
    return calls


def _reads_only(model: Any, inputs: Inputs, norm: LayerCall, reader: LayerCall) -> bool:
    """Whether the reader gets the norm's coordinates, and the logits depend on nothing else."""
    if reader.input.shape[-1] != norm.output.shape[-1]:
        return False
    read: list[Tensor] = []
    hooks = {norm.site: lambda _, output: output * 0, reader.site: lambda x, _: read.append(x)}
    logits = run_with_hooks(model, inputs, hooks)
    return not read[0].any() and bool(torch.isclose(logits, logits[0], atol=1e-4).all())


def _pooling(model: Any, inputs: Inputs, norm: LayerCall, reader: LayerCall) -> str:
    """The pooling that gives the reader's input from the norm's output."""
    if norm.output.ndim == 2:
        return "mean"
    if reader.input.ndim > 2:  # a decoder scores every token, and an audio model projects each
        return "last" if reader.site.path == Site.classifier(model).path else "mean"
    for pooling in ("first", "mean", "last") if len(norm.output) == len(reader.input) else ():
        pooled = POOLINGS[pooling](norm.output, inputs, bare(model))
        if torch.allclose(pooled.to(reader.input), reader.input, rtol=0.02, atol=0.02):
            return pooling
    raise CannotNarrowError("its classifier reads neither the first or last token nor their mean")


def run_with_hooks(
    model: Any, inputs: Inputs, hooks: dict[Site, Callable[[Tensor, Any], Any]]
) -> Tensor:
    """The logits of one pass, in which each site's hook gets its input and its output."""
    with ExitStack() as stack:
        for site, hook in hooks.items():
            stack.enter_context(site.hooked(model, hook))
        return logits_of(getattr(model, "_orig_mod", model)(**inputs))
