"""Makes the batches of a folder's shards fit together as one table."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import pyarrow as pa

from ..data.columns import spelling
from ..errors import InputError, quoted, warn
from .batch import Batch
from .columns import column_key
from .folders import partition_of


def stacked(shards: Iterable[tuple[str, Iterator[Batch]]], folder: str) -> Iterator[Batch]:
    """Spell each column as the first shard that has it does, and make columns of partitions."""
    known: dict[str, None] = {}
    columns_of: dict[str, set[str]] = {}
    for shard, batches in shards:
        spellings = {column_key(name): name for name in known}
        for batch in batches:
            batch = _respelt(batch, spellings)
            if spellings and shard not in columns_of and not known.keys() & {*batch.columns}:
                raise InputError(
                    f"In {folder}, {shard} has the columns {quoted(batch.columns)}, and the shards "
                    f"before it have {quoted(known)}. Give each shard the same header, and move "
                    "other tables out of the folder."
                )
            batch = _with_partition(replace(batch, shard=shard))
            known |= dict.fromkeys(batch.columns)
            columns_of.setdefault(shard, set()).update(batch.columns)
            yield batch
    if lacking := [shard for shard, own in columns_of.items() if len(own) < len(known)]:
        missing = [name for name in known if any(name not in columns_of[s] for s in lacking)]
        warn(
            f"In {folder}, the columns {quoted(missing)} are not in every shard. They count as "
            f"empty where {quoted(lacking)} lack them."
        )


def with_same_classes(batches: Iterator[Batch], folder: str) -> Iterator[Batch]:
    """Pass the batches on, but refuse shards that number a `ClassLabel` differently."""
    known: dict[str, list[str]] = {}
    for batch in batches:
        for column, names in batch.class_names().items():
            if known.setdefault(column, names) != names:
                raise InputError(
                    f"In {folder}, {batch.shard} numbers the classes of {column!r} as "
                    f"{quoted(names)}, and the shards before it as {quoted(known[column])}. "
                    "Write to a folder, where each shard keeps its own."
                )
        yield batch


def _respelt(batch: Batch, spellings: dict[str, str]) -> Batch:
    own = batch.table.column_names
    names = [spellings.get(column_key(name), name) for name in own]
    if names == own or len(set(names)) < len(set(own)):
        return batch
    table = batch.table.rename_columns(names)
    return replace(batch, table=table.replace_schema_metadata(batch.table.schema.metadata))


def _with_partition(batch: Batch) -> Batch:
    for name, value in partition_of(batch.shard).items():
        if name not in batch.columns:
            column = pa.repeat(pa.scalar(value, pa.string()), len(batch.rows))
            batch = replace(batch, table=batch.table.append_column(name, column), bare=False)
        elif any(spelling(cell) != value for cell in batch.table[name].to_pylist()):
            warn(
                f"The shards have a column {name!r}, and their folders' names give {name} other "
                "values. The column is read, and those values are left out."
            )
    return batch
