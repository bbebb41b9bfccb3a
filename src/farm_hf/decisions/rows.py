"""The labelled rows that a rule learns from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..data.attributes import Attribute
from ..errors import InputError, quoted


@dataclass(frozen=True)
class LabelledRows:
    """Rows whose `labels` index `classes`, or are -1. Rows of a cluster stay in one fold."""

    labels: np.ndarray
    classes: Sequence[str]
    attributes: Sequence[Attribute]
    weights: np.ndarray
    clusters: np.ndarray

    @property
    def usable(self) -> np.ndarray:
        return np.flatnonzero((self.labels >= 0) & (self.weights > 0))

    def members(self) -> np.ndarray:
        """(rows, groups) booleans, with the attributes' groups side by side."""
        return np.hstack([attribute.members() for attribute in self.attributes])

    def take(self, rows: np.ndarray) -> "LabelledRows":
        attributes = [attribute.take(rows) for attribute in self.attributes]
        return LabelledRows(
            self.labels[rows], self.classes, attributes, self.weights[rows], self.clusters[rows]
        )

    def require_choice(self) -> None:
        present = [self.classes[j] for j in np.unique(self.labels[self.usable])]
        if len(present) < 2:
            raise InputError(
                f"The rows that count have {len(present)} class ({quoted(present)}), so there is "
                "nothing to decide. Pass rows of at least two classes, with weights above zero."
            )

    def require_groups(self) -> None:
        if not self.attributes:
            raise InputError("There is no protected attribute. Pass at least one.")
        for attribute in self.attributes:
            attribute.require_groups()
        if not np.ptp(self.clusters):
            raise InputError(
                "All rows are in one cluster, so none can be held out. Pass a split_by "
                "(--split-by) with many values, such as authors, or leave it out."
            )
