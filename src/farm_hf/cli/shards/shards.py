"""A folder of shards into another, shared among processes and resumed after a kill.

The processes share nothing but the output folder's receipts and locks, so they need no process
group, and their number may change.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from accelerate.utils import get_cpu_distributed_information
from filelock import FileLock, Timeout

from ...devices import choose_device
from ...errors import InputError, counted, quoted, tell, warn
from ...io.folders import FINISHED, list_folder
from ...io.reading import Source
from ...io.writing import write_empty, writer_for
from ...saving import fingerprint
from .receipts import VERSION, Receipt, Receipts

# Writes what the file of this name becomes to the path, and returns its number of rows. For a
# shard without rows it writes nothing.
Convert = Callable[[str, Path], int]


@dataclass(frozen=True)
class Process:
    """`local_rank` is None for a process that no launcher has numbered."""

    rank: int
    count: int
    local_rank: int | None

    @classmethod
    def launched(cls) -> Self:
        """Tasks of `srun` get no fixed share: a script may give each a folder of its own."""
        found = get_cpu_distributed_information()
        if found.world_size > 1:
            return cls(found.rank, found.world_size, found.local_rank)
        task = os.environ.get("SLURM_LOCALID")
        return cls(0, 1, int(task) if task else None)

    def device(self, given: str | None) -> str | None:
        """Each process of a machine takes an accelerator of its own, unless one is named."""
        device = choose_device(given)
        if self.local_rank is None or device.type == "cpu" or ":" in (given or ""):
            return given
        return f"{device.type}:{self.local_rank % torch.accelerator.device_count()}"


class Shards:
    def __init__(self, root: Path, output: Path, overwrite: bool, process: Process) -> None:
        self._folder, self._output = list_folder(root, root.resolve().name), output
        self._overwrite, self._process = overwrite, process
        self._receipts = Receipts(output)
        self._has_claimed = False
        real, inputs = output.resolve(), (root / name for name in self._folder.shards)
        holds_inputs = any(path.resolve().is_relative_to(real) for path in inputs)
        if holds_inputs or real.is_relative_to(root.resolve()) or output.is_file():
            raise InputError(f"--output must be a folder apart from {root}, and {output} is not.")
        for name in self._folder.shards:
            writer_for(output / name)
        self._folder.warn_of_left_out()

    def write(self, settings: Any, convert: Convert) -> int | None:
        """`convert` each shard that is this process's and not yet done; count all of their rows."""
        self._jobs = {
            name: json.dumps([settings, stat.st_size, stat.st_mtime_ns])
            for name in (*self._folder.shards, *self._folder.descriptions)
            for stat in [(self._folder.root / name).stat()]
        }
        self._run = hashlib.sha256(json.dumps(self._jobs).encode()).hexdigest()
        self._receipts.folder.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(self._receipts.folder / "lock")
        mine = self._folder.shards[self._process.rank :: self._process.count]
        with self._lock:
            if self._outdated() or not all(map(self._is_written, self._jobs)):
                (self._output / FINISHED).unlink(missing_ok=True)
            left = [name for name in mine if not self._is_done(name)]
        if len(left) < len(mine):
            warn(f"{len(mine) - len(left):,} of {len(mine):,} shards are done already, and kept.")
        if read := self._convert(left, convert):
            rows, files = counted(sum(read.values()), "row"), counted(len(read), "file")
            tell(f"Read {rows} from {files} in {self._folder.root}.")
        self._finish()
        return sum(map(self._rows, mine)) if mine else None

    def _convert(self, names: list[str], convert: Convert) -> dict[str, int]:
        """The rows of each shard that this process converted.

        A shard that another process is working on is passed over, and waited for at the end.
        """
        read: dict[str, int] = {}
        for waits in (False, True):
            for name in (name for name in names if name not in read):
                with suppress(Timeout), self._shard_lock(name).acquire(blocking=waits):
                    if not self._is_done(name):
                        read[name] = self._make(name, convert)
        return read

    def _finish(self) -> None:
        """Once all shards are done: writes the empty ones, the descriptions and `_SUCCESS`."""
        shards = self._folder.shards
        with self._lock:
            self._require_claim()
            if not all(map(self._is_done, shards)):
                return
        full = [name for name in shards if self._rows(name)]
        if not full:
            raise InputError(f"No shard of {self._folder.root} has any rows.")
        for name in sorted(self._jobs.keys() - {*full}):
            is_description = name in self._folder.descriptions
            write = self._copy_description if is_description else partial(self._empty, full)
            with self._shard_lock(name):
                if not self._is_written(name):
                    self._make(name, write)
        with self._lock:
            self._claim()
            if all(map(self._is_written, self._jobs)):
                (self._output / FINISHED).touch()

    def _make(self, name: str, convert: Convert) -> int:
        scratch, target = self._receipts.path(name).with_suffix(""), self._output / name
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            rows = convert(name, staged := scratch / target.name)
            made = fingerprint(staged) if staged.exists() else None
            with self._lock:
                self._claim()
                self._require_ours(name)
                # The receipt comes first: without its shard it counts for nothing.
                self._receipts.put(Receipt(name, self._jobs[name], rows, made, VERSION), scratch)
                if made:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    os.replace(staged, target)
            return rows
        finally:
            shutil.rmtree(scratch)

    def _claim(self) -> None:
        """Before this run's first result arrives, all others go, so that two runs never mix."""
        self._require_claim()
        if self._has_claimed:
            return
        for name in self._outdated():
            (self._output / FINISHED).unlink(missing_ok=True)
            self._receipts.discard(name)
        (self._receipts.folder / "run").write_text(self._run)
        self._has_claimed = True

    def _require_claim(self) -> None:
        if self._has_claimed and (self._receipts.folder / "run").read_text() != self._run:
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
            receipt
            for receipt in self._receipts.all()
            if receipt.job != self._jobs.get(receipt.name) and self._receipts.holds(receipt)
        ]
        names = [receipt.name for receipt in others]
        if others and not self._overwrite:
            origin = "another model, input or options"
            if any(receipt.version < VERSION for receipt in others):
                origin = "an earlier farm-hf, which recorded too little of its model to go on from"
            raise InputError(
                f"{self._output} holds {quoted(names, 3)} from {origin}. Choose another folder, "
                "or replace them with --overwrite."
            )
        return [*names, *damaged]

    def _require_ours(self, name: str) -> None:
        receipt, path = self._receipts.get(name), self._output / name
        if os.path.lexists(path) and not (receipt and self._receipts.holds(receipt)):
            raise InputError(
                f"{path} is not as farm-hf wrote it, so it is left alone. Move it, or choose "
                "another folder."
            )

    def _is_done(self, name: str) -> bool:
        """An empty shard is done once it has been read, though its file comes last.

        `_outdated` has compared the files with their receipts, so this need not read them.
        """
        receipt = self._receipts.get(name)
        if not receipt or receipt.job != self._jobs[name]:
            return False
        return not receipt.made or (self._output / name).exists()

    def _is_written(self, name: str) -> bool:
        return self._is_done(name) and (self._output / name).exists()

    def _rows(self, name: str) -> int:
        receipt = self._receipts.get(name)
        return receipt.rows if receipt else 0

    def _shard_lock(self, name: str) -> FileLock:
        return FileLock(self._receipts.path(name).with_suffix(".lock"))

    def _empty(self, full: list[str], name: str, to: Path) -> int:
        """Readers take a folder's columns from any shard, so it gets those of its neighbour."""
        like = self._output / max(full, key=lambda each: len(os.path.commonpath([each, name])))
        write_empty(to, next(Source(str(like)).shard(like, like.name)))
        return 0

    def _copy_description(self, name: str, to: Path) -> int:
        """Without its features, a data set takes those that its shards now have."""
        content = json.loads((self._folder.root / name).read_text("utf-8"))
        content.pop("features", None)
        to.write_text(json.dumps(content, indent=2))
        return 0
