"""Which groups have rows enough to be read back, by probes or by the bound on them."""

from dataclasses import replace

import numpy as np

from ..data.attributes import Attribute

# One row in a group with fewer test rows moves its recall by over ten points.
_FEW_TEST_ROWS = 10


def read_apart(attribute: Attribute, is_intersection: bool) -> list[Attribute]:
    """Split `attribute` into attributes with one group for each row, to be read one by one.

    Groups that overlap are each read against the rest, and in an intersection by combination.
    """
    singly = [] if is_intersection else attribute.partitions()
    return singly or [replace(attribute, overlap=None)]


def too_small(attribute: Attribute, ready: np.ndarray, counts: np.ndarray) -> dict[str, int]:
    """The groups that have rows but are not `ready`, each with its entry of `counts`."""
    small = np.flatnonzero(~ready & (attribute.counts > 0))
    return {attribute.groups[j]: int(counts[j]) for j in small}


def probe_ready(attribute: Attribute, test: np.ndarray) -> np.ndarray:
    """Which groups have rows enough to fit, validate and test a probe."""
    return (attribute.take(~test).counts >= 3) & (attribute.take(test).counts >= 1)


def in_headline(test_rows: np.ndarray) -> np.ndarray:
    """Which groups the headline tells apart. Small ones could hide a leak between large ones."""
    large = test_rows >= _FEW_TEST_ROWS
    are_most = large.sum() > 1 and 2 * test_rows[large].sum() > test_rows.sum()
    return large if are_most else np.ones_like(large)


def headline_groups(attribute: Attribute, tested: np.ndarray) -> Attribute:
    """`attribute` with only the groups that the headline of its leakage tells apart."""
    ready = attribute.keep_groups(probe_ready(attribute, tested))
    return ready.keep_groups(in_headline(ready.take(tested).counts))
