"""Says which files of a folder are its shards, and which are left out. It reads no rows."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from ..data.omissions import Omission
from ..errors import InputError, quoted, warn
from .formats import SUFFIXES
from .opening import suffix_of
from .splits import ALL, is_named_for, unchosen, usual_splits

# What `apply` keeps beside the shards that it writes.
FINISHED, RECEIPTS = "_SUCCESS", ".farm-hf"
# Spark's unfinished tasks, Delta Lake's log, and what macOS adds to a zip.
_TOOL_FOLDERS = ("_temporary", "_delta_log", "__MACOSX")
_DATASET_CARDS = ("dataset_info.json", "dataset_infos.json")
# Files that hold no rows: documents, pictures, code, and what Spark and `datasets` keep.
_NO_DATA = re.compile(
    r"(readme|licen[cs]e|_[^.]*$|dataset_infos?\.json|cache-\w{16}.*\.arrow)"
    r"|.*\.(md|rst|html|pdf|png|jpg|py|ipynb|sh|ya?ml|log|crc)$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Folder:
    """A folder's files, by their paths from `root`. `name` is what messages call it.

    `descriptions` are the JSON files that `save_to_disk` writes beside its shards, and `splits`
    are those that it declares. `unread` are those of `left_out` that may hold rows too.
    """

    root: Path
    name: str
    shards: list[str]
    descriptions: list[str]
    left_out: list[str]
    unread: list[str]
    splits: list[str]

    def of_split(self, split: str | None) -> Self:
        """The folder with the shards of one split. If it has several, `split` must choose."""
        if split == ALL or self.descriptions == ["dataset_info.json", "state.json"]:
            return self
        if self.splits:
            split = choose_split(self.splits, split, self.name)
            return self._only(split, self.splits, lambda own, file: file.startswith(f"{own}/"))
        named = usual_splits(*self.shards, *self.unread)
        if not split:
            others = [shard for shard in self.shards if not usual_splits(shard)]
            if "train" in named and len(named + others) > 1:
                raise unchosen(named + others, self.name)
            return self
        if any(is_named_for(split, shard) for shard in self.shards):
            return self._only(split, named, is_named_for)
        if named:
            raise InputError(
                f"No shard of {self.name} has the word {split!r} in its path: they are "
                f"{quoted(self.shards)}. Choose another --split, or give that file's own path."
            )
        return self  # a column has to say which rows are of the split

    @property
    def omissions(self) -> list[Omission]:
        what = f"the files {quoted(self.unread)} of {self.name}"
        return [Omission("files", what)] if self.unread else []

    def warn_of_left_out(self) -> None:
        if (self.root / RECEIPTS).is_dir() and not (self.root / FINISHED).exists():
            warn(f"{self.name} is from an `apply` that has not finished, and may lack shards.")
        if self.left_out:
            tables_first = sorted(self.left_out, key=lambda name: _format(name) not in SUFFIXES)
            warn(
                f"The shards of {self.name} are {len(self.shards):,} {_format(self.shards[0])} "
                f"files. Left out: {quoted(tables_first, 20)}."
            )

    def _only(self, split: str, splits: list[str], is_of: Callable[[str, str], bool]) -> Self:
        """Keep the shards of `split`. A file of none of the `splits` may belong to it too."""
        shards = [shard for shard in self.shards if is_of(split, shard)]
        if not shards:
            raise InputError(f"That split of {self.name} has no rows. Choose another with --split.")
        others = sorted({*self.shards} - {*shards})
        unread = [
            file
            for file in (*others, *self.unread)
            if is_of(split, file) or not any(is_of(each, file) for each in splits)
        ]
        return replace(self, shards=shards, left_out=[*others, *self.left_out], unread=unread)


def list_folder(root: Path, name: str) -> Folder:
    """Find the shards: the files of the format with the most bytes, in the order of paths."""
    files, skipped = _walk(root)
    descriptions, saved = _saved_datasets(root, files)
    tables = [
        file
        for file in files
        if _format(file) in SUFFIXES and Path(file).name not in _DATASET_CARDS
    ]
    shards = saved if descriptions else _of_main_format(root, tables)
    if not shards:
        raise InputError(
            f"{name} holds no shards: no file ends in .parquet, .jsonl, .csv or the like. "
            f"It holds {quoted([*files, *skipped]) or 'nothing'}."
        )
    for shard in shards:
        if not (root / shard).exists():
            raise InputError(
                f"The shard {shard} of {name} is missing, or is a link to nothing. Copy it again."
            )
    others = sorted({*files} - {*shards, *descriptions})
    unread = [file for file in others if not _NO_DATA.match(Path(file).name)]
    splits = _declared(root / "dataset_dict.json", "splits") or []
    return Folder(root, name, shards, descriptions, sorted([*others, *skipped]), unread, splits)


def choose_split(splits: list[str], split: str | None, name: str) -> str:
    """The declared split to read."""
    if not split and len(splits) > 1:
        raise unchosen(splits, name)
    if split and split not in splits:
        raise InputError(
            f"{name} has the splits {quoted(splits)}, and no {split!r}. Choose with --split."
        )
    return split or splits[0]


def partition_of(shard: str) -> dict[str, str | None]:
    """The columns that Hive's layout keeps in a path, such as `gender=f/part-0.parquet`."""
    pairs = (part.partition("=") for part in Path(shard).parts[:-1])
    return {
        unquote(column): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for column, sign, value in pairs
        if column and sign
    }


def _walk(root: Path) -> tuple[list[str], list[str]]:
    """The files, and what is skipped: hidden names, tools' folders, and second ways to a file.

    Links are followed last, so a file that has a name of its own goes under that name.
    """
    files, skipped, seen = [], [], set()
    waiting, links = [root], list[Path]()
    while waiting or links:
        path = waiting.pop() if waiting else links.pop(0)
        name, real = path.relative_to(root), os.path.realpath(path)
        is_foreign = name.name.startswith(".") or name.name in _TOOL_FOLDERS
        if is_foreign or real in seen:
            skipped.append(name.as_posix() + "/" * path.is_dir())
            continue
        seen.add(real)
        if not path.is_dir():
            files.append(name)
            continue
        for inner in sorted(path.iterdir()):
            if inner.name not in (FINISHED, RECEIPTS):
                (links if inner.is_symlink() else waiting).append(inner)
    return [file.as_posix() for file in sorted(files)], skipped


def _saved_datasets(root: Path, files: list[str]) -> tuple[list[str], list[str]]:
    """The descriptions and the shards, if `save_to_disk` wrote the folder or its subfolders."""
    descriptions, shards = [], []
    for file in map(Path, files):
        if file.name == "dataset_dict.json" and _declared(root / file, "splits"):
            descriptions.append(file)
        if file.name == "state.json" and (own := _declared(root / file, "_data_files")) is not None:
            descriptions += [file.with_name("dataset_info.json"), file]
            shards += [file.with_name(Path(each["filename"]).name) for each in own]
    present = [each.as_posix() for each in descriptions if (root / each).exists()]
    return present, [each.as_posix() for each in shards]


def _declared(path: Path, key: str) -> Any:
    with suppress(FileNotFoundError, ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content.get(key)
    return None


def _of_main_format(root: Path, tables: list[str]) -> list[str]:
    sizes: Counter[str] = Counter()
    for table in tables:
        sizes[_format(table)] += (root / table).stat().st_size if (root / table).exists() else 0
    main = max(sizes, key=lambda each: sizes[each], default=None)
    return [table for table in tables if _format(table) == main]


def _format(name: str) -> str:
    return suffix_of(Path(name)).replace(".ndjson", ".jsonl")
