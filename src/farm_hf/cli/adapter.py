"""`farm-hf adapter`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .console import show_report
from .grouping import grouped
from .options import DATA, ENCODER, DestinationGroup, column, file


@dataclass(frozen=True)
class AdapterOptions:
    data: str
    model: str
    text: str | list[str] | None = None
    swap: str | None = None
    twin: str | None = None
    protected: list[str] | None = None
    test: str | None = None
    prompts: Path | None = None
    words: list[str] | None = None
    rank: int | None = None
    target_modules: list[str] | None = None
    max_texts: int = 256
    max_length: int = 128
    batch_size: int = 8
    split: str | None = None
    encoding: str | None = None
    trust_remote_code: bool = False
    seed: int = 0
    device: str | None = None


_ADAPTER = {
    "data": Argument(help="A table of texts, or a .txt file with one on each line."),
    "model": Option(metavar="NAME", help="A language model, on the Hub or in a folder."),
    "text": Annotated[list[str] | None, column("The texts, if DATA is a table. Repeatable.")],
    "swap": Option(metavar="gender|FILE", help="Word pairs that make each text's twin."),
    "twin": column("Twins that you wrote, in place of --swap."),
    "protected": column("Fit on this attribute's groups, not on twins. Repeatable."),
    "test": file("Held-out texts, in place of a random half."),
    "prompts": file("One on each line, such as: The nurse said that"),
    "words": Option(metavar="A,B", help="Report their odds after each prompt. By default she,he."),
    "rank": Option(min=1, help="Directions to remove in each layer."),
    "target_modules": Option(
        metavar="NAME", help="A layer's name, as in PEFT, or all-linear. Repeatable."
    ),
    "max_texts": Option(min=1, help="The most to fit on, and to test on."),
    "max_length": Option(min=2, help="Texts are cut to this many tokens."),
    "batch_size": Option(min=1, help="Texts in a forward pass."),
    "split": DATA["split"],
    "encoding": DATA["encoding"],
    "trust_remote_code": ENCODER["trust_remote_code"],
    "seed": Option(min=0, help="Decides the split."),
    "device": ENCODER["device"],
}


@grouped()
def adapter(options: Annotated[AdapterOptions, _ADAPTER], to: DestinationGroup) -> None:
    """Make a LoRA that weakens a language model's association."""
    from .run.adapter import make_adapter

    show_report(make_adapter(options, to), to.output)
