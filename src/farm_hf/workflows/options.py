"""What a workflow can be told, as the command line takes it. Imports nothing heavy."""

import codecs
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Argument, BadParameter, Option


def column(text: str) -> Any:
    return Option(metavar="COLUMN", help=text, show_default=False)


def _codec(name: str | None) -> str | None:
    try:
        found = name and codecs.lookup(name).name
        "".encode(found or "ascii")
    except LookupError:
        raise BadParameter(f"{name!r} is no encoding. Try cp1251, shift_jis or gbk.") from None
    return "utf-8-sig" if found == "utf-8" else found


Data = Annotated[
    str,
    Argument(
        help="CSV, TSV, .xlsx, JSON, Parquet, .npy, .npz, word vectors, a datasets folder "
        "or a Hub name. Vectors may be up to 8,192 wide."
    ),
]
Text = Annotated[str | None, column("The text to encode.")]
Vector = Annotated[
    str | None, column("A column of vectors, or numeric columns as FIRST:LAST, A,B,C or 'dim_*'.")
]
Split = Annotated[str | None, Option(help="The split of a data set; by default train.")]
Encoding = Annotated[
    str | None,
    Option(
        metavar="NAME",
        callback=_codec,
        help="Of text files that are not UTF-8, UTF-16 or Windows-1252, such as cp1251 or gbk.",
    ),
]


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
    encoding: Encoding = None
