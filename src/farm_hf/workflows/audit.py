"""From a file to a report, with no fitting."""

from pathlib import Path
from typing import Any

import numpy as np

from ..auditing.audit import audit
from ..auditing.report.report import AuditReport
from ..errors import InputError, noting
from ..hub.cards import public_name
from ..io.encoding import warn_of_cuts
from ..saving import check_folder, staged_folder
from .collection import Collection
from .encoder_options import EncoderOptions
from .erase import describe_data, describe_eraser
from .filing import save_report
from .inputs import Rows
from .job_options import SearchOptions
from .options import DataOptions
from .saved import Classifier, encoder_of, is_classifier, is_eraser, load_eraser


def audit_file(
    options: DataOptions,
    model: str | None,
    output: Path,
    overwrite: bool = False,
    device: str | None = None,
    search: SearchOptions | None = None,
    encoding: EncoderOptions | None = None,
    **scores: Any,
) -> AuditReport:
    """Audit vectors, predictions or a model. The rows of `--test` are the probes' test rows.

    `scores` are `threshold` and `positive`, as `audit` takes them.
    """
    check_folder(output, overwrite, for_model=False)
    search, encoding = search or SearchOptions(), encoding or EncoderOptions()
    eraser = load_eraser(model, device) if model and is_eraser(model) else None
    if not (options.protected or options.continuous or (eraser and search.swap)):
        raise InputError(
            "Name the attribute with --protected COLUMN; for an eraser, --swap will also do."
        )
    with noting() as notes:
        rows = Rows(
            options,
            bool(model or search.queries or not options.prediction),
            list(filter(None, [search.id])),
        )
        encodes = bool(model) and (eraser is None or bool(eraser.head_.config.encoder))
        collection, usable = Collection(rows, search, encodes), np.ones(len(rows.frame), dtype=bool)
        setup = {
            "method": "as given",
            "model": public_name(model) if model else "the file's columns",
        }
        given: dict[str, Any] = {}
        needs_encoder = encodes and (rows.texts is not None or search.queries)
        if model and eraser:
            encoder = (
                encoder_of(eraser, model, encoding)
                if needs_encoder or rows.vectors is None
                else None
            )
            x = (
                rows.encode(encoder)
                if encoder and rows.vectors is None
                else rows.vectors_for(eraser)
            )
            given, setup = {"X": eraser.transform(x), "original": x}, describe_eraser(eraser)
            usable = rows.unseen_by(eraser.head_.config)
            collection.encode(x, encoder)
        elif model and rows.texts is not None and is_classifier(model):
            if search.queries or search.swap:
                raise InputError(
                    f"{model} is a classifier; --queries and --swap measure an encoder or an "
                    "eraser."
                )
            classifier = Classifier(model, device, encoding.trust_remote_code)
            given["predictions"], given["X"] = classifier.run(rows.texts)
            warn_of_cuts(classifier.truncated, classifier.limit)
            usable = rows.unseen_by(classifier.model.config)
        elif rows.texts is not None or rows.vectors is not None:
            given["X"] = collection.embed(model, device, encoding)[0]

        kept = np.sort(np.concatenate(rows.split(0))) if options.test else np.arange(len(usable))
        kept = kept[usable[kept]]
        columns = {
            "predictions": options.prediction,
            "original_predictions": options.baseline_prediction,
        }
        given |= {
            name: rows.column(column, slice(None)) for name, column in columns.items() if column
        }
        given = (
            {"X": None}
            | {name: values[kept] for name, values in given.items()}
            | rows.audit_options(kept)
        )
        given["groups"] = given["groups"] or None
        report = audit(
            **given,
            test_mask=rows.from_test[kept] if options.test else None,
            setup=setup | describe_data(options),
            **scores,
        )
        if eraser or search.queries or search.swap:
            fitted_on = np.flatnonzero(~usable) if eraser and eraser.choice_ else None
            collection.measure(
                report, kept, given["X"], eraser.transform if eraser else None, fitted_on
            )
        with staged_folder(output, overwrite) as folder:
            save_report(report, notes, folder, model)
    return report
