"""Fits a last layer that meets a stated gap, and puts it into a model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from sklearn.linear_model import Ridge

from ..data.tasks.data import Data
from ..data.vectors import read_whole
from ..errors import InputError, warn
from ..running.sites import Site
from .constraint import Constraint
from .criteria import Aim
from .estimators import FoldFitter, linear_estimator, take
from .fitting import score_held_out
from .group_probe import WithinLabelProbe
from .rows import LabelledRows


@dataclass(frozen=True)
class Layer:
    """Logits that are vectors times `weight`, (width, classes), plus any `bias`."""

    weight: np.ndarray
    bias: np.ndarray | None

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x @ self.weight + (0 if self.bias is None else self.bias)

    @classmethod
    def of(cls, affine: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> Self:
        """The layer that equals an `affine` function, from its values around the mean of `x`."""
        mean, steps = x.mean(0, dtype=float), np.ptp(x, axis=0).astype(float)
        values = affine(mean + np.vstack([np.zeros_like(mean), np.diag(steps)]))
        weight = (values[1:] - values[0]) / np.where(steps > 0, steps, np.inf)[:, None]
        return cls(weight, values[0] - mean @ weight)


@dataclass(frozen=True)
class Refit:
    """The new `layer`, the `plain` one that it started from, and the record for a config."""

    layer: Layer
    plain: Layer
    constraint: Constraint


def refit_layer(data: Data, aim: Aim, seed: int, finished: Layer | None = None) -> Refit:
    """Fit on `data`, whose inputs are the vectors that the layer reads.

    A `finished` layer must not have learned from them. Without one, a logistic regression does.
    """
    task = data.task
    assert task is not None and task.labels is not None
    aim = replace(aim, positive=[task.classes[j] for j in task.positive] or None)
    rows = LabelledRows(task.labels, task.classes, data.attributes, data.weights, data.clusters)
    x, rows = take(read_whole(data.inputs, "vectors"), rows.usable), rows.take(rows.usable)
    rows = rows.with_mean_weight_of_one()
    fitter = FoldFitter(
        linear_estimator(x), rows.labels, np.arange(len(rows.classes)), rows.weights
    )
    source: FoldFitter | np.ndarray
    if finished:
        plain, source = finished, finished(x)
    else:
        plain, source = Layer.of(final := fitter.fit(x), x), replace(fitter, final=final)
    held_out, ensemble = score_held_out(x, rows, source, [WithinLabelProbe()], aim, seed, True)

    groups = Layer.of(ensemble, x)
    if plain.bias is None:
        # The combination of inputs that is nearest to a constant does a bias's work.
        to_ones = Ridge(x.var(0).sum(), fit_intercept=False).fit(x, np.ones(len(x))).coef_
        of_groups = held_out.of_groups + (x @ to_ones - 1)[:, None] * groups.bias
        rule = replace(held_out, of_groups=of_groups).linear(aim.target_gap, x @ to_ones)
    else:
        rule = held_out.linear(aim.target_gap)
    weight = np.hstack([plain.weight, groups.weight]) @ rule.mixing
    bias = rule.scores(plain(0 * x[:1]), groups(0 * x[:1]))[0]
    layer = (
        Layer(weight + np.outer(to_ones, bias), None) if plain.bias is None else Layer(weight, bias)
    )

    outcome = rule.outcome
    if outcome.status == "out of reach":
        outcome = outcome.beside(held_out.priced(aim.target_gap, with_groups=True).outcome)
    if finished:
        outcome = outcome.if_rows_are_new()
    return Refit(layer, plain, Constraint.solved(aim, rows, rule.curve, outcome))


@torch.no_grad()
def constrain_model(model: Any, data: Data, aim: Aim, seed: int, logits: Any = None) -> Layer:
    """Replace the model's last layer in place, and return the plain one.

    `logits` are a finished classifier's for these rows. Without them its last layer is untrained.
    """
    module = list(Site.classifier(model).module(model).modules())[-1]
    finished = None if logits is None else _finished_layer(module, data.inputs, logits)
    refit = refit_layer(data, aim, seed, finished)
    module.weight.copy_(torch.from_numpy(refit.layer.weight.T))
    if refit.layer.bias is not None:
        module.bias.copy_(torch.from_numpy(refit.layer.bias))
    refit.constraint.record_in(model.config)
    if refit.constraint.status != "met":
        warn(refit.constraint.message)
    return refit.plain


def _finished_layer(module: Any, vectors: Any, logits: np.ndarray) -> Layer:
    """A copy of a linear `module`, if it turns these vectors into these logits."""
    if type(module) is torch.nn.Linear and module.in_features == vectors.shape[1]:
        weight, *bias = (each.cpu().double().numpy().copy() for each in module.parameters())
        layer = Layer(weight.T, bias[0] if bias else None)
        if abs(layer(vectors) - logits).max() <= 0.05 * abs(logits).max():  # allows half precision
            return layer
    raise InputError(
        "The classifier's logits do not come from one last linear layer, so no new layer can take "
        "its place. Pass its vectors to FaRMClassifier or `farm-hf constrain`."
    )
