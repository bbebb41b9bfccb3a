"""Reads the arguments of `fit`, and checks that their rows can be erased."""

from typing import Any

import numpy as np
import pandas as pd

from ..data.attributes import Attribute
from ..data.columns import cells, read_numbers, read_weights
from ..data.groups import Continuous, read_attributes
from ..data.tasks import Task, read_kept
from ..data.vectors import Vectors
from ..errors import InputError, quoted, warn


def read_inputs(
    vectors: Vectors, given: dict[str, Any], continuous: Continuous, regression: bool, whole: bool
) -> dict[str, Any]:
    """Read the fields of `Job` that come from `given`. Only a `whole` fit needs two groups."""
    n, columns, task = len(vectors), [], None
    if "sensitive_features" in given:
        columns = read_attributes(given["sensitive_features"], continuous, "attribute", whole)
    if "keep" in given:
        keep = given["keep"]
        task = keep if isinstance(keep, Task) else read_kept(keep, regression)
    twins = Vectors(given["twins"], "twins") if "twins" in given else None
    if twins is not None and twins.shape != vectors.shape:
        raise InputError(
            f"twins has shape {twins.shape} and X {vectors.shape}. Encode both with one model."
        )
    for notice in (notice for each in (*columns, task) if each for notice in each.notices):
        warn(notice)
    attributes = [part for attribute in columns for part in attribute.partitions()]
    within = task.within() if task else Attribute("keep", ("all",), np.zeros(n, dtype=int))
    weights = _read_weights(given.get("sample_weight"), n, whole)
    for attribute in attributes if whole else []:
        _check_rows(attribute, within, weights > 0, vectors.shape[1])
    if whole and not within.known.all():
        warn(f"{(~within.known).sum():,} rows have no label to keep, so their groups are not used.")
    return {
        "columns": columns,
        "attributes": attributes,
        "task": task,
        "within": within,
        "weights": weights,
        "twins": twins,
    }


def _read_weights(given: Any, rows: int, whole: bool) -> np.ndarray:
    """Read `sample_weight`. One batch among others may have no weight at all."""
    if whole or given is None or cells(given, "sample_weight").shape != (rows,):
        return read_weights(given, rows)
    is_weightless = not read_numbers(given, "sample_weight").any()
    return np.zeros(rows) if is_weightless else read_weights(given, rows)


def in_column_order(twins: Any, X: Any) -> Any:
    """Match a DataFrame of twins to the columns of `X` by name."""
    if not (isinstance(X, pd.DataFrame) and isinstance(twins, pd.DataFrame)):
        return twins
    has_same_names = twins.columns.is_unique and set(twins.columns) == set(X.columns)
    if not has_same_names or twins.columns.equals(X.columns):
        return twins
    warn(
        f"The columns of twins ({quoted(twins.columns, 3)}) are in another order than those of X "
        f"({quoted(X.columns, 3)}), so they are matched by name."
    )
    return twins[X.columns]


def _check_rows(attribute: Attribute, within: Attribute, used: np.ndarray, width: int) -> None:
    attribute.take(used).require_groups()
    used = used & attribute.known & within.known
    pairs = np.unique(within.codes[used] * len(attribute.groups) + attribute.codes[used])
    if len(pairs) == len(set(pairs // len(attribute.groups))):
        raise InputError(
            f"No label to keep has rows of two groups of {attribute.name!r}, so there is nothing "
            "to erase within labels. Check that keep is the task's label, and is filled in."
        )
    # A group's mean is off by width / rows in squared distance, and a probe finds that difference.
    needed, counts = max(50, 2 * width), attribute.take(used).counts
    if (smallest := int(counts[counts > 0].min())) < needed:
        warn(
            f"Too few rows to erase {attribute.name!r} well: the group "
            f"{attribute.groups[list(counts).index(smallest)]!r} has {smallest:,}, and width "
            f"{width} calls for {needed:,} in each. Expect leakage on new rows, and audit on "
            "held-out ones."
        )
