"""The options that several commands share, and the way a group of them enters a command."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

Model = Annotated[str | None, Option(metavar="NAME", help="An encoder, on the Hub or in a folder.")]
Output = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result.")]
Device = Annotated[str | None, Option(help="Such as cpu or cuda:1; by default the best there is.")]
PREDICTIONS = ("prediction", "baseline_prediction")


def grouped(without: Sequence[str] = (), required: Sequence[str] = ("protected",)) -> Callable:
    """Shows Typer each dataclass parameter as its fields, and gives the command the dataclass."""

    def decorate(command: Callable) -> Callable:
        groups, shown = {}, []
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
        def run(**given: Any) -> None:
            built = {
                n: kind(**{f: given.pop(f) for f in names}) for n, (kind, names) in groups.items()
            }
            command(**built, **given)

        run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in shown])  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in shown}
        return run

    return decorate
