"""Turns what the user names on the command line into what a command runs."""

import pkgutil
import sys
from typing import Any

from ..errors import InputError
from .requests import PromptOptions


def with_prompt(model: Any, options: PromptOptions, encoding: str | None) -> Any:
    """The model's name, which carries any prompt and answers to the loader."""
    if options == PromptOptions():
        return model
    from .files.prompts import prompted

    return prompted(model, options, encoding)


def imported(name: str, example: str) -> Any:
    """The object that `MODULE:NAME` names."""
    sys.path.insert(0, "")  # the user's own module, in the current folder
    try:
        return pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:  # importing runs the user's code
        raise InputError(
            f"Could not load {name}: {type(error).__name__}: {error}. Write it as {example}, for "
            "a module that is installed or lies in the current folder."
        ) from None
