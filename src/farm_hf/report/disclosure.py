"""Finds the groups of a report that are so small that their figures tell of single people."""

from .report import AuditReport

FEWEST_ROWS = 5


def tiny_groups(report: AuditReport) -> set[str]:
    """Their lines cannot just be left out, since they would follow from the totals."""
    sections = (*report.attributes.values(), *report.intersections.values())
    sizes = (each for section in sections for each in (section.groups or {}).items())
    return {str(group) for group, rows in sizes if 0 < rows < FEWEST_ROWS}
