"""The `farm-hf` program."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated

from typer import Exit, Option, Typer, echo

from .. import __version__
from ..errors import InputError, noting
from .adapter import adapter
from .apply import apply
from .audit import audit
from .compare import compare
from .console import show_note, showing_log
from .constrain import constrain
from .demo import demo
from .erase import erase
from .export import export
from .repair import repair
from .topics import CommandWithTopics
from .train import train

# Rich takes most of a second to lay out the help.
app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (erase, constrain, train, repair, audit, apply, compare, export, adapter, demo):
    # Without a `short_help`, the list of commands cuts a description off at the screen's edge.
    summary = (command.__doc__ or "").partition("\n")[0]
    app.command(short_help=summary, cls=CommandWithTopics)(command)


def _show_version(asked: bool) -> None:
    if asked:
        echo(f"farm-hf {__version__}")
        raise Exit


@app.callback()
def _program(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Remove a protected attribute from a model's representations, and show how much is left."""


def _collect_garbage_seldom() -> None:
    """Spare the collector the million lasting objects of the libraries, which take seconds."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # the process is ours, and not that of a program that calls us
        _collect_garbage_seldom()
    # Loading a new classifier always reports missing weights, which only alarms.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a group's name, in a narrow code page
    with noting(show_note), showing_log():
        try:
            app(arguments, prog_name="farm-hf")
        except (InputError, OSError) as error:
            echo(f"Error: {error}", err=True)
            sys.exit(2)
