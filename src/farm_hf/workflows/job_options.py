"""What the commands can be told about the user's job and its limits. Imports nothing heavy."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from .options import column


def _file(text: str) -> Any:
    return Option(metavar="FILE", help=text)


def _limit(text: str) -> Any:
    return Option(min=0, max=1, metavar="SHARE", help=f"Exit with 1 unless {text}")


@dataclass(frozen=True)
class SearchOptions:
    id: Annotated[str | None, column("The documents' ids, as --qrels has them.")] = None
    queries: Annotated[str | None, _file("Queries, as _id and text, to measure search by.")] = None
    qrels: Annotated[str | None, _file("Judgements, as query-id, corpus-id and score.")] = None
    swap: Annotated[
        str | None, Option(metavar="gender|FILE", help="Words to swap, to give each text a twin.")
    ] = None


@dataclass(frozen=True)
class Limits:
    max_leakage: Annotated[
        float | None, _limit("the worst probe's balanced accuracy is within this.")
    ] = None
    max_gap: Annotated[float | None, _limit("the TPR gap is within this.")] = None
    max_loss: Annotated[
        float | None,
        _limit("the share of usefulness lost is within this. Also the budget of auto."),
    ] = None
