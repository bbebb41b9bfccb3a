"""`farm-hf audit`."""

from typing import Annotated

from typer import Option

from ..workflows.options import DataOptions
from . import options as o
from .console import show_report


@o.grouped()
def audit(
    rows: DataOptions,
    output: o.Output,
    model: Annotated[
        str | None, Option(metavar="NAME", help="An encoder, or a saved eraser or classifier.")
    ] = None,
    device: o.Device = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Measure what vectors, predictions or a model give away."""
    from ..workflows.audit import audit_file

    show_report(audit_file(rows, model, output, overwrite, device), output)
