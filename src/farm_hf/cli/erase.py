"""`farm-hf erase`."""

from typing import Annotated

from typer import Option

from ..errors import InputError
from ..workflows.encoder_options import EncoderOptions
from ..workflows.job_options import Limits, SearchOptions
from ..workflows.options import DataOptions
from . import options as o
from .console import show_report


@o.grouped(without=o.PREDICTIONS, required=())
def erase(
    rows: DataOptions,
    search: SearchOptions,
    encoding: EncoderOptions,
    limits: Limits,
    output: o.Output,
    model: o.Model = None,
    keep: o.Keep = None,
    method: Annotated[
        str | None,
        Option(metavar="NAME", help="weave (the default), linear, twins (with --swap) or paper."),
    ] = None,
    strength: Annotated[
        str | None,
        Option(
            metavar="NUMBER|auto",
            help="From 0, a linear map, to 4. By default 1, or auto with --keep or --queries.",
        ),
    ] = None,
    epochs: Annotated[int | None, Option(min=1, help="By default the method's own.")] = None,
    device: o.Device = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Fit an eraser on half the rows, audit it on the others, and save both."""
    try:
        level = strength if strength in (None, "auto") else float(str(strength))
    except ValueError:
        raise InputError(
            f"--strength is {strength!r}; pass a number such as 0.5, or auto."
        ) from None
    from ..workflows.erase import erase as run

    settings = {"method": method, "strength": level, "epochs": epochs, "device": device}
    report = run(
        rows, model, output, overwrite, keep, search, encoding, max_loss=limits.max_loss, **settings
    )
    show_report(report, output, limits)
