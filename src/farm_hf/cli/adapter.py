"""`farm-hf adapter`."""

import textwrap

from typer import echo

from ..workflows.adapter_options import AdapterOptions
from . import options as o


@o.grouped(required=())
def adapter(
    options: AdapterOptions,
    output: o.Output,
    device: o.Device = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Make a LoRA adapter that weakens an association in a language model, and audit it."""
    from ..workflows.adapter import make_adapter

    for line in make_adapter(options, output, overwrite, device).verdict:
        echo("\n" + textwrap.fill(line, 100))
    echo(f"\nReport: {output / 'report.html'}")
