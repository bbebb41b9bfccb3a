"""What a job was given and did not audit. Every report accounts for it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from ..errors import InputError, quoted

# The "record" is that of the rows which a model was fitted on, and "bits" are those inside bytes.
Missing = Literal[
    "groups", "labels", "predictions", "inputs", "files", "record", "intersections", "bits"
]
MISSING: tuple[Missing, ...] = get_args(Missing)


@dataclass(frozen=True)
class Omission:
    """Rows or files that are in no figure.

    Attributes:
        kind: What is missing, under the name by which `allow_missing` accepts it. Rows that the
            model was "fitted" on, and their copies, have to be left out, and fail no limit.
        what: A noun phrase for the report, such as "rows of test.csv without a text". It may name
            files and columns, and never quotes a row.
        rows: How many rows of the audit they would have been, or None if they were not read.
    """

    kind: Missing | Literal["fitted"]
    what: str
    rows: int | None = None


def read_allow_missing(given: str | Iterable[str] | None) -> frozenset[str]:
    """Validate the kinds of omission that the user accepts: a list, or names between commas."""
    entries = [given] if isinstance(given, str) else given or []
    names = {name.strip().lower() for entry in entries for name in str(entry).split(",")} - {""}
    if unknown := names - set(MISSING):
        raise InputError(
            f"allow_missing (--allow-missing) names {quoted(sorted(unknown))}; choose among "
            f"{quoted(MISSING)}."
        )
    return frozenset(names)
