"""Describes the public interface as JSON. `python -m tests.interface` prints it for a release."""

import dataclasses
import inspect
import json

from typer.main import get_command

import farm_hf
from farm_hf.cli.main import app


def _parameters(function):
    return [
        {
            "name": p.name,
            "kind": p.kind.name,
            "default": None if p.default is p.empty else repr(p.default),
        }
        for p in inspect.signature(function).parameters.values()
    ]


def _is_ours(thing):
    return getattr(thing, "__module__", "").startswith("farm_hf")


def callables():
    """Each public function, class and method of ours, with its parameters."""
    found = {}
    for name in farm_hf.__all__:
        thing = getattr(farm_hf, name)
        if not inspect.isclass(thing):
            found[name] = _parameters(thing)
            continue
        ours = [base for base in thing.__mro__ if _is_ours(base)]
        found[name] = []
        if dataclasses.is_dataclass(thing) and "__dataclass_fields__" in vars(thing):
            own = vars(thing).get("__annotations__", {})
            found[name] = [p for p in _parameters(thing) if p["name"] in own]
        if not found[name] and any("__init__" in vars(base) for base in ours):
            found[name] = _parameters(thing.__init__)[1:]
        for member in {m for base in ours for m in vars(base) if not m.startswith("_")}:
            value = getattr(thing, member)
            if isinstance(value, property):
                found[f"{name}.{member}"] = []
            elif inspect.isroutine(value) and _is_ours(value) and not member.startswith("set_"):
                found[f"{name}.{member}"] = _parameters(value)
    return dict(sorted(found.items()))


def commands():
    return {
        name: {
            flag: {"required": p.required, "multiple": p.multiple, "default": str(p.default)}
            for p in command.params
            for flag in (*p.opts, *p.secondary_opts)
        }
        for name, command in get_command(app).commands.items()
    }


if __name__ == "__main__":
    print(json.dumps({"callables": callables(), "commands": commands()}))
