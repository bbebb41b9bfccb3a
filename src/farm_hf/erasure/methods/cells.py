"""Sums of rows by label and group, and the directions in which the groups' means differ."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from ...data.attributes import MAX_GROUPS, Attribute
from ...data.columns import group_key
from ...errors import InputError
from ..disclosure import FEWEST_IN_GROUP, copy_codes
from ..spectra import Scatter, without

# For each label and group: the rows' weighted sum, their weight, and how many are distinct.
Cells = dict[tuple[str, str], np.ndarray]
_SUM, _WEIGHT, _DISTINCT = slice(-2), -2, -1

# No group has an empty name, so this one can stand for all rows whose groups are known.
_EVERYONE = ""
_AS_NUMBER = {"false": "0", "true": "1"}


@dataclass(frozen=True)
class CellSums:
    """All that a linear map needs, in sums that batches add to.

    `cells` go by name, since codes change from batch to batch. `overlapping` names the attributes
    in which a row may have several groups. There is a `scatter` only if a label is kept.
    """

    cells: dict[str, Cells] = field(default_factory=dict)
    overlapping: frozenset[str] = frozenset()
    scatter: Scatter | None = None

    def plus(
        self,
        x: np.ndarray,
        groups: list[tuple[Attribute, np.ndarray]],
        within: Attribute,
        weights: np.ndarray,
        kept: bool,
    ) -> "CellSums":
        """Add rows to the sums. `groups` pairs each attribute with the rows' memberships."""
        copies = copy_codes(x)
        x = np.pad(x.astype(float, copy=False), ((0, 0), (0, 1)), constant_values=1)
        weights = weights * within.known
        cells = dict(self.cells)
        for attribute, memberships in groups:
            merged = cells[attribute.name] = dict(cells.get(attribute.name, {}))
            for key, total in _totals(x, copies, attribute, memberships, within, weights):
                merged[key] = merged.get(key, 0) + total
            _require_few_groups(attribute.name, merged)
        overlapping = self.overlapping | {each.name for each, _ in groups if each.overlap}
        scatter = (self.scatter or Scatter(x[:0].copy())).plus(x, weights) if kept else None
        return CellSums(cells, overlapping, scatter)

    @property
    def exposes_rows(self) -> bool:
        """Whether no two groups are large enough, so that `directions` has to use small ones."""
        return not any(map(_large_groups, self._partitions()))

    def directions(self, width: int) -> Tensor:
        """An orthonormal basis, (r, d), of how the groups' means differ within labels.

        What all labels share always goes, and is estimated from all of them at once, so a cell may
        be tiny or empty. What differs from label to label goes as far as it stands above noise.
        """
        used = self._partitions() if self.exposes_rows else map(_large_groups, self._partitions())
        parts = [_two_way_effects(cells) for cells in used if cells]
        basis = _basis(np.vstack([np.zeros((0, width)), *(shared for shared, _, _ in parts)]))
        for _, particular, freedom in parts:
            if freedom and self.scatter:
                # The largest singular value to expect of so many rows of noise.
                variances = self.scatter.noise_variances(basis)
                noise = np.sqrt(variances.sum()) + np.sqrt(freedom * variances.max())
                basis = np.vstack([basis, _basis(without(basis, particular), noise)])
        return torch.from_numpy(basis)

    def _partitions(self) -> Iterator[Cells]:
        """Each attribute's cells. A group that overlaps with others is a yes and no of its own."""
        for name, cells in self.cells.items():
            if name in self.overlapping:
                yield from (_yes_and_no(cells, group) for group in _groups(cells))
            else:
                yield {key: total for key, total in cells.items() if key[1] != _EVERYONE}


def _totals(
    x: np.ndarray,
    copies: np.ndarray,
    attribute: Attribute,
    memberships: np.ndarray,
    within: Attribute,
    weights: np.ndarray,
) -> Iterator[tuple[tuple[str, str], np.ndarray]]:
    """The sum of each cell that has any weight."""
    is_quantity = attribute.values is not None
    names = map(str, range(memberships.shape[1])) if is_quantity else attribute.single_groups
    groups, labels = [*_keys(names), _EVERYONE], _keys(within.groups)
    inside = memberships > 0
    table = np.column_stack([memberships if is_quantity else inside, inside.any(1)])
    for code in np.unique(within.codes[within.known]):
        rows = np.flatnonzero((within.codes == code) & (weights > 0))
        sums = (table[rows].T * weights[rows]) @ x[rows]
        for group, total, members in zip(groups, sums, table[rows].T > 0, strict=True):
            if members.any():
                distinct = len(np.unique(copies[rows[members]]))
                yield (labels[code], group), np.append(total, distinct)


def _keys(names: Iterable[str]) -> list[str]:
    """Keys under which batches' spellings of a group match. True is 1, unless a batch has both."""
    keys = [group_key(name) for name in names]
    as_number = {word: number for word, number in _AS_NUMBER.items() if number not in keys}
    return [as_number.get(key, key) for key in keys]


def _groups(cells: Cells) -> list[str]:
    return sorted({group for _, group in cells} - {_EVERYONE})


def _large_groups(cells: Cells) -> Cells:
    """The cells of the groups with enough distinct rows, or none if there are not two of those."""
    sizes = dict.fromkeys(_groups(cells), 0)
    for (_, group), total in cells.items():
        sizes[group] += total[_DISTINCT]
    large = {group for group, size in sizes.items() if size >= FEWEST_IN_GROUP}
    return {key: total for key, total in cells.items() if key[1] in large and len(large) > 1}


def _require_few_groups(name: str, cells: Cells) -> None:
    if (count := len(_groups(cells))) > MAX_GROUPS:
        raise InputError(
            f"With this batch, {name!r} has {count:,} distinct values; the limit is {MAX_GROUPS}. "
            "Is it an id? Otherwise merge the rare values."
        )


def _yes_and_no(cells: Cells, group: str) -> Cells:
    found = {}
    for label in (label for label, each in cells if each == _EVERYONE):
        everyone = cells[label, _EVERYONE]
        members = cells.get((label, group), np.zeros_like(everyone))
        for answer, total in (("yes", members), ("no", everyone - members)):
            if total[_WEIGHT] > 1e-12 * everyone[_WEIGHT]:
                found[label, answer] = total
    return found


def _two_way_effects(cells: Cells) -> tuple[np.ndarray, np.ndarray, int]:
    """A two-way analysis of the cells' means: the groups' effects, the rest, and its freedom."""
    by_label, groups = defaultdict(list), _groups(cells)
    for (label, group), total in cells.items():
        by_label[label].append((groups.index(group), total))
    design, response = list[np.ndarray](), list[np.ndarray]()
    for members in by_label.values():
        places, totals = (np.array(part) for part in zip(*members, strict=True))
        sizes = totals[:, [_WEIGHT]]
        for values, out in (
            (np.eye(len(groups))[places], design),
            (totals[:, _SUM] / sizes, response),
        ):
            out.append((values - (sizes * values).sum(0) / sizes.sum()) * np.sqrt(sizes))
    a, b = np.vstack(design), np.vstack(response)
    effects, _, rank, _ = np.linalg.lstsq(a, b, rcond=1e-8)
    return effects, b - a @ effects, len(cells) - len(by_label) - int(rank)


def _basis(rows: np.ndarray, floor: float = 0.0) -> np.ndarray:
    _, singular, directions = np.linalg.svd(rows, full_matrices=False)
    return directions[singular > max(floor, 1e-5 * singular.max(initial=0))]
