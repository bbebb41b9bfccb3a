"""Runs `constrain`: from a file to a saved classifier that meets a stated gap, and its report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...auditing.evaluate import Measure, RunFacts, evaluate
from ...auditing.evidence import Evidence
from ...data.splits import Split
from ...data.tasks.data import Data
from ...data.tasks.model_classes import in_model_order, require_one_class_each
from ...decisions.audit import ADVICE, rule_evidence
from ...decisions.card import constrained_card
from ...decisions.criteria import Aim
from ...decisions.encoders import classifier_on
from ...decisions.handover import Base, constrained_model
from ...errors import InputError, noting, warn
from ...hub.cards import public_name
from ...report.report import AuditReport
from ...running.classifier import Classifier
from ...running.encoder import Encoder
from ...running.folders import require_kind
from ...running.inputs import warn_of_cuts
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
    """Solve the rule on half the rows, save the model, and audit what was saved on the others."""
    if not (data.protected or data.continuous):
        raise InputError("Name the attribute with --protected COLUMN.")
    check_output(to)
    aim = Aim(how.criterion, how.target_gap)
    with noting() as notes:
        files = read_files(data).seen_by(how.model)
        runner, is_finished = _plain_model(files, how)
        rows, task = files.data, files.data.task
        assert task is not None
        if runner and is_finished:
            rows = replace(rows, task=in_model_order(task, runner.model.config))
        is_new = ~np.isin(np.arange(len(rows)), files.seen.rows)
        split = split_files(files, TEST_SHARE)
        split = replace(split.only(task.complete & is_new), test=split.test)

        base, fitting = _read(runner, is_finished, rows.take(split.learning))
        model = constrained_model(base, fitting, aim, data.seed)
        model.config.fit["columns"] = files.vector_names or []

        with staging(to.output) as folder:
            save_classifier(model, runner and runner.processor, folder)
            tested = rows.take(split.test)
            evidence = Evidence(files.audit_settings(), tested, omissions=files.omissions(split))
            evidence, measures = as_saved(evidence, folder, fitting, how.device)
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


def _read(runner: Classifier | None, is_finished: bool, rows: Data) -> tuple[Base, Data]:
    """The base with its logits for these rows, and the rows with vectors as their inputs."""
    assert rows.inputs is not None
    if runner is None:
        return Base(), rows
    outputs = runner(rows.inputs)
    warn_of_cuts(outputs.cut, runner.limit)
    logits = outputs.logits if is_finished else None
    return Base(runner.model, logits), replace(rows, inputs=outputs.vectors)


def save_classifier(model: Any, tokenizer: Any, folder: Path) -> None:
    model.save_pretrained(folder)
    if tokenizer is not None:
        tokenizer.save_pretrained(folder)


def write_card(model: Any, report: AuditReport, folder: Path) -> None:
    (folder / "README.md").write_text(constrained_card(model, report), "utf-8")


def as_saved(
    evidence: Evidence, folder: Path, fitting: Data, device: str | None = None
) -> tuple[Evidence, list[Measure]]:
    """`evidence` with the decisions of the model in `folder`, and the measures of its rule."""
    assert evidence.data is not None and evidence.data.inputs is not None
    saved = Classifier.load(str(folder), device)
    outputs = saved(evidence.data.inputs)
    if outputs.cut:
        warn(f"{outputs.cut:,} test texts are longer than {saved.limit} tokens, and were cut.")
    return rule_evidence(evidence, saved.model, outputs, fitting)


def _facts(files: DataFiles, how: RuleOptions, split: Split, limits: Limits) -> RunFacts:
    model = public_name(how.model) if how.model else "a logistic regression"
    aim = {"criterion": how.criterion, "target_gap": how.target_gap}
    return RunFacts(
        "farm-hf constrain",
        setup={"method": "decision rule", "model": model} | aim | files.setup,
        limits=limits.given,
        rows={"fitting": len(split.learning)},
        advice=ADVICE,
    )
