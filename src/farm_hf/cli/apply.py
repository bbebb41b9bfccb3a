"""`farm-hf apply`."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from .options import DATA, ENCODER, Overwrite, Text, TrustRemoteCode, column


def apply(
    data: Annotated[str, DATA["data"]],
    model: Annotated[
        str, Option(metavar="DIR", help="What erase, constrain or train saved, or its Hub name.")
    ],
    output: Annotated[
        Path,
        Option(
            metavar="PATH",
            help="Ends in .csv, .tsv, .xlsx, .jsonl, .json, .parquet, .arrow, .npy, .npz, .txt or "
            ".vec. For a folder of shards, a folder.",
        ),
    ],
    text: Text = None,
    vector: Annotated[str | None, DATA["vector"]] = None,
    split: Annotated[str | None, DATA["split"]] = None,
    encoding: Annotated[str | None, DATA["encoding"]] = None,
    trust_remote_code: TrustRemoteCode = False,
    device: Annotated[str | None, ENCODER["device"]] = None,
    half_precision: Annotated[bool, ENCODER["half_precision"]] = False,
    overwrite: Overwrite = False,
    code_column: Annotated[
        str | None, column("For a codebook, a new column for the number of each row's code.")
    ] = None,
) -> None:
    """Run a saved eraser or classifier over a file or a folder of shards, of any size."""
    from .run.apply import apply as run

    rows = run(
        data,
        model,
        output,
        text,
        vector,
        split,
        overwrite,
        device,
        encoding,
        trust_remote_code,
        half_precision,
        code_column,
    )
    if rows is not None:
        echo(f"Wrote {rows:,} rows to {output}")
