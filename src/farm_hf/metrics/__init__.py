"""Modules for the `evaluate` library: thin wrappers over the audit's own functions."""

from pathlib import Path

from ..errors import InputError, quoted

_NAMES = ("demographic_parity", "mdl", "tpr_gap")


def metric_path(name: str) -> str:
    """What `evaluate.load` takes for "demographic_parity", "tpr_gap" or "mdl", offline.

    Example:
        >>> import evaluate
        >>> metric = evaluate.load(farm_hf.metric_path("tpr_gap"))
    """
    if name not in _NAMES:
        raise InputError(f"There is no metric {name!r}. Choose one of {quoted(_NAMES)}.")
    return str(Path(__file__).parent / name / f"{name}.py")
