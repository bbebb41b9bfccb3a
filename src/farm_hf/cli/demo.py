"""`farm-hf demo`."""

import tempfile
from pathlib import Path

from typer import echo

from ..workflows.options import DataOptions
from . import options as o
from .console import show_report


def demo(
    output: o.Output = Path("farm-demo"),
    model: o.Model = "sentence-transformers/all-MiniLM-L6-v2",
    overwrite: o.Overwrite = False,
) -> None:
    """Erase gender from synthetic sentences with a real encoder, and write the report."""
    from ..workflows.demo import synthetic_profiles
    from ..workflows.erase import erase

    echo("The data is synthetic: sentences made from templates. Real text is harder to erase.")
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "synthetic-profiles.csv")
        synthetic_profiles().to_csv(data, index=False)
        rows = DataOptions(str(data), ["gender"], text="text", label="field")
        show_report(erase(rows, model, output, overwrite), output)
