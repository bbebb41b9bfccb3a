"""Classifiers that try to read the attribute back. Each is listed by name in `PROBES`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ...errors import InputError
from . import kernels, parametric, trees
from .fitting import Probe, from_classifier

PROBES = {
    "nearest_neighbours": Probe(kernels.neighbours, most_rows=20_000, is_quick=True),
    "rbf_kernel": Probe(kernels.rbf, most_rows=8_000),
    "linear": Probe(parametric.linear, is_quick=True),
    "mlp": Probe(partial(parametric.mlp, "scaled"), most_rows=20_000),
    "whitened_mlp": Probe(partial(parametric.mlp, "whitened"), most_rows=20_000),
    "quadratic": Probe(parametric.quadratic, is_quick=True),
    "boosted_trees": Probe(trees.boosted, most_rows=20_000),
    "length": Probe(trees.length, is_quick=True),
}


def quick_probes(probes: Mapping[str, Probe]) -> dict[str, Probe]:
    return {name: probe for name, probe in probes.items() if probe.is_quick}


def probe_table(classifiers: Mapping[str, Any] | None = None) -> dict[str, Probe]:
    """Our probes, and after them the user's scikit-learn classifiers."""
    table = dict(PROBES)
    if not isinstance(classifiers or {}, Mapping):
        raise InputError("probes must be a dict of names, such as {'forest': classifier}.")
    for name, classifier in (classifiers or {}).items():
        if name in table:
            raise InputError(f"One of farm-hf's own probes is called {name!r}. Rename yours.")
        if isinstance(classifier, type) or not hasattr(classifier, "predict"):
            raise InputError(f"The probe {name!r} is {classifier!r}. Pass a classifier object.")
        table[str(name)] = Probe(partial(from_classifier, classifier))
    return table
