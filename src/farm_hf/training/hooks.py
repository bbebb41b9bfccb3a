"""Forward hooks that read a classifier's protected layer and logits, whoever calls the model."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from torch import Tensor

from ..errors import InputError
from ..running.sites import Inputs, Site


class ForwardPass(NamedTuple):
    """One forward pass. `passed_on` is the tensor that the last layer handed to the model."""

    z: Tensor
    logits: Tensor
    passed_on: Tensor


def trained_pass(passes: list[ForwardPass]) -> int:
    """The first pass with gradients. A loss may run one without before, as in self-distillation."""
    return next((i for i, forward in enumerate(passes) if forward.logits.requires_grad), 0)


@dataclass(frozen=True)
class ClassifierHooks:
    """`protected` is the penalty's site and `last` gives the logits. They may be one layer."""

    protected: Site
    last: Site

    @classmethod
    def of(cls, model: Any, layer: str | None, per_token: bool = False) -> "ClassifierHooks":
        last = Site.classifier(model, layer)
        if layer is None:
            protected = Site.narrow_layer(model) or last
        else:
            protected = last if layer == last.path else Site.named(model, layer)
        if per_token:
            return cls(replace(protected, pooling="tokens"), replace(last, pooling="tokens"))
        return cls(protected, last)

    @contextmanager
    def watching(
        self, model: Any, inputs: Inputs, weights: Tensor | None = None
    ) -> Iterator[list[ForwardPass]]:
        """The list gains an entry for each forward pass in the block.

        `weights`, (n, 1), (n, labels) or (n, tokens, 1), scale the gradient of the logits. That
        weighs each row's loss, whichever loss the model or the user computes.
        """
        inner: list[Tensor] = []
        passes: list[ForwardPass] = []

        def read_last(x: Tensor, output: Tensor) -> Tensor:
            z = self.last.pooled(x, model, inputs)
            logits = self.last.pooled(output, model, inputs)
            if self.protected.path != self.last.path:
                if not inner:
                    raise self.protected.not_reached()
                z = self.protected.pooled(inner[-1], model, inputs)
            passed_on = output
            if weights is not None and output.requires_grad and len(output) == len(weights):
                passed_on = _with_weighted_gradient(output, weights)
            passes.append(ForwardPass(z, logits, passed_on))
            return passed_on

        with ExitStack() as stack:
            stack.enter_context(self.last.hooked(model, read_last))
            if self.protected.path != self.last.path:
                stack.enter_context(self.protected.hooked(model, lambda x, _: inner.append(x)))
            yield passes
        if not passes:
            raise self.last.not_reached()
        if not passes[0].z.is_floating_point():
            raise InputError(
                f"{self.protected.path} reads {passes[0].z.dtype}, not vectors. Name a later "
                "layer with farm_layer."
            )


def _with_weighted_gradient(output: Tensor, weights: Tensor) -> Tensor:
    """A copy, so that a penalty on `output` itself is not weighted."""
    scale = weights.to(output)
    scale = scale[:, None] if scale.ndim < output.ndim else scale
    copy = output.clone()
    copy.register_hook(lambda grad: grad * scale)
    return copy
