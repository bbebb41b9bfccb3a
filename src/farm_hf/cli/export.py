"""`farm-hf export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from .options import Overwrite, TrustRemoteCode


def export(
    model: Annotated[
        str, Argument(metavar="DIR", help="A saved eraser or classifier, or its Hub name.")
    ],
    output: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    with_encoder: Annotated[
        bool, Option("--with-encoder", help="One graph from token ids to erased vectors.")
    ] = False,
    trust_remote_code: TrustRemoteCode = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a classifier or an eraser as ONNX."""
    from .run.export import export as run

    run(model, output, with_encoder, overwrite, trust_remote_code)
    echo(f"Wrote {output}, and checked it in onnxruntime.")
