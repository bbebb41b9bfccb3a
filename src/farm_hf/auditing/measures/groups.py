"""Who is among the rows, and who could not be looked at."""

from collections.abc import Iterator

import numpy as np

from ...errors import warn
from ..evidence import MAX_INTERSECTION_GROUPS as MAX_GROUPS
from ..evidence import Evidence
from ..findings import Details, Finding


def measure(evidence: Evidence) -> Iterator[Finding | Details]:
    data = evidence.data
    if data is None:
        return
    for source in filter(None, (*data.attributes, data.task)):
        for notice in source.notices:
            warn(notice)
    rows = {"audited": len(data)}
    clusters = len(np.unique(data.clusters))
    yield Details(
        {"rows": rows | ({"independent_units": clusters} if clusters < len(data) else {})}
    )
    for section in evidence.sections:
        attribute = section.attribute
        if unknown := int((~attribute.known).sum()):
            warn(f"{unknown:,} rows of unknown {attribute.name!r} are left out of its figures.")
        counts = dict(
            zip(attribute.single_groups, attribute.members().sum(0).tolist(), strict=True)
        )
        is_quantity = attribute.values is not None
        yield section.details(groups=counts, unknown_rows=unknown, continuous=is_quantity, after={})
    for section in evidence.crossings:
        count = len(section.attribute.single_groups)
        if count > MAX_GROUPS:
            warn(
                f"{section.name} has {count:,} groups and is not audited; the limit is "
                f"{MAX_GROUPS}."
            )
            yield Finding(
                "groups",
                "gap",
                "undecided",
                f"The intersection {section.name} was not audited",
                f"It has {count:,} groups, and the limit is {MAX_GROUPS}. Merge rare groups.",
                role="caveat" if len(section.parts) == 2 else "detail",
            )
