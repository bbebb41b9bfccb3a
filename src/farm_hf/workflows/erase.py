"""From a file to a saved eraser and its report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..auditing.audit import audit
from ..auditing.measures.probing import MAX_TRAIN_ROWS
from ..auditing.report.report import AuditReport
from ..auditing.results import StrengthChoice
from ..erasure.eraser import FaRMEraser
from ..erasure.job import read_kept
from ..erasure.methods import check_inputs, own_settings
from ..errors import InputError, noting, warn
from ..hub.cards import public_name
from ..hub.eraser import save_eraser
from ..io.encoding import Encoder
from ..saving import check_folder, staged_folder
from ..tasks import Task, read_task
from .collection import Collection
from .encoder_options import EncoderOptions
from .filing import save_report
from .inputs import Rows
from .job_options import SearchOptions
from .options import DataOptions

HELD_OUT = 0.5
# With a prompt for queries, one fitting text in this many is also fitted on as a query.
_AS_QUERY = 4


def erase(
    options: DataOptions,
    model: str | None,
    output: Path,
    overwrite: bool = False,
    keep: str | None = None,
    search: SearchOptions | None = None,
    encoding: EncoderOptions | None = None,
    **settings: Any,
) -> AuditReport:
    """Fit on half the rows and audit on the others. `settings` are those of `FaRMEraser`."""
    check_folder(output, overwrite)
    search, options = search or SearchOptions(), replace(options, label=options.label or keep)
    eraser = _new_eraser(options, keep, search, settings)
    with noting() as notes:
        rows = Rows(options, also=list(filter(None, (keep, search.id))))
        collection = Collection(rows, search, has_encoder=bool(model))
        fit, held = rows.split(HELD_OUT)
        if kept := keep and read_kept(rows.column(keep, slice(None)), options.regression):
            # One quantity is a quantity on both sides of the split.
            eraser.regression = kept.gaps == "means"
            rows.options = (
                replace(options, regression=eraser.regression) if keep == options.label else options
            )
        task = (
            read_task(rows.column(options.label, slice(None)), [], rows.options.regression)
            if options.label
            else None
        )
        if task:
            task.require_shared(*(part[task.complete[part]] for part in (fit, held)))

        x, encoder = collection.embed(model, eraser.device, encoding)
        _fit(eraser, rows, collection, encoder, fit, keep, bool(search.queries))
        head = eraser.head_
        head.config.encoder, head.config.pooling = model, encoder and encoder.pooling
        head.config.farm_data = rows.record(fit)
        head.config.fit |= {"columns": rows.vector_names or [], "keep": keep}

        setup = describe_eraser(eraser) | describe_data(options)
        erased, given = eraser.transform(x[held]), rows.audit_options(held)
        given["groups"] = given["groups"] or None
        given |= _predictions(task, x, eraser, fit, held) if task else {}
        report = audit(erased, original=x[held], setup=setup, **given)
        report.rows["fitting"], report.history = len(fit), eraser.history_
        report.choice = StrengthChoice(**eraser.choice_) if eraser.choice_ else None
        collection.measure(report, held, erased, eraser.transform, fit if report.choice else None)

        with staged_folder(output, overwrite) as folder:
            if encoder:
                eraser.with_encoder(encoder.sentence_transformer, report=report).save(str(folder))
            else:
                save_eraser(head, folder, report)
            save_report(report, notes, folder)
    return report


def _new_eraser(
    options: DataOptions, keep: str | None, search: SearchOptions, settings: dict[str, Any]
) -> FaRMEraser:
    """Defaults follow the job, and settings that cannot work fail before the long part."""
    settings = {name: value for name, value in settings.items() if value is not None}
    protected = options.protected or options.continuous
    if not (protected or search.swap):
        raise InputError(
            "Name the attribute with --protected COLUMN or, if there is no such column, pass "
            "--swap gender."
        )
    method = settings.setdefault(
        "method", "twins" if search.swap and not (keep and protected) else "weave"
    )
    if (keep or search.queries) and "strength" in own_settings(method):
        settings.setdefault("strength", "auto")
    eraser = FaRMEraser(random_state=options.seed, **settings)
    takes = eraser._method().takes
    given = {"sensitive_features": protected, "twins": search.swap}
    flags = {"sensitive_features": "--protected", "twins": "--swap", "keep": "--keep"}
    check_inputs(
        method, takes, [name for name in takes if given.get(name)] + ["keep"] * bool(keep), flags
    )
    return eraser


def _fit(
    eraser: FaRMEraser,
    rows: Rows,
    collection: Collection,
    encoder: Encoder | None,
    fit: np.ndarray,
    keep: str | None,
    for_search: bool,
) -> None:
    x = collection.x[fit]
    if eraser.strength == "auto" and (for_search or not keep):
        eraser.scoring = collection.scoring(fit)
    if "twins" in eraser._method().takes:
        assert collection.twins is not None
        eraser.fit(x, twins=collection.twins[fit])
        return
    if encoder and rows.texts and encoder.prompts["query"] != encoder.prompts["document"]:
        spared = getattr(eraser.scoring, "left_out", [])
        asked = np.delete(fit, spared)[::_AS_QUERY]
        x, fit = (
            np.vstack([x, encoder.encode_queries([rows.texts[i] for i in asked])]),
            np.r_[fit, asked],
        )
    eraser.continuous = [a.name for a in rows.attributes if a.values is not None] or False
    eraser.fit(x, sensitive_features=rows.attributes_of(fit), keep=rows.column(keep, fit))


def _predictions(
    task: Task, x: np.ndarray, eraser: FaRMEraser, fit: np.ndarray, held: np.ndarray
) -> dict[str, Any]:
    """The user's own job: a model learns from the fitting rows, and answers for the others."""
    train = np.random.default_rng(0).permutation(fit[task.complete[fit]])[:MAX_TRAIN_ROWS]
    if not len(train):
        return {}
    both, task = np.r_[train, held], task.take(np.r_[train, held])
    split = np.arange(len(train)), np.arange(len(train), len(both))
    sides = {"predictions": eraser.transform(x[both]), "original_predictions": x[both]}
    warn("The task's figures come from a linear model that learned from the fitting rows.")
    return {name: task.named(task.predict(view, *split)) for name, view in sides.items()}


def describe_eraser(eraser: FaRMEraser) -> dict[str, Any]:
    encoder, fit = eraser.head_.config.encoder, eraser.head_.config.fit
    facts = dict(fit.get("facts", {}))
    keep = facts.pop("label kept", None) and (fit.get("keep") or True)
    found = {"method": eraser.method, "strength": eraser.strength_, "keep": keep, **facts}
    found = {name: value for name, value in found.items() if value is not None}
    return found | {"model": public_name(encoder) if encoder else "the file's vectors"}


def describe_data(options: DataOptions) -> dict[str, Any]:
    return {"data": Path(options.data).name} | ({"label": options.label} if options.label else {})
