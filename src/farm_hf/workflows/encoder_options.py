"""How to run an encoder, as the command line takes it. Imports nothing heavy."""

from dataclasses import dataclass
from typing import Annotated

from typer import Option

TrustRemoteCode = Annotated[
    bool, Option("--trust-remote-code", help="Run the Python code that comes with the model.")
]


@dataclass(frozen=True)
class EncoderOptions:
    """The fields are named as `Encoder` takes them."""

    query_prompt: Annotated[
        str | None,
        Option(metavar="TEXT", help="Put before each query; by default the model's own."),
    ] = None
    document_prompt: Annotated[
        str | None,
        Option(metavar="TEXT", help="Put before each text; by default the model's own."),
    ] = None
    trust_remote_code: TrustRemoteCode = False
