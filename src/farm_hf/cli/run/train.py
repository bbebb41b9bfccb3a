"""From a file to a fine-tuned classifier, its card and its report."""

import shutil
import tempfile
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import ProgressCallback, set_seed

from ...auditing.evaluate import Measure
from ...auditing.evidence import Evidence
from ...data.attributes import Attribute
from ...data.splits import Split
from ...data.tasks import Task
from ...data.tasks.model_classes import in_class_order, in_model_order, require_one_class_each
from ...decisions.criteria import Aim
from ...devices import choose_device
from ...errors import InputError, noting, quoted, warn
from ...hub.adapters import save_adapter_for
from ...report.report import AuditReport
from ...running.inputs import token_counts, token_limit, warn_of_cuts
from ...running.loading import load_config, load_new_classifier, load_tokenizer, question_of
from ...running.questions import PromptedName, Question
from ...saving import staging
from ...training.adapters import is_adapted
from ...training.arguments import FaRMTrainingArguments
from ...training.auditing import Auditor
from ...training.constraining import constrained_copy
from ...training.trainer import FaRMTrainer
from ..files.filing import Review, answers_of, check_output, save_result
from ..files.reading import DataFiles, read_files
from ..files.splitting import split_files
from ..requests import DataOptions, Destination, Limits
from ..train import TrainOptions
from .constrain import as_saved, save_classifier, write_card
from .schedule import ByLength, Schedule

TEST_SHARE = 0.3
_WEIGHT = "farm_weight"
# So many of the tokens around a text count towards --max-length. More are a prompt.
_USUAL_SPECIAL_TOKENS = 2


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
    """A command's rows as a trainer takes them."""

    files: DataFiles
    task: Task
    examples: list[dict[str, Any]]
    tokenizer: Any

    def take(self, rows: np.ndarray) -> list[dict[str, Any]]:
        return [self.examples[row] for row in rows]


def train(data: DataOptions, options: TrainOptions, limits: Limits, to: Destination) -> AuditReport:
    """Train on 70% of the rows and audit on the others. A target takes some training rows."""
    check_output(to)
    with noting() as notes, tempfile.TemporaryDirectory() as scratch:
        files = read_files(data).seen_by(options.model)
        task, has_rule = _checked_task(files), options.target_gap is not None
        if question := question_of(options.model, options.trust_remote_code):
            files, task = _under_answers(files, task, question)
        if has_rule:
            require_one_class_each(task, str(data.label))
        split = split_files(files, TEST_SHARE, task if has_rule else None)
        split = replace(split.only(task.complete), test=split.test)
        rows = _tokenise(files, task, options)
        trainer = _fine_tune(rows, split, options, scratch, plain=False)
        # An adapter for the chat model would lack a new last layer.
        if options.lora and isinstance(options.model, PromptedName) and not has_rule:
            save_adapter_for(options.model, trainer.model, Path(scratch, "kept"))
        _merge(trainer)
        baseline = None
        if options.baseline:
            baseline = _merge(_fine_tune(rows, split, options, scratch, plain=True))

        auditor = Auditor(trainer)
        tested = auditor.new_rows(rows.take(split.test), baseline, _options(files, split.test))
        # Two texts that differ only in their case or their ends may be one to the model.
        split = replace(split, test=split.test[tested.examples])
        evidence = auditor.evidence(tested)
        evidence = replace(evidence, omissions=[*evidence.omissions, *files.omissions(split)])
        setup = files.setup | {"lora": options.lora}

        is_first_process = trainer.is_world_process_zero()
        with staging(to.output if is_first_process else Path(scratch, "unused")) as folder:
            if options.target_gap is None:
                report = auditor.report(evidence, [], setup, limits.given, is_command=True)
                trainer.save_model(str(folder))
                for adapter in Path(scratch, "kept").glob("*"):
                    shutil.move(adapter, folder)
            else:
                aim = Aim(options.criterion or "equalized_odds", options.target_gap)
                model, evidence, measures = _save_with_rule(
                    trainer, rows, split, aim, evidence, folder
                )
                setup |= {"target's criterion": aim.criterion, "target_gap": aim.target_gap}
                report = auditor.report(evidence, measures, setup, limits.given, is_command=True)
                write_card(model, report, folder)
            if not is_first_process:
                return report
            review = Review.of(files, split, answers_of(evidence))
            return save_result(folder, to, report, notes, review)


def _save_with_rule(
    trainer: FaRMTrainer, rows: _Tokenised, split: Split, aim: Aim, evidence: Evidence, folder: Path
) -> tuple[Any, Evidence, list[Measure]]:
    """Refit the last layer on the validation rows, and take evidence from the model as saved."""
    files, tested = rows.files, evidence.data
    assert tested is not None and tested.task is not None
    validation = rows.take(split.validation)
    model, plain, fitting = constrained_copy(
        trainer, validation, aim, **_options(files, split.validation)
    )
    save_classifier(model, rows.tokenizer, folder)

    task, texts = in_model_order(tested.task, model.config), files.data.take(split.test).inputs
    evidence = replace(evidence, data=replace(tested, task=task, inputs=texts))
    return model, *as_saved(evidence, folder, plain, fitting)


def _checked_task(files: DataFiles) -> Task:
    task, label = files.data.task, files.options.label
    assert task is not None
    if task.problem_type == "multi_label_classification" or len(task.classes) == 1:
        found = f"only {quoted(task.classes)}" if len(task.classes) == 1 else "lists"
        raise InputError(f"{label!r} holds {found}. Give each row one of two or more classes.")
    for notice in chain(task.notices, *(each.notices for each in files.data.attributes)):
        warn(notice)
    if unlabelled := int((~task.complete).sum()):
        warn(f"{unlabelled:,} rows have no {label!r}, and are not trained on.")
    return task


def _under_answers(files: DataFiles, task: Task, question: Question) -> tuple[DataFiles, Task]:
    """Give the labels, and any positive class, the names of a prompted model's answers."""
    require_one_class_each(task, str(files.options.label))
    task = in_class_order(task, question.answers)
    positive = files.options.positive and [task.classes[j] for j in task.positive]
    return replace(files, options=replace(files.options, positive=positive)), task


def _tokenise(files: DataFiles, task: Task, options: TrainOptions) -> _Tokenised:
    config = load_config(options.model, options.trust_remote_code)
    # XLNet's classifier reads the last position, and so is padded on the left.
    side = "left" if getattr(config, "summary_type", None) == "last" else "right"
    tokenizer = load_tokenizer(options.model, options.trust_remote_code, padding_side=side)
    prompt = max(0, tokenizer.num_special_tokens_to_add() - _USUAL_SPECIAL_TOKENS)
    limit = min(options.max_length + prompt, token_limit(tokenizer, config))
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    tokenizer.model_max_length = limit
    assert files.texts is not None and task.labels is not None
    warn_of_cuts(sum(size > limit for size in token_counts(tokenizer, files.texts, limit)), limit)
    columns = dict(tokenizer(files.texts, truncation=True)) | {"labels": task.labels.tolist()}
    if files.options.weight:
        columns[_WEIGHT] = files.data.weights.tolist()
    for attribute in files.data.attributes:
        if attribute.name in (*columns, "label", "label_ids"):
            raise InputError(
                f"The protected column {attribute.name!r} has a name that the model uses. "
                "Rename it."
            )
        columns[attribute.name] = _cells(attribute)
    examples = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return _Tokenised(files, task, examples, tokenizer)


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
    model = _new_model(options, rows.task, rows.tokenizer)
    args = _arguments(rows.files, options, schedule, scratch, plain)
    trainer = _Trainer(
        model, args, train_dataset=rows.take(split.fit), processing_class=rows.tokenizer
    )
    trainer.remove_callback(ProgressCallback)
    trainer.add_callback(_BarAlone)
    trainer.train()
    trainer.accelerator.free_memory()
    trainer.optimizer = trainer.lr_scheduler = None
    return trainer


def _merge(trainer: FaRMTrainer) -> FaRMTrainer:
    if is_adapted(trainer.model):
        trainer.model = trainer.model_wrapped = trainer.model.merge_and_unload()
    return trainer


def _options(files: DataFiles, rows: np.ndarray) -> dict[str, Any]:
    """The options of an audit of these rows."""
    return {
        "split_by": files.data.clusters[rows],
        "sample_weight": files.data.weights[rows],
        "positive": files.options.positive,
        "min_group": files.options.min_group,
        "allow_missing": files.options.allow_missing or (),
    }


def _new_model(options: TrainOptions, task: Task, tokenizer: Any) -> Any:
    names = task.classes or ("value",)
    model = load_new_classifier(
        options.model,
        options.trust_remote_code,
        id2label=dict(enumerate(names)),
        label2id={name: i for i, name in enumerate(names)},
        problem_type=task.problem_type,
        pad_token_id=tokenizer.pad_token_id,
    )
    # Only the rows of the training texts' tokens would move, and so give those texts away.
    model.get_input_embeddings().requires_grad_(False)
    if not options.lora:
        return model
    from peft import LoraConfig, get_peft_model

    # Under "SEQ_CLS" the last layer is trained too, which a chat model could not follow.
    task_type = None if Question.of(model.config) else "SEQ_CLS"
    try:
        return get_peft_model(model, LoraConfig(task_type=task_type, r=8, lora_alpha=16))
    except ValueError as error:
        raise InputError(
            f"PEFT does not know which layers of {options.model} to adapt. Drop --lora, or train "
            "in Python with target_modules of your own."
        ) from error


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
        farm_narrow_width="auto" if options.narrow else None,
        farm_weight_column=_WEIGHT if files.options.weight else None,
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
