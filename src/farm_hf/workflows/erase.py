"""From a file to a saved eraser and its report."""

from pathlib import Path
from typing import Any

from ..auditing.audit import audit
from ..auditing.report.report import AuditReport
from ..erasure.eraser import FaRMEraser, eraser_card
from ..erasure.methods import own_settings
from ..errors import noting
from ..hub.cards import public_name
from ..hub.export import save_with_encoder
from ..saving import check_folder, staged_folder
from ..tasks import read_task
from .inputs import Rows, save_report
from .options import DataOptions

HELD_OUT = 0.5


def erase(
    options: DataOptions, model: str | None, output: Path, overwrite: bool = False, **settings: Any
) -> AuditReport:
    """Fit on half the rows and audit on the others. `settings` are those of `FaRMEraser`."""
    check_folder(output, overwrite)
    eraser = FaRMEraser(random_state=options.seed, **settings)
    eraser._method()  # fail before the long part
    with noting() as notes:
        rows = Rows(options)
        fit, held = rows.split(HELD_OUT)
        if options.label:
            read_task(rows.column(options.label, held), [], options.regression)
        x, encoder = rows.embed(model, eraser.device)
        eraser.set_params(
            continuous=[a.name for a in rows.attributes if a.values is not None] or False
        )
        eraser.fit(x[fit], sensitive_features=rows.attributes_of(fit))
        head = eraser.head_
        head.config.encoder, head.config.pooling = model, encoder and encoder.pooling
        head.config.farm_data = rows.record(fit)

        setup = describe_eraser(eraser) | {"data": Path(options.data).name}
        report = audit(
            eraser.transform(x[held]), original=x[held], setup=setup, **rows.audit_options(held)
        )
        report.rows["fitting"], report.history = len(fit), eraser.history_

        head.model_card = eraser_card(head, report, "encoder" if encoder else "head")
        with staged_folder(output, overwrite) as folder:
            if encoder:
                save_with_encoder(head, encoder.sentence_transformer, folder)
            else:
                head.save_pretrained(folder)
            save_report(report, notes, folder)
    return report


def describe_eraser(eraser: FaRMEraser) -> dict[str, Any]:
    encoder = eraser.head_.config.encoder
    strength = {"strength": eraser.strength} if "strength" in own_settings(eraser.method) else {}
    return {
        "method": eraser.method,
        **strength,
        "model": public_name(encoder) if encoder else "the file's vectors",
    }
