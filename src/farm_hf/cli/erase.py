"""`farm-hf erase`."""

from typing import Annotated

from typer import Option

from ..workflows.options import DataOptions
from . import options as o
from .console import show_report


@o.grouped(without=o.PREDICTIONS)
def erase(
    rows: DataOptions,
    output: o.Output,
    model: o.Model = None,
    method: Annotated[
        str, Option(metavar="NAME", help="weave, linear, or paper as published.")
    ] = "weave",
    strength: Annotated[
        float, Option(help="From 0, a linear map, to 4: more erasure, less meaning.")
    ] = 1.0,
    epochs: Annotated[int | None, Option(min=1, help="By default the method's own.")] = None,
    device: o.Device = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Fit an eraser on half the rows, audit it on the others, and save both."""
    from ..workflows.erase import erase as run

    settings = {"method": method, "strength": strength, "epochs": epochs, "device": device}
    show_report(run(rows, model, output, overwrite, **settings), output)
