"""One class for each token. Its labelled tokens are then the rows, and are scored as classes."""

from typing import Any

import numpy as np

from .classes import Classes
from .task import Arrays

IGNORED = -100


class Tokens(Classes):
    hub_tag = "token-classification"

    @classmethod
    def reads(cls, given: Arrays, regression: bool) -> bool:
        return False

    @classmethod
    def runs(cls, config: Any, labels: Any) -> bool:
        """Whether each row's labels are a list of integers, and not a table of 0 and 1."""
        if labels is None or config.problem_type not in (None, cls.problem_type):
            return False
        rows = [np.asarray(row) for row in labels[:100]]
        return (
            config.num_labels > 1
            and all(row.ndim == 1 and (row.dtype.kind == "i" or not row.size) for row in rows)
            and any(len(row) > 1 for row in rows)
            and any(len(row) != config.num_labels or not np.isin(row, (0, 1)).all() for row in rows)
        )
