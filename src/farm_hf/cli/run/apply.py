"""Runs a saved eraser or classifier over a file or a folder of shards, a batch at a time."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from ...errors import InputError, noting, warn
from ...io.batch import Batch
from ...io.formats import SUFFIXES
from ...io.opening import suffix_of
from ...io.reading import Source
from ...io.splits import ALL
from ...io.writing import writer_for
from ...progress import progress
from ...saving import check_file, local_path, staged_file
from ..apply import ApplyOptions
from ..shards.shards import Process, convert_shards, list_shards
from .apply_steps import Step, load_step


def apply(options: ApplyOptions) -> int | None:
    """Write the rows in their order with all their columns, and return their number.

    Erased vectors take the place of the originals; for text they are a new column, as a
    classifier's predictions are. Of several launched processes, each counts its own rows, and one
    with nothing to do returns None.
    """
    if options.text and options.vector:
        raise InputError("Both --text and --vector are given. Pass one of them.")
    source = Source(options.data, split=options.split, class_names=False, encoding=options.encoding)
    output = local_path(options.output)
    is_sharded = Path(options.data).is_dir() and (
        output.is_dir() or suffix_of(output) not in SUFFIXES
    )
    with noting():
        return (_to_folder if is_sharded else _to_file)(source, options, Process.launched())


def _to_file(source: Source, options: ApplyOptions, process: Process) -> int | None:
    # Under mpirun or srun, a script may well give each process a file of its own.
    if process.rank and "TORCHELASTIC_RUN_ID" in os.environ:
        warn("One file is written by the first process alone. Shards in a folder are shared.")
        return None
    data, output = Path(options.data), options.output
    if data.is_dir() and output.resolve().is_relative_to(data.resolve()):
        raise InputError(
            f"{output} is inside {data}, where a later run would read it as one more shard. "
            "Write it outside that folder."
        )
    writer_for(check_file(output, options.overwrite))
    step = load_step(options)
    with staged_file(output, options.overwrite) as staged:
        return write(step, source, staged)


def _to_folder(source: Source, options: ApplyOptions, process: Process) -> int | None:
    if options.split not in (None, ALL):
        raise InputError(
            "--split works only if --output is one file. Leave it out to write every shard, or "
            f"give the file or subfolder that holds {options.split!r}."
        )
    folder = list_shards(Path(options.data), options.output)
    step = load_step(replace(options, device=process.device(options.device)))
    chosen = options.encoding, options.half_precision, options.code_column
    settings, convert = [step.digest(), step.wanted, *chosen], partial(_write_shard, step, source)
    return convert_shards(folder, options.output, settings, convert, options.overwrite, process)


def write(step: Step, source: Source, path: Path) -> int:
    batches = replace(source, wanted=step.wanted).batches()
    return _write_results(step.run(batches, source.name), Path(source.name).name, path)


def _write_shard(step: Step, folder: Source, shard: str, to: Path) -> int:
    path = Path(folder.name, shard)
    batches = replace(folder, wanted=step.wanted).shard(path, str(path))
    if (first := next(batches, None)) is None:
        return 0
    return _write_results(step.run(chain([first], batches), str(path)), shard, to)


def _write_results(results: Iterator[Batch], title: str, path: Path) -> int:
    count = 0

    def counted() -> Iterator[Batch]:
        nonlocal count
        with progress(title, unit="rows") as bar:
            for batch in results:
                yield batch
                count += len(batch.rows)
                bar.update(len(batch.rows))

    writer_for(path)(path, counted())
    return count
