"""Classifiers that try to read the attribute back. Each module lists its own in `PROBES`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ...errors import InputError
from ...tables import collected
from .fitting import Probe, from_classifier


def probe_table(classifiers: Mapping[str, Any] | None = None) -> dict[str, Probe]:
    """Our probes, and after them the user's scikit-learn classifiers."""
    table = collected(__name__, "PROBES")
    if not isinstance(classifiers or {}, Mapping):
        raise InputError("probes must be a dict of names, such as {'forest': classifier}.")
    for name, classifier in (classifiers or {}).items():
        if name in table:
            raise InputError(f"One of farm-hf's own probes is called {name!r}. Rename yours.")
        if isinstance(classifier, type) or not hasattr(classifier, "predict"):
            raise InputError(f"The probe {name!r} is {classifier!r}. Pass a classifier object.")
        table[str(name)] = Probe(partial(from_classifier, classifier))
    return table
