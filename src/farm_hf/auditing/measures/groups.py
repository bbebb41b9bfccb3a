"""Counts the audited rows, and those of each group."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...errors import warn
from ..evidence import Evidence


@dataclass(frozen=True)
class RowCounts:
    rows: int
    clusters: int


@dataclass(frozen=True)
class GroupCounts:
    attribute: str
    groups: dict[str, int]
    unknown_rows: int
    is_continuous: bool


def measure(evidence: Evidence) -> Iterator[RowCounts | GroupCounts]:
    data = evidence.data
    if data is None:
        return
    for source in filter(None, (*data.attributes, data.task)):
        for notice in source.notices:
            warn(notice)
    yield RowCounts(len(data), len(np.unique(data.clusters)))
    for attribute in (section.attribute for section in evidence.sections):
        sizes = attribute.members().sum(0).tolist()
        yield GroupCounts(
            attribute.name,
            dict(zip(attribute.single_groups, sizes, strict=True)),
            int((~attribute.known).sum()),
            attribute.values is not None,
        )
