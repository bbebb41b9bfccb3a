"""What the commands print. Users' text goes out as it is, never as markup."""

import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Exit, echo

from ..workflows.job_options import Limits

if TYPE_CHECKING:
    from ..auditing.report.report import AuditReport


def show_report(report: "AuditReport", folder: Path, limits: Limits | None = None) -> None:
    """Exits with 1 if a limit is not met."""
    from ..auditing.report.verdict import decision

    for line in (decision(report)[1], *report.verdict):
        echo("\n" + textwrap.fill(line, 100, break_on_hyphens=False))
    echo(f"\nReport: {folder / 'report.html'}")
    if limits and (failures := report.failures(**asdict(limits))):
        echo("\n".join(f"Failed: {failure}" for failure in failures), err=True)
        raise Exit(1)


def show_note(message: str) -> None:
    echo(f"Note: {message}", err=True)
