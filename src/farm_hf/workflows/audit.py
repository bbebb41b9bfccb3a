"""From a file to a report, with no fitting."""

from pathlib import Path
from typing import Any

import numpy as np

from ..auditing.audit import audit
from ..auditing.report.report import AuditReport
from ..errors import noting
from ..hub.cards import public_name
from ..io.encoding import warn_of_cuts
from ..saving import check_folder, staged_folder
from .erase import describe_eraser
from .inputs import Rows, save_report
from .options import DataOptions
from .saved import Classifier, encoder_of, is_classifier, is_eraser, load_eraser


def audit_file(
    options: DataOptions,
    model: str | None,
    output: Path,
    overwrite: bool = False,
    device: str | None = None,
) -> AuditReport:
    """Audit vectors, predictions or a model. The rows of `--test` are the probes' test rows."""
    check_folder(output, overwrite, for_model=False)
    with noting() as notes:
        rows = Rows(options, needs_input=bool(model or not options.prediction))
        usable, given = _measured(rows, model, device)
        kept = np.sort(np.concatenate(rows.split(0))) if options.test else np.arange(len(usable))
        kept = kept[usable[kept]]
        setup = given.pop("setup") | {"data": Path(options.data).name}
        columns = {
            "predictions": options.prediction,
            "original_predictions": options.baseline_prediction,
        }
        given |= {
            name: rows.column(column, slice(None)) for name, column in columns.items() if column
        }
        given = {"X": None} | {name: values[kept] for name, values in given.items()}
        report = audit(
            **given,
            test_mask=rows.from_test[kept] if options.test else None,
            setup=setup,
            **rows.audit_options(kept),
        )
        with staged_folder(output, overwrite) as folder:
            save_report(report, notes, folder)
    return report


def _measured(
    rows: Rows, model: str | None, device: str | None
) -> tuple[np.ndarray, dict[str, Any]]:
    """Which rows may be audited, and the arguments of `audit` that the model gives for all rows."""
    setup = {"method": "as given", "model": public_name(model) if model else "the file's columns"}
    if model and is_eraser(model):
        eraser = load_eraser(model, device)
        x = rows.encode(encoder_of(eraser, model)) if rows.vectors is None else rows.vectors
        given = {"X": eraser.transform(x), "original": x, "setup": describe_eraser(eraser)}
        return rows.unseen_by(eraser.head_.config), given
    if model and rows.texts is not None and is_classifier(model):
        classifier = Classifier(model, device)
        predictions, x = classifier.run(rows.texts)
        warn_of_cuts(classifier.truncated, classifier.limit)
        given = {"X": x, "predictions": predictions, "setup": setup}
        return rows.unseen_by(classifier.model.config), given
    given = (
        {} if rows.texts is None and rows.vectors is None else {"X": rows.embed(model, device)[0]}
    )
    return np.ones(len(rows.frame), dtype=bool), given | {"setup": setup}
