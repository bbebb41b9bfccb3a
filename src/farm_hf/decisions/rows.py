"""The labelled rows that a rule learns from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..auditing.evidence import AuditSettings, Evidence
from ..data.attributes import Attribute
from ..data.tasks.data import Data
from ..errors import InputError, quoted


@dataclass(frozen=True)
class LabelledRows:
    """Rows whose `labels` index `classes`, or are -1. Rows of a cluster stay in one fold."""

    labels: np.ndarray
    classes: Sequence[str]
    attributes: list[Attribute]
    weights: np.ndarray
    clusters: np.ndarray
    intersections: Sequence[Attribute] = ()

    @property
    def usable(self) -> np.ndarray:
        """The numbers of the rows that count. They must leave something to decide."""
        usable = np.flatnonzero((self.labels >= 0) & (self.weights > 0))
        present = [self.classes[j] for j in np.unique(self.labels[usable])]
        if len(present) < 2:
            raise InputError(
                f"The rows that count have {len(present)} class ({quoted(present)}), so there is "
                "nothing to decide. Pass rows of at least two classes, with weights above zero."
            )
        return usable

    @property
    def compared(self) -> list[Attribute]:
        return [*self.attributes, *self.intersections]

    @cached_property
    def members(self) -> np.ndarray:
        """(rows, groups) booleans, with the groups of all that is `compared` side by side."""
        return np.hstack([attribute.members() for attribute in self.compared])

    @cached_property
    def group_names(self) -> list[str]:
        return [
            f"{group} ({attribute.name})" if len(self.compared) > 1 else group
            for attribute in self.compared
            for group in attribute.single_groups
        ]

    def take(self, rows: np.ndarray) -> "LabelledRows":
        return LabelledRows(
            self.labels[rows],
            self.classes,
            [attribute.take(rows) for attribute in self.attributes],
            self.weights[rows],
            self.clusters[rows],
            [attribute.take(rows) for attribute in self.intersections],
        )

    def with_mean_weight_of_one(self) -> "LabelledRows":
        """Large weights would undo the default model's penalty."""
        return replace(self, weights=self.weights / self.weights.mean())

    def audited_intersections(self) -> list[Attribute]:
        """The combinations of attributes that an audit of these rows would compare."""
        evidence = Evidence(AuditSettings(), Data(self.attributes, self.clusters, self.weights))
        return [section.attribute for section in evidence.sections if section.parts]

    def require_groups(self) -> None:
        for attribute in self.attributes:
            attribute.require_groups()
        if not np.ptp(self.clusters):
            raise InputError(
                "All rows are in one cluster, so none can be held out. Pass a split_by "
                "(--split-by) with many values, such as authors, or leave it out."
            )
