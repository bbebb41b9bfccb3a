"""The two terms of "weave" that look at each row's soft neighbours within a batch."""

from torch import Tensor
from torch.nn import functional

# Of cosines. It leaves a row of sentence or word vectors some tens of neighbours in a batch.
_TEMPERATURE = 0.1


def _log_nearness(rows: Tensor) -> Tensor:
    """Each row's log-probability of picking each other row as its neighbour."""
    rows = functional.normalize(rows)
    return (rows / _TEMPERATURE @ rows.T).fill_diagonal_(-50).log_softmax(1)


def neighbour_terms(
    z: Tensor, x: Tensor, groups: Tensor, expected: Tensor
) -> tuple[Tensor, Tensor]:
    """For outputs `z` of inputs `x`, all attributes' memberships, and those that labels imply:

    `mixing`, how well a row's neighbours in `z` predict its group beyond that: 0 when not at all.
    `neighbours`, the cross-entropy between its neighbours in `x` and in `z`.
    """
    near, shares = _log_nearness(z), groups.mean(0)
    unexpected = groups - expected
    mixing = (near.exp() @ unexpected * unexpected / (shares + 1e-4)).sum(1).mean()
    return mixing, -(_log_nearness(x).exp() * near).sum(1).mean()
