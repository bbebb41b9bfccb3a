"""`farm-hf apply`."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from ..workflows.encoder_options import TrustRemoteCode
from ..workflows.options import Data, Encoding, Split, Text, Vector
from . import options as o


def apply(
    data: Data,
    model: Annotated[
        str, Option(metavar="DIR", help="What erase or train saved, or its Hub name.")
    ],
    output: Annotated[
        Path,
        Option(
            metavar="PATH",
            help="Ends in .csv, .tsv, .xlsx, .jsonl, .parquet, .npy, .npz, .txt or .vec. "
            "For a folder of shards, a folder.",
        ),
    ],
    text: Text = None,
    vector: Vector = None,
    split: Split = None,
    encoding: Encoding = None,
    trust_remote_code: TrustRemoteCode = False,
    device: o.Device = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Run a saved eraser or classifier over a file or a folder of shards, of any size."""
    from ..workflows.apply import apply as run

    rows = run(
        data, model, output, text, vector, split, overwrite, device, encoding, trust_remote_code
    )
    if rows is not None:
        echo(f"Wrote {rows:,} rows to {output}")
