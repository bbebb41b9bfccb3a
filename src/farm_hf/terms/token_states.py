"""Reads every block's output for every token, and lines up the tokens that texts share."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..running.lora import blocks_of
from ..running.sites import bare


@dataclass(frozen=True)
class TokenStates:
    """One text's token `ids`, and its `states` at length 1: (tokens, blocks, width)."""

    ids: list[int]
    states: Tensor


@contextmanager
def reading_tokens(model: Any, padding: int | None) -> Iterator[list[TokenStates]]:
    """After the block, the list has an entry for each text that went through the model.

    It stays empty for a model whose blocks do not give one state for each token.
    """
    passes: list[tuple[Tensor, list[Tensor]]] = []

    def start(module: Any, inputs: tuple[Tensor, ...]) -> None:
        passes.append((inputs[0], []))

    def add(module: Any, inputs: Any, output: Any) -> None:
        states = output if isinstance(output, Tensor) else output[0]
        if passes and states.shape[:-1] == passes[-1][0].shape:
            passes[-1][1].append(normalize(states.float(), dim=-1))

    texts: list[TokenStates] = []
    with ExitStack() as hooks:
        hooks.enter_context(bare(model).get_input_embeddings().register_forward_pre_hook(start))
        for block in blocks_of(bare(model))[1]:
            hooks.enter_context(block.register_forward_hook(add))
        yield texts
    for batch, blocks in (each for each in passes if each[1] and each[0].ndim == 2):
        for ids, states in zip(batch, torch.stack(blocks, 2), strict=True):
            is_real = ids != (-1 if padding is None else padding)
            texts.append(TokenStates(ids[is_real].tolist(), states[is_real]))


def shared_states(versions: Sequence[TokenStates]) -> Tensor:
    """The states of the tokens before and after all that differs: (versions, vectors, width)."""
    start = _common_length([each.ids for each in versions])
    end = _common_length([each.ids[start:][::-1] for each in versions])
    parts = [(each.states[:start], each.states[len(each.ids) - end :]) for each in versions]
    return torch.stack([torch.cat(both).flatten(0, 1) for both in parts])


def _common_length(rows: list[list[int]]) -> int:
    return len([*takewhile(lambda ids: len(set(ids)) == 1, zip(*rows, strict=False))])
