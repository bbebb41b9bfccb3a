"""Gives a stock model its narrow layer before training, on every process, or says why it cannot."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader

from ..errors import InputError, warn
from ..running.questions import Question
from ..running.runner import Runner
from ..running.sites import Inputs, Site, bare
from .adapters import is_adapted
from .arguments import FaRMTrainingArguments
from .columns import Columns, columns_of, dataset_of, for_model, plain_loader
from .encoder_top import CannotNarrowError, EncoderTop
from .narrowing import narrow
from .reading import is_stream

# Each of the two least-squares fits gets this many rows, and at least so many for each label.
_ROWS, _ROWS_PER_LABEL = 512, 32
# A right class's logit starts this far above a wrong one's, where the label is easy to tell.
_MARGIN = 4.0


@dataclass(frozen=True)
class NarrowedTop:
    """The narrow layer as the config records it, and the weights that make it, by module."""

    record: dict[str, Any]
    weights: dict[Site, list[Tensor]]


def add_narrow_layer(
    model: Any, args: FaRMTrainingArguments, loader: DataLoader, accelerator: Accelerator
) -> None:
    """Narrow the encoder's output in place, if `args` ask for that, and freeze its last norm."""
    config, asked = bare(model).config, args.farm_narrow_width
    if Site.narrow_layer(model) is None and _is_wanted(args, config):
        try:
            config.farm_narrow_layer = _narrow_everywhere(model, args, loader, accelerator)
        except CannotNarrowError as reason:
            opening = f"This {type(bare(model)).__name__} cannot be narrowed, because {reason}."
            if asked != "auto":
                raise InputError(f"{opening} Pass farm_narrow_width=None.") from None
            warn(
                f"{opening} Training can even out its errors, but the attribute stays readable"
                + (
                    ", so the rate gap is left out of the loss."
                    if args.farm_lambda is None
                    else "."
                )
            )
    if Site.narrow_layer(model) is not None:
        width, labels = config.farm_narrow_layer["width"], config.farm_narrow_layer["labels"]
        if config.num_labels != labels:
            raise InputError(
                f"The encoder was narrowed for a task of {labels} labels, and serves that task "
                f"only. For one of {config.num_labels}, start from the original encoder."
            )
        if asked not in ("auto", width):
            raise InputError(
                f"farm_narrow_width is {asked}, but the encoder has already been narrowed to "
                f"{width}. Leave the argument out, or start from the original encoder."
            )
        Site(config.farm_narrow_layer["norm"], "tokens").module(model).requires_grad_(False)


def _is_wanted(args: FaRMTrainingArguments, config: Any) -> bool:
    """A number asks for it. "auto" follows the default penalty, on a model that is not ours."""
    if args.farm_narrow_width != "auto":
        return args.farm_narrow_width is not None
    has_default_penalty = args.farm_method == "balanced" and any(args._lambdas(default=1))
    return has_default_penalty and not (args.farm_layer or _is_ours(config))


def _is_ours(config: Any) -> bool:
    return hasattr(config, "farm_format_version")


def _narrow_everywhere(
    model: Any, args: FaRMTrainingArguments, loader: DataLoader, accelerator: Accelerator
) -> dict[str, Any]:
    """Narrow the first process's model, and copy the weights that changed to the others."""
    from peft.utils.integrations import gather_params_ctx

    found: list[Any] = [None]
    with gather_params_ctx(list(model.parameters())), Runner(model).running():  # under ZeRO 3
        _keep_trainable(model)
        if accelerator.is_main_process:
            try:
                with accelerator.autocast():
                    found[0] = _narrowed(model, args, loader)
            except CannotNarrowError as reason:
                found[0] = reason
        (outcome,) = broadcast_object_list(found)
        if isinstance(outcome, CannotNarrowError):
            raise outcome
        for site, weights in outcome.weights.items():
            for own, weight in zip(site.module(model).parameters(), weights, strict=True):
                own.copy_(weight)
    return outcome.record


def _keep_trainable(model: Any) -> None:
    """On a CPU, bitsandbytes repacks a 4-bit layer for good if it runs outside training."""
    for module in model.modules():
        if type(module).__module__.startswith("bitsandbytes."):
            module.train()


def _narrowed(model: Any, args: FaRMTrainingArguments, loader: DataLoader) -> NarrowedTop:
    columns, config = columns_of(loader), bare(model).config
    if _is_ours(config):
        raise CannotNarrowError("it is a class of farm-hf, whose config sets its narrow_width")
    if columns.targets.per_token:
        raise CannotNarrowError("it labels each token")
    if Question.of(config) and is_adapted(model):
        raise CannotNarrowError("its adapter has to fit the chat model, which needs every value")
    sample = LabelledSample.of(loader, config.num_labels, args.seed)
    batch_size = args.per_device_eval_batch_size
    first, second = (sample.batches(model, half, batch_size) for half in sample.halves)
    top = EncoderTop.of(model, next(sample.batches(model, sample.halves[0], batch_size))[0])

    reader, width = top.reader.module(model), args.farm_narrow_width
    if width == "auto":
        if top.is_untrained:
            raise CannotNarrowError("its encoder is untrained, and might then never learn the task")
        # Scores that add up to 1 need one value less, and a reader without a bias one more.
        width = config.num_labels - _has_one_class_each(columns) + (reader.bias is None)
    assert isinstance(width, int)
    if 2 * width > reader.in_features:
        raise CannotNarrowError(f"{width} of its {reader.in_features} values would hide nothing")
    if top.in_use > width:  # a checkpoint that is being resumed is narrow already
        narrow(model, top, width, first, second)

    record = {
        "width": min(width, top.in_use),
        "labels": config.num_labels,
        "norm": top.norm.path,
        "reader": top.reader.path,
        "pooling": top.reader.pooling,
        "within_labels": args._within_labels(),
    }
    changed = filter(None, (top.writer, top.norm, top.reader))
    weights = {
        site: [w.detach().cpu() for w in site.module(model).parameters()] for site in changed
    }
    return NarrowedTop(record, weights)


def _has_one_class_each(columns: Columns) -> bool:
    return columns.targets.task.problem_type == "single_label_classification"


@dataclass(frozen=True)
class LabelledSample:
    """Training rows for the least-squares fits, with about as many of each class.

    Attributes:
        suitable: For each row of the data set, logits that would suit its label.
        halves: Two lists of rows, which overlap only if the data set is small.
    """

    loader: DataLoader
    suitable: Tensor
    halves: tuple[list[int], list[int]]

    @classmethod
    def of(cls, loader: DataLoader, outputs: int, seed: int) -> "LabelledSample":
        columns, rng = columns_of(loader), np.random.default_rng(seed)
        labels, size = torch.tensor(columns.labels).double(), max(_ROWS, _ROWS_PER_LABEL * outputs)
        if _has_one_class_each(columns):
            rows = _evenly_by_class(labels.long().flatten().numpy(), 2 * size, rng)
            suitable = _class_logits(labels.long().flatten(), rows, outputs)
        else:
            values = labels.reshape(len(labels), -1)
            rows = rng.permutation(np.flatnonzero(values.isfinite().all(1)))[: 2 * size]
            suitable = _MARGIN * (values - 0.5) if columns.targets.has_recall else values
        halves = rows[:size].tolist(), rows[-size:].tolist()
        if any(len(suitable[half].unique(dim=0)) < 2 for half in halves):
            raise CannotNarrowError("its training rows have hardly two different labels")
        return cls(loader, suitable, halves)

    def batches(self, model: Any, rows: list[int], size: int) -> Iterator[tuple[Inputs, Tensor]]:
        """The rows as the model takes them, each batch beside its suitable logits."""
        dataset, collate = dataset_of(self.loader), plain_loader(self.loader).collate_fn
        if is_stream(dataset):
            dataset = list(islice(dataset, max(rows) + 1))
        runner, label = Runner(model), columns_of(self.loader).names.label
        for start in range(0, len(rows), size):
            part = rows[start : start + size]
            batch = collate([dataset[row] for row in part])
            yield runner.on_device(for_model(batch, [label])), self.suitable[part]


def _evenly_by_class(classes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` labelled rows in random order, taken from the classes in turn while these last."""
    rows = rng.permutation(np.flatnonzero(classes >= 0))
    turns = pd.Series(rows).groupby(classes[rows]).cumcount().to_numpy()
    return rng.permutation(rows[turns.argsort(kind="stable")[:count]])


def _class_logits(classes: Tensor, sampled: np.ndarray, outputs: int) -> Tensor:
    """A margin for each row's class, shifted to undo the sample's preference for rare classes."""
    in_all, in_sample = (
        1 + torch.bincount(x, minlength=outputs) for x in (classes[classes >= 0], classes[sampled])
    )
    return _MARGIN * functional.one_hot(classes.clamp(min=0), outputs).double() + (
        (in_all / in_sample).log()
    )
