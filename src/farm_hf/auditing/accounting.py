"""Accounts for what an audit was given: the rows that it counted, and what it left out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.attributes import Attribute
from ..data.omissions import MISSING
from ..data.tasks.data import Data
from ..data.vectors import may_be_packed
from .estimates import Estimate
from .evidence import MAX_INTERSECTION_GROUPS, Evidence
from .statistics.cells import Cells, members_of


@dataclass(frozen=True)
class MissingShare:
    """The share of one group's rows that lack something."""

    attribute: str
    group: str
    share: Estimate


@dataclass(frozen=True)
class LeftOut:
    """One omission.

    Attributes:
        source: Where it was found: "job" if it never reached the audit, and otherwise the part of
            the evidence that lacks it.
        kind: What is missing. `allow_missing` accepts it by this name.
        rows: How many rows lack it, or None if nothing bounds its effect.
        name: The job's own words for it, or the attribute or group that it is about.
        most: The group that most surely has a large share of such rows.
    """

    source: str
    kind: str
    rows: int | None
    name: str = ""
    most: MissingShare | None = None

    def can_fail(self, allowed: frozenset[str]) -> bool:
        return self.kind in MISSING and self.kind not in allowed

    @property
    def lost_group(self) -> str | None:
        """The group that lacks this in all or most of its rows, with its attribute."""
        if self.source == "group" and self.kind in MISSING:
            return self.name
        if self.most and self.most.share.value > 0.5:
            return f"{self.most.group} ({self.most.attribute})"
        return None


def row_counts(evidence: Evidence) -> dict[str, int]:
    """Count the audited rows, their clusters, and the rows that probes train and are tested on."""
    if (data := evidence.data) is None:
        return {}
    counts = {"audited": len(data)}
    if (clusters := len(np.unique(data.clusters))) < len(data):
        counts["independent_units"] = clusters
    if evidence.vectors and data.attributes:
        tested = int(evidence.tested.sum())
        counts |= {"probe_train": len(data) - tested, "probe_test": tested}
    return counts


def group_counts(attribute: Attribute) -> dict[str, Any]:
    """Count the rows of each group, and those of none."""
    sizes = members_of(attribute).sum(0).tolist()
    return {
        "groups": dict(zip(attribute.single_groups, sizes, strict=True)),
        "unknown_rows": int((~attribute.known).sum()),
        "continuous": attribute.values is not None,
    }


def left_out(evidence: Evidence) -> list[LeftOut]:
    """List what the job left out before the audit, and then what the audited rows lack."""
    found = [LeftOut("job", each.kind, each.rows, each.what) for each in evidence.omissions]
    if data := evidence.data:
        unseen = sum(each.rows or 0 for each in found if each.kind in MISSING)
        found += _incomplete_rows(data)
        found += _absent_groups(data, unseen, evidence.settings.min_group)
        source = "stand_in" if evidence.stand_in else "weights"
        found.append(LeftOut(source, "unweighted", int((data.weights == 0).sum())))
    for section in evidence.crossings:
        if len(section.attribute.single_groups) > MAX_INTERSECTION_GROUPS:
            found.append(LeftOut("intersection", "intersections", None, section.name))
    if evidence.vectors and evidence.sections and may_be_packed(evidence.vectors[0]):
        found.append(LeftOut("vectors", "bits", None))
    return [each for each in found if each.rows != 0]


def _incomplete_rows(data: Data) -> Iterator[LeftOut]:
    counts = data.weights > 0
    for attribute in data.attributes:
        yield LeftOut("attribute", "groups", int((counts & ~attribute.known).sum()), attribute.name)
    if (task := data.task) is None:
        return
    columns = zip(("labels", "model", "original"), (task.labels, *task.predictions), strict=False)
    for source, values in columns:
        if values is not None and (lacking := counts & ~task.known(values)).any():
            shares = [_largest_share(lacking, attribute, data) for attribute in data.attributes]
            most = max(shares, key=lambda each: each.share.low, default=None)
            kind = "labels" if source == "labels" else "predictions"
            yield LeftOut(source, kind, int(lacking.sum()), most=most)


def _largest_share(lacking: np.ndarray, attribute: Attribute, data: Data) -> MissingShare:
    everyone = np.ones((len(data), 1), dtype=bool)
    members = members_of(attribute)
    cells = Cells.count(members, everyone, lacking[:, None], data.weights, data.clusters)
    group = int(np.nan_to_num(cells.wilson()[0], nan=-1).argmax())
    share = cells.estimate(group, 0) or Estimate.exact(0)
    return MissingShare(attribute.name, attribute.single_groups[group], share)


def _absent_groups(data: Data, unseen: int, min_group: int) -> Iterator[LeftOut]:
    """Groups without a row that counts. One that cannot have `min_group` rows is set aside."""
    for attribute in data.attributes:
        members = members_of(attribute).T.astype(float)
        sizes, weights = members @ np.ones(len(data)), members @ data.weights
        for group in np.flatnonzero(weights == 0):
            kind = "groups" if sizes[group] + unseen >= min_group else "set_aside"
            name = f"{attribute.single_groups[group]} ({attribute.name})"
            yield LeftOut("group", kind, None, name)
