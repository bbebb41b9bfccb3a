"""From a file to a saved eraser and its report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ...auditing.evaluate import evaluate
from ...data.splits import Split
from ...erasure.card import save_eraser
from ...erasure.encoded import Encoded, encode, load_encoder
from ...erasure.eraser import FaRMEraser, FitContext
from ...erasure.held_out import HeldOut
from ...erasure.methods import check_inputs, own_settings
from ...erasure.on_split import eraser_facts, fit_eraser
from ...errors import InputError, noting
from ...report.report import AuditReport
from ...saving import check_folder, staged_folder
from ..files.filing import answers_of, file_held_out, file_report
from ..files.reading import DataFiles, read_files
from ..files.searching import read_search
from ..files.splitting import record_of, split_files
from ..requests import (
    DataOptions,
    Destination,
    EncoderOptions,
    EraserOptions,
    Limits,
    SearchOptions,
)

TEST_SHARE = 0.5
_FLAGS = {"sensitive_features": "--protected", "twins": "--swap", "keep": "--keep"}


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
    check_folder(to.output, to.overwrite)
    data = replace(data, label=data.label or how.keep)
    unfitted = _new_eraser(data, how, search, encoding, limits)
    with noting() as notes:
        files = read_files(data, keep=how.keep, also=[search.id])
        search_files = read_search(files, search, has_encoder=bool(model))
        split = split_files(files, TEST_SHARE)
        encoded = encode(files, search_files, load_encoder(model, encoding, files, search_files))
        origin = _origin(files, split, encoded, model, how.keep)
        eraser = fit_eraser(unfitted, encoded, split, files.kept, data.seed, origin)

        facts = eraser_facts(eraser, data.label, split)
        facts = replace(facts, setup=facts.setup | files.setup | encoded.setup, limits=limits.given)
        settings = files.audit_settings(kept=facts.subject.kept)
        evidence = HeldOut(encoded, split, settings, bool(facts.choice)).evidence(eraser.transform)
        report = evaluate(evidence, facts)

        with staged_folder(to.output, to.overwrite) as folder:
            _save_model(eraser, encoded, report, folder)
            file_held_out(files.places.iloc[split.test], answers_of(evidence), folder)
            return file_report(report, notes, folder)


def _new_eraser(
    data: DataOptions,
    how: EraserOptions,
    search: SearchOptions,
    encoding: EncoderOptions,
    limits: Limits,
) -> FaRMEraser:
    """Defaults follow the job, and settings that cannot work fail before the long part."""
    has_groups = bool(data.protected or data.continuous)
    if not (has_groups or search.swap):
        raise InputError(
            "Name the attribute with --protected COLUMN or, if there is no such column, pass "
            "--swap gender."
        )
    by_twins = search.swap and not (how.keep and has_groups)
    usual = "codebook" if how.codes is not None else "twins" if by_twins else "weave"
    method, strength = how.method or usual, how.strength
    if strength is None and (how.keep or search.queries) and "strength" in own_settings(method):
        strength = "auto"
    chosen: dict[str, Any] = {
        "strength": strength,
        "epochs": how.epochs,
        "codes": how.codes,
        "max_loss": limits.max_loss,
    }
    settings = {name: value for name, value in chosen.items() if value is not None}
    eraser = FaRMEraser(method, random_state=data.seed, device=encoding.device, **settings)
    takes = eraser._method().takes
    available = {"sensitive_features": has_groups, "twins": search.swap}
    given = [name for name in takes if available.get(name)] + (["keep"] if how.keep else [])
    check_inputs(method, takes, given, _FLAGS)
    return eraser


def _origin(
    files: DataFiles, split: Split, encoded: Encoded, model: str | None, keep: str | None
) -> FitContext:
    """What the saved eraser says of the vectors that it was fitted on."""
    pooling = encoded.encoder.pooling if encoded.encoder else None
    return FitContext(
        config={"encoder": model, "pooling": pooling, "farm_data": record_of(files, split)},
        fit={"columns": files.vector_names or [], "keep": keep},
    )


def _save_model(eraser: FaRMEraser, encoded: Encoded, report: AuditReport, folder: Path) -> None:
    if encoded.encoder:
        eraser.with_encoder(encoded.encoder.model, report=report).save(str(folder))
    else:
        save_eraser(eraser.head_, folder, report)
