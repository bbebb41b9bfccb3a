"""Runs a prompted Llama at a fraction of the cost on a CPU, with the same outputs and gradients.

The prompt before the text is the same in every row, so a batch computes it once. Where only the top
layers are trained, the output of those below them is computed once for each text.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partialmethod
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn
from transformers import DynamicCache, LlamaModel
from transformers.modeling_outputs import BaseModelOutputWithPast as Output

_STOCK_FORWARD = LlamaModel.forward


def _after_opening(decoder: Any, opening: Tensor, rest: Tensor) -> Tensor:
    """The states of all tokens, from the embeddings of one `opening` and of each row's `rest`.

    Padding is on the right, where no real token attends to it.
    """
    cache = DynamicCache()
    first = _STOCK_FORWARD(decoder, inputs_embeds=opening[None], past_key_values=cache)[0]
    cache.batch_repeat_interleave(len(rest))
    last = _STOCK_FORWARD(decoder, inputs_embeds=rest, past_key_values=cache)[0]
    return torch.cat([first.expand(len(rest), -1, -1), last], 1)


def _forward(decoder: Any, input_ids: Tensor, *, opening: int, **_: object) -> Output:
    embedded = decoder.embed_tokens(input_ids)
    return Output(_after_opening(decoder, embedded[0, :opening], embedded[:, opening:]))


@contextmanager
def shared_opening(tokens: int) -> Iterator[None]:
    """In the block, every Llama computes the first `tokens` of a batch once."""
    with mock.patch.object(LlamaModel, "forward", partialmethod(_forward, opening=tokens)):
        yield


@torch.no_grad()
def lower_states(decoder: Any, ids: list[list[int]], opening: int, top: int) -> np.ndarray:
    """What the `top` layers read, (1 + rows, tokens, width). The first row holds the opening."""
    length = max(opening, max(map(len, ids)) - opening)
    states = np.zeros((1 + len(ids), length, decoder.config.hidden_size), np.float32)
    order = np.argsort([len(row) for row in ids])
    below = {"layers": decoder.layers[:-top], "norm": nn.Identity()}
    with mock.patch.dict(decoder._modules, below), shared_opening(opening):
        for rows in np.array_split(order, -(-len(order) // 32)):
            batch = nn.utils.rnn.pad_sequence([torch.tensor(ids[row]) for row in rows], True)
            hidden = decoder(batch)[0].numpy()
            states[0, :opening] = hidden[0, :opening]
            states[1 + rows, : hidden.shape[1] - opening] = hidden[:, opening:]
    return states


@contextmanager
def top_layers(states: np.ndarray, lengths: np.ndarray, opening: int) -> Iterator[None]:
    """In the block, a Llama takes row numbers, (n, 1), and gives each row's last state."""

    def forward(decoder: Any, input_ids: Tensor, **_: object) -> Output:
        rows = input_ids[:, 0].numpy()
        rest = torch.tensor(states[1 + rows, : lengths[rows].max() - opening])
        hidden = _after_opening(decoder, torch.tensor(states[0, :opening]), rest)
        return Output(hidden[np.arange(len(rows)), lengths[rows] - 1][:, None])

    with mock.patch.object(LlamaModel, "forward", forward):
        yield


def keep_top(decoder: Any, top: int) -> None:
    """Drop all but the `top` layers."""
    decoder.layers = decoder.layers[-top:]
    for place, layer in enumerate(decoder.layers):
        layer.self_attn.layer_idx = place
