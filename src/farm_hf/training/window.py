"""The whole-batch gradient.

A coding rate does not add up over small batches. So before the first backward pass of an
accumulation window, the representations of all its batches are gathered from all processes, and
the penalty's gradient for them is cached. Each batch then backpropagates its own slice of it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import DistributedType
from torch import Tensor
from transformers import TrainingArguments

from ..errors import InputError
from .columns import KEY

Batch = dict[str, Any]
Penalty = Callable[[Tensor, np.ndarray, np.ndarray], Tensor]


def refuse_unsupported(args: TrainingArguments, accelerator: Accelerator | None = None) -> None:
    """Name a back end that scales gradients, shards rows or copies the model in its own way."""
    found = {
        "DeepSpeed": args.deepspeed,
        "FSDP": args.fsdp,
        "tensor, context or sequence parallelism": args.parallelism_config,
        "DataParallel (several GPUs in one process)": args.n_gpu > 1,
    }
    if accelerator:
        kind, several = accelerator.distributed_type, accelerator.num_processes > 1
        found |= {
            kind.value: kind != DistributedType.NO and not kind.value.startswith("MULTI_"),
            "even_batches=False": several and not accelerator.even_batches,
            "batch_rebalance": several and args.train_sampling_strategy == "batch_rebalance",
            "dispatch_batches=False": several and accelerator.dispatch_batches is False
            and not args.dataloader_drop_last,
        }  # fmt: skip
    for name in (name for name, used in found.items() if used):
        raise InputError(
            f"FaRMTrainer cannot give the whole batch's gradient under {name}. Use one device, "
            "or plain data parallelism by `accelerate launch` or `torchrun`."
        )


def first_rows(batch: Batch, count: int) -> Batch:
    size = len(batch[KEY])
    return {
        name: value[:count] if isinstance(value, (Tensor, list)) and len(value) == size else value
        for name, value in batch.items()
    }


class Window:
    """The batches of one optimiser step, in one process.

    `real[i]` is how many rows of batch i count; accelerate fills up a last batch with repeats.
    """

    def __init__(self, batches: list[Batch], accelerator: Accelerator, ends_epoch: bool) -> None:
        self.batches, self.accelerator = batches, accelerator
        self.real = [len(batch[KEY]) for batch in batches]
        self._slots = sum(self.real)
        remainder = accelerator.gradient_state.remainder
        if ends_epoch and remainder > 0 and accelerator.num_processes > 1:
            before_mine = accelerator.process_index * self.real[-1]
            self.real[-1] = min(self.real[-1], max(0, remainder - before_mine))
        self.position = 0
        self.penalty = torch.zeros(())
        self.labelled_rows = 0
        self._gradients: tuple[Tensor, ...] = ()
        self._random_states: dict[int, list[Tensor]] = {}

    @property
    def open(self) -> bool:
        return self.position < len(self.batches)

    def trimmed(self, batch: Batch, i: int) -> Batch:
        """Batch i without its repeats. One row stays, as every process must run backward."""
        return first_rows(batch, max(1, self.real[i]))

    def cache(
        self,
        first: Tensor,
        encode: Callable[[Batch], Tensor],
        cells: list[np.ndarray],
        penalty: Penalty,
    ) -> None:
        """Take the penalty's gradient, given the first batch's representations and all labels."""
        parts = [first.detach()]
        with torch.no_grad():
            for i in range(1, len(self.batches)):
                self._random_states[i] = [rng.get_rng_state() for rng in self._generators()]
                parts.append(encode(self.trimmed(self.batches[i], i)))
        z = torch.cat([part[:n] for part, n in zip(parts, self.real, strict=True)])
        z = z.to(torch.promote_types(z.dtype, torch.float32))
        attributes = torch.cat([b[KEY][:n] for b, n in zip(self.batches, self.real, strict=True)])
        labels = torch.from_numpy(np.concatenate(cells))
        place = torch.arange(len(self.real)).repeat_interleave(torch.tensor(self.real))[:, None]
        table, mine = self._gathered(torch.cat([z, attributes.to(z), labels.to(z), place.to(z)], 1))
        whole = table[:, : z.shape[1]].clone().requires_grad_()
        # The penalty's shuffles see the rows in the order of one large batch.
        described = table[:, z.shape[1] :].cpu().numpy()
        order = described[:, -1].argsort(kind="stable")
        all_attributes, all_cells = np.split(described[order, :-1], [attributes.shape[1]], axis=1)
        self.labelled_rows = int((all_cells[:, 0] >= 0).sum())
        with torch.enable_grad(), torch.autocast(z.device.type, enabled=False):
            value = penalty(whole[order], all_attributes, all_cells.astype(int))
            self._gradients = torch.autograd.grad(value, whole)[0][mine].split(self.real)
        self.penalty = value.detach()

    def _gathered(self, table: Tensor) -> tuple[Tensor, slice]:
        """The real rows of every process, and where this one's are among them."""
        if self.accelerator.num_processes == 1:
            return table, slice(None)
        flagged = torch.nn.functional.pad(table, (0, 1), value=1)
        padded = torch.nn.functional.pad(flagged, (0, 0, 0, self._slots - len(table)))
        everyone = self.accelerator.gather(padded)
        real = everyone[:, -1] == 1
        start = int(real[: self.accelerator.process_index * self._slots].sum())
        return everyone[real, :-1], slice(start, start + len(table))

    def _generators(self) -> list[Any]:
        device = self.accelerator.device
        return [torch] if device.type == "cpu" else [torch, torch.get_device_module(device)]

    def replay(self) -> None:
        """Give the coming forward pass the dropout masks that it had in the caching pass."""
        states = self._random_states.get(self.position, [])
        for rng, state in zip(self._generators(), states, strict=False):
            rng.set_rng_state(state)

    def stand_in(self, z: Tensor) -> Tensor:
        """A term with this batch's part of the penalty's gradient, and a share of its value.

        Gradients are averaged over processes, so they are multiplied by that number here.
        """
        gradient = self._gradients[self.position]
        linear = (z[: len(gradient)] * gradient).sum() * self.accelerator.num_processes
        return linear - linear.detach() + self.penalty / len(self.batches)
