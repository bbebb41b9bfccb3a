"""What the commands print. Users' text goes out as it is, never as markup."""

import logging
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Exit, echo

from .files.model_folders import page_of

if TYPE_CHECKING:
    from ..report.report import AuditReport

_MOST_FAILURES = 8


def show_report(report: "AuditReport", folder: Path) -> None:
    """Print the short verdict, and exit with 1 if the report's limits are not met."""
    for line in str(report).splitlines():
        echo("\n" + textwrap.fill(line, 100, break_on_hyphens=False))
    echo(f"\nReport: {page_of(folder)}")
    failures = report.failures(**report.limits)
    for failure in failures[:_MOST_FAILURES]:
        echo(f"Failed: {failure}", err=True)
    if len(failures) > _MOST_FAILURES:
        echo(f"The report lists {len(failures) - _MOST_FAILURES:,} more failures.", err=True)
    if failures:
        raise Exit(1)


def show_note(message: str) -> None:
    echo(f"Note: {message}", err=True)


@contextmanager
def showing_log() -> Iterator[None]:
    """Print what the block says of the files that it reads."""
    log, handler = logging.getLogger("farm_hf"), logging.StreamHandler()
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@contextmanager
def hiding_log() -> Iterator[None]:
    """Hide the log of a block that reads scratch files of its own."""
    log = logging.getLogger("farm_hf")
    level = log.level
    log.setLevel(logging.WARNING)
    try:
        yield
    finally:
        log.setLevel(level)
