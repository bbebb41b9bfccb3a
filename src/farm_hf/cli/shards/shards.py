"""Converts a folder of shards into another, shared among processes and resumed after a kill.

Each process takes the shards of its rank. They share nothing but the output folder, so they need
no process group, and their number may change.
"""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from accelerate.utils import get_cpu_distributed_information
from filelock import FileLock

from ...devices import choose_device
from ...errors import InputError, counted, quoted, tell, warn
from ...io.folders import FINISHED, Folder, list_folder
from ...io.reading import Source
from ...io.writing import write_empty, writer_for
from ...saving import fingerprint
from .receipts import Receipt, Receipts

# Writes what the file of this name becomes to the path, and returns its number of rows. For a
# shard without rows it writes nothing.
Convert = Callable[[str, Path], int]
_SRUN = ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID")


@dataclass(frozen=True)
class Process:
    """This process among those of a launcher, which numbers them on each machine too."""

    rank: int = 0
    count: int = 1
    local_rank: int = 0

    @classmethod
    def launched(cls) -> Self:
        found = get_cpu_distributed_information()
        if found.world_size == 1 and all(name in os.environ for name in _SRUN):
            return cls(*(int(os.environ[name]) for name in _SRUN))
        return (
            cls(found.rank, found.world_size, found.local_rank) if found.world_size > 1 else cls()
        )

    def device(self, given: str | None) -> str | None:
        """An accelerator of this process's own, unless one is named."""
        device = choose_device(given)
        if self.count == 1 or device.type == "cpu" or ":" in (given or ""):
            return given
        return f"{device.type}:{self.local_rank % torch.accelerator.device_count()}"


def convert_shards(
    folder: Folder, output: Path, settings: Any, convert: Convert, overwrite: bool, process: Process
) -> int | None:
    """Convert this process's shards that are not yet done, and count the rows of all of its shards.

    `settings` are all that decides the results. Shards that were made under others never mix in.
    """
    jobs = {
        name: json.dumps([settings, stat.st_size, stat.st_mtime_ns])
        for name in (*folder.shards, *folder.descriptions)
        for stat in [(folder.root / name).stat()]
    }
    mine = folder.shards[process.rank :: process.count]
    if process.count > 1:
        tell(f"Process {process.rank} of {process.count} takes {counted(len(mine), 'shard')}.")
    run = _Run(folder, output, jobs, overwrite)
    left = run.start(mine)
    if len(left) < len(mine):
        warn(f"{len(mine) - len(left):,} of {len(mine):,} shards are done already, and kept.")
    if read := [run.make(name, convert) for name in left]:
        rows, files = counted(sum(read), "row"), counted(len(read), "file")
        tell(f"Read {rows} from {files} in {folder.root}.")
    run.finish()
    return sum(map(run.rows, mine)) if mine else None


def list_shards(root: Path, output: Path) -> Folder:
    """The shards of `root`, if `output` can take them."""
    folder, real = list_folder(root, root.resolve().name), output.resolve()
    holds_inputs = any((root / name).resolve().is_relative_to(real) for name in folder.shards)
    if holds_inputs or real.is_relative_to(root.resolve()) or output.is_file():
        raise InputError(f"--output must be a folder apart from {root}, and {output} is not.")
    for name in folder.shards:
        writer_for(output / name)
    folder.warn_of_left_out()
    return folder


class _Run:
    """Writes into an output folder. `jobs` describes what each file is to be made from."""

    def __init__(self, folder: Folder, output: Path, jobs: dict[str, str], overwrite: bool) -> None:
        self._folder, self._output, self._jobs, self._overwrite = folder, output, jobs, overwrite
        self._receipts = Receipts(output)
        self._receipts.folder.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(self._receipts.folder / "lock")
        self._id = hashlib.sha256(json.dumps(jobs).encode()).hexdigest()[:24]
        self._has_delivered = False

    def start(self, names: list[str]) -> list[str]:
        """Return those of `names` that are still to be made."""
        with self._lock:
            if self._outdated() or not all(map(self._is_written, self._jobs)):
                (self._output / FINISHED).unlink(missing_ok=True)
            return [name for name in names if not self._is_done(name)]

    def make(self, name: str, convert: Convert) -> int:
        """Stage one file, rename it into place, and return its number of rows."""
        target = self._output / name
        with tempfile.TemporaryDirectory(
            prefix=f"{self._id}-", dir=self._receipts.folder
        ) as scratch:
            rows = convert(name, staged := Path(scratch, target.name))
            made = fingerprint(staged) if staged.exists() else None
            with self._lock:
                self._clear_other_runs()
                self._require_ours(name)
                # The receipt comes first: without its shard it counts for nothing.
                self._receipts.put(Receipt(name, self._jobs[name], rows, made), Path(scratch))
                if made:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    os.replace(staged, target)
        return rows

    def finish(self) -> None:
        """If all shards are done, write the empty ones, the descriptions and `_SUCCESS`."""
        with self._lock:
            if not all(map(self._is_done, self._folder.shards)):
                return
            if not (full := [name for name in self._folder.shards if self.rows(name)]):
                raise InputError(f"No shard of {self._folder.root} has any rows.")
            self._clear_other_runs()
            for name in (name for name in self._jobs if not self._is_written(name)):
                is_description = name in self._folder.descriptions
                self.make(name, self._described if is_description else partial(self._empty, full))
            for killed in self._receipts.folder.glob(f"{self._id}-*"):
                shutil.rmtree(killed, ignore_errors=True)
            (self._output / FINISHED).touch()

    def rows(self, name: str) -> int:
        receipt = self._receipts.get(name)
        return receipt.rows if receipt else 0

    def _clear_other_runs(self) -> None:
        """Remove their files before this run's first one arrives, and stop if one takes over."""
        current = self._receipts.folder / "run"
        if not self._has_delivered:
            for name in self._outdated():
                (self._output / FINISHED).unlink(missing_ok=True)
                self._receipts.discard(name)
            current.write_text(self._id)
            self._has_delivered = True
        elif current.read_text() != self._id:
            raise InputError(
                f"Another run, with another model, input or options, has taken over {self._output} "
                "while this one was working. Give each run a folder of its own."
            )

    def _outdated(self) -> list[str]:
        """The files of other runs that this one must remove. It stops if it may not."""
        damaged = self._receipts.damaged()
        for name in self._jobs.keys() - {*damaged}:
            self._require_ours(name)
        others = [
            receipt.name
            for receipt in self._receipts.all()
            if receipt.job != self._jobs.get(receipt.name) and self._receipts.holds(receipt)
        ]
        if others and not self._overwrite:
            raise InputError(
                f"{self._output} holds {quoted(others, 3)} from another model, input or options. "
                "Choose another folder, or replace them with --overwrite."
            )
        return [*others, *damaged]

    def _require_ours(self, name: str) -> None:
        receipt, path = self._receipts.get(name), self._output / name
        if os.path.lexists(path) and not (receipt and self._receipts.holds(receipt)):
            raise InputError(
                f"{path} is not as farm-hf wrote it, so it is left alone. Move it, or choose "
                "another folder."
            )

    def _is_done(self, name: str) -> bool:
        """Whether a shard has been converted. An empty one's file is written only at the end.

        `_outdated` has compared the files with their receipts, so this need not read them.
        """
        receipt = self._receipts.get(name)
        if not receipt or receipt.job != self._jobs[name]:
            return False
        return not receipt.made or (self._output / name).exists()

    def _is_written(self, name: str) -> bool:
        return self._is_done(name) and (self._output / name).exists()

    def _empty(self, full: list[str], name: str, to: Path) -> int:
        """Write an empty shard with its neighbour's columns, since readers take any shard's."""
        like = self._output / max(full, key=lambda each: len(os.path.commonpath([each, name])))
        write_empty(to, next(Source(str(like)).shard(like, like.name)))
        return 0

    def _described(self, name: str, to: Path) -> int:
        """Copy a data set's description without its features, which the shards now decide."""
        content = json.loads((self._folder.root / name).read_text("utf-8"))
        content.pop("features", None)
        to.write_text(json.dumps(content, indent=2))
        return 0
