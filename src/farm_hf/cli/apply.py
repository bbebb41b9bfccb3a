"""`farm-hf apply`."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from ..workflows.options import Data, Split, Text, Vector
from . import options as o


def apply(
    data: Data,
    model: Annotated[
        str, Option(metavar="DIR", help="What erase or train saved, or its Hub name.")
    ],
    output: Annotated[
        Path,
        Option(
            metavar="FILE",
            help="Ends in .csv, .tsv, .xlsx, .jsonl, .parquet, .npy, .npz, .txt or .vec.",
        ),
    ],
    text: Text = None,
    vector: Vector = None,
    split: Split = None,
    device: o.Device = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Run a saved eraser or classifier over a file of any size."""
    from ..workflows.apply import apply as run

    echo(
        f"Wrote {run(data, model, output, text, vector, split, overwrite, device):,} rows to "
        f"{output}"
    )
