"""The two terms of "weave" that look at each row's soft neighbours within a batch."""

import torch
from torch import Tensor
from torch.nn import functional

from .network import product

# Of cosines. It leaves a row of sentence or word vectors some tens of neighbours in a batch.
_TEMPERATURE = 0.1
# The similarities of this many rows to a batch stay in a CPU's cache.
_BLOCK_ROWS = 256


def neighbour_terms(
    z: Tensor, x: Tensor, groups: Tensor, expected: Tensor, half: bool
) -> tuple[Tensor, Tensor]:
    """The mixing and neighbour terms of outputs `z` for inputs `x`.

    Mixing is how well a row's neighbours in `z` predict its `groups` beyond the memberships that
    are `expected` of its label: 0 when not at all. The neighbour term is the cross-entropy between
    its neighbours in `x` and in `z`.
    """
    z, x, unexpected = functional.normalize(z), functional.normalize(x), groups - expected
    votes = functional.pad(unexpected, (0, 1), value=1)
    sums, targets = [], []
    for start in range(0, len(z), _BLOCK_ROWS):
        sums.append(_logits(z, start, half).exp() @ votes)
        targets.append(product(_logits(x, start, half).softmax(1), z, half))
    voted, total = torch.cat(sums).split([groups.shape[1], 1], 1)
    mixing = (voted / total * unexpected / (groups.mean(0) + 1e-4)).sum(1).mean()
    # The cross-entropy is log Σ exp(logit), less the mean logit of the neighbours in `x`.
    return mixing, total.log().mean() - (z * torch.cat(targets)).sum(1).mean() / _TEMPERATURE


def _logits(rows: Tensor, start: int, half: bool) -> Tensor:
    """With which each row of a block picks each other row as its neighbour."""
    logits = product(rows[start : start + _BLOCK_ROWS] / _TEMPERATURE, rows.T, half)
    logits.diagonal(start).fill_(-50)
    return logits
