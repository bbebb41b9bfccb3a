"""What `apply` does to each batch, for an eraser or a classifier of vectors or of texts."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ...data.texts import joined_texts, text_columns
from ...errors import InputError, warn
from ...io.batch import Batch, arrow, lists_of, values
from ...io.columns import describe, find_column, runs, vector_columns
from ...io.numbers import is_number, vectors_of
from ...running.classifier import Classifier
from ...running.folders import CLASSIFIERS, require_kind
from ...running.inputs import warn_of_cuts
from ...running.runner import Outputs, Runner
from ..apply import ApplyOptions
from ..files.coding import Coding, check_unknown, coded_vectors, unknown_cells
from ..files.erasers import encoder_of, load_eraser
from ..files.matching import fitted_order
from ..requests import EncoderOptions
from ..shards.digests import model_digest


def load_step(options: ApplyOptions) -> "Step":
    kind = require_kind(options.model, "eraser", *CLASSIFIERS)
    eraser = load_eraser(options.model, options.device) if kind == "eraser" else None
    if options.code_column and not (eraser and eraser.head_.has_codes):
        raise InputError(
            f"{options.model} is no codebook, so it has no codes. Leave out --code-column."
        )
    return _erasing(eraser, options) if eraser else _classifying(options)


def _erasing(eraser: Any, options: ApplyOptions) -> "Step":
    if not options.text:
        return _Vectors(eraser.head_, partial(_erased, eraser, options.code_column), options.vector)
    running = EncoderOptions(
        trust_remote_code=options.trust_remote_code, half_precision=options.half_precision
    )
    encoder = encoder_of(eraser, options.model, running, progress=False)
    models, erased = (
        [encoder.model, eraser.head_],
        partial(_with_erased, eraser, options.code_column),
    )
    return _Texts(models, encoder.model.tokenizer, text_columns(options.text), encoder, erased)


def _classifying(options: ApplyOptions) -> "Step":
    running = {"half": options.half_precision, "progress": False}
    classifier = Classifier.load(
        options.model, options.device, options.trust_remote_code, **running
    )
    classifier.require_input(options.model, is_text=bool(options.text))
    if not options.text:
        return _Vectors(classifier.model, partial(_decided, classifier), options.vector)
    columns, decided = text_columns(options.text), partial(_with_decisions, classifier)
    return _Texts([classifier.model], classifier.processor, columns, classifier, decided)


@dataclass(frozen=True)
class _Vectors:
    """A step on vectors. `result` takes a batch, its vectors' columns and their values."""

    model: Any
    result: Callable[[Batch, list[str], np.ndarray], Batch]
    spec: str | None

    @property
    def fitted(self) -> list[str]:
        return self.model.config.fit.get("columns") or []

    @property
    def wanted(self) -> list[str]:
        """The names that mark the header. A name such as 0 would be found in a row of data too."""
        return [self.spec] if self.spec else [name for name in self.fitted if not is_number(name)]

    def digest(self) -> str:
        return model_digest([self.model])

    def run(self, batches: Iterator[Batch], source: str) -> Iterator[Batch]:
        if coding := self.model.config.fit.get("coding"):
            yield from self._run_coded(batches, coding, source)
            return
        columns: list[str] = []
        for batch in batches:
            columns = columns or self._columns(batch, self.fitted, source)
            yield self.result(batch, columns, vectors_of(batch, columns, source))

    def _run_coded(self, batches: Iterator[Batch], coding: Coding, source: str) -> Iterator[Batch]:
        unknown: Counter[str] = Counter()
        rows = 0
        for batch in batches:
            table = batch.frame()
            unknown += unknown_cells(table, coding, source)
            rows += len(table)
            yield self.result(batch, [], coded_vectors(table, coding, source))
        check_unknown(unknown, rows, coding, source)

    def _columns(self, batch: Batch, fitted: list[str], source: str) -> list[str]:
        if fitted and not self.spec and {*fitted} <= {*batch.columns}:
            # A longer run is refused below, or its other columns would stay unerased.
            columns = next((run for run in runs(batch.columns) if {*fitted} < {*run}), fitted)
        elif not self.spec and not runs(fitted) and {*fitted} & {*batch.columns}:
            columns = [find_column(batch, name, source) for name in fitted]  # names what is missing
        else:
            first = Batch(batch.table.slice(0, 1), batch.rows[:1]).frame()
            columns = vector_columns(first, self.spec, source)
        columns = [columns[i] for i in fitted_order(self.model, columns, batch.columns, source)]
        if len(columns) > 1 or not self.spec:
            warn(f"The vectors are read from {describe(columns)!r}.")
        return columns


@dataclass(frozen=True)
class _Texts:
    """A step on texts.

    `result` turns the outputs of `runner` into the vectors to write, and the other new columns by
    name. `models` and `tokenizer` are all that those results depend on.
    """

    models: list[Any]
    tokenizer: Any
    columns: list[str]
    runner: Runner
    result: Callable[[Outputs], tuple[np.ndarray, dict[str, np.ndarray]]]

    @property
    def wanted(self) -> list[str]:
        return self.columns

    def digest(self) -> str:
        return f"{model_digest(self.models, self.tokenizer)}, up to {self.runner.limit} tokens"

    def run(self, batches: Iterator[Batch], source: str) -> Iterator[Batch]:
        empty = cut = 0
        # Records may differ, so a name that one batch has taken stays taken.
        taken: set[str] = set()
        for batch in batches:
            cells = (_cells(batch, column, batch.file_in(source)) for column in self.columns)
            texts = [text or "" for text in joined_texts(cells)]
            empty += texts.count("")
            outputs = self.runner(texts)
            cut += outputs.cut
            vectors, added = self.result(outputs)
            table, taken = batch.table, taken | {*batch.columns}
            for column, found in added.items():
                table = table.append_column(_free(column, taken), arrow(found.tolist()))
            name, lists = _free("vector", taken | {*added}), lists_of(vectors)
            table = table.append_column(name, lists.cast(pa.list_(lists.type.value_type)))
            typed = batch.typed and "prediction" not in added
            yield replace(batch, table=table, typed=typed, vector=[name])
        if empty:
            warn(f"{empty:,} rows have no text, and get the result of the empty text.")
        warn_of_cuts(cut, self.runner.limit)


Step = _Vectors | _Texts


def _cells(batch: Batch, column: str, source: str) -> list[Any]:
    if column in (inner := batch.fields([column])):
        return values(inner[column])
    return values(batch.table[batch.columns.index(find_column(batch, column, source))])


def _with_erased(
    eraser: Any, code_column: str | None, outputs: Outputs
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    added = {code_column: eraser.transform_codes(outputs.vectors)} if code_column else {}
    return eraser.transform(outputs.vectors), added


def _with_decisions(
    classifier: Classifier, outputs: Outputs
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    return outputs.vectors, {"prediction": classifier.decisions(outputs)}


def _erased(
    eraser: Any, code_column: str | None, batch: Batch, columns: list[str], x: np.ndarray
) -> Batch:
    erased = _replaced(batch, columns, eraser.transform(x))
    if not code_column:
        return erased
    name, codes = _free(code_column, {*batch.columns}), pa.array(eraser.transform_codes(x))
    return replace(erased, table=erased.table.append_column(name, codes))


def _decided(classifier: Classifier, batch: Batch, columns: list[str], x: np.ndarray) -> Batch:
    predictions = arrow(classifier.decisions(classifier(x)).tolist())
    table = batch.table.append_column(_free("prediction", {*batch.columns}), predictions)
    return replace(batch, table=table, typed=False, vector=columns)


def _free(name: str, taken: set[str]) -> str:
    if name not in taken:
        return name
    free = _free(f"farm_{name}", taken)
    warn(f"The column {name!r} is taken, so the result is written as {free!r}.")
    return free


def _replaced(batch: Batch, names: Sequence[str], x: np.ndarray) -> Batch:
    """`batch` with `x` in the columns `names`, under their old types where those can hold it."""
    columns, fields = batch.table.columns, list(batch.table.schema)
    places, retyped, typed = {name: j for j, name in enumerate(batch.columns)}, set(), batch.typed
    parts = [lists_of(x)] if len(names) == 1 else map(pa.array, np.ascontiguousarray(x.T))
    for name, part in zip(names, parts, strict=True):
        old = fields[j := places[name]].type
        inner = getattr(old, "value_type", old)
        # Numbers that were text, or whole, need float64 in one batch and float32 in another.
        typed = typed and pa.types.is_floating(inner)
        if batch.typed and inner in (pa.float32(), pa.float64()):
            tensor = isinstance(old, pa.FixedShapeTensorType)
            columns[j] = old.wrap_array(part.cast(old.storage_type)) if tensor else part.cast(old)
        else:
            listed = len(names) == 1 and not pa.types.is_fixed_size_list(old)
            columns[j] = part.cast(pa.list_(part.type.value_type)) if listed else part
            fields[j] = fields[j].with_type(columns[j].type)
            retyped.add(name)
    schema = pa.schema(fields, _without(batch.table.schema.metadata or {}, retyped))
    return replace(batch, table=pa.table(columns, schema=schema), typed=typed, vector=names)


def _without(metadata: dict[bytes, bytes], names: set[str]) -> dict[bytes, Any]:
    """The metadata without these columns, to which pandas would give their old types back."""
    if not names or b"pandas" not in metadata:
        return metadata
    pandas = json.loads(metadata[b"pandas"])
    pandas["columns"] = [c for c in pandas["columns"] if c.get("field_name") not in names]
    return metadata | {b"pandas": json.dumps(pandas)}
