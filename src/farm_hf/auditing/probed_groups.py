"""Which groups have rows enough to be read back, by probes or by the bound on them."""

import numpy as np

from ..data.attributes import Attribute

# One row in a group with fewer test rows moves its recall by over ten points.
_FEW_TEST_ROWS = 10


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
