"""`farm-hf apply`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from .grouping import grouped
from .options import DATA, DESTINATION, ENCODER, column


@dataclass(frozen=True)
class ApplyOptions:
    data: str
    model: str
    output: Path
    text: str | list[str] | None = None
    vector: str | None = None
    split: str | None = None
    encoding: str | None = None
    trust_remote_code: bool = False
    device: str | None = None
    half_precision: bool = False
    overwrite: bool = False
    code_column: str | None = None


_APPLY = {
    **DATA,
    **ENCODER,
    **DESTINATION,
    "model": Option(metavar="DIR", help="What erase, constrain or train saved, or its Hub name."),
    "output": Option(
        metavar="PATH",
        help="Ends in .csv, .tsv, .xlsx, .jsonl, .json, .parquet, .arrow, .npy, .npz, .txt or "
        ".vec. For a folder of shards, a folder.",
    ),
    "code_column": column("For a codebook, a new column for the number of each row's code."),
}


@grouped()
def apply(options: Annotated[ApplyOptions, _APPLY]) -> None:
    """Run a saved eraser or classifier over a file or folder."""
    from .run.apply import apply as run

    if (rows := run(options)) is not None:
        echo(f"Wrote {rows:,} rows to {options.output}")
