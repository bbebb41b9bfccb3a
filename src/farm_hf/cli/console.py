"""What the commands print. Users' text goes out as it is, never as markup."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from typer import echo

if TYPE_CHECKING:
    from ..auditing.report.report import AuditReport


def show_report(report: "AuditReport", folder: Path) -> None:
    for line in report.verdict:
        echo("\n" + textwrap.fill(line, 100))
    echo(f"\nReport: {folder / 'report.html'}")


def show_note(message: str) -> None:
    echo(f"Note: {message}", err=True)
