"""From a file to a report, with no fitting. Without a model or a search, no torch is imported."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...auditing.evaluate import Measure, RunFacts, evaluate
from ...auditing.held_out import Transform, held_out_evidence
from ...data.omissions import Omission
from ...data.splits import Split
from ...data.tasks.data import Data
from ...errors import InputError, noting, warn
from ...report.report import AuditReport
from ...report.wording import Words
from ...saving import staging
from ..files.encoding import Encoded
from ..files.filing import Review, answers_of, check_output, lies_in_model, save_result
from ..files.reading import DataFiles, read_files
from ..files.splitting import split_for_audit
from ..requests import DataOptions, Destination, EncoderOptions, Limits, SearchOptions


@dataclass(frozen=True)
class Audited:
    """The rows as a model sees them, and what its kind adds to their audit.

    Attributes:
        transform: An eraser's, which is audited beside the vectors that it was given.
        kept: Whether the model kept a label, within which leakage is then judged.
        other_words: For a prompted model, as in the evidence.
    """

    files: DataFiles
    split: Split
    encoded: Encoded
    facts: RunFacts
    measures: Sequence[Measure] = ()
    omissions: Sequence[Omission] = ()
    transform: Transform | None = None
    kept: bool = False
    other_words: np.ndarray | None = None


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
    shows_rows = not lies_in_model(to)
    with noting() as notes:
        if model or (data.text and not data.prediction) or search != SearchOptions():
            from .audit_model import run_model

            audited = run_model(data, model, search, encoding, lists_queries=shows_rows)
        else:
            audited = _read_columns(data)
        files, split = audited.files, audited.split
        evidence = held_out_evidence(
            _with_file_predictions(audited.encoded.data, files),
            split,
            files.audit_settings(audited.kept),
            audited.transform,
            twins=audited.encoded.twins,
            probe_test=files.from_test if data.test and not len(split.learning) else None,
            omissions=[*files.omissions(split), *audited.omissions],
        )
        evidence = replace(evidence, other_words=audited.other_words)
        setup = audited.facts.setup | files.setup | audited.encoded.setup
        facts = replace(audited.facts, setup=setup, limits=limits.given, plots_rows=shows_rows)
        report = evaluate(evidence, facts, audited.measures)

        with staging(to.output) as folder:
            review = Review(files.places.iloc[split.test], answers_of(evidence))
            return save_result(folder, to, report, notes, review, model)


def as_given(model: str | None = None) -> RunFacts:
    """The facts of an audit of something that farm-hf did not change."""
    advice = Words("cli/advice.jinja").sentences(has_model=bool(model))
    setup = {"method": "as given", "model": model or "the file's columns"}
    return RunFacts("farm-hf audit", setup, advice=advice)


def require_attribute(data: DataOptions, has_other_question: bool = False) -> None:
    if not (data.protected or data.continuous or has_other_question):
        raise InputError(
            "Name the attribute with --protected COLUMN; for an eraser, --swap will also do, "
            "and --qrels alone measures a search."
        )


def _read_columns(data: DataOptions) -> Audited:
    require_attribute(data)
    files = read_files(data, needs_input=not data.prediction)
    # Without a model, texts only say which rows are copies of one another.
    rows = replace(files.data, inputs=files.vectors)
    return Audited(files, split_for_audit(files), Encoded(rows), as_given())


def _with_file_predictions(data: Data, files: DataFiles) -> Data:
    """`data` with the column of `--prediction`. With `--test`, only its rows' predictions count.

    Those for DATA may be for the model's training rows, and must not dilute the others.
    """
    options = files.options
    if options.prediction:
        data = replace(data, task=files.task_with(files.column(options.prediction)))
    if not (data.task and data.task.predictions):
        if options.baseline_prediction or options.threshold is not None:
            raise InputError("--baseline-prediction and --threshold need a --prediction column.")
    elif options.test:
        warn("The predictions are judged on the rows of --test alone.")
        data = replace(data, weights=data.weights * files.from_test)
    return data
