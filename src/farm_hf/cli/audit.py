"""`farm-hf audit`."""

from typing import Annotated

from typer import Option

from ..errors import InputError
from .console import show_report
from .grouping import grouped
from .naming import imported, with_prompt
from .options import (
    DataGroup,
    DestinationGroup,
    EncoderGroup,
    LimitsGroup,
    PromptGroup,
    SearchGroup,
    TermGroup,
)
from .requests import TermOptions


@grouped()
def audit(
    rows: DataGroup,
    chat: PromptGroup,
    search: SearchGroup,
    how: TermGroup,
    running: EncoderGroup,
    limits: LimitsGroup,
    to: DestinationGroup,
    model: Annotated[
        str | None,
        Option(metavar="NAME", help="An encoder, an eraser, a classifier or a reranker."),
    ] = None,
    function: Annotated[
        str | None,
        Option(
            metavar="MODULE:NAME",
            help="For --terms, in place of --model: gives labels or scores for a list of texts.",
        ),
    ] = None,
) -> None:
    """Measure leakage, gaps, search or the effect of terms.

    It takes vectors, predictions or a model, and changes none of them.
    """
    if function:
        if model or chat.prompt or how.kind or not how.terms:
            raise InputError(
                "--function goes with --terms, and without --model, --prompt or --kind."
            )
        from .run.terms import audit_function

        called = imported(function, "my_model:classify")
        report = audit_function(rows, called, function, chat.answers, how, search, limits, to)
    elif how != TermOptions():
        from .run.terms import audit_file_terms

        model = with_prompt(model, chat, rows.encoding)
        report = audit_file_terms(rows, model, how, search, running, limits, to)
    else:
        from .run.audit import audit_file

        model = with_prompt(model, chat, rows.encoding)
        report = audit_file(rows, model, search, running, limits, to)
    show_report(report, to.output)
