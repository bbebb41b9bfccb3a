"""Runs a saved eraser or classifier over a file, a chunk at a time."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from tqdm.auto import tqdm

from ..data.attributes import spelling
from ..errors import InputError, noting, warn
from ..io.columns import describe, read_vectors, vector_columns
from ..io.encoding import warn_of_cuts
from ..io.reading import Source, find_column
from ..io.writing import writer_for
from ..saving import check_file, staged_file
from .saved import Classifier, encoder_of, is_classifier, is_eraser, load_eraser

Chunk = tuple[pd.DataFrame, list[str]]


def apply(
    data: str,
    model: str,
    output: Path,
    text: str | None = None,
    vector: str | None = None,
    split: str | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> int:
    """Write the rows in their order with all their columns, and return their number.

    Erased vectors take the place of the originals; for text they are a new column.
    """
    check_file(output, overwrite)
    write = writer_for(output)
    if text and vector:
        raise InputError("Both --text and --vector are given. Pass one of them.")
    source = Source(data, list(filter(None, (text, vector))), split, class_names=False)
    if is_eraser(model):
        chunks = (
            _erase_text(source, model, text, device)
            if text
            else _erase_vectors(source, model, vector, device)
        )
    else:
        chunks = _classify(source, model, text, device)
    count = 0

    def counted() -> Iterator[Chunk]:
        nonlocal count
        with tqdm(desc="Applying", unit=" rows", disable=None, leave=False) as bar:
            for chunk in chunks:
                yield chunk
                count += len(chunk[0])
                bar.update(len(chunk[0]))

    with noting(), staged_file(output, overwrite) as staged:
        write(staged, counted())
    return count


def _erase_vectors(
    source: Source, model: str, spec: str | None, device: str | None
) -> Iterator[Chunk]:
    eraser, columns = load_eraser(model, device), None
    for frame in source.chunks():
        columns = columns or vector_columns(frame, spec, source.name)
        if len(columns) > 1 or not spec:
            warn(f"The vectors are read from {describe(columns)!r}.")
        erased = eraser.transform(
            read_vectors(frame.reindex(columns=columns), columns, source.name)
        )
        cells = {columns[0]: list(erased)} if len(columns) == 1 else erased
        replaced = pd.DataFrame(cells, frame.index, columns)
        yield pd.concat([frame.drop(columns=columns), replaced], axis=1)[frame.columns], columns


def _texts(source: Source, column: str) -> Iterator[tuple[pd.DataFrame, list[str]]]:
    empty = 0
    for frame in source.chunks():
        texts = [spelling(cell) or "" for cell in frame[find_column(frame, column, source.name)]]
        empty += texts.count("")
        yield frame, texts
    if empty:
        warn(f"{empty:,} rows have no text, and get the result of the empty text.")


def _added(frame: pd.DataFrame, name: str, values: list) -> str:
    """Add a column without replacing one of the user's, and return its name."""
    while name in frame.columns:
        name = f"farm_{name}"
    frame[name] = values
    return name


def _erase_text(source: Source, model: str, column: str, device: str | None) -> Iterator[Chunk]:
    eraser = load_eraser(model, device)
    encoder = encoder_of(eraser, model)
    for frame, texts in _texts(source, column):
        yield frame, [_added(frame, "vector", list(eraser.transform(encoder.encode(texts))))]
    warn_of_cuts(encoder.truncated, encoder.limit)


def _classify(source: Source, name: str, column: str | None, device: str | None) -> Iterator[Chunk]:
    if not is_classifier(name):
        raise InputError(
            f"{name} is no eraser or classifier. Give a folder made by `farm-hf erase` or `train`."
        )
    if not column:
        raise InputError(f"{name} is a text classifier. Name the column to read with --text.")
    classifier = Classifier(name, device)
    for frame, texts in _texts(source, column):
        predictions, representations = classifier.run(texts)
        _added(frame, "prediction", list(predictions))
        yield frame, [_added(frame, "vector", list(representations))]
    warn_of_cuts(classifier.truncated, classifier.limit)
