"""`farm-hf audit`."""

from typing import Annotated

from typer import Option

from .console import show_report
from .grouping import grouped
from .options import DataGroup, DestinationGroup, EncoderGroup, LimitsGroup, SearchGroup, TermGroup


@grouped()
def audit(
    rows: DataGroup,
    search: SearchGroup,
    how: TermGroup,
    running: EncoderGroup,
    limits: LimitsGroup,
    to: DestinationGroup,
    model: Annotated[
        str | None,
        Option(metavar="NAME", help="An encoder, an eraser, a classifier or a reranker."),
    ] = None,
) -> None:
    """Measure leakage, gaps, search or the effect of terms.

    It takes vectors, predictions or a model, and changes none of them.
    """
    if how.terms or how.templates:
        from .run.terms import audit_file_terms

        return show_report(
            audit_file_terms(rows, model, how, search, running, limits, to), to.output
        )
    from .run.audit import audit_file

    show_report(audit_file(rows, model, search, running, limits, to), to.output)
