"""A command's files as validated rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...auditing.evidence import AuditSettings
from ...data.attributes import Attribute
from ...data.columns import cut_shares, read_weights, spelling
from ...data.group_lists import find_separator, is_list
from ...data.groups import read_attribute, read_categories, read_continuous, read_overlapping
from ...data.omissions import Omission, read_allow_missing
from ...data.splits import Split, cluster_codes, copies, linked
from ...data.tasks import Task, read_kept
from ...data.tasks.data import Data
from ...data.tasks.scores import read_scored_task
from ...data.texts import text_columns
from ...data.vectors import unpack_bits
from ...errors import InputError, quoted, warn
from ...io.columns import column_key
from ...io.numbers import with_decimal_points
from ...io.splits import split_of_test
from ..requests import DataOptions
from .coding import Coding
from .fitted import FittedRows, Seen, seen_rows
from .matching import fitted_order
from .tables import TEXT, FileRows, read_file


@dataclass(frozen=True)
class DataFiles:
    """The rows of DATA, followed by those of the `--test` file.

    Attributes:
        data: The labels but no predictions, and as inputs the texts, the vectors or nothing.
        kept: The task of the column that an eraser is to keep.
        frame: The named columns, as they were read.
        places: Each row's `file`, `row` and `line`.
        unread: What the file with the test rows holds and `data` does not.
        coding: How a table with categories or empty cells became vectors.
        seen: The rows that a given model was fitted on.
    """

    options: DataOptions
    data: Data
    kept: Task | None
    frame: pd.DataFrame
    places: pd.DataFrame
    header: list[str]
    vector_names: list[str] | None
    unread: Sequence[Omission] = ()
    coding: Coding | None = None
    seen: Seen = field(default_factory=Seen)

    @property
    def texts(self) -> list[str] | None:
        return self.frame[TEXT].tolist() if self.options.text else None

    @property
    def vectors(self) -> np.ndarray | None:
        return None if self.options.text else self.data.inputs

    @property
    def from_test(self) -> np.ndarray:
        return (self.places.file == "test").to_numpy()

    def column(self, name: str | None) -> np.ndarray | None:
        return None if name is None else self.frame[name].to_numpy()

    @property
    def setup(self) -> dict[str, Any]:
        """What a report shows of the data."""
        shown = ("label", "weight", "threshold", "share_threshold")
        given = {name: getattr(self.options, name) for name in shown}
        return {"data": Path(self.options.data).name} | {
            name: value for name, value in given.items() if value is not None
        }

    def audit_settings(self, kept: bool = False) -> AuditSettings:
        options = self.options
        return AuditSettings(options.seed, options.min_group, kept, allow_missing=self._accepted)

    @property
    def _accepted(self) -> frozenset[str]:
        return read_allow_missing(self.options.allow_missing)

    def seen_by(self, model: str | None) -> "DataFiles":
        """These files, with the rows recognised that `model` was fitted on."""
        if model is None or self.data.inputs is None:
            return self
        return replace(self, seen=seen_rows(self.data, model, "record" in self._accepted))

    def fitted_rows(self, split: Split) -> FittedRows | None:
        """The record of a model that learns from these rows, on top of the one that saw them."""
        inputs = self.data.inputs
        return None if inputs is None else FittedRows.of(inputs, split, self.seen)

    def omissions(self, split: Split) -> list[Omission]:
        """What the report on `split.test` was given and does not cover."""
        rows = np.arange(len(self.data))
        eligible = np.setdiff1d(rows[self.from_test] if self.options.test else rows, self.seen.rows)
        share = 1 if self.options.test else len(split.test) / max(1, len(eligible))
        unread = [replace(o, rows=o.rows and math.ceil(o.rows * share)) for o in self.unread]
        of_data = np.isin(self.data.clusters, self.data.clusters[~self.from_test])
        repeated = np.isin(np.flatnonzero(self.from_test & of_data), eligible).sum()
        return [
            *unread,
            *self.seen.omissions,
            Omission("fitted", "rows of --test that repeat an input or author", int(repeated)),
        ]

    def in_order_for(self, head: Any) -> "DataFiles":
        """These files, with the vectors' columns in the order that `head` was fitted on."""
        names, x = self.vector_names, self.vectors
        if names is None or x is None or self.coding:
            return self
        order = fitted_order(head, names, self.header, self.options.data)
        data = replace(self.data, inputs=x.take(order, 1))
        return replace(self, data=data, vector_names=[names[i] for i in order])

    def task_with(self, predictions: Any) -> Task:
        """The labels beside `predictions` and any column of baseline predictions."""
        options = self.options
        given = [predictions, self.column(options.baseline_prediction)]
        labels = self.column(options.label)
        return read_scored_task(
            labels, given, options.regression, options.threshold, options.positive
        )


def read_files(
    options: DataOptions,
    needs_input: bool = True,
    keep: str | None = None,
    also: Sequence[str | None] = (),
    coding: Coding | None = None,
    learns_coding: bool = False,
) -> DataFiles:
    """Read DATA and `--test`. `keep` is an eraser's column to keep, and `also` names others."""
    read_allow_missing(options.allow_missing)  # a misspelt name fails before the long part
    protected = _protected_columns(options)
    _require_one_role_each(protected, options)
    roles = *text_columns(options.text), options.label, options.prediction
    others = filter(None, (*roles, options.baseline_prediction, options.split_by, options.weight))
    columns = list(dict.fromkeys([*protected, *others, *filter(None, (keep, *also))]))
    parts = _read_parts(options, columns, needs_input, coding, learns_coding)
    raw = pd.concat([part.frame for part in parts.values()], ignore_index=True)
    places = pd.concat([p.places.assign(file=file) for file, p in parts.items()], ignore_index=True)
    lacking = pd.concat([part.lacking for part in parts.values()], ignore_index=True).eq(True)
    frame = _cleaned(raw, options, keep)
    attributes = [_attribute(name, raw, frame, lacking, options) for name in protected]

    unread = parts.get("test", parts["data"]).unread
    if options.text:
        # The attributes come first, so that a group whose rows all lack a text is still known.
        unread = [*unread, _without_text(frame[TEXT], places.file, options)]
        rows = np.flatnonzero(frame[TEXT].notna())
        frame, places = (each.iloc[rows].reset_index(drop=True) for each in (frame, places))
        attributes = [attribute.take(rows) for attribute in attributes]

    kept = read_kept(frame[keep].to_numpy(), options.regression) if keep else None
    if kept and keep == options.label:
        # One quantity is a quantity for the eraser and for the audit.
        options = replace(options, regression=kept.gaps == "means")
    inputs = frame[TEXT].to_numpy() if options.text else _vectors(list(parts.values()), options)
    data = Data(
        attributes,
        _clusters(frame, inputs, attributes, options),
        read_weights(frame[options.weight] if options.weight else None, len(frame), "--weight"),
        _labels(frame, options),
        inputs,
    )
    first, places = parts["data"], places[["file", "row", "line"]]
    return DataFiles(
        options, data, kept, frame, places, first.header, first.vector_names, unread, first.coding
    )


def _without_text(texts: pd.Series, files: pd.Series, options: DataOptions) -> Omission:
    """Account for the rows without a text in the file that has the test rows."""
    names = {"data": options.data, "test": options.test}
    for file, is_empty in texts.isna().groupby(files):
        name, count = Path(names[file] or "").name, int(is_empty.sum())
        if is_empty.all():
            raise InputError(f"No row of {name} has a text. Check the column that --text names.")
        if count and file == "data" and options.test:
            warn(f"{count:,} rows of {name} have no text and are left out.")
    return Omission("inputs", f"rows of {name} without a text", count)


def _protected_columns(options: DataOptions) -> list[str]:
    given = (*(options.protected or []), *(options.continuous or []))
    names = {column_key(name): name.strip() for name in given}
    if options.text and options.vector:
        raise InputError("Both --text and --vector are given. Pass one of them.")
    return list(names.values())


def _require_one_role_each(protected: list[str], options: DataOptions) -> None:
    """Refuse a column in two roles, since it would agree with itself and meet any limit."""
    taken = dict.fromkeys(map(column_key, protected), "--protected")
    roles = {
        "--label": options.label,
        "--prediction": options.prediction,
        "--baseline-prediction": options.baseline_prediction,
    }
    for role, name in roles.items():
        if name and (other := taken.setdefault(column_key(name), role)) != role:
            raise InputError(f"{name!r} is both {role} and {other}. Name a column for each.")


def _read_parts(
    options: DataOptions, columns: list[str], needs_input: bool, coding: Coding | None, learns: bool
) -> dict[str, FileRows]:
    first = read_file(options.data, columns, options, needs_input, None, coding, learns)
    if not options.test:
        return {"data": first}
    of_test = replace(options, split=split_of_test(options.test, options.split))
    test = read_file(options.test, columns, of_test, needs_input, first.vector_names, first.coding)
    return {"data": first, "test": test}


def _cleaned(raw: pd.DataFrame, options: DataOptions, keep: str | None) -> pd.DataFrame:
    """Empty the cells that `--unknown` names, and cut labels that are raters' shares."""
    frame, unknown = raw.copy(), set(map(column_key, options.unknown or []))

    def is_unknown(cell: Any) -> bool:
        return not is_list(cell) and (spelling(cell) or "").casefold() in unknown

    texts = {TEXT, *text_columns(options.text)}
    for name in (name for name in frame if unknown and name not in texts):
        marked = frame[name].map(is_unknown).astype(bool)
        if marked.any():
            values = quoted(set(frame[name][marked]))
            warn(f"In {name!r}, {marked.sum():,} cells ({values}) are read as unknown.")
            frame.loc[marked, name] = None
    for name in _number_columns(options, keep):
        frame[name] = with_decimal_points(frame[name])
    for name in () if options.regression else {options.label, keep} - {None}:
        frame[name] = cut_shares(frame[name], options.share_threshold)
    return frame


def _number_columns(options: DataOptions, keep: str | None) -> set[str]:
    """The columns that may hold fractions. In another protected one, `1,2` lists two groups."""
    quantities = set(map(column_key, options.continuous or []))
    protected = [
        name
        for name in _protected_columns(options)
        if options.share_threshold is not None or column_key(name) in quantities
    ]
    roles = options.label, options.prediction, options.baseline_prediction, options.weight, keep
    return {*protected, *filter(None, roles)}


def _attribute(
    name: str, raw: pd.DataFrame, frame: pd.DataFrame, lacking: pd.DataFrame, options: DataOptions
) -> Attribute:
    cells = frame[name].to_numpy()
    if column_key(name) in map(column_key, options.continuous or []):
        attribute = read_continuous(cells, name)
    else:
        attribute = _groups(
            cut_shares(cells, options.share_threshold), name, options.group_separator
        )
        # Beside lists an empty cell means no group, but an emptied or absent one is unknown.
        is_unknown = (frame[name].isna() & raw[name].notna()) | lacking.get(name, False)
        attribute = replace(attribute, codes=np.where(is_unknown, -1, attribute.codes))
    attribute.require_groups()
    return attribute


def _groups(cells: np.ndarray, name: str, separator: str | None) -> Attribute:
    """Read groups. A `separator` applies to the columns that hold it, and "" to none."""
    if separator and any(isinstance(cell, str) and separator in cell for cell in cells):
        return read_overlapping(cells, name, separator)
    if separator is not None and find_separator(cells):
        return read_categories(cells, name)
    return read_attribute(cells, name)


def _labels(frame: pd.DataFrame, options: DataOptions) -> Task | None:
    if not options.label:
        return None
    # With predictions, the positive class may be among those alone.
    positive = None if options.prediction else options.positive
    return read_scored_task(frame[options.label].to_numpy(), [], options.regression, None, positive)


def _vectors(parts: list[FileRows], options: DataOptions) -> np.ndarray | None:
    found = [part.vectors for part in parts if part.vectors is not None]
    if len({x.shape[1] for x in found}) > 1:
        widths = " and ".join(str(x.shape[1]) for x in found)
        raise InputError(
            f"DATA and --test hold vectors of width {widths}. Use one encoder for both."
        )
    if not found:
        return None
    return unpack_bits(np.concatenate(found)) if options.packed_bits else np.concatenate(found)


def _clusters(
    frame: pd.DataFrame,
    inputs: np.ndarray | None,
    attributes: list[Attribute],
    options: DataOptions,
) -> np.ndarray:
    """Number the rows so that copies of one input, or of a `--split-by` value, go together."""
    if inputs is None:
        same = np.arange(len(frame))
    elif options.text:
        same = pd.factorize(np.array([column_key(text) for text in inputs], object))[0]
    else:
        same = copies(inputs, attributes)
    return linked(same, cluster_codes(frame[options.split_by])) if options.split_by else same
