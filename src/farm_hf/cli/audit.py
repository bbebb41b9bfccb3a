"""`farm-hf audit`."""

from typing import Annotated

from typer import Option

from ..workflows.encoder_options import EncoderOptions
from ..workflows.job_options import Limits, SearchOptions
from ..workflows.options import DataOptions
from . import options as o
from .console import show_report


@o.grouped(required=())
def audit(
    rows: DataOptions,
    search: SearchOptions,
    encoding: EncoderOptions,
    limits: Limits,
    output: o.Output,
    model: Annotated[
        str | None, Option(metavar="NAME", help="An encoder, or a saved eraser or classifier.")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="A --prediction of this or more is the positive class.")
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="That class, if not 1, true or yes.")
    ] = None,
    device: o.Device = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Measure what vectors, predictions or a model give away."""
    from ..workflows.audit import audit_file

    report = audit_file(
        rows,
        model,
        output,
        overwrite,
        device,
        search,
        encoding,
        threshold=threshold,
        positive=positive,
    )
    show_report(report, output, limits)
