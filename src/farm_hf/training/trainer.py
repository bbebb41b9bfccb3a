"""`FaRMTrainer` and `FaRMMixin`. The method is in `compute_loss`."""

import copy
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader
from transformers import Trainer
from transformers.trainer_utils import EvalLoopOutput

from ..data.tasks.tokens import IGNORED
from ..decisions.constraint import KEY as CONSTRAINT
from ..decisions.criteria import Aim
from ..errors import InputError, warn
from ..report.report import AuditReport
from ..running.sites import bare
from .arguments import FaRMTrainingArguments
from .auditing import Auditor
from .checks import check_first_pass, is_sharded, require_classifier, require_supported
from .columns import GROUPS, Batch, ColumnNames, Columns, attach_columns, dataset_of, for_model
from .constraining import constrained_copy
from .evaluation import quick_metrics, task_gaps
from .hooks import ClassifierHooks, ForwardPass
from .narrow_layer import add_narrow_layer
from .objective import Objective
from .outputs import OutputCollector, logits_of
from .overrides import has_own_loss, wrap_overrides
from .progress import Progress, RunRecord
from .saving import SavingMixin
from .update import Update
from .whole_batch import WholeBatch


class FaRMMixin(SavingMixin):
    """The penalty, `encode` and `audit` for any `Trainer`: put it first among a class's bases.

    The task loss and the data loaders stay those of the other classes. This adds the protected
    columns to their batches, the penalty to their loss, and the gaps to their evaluation. `args`
    has to be a `FaRMTrainingArguments`, or a subclass of that.

    Example:
        >>> from transformers import Trainer
        >>> class MyTrainer(Trainer): ...
        >>> class MyFairTrainer(farm_hf.FaRMMixin, MyTrainer): ...
    """

    # What the reward trainer replaces.
    _arguments_class: type[FaRMTrainingArguments] = FaRMTrainingArguments
    _columns_class = Columns
    _whole_batch_class = WholeBatch
    _auditor_class = Auditor
    _quick_gaps = staticmethod(task_gaps)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        wrap_overrides(cls, FaRMMixin)

    def __init__(self, model: Any = None, args: Any = None, *rest: Any, **kwargs: Any) -> None:
        if not isinstance(args, self._arguments_class):
            raise InputError(
                f"args is {type(args).__name__}. Pass "
                f"{self._arguments_class.__name__}(..., protected_columns=['gender'])."
            )
        require_supported(args)
        # These come first, as the next class may use our methods while it is set up.
        self._progress = Progress()
        self._collector: OutputCollector | None = None
        super().__init__(model, args, *rest, **kwargs)

        require_supported(args, self.accelerator)
        require_classifier(self.model, self.label_names)
        ClassifierHooks.of(self.model, args.farm_layer)  # refuses a layer that is not there
        if args.n_gpu > 1:  # the stock Trainer has set it to 1 for a model with a device map
            self._use_one_gpu()
        self._turn_off_loss_scaling()

    def compute_loss(
        self,
        model: nn.Module,
        inputs: Batch,
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
        **kwargs: Any,
    ) -> Any:
        """The task loss + λ × (R − Rc), as in the paper's equation 4.

        R − Rc is the rate gap of z, the narrow layer's values; `Penalty` computes it.
        A batch without its groups gives the task loss alone, as in evaluation.
        """
        if GROUPS not in inputs:
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch, **kwargs)
        kwargs |= {"return_outputs": True} if return_outputs else {}
        task_loss_of: Callable[..., Any] = partial(
            self._task_loss, model, count=num_items_in_batch, **kwargs
        )
        if self._progress.objective is None:  # there are no training rows
            return task_loss_of(inputs)
        # Outside the training loop, each batch is an update by itself.
        update = self._progress.update or self._new_update([inputs], ends_epoch=False)

        with update.weighting_rows(inputs) as (batch, passes):
            result = task_loss_of(batch)
        task_loss, *outputs = result if isinstance(result, tuple) else (result,)
        z = update.vectors(passes)
        self._check_first_pass(update, task_loss, passes)
        task_loss = update.share_of(task_loss, passes, is_mean=self.compute_loss_func is None)

        if update.whole.is_split:  # over accumulation steps or processes
            penalty = update.cached_penalty(z, passes, task_loss_of, model, self._prepare_inputs)
        else:
            penalty = update.penalty(z)
        loss = task_loss + penalty.to(task_loss)  # task loss + λ × (R − Rc)

        update.record(task_loss, loss, passes)
        return (loss, *outputs) if outputs else loss

    def _task_loss(self, model: nn.Module, inputs: Batch, count: Any, **kwargs: Any) -> Any:
        """What `compute_loss`, or an override of it, gives for the batch without its groups."""
        if self.compute_loss_func is None:
            count = self._get_num_items_in_batch([inputs], self.args.device)
        return self.compute_loss(model, for_model(inputs), num_items_in_batch=count, **kwargs)

    def encode(self, dataset: Any) -> np.ndarray:
        """The protected layer for each row, in order: (rows, width).

        For a narrowed stock model that is the encoder's output, which is 0 in all but a few
        columns. A token classifier's rows are the labelled tokens; without labels, all but padding.
        """
        return self._auditor_class(self).encode(dataset)

    def audit(self, dataset: Any, baseline: Any = None, **options: Any) -> AuditReport:
        """Audit the model on those rows that it was not fitted on; the next card quotes this.

        `baseline` is a model or `Trainer` that takes the same inputs. `options` are those of
        `farm_hf.audit`, such as `random_state`, `split_by`, `positive`, `sample_weight`,
        `min_group`, `allow_missing` and `setup`. The tokens of one sentence count as one cluster.
        """
        auditor, setup = self._auditor_class(self), options.pop("setup", None)
        found = auditor.new_rows(dataset, baseline, options)
        return auditor.report(auditor.evidence(found), auditor.measures(found), setup)

    # The training loop

    def train(self, *args: Any, **kwargs: Any) -> Any:
        self._turn_off_loss_scaling()
        vars(bare(self.model).config).pop(CONSTRAINT, None)  # the target will no longer hold
        self._quote(None)
        self.add_callback(self._progress)
        try:
            return super().train(*args, **kwargs)
        finally:
            self.remove_callback(self._progress)
            self._progress.stop()
            self._quote(None)

    def get_batch_samples(
        self, epoch_iterator: Iterator, num_batches: int, device: torch.device
    ) -> Any:
        batches, count = super().get_batch_samples(epoch_iterator, num_batches, device)
        if not batches or not self._progress.running:
            return batches, count
        update = self._new_update(batches, self.accelerator.gradient_state.end_of_dataloader)
        self._progress.update = update
        real_batches = [batch.without_repeats() for batch in update.whole.batches]
        return batches, super()._get_num_items_in_batch(real_batches, device)

    def _new_update(self, batches: list[Batch], ends_epoch: bool) -> Update:
        objective, warmup = self._progress.objective, self.args.farm_warmup_steps
        assert objective is not None
        warmup = math.ceil(warmup * self.state.max_steps) if warmup < 1 else warmup
        return Update(
            self.model,
            objective,
            self._whole_batch_class.of(batches, self.accelerator, ends_epoch, objective.describe),
            tallies=RunRecord.read(self.state).tallies,
            seed=(self.args.seed, self.state.global_step),
            lambda_scale=min(1.0, (self.state.global_step + 1) / warmup) if warmup else 1.0,
            # Under a loss scaler an overflow is routine: the step has to be skipped, not refused.
            check_finite=self.accelerator.scaler is None,
            may_weigh_classes=self.compute_loss_func is None and has_own_loss(self, FaRMMixin),
        )

    def _check_first_pass(self, update: Update, task_loss: Any, passes: list[ForwardPass]) -> None:
        if self._progress.needs_check:
            # A sharded optimiser holds pieces of the weights, which no graph leads to.
            optimizer = None if is_sharded(self.accelerator) else self.optimizer
            self._progress.checked(check_first_pass(update, task_loss, passes, optimizer))

    def _get_num_items_in_batch(self, batch_samples: list[Batch], device: torch.device) -> Any:
        """A batch's own labels, so that a loss that divides its sum by them is its mean."""
        labels = batch_samples[0].get(self._names.label) if len(batch_samples) == 1 else None
        if self.compute_loss_func is None and isinstance(labels, torch.Tensor):
            return (labels != IGNORED).sum().clamp(min=1)
        return super()._get_num_items_in_batch(batch_samples, device)

    def _turn_off_loss_scaling(self) -> None:
        """Each batch's loss is already its share of the update's, whatever a subclass has set."""
        self.loss_is_scaled_for_ga = True
        self.model_accepts_loss_kwargs = False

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

    def _send_telemetry(self) -> None:
        """Send nothing. TRL's trainers would report the model's type and the data's source."""

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            logs |= self._progress.take_means(self.accelerator)
        super().log(logs, start_time)

    # The protected columns

    @property
    def _names(self) -> ColumnNames:
        return self._columns_class.names_for(self.args, self.label_names)

    def _set_signature_columns_if_needed(self) -> None:
        if self._signature_columns is None:
            super()._set_signature_columns_if_needed()
            self._signature_columns += self._names.hidden  # type: ignore[operator]

    def _get_dataloader(self, *args: Any, **kwargs: Any) -> DataLoader:
        loader = super()._get_dataloader(*args, **kwargs)
        self._attach_columns(loader)
        return loader

    def _attach_columns(self, loader: DataLoader) -> Columns:
        return attach_columns(loader, self._columns_class, self._names, self.model)

    def get_train_dataloader(self) -> DataLoader:
        return self._training_on(super().get_train_dataloader())

    def _training_on(self, loader: DataLoader) -> DataLoader:
        """Narrow the model and settle the objective for a loader, which may be the user's."""
        columns, config = self._attach_columns(loader), bare(self.model).config
        given = dataset_of(loader) if self.train_dataset is None else self.train_dataset
        columns.require_for_training(given)
        if self.is_in_train:
            add_narrow_layer(self.model, self.args, loader, self.accelerator)
        has_loss_func = self.compute_loss_func is not None
        objective = Objective.of(self.args, self.model, columns, has_loss_func)
        self._progress.prepare(self.model, objective, loader, given)
        # A model sets this in its first pass, but a compiled graph can miss the change.
        is_compiled = self.args.torch_compile or hasattr(self.model, "_orig_mod")
        if is_compiled and config.problem_type is None:
            config.problem_type = columns.targets.task.problem_type
        return loader

    # Evaluation

    def prediction_step(
        self, model: nn.Module, inputs: Batch, prediction_loss_only: bool, ignore_keys: Any = None
    ) -> Any:
        if GROUPS not in inputs:
            return super().prediction_step(model, inputs, prediction_loss_only, ignore_keys)
        predict = partial(self.prediction_step, model, for_model(inputs), prediction_loss_only)
        if self._collector is None:
            return predict(ignore_keys=ignore_keys)
        with self._collector.hooks.watching(self.model, inputs) as passes:
            result = predict(ignore_keys=ignore_keys)
        logits = passes[0].logits if result[1] is None else logits_of(result[1])
        self._collector.add(inputs, logits, passes[0].z if self.args.farm_eval_probe else None)
        return result

    def evaluation_loop(
        self,
        dataloader: DataLoader,
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> EvalLoopOutput:
        self._turn_off_loss_scaling()
        columns = self._attach_columns(dataloader)
        hooks = ClassifierHooks.of(self.model, self.args.farm_layer, columns.targets.per_token)
        collector = OutputCollector(self.accelerator, columns, hooks)
        outer, self._collector = self._collector, collector
        try:
            result = super().evaluation_loop(
                dataloader, description, prediction_loss_only, ignore_keys, metric_key_prefix
            )
        finally:
            self._collector = outer
        if collector.count and (outputs := collector.outputs()).attributes:
            gaps = self._quick_gaps(outputs, bare(self.model).config, self.args.seed)
            for name, value in quick_metrics(outputs, gaps, self.args.seed).items():
                result.metrics.setdefault(f"{metric_key_prefix}_{name}", value)
        return result


class FaRMTrainer(FaRMMixin, Trainer):
    """A `Trainer` that narrows the encoder's output, and adds λ (R − Rc) of that to its loss.

    It takes `Trainer`'s arguments, with `FaRMTrainingArguments` as `args`. With gradient
    accumulation or several processes, each update is that of one large batch. A subclass may
    override `compute_loss` or the data loaders, with or without calling `super()`.

    Example:
        >>> from transformers import AutoModelForSequenceClassification
        >>> model = AutoModelForSequenceClassification.from_pretrained(ENCODER)
        >>> args = farm_hf.FaRMTrainingArguments("run", protected_columns=["gender"])
        >>> trainer = farm_hf.FaRMTrainer(model, args, None, rows, processing_class=tokenizer)
        >>> _ = trainer.train()  # doctest: +ELLIPSIS
        {...
        >>> int(trainer.encode(rows).any(0).sum())
        1
    """

    def constrain(
        self,
        validation_rows: Any,
        criterion: str = "equalized_odds",
        target_gap: float = 0.02,
        *,
        positive: Any = None,
        split_by: Any = None,
        sample_weight: Any = None,
    ) -> Any:
        """A copy of the model with a last layer that aims at a gap. It warns unless that is met.

        Rows that the model was trained on are left out. Audit the result on yet other rows. The
        other arguments are those of `FaRMClassifier` and its `fit`.
        """
        options = {"positive": positive, "split_by": split_by, "sample_weight": sample_weight}
        return constrained_copy(self, validation_rows, Aim(criterion, target_gap), **options)[0]
