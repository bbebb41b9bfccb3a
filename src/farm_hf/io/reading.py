"""A file, a folder or a Hub data set as Arrow batches, or as DataFrames indexed by row number."""

import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..data.omissions import Omission
from ..errors import InputError, counted, quoted, tell
from . import batch
from .batch import Batch
from .folders import choose_split, list_folder
from .formats import FORMATS, SUFFIXES, numbered, read_format
from .opening import compression, readable, suffix_of
from .splits import ALL, require_one_split, rows_of_split
from .stacking import stacked, with_same_classes


@dataclass(frozen=True)
class Table:
    """All the rows of a source, and what it holds beside them.

    Attributes:
        frame: The rows, indexed by their place in their file.
        unread: The files or sheets that may hold further rows.
        lacking: For each column that some shards lack, a mask of their rows.
    """

    frame: pd.DataFrame
    unread: list[Omission]
    lacking: dict[str, np.ndarray]


@dataclass(frozen=True)
class Source:
    """A file, a folder or a data set's name, and how to read it.

    `wanted` columns help to find the header. `class_names` shows a `ClassLabel` by name.
    """

    name: str
    wanted: Sequence[str] = ()
    split: str | None = None
    class_names: bool = True
    encoding: str | None = None

    def batches(self) -> Iterator[Batch]:
        """Yield all rows, and then tell the user how many there were."""
        rows, files = 0, set[str]()
        path = Path(self.name)
        batches = self._read(path, path.name)
        if self.split and self.split != ALL and path.exists():
            batches = rows_of_split(batches, self.split, self.name)
        for each in batches:
            rows += len(each.rows)
            files.add(each.shard)
            yield each
        if not rows:
            raise InputError(f"{self.name} has no rows. It needs a header, and rows below it.")
        origin = f"{counted(len(files), 'file')} in {self.name}" if any(files) else self.name
        tell(f"Read {counted(rows, 'row')} from {origin}.")

    def shard(self, path: Path, name: str) -> Iterator[Batch]:
        """The rows of one file of a folder, which may have none. Messages call it `name`."""
        return replace(self, name=name, split=None)._read(path, name)

    def table(self) -> pd.DataFrame:
        return self._gathered().frame

    def read(self) -> Table:
        """The rows to fit on or to audit. Training rows beside others need a choice of `split`."""
        table = self._gathered()
        if not self.split:
            require_one_split(table.frame, self.name)
        return table

    def _gathered(self) -> Table:
        frames, unread = [], dict[Omission, None]()
        for each in self.batches():
            frames.append(self._frame(each))
            unread |= dict.fromkeys(each.unread)
        if all(frame.columns.equals(frames[0].columns) for frame in frames):
            return Table(pd.concat(frames), list(unread), {})
        _refuse_namesakes(frames, self.name)
        whole, sizes = pd.concat(frames), list(map(len, frames))
        lacks = {name: [name not in frame for frame in frames] for name in whole}
        lacking = {name: np.repeat(each, sizes) for name, each in lacks.items() if any(each)}
        return Table(whole, list(unread), lacking)

    def _frame(self, rows: Batch) -> pd.DataFrame:
        frame = rows.frame(self.wanted)
        for column, names in rows.class_names().items() if self.class_names else ():
            frame[column] = frame[column].map(dict(enumerate(names))).astype(object)
        return frame

    def _read(self, path: Path, name: str) -> Iterator[Batch]:
        if path.is_dir():
            yield from self._read_folder(path, name or path.resolve().name)
        elif path.exists():
            with readable(self.name):
                if _is_archive(path):
                    yield from self._read_archive(path, name)
                else:
                    yield from read_format(path, name, self.wanted, self.encoding)
        elif suffix_of(path) not in SUFFIXES and not compression(path):
            yield from self._read_from_hub()
        elif "://" in self.name:
            raise InputError(f"{self.name} is a URL. Download the file, and give its path.")
        else:
            raise InputError(f"There is no file {self.name}. Check its name and folder.")

    def _read_folder(self, root: Path, name: str) -> Iterator[Batch]:
        folder = list_folder(root, name).of_split(self.split)
        folder.warn_of_left_out()
        shards = ((each, self.shard(root / each, f"{name}/{each}")) for each in folder.shards)
        batches: Iterator[Batch] = (
            replace(each, unread=[*folder.omissions, *each.unread])
            for each in stacked(shards, name)
        )
        return batches if self.class_names else with_same_classes(batches, name)

    def _read_archive(self, path: Path, name: str) -> Iterator[Batch]:
        with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as scratch:
            members = Counter(each.filename for each in archive.infolist() if not each.is_dir())
            if repeated := [member for member, count in members.items() if count > 1]:
                raise InputError(
                    f"{name} holds more than one file called {quoted(repeated)}, as adding to a "
                    "zip can leave them. Pack it again, with a name of its own for each file."
                )
            archive.extractall(scratch)
            yield from self._read_folder(Path(scratch), name)

    def _read_from_hub(self) -> Iterator[Batch]:
        import datasets

        try:
            splits = datasets.load_dataset(self.name)
        except Exception as error:  # datasets and the Hub client raise a dozen unrelated types
            reason = (str(error).strip() or type(error).__name__).splitlines()[0]
            raise InputError(
                f"{self.name} is no file, and could not be loaded as a data set: {reason} "
                f"Give one of: {FORMATS}."
            ) from None
        if self.split == ALL:
            data = datasets.concatenate_datasets(list(splits.values()))
        else:
            data = splits[choose_split(list(splits), self.split, self.name)]
        metadata = data.features.arrow_schema.metadata
        tables = data.with_format("arrow").iter(batch.CHUNK_ROWS)
        return numbered(table.replace_schema_metadata(metadata) for table in tables)


def _is_archive(path: Path) -> bool:
    """Whether a zip is read as a folder, and not as one compressed file such as `a.csv.zip`."""
    if compression(path) != "zip":
        return False
    with zipfile.ZipFile(path) as archive:
        members = archive.namelist()
    if len(members) != 1:
        return True
    return suffix_of(path) not in SUFFIXES and suffix_of(Path(members[0])) in SUFFIXES


def _refuse_namesakes(frames: list[pd.DataFrame], source: str) -> None:
    """Refuse repeated column names, since shards that differ are lined up by name."""
    for frame in frames:
        if repeated := quoted(frame.columns[frame.columns.duplicated()]):
            raise InputError(
                f"{source}, row {frame.index[0]}: more than one column is named {repeated}, and "
                "the shards' columns differ. Rename one."
            )
