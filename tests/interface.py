"""The public interface as JSON. `python -m tests.interface` prints the part that is documented."""

import inspect
import json
import re

from typer.main import get_command

import farm_hf
from farm_hf.cli.main import app

from .conftest import ROOT


def _parameters(function):
    """Each one's default, and its place if it can be passed by position."""
    return {
        p.name: {
            "default": None if p.default is p.empty else repr(p.default),
            "place": place if p.kind is p.POSITIONAL_OR_KEYWORD else None,
        }
        for place, p in enumerate(inspect.signature(function).parameters.values())
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }


def _is_ours(thing):
    return getattr(thing, "__module__", "").startswith("farm_hf")


def _constructor(cls):
    """Only we make reports, and the options of transformers and TRL are theirs to keep."""
    if cls.__name__.endswith(("Report", "Comparison", "Error", "Warning", "Mixin")):
        return {}
    ours = [base for base in cls.__mro__ if _is_ours(base)]
    fields = {name for base in ours for name in inspect.get_annotations(base)}
    found = _parameters(cls.__init__)
    if "__dataclass_fields__" in dir(cls):
        return {name: p | {"place": None} for name, p in found.items() if name in fields}
    return found if _is_ours(cls.__init__) else {}


def callables():
    """Each public function, class, method and property of ours, with its parameters."""
    found = {}
    for name in farm_hf._HOMES:
        thing = getattr(farm_hf, name)
        if not inspect.isclass(thing):
            found[name] = _parameters(thing)
            continue
        found[name] = _constructor(thing)
        ours = [base for base in thing.__mro__ if _is_ours(base)]
        members = {each for base in ours for each in (*vars(base), *inspect.get_annotations(base))}
        for member in members - set(found[name]):
            if member.startswith(("_", "set_")):
                continue
            value = getattr(thing, member, None)
            is_method = inspect.isfunction(value) or inspect.ismethod(value)
            if not is_method or _is_ours(value):
                found[f"{name}.{member}"] = _parameters(value) if is_method else {}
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


def documented():
    """The names that the README, the examples or a page of the manual shows as code."""
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    code = [path.read_text() for path in (ROOT / "examples").glob("*.py")]
    for page in (each for each in pages if each.stem not in ("architecture", "extending")):
        code += re.findall(r"```.*?```|`[^`]+`", page.read_text(), re.DOTALL)
    text = "\n".join(code)
    words, flags = set(re.findall(r"\w+", text)), set(re.findall(r"--[\w-]+", text))
    members = set(re.findall(r"(?:\.|`)(\w+)", text))
    return {
        "callables": {
            name: {p: how for p, how in parameters.items() if p in words or not how["default"]}
            for name, parameters in callables().items()
            if name.split(".")[0] in words and ("." not in name or name.split(".")[1] in members)
        },
        "commands": {
            name: {flag: how for flag, how in own.items() if flag in flags or how["required"]}
            for name, own in commands().items()
        },
    }


if __name__ == "__main__":
    print(json.dumps(documented(), indent=1))
