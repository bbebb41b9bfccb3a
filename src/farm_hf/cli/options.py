"""The options that several commands share, and the way a group of them enters a command."""

import inspect
import shlex
from collections.abc import Callable, Sequence
from dataclasses import is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

Model = Annotated[str | None, Option(metavar="NAME", help="An encoder, on the Hub or in a folder.")]
Output = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result.")]
Device = Annotated[str | None, Option(help="Such as cpu or cuda:1; by default the best there is.")]
_FILES = ("data", "test", "join", "queries", "qrels", "swap")
Keep = Annotated[
    str | None, Option(metavar="COLUMN", help="A task's labels, to erase only within each.")
]
PREDICTIONS = ("prediction", "baseline_prediction")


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


def grouped(without: Sequence[str] = (), required: Sequence[str] = ("protected",)) -> Callable:
    """Shows Typer each dataclass parameter as its fields, and gives the command the dataclass."""

    def decorate(command: Callable) -> Callable:
        groups, shown = (
            {},
            [inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=Context)],
        )
        for name, parameter in inspect.signature(command).parameters.items():
            if is_dataclass(kind := parameter.annotation) and isinstance(kind, type):
                fields = {
                    n: p for n, p in inspect.signature(kind).parameters.items() if n not in without
                }
                groups[name] = kind, list(fields)
                shown += [
                    p.replace(default=p.empty) if n in required else p for n, p in fields.items()
                ]
            else:
                shown.append(parameter)

        @wraps(command)
        def run(context: Context, **given: Any) -> None:
            from ..auditing.record import invoked

            files = [given[name] for name in _FILES if given.get(name)]
            built = {
                n: kind(**{f: given.pop(f) for f in names}) for n, (kind, names) in groups.items()
            }
            with invoked(_as_typed(context), files):
                command(**built, **given)

        run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in shown])  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in shown}
        return run

    return decorate
