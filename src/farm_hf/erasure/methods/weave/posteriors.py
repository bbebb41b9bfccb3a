"""Estimates each row's chances of belonging to each group.

A row's own group is a noisy sample of those chances. An eraser that is trained on the noise moves
rows for nothing; one trained on the estimate spends its changes on what a probe could learn.
"""

import torch
from torch import Tensor

_ANCHORS = 512
_MOST_ROWS = 16_000
_PENALTIES = (10.0, 3.0, 1.0, 0.3, 0.1, 0.02)


def features(x: Tensor) -> Tensor:
    """The standardised rows `x`, beside Nyström features of a Gaussian kernel."""
    anchors = x[:_ANCHORS]
    near = torch.cdist(x, anchors).square_().mul_(-1.5 / x.shape[1]).clamp_(min=-20).exp_()
    variances, axes = torch.linalg.eigh(near[: len(anchors)].cpu())
    basis = (axes * (2 / (variances.clamp(min=0) + 1e-3).sqrt())).to(x.device)
    both = torch.cat([x / x.shape[1] ** 0.5, near @ basis], 1)
    return both.sub_(both.mean(0))


def chances(inputs: Tensor, memberships: Tensor) -> Tensor:
    """(n, k) probabilities from logistic regression, its penalty chosen on held-out rows.

    `memberships` is zero for unknown rows, which get an estimate like the others.
    """
    known = memberships.sum(1).nonzero()[:_MOST_ROWS, 0]
    x, y = inputs[known], memberships[known]
    # Equal weight for every group, so that a rare one is not explained away as noise.
    shares = y.mean(0).clamp(min=1e-6)
    y = y / shares
    y = y / y.sum(1).mean()
    # Rows lie along the last axis from here on: products with a few classes are much faster so.
    x, y, cut = x.T.contiguous(), y.T.contiguous(), max(1, int(0.85 * len(y)))
    model = torch.zeros(len(y), len(x) + 1, device=x.device)
    best, best_loss = (model, _PENALTIES[0]), torch.inf
    for penalty in _PENALTIES:
        model = _fit(x[:, :cut], y[:, :cut], penalty, model)
        loss = float(-(y[:, cut:] * _logits(x[:, cut:], model).log_softmax(0)).sum())
        if loss >= best_loss:
            break
        best, best_loss = (model, penalty), loss
    return (_logits(inputs.T, _fit(x, y, best[1], best[0])).T + shares.log()).softmax(1)


def _logits(x: Tensor, model: Tensor) -> Tensor:
    # The features are short, so the bias is scaled to match them.
    return model[:, :-1] @ x + model[:, -1:] / 10


def _fit(x: Tensor, y: Tensor, penalty: float, start: Tensor) -> Tensor:
    model, weight, n = start.clone(), y.sum(0), y.shape[1]
    optimiser = torch.optim.LBFGS(
        [model], max_iter=20, history_size=10, line_search_fn="strong_wolfe"
    )

    def closure() -> Tensor:
        logp = _logits(x, model).log_softmax(0)
        error = logp.exp() * weight - y
        slope = (x @ error.T).T + 2 * penalty * model[:, :-1]
        model.grad = torch.cat([slope, error.sum(1, keepdim=True) / 10], 1).contiguous() / n
        return (penalty * model[:, :-1].square().sum() - (y * logp).sum()) / n

    optimiser.step(closure)
    return model
