"""Runs the model that `audit` is given, and any search, over the rows of a file."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...data.tasks.model_classes import has_class_numbers, in_model_order
from ...data.tasks.scores import with_logits
from ...decisions.audit import ADVICE, rule_measures
from ...decisions.constraint import Constraint
from ...erasure.reporting import eraser_facts, eraser_measures, keeps_label
from ...errors import InputError, warn
from ...hub.cards import public_name
from ...running.answers import other_words
from ...running.classifier import Classifier
from ...running.folders import CLASSIFIERS, require_kind, saved_json
from ...running.inputs import warn_of_cuts
from ...running.loading import load_classifier
from ...running.sites import Site, hides_within_labels
from ..files.encoding import Encoded, encode, load_encoder, read_twins
from ..files.erasers import encoder_of, load_eraser
from ..files.reading import DataFiles, read_files
from ..files.searching import SearchFiles, index_of, read_search
from ..files.splitting import split_for_audit
from ..requests import DataOptions, EncoderOptions, SearchOptions
from .audit import Audited, as_given, require_attribute


def run_model(
    data: DataOptions,
    name: str | None,
    search: SearchOptions,
    encoding: EncoderOptions,
    lists_queries: bool,
) -> Audited:
    """Read the files, and run the model `name` on them. Without one, the vectors are searched."""
    kind = name and require_kind(name, "encoder", "eraser", *CLASSIFIERS)
    require_attribute(data, bool(search.qrels or (kind == "eraser" and search.swap)))
    if not (data.protected or data.continuous or search.swap):
        warn("Without --protected, the report is on relevance alone, and not on fairness.")
    fit = saved_json(name, "config.json").get("fit", {}) if name and kind == "constrained" else {}
    if not (data.text or data.vector):
        data = replace(data, vector=",".join(fit.get("columns", [])) or None)
    needs_input = bool(name or search.queries or not data.prediction)
    files = read_files(data, needs_input, also=[search.id], coding=fit.get("coding"))
    if name and kind in CLASSIFIERS:
        return _run_classifier(name, files, search, encoding)
    if name and kind == "eraser":
        return _run_eraser(name, files, search, encoding, lists_queries)
    return _run_encoder(name, files, search, encoding, lists_queries)


def _run_encoder(
    name: str | None,
    files: DataFiles,
    search: SearchOptions,
    encoding: EncoderOptions,
    lists_queries: bool,
) -> Audited:
    if name and files.texts is None and not search.queries:
        raise InputError(f"{name} encodes text. Pass --text COLUMN, or leave out --model.")
    files, twins = files.seen_by(name), read_twins(files, search.swap)
    split, queries = split_for_audit(files), read_search(files, search, has_encoder=bool(name))
    encoded = encode(files, load_encoder(name, encoding, files, bool(search.queries)), twins)
    facts = as_given(public_name(name)) if name else as_given()
    return _with_search(Audited(files, split, encoded, facts), queries, lists_queries)


def _run_eraser(
    name: str,
    files: DataFiles,
    search: SearchOptions,
    encoding: EncoderOptions,
    lists_queries: bool,
) -> Audited:
    eraser = load_eraser(name, encoding.device)
    has_encoder = bool(eraser.head_.config.encoder)
    files, twins = files.in_order_for(eraser.head_).seen_by(name), read_twins(files, search.swap)
    split, queries = split_for_audit(files), read_search(files, search, has_encoder)
    reads_text = files.texts is not None or (has_encoder and search.queries)
    audited = Audited(
        files,
        split,
        encode(files, encoder_of(eraser, name, encoding) if reads_text else None, twins),
        eraser_facts(eraser, split, files.data.task is not None, files.options.label),
        eraser_measures(eraser),
        transform=eraser.transform,
        kept=keeps_label(eraser),
    )
    return _with_search(audited, queries, lists_queries, after_choice=bool(eraser.choice_))


def _with_search(
    audited: Audited, queries: SearchFiles, lists_queries: bool, after_choice: bool = False
) -> Audited:
    if audited.encoded.data.inputs is None:
        return audited
    index = index_of(queries, audited.encoded, audited.files.options.seed, audited.kept)
    measures = index.measures(audited.split, audited.transform, after_choice, lists_queries)
    advice = {**audited.facts.advice, **({} if audited.transform else index.advice)}
    return replace(
        audited,
        facts=replace(audited.facts, setup=audited.facts.setup | index.setup, advice=advice),
        measures=[*measures, *audited.measures],
        omissions=index.omissions,
    )


def _run_classifier(
    name: str, files: DataFiles, search: SearchOptions, encoding: EncoderOptions
) -> Audited:
    """Run it at its own precision, since the report is on the very decisions that it will give."""
    if search.queries or search.swap:
        raise InputError(
            f"{name} is a classifier or a reranker, and --queries and --swap measure an encoder or "
            "an eraser. For a reranker, pass --terms."
        )
    model, processor = load_classifier(name, encoding.device, encoding.trust_remote_code)
    classifier = Classifier(model, processor, Site.narrow_layer(model))
    classifier.require_input(name, is_text=files.texts is not None)
    config, constraint = classifier.model.config, Constraint.of(classifier.model.config)
    files = _under_class_names(files.in_order_for(classifier.model).seen_by(name), config)
    if constraint and constraint.positive and not files.options.positive:
        files = replace(files, options=replace(files.options, positive=list(constraint.positive)))
    split = split_for_audit(files)

    outputs = classifier(np.asarray(files.data.inputs))
    warn_of_cuts(outputs.cut, classifier.limit)
    task = files.task_with(classifier.decisions(outputs))
    if outputs.logits is not None and len(task.predictions) == 1:
        task = with_logits(task, [outputs.logits], config)
    encoded = Encoded(replace(files.data, task=task, inputs=outputs.vectors))
    facts = as_given(public_name(name))
    facts = replace(facts, advice=ADVICE) if constraint else facts
    kept = task.labels is not None and hides_within_labels(config)
    measures, shares = rule_measures(config), other_words(model, outputs.vectors)
    return Audited(files, split, encoded, facts, measures, kept=kept, other_words=shares)


def _under_class_names(files: DataFiles, config: Any) -> DataFiles:
    """Turn labels that are the model's numbers for its classes into its names for them."""
    task, options = files.data.task, files.options
    if task is None or task.labels is None or not has_class_numbers(task, config):
        return files
    named = in_model_order(task, config)
    frame = files.frame.assign(**{str(options.label): named.named(np.asarray(named.labels))})
    positive = options.positive and [named.classes[j] for j in named.positive]
    return replace(files, frame=frame, options=replace(options, positive=positive))
