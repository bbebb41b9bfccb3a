"""`farm-hf repair`."""

from dataclasses import fields
from typing import Annotated

from typer import Option

from .console import show_report
from .grouping import grouped
from .naming import with_prompt
from .options import (
    TERM_LIMITS,
    DataGroup,
    DestinationGroup,
    EncoderGroup,
    LimitsGroup,
    PromptGroup,
    SearchGroup,
    TermGroup,
)
from .requests import DataOptions, Limits

_TAKEN = {"data", "text", "label", "test", "split", "split_by", "seed", "encoding"}
_TAKEN |= {*TERM_LIMITS, "max_loss", "allow_missing"}
_OTHERS = [f.name for group in (DataOptions, Limits) for f in fields(group) if f.name not in _TAKEN]


@grouped(
    without=(*_OTHERS, "swap", "similarity", "half_precision", "quote_texts"),
    required=("text", "terms"),
)
def repair(
    rows: DataGroup,
    how: TermGroup,
    chat: PromptGroup,
    search: SearchGroup,
    running: EncoderGroup,
    limits: LimitsGroup,
    to: DestinationGroup,
    model: Annotated[
        str, Option(metavar="NAME", help="A classifier, an embedding model or a reranker.")
    ],
    steps: Annotated[int, Option(min=1, help="Updates, each on a few short texts.")] = 150,
    lora: Annotated[bool, Option("--lora", help="Also save the change as an adapter.")] = False,
) -> None:
    """Train a model to answer alike for all identity terms.

    It learns from half the texts, is audited on the others, and is saved with its report.
    """
    from .run.terms import repair as run

    model = with_prompt(model, chat, rows.encoding)
    show_report(run(rows, model, how, steps, lora, search, running, limits, to), to.output)
