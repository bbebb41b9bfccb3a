"""The two terms of "weave" that look at each row's soft neighbours within a batch."""

from torch import Tensor
from torch.nn import functional

from .network import product

# Of cosines. It leaves a row of sentence or word vectors some tens of neighbours in a batch.
_TEMPERATURE = 0.1


def _nearness(rows: Tensor, half: bool) -> Tensor:
    """The logits with which each row picks each other row as its neighbour."""
    rows = functional.normalize(rows)
    return product(rows / _TEMPERATURE, rows.T, half).fill_diagonal_(-50)


def neighbour_terms(
    z: Tensor, x: Tensor, groups: Tensor, expected: Tensor, half: bool
) -> tuple[Tensor, Tensor]:
    """The mixing and neighbour terms of outputs `z` for inputs `x`.

    Mixing is how well a row's neighbours in `z` predict its `groups` beyond the memberships that
    are `expected` of its label: 0 when not at all. The neighbour term is the cross-entropy between
    its neighbours in `x` and in `z`.
    """
    near, shares = _nearness(z, half), groups.mean(0)
    unexpected = groups - expected
    mixing = (near.softmax(1) @ unexpected * unexpected / (shares + 1e-4)).sum(1).mean()
    return mixing, functional.cross_entropy(near, _nearness(x, half).softmax(1))
