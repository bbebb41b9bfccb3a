"""The gradient of a loss on one large batch, in the memory of a small one.

A coding rate does not add up over small batches. So before the first backward pass of an update,
all its batches run without gradients, their vectors are gathered from all processes, and the loss's
gradient for those vectors is cached. Each batch then runs again and backpropagates its own slice:

    cache = GradientCache.of(model, batches, encode, loss)
    for i, batch in enumerate(batches):
        cache.replay(i)
        cache.surrogate(i, encode(batch)).backward()
    optimizer.step()
"""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class RowLayout:
    """Where the rows of the large batch lie.

    Its order is the first batch of each process, then the second of each, and so on.

    Attributes:
        sizes: (processes, batches): how many of each batch's first rows count.
        process: This process's index.
        all_gather: Concatenates a tensor of one shape from all processes.
    """

    sizes: np.ndarray
    process: int = 0
    all_gather: Callable[[Tensor], Tensor] = lambda x: x

    @property
    def processes(self) -> int:
        return len(self.sizes)

    def gather(self, parts: Sequence[Tensor]) -> Tensor:
        """The large batch, (rows, width), from a tensor for each of this process's batches."""
        own_sizes = self.sizes[self.process]
        own = torch.cat([part[:size] for part, size in zip(parts, own_sizes, strict=True)])
        if self.processes == 1:
            return own
        longest = max(1, int(self.sizes.sum(1).max()))
        padded = functional.pad(own, (0, 0, 0, longest - len(own)))
        gathered = self.all_gather(padded).split(longest)
        by_process = [
            rows[: sum(sizes)].split(sizes)
            for rows, sizes in zip(gathered, self.sizes.tolist(), strict=True)
        ]
        return torch.cat([batches[i] for i in range(len(parts)) for batches in by_process])

    def own_parts(self, whole: Tensor) -> list[Tensor]:
        """Of the large batch, the rows of each of this process's batches."""
        parts = whole.split(self.sizes.T.ravel().tolist())
        return list(parts[self.process :: self.processes])


@dataclass(frozen=True)
class GeneratorStates:
    """The state of each random generator. Audio models draw their masks from numpy's."""

    python: Any
    numpy: Any
    cpu: Tensor
    devices: dict[torch.device, Tensor]

    @classmethod
    def now(cls, devices: set[torch.device]) -> "GeneratorStates":
        on_devices = {d: torch.get_device_module(d).get_rng_state(d) for d in devices}
        return cls(random.getstate(), np.random.get_state(), torch.get_rng_state(), on_devices)

    def restore(self) -> None:
        random.setstate(self.python)
        np.random.set_state(self.numpy)
        torch.set_rng_state(self.cpu)
        for device, state in self.devices.items():
            torch.get_device_module(device).set_rng_state(state, device)


@dataclass(frozen=True)
class GradientCache:
    """A loss on the large batch: its value, and its gradient for each small one."""

    value: Tensor
    gradients: Sequence[Tensor]
    generator_states: dict[int, GeneratorStates]
    processes: int

    @classmethod
    def of(
        cls,
        model: nn.Module,
        batches: Sequence[Any],
        encode: Callable[[Any], Tensor],
        loss: Callable[[Tensor], Tensor],
        first: Tensor | None = None,
        layout: RowLayout | None = None,
    ) -> "GradientCache":
        """Run the caching pass, and take the gradient.

        Args:
            model: What `encode` runs. Its batch statistics are left as they were.
            batches: This process's small batches.
            encode: From a batch, its vectors, (rows, width).
            loss: From the vectors of all rows, a scalar.
            first: The first batch's vectors, if its real pass has just run. That saves a pass.
            layout: By default there is one process, and every row counts.
        """
        parts, states = _caching_pass(model, batches, encode, first)
        if layout is None:
            layout = RowLayout(np.array([[len(part) for part in parts]]))
        whole = layout.gather(parts).requires_grad_()
        with torch.enable_grad():
            value = loss(whole)
            (gradient,) = torch.autograd.grad(value, whole)
        return cls(value.detach(), layout.own_parts(gradient), states, layout.processes)

    def replay(self, i: int) -> None:
        """Give the coming forward pass the dropout masks that batch i had in the caching pass."""
        if i in self.generator_states:
            self.generator_states[i].restore()

    def surrogate(self, i: int, z: Tensor) -> Tensor:
        """A term with batch i's part of the loss's gradient, and an equal share of its value.

        Gradients are averaged over processes, so they are multiplied by that number here.
        """
        gradient = self.gradients[i]
        linear = (z[: len(gradient)] * gradient).sum() * self.processes
        return linear - linear.detach() + self.value / len(self.gradients)


def _caching_pass(
    model: nn.Module, batches: Sequence[Any], encode: Callable[[Any], Tensor], first: Tensor | None
) -> tuple[list[Tensor], dict[int, GeneratorStates]]:
    """Each batch's vectors and, for those that ran here, the random state that they met."""
    parts = [] if first is None else [first.detach()]
    states: dict[int, GeneratorStates] = {}
    if len(parts) == len(batches):
        return parts, states
    devices = {p.device for p in model.parameters() if p.device.type not in ("cpu", "meta")}
    with torch.no_grad(), _statistics_kept(model):
        for i in range(len(parts), len(batches)):
            states[i] = GeneratorStates.now(devices)
            parts.append(encode(batches[i]))
    return parts, states


@contextmanager
def _statistics_kept(model: nn.Module) -> Iterator[None]:
    """Batch normalisation must not count the caching pass."""
    norms = [m for m in model.modules() if getattr(m, "track_running_stats", False)]
    saved = [(buffer, buffer.clone()) for norm in norms for buffer in norm.buffers()]
    yield
    for buffer, values in saved:
        buffer.data.copy_(values)  # unseen by the graph of the first batch, which is still alive
