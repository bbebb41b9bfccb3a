"""From a file to a saved eraser and its report."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...auditing.evaluate import Measure, evaluate
from ...auditing.evidence import Evidence
from ...auditing.held_out import Transform, held_out_evidence
from ...erasure.card import save_eraser
from ...erasure.compare import TEST_SHARE
from ...erasure.eraser import FaRMEraser
from ...erasure.methods import check_inputs, check_settings, has_strength, method_class
from ...erasure.reporting import eraser_facts, eraser_measures
from ...erasure.splits import SplitRows, fit_on_split
from ...errors import InputError, noting
from ...report.report import AuditReport
from ...saving import staging
from ..files.encoding import Encoded, encode, load_encoder, read_twins
from ..files.filing import Review, answers_of, check_output, save_result
from ..files.reading import DataFiles, read_files
from ..files.searching import Index, index_of, read_search
from ..files.splitting import split_files
from ..requests import (
    DataOptions,
    Destination,
    EncoderOptions,
    EraserOptions,
    Limits,
    SearchOptions,
)

_FLAGS = {"sensitive_features": "--protected", "twins": "--swap", "keep": "--keep"}


@dataclass(frozen=True)
class Prepared:
    """A command's rows, encoded and split, ready to fit erasers on and to audit them."""

    files: DataFiles
    encoded: Encoded
    rows: SplitRows
    index: Index

    def evidence(self, transform: Transform) -> Evidence:
        rows = self.rows
        return held_out_evidence(
            rows.data,
            rows.split,
            self.files.audit_settings(kept=rows.kept is not None),
            transform,
            twins=rows.twins,
            omissions=[*self.files.omissions(rows.split), *self.index.omissions],
        )

    def measures(self, transform: Transform, after_choice: bool = False) -> list[Measure]:
        return self.index.measures(self.rows.split, transform, after_choice)


def prepare(
    data: DataOptions,
    model: str | None,
    keep: str | None,
    search: SearchOptions,
    encoding: EncoderOptions,
) -> Prepared:
    """Read, split and encode. Mistakes in the files fail before the encoder runs."""
    files = read_files(data, keep=keep, also=[search.id]).seen_by(model)
    twins = read_twins(files, search.swap)
    search_files = read_search(files, search, has_encoder=bool(model))
    split = split_files(files, TEST_SHARE)
    encoder = load_encoder(model, encoding, files, has_queries=bool(search.queries))
    encoded = encode(files, encoder, twins)
    index = index_of(search_files, encoded, data.seed, kept=bool(keep))
    rows = SplitRows(
        encoded.data,
        split,
        files.kept,
        encoded.twins,
        encoded.is_half,
        validations=index.validations,
        as_queries=_as_queries(encoded),
    )
    return Prepared(files, encoded, rows, index)


def _as_queries(encoded: Encoded) -> Callable[[np.ndarray], np.ndarray] | None:
    texts, encoder = encoded.texts, encoded.encoder
    if texts is None or encoder is None or encoder.prompts["query"] == encoder.prompts["document"]:
        return None
    return lambda rows: encoder(texts[rows], "query").vectors


def erase(
    data: DataOptions,
    model: str | None,
    how: EraserOptions,
    search: SearchOptions,
    encoding: EncoderOptions,
    limits: Limits,
    to: Destination,
) -> AuditReport:
    """Fit on half the rows and audit on the others."""
    check_output(to)
    data = replace(data, label=data.label or how.keep)
    unfitted = _new_eraser(data, how, search, encoding, limits)
    with noting() as notes:
        job = prepare(data, model, how.keep, search, encoding)
        files, encoded, split = job.files, job.encoded, job.rows.split
        eraser = fit_on_split(unfitted, job.rows)
        _record_origin(eraser, job, model, how.keep)

        facts = eraser_facts(eraser, split, bool(data.label), data.label)
        setup = facts.setup | files.setup | encoded.setup | job.index.setup
        evidence = job.evidence(eraser.transform)
        measures = job.measures(eraser.transform, bool(eraser.choice_)) + eraser_measures(eraser)
        report = evaluate(evidence, replace(facts, setup=setup, limits=limits.given), measures)

        with staging(to.output) as folder:
            _save_model(eraser, encoded, report, folder)
            review = Review.of(files, split, answers_of(evidence))
            return save_result(folder, to, report, notes, review)


def _new_eraser(
    data: DataOptions,
    how: EraserOptions,
    search: SearchOptions,
    encoding: EncoderOptions,
    limits: Limits,
) -> FaRMEraser:
    """Choose defaults that suit the job, and refuse settings that cannot work."""
    has_groups = bool(data.protected or data.continuous)
    if not (has_groups or search.swap):
        raise InputError(
            "Name the attribute with --protected COLUMN or, if there is no such column, pass "
            "--swap gender."
        )
    by_twins = search.swap and not (how.keep and has_groups)
    usual = "codebook" if how.codes is not None else "twins" if by_twins else "weave"
    method, strength = how.method or usual, how.strength
    if strength is None and (how.keep or search.queries) and has_strength(method):
        strength = "auto"
    chosen: dict[str, Any] = {
        "strength": strength,
        "epochs": how.epochs,
        "codes": how.codes,
        "max_loss": limits.max_loss,
    }
    settings = {name: value for name, value in chosen.items() if value is not None}
    check_settings(settings)
    available = {"sensitive_features": has_groups, "twins": search.swap}
    given = [name for name in method_class(method).takes if available.get(name)]
    check_inputs(method, given + (["keep"] if how.keep else []), _FLAGS)
    return FaRMEraser(method, random_state=data.seed, device=encoding.device, **settings)


def _record_origin(eraser: FaRMEraser, job: Prepared, model: str | None, keep: str | None) -> None:
    """Note in the eraser's config where its fitting vectors came from."""
    config, encoded = eraser.head_.config, job.encoded
    config.encoder = model
    config.pooling = encoded.encoder.pooling if encoded.encoder and job.files.texts else None
    config.fit |= {"columns": job.files.vector_names or [], "keep": keep}


def _save_model(eraser: FaRMEraser, encoded: Encoded, report: AuditReport, folder: Path) -> None:
    if encoded.encoder and encoded.texts is not None:
        eraser.with_encoder(encoded.encoder.model, report=report).save(str(folder))
    else:
        save_eraser(eraser.head_, folder, report)
