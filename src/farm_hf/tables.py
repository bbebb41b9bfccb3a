"""Tables that fill themselves, so that a new method, probe or task is one new file."""

import pkgutil
from importlib import import_module
from typing import Any


def collected(package: str, name: str) -> dict[str, Any]:
    """The union of the dicts called `name` in the package's modules, by module name."""
    table: dict[str, Any] = {}
    for module in pkgutil.iter_modules(import_module(package).__path__):
        table |= getattr(import_module(f"{package}.{module.name}"), name, {})
    return table
