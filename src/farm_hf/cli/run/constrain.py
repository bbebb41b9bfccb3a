"""Runs `constrain`: from a file to a saved classifier that meets a stated gap, and its report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...auditing.evaluate import Measure, RunFacts, evaluate
from ...auditing.evidence import Evidence
from ...data.splits import Split
from ...data.tasks.data import Data
from ...data.tasks.model_classes import in_model_order, require_one_class_each
from ...decisions.audit import ADVICE, rule_evidence
from ...decisions.card import constrained_card
from ...decisions.criteria import Aim
from ...decisions.encoders import classifier_on
from ...decisions.last_layer import Layer, constrain_model, refit_layer
from ...errors import InputError, noting, warn
from ...hub.cards import public_name
from ...models import FaRMConstrainedConfig, FaRMConstrainedModel
from ...report.report import AuditReport
from ...running.answers import other_words
from ...running.classifier import Classifier
from ...running.encoder import Encoder
from ...running.folders import require_kind
from ...running.inputs import warn_of_cuts
from ...running.sentence_classifier import SentenceClassifier
from ...saving import staging
from ..constrain import RuleOptions
from ..files.filing import Review, answers_of, check_output, save_result
from ..files.reading import DataFiles, read_files
from ..files.splitting import split_files
from ..requests import DataOptions, Destination, Limits

TEST_SHARE = 0.5
# float32 holds seven digits, so a column's mean may be this many times its spread.
_MOST_OFFSET = 5_000


def constrain(data: DataOptions, how: RuleOptions, limits: Limits, to: Destination) -> AuditReport:
    """Fit the last layer on half the rows, save the model, and audit it as saved on the others."""
    if not (data.protected or data.continuous):
        raise InputError("Name the attribute with --protected COLUMN.")
    check_output(to)
    aim = Aim(how.criterion, how.target_gap)
    with noting() as notes:
        files = read_files(data, learns_coding=True).seen_by(how.model)
        runner, is_finished = _plain_model(files, how)
        rows, task = files.data, files.data.task
        assert task is not None
        if runner and is_finished:
            rows = replace(rows, task=in_model_order(task, runner.model.config))
        is_new = ~np.isin(np.arange(len(rows)), files.seen.rows)
        split = split_files(files, TEST_SHARE)
        split = replace(split.only(task.complete & is_new), test=split.test)

        fitting = rows.take(split.learning)
        shares = None
        if runner:
            model, (fitting, logits) = runner.model, _read(runner, fitting)
            shares = other_words(model, np.asarray(fitting.inputs))
            plain = constrain_model(model, fitting, aim, data.seed, logits if is_finished else None)
        else:
            model, plain = _vector_model(files, fitting, aim)

        with staging(to.output) as folder:
            save_classifier(model, runner and runner.processor, folder)
            tested = rows.take(split.test)
            settings, omissions = files.audit_settings(), files.omissions(split)
            evidence = Evidence(settings, tested, omissions=omissions, other_words=shares)
            evidence, measures = as_saved(evidence, folder, plain, fitting, how.device)
            report = evaluate(evidence, _facts(files, how, split, limits), measures)

            write_card(model, report, folder)
            review = Review.of(files, split, answers_of(evidence))
            return save_result(folder, to, report, notes, review)


def _plain_model(files: DataFiles, how: RuleOptions) -> tuple[Classifier | None, bool]:
    """What reads the texts, if there are any, and whether its last layer is trained already."""
    task = files.data.task
    assert task is not None
    require_one_class_each(task, str(files.options.label))
    if (files.texts is None) != (how.model is None):
        raise InputError(
            "--text and --model go together: the model is the encoder or classifier that reads "
            "the text, such as sentence-transformers/all-MiniLM-L6-v2. Vectors need neither."
        )
    if how.model is None:
        if not files.coding:  # which subtracts them
            _refuse_large_offsets(files)
        return None, False
    if require_kind(how.model, "encoder", "eraser", "classifier") != "classifier":
        encoder = Encoder(how.model, how.device, trust_remote_code=how.trust_remote_code)
        return classifier_on(encoder, task.classes), False
    finished = Classifier.load(how.model, how.device, how.trust_remote_code)
    if finished.model.float().main_input_name != "input_ids":
        raise InputError(f"{how.model} does not read text. Use trainer.constrain in Python.")
    return finished, True


def _refuse_large_offsets(files: DataFiles) -> None:
    x = np.asarray(files.vectors)
    level, spread = np.abs(x.mean(0, dtype=float)), x.std(0, dtype=float)
    for column in np.flatnonzero((spread > 0) & (level > _MOST_OFFSET * spread)):
        name = repr(files.vector_names[column]) if files.vector_names else f"number {column}"
        raise InputError(
            f"The column {name} is about {level[column]:,.0f} and varies by only "
            f"{spread[column]:.3g}, as dates do, so the saved model would round it away. Subtract "
            "a fixed value from it, here and when you use the model."
        )


def _read(runner: Classifier, rows: Data) -> tuple[Data, np.ndarray | None]:
    """The rows with the last layer's vectors as their inputs, and the model's logits."""
    assert rows.inputs is not None
    outputs = runner(rows.inputs)
    warn_of_cuts(outputs.cut, runner.limit)
    return replace(rows, inputs=outputs.vectors), outputs.logits


def _vector_model(files: DataFiles, rows: Data, aim: Aim) -> tuple[FaRMConstrainedModel, Layer]:
    """A model that is the new layer alone, and the plain layer."""
    assert rows.task is not None
    refit, classes = refit_layer(rows, aim, files.options.seed), rows.task.classes
    arrays = {"label_weight": refit.layer.weight, "label_bias": np.asarray(refit.layer.bias)}
    config = FaRMConstrainedConfig(
        shapes={name: list(array.shape) for name, array in arrays.items()},
        fit={"columns": files.vector_names or [], "coding": files.coding},
        id2label=dict(enumerate(classes)),
        label2id={name: j for j, name in enumerate(classes)},
        problem_type=rows.task.problem_type,
    )
    refit.constraint.record_in(config)
    model = FaRMConstrainedModel(config)
    model.rule.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    if refit.constraint.status != "met":
        warn(refit.constraint.message)
    return model, refit.plain


def save_classifier(model: Any, tokenizer: Any, folder: Path) -> None:
    model.save_pretrained(folder)
    if tokenizer is not None and not isinstance(model, SentenceClassifier):
        tokenizer.save_pretrained(folder)


def write_card(model: Any, report: AuditReport, folder: Path) -> None:
    (folder / "README.md").write_text(constrained_card(model, report), "utf-8")


def as_saved(
    evidence: Evidence, folder: Path, plain: Layer, fitting: Data, device: str | None = None
) -> tuple[Evidence, list[Measure]]:
    """`evidence` with the decisions of the model in `folder`, and the measures of its target."""
    assert evidence.data is not None and evidence.data.inputs is not None
    saved = Classifier.load(str(folder), device)
    outputs = saved(evidence.data.inputs)
    if outputs.cut:
        warn(f"{outputs.cut:,} test texts are longer than {saved.limit} tokens, and were cut.")
    return rule_evidence(evidence, saved.model.config, outputs, plain, fitting)


def _facts(files: DataFiles, how: RuleOptions, split: Split, limits: Limits) -> RunFacts:
    model = public_name(how.model) if how.model else "a logistic regression"
    aim = {"criterion": how.criterion, "target_gap": how.target_gap}
    return RunFacts(
        "farm-hf constrain",
        setup={"method": "new last layer", "model": model} | aim | files.setup,
        limits=limits.given,
        rows={"fitting": len(split.learning)},
        advice=ADVICE,
    )
