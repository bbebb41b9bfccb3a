"""What a workflow can be told, as the command line takes it. Imports nothing heavy."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Argument, Option


def column(text: str) -> Any:
    return Option(metavar="COLUMN", help=text, show_default=False)


Data = Annotated[
    str,
    Argument(
        help="CSV, TSV, .xlsx, JSON Lines, Parquet, .npy, .npz, word vectors, a datasets folder "
        "or a Hub name. Vectors may be up to 8,192 wide."
    ),
]
Text = Annotated[str | None, column("The text to encode.")]
Vector = Annotated[
    str | None, column("A column of vectors, or a run of numeric columns as FIRST:LAST or 'dim_*'.")
]
Split = Annotated[str | None, Option(help="The split of a data set; by default train.")]


@dataclass(frozen=True)
class DataOptions:
    data: Data
    protected: Annotated[
        list[str] | None, column("A protected attribute of up to 100 groups. Repeatable.")
    ] = None
    text: Text = None
    vector: Vector = None
    label: Annotated[str | None, column("A task's labels.")] = None
    prediction: Annotated[str | None, column("A model's predictions.")] = None
    baseline_prediction: Annotated[str | None, column("Predictions to compare with.")] = None
    continuous: Annotated[list[str] | None, column("A protected quantity, such as age.")] = None
    unknown: Annotated[
        list[str] | None,
        Option(metavar="VALUE", help="A value that means unknown, such as NA. Empty cells do."),
    ] = None
    regression: Annotated[bool, Option("--regression", help="The label is a quantity.")] = False
    test: Annotated[
        str | None, Option(metavar="FILE", help="Held-out rows, in place of a random split.")
    ] = None
    split: Split = None
    split_by: Annotated[str | None, column("Keep equal values, such as an author, together.")] = (
        None
    )
    join: Annotated[
        str | None, Option(metavar="FILE", help="More columns, matched by 'word' or by position.")
    ] = None
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="Decides the split and the fit.")] = 0
