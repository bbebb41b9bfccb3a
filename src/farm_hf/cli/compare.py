"""`farm-hf compare`."""

from typing import Annotated, Any

from typer import Option, echo

from ..errors import InputError
from .grouping import grouped
from .naming import imported
from .options import AUDIT_ONLY, DataGroup, DestinationGroup, EncoderGroup, Keep, Model, SearchGroup


@grouped(without=(*AUDIT_ONLY, "allow_missing"), required=("protected",))
def compare(
    rows: DataGroup,
    search: SearchGroup,
    running: EncoderGroup,
    to: DestinationGroup,
    model: Model = None,
    keep: Keep = None,
    transformer: Annotated[
        list[str] | None,
        Option(
            metavar="MODULE:NAME", help="A scikit-learn transformer, or its class, as another row."
        ),
    ] = None,
) -> None:
    """Compare erasers by leakage and by meaning kept.

    It fits weave at four strengths, two codebooks and the paper's method, and draws their curve.
    """
    from .run.compare import compare_file

    others = {name.rpartition(":")[2]: load_transformer(name) for name in transformer or []}
    echo(compare_file(rows, model, keep, others, search, running, to))
    echo(f"\nPicture: {to.output / 'comparison.png'}")


def load_transformer(name: str) -> Any:
    found = imported(name, "sklearn.decomposition:PCA")
    try:
        found = found() if isinstance(found, type) else found
    except TypeError as error:
        raise InputError(f"Could not load {name}: {error}. Name an instance of it.") from None
    if not (hasattr(found, "fit") and hasattr(found, "transform")):
        raise InputError(f"{name} has no fit and transform. Name a scikit-learn transformer.")
    return found
