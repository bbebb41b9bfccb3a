"""Narrows a stock encoder's output to a few values, by a change of its weights alone.

Nearly every encoder ends in a norm with a gain for each coordinate. With all but a few gains at 0,
its output has room for the label and for little else, and the model is still a stock model.
Training would be slow to move the label into those few values, so least squares start it off:

1. The layer below the norm is made to write a linear guess at the label into them.
2. The norm keeps the coordinates that tell the label best.
3. The layer above the norm is fitted again, so that the classifier answers from those.
"""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from torch import Tensor, nn

from ..running.sites import Inputs, Site
from .encoder_top import EncoderTop, run_with_hooks

# The guess at the label is written this many times as large as an ordinary coordinate.
_LOUDNESS = 3.0
# It may take weights of this many times the usual size. With larger ones, the first steps of
# training would throw it so far that the norm passes no more gradient.
_LARGEST_WEIGHTS = 4.0
# The ridge penalties to choose among, as multiples of the features' total variance.
_RIDGES = np.logspace(-3, 2, 11)
# The first logits vary at least this share of what the labels call for.
_LEAST_SPREAD = 0.4

# Batches of training rows, each with the logits that would suit its labels, (rows, labels).
Examples = Iterable[tuple[Inputs, Tensor]]


def narrow(model: Any, top: EncoderTop, width: int, first: Examples, second: Examples) -> None:
    """Change the model in place, fitting step 1 on the `first` rows and the rest on the others."""
    reader = top.reader.module(model)
    has_bias = reader.bias is not None
    if top.writer is not None:
        suitable, features, state = _read(model, first, [top.writer, top.norm])
        codes = _label_codes(suitable, has_bias)[:, :width]
        _write(top.writer.module(model), codes, features, state)

    sites = [replace(site, output=True) for site in (top.norm, top.reader, Site.classifier(model))]
    suitable, z, reader_output, logits = _read(model, second, sites)
    informative = _centred(z) if has_bias else z
    kept = _best_coordinates(informative, _label_codes(suitable, has_bias), width)
    scale = informative[:, kept].square().mean(0).clamp(min=1e-6).rsqrt()
    _keep_only(top.norm.module(model), kept, scale)

    z = z[:, kept] * scale
    change = _first_logits(z, suitable) - logits.mean(0)
    # The layers above the reader are taken to be linear, near the outputs that they have met.
    directions = _label_directions(suitable)
    slope = directions @ _least_squares(_centred(logits) @ directions, _centred(reader_output))
    _refit(reader, kept, z, reader_output.mean(0) + change @ slope)


def _read(model: Any, examples: Examples, sites: list[Site]) -> list[Tensor]:
    """The suitable logits, and then the vectors at each site."""
    batches = []
    for inputs, suitable in examples:
        with ExitStack() as stack:
            seen = [stack.enter_context(site.reading(model, inputs)) for site in sites]
            run_with_hooks(model, inputs, {})
        batches.append([suitable, *(vectors.cpu().double() for (vectors,) in seen)])
    return [torch.cat(parts) for parts in zip(*batches, strict=True)]


def _label_directions(suitable: Tensor) -> Tensor:
    """The directions, (labels, rank), in which the suitable logits vary; the widest first."""
    _, spread, directions = torch.linalg.svd(_centred(suitable), full_matrices=False)
    return directions[spread > 1e-6 * spread[0]].T


def _label_codes(suitable: Tensor, has_bias: bool) -> Tensor:
    """Columns of mean square 1 that tell the label. A reader without a bias also needs a 1."""
    codes = _centred(suitable) @ _label_directions(suitable)
    codes = codes * codes.square().mean(0).rsqrt()
    return codes if has_bias else _with_ones(codes)


def _write(writer: Any, codes: Tensor, features: Tensor, state: Tensor) -> None:
    """Make the `state`'s quietest coordinates a ridge regression of `codes` on the `features`."""
    rows = state.std(0).argsort()[: codes.shape[1]]
    change = _LOUDNESS * state.std(1).mean() * codes - state[:, rows]
    ridge = RidgeCV(
        _RIDGES * max(1e-9, float(features.var(0).sum())), fit_intercept=writer.bias is not None
    )
    ridge.fit(features.numpy(), change.numpy())
    weights = torch.tensor(ridge.coef_).reshape(len(rows), -1)
    largest = _LARGEST_WEIGHTS * float(writer.weight.float().norm(dim=1).mean())
    share = (largest / weights.norm(dim=1)).clamp(max=1)
    writer.weight[rows] += (share[:, None] * weights).to(writer.weight)
    if writer.bias is not None:
        writer.bias[rows] += (share * torch.tensor(ridge.intercept_)).to(writer.bias)


def _best_coordinates(z: Tensor, codes: Tensor, width: int) -> list[int]:
    """Choose coordinates one by one, each the best for what the earlier ones leave of `codes`."""
    kept: list[int] = []
    rest = z
    for _ in range(width):
        explained = (rest.T @ codes).square().sum(1) / (rest.square().sum(0) + 1e-9)
        explained[kept] = -1
        kept.append(int(explained.argmax()))
        direction = nn.functional.normalize(rest[:, kept[-1]], dim=0)
        rest = rest - torch.outer(direction, direction @ rest)
    return kept


def _keep_only(norm: Any, kept: list[int], scale: Tensor) -> None:
    """Multiply the norm's output by `scale` in the `kept` coordinates, and by 0 in the others."""
    factor = torch.zeros_like(norm.weight)
    factor[kept] = scale.to(factor)
    zero_gain = _zero_gain(norm)
    norm.weight.copy_((norm.weight - zero_gain) * factor + zero_gain)
    if getattr(norm, "bias", None) is not None:
        norm.bias.mul_(factor)


def _zero_gain(norm: Any) -> float:
    """The weight at which the norm has no gain: 0, or −1 where the gain is 1 + w, as in Gemma."""
    zeros = {name: torch.zeros_like(weight) for name, weight in norm.named_parameters()}
    x = torch.arange(len(norm.weight)).to(norm.weight)
    return -1.0 if torch.func.functional_call(norm, zeros, x[None]).any() else 0.0


def _first_logits(z: Tensor, suitable: Tensor) -> Tensor:
    """The least-squares fit of the suitable logits from `z`, made bolder where it hardly varies.

    Logits that hardly vary give the encoder so small a gradient that the penalty would drown it.
    """
    fitted = _centred(z) @ _least_squares(_centred(z), _centred(suitable))
    boldness = _LEAST_SPREAD * suitable.std(0) / fitted.std(0).clamp(min=1e-6)
    return suitable.mean(0) + fitted * boldness.clamp(min=1)


def _refit(reader: Any, kept: list[int], z: Tensor, wanted: Tensor) -> None:
    """Make the reader give the least-squares fit of `wanted` from the `kept` coordinates alone."""
    solution = _least_squares(z if reader.bias is None else _with_ones(z), wanted)
    reader.weight.zero_()
    reader.weight[:, kept] = solution[: len(kept)].T.to(reader.weight)
    if reader.bias is not None:
        reader.bias.copy_(solution[-1])


def _centred(x: Tensor) -> Tensor:
    return x - x.mean(0)


def _with_ones(x: Tensor) -> Tensor:
    return nn.functional.pad(x, (0, 1), value=1.0)


def _least_squares(x: Tensor, y: Tensor) -> Tensor:
    return torch.linalg.lstsq(x, y, rcond=1e-4, driver="gelsd").solution
