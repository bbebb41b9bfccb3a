"""From a file to a saved classifier that meets a stated gap, and its report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...auditing.evaluate import RunFacts, evaluate
from ...auditing.evidence import Evidence
from ...data.splits import Split
from ...data.tasks.data import Data
from ...decisions.bases import Opened, open_base
from ...decisions.card import constrained_card
from ...decisions.constraint import Constraint
from ...decisions.criteria import Aim
from ...decisions.handover import Base, constrained_model, with_rule_answers
from ...errors import InputError, noting, warn
from ...hub.cards import public_name
from ...report.next_step import Subject
from ...report.report import AuditReport
from ...running.classifier import Classifier
from ...running.inputs import warn_of_cuts
from ...saving import check_folder, staged_folder
from ..files.filing import answers_of, file_held_out, file_report
from ..files.reading import DataFiles, read_files
from ..files.splitting import record_of, split_files
from ..requests import DataOptions, Destination, Limits, RuleOptions

TEST_SHARE = 0.5


def constrain(data: DataOptions, how: RuleOptions, limits: Limits, to: Destination) -> AuditReport:
    """Solve the rule on half the rows, save the model, and audit what was saved on the others."""
    if not (data.protected or data.continuous):
        raise InputError("Name the attribute with --protected COLUMN.")
    check_folder(to.output, to.overwrite)
    aim = Aim(how.criterion, how.target_gap)
    with noting() as notes:
        files = read_files(data)
        opened = open_base(files, how)
        rows = replace(files.data, task=opened.task)
        split = split_files(files, TEST_SHARE).only(opened.task.complete & ~opened.was_trained_on)
        base, fitting = _read(opened, rows.take(split.learning))
        model = constrained_model(base, fitting, aim, data.seed)
        model.config.fit["columns"] = files.vector_names or []
        model.config.farm_data = _record(files, split, opened)

        with staged_folder(to.output, to.overwrite) as folder:
            save_classifier(model, opened.tokenizer, folder)
            evidence = Evidence(files.audit_settings(), rows.take(split.test))
            evidence = on_saved_model(evidence, folder, fitting, how.device)
            report = evaluate(evidence, _facts(files, how, split, evidence, limits))

            write_card(model, report, folder)
            file_held_out(files.places.iloc[split.test], answers_of(evidence), folder)
            return file_report(report, notes, folder)


def _read(opened: Opened, rows: Data) -> tuple[Base, Data]:
    """The base with its logits for these rows, and the rows with vectors as their inputs."""
    assert rows.inputs is not None
    if opened.runner is None:
        return Base(), rows
    outputs = opened.runner(rows.inputs)
    warn_of_cuts(outputs.cut, opened.runner.limit)
    logits = outputs.logits if opened.is_finished else None
    return Base(opened.runner.model, logits), replace(rows, inputs=outputs.vectors)


def _record(files: DataFiles, split: Split, opened: Opened) -> dict[str, str]:
    learned_from = np.union1d(split.learning, np.flatnonzero(opened.was_trained_on))
    return record_of(files, replace(split, fit=learned_from))


def save_classifier(model: Any, tokenizer: Any, folder: Path) -> None:
    model.save_pretrained(folder)
    if tokenizer is not None:
        tokenizer.save_pretrained(folder)


def write_card(model: Any, report: AuditReport, folder: Path) -> None:
    (folder / "README.md").write_text(constrained_card(model, report), "utf-8")


def on_saved_model(
    evidence: Evidence, folder: Path, fitting: Data, device: str | None = None
) -> Evidence:
    """`evidence` with the decisions that the model in `folder` gives for its rows."""
    assert evidence.data is not None and evidence.data.inputs is not None
    saved = Classifier.load(str(folder), device)
    outputs = saved(evidence.data.inputs)
    if outputs.cut:
        warn(f"{outputs.cut:,} test texts are longer than {saved.limit} tokens, and were cut.")
    return with_rule_answers(evidence, saved.model, outputs, fitting)


def _facts(
    files: DataFiles, how: RuleOptions, split: Split, evidence: Evidence, limits: Limits
) -> RunFacts:
    constraint: Constraint | None = evidence.constraint
    assert constraint is not None
    model = public_name(how.model) if how.model else "a logistic regression"
    return RunFacts(
        "farm-hf constrain",
        setup={"method": "decision rule", "model": model} | constraint.setup | files.setup,
        subject=Subject("constrained", files.options.label),
        limits=limits.given,
        rows={"fitting": len(split.learning)},
    )
