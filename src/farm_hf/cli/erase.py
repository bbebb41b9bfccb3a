"""`farm-hf erase`."""

from typing import Annotated, Literal

from typer import Option

from ..errors import InputError
from .console import show_report
from .grouping import grouped
from .options import (
    AUDIT_ONLY,
    TERM_LIMITS,
    DataGroup,
    DestinationGroup,
    EncoderGroup,
    Keep,
    LimitsGroup,
    Model,
    SearchGroup,
)
from .requests import EraserOptions


@grouped(without=(*AUDIT_ONLY, *TERM_LIMITS))
def erase(
    rows: DataGroup,
    search: SearchGroup,
    running: EncoderGroup,
    limits: LimitsGroup,
    to: DestinationGroup,
    model: Model = None,
    keep: Keep = None,
    method: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="weave (the default), linear, codebook, twins (with --swap) or paper.",
        ),
    ] = None,
    strength: Annotated[
        str | None,
        Option(
            metavar="NUMBER|auto",
            help="From 0, a linear map, to 4. By default 1, or auto with --keep or --queries, "
            "which spends up to --max-loss.",
        ),
    ] = None,
    epochs: Annotated[int | None, Option(min=1, help="By default the method's own.")] = None,
    codes: Annotated[
        int | None, Option(help="How many vectors a codebook has at most; by default 32.")
    ] = None,
) -> None:
    """Fit an eraser that hides an attribute in vectors.

    It is fitted on half the rows, audited on the others, and saved with its report.
    """
    how = EraserOptions(keep, method, _strength(strength), epochs, codes)
    from .run.erase import erase as run

    show_report(run(rows, model, how, search, running, limits, to), to.output)


def _strength(typed: str | None) -> float | Literal["auto"] | None:
    if typed is None:
        return None
    try:
        return "auto" if typed == "auto" else float(typed)
    except ValueError:
        raise InputError(f"--strength is {typed!r}; pass a number such as 0.5, or auto.") from None
