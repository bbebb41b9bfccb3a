"""Lets a command take its options in groups, and records the command as it was typed."""

import inspect
import shlex
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Annotated, Any, get_args, get_origin

from typer import Context

_FILES = ("data", "test", "join", "queries", "qrels", "swap", "templates", "prompt")
_KEYWORD = inspect.Parameter.KEYWORD_ONLY


def grouped(without: Sequence[str] = (), required: Sequence[str] = ()) -> Callable:
    """Show Typer each group of options field by field, and give the command the group.

    A group is a parameter of the type `Annotated[dataclass, {field: Option}]`. An option has its
    field's type, unless it is given as `Annotated[type, Option]`.
    """

    def decorate(command: Callable) -> Callable:
        groups: dict[str, tuple[type, list[str]]] = {}
        shown = [inspect.Parameter("context", _KEYWORD, annotation=Context)]
        for name, parameter in inspect.signature(command).parameters.items():
            if not _is_group(parameter.annotation):
                shown.append(parameter.replace(kind=_KEYWORD))
                continue
            kind, options = get_args(parameter.annotation)
            fields = [
                f for f in inspect.signature(kind).parameters.values() if f.name not in without
            ]
            groups[name] = kind, [field.name for field in fields]
            shown += [_as_option(f, options[f.name], f.name in required) for f in fields]

        @wraps(command)
        def run(context: Context, **given: Any) -> None:
            from ..auditing.record import invoked

            files = [str(given[name]) for name in _FILES if given.get(name)]
            built = {
                name: kind(**{field: given.pop(field) for field in fields})
                for name, (kind, fields) in groups.items()
            }
            with invoked(_as_typed(context), files):
                command(**built, **given)

        run.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
        return run

    return decorate


def _is_group(annotation: Any) -> bool:
    return get_origin(annotation) is Annotated and isinstance(get_args(annotation)[1], dict)


def _as_option(field: inspect.Parameter, option: Any, is_required: bool) -> inspect.Parameter:
    default = field.empty if is_required else field.default
    typed = option if get_origin(option) is Annotated else Annotated[field.annotation, option]
    return field.replace(kind=_KEYWORD, annotation=typed, default=default)


def _as_typed(context: Context) -> str:
    """A command that repeats this run."""
    words = context.command_path.split()
    for parameter in context.command.params:
        value, flag = context.params[str(parameter.name)], parameter.opts[0]
        if value in (None, parameter.default, (), []):
            continue
        if isinstance(value, bool):
            words += [flag] if value else parameter.secondary_opts
        else:
            for each in value if isinstance(value, (list, tuple)) else [value]:
                words += [flag, str(each)] if flag.startswith("-") else [str(each)]
    return shlex.join(words)
