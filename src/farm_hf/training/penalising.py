"""Joins the penalty and the gradient cache to a `Trainer`."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.utils.data import DataLoader
from transformers import Trainer
from transformers.trainer_utils import EvalLoopOutput

from ..data.attributes import Attribute
from ..data.tasks.tokens import IGNORED
from ..errors import InputError, warn
from ..running.sites import bare
from .arguments import FaRMTrainingArguments
from .backends import is_sharded, refuse_unsupported
from .callback import StepCallback
from .columns import (
    KEY,
    AttributeCollator,
    Batch,
    Coding,
    collator_of,
    dataset_of,
    for_model,
    has_attributes,
    read_columns,
    require_columns,
    users_collator,
)
from .evaluation import QuickGaps, quick_metrics, task_gaps
from .hooks import ClassifierHooks
from .objective import TrainingObjective
from .outputs import GatheredOutputs, logits_of
from .patches import replace_collator, scaling_the_loss_ourselves, wrapping_overrides
from .publishing import PublishingMixin
from .record import RunRecord
from .step import PenalisedStep, StepContext
from .targets import Targets, require_classifier, require_labels
from .whole_batch import WholeBatch


class PenaltyMixin(PublishingMixin):
    """The part of `FaRMMixin` that takes part in the training and evaluation loops."""

    loss_is_scaled_for_ga = True
    _arguments_class: type[FaRMTrainingArguments] = FaRMTrainingArguments
    _whole_batch_class = WholeBatch

    def __init__(self, model: Any = None, args: Any = None, *rest: Any, **kwargs: Any) -> None:
        if not isinstance(args, self._arguments_class):
            raise InputError(
                f"args is {type(args).__name__}. Pass "
                f"{self._arguments_class.__name__}(..., protected_columns=['gender'])."
            )
        refuse_unsupported(args)
        # These come first, as the next class may use our overrides while it is set up.
        self._protected: list[str] = args.protected_columns or []
        self._steps = StepCallback()
        self._outputs: GatheredOutputs | None = None
        super().__init__(model, args, *rest, **kwargs)

        refuse_unsupported(args, self.accelerator)
        require_classifier(self.model, self.label_names)
        ClassifierHooks.of(self.model, args.farm_layer)  # refuses a layer that is not there
        if args.n_gpu > 1:  # the stock Trainer has set it to 1 for a model with a device map
            self._use_one_gpu()
        self.model_accepts_loss_kwargs = False
        self._label = self._label_name()

    def _label_name(self) -> str:
        """The entry of a batch that holds its labels."""
        return next(iter(self.label_names), "labels")

    def _use_one_gpu(self) -> None:
        """`DataParallel` would run copies of the model, each with a part of the batch."""
        warn(
            f"FaRMTrainer uses one of the {self.args.n_gpu} GPUs, so each batch has "
            f"{self.args.per_device_train_batch_size} rows. To use all, start the script with "
            f"`torchrun --nproc_per_node {self.args.n_gpu}` or `accelerate launch`."
        )
        self.args = copy.copy(self.args)
        self.args._n_gpu = 1
        self._train_batch_size = self.args.train_batch_size

    @contextmanager
    def _around_overrides(self) -> Iterator[None]:
        """A wrapper takes `KEY` out of the batch, so it acts once even if `super()` is called."""
        with (
            wrapping_overrides(
                self, compute_loss=self._loss_around, prediction_step=self._prediction_around
            ),
            scaling_the_loss_ourselves(self),
        ):
            yield

    # The protected columns

    def _set_signature_columns_if_needed(self) -> None:
        if self._signature_columns is None:
            super()._set_signature_columns_if_needed()
            self._signature_columns += self._protected_columns()  # type: ignore[operator]

    def _protected_columns(self) -> list[str]:
        return self._protected

    def _get_dataloader(self, dataset: Any, *args: Any, **kwargs: Any) -> DataLoader:
        loader = super()._get_dataloader(dataset, *args, **kwargs)
        self._carry_attributes(loader, dataset, training=kwargs.get("is_training", False))
        return loader

    def _train_loader_around(self, theirs: Callable[[], DataLoader]) -> DataLoader:
        self._steps.objective = None
        loader = theirs()
        went_through_ours = self._steps.objective is not None and has_attributes(loader)
        if not went_through_ours:
            self._carry_attributes(loader, dataset_of(loader), training=True)
        return loader

    def _carry_attributes(self, loader: Any, dataset: Any, training: bool) -> None:
        """Put the protected columns in the loader's batches. Training rows set the objective."""
        collate = users_collator(loader)
        label_names = [self._label, "labels", "label", "label_ids"]
        columns = read_columns(dataset, list(dict.fromkeys(self._protected + label_names)))
        continuous = self.args.continuous_columns or []
        codings = [
            Coding.of(dataset, name, columns[name], name in continuous)
            for name in self._protected
            if name in columns
        ]
        labels = require_labels(columns, label_names, required=training)
        targets = Targets.of(self.model, labels)
        collator = AttributeCollator(collate, self._protected, codings, targets)
        if training:
            require_columns(dataset, self._protected, codings)
            self._steps.objective = self._objective_for(collator, labels)
            self._settle_problem_type(targets)
        replace_collator(loader, collator)

    def _objective_for(self, collator: AttributeCollator, labels: list[Any]) -> TrainingObjective:
        attributes = [coding.attribute for coding in collator.codings]
        loss_func = self.compute_loss_func is not None
        return TrainingObjective.of(
            self.args, self.model, collator.targets, attributes, self._label, labels, loss_func
        )

    def _settle_problem_type(self, targets: Targets) -> None:
        """A model sets this in its first pass, but a compiled graph can miss the change."""
        config = bare(self.model).config
        compiled = self.args.torch_compile or hasattr(self.model, "_orig_mod")
        if compiled and config.problem_type is None:
            config.problem_type = targets.task.problem_type

    # The loss

    def train(self, *args: Any, **kwargs: Any) -> Any:
        self._audited = None
        self.add_callback(self._steps)
        try:
            with (
                self._around_overrides(),
                wrapping_overrides(self, get_train_dataloader=self._train_loader_around),
            ):
                return super().train(*args, **kwargs)
        finally:
            self.remove_callback(self._steps)
            self._note_run()
            self._steps.stop()
            self._attach_card()

    def get_batch_samples(
        self, epoch_iterator: Iterator, num_batches: int, device: torch.device
    ) -> Any:
        batches, count = super().get_batch_samples(epoch_iterator, num_batches, device)
        if not batches or not self._steps.running:
            return batches, count
        ends_epoch = self.accelerator.gradient_state.end_of_dataloader
        step = self._new_step(batches, ends_epoch, self._steps.is_first_step)
        self._steps.step = step
        if count is not None:
            real_batches = [batch.without_repeats() for batch in step.whole.batches]
            count = self._get_num_items_in_batch(real_batches, device)
        return batches, count

    def _new_step(self, batches: list[Batch], ends_epoch: bool, is_first: bool) -> PenalisedStep:
        objective = self._steps.objective
        assert objective is not None
        whole = self._whole_batch_class.of(
            batches, self.accelerator, ends_epoch, objective.describe
        )
        context = StepContext(
            model=self.model,
            # A sharded optimiser holds pieces of the weights, which no graph leads to.
            optimizer=None if is_sharded(self.accelerator) else self.optimizer,
            prepare=self._prepare_inputs,
            tallies=RunRecord.read(self.state).tallies,
            seed=(self.args.seed, self.state.global_step),
            lambda_scale=self._lambda_scale(),
            # Under a loss scaler an overflow is routine: the step has to be skipped, not refused.
            check_finite=self.accelerator.scaler is None,
            loss_is_mean=self._loss_is_mean(),
            loss_may_weigh_classes=self._has_own_loss(),
            is_first=is_first,
        )
        return PenalisedStep(objective, whole, context, self._steps.log)

    def _lambda_scale(self) -> float:
        warmup = self.args.farm_warmup_steps
        if warmup < 1:
            warmup = math.ceil(warmup * self.state.max_steps)
        return min(1.0, (self.state.global_step + 1) / warmup) if warmup else 1.0

    def _loss_is_mean(self) -> bool:
        """A `compute_loss_func` scales itself. Any other loss is a mean over its own batch."""
        return self.compute_loss_func is None

    def _has_own_loss(self) -> bool:
        """Whether the loss may come from the user's code, in a trainer class or in the model."""
        stock_model = type(bare(self.model)).__module__.startswith(("transformers.", "farm_hf."))
        with_a_loss = {cls for cls in type(self).__mro__ if "compute_loss" in vars(cls)}
        return not stock_model or with_a_loss != {PenaltyMixin, Trainer}

    def compute_loss(
        self,
        model: nn.Module,
        inputs: Batch,
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Any:
        """The task loss. In training, the penalty is added to what this or an override returns."""
        return self._loss_around(
            super().compute_loss, model, inputs, return_outputs, num_items_in_batch
        )

    def _loss_around(
        self,
        theirs: Callable,
        model: nn.Module,
        inputs: Batch,
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
        **more: Any,
    ) -> Any:
        if return_outputs:
            more["return_outputs"] = True

        def task_loss(batch: Batch) -> Any:
            labels = batch.get(self._label)
            count = num_items_in_batch
            # A loss that divides its sum by this count is then a mean over its own batch too.
            if self._loss_is_mean() and isinstance(labels, torch.Tensor):
                count = (labels != IGNORED).sum().clamp(min=1)
            return theirs(model, batch, num_items_in_batch=count, **more)

        evaluating = self._outputs is not None
        if evaluating or KEY not in inputs or self._steps.objective is None:
            return task_loss(for_model(inputs))
        step = self._steps.step
        if step is None:  # outside the loop, a batch is a whole batch
            step = self._new_step([inputs], ends_epoch=False, is_first=False)
        return step.loss(task_loss, model, inputs)

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            logs |= self._steps.log.take_means(self.accelerator)
        super().log(logs, start_time)

    # Evaluation

    def prediction_step(
        self, model: nn.Module, inputs: Batch, prediction_loss_only: bool, ignore_keys: Any = None
    ) -> Any:
        return self._prediction_around(
            super().prediction_step, model, inputs, prediction_loss_only, ignore_keys
        )

    def _prediction_around(
        self,
        theirs: Callable,
        model: nn.Module,
        inputs: Batch,
        prediction_loss_only: bool,
        ignore_keys: Any = None,
    ) -> Any:
        outputs = self._outputs
        if outputs is None or KEY not in inputs:
            return theirs(model, for_model(inputs), prediction_loss_only, ignore_keys=ignore_keys)
        with outputs.hooks.watching(self.model, inputs) as passes:
            result = theirs(model, for_model(inputs), prediction_loss_only, ignore_keys=ignore_keys)
        predictions = result[1]
        logits = passes[0].logits if predictions is None else logits_of(predictions)
        z = passes[0].z if self.args.farm_eval_probe else None
        outputs.add(inputs, inputs.get(self._label), logits=logits, representation=z)
        return result

    def evaluation_loop(
        self,
        dataloader: DataLoader,
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> EvalLoopOutput:
        if not has_attributes(dataloader):
            self._carry_attributes(dataloader, dataset_of(dataloader), training=False)
        outputs = self._outputs_for(self.model, dataloader)
        with self._around_overrides(), self._gathering_into(outputs):
            result = super().evaluation_loop(
                dataloader, description, prediction_loss_only, ignore_keys, metric_key_prefix
            )
        attributes = outputs.attributes(collator_of(dataloader).codings)
        if attributes:
            gaps, args = self._quick_gaps(outputs, attributes), self.args
            found = quick_metrics(outputs, attributes, gaps, args.farm_eval_probe, args.seed)
            for name, value in found.items():
                result.metrics.setdefault(f"{metric_key_prefix}_{name}", value)
        return result

    def _quick_gaps(self, outputs: GatheredOutputs, attributes: list[Attribute]) -> QuickGaps:
        return task_gaps(outputs, attributes, bare(self.model).config, self.args.seed)

    @contextmanager
    def _gathering_into(self, outputs: GatheredOutputs) -> Iterator[None]:
        outer = self._outputs
        self._outputs = outputs
        try:
            yield
        finally:
            self._outputs = outer

    def _outputs_for(self, model: Any, loader: DataLoader) -> GatheredOutputs:
        targets = collator_of(loader).targets
        # A baseline of another class has other names for its layers.
        same_class = type(bare(model)) is type(bare(self.model))
        layer = self.args.farm_layer if same_class else None
        hooks = ClassifierHooks.of(model, layer, targets.per_token)
        return GatheredOutputs(self.accelerator, targets, hooks)
