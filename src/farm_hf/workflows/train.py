"""From a file to a fine-tuned classifier, its card and its report."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import (
    AutoConfig,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    ProgressCallback,
    set_seed,
)

from ..auditing.report.report import AuditReport
from ..devices import choose_device
from ..errors import InputError, noting, quoted, warn
from ..io.encoding import count_longer, loading, token_limit, warn_of_cuts
from ..models import BertForFaRMClassification, FaRMForSequenceClassification
from ..saving import check_folder, staged_folder
from ..tasks import Task, read_task
from ..training.arguments import FaRMTrainingArguments
from ..training.trainer import FaRMTrainer
from .filing import save_report
from .inputs import Rows
from .options import DataOptions
from .schedule import ByLength, Schedule
from .train_options import TrainOptions

HELD_OUT = 0.3


class _BarAlone(ProgressCallback):
    def on_log(self, *args: Any, **kwargs: Any) -> None:
        """The logged terms go into the report's curves, and not onto the screen."""


class _Trainer(FaRMTrainer):
    def _get_train_sampler(self, train_dataset: Any = None) -> ByLength:
        args = self.args
        update = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
        return ByLength([len(row["input_ids"]) for row in train_dataset], update, args.seed)


def train(
    data: DataOptions, options: TrainOptions, output: Path, overwrite: bool = False
) -> AuditReport:
    """Train on 70% of the rows and audit on the others."""
    check_folder(output, overwrite)
    with noting() as notes, tempfile.TemporaryDirectory() as scratch:
        rows = Rows(data)
        task = read_task(rows.column(data.label, slice(None)), [], data.regression)
        if task.problem_type == "multi_label_classification" or len(task.classes) == 1:
            found = f"only {quoted(task.classes)}" if len(task.classes) == 1 else "lists"
            raise InputError(
                f"{data.label!r} holds {found}. Give each row one of two or more classes."
            )
        for notice in (notice for attribute in rows.attributes for notice in attribute.notices):
            warn(notice)
        if unlabelled := int((~task.complete).sum()):
            warn(f"{unlabelled:,} rows have no {data.label!r} and are left out.")
        fit, held = (part[task.complete[part]] for part in rows.split(HELD_OUT))
        trust = {"trust_remote_code": options.trust_remote_code}
        with loading(options.model):
            tokenizer = AutoTokenizer.from_pretrained(options.model, padding_side="right", **trust)
            config = AutoConfig.from_pretrained(options.model, **trust)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        tokenizer.model_max_length = min(options.max_length, token_limit(tokenizer, config))
        examples = _examples(rows, task, tokenizer)
        longest = max(len(example["input_ids"]) for example in examples)
        schedule = Schedule.of(options, len(fit), longest, choose_device(None).type == "cpu")

        def trained(plain: bool) -> FaRMTrainer:
            set_seed(data.seed)
            model = _new_model(options, config, task, tokenizer, options.narrow and not plain)
            args = _arguments(rows, options, schedule, scratch, plain)
            trainer = _Trainer(
                model, args, train_dataset=[examples[i] for i in fit], processing_class=tokenizer
            )
            trainer.remove_callback(ProgressCallback)
            trainer.add_callback(_BarAlone)
            trainer.train()
            trainer.accelerator.free_memory()
            trainer.optimizer = trainer.lr_scheduler = None
            if options.lora:
                trainer.model = trainer.model_wrapped = trainer.model.merge_and_unload()
            return trainer

        trainer = trained(plain=False)
        report = trainer.audit(
            [examples[i] for i in held],
            baseline=trained(plain=True) if options.baseline else None,
            split_by=rows.units()[held],
            setup={"data": Path(data.data).name, "lora": options.lora},
        )
        report.notes += task.notices
        trainer.model.config.farm_data = rows.record(fit)
        if trainer.is_world_process_zero():
            with staged_folder(output, overwrite) as folder:
                trainer.save_model(str(folder))
                save_report(report, notes, folder)
    return report


def _examples(rows: Rows, task: Task, tokenizer: Any) -> list[dict[str, Any]]:
    assert rows.texts is not None and task.labels is not None
    limit = tokenizer.model_max_length
    warn_of_cuts(count_longer(tokenizer, rows.texts, limit), limit)
    columns = dict(tokenizer(rows.texts, truncation=True)) | {"labels": task.labels.tolist()}
    for attribute in rows.attributes:
        if attribute.name in (*columns, "label", "label_ids"):
            raise InputError(
                f"The protected column {attribute.name!r} has a name that the model uses. "
                "Rename it."
            )
        named = np.array([*attribute.groups, None], dtype=object)[attribute.codes]
        columns[attribute.name] = named if attribute.values is None else attribute.values
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _new_model(options: TrainOptions, config: Any, task: Task, tokenizer: Any, narrow: bool) -> Any:
    names = task.classes or ("value",)
    labels = {
        "id2label": dict(enumerate(names)),
        "label2id": {name: i for i, name in enumerate(names)},
        "problem_type": task.problem_type,
    }
    loaded = {
        "dtype": torch.float32,
        "ignore_mismatched_sizes": True,
        "pad_token_id": tokenizer.pad_token_id,
        "trust_remote_code": options.trust_remote_code,
    }
    if narrow and options.trust_remote_code and "AutoModel" in getattr(config, "auto_map", {}):
        raise InputError(
            f"{options.model} comes with its own code, which a saved model with a narrow layer "
            "could not load again. Pass --no-narrow."
        )
    with loading(options.model):
        if not narrow:
            model = AutoModelForSequenceClassification.from_pretrained(
                options.model, **labels, **loaded
            )
        elif config.model_type == "bert":
            model = BertForFaRMClassification.from_pretrained(options.model, **labels, **loaded)
        else:
            model = FaRMForSequenceClassification.from_encoder(options.model, **labels)
        if options.lora:
            from peft import LoraConfig, get_peft_model

            return get_peft_model(model, LoraConfig(task_type="SEQ_CLS", r=8, lora_alpha=16))
    return model


def _arguments(
    rows: Rows, options: TrainOptions, schedule: Schedule, folder: str, plain: bool
) -> FaRMTrainingArguments:
    weight = 0.0 if plain else options.farm_lambda
    return FaRMTrainingArguments(
        folder,
        protected_columns=[attribute.name for attribute in rows.attributes],
        continuous_columns=[a.name for a in rows.attributes if a.values is not None],
        farm_method=options.method,
        farm_criterion=options.criterion,
        farm_lambda=None if weight is None else [weight],
        num_train_epochs=options.epochs,
        per_device_train_batch_size=schedule.rows,
        per_device_eval_batch_size=schedule.rows,
        gradient_accumulation_steps=schedule.passes,
        learning_rate=schedule.learning_rate,
        warmup_steps=schedule.steps // 10,
        logging_steps=max(1, schedule.steps // 30),
        dataloader_pin_memory=torch.cuda.is_available(),
        save_strategy="no",
        report_to="none",
        disable_tqdm=False,  # otherwise a quiet log level prints a line for each logged step
        seed=rows.options.seed,
    )
