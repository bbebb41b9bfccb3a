"""From a file to a report, with no fitting."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...auditing.evaluate import RunFacts, evaluate
from ...data.omissions import Omission
from ...data.splits import Split
from ...data.tasks.model_classes import has_class_numbers, in_model_order
from ...data.tasks.scores import with_logits
from ...decisions.constraint import Constraint
from ...erasure.encoded import Encoded, encode, load_encoder
from ...erasure.eraser import FaRMEraser
from ...erasure.held_out import HeldOut
from ...erasure.on_split import eraser_facts
from ...erasure.saved import encoder_of, load_eraser
from ...erasure.validation import Transform
from ...errors import InputError, noting, warn
from ...hub.cards import public_name
from ...report.next_step import Subject
from ...report.report import AuditReport
from ...running.classifier import Classifier
from ...running.folders import CLASSIFIERS, model_kind, require_kind, saved_json
from ...running.inputs import warn_of_cuts
from ...saving import staging
from ..files.filing import Review, answers_of, check_output, save_result
from ..files.reading import DataFiles, read_files
from ..files.searching import read_search
from ..files.splitting import split_for_audit
from ..requests import DataOptions, Destination, EncoderOptions, Limits, SearchOptions


@dataclass(frozen=True)
class _Audited:
    """The rows as the model sees them. An eraser has a `transform`, and a rule a `constraint`."""

    encoded: Encoded
    split: Split
    facts: RunFacts
    omissions: list[Omission]
    transform: Transform | None = None
    constraint: Constraint | None = None


def audit_file(
    data: DataOptions,
    model: str | None,
    search: SearchOptions,
    encoding: EncoderOptions,
    limits: Limits,
    to: Destination,
) -> AuditReport:
    """Audit vectors, predictions or a model. The rows of `--test` are the probes' test rows."""
    check_output(to, saves_model=False)
    kind = model and require_kind(model, "encoder", "eraser", *CLASSIFIERS)
    eraser = load_eraser(model, encoding.device) if model and kind == "eraser" else None
    if not (data.protected or data.continuous or search.qrels or (eraser and search.swap)):
        raise InputError(
            "Name the attribute with --protected COLUMN; for an eraser, --swap will also do, "
            "and --qrels alone measures a search."
        )
    with noting() as notes:
        if not (data.protected or data.continuous or search.swap):
            warn("Without --protected, the report is on relevance alone, and not on fairness.")
        needs_input = bool(model or search.queries or not data.prediction)
        data = _with_saved_columns(data, model)
        files = read_files(data, needs_input, also=[search.id])
        if model and eraser:
            audited = _run_eraser(eraser, model, files, search, encoding)
        elif model and kind in CLASSIFIERS:
            audited = _run_classifier(model, files, search, encoding)
        else:
            audited = _run_encoder(model, files, search, encoding)

        facts, split = audited.facts, audited.split
        setup = facts.setup | files.setup | audited.encoded.setup
        held_out = HeldOut(
            _scored_on_test_file(_with_file_predictions(audited.encoded, files), files),
            split,
            files.audit_settings(kept=facts.subject.kept),
            after_choice=bool(facts.choice),
            probe_test=files.from_test if data.test and not len(split.learning) else None,
        )
        evidence = replace(held_out.evidence(audited.transform), constraint=audited.constraint)
        evidence = replace(evidence, omissions=audited.omissions)
        report = evaluate(evidence, replace(facts, setup=setup, limits=limits.given))

        with staging(to.output) as folder:
            review = Review(files.places.iloc[split.test], answers_of(evidence))
            return save_result(folder, to, report, notes, review, model)


def _run_eraser(
    eraser: FaRMEraser, name: str, files: DataFiles, search: SearchOptions, encoding: EncoderOptions
) -> _Audited:
    config, files = eraser.head_.config, files.in_order_for(eraser.head_).seen_by(name)
    search_files = read_search(files, search, has_encoder=bool(config.encoder))
    reads_text = files.texts is not None or (config.encoder and search.queries)
    encoded = encode(
        files, search_files, encoder_of(eraser, name, encoding) if reads_text else None
    )
    split = split_for_audit(files)
    facts = eraser_facts(eraser, files.options.label, split)
    return _Audited(encoded, split, facts, files.omissions(split), eraser.transform)


def _run_classifier(
    name: str, files: DataFiles, search: SearchOptions, encoding: EncoderOptions
) -> _Audited:
    """In float32, since the report is on the very decisions that the model will give."""
    if search.queries or search.swap:
        raise InputError(
            f"{name} is a classifier or a reranker, and --queries and --swap measure an encoder or "
            "an eraser. For a reranker, pass --terms."
        )
    classifier = Classifier.load(name, encoding.device, encoding.trust_remote_code)
    classifier.require_input(name, is_text=files.texts is not None)
    files, config = files.in_order_for(classifier.model).seen_by(name), classifier.model.config
    outputs, constraint = classifier(np.asarray(files.data.inputs)), Constraint.of(config)
    warn_of_cuts(outputs.cut, classifier.limit)
    files = _under_class_names(files, config)
    if constraint and constraint.positive and not files.options.positive:
        files = replace(files, options=replace(files.options, positive=list(constraint.positive)))
    task = files.task_with(classifier.decisions(outputs))
    if outputs.logits is not None and len(task.predictions) == 1:
        task = with_logits(task, [outputs.logits], config)
    encoded = Encoded(replace(files.data, task=task, inputs=outputs.vectors))
    facts = replace(_as_given(name), subject=Subject("constrained" if constraint else "given"))
    split = split_for_audit(files)
    return _Audited(encoded, split, facts, files.omissions(split), None, constraint)


def _with_saved_columns(data: DataOptions, model: str | None) -> DataOptions:
    if not model or data.text or data.vector or model_kind(model) != "constrained":
        return data
    columns = saved_json(model, "config.json")["fit"].get("columns", [])
    return replace(data, vector=",".join(columns) or None)


def _under_class_names(files: DataFiles, config: Any) -> DataFiles:
    """Labels that are the model's numbers for its classes become its names for them."""
    task, options = files.data.task, files.options
    if task is None or task.labels is None or not has_class_numbers(task, config):
        return files
    named = in_model_order(task, config)
    frame = files.frame.assign(**{str(options.label): named.named(np.asarray(named.labels))})
    positive = options.positive and [named.classes[j] for j in named.positive]
    return replace(files, frame=frame, options=replace(options, positive=positive))


def _run_encoder(
    name: str | None, files: DataFiles, search: SearchOptions, encoding: EncoderOptions
) -> _Audited:
    if name and files.texts is None and not search.queries:
        raise InputError(f"{name} encodes text. Pass --text COLUMN, or leave out --model.")
    files, search_files = files.seen_by(name), read_search(files, search, has_encoder=bool(name))
    encoded = encode(files, search_files, load_encoder(name, encoding, files, search_files))
    split = split_for_audit(files)
    return _Audited(encoded, split, _as_given(name), files.omissions(split))


def _as_given(name: str | None) -> RunFacts:
    model = public_name(name) if name else "the file's columns"
    return RunFacts("farm-hf audit", {"method": "as given", "model": model})


def _with_file_predictions(encoded: Encoded, files: DataFiles) -> Encoded:
    options, task = files.options, encoded.data.task
    if options.prediction:
        task = files.task_with(files.column(options.prediction))
        return replace(encoded, data=replace(encoded.data, task=task))
    if (options.baseline_prediction or options.threshold is not None) and not (
        task and task.predictions
    ):
        raise InputError("--baseline-prediction and --threshold need a --prediction column.")
    return encoded


def _scored_on_test_file(encoded: Encoded, files: DataFiles) -> Encoded:
    """Predictions for DATA may be for the model's training rows, and must not dilute the others."""
    data = encoded.data
    if not (files.options.test and data.task and data.task.predictions):
        return encoded
    warn("The predictions are judged on the rows of --test alone.")
    return replace(encoded, data=replace(data, weights=data.weights * files.from_test))
