"""What `farm-hf adapter` can be told. Imports nothing heavy."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .encoder_options import TrustRemoteCode
from .options import Encoding, Split, column


@dataclass(frozen=True)
class AdapterOptions:
    data: Annotated[str, Argument(help="A table of texts, or a .txt file with one on each line.")]
    model: Annotated[
        str, Option(metavar="NAME", help="A language model, on the Hub or in a folder.")
    ]
    text: Annotated[str | None, column("The texts, if DATA is a table.")] = None
    swap: Annotated[
        str | None, Option(metavar="gender|FILE", help="Word pairs that make each text's twin.")
    ] = None
    twin: Annotated[str | None, column("Twins that you wrote, in place of --swap.")] = None
    protected: Annotated[
        list[str] | None, column("Fit on this attribute's groups, not on twins. Repeatable.")
    ] = None
    test: Annotated[
        str | None, Option(metavar="FILE", help="Held-out texts, in place of a random half.")
    ] = None
    prompts: Annotated[
        Path | None,
        Option(metavar="FILE", help="One on each line, such as: The nurse said that"),
    ] = None
    words: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Report their odds after each prompt. By default she,he."),
    ] = None
    rank: Annotated[int | None, Option(min=1, help="Directions to remove in each layer.")] = None
    target_modules: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A layer's name, as in PEFT, or all-linear. Repeatable."),
    ] = None
    max_texts: Annotated[int, Option(min=1, help="The most to fit on, and to test on.")] = 256
    max_length: Annotated[int, Option(min=2, help="Texts are cut to this many tokens.")] = 128
    batch_size: Annotated[int, Option(min=1, help="Texts in a forward pass.")] = 8
    split: Split = None
    encoding: Encoding = None
    trust_remote_code: TrustRemoteCode = False
    seed: Annotated[int, Option(min=0, help="Decides the split.")] = 0
