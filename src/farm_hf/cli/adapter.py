"""`farm-hf adapter`."""

from typing import Any

from ..workflows.adapter_options import AdapterOptions
from . import options as o
from .console import show_report


@o.grouped(required=())
def adapter(
    options: AdapterOptions,
    output: o.Output,
    device: o.Device = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Make a LoRA adapter that weakens an association in a language model, and audit it."""
    from ..workflows.adapter import make_adapter

    report: Any = make_adapter(options, output, overwrite, device)
    show_report(report, output)
