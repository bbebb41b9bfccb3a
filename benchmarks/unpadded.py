"""Runs a whole BERT in about half the time on a CPU, for a classifier that reads its first token.

Padding goes through no linear layer, the top layer is finished for the first token alone, and
dropout draws fewer random bits. Without dropout, the output and the gradients are the stock ones.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from unittest import mock

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutputWithPoolingAndCrossAttentions as Output

# The tokens are rounded up to a multiple of this, since bfloat16 kernels are built for each shape.
_BLOCK = 64


@contextmanager
def unpadded(bert: nn.Module) -> Iterator[None]:
    """In the block, `bert` gives the state of the first token alone. Its modules are the same."""
    with mock.patch.object(bert, "forward", partial(_forward, bert)):
        yield


def _forward(bert: nn.Module, input_ids: Tensor, attention_mask: Tensor, **_: object) -> Output:
    rows, length = input_ids.shape
    count = -(-int(attention_mask.sum()) // _BLOCK) * _BLOCK
    places = (1 - attention_mask).flatten().argsort(stable=True)[:count]
    ids, positions = input_ids.flatten()[places][None], (places % length)[None]
    hidden = bert.embeddings(ids, position_ids=positions, token_type_ids=ids * 0)[0]
    mask = torch.where(attention_mask > 0, 0.0, -1e4)[:, None, None]
    *lower, top = bert.encoder.layer
    for layer in lower:
        hidden = _through(layer, hidden, places, mask)
    is_first = positions[0] == 0
    first = _through(top, hidden, places, mask, hidden[is_first][:rows])[:, None]
    return Output(last_hidden_state=first, pooler_output=bert.pooler(first))


def _through(
    layer: nn.Module, hidden: Tensor, places: Tensor, mask: Tensor, first: Tensor | None = None
) -> Tensor:
    """The layer's output for all tokens, (tokens, width), or for each row's `first` alone."""
    attention, rows, length = layer.attention.self, len(mask), mask.shape[-1]

    def by_head(x: Tensor) -> Tensor:
        return x.view(
            rows, -1, attention.num_attention_heads, attention.attention_head_size
        ).transpose(1, 2)

    def padded(x: Tensor) -> Tensor:
        return by_head(x.new_zeros(rows * length, x.shape[1]).index_copy(0, places, x))

    query = padded(attention.query(hidden)) if first is None else by_head(attention.query(first))
    scores = query @ padded(attention.key(hidden)).mT * query.shape[-1] ** -0.5
    weights = _dropped((scores + mask.to(scores)).softmax(-1), attention.dropout)
    context = (weights @ padded(attention.value(hidden))).transpose(1, 2).flatten(2).flatten(0, 1)
    context, residual = (
        (context.index_select(0, places), hidden) if first is None else (context, first)
    )

    x = _added(layer.attention.output, context, residual)
    return _added(layer.output, layer.intermediate(x), x)


def _added(output: nn.Module, x: Tensor, residual: Tensor) -> Tensor:
    return output.LayerNorm(_dropped(output.dense(x), output.dropout) + residual)


def _dropped(x: Tensor, dropout: nn.Dropout) -> Tensor:
    """Dropout from 16 random bits for each value."""
    if not (dropout.training and dropout.p):
        return x
    words = torch.randint(-(2**63), 2**63 - 1, (x.numel() // 4 + 1,), device=x.device)
    bits = words.view(torch.int16)[: x.numel()].view(x.shape)
    return x * ((bits >= int(dropout.p * 2**16) - 2**15).to(x.dtype) / (1 - dropout.p))
