"""Sums over what the adapted layers read. Their size depends on the layers alone."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..running.runner import Runner
from .tokens import Ids, aligned, decoder_start, padded, token_ids


@dataclass
class Moments:
    """One layer's sums: of the first tokens' inputs, of the others', and `between`.

    For twins, `between` is the second moment of their differences' directions, (d, d). For
    attributes, it is each group's sum of its texts' mean inputs, (groups, d). The layer reads
    values of the type `dtype`.
    """

    dtype: torch.dtype
    first: Any = 0.0
    others: Any = 0.0
    between: Any = 0.0


class Reader(Runner):
    """Runs batches through `model`, and adds to the `moments` of each layer that is reached."""

    limit: int

    def __init__(
        self, model: Any, tokenizer: Any, layers: dict[str, Any], limit: int, batch_size: int
    ) -> None:
        super().__init__(model, limit, batch_size)
        self.tokenizer, self.layers = tokenizer, layers
        self.moments: dict[str, Moments] = {}

    def ids(self, text: str) -> Ids:
        return token_ids(self.tokenizer, text, self.limit)

    def read_twins(self, pairs: Sequence[tuple[Ids, Ids]]) -> int:
        """Add pairs of twins, and count the positions compared. A first token has read nothing."""
        places = [
            (2 * row, i, k)
            for row, (a, b) in enumerate(pairs)
            for i, k in aligned(a, b)
            if min(i, k) > 0
        ]
        if not places:
            return 0
        rows, left, right = torch.tensor(places).T

        def between(x: Tensor, mask: Tensor) -> Tensor:
            # At length 1, a few very large differences cannot choose the direction alone.
            differences = normalize(x[rows, left] - x[rows + 1, right], dim=1)
            return differences.T @ differences

        self._read([ids for pair in pairs for ids in pair], between)
        return len(places)

    def read_groups(self, texts: Sequence[Ids], memberships: np.ndarray) -> None:
        """Add texts of two tokens or more, whose `memberships` are (texts, groups)."""

        def between(x: Tensor, mask: Tensor) -> Tensor:
            means = (x * mask)[:, 1:].sum(1) / mask[:, 1:].sum(1)
            return torch.from_numpy(memberships).to(x).T @ means

        self._read(texts, between)

    def _read(self, texts: Sequence[Ids], between: Callable[[Tensor, Tensor], Tensor]) -> None:
        ids, mask = padded(texts, self.device)
        inputs: dict[str, Any] = {"input_ids": ids, "attention_mask": mask}
        if self.model.config.is_encoder_decoder:  # the decoder reads the text too
            start = torch.full_like(ids[:, :1], decoder_start(self.model))
            inputs["decoder_input_ids"] = torch.cat([start, ids], 1)
        accepted = inspect.signature(self.model.forward).parameters
        inputs |= {k: v for k, v in (("use_cache", False), ("logits_to_keep", 1)) if k in accepted}

        def add(name: str, layer: Any, args: tuple[Tensor, ...]) -> None:
            width = args[0].shape[-1]
            # A decoder's rows are longer by their start token. An expert gets only some tokens.
            if args[0].numel() // width not in (ids.numel(), ids.numel() + len(ids)):
                return
            whole = args[0].reshape(len(ids), -1, width).float()
            real = mask.to(whole.device)[..., None].bool()
            x = whole[:, -ids.shape[1] :].where(real, 0)
            found = self.moments.setdefault(name, Moments(args[0].dtype))
            with torch.autocast(x.device.type, enabled=False):
                found.first += whole[:, 0].sum(0)
                found.others += x[:, 1:].sum((0, 1))
                found.between += between(x, real)

        hooks = [m.register_forward_pre_hook(partial(add, n)) for n, m in self.layers.items()]
        try:
            self.model(**inputs)
        finally:
            for hook in hooks:
                hook.remove()


def projection(scatter: Tensor, moments: Moments, rank: int) -> tuple[Tensor, Tensor]:
    """V and A, (rank, d), for x − (x Aᵀ) V. Rows beyond what `scatter` spans are zero.

    V is the top eigenvectors of `scatter`, and A Vᵀ = I. A is V less its parts along the mean
    input and the mean first input, so that both stay as they are: the first acts as a bias, and
    attention rests on the first token when it has nothing to read.
    """
    values, vectors = torch.linalg.eigh(scatter.double())
    values, directions = values.flip(0)[:rank], vectors.flip(1).T[:rank]
    # What is smaller than this is rounding in the float32 sums.
    directions = directions * (values > 1e-6 * values[0].clamp(min=0))[:, None]
    means = torch.stack([moments.others, moments.first]).to(directions.device).double()
    means = normalize(means, dim=1)
    readers = directions - directions @ torch.linalg.pinv(means, rtol=1e-3) @ means
    # A direction that lies almost along the means cannot go while they stay, so it stays.
    return directions, torch.linalg.pinv(readers @ directions.T, atol=0.05) @ readers
