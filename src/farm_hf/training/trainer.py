"""`FaRMTrainer`."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, SequentialSampler
from transformers import Trainer
from transformers.trainer import TRAINING_ARGS_NAME
from transformers.trainer_utils import EvalLoopOutput

from ..auditing.audit import audit
from ..auditing.report.report import AuditReport
from ..errors import InputError, quoted, warn
from ..hub.cards import model_card, public_name
from ..sites import Site, bare
from ..tasks import task_of
from .arguments import FaRMTrainingArguments, settings_of
from .columns import KEY, AttributeCollator, Coding, read_columns
from .evaluation import quick_metrics
from .outputs import Outputs, attributes_of, for_model, logits_of, run_model
from .regulariser import Regulariser
from .window import Batch, Window, first_rows, refuse_unsupported

_LOGGED = ("task_loss", "rate", "group_rate", "rate_gap")


class FaRMTrainer(Trainer):
    """A `Trainer` that adds λ (R − Rc) of what the classifier's last layer reads to its loss.

    It takes `Trainer`'s arguments, with `FaRMTrainingArguments` as `args`. With gradient
    accumulation or several processes, each update is that of one large batch.

    Example:
        >>> model = farm_hf.BertForFaRMClassification.from_pretrained(ENCODER)
        >>> args = farm_hf.FaRMTrainingArguments("run", protected_columns=["gender"])
        >>> trainer = farm_hf.FaRMTrainer(model, args, None, rows, processing_class=tokenizer)
        >>> trainer.encode(rows).shape[1]
        5
    """

    args: FaRMTrainingArguments
    data_collator: Any
    loss_is_scaled_for_ga = True

    def __init__(self, model: Any = None, args: Any = None, *rest: Any, **kwargs: Any) -> None:
        if not isinstance(args, FaRMTrainingArguments):
            raise InputError(
                f"args is {type(args).__name__}. Pass "
                "FaRMTrainingArguments(..., protected_columns=['gender'])."
            )
        refuse_unsupported(args)
        super().__init__(model, args, *rest, **kwargs)
        refuse_unsupported(args, self.accelerator)
        self.model_accepts_loss_kwargs = False
        self._protected: list[str] = args.protected_columns or []
        self._site = Site.classifier(self.model)
        self._regulariser: Regulariser | None = None
        self._window: Window | None = None
        self._outputs: Outputs | None = None
        self._terms: dict[str, Tensor] = {}
        self._steps_since_log = 0
        self._report: AuditReport | None = None

    @property
    def _config(self) -> Any:
        return bare(self.model).config

    # The protected columns

    def _set_signature_columns_if_needed(self) -> None:
        if self._signature_columns is None:
            super()._set_signature_columns_if_needed()
            self._signature_columns += self._protected  # type: ignore[operator]

    def _codings(self, dataset: Any, required: bool) -> list[Coding]:
        columns = read_columns(dataset, self._protected)
        if required and (missing := [name for name in self._protected if name not in columns]):
            raise InputError(
                f"The data set's rows have no {quoted(missing)}; they have "
                f"{quoted(next(iter(dataset), {}), 20)}. Check the name, and that neither "
                "remove_columns, set_format nor a transform hides the column."
            )
        continuous = self.args.continuous_columns or []
        codings = [Coding.of(dataset, n, values, n in continuous) for n, values in columns.items()]
        for coding in codings if required else []:
            coding.attribute.require_groups()
        return codings

    def _get_dataloader(self, dataset: Any, *args: Any, **kwargs: Any) -> DataLoader:
        training = kwargs.get("is_training", False)
        codings = self._codings(dataset, required=training)
        if training:
            self._regulariser = self._new_regulariser(dataset, codings)
        collator = self.data_collator
        self.data_collator = AttributeCollator(collator, self._protected, codings)
        try:
            loader = super()._get_dataloader(dataset, *args, **kwargs)
        finally:
            self.data_collator = collator
        loader._farm_codings = codings  # type: ignore[attr-defined]
        return loader

    def _new_regulariser(self, dataset: Any, codings: list[Coding]) -> Regulariser:
        for notice in (notice for coding in codings for notice in coding.attribute.notices):
            warn(notice)
        names = [*self.label_names, "labels", "label", "label_ids"]
        labels = next(iter(read_columns(dataset, names).values()), None)
        if labels is None:
            raise InputError("The training rows have no 'labels' or 'label' column. Rename yours.")
        return Regulariser(
            self.args, codings, task_of(self._config, labels), labels, self._reweights()
        )

    def _reweights(self) -> bool:
        if self.args.farm_reweight is not None:
            return self.args.farm_reweight
        default = self.args.farm_method == "balanced" and self.compute_loss_func is None
        return default and any(self.args._lambdas())

    # The loss

    def train(self, *args: Any, **kwargs: Any) -> Any:
        self._report, self._terms, self._steps_since_log = None, {}, 0
        try:
            output = super().train(*args, **kwargs)
        finally:
            self._window = None
        self._attach_card()
        return output

    def get_batch_samples(
        self, epoch_iterator: Iterator, num_batches: int, device: torch.device
    ) -> Any:
        batches, count = super().get_batch_samples(epoch_iterator, num_batches, device)
        if batches:
            ends_epoch = self.accelerator.gradient_state.end_of_dataloader
            self._window = Window(batches, self.accelerator, ends_epoch)
            if count is not None:
                real = list(map(first_rows, batches, self._window.real))
                count = self._get_num_items_in_batch(real, device)
        return batches, count

    def compute_loss(
        self,
        model: nn.Module,
        inputs: Batch,
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Any:
        """In training, this batch's share of task loss + λ (R − Rc); else the task loss alone."""
        window = self._window if model.training and self._window and self._window.open else None
        if window is None and not (KEY in inputs and self._regulariser):
            return super().compute_loss(
                model, for_model(inputs), return_outputs, num_items_in_batch
            )
        regulariser = self._regulariser
        assert regulariser is not None
        window = window or Window([inputs], self.accelerator, ends_epoch=False)
        real = window.real[window.position]
        inputs = window.trimmed(inputs, window.position)
        cells = regulariser.strata(inputs[self.label_names[0]])
        weights = regulariser.weights(inputs[KEY].cpu().numpy(), cells)
        window.replay()
        with self._site.reading(self.model, inputs, weights) as seen:
            task, outputs = super().compute_loss(model, for_model(inputs), True, num_items_in_batch)
        if window.position == 0:
            self._open(window, seen[0], regulariser)
        labelled = int((cells[:real, 0] >= 0).sum())
        if not labelled:
            task = seen[0].sum() * 0 + logits_of(outputs).sum() * 0
        elif self.compute_loss_func is None:
            # The model's loss is a mean over this batch; a user's function scales itself.
            task = task * (labelled * self.accelerator.num_processes / window.labelled_rows)
        loss = task + window.stand_in(seen[0]).to(task.dtype)
        self._accumulate({"task_loss": task.detach()})
        window.position += 1
        return (loss, outputs) if return_outputs else loss

    def _open(self, window: Window, first: Tensor, regulariser: Regulariser) -> None:
        def encode(batch: Batch) -> Tensor:
            batch = self._prepare_inputs(for_model(batch, self.label_names))
            with self._site.reading(self.model, batch) as seen:
                self.model(**batch)
            return seen[0]

        def penalty(z: Tensor, attributes: np.ndarray, cells: np.ndarray) -> Tensor:
            # Under a loss scaler an overflow is routine: the step has to be skipped, not refused.
            refuse_nan = self.accelerator.scaler is None
            value, terms = regulariser(z, attributes, cells, self.state.global_step, refuse_nan)
            self._accumulate(terms | {"lambda_scale": z.new_tensor(self._warmth())})
            return value * self._warmth()

        labels = (batch[self.label_names[0]] for batch in window.batches)
        cells = [regulariser.strata(each)[:n] for each, n in zip(labels, window.real, strict=True)]
        window.cache(first, encode, cells, penalty)
        self._steps_since_log += 1

    def _warmth(self) -> float:
        steps = self.args.farm_warmup_steps
        steps = math.ceil(steps * self.state.max_steps) if steps < 1 else steps
        return min(1.0, (self.state.global_step + 1) / steps) if steps else 1.0

    def _accumulate(self, terms: dict[str, Tensor]) -> None:
        self._terms |= {name: self._terms.get(name, 0) + value for name, value in terms.items()}

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs and self._terms:
            sums = torch.stack([value.to(self.args.device) for value in self._terms.values()])
            means = self.accelerator.reduce(sums, "mean") / self._steps_since_log
            logs |= dict(zip(self._terms, means.tolist(), strict=True))
            self._terms, self._steps_since_log = {}, 0
        super().log(logs, start_time)

    # Evaluation

    def prediction_step(
        self, model: nn.Module, inputs: Batch, prediction_loss_only: bool, ignore_keys: Any = None
    ) -> Any:
        plain = for_model(inputs)
        if self._outputs is None or KEY not in inputs:
            return super().prediction_step(model, plain, prediction_loss_only, ignore_keys)
        with self._site.reading(self.model, plain) as seen:
            loss, logits, labels = super().prediction_step(model, plain, False, ignore_keys)
        self._outputs.add(
            representation=seen[0] if self.args.farm_eval_probe else None,
            logits=logits_of(logits),
            labels=labels,
            attributes=inputs[KEY],
        )
        return (loss, None, None) if prediction_loss_only else (loss, logits, labels)

    def evaluation_loop(
        self,
        dataloader: DataLoader,
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> EvalLoopOutput:
        self._outputs = outputs = Outputs(self.accelerator)
        try:
            result = super().evaluation_loop(
                dataloader, description, prediction_loss_only, ignore_keys, metric_key_prefix
            )
        finally:
            self._outputs = None
        if attributes := attributes_of(dataloader, outputs):
            config, args = self._config, self.args
            found = quick_metrics(outputs, attributes, config, args.farm_eval_probe, args.seed)
            for name, value in found.items():
                result.metrics.setdefault(f"{metric_key_prefix}_{name}", value)  # type: ignore[union-attr]
        return result

    def encode(self, dataset: Any) -> np.ndarray:
        """What the classifier's last layer reads for each row, in order: (rows, width)."""
        return self._run(self.model, self._ordered_loader(dataset))["representation"]

    def audit(self, dataset: Any, baseline: Any = None, **options: Any) -> AuditReport:
        """Audit the model on rows that it was not trained on; the next saved card quotes this.

        `baseline` is a model or `Trainer` that takes the same tokens. `options` go to
        `farm_hf.audit`: `random_state`, `split_by`, `test_mask` and `setup`.
        """
        protected = [coding.attribute for coding in self._codings(dataset, required=True)]
        loader, config = self._ordered_loader(dataset), self._config
        ours = self._run(self.model, loader, True)
        task = task_of(config, ours["labels"])
        labels, predictions = task.decisions(ours["logits"], ours["labels"], config)
        if baseline is not None:
            theirs = self._run(
                baseline.model if isinstance(baseline, Trainer) else baseline, loader, False
            )
            options["original"] = theirs["representation"]
            options["original_predictions"] = task.decisions(
                theirs["logits"], ours["labels"], config
            )[1]
        if len(protected[0].codes) != len(predictions):
            protected = attributes_of(loader, ours)
        setup = {"model": public_name(bare(self.model).name_or_path), **self._settings()}
        report = audit(
            ours["representation"],
            protected,
            labels,
            predictions,
            regression=task.gaps == "means",
            encoder_output=ours["encoded"],
            **{
                "random_state": self.args.seed,
                **options,
                "setup": setup | options.get("setup", {}),
            },
        )
        if hasattr(self.train_dataset, "__len__"):
            report.rows["training"] = len(self.train_dataset)  # type: ignore[arg-type]
        steps = [entry for entry in self.state.log_history if "rate_gap" in entry]
        report.history = {
            name: [entry[name] for entry in steps if math.isfinite(entry[name])]
            for name in _LOGGED
            if steps
        }
        self._report = report
        self._attach_card()
        return report

    def _ordered_loader(self, dataset: Any) -> DataLoader:
        return self._get_dataloader(
            dataset, "Encoding", self.args.eval_batch_size, SequentialSampler
        )

    def _run(self, model: Any, loader: DataLoader, encoder: bool = False) -> Outputs:
        sites = {"representation": Site.classifier(model)}
        sites |= {"encoded": Site.encoder(model)} if encoder else {}
        return run_model(model, loader, self.accelerator, self.label_names[0], sites)

    # Cards

    def _settings(self) -> dict[str, Any]:
        width = self._site.module(self.model).in_features
        return settings_of(self.args) | {
            "protected_layer": f"the input of {self._site.path}, {width} wide",
            "reweighted": self._reweights(),
            "steps": self.state.global_step,
        }

    def _card(self, model: Any, metadata: dict[str, Any] | None = None) -> str:
        inner = bare(model)
        return model_card(
            "classifier" if inner is model else "adapter",
            attributes=self._protected,
            settings=self._settings(),
            base_model=inner.name_or_path or None,
            report=self._report,
            remote_code=inner._auto_class is not None,
            metadata=metadata,
            task=task_of(inner.config).hub_tag,
        )

    def _attach_card(self) -> None:
        """farm-hf's own models carry their card into `save_pretrained` and `push_to_hub`."""
        if hasattr(inner := bare(self.model), "model_card"):
            inner.model_card = self._card(inner)

    def _save(self, output_dir: str | None = None, state_dict: dict | None = None) -> None:
        super()._save(output_dir, state_dict)
        folder = Path(output_dir or str(self.args.output_dir))
        if self.args.should_save and folder.name != f"checkpoint-{self.state.global_step}":
            (folder / TRAINING_ARGS_NAME).unlink(missing_ok=True)  # a pickle
            (folder / "README.md").write_text(self._card(self.model), "utf-8")

    def create_model_card(  # type: ignore[override]
        self,
        language: str | None = None,
        license: str | None = None,
        tags: str | list[str] | None = None,
        model_name: str | None = None,
        dataset_tags: str | list[str] | None = None,
        **_: Any,
    ) -> None:
        if self.is_world_process_zero():
            metadata = {
                "language": language,
                "license": license,
                "tags": [tags] if isinstance(tags, str) else tags,
                "model_name": model_name,
                "datasets": dataset_tags,
            }
            card = self._card(self.model, metadata)
            Path(str(self.args.output_dir), "README.md").write_text(card, "utf-8")
