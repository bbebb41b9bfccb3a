"""From a file to a fine-tuned classifier, its card and its report."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain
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

from ...auditing.evidence import Evidence
from ...data.attributes import Attribute
from ...data.splits import Split
from ...data.tasks import Task
from ...data.tasks.model_classes import in_model_order, require_one_class_each
from ...decisions.criteria import Aim
from ...devices import choose_device
from ...errors import InputError, noting, quoted, warn
from ...models import BertForFaRMClassification, FaRMForSequenceClassification
from ...report.report import AuditReport
from ...running.inputs import token_counts, token_limit, warn_of_cuts
from ...running.loading import loading
from ...saving import check_folder, staged_folder
from ...training.arguments import FaRMTrainingArguments
from ...training.schedule import ByLength, Schedule
from ...training.trainer import FaRMTrainer
from ..files.filing import answers_of, file_held_out, file_report
from ..files.reading import DataFiles, read_files
from ..files.splitting import record_of, split_files
from ..requests import DataOptions, Destination, Limits, TrainOptions
from .constrain import on_saved_model, save_classifier, write_card

TEST_SHARE = 0.3


class _BarAlone(ProgressCallback):
    def on_log(self, *args: Any, **kwargs: Any) -> None:
        """The logged terms go into the report's curves, and not onto the screen."""


class _Trainer(FaRMTrainer):
    def _get_train_sampler(self, train_dataset: Any = None) -> ByLength:
        args = self.args
        update = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
        return ByLength([len(row["input_ids"]) for row in train_dataset], update, args.seed)


@dataclass(frozen=True)
class _Tokenised:
    """A command's rows as a trainer takes them, and the base model that they are for."""

    files: DataFiles
    task: Task
    examples: list[dict[str, Any]]
    tokenizer: Any
    config: Any

    def take(self, rows: np.ndarray) -> list[dict[str, Any]]:
        return [self.examples[row] for row in rows]


@dataclass(frozen=True)
class _Finished:
    """The model that is handed over: its evidence, what a report adds of it, and how to save it."""

    evidence: Evidence
    setup: dict[str, Any]
    save: Callable[[Path, AuditReport], None]


def train(data: DataOptions, options: TrainOptions, limits: Limits, to: Destination) -> AuditReport:
    """Train on 70% of the rows and audit on the others. A rule takes some of the training rows."""
    check_folder(to.output, to.overwrite)
    with noting() as notes, tempfile.TemporaryDirectory() as scratch:
        files = read_files(data)
        task, has_rule = _checked_task(files), options.target_gap is not None
        if has_rule:
            require_one_class_each(task, str(data.label))
        split = split_files(files, TEST_SHARE, task if has_rule else None).only(task.complete)
        rows = _tokenise(files, task, options)
        trainer = _fine_tune(rows, split, options, scratch, plain=False)
        baseline = (
            _fine_tune(rows, split, options, scratch, plain=True) if options.baseline else None
        )

        evidence = trainer._evidence(
            rows.take(split.test), baseline, _audit_options(files, split.test)
        )
        finished = (
            _with_rule(trainer, rows, split, options, evidence, Path(scratch, "constrained"))
            if has_rule
            else _Finished(evidence, {}, lambda folder, report: trainer.save_model(str(folder)))
        )
        setup = files.setup | {"lora": options.lora} | finished.setup
        report = trainer._report(finished.evidence, setup, limits.given)

        if not trainer.is_world_process_zero():
            return report
        with staged_folder(to.output, to.overwrite) as folder:
            finished.save(folder, report)
            file_held_out(files.places.iloc[split.test], answers_of(finished.evidence), folder)
            return file_report(report, notes, folder)


def _with_rule(
    trainer: FaRMTrainer,
    rows: _Tokenised,
    split: Split,
    options: TrainOptions,
    evidence: Evidence,
    scratch: Path,
) -> _Finished:
    """Solves a rule on the validation rows, and takes the decisions from the model as saved."""
    files, tested = rows.files, evidence.data
    assert options.target_gap is not None and tested is not None and tested.task is not None
    aim = Aim(options.criterion or "equalized_odds", options.target_gap)
    counting = _audit_options(files, split.validation)
    model, fitting = trainer._constrain(rows.take(split.validation), aim, counting)
    model.config.farm_data = record_of(files, split)
    save_classifier(model, rows.tokenizer, scratch)

    task, texts = in_model_order(tested.task, model.config), files.data.take(split.test).inputs
    evidence = replace(evidence, data=replace(tested, task=task, inputs=texts))

    def save(folder: Path, report: AuditReport) -> None:
        shutil.copytree(scratch, folder, dirs_exist_ok=True)
        write_card(model, report, folder)

    setup = {"rule's criterion": aim.criterion, "target_gap": aim.target_gap}
    return _Finished(on_saved_model(evidence, scratch, fitting), setup, save)


def _checked_task(files: DataFiles) -> Task:
    task, label = files.data.task, files.options.label
    assert task is not None
    if task.problem_type == "multi_label_classification" or len(task.classes) == 1:
        found = f"only {quoted(task.classes)}" if len(task.classes) == 1 else "lists"
        raise InputError(f"{label!r} holds {found}. Give each row one of two or more classes.")
    for notice in chain(task.notices, *(each.notices for each in files.data.attributes)):
        warn(notice)
    if unlabelled := int((~task.complete).sum()):
        warn(f"{unlabelled:,} rows have no {label!r} and are left out.")
    if files.options.weight:
        warn("--weight counts in the report's figures. Training weighs the rows by their group.")
    return task


def _tokenise(files: DataFiles, task: Task, options: TrainOptions) -> _Tokenised:
    trust = {"trust_remote_code": options.trust_remote_code}
    with loading(options.model):
        tokenizer = AutoTokenizer.from_pretrained(options.model, padding_side="right", **trust)
        config = AutoConfig.from_pretrained(options.model, **trust)
    limit = min(options.max_length, token_limit(tokenizer, config))
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    tokenizer.model_max_length = limit
    assert files.texts is not None and task.labels is not None
    warn_of_cuts(sum(size > limit for size in token_counts(tokenizer, files.texts, limit)), limit)
    columns = dict(tokenizer(files.texts, truncation=True)) | {"labels": task.labels.tolist()}
    for attribute in files.data.attributes:
        if attribute.name in (*columns, "label", "label_ids"):
            raise InputError(
                f"The protected column {attribute.name!r} has a name that the model uses. "
                "Rename it."
            )
        columns[attribute.name] = _cells(attribute)
    examples = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return _Tokenised(files, task, examples, tokenizer, config)


def _cells(attribute: Attribute) -> Any:
    """The column as a data set would hold it: a number, a name or a list of names."""
    if attribute.values is not None:
        return attribute.values
    names: list[Any] = list(attribute.groups)
    if attribute.overlap is not None:
        singles = np.array(attribute.overlap.groups)
        names = [singles[inside].tolist() for inside in attribute.overlap.table]
    return [names[code] if code >= 0 else None for code in attribute.codes]


def _fine_tune(
    rows: _Tokenised, split: Split, options: TrainOptions, scratch: str, plain: bool
) -> FaRMTrainer:
    """A `plain` model has no penalty and no narrow layer."""
    longest = max(len(example["input_ids"]) for example in rows.examples)
    schedule = Schedule.of(options, len(split.fit), longest, choose_device(None).type == "cpu")
    set_seed(rows.files.options.seed)
    model = _new_model(
        options, rows.config, rows.task, rows.tokenizer, options.narrow and not plain
    )
    model.config.farm_data = record_of(rows.files, split)
    args = _arguments(rows.files, options, schedule, scratch, plain)
    trainer = _Trainer(
        model, args, train_dataset=rows.take(split.fit), processing_class=rows.tokenizer
    )
    trainer.remove_callback(ProgressCallback)
    trainer.add_callback(_BarAlone)
    trainer.train()
    trainer.accelerator.free_memory()
    trainer.optimizer = trainer.lr_scheduler = None
    if options.lora:
        trainer.model = trainer.model_wrapped = trainer.model.merge_and_unload()
    return trainer


def _audit_options(files: DataFiles, rows: np.ndarray) -> dict[str, Any]:
    return {
        "split_by": files.data.clusters[rows],
        "sample_weight": files.data.weights[rows],
        "positive": files.options.positive,
        "min_group": files.options.min_group,
    }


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
    files: DataFiles, options: TrainOptions, schedule: Schedule, folder: str, plain: bool
) -> FaRMTrainingArguments:
    weight = 0.0 if plain else options.farm_lambda
    return FaRMTrainingArguments(
        folder,
        protected_columns=[attribute.name for attribute in files.data.attributes],
        continuous_columns=[a.name for a in files.data.attributes if a.values is not None],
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
        seed=files.options.seed,
    )
