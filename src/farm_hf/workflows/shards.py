"""A folder of shards into another, shared among processes and resumed after a kill.

Each shard that is written has a receipt: what it was made from, and what it looks like. The
processes share nothing else, so they need no process group, and their number may change.
"""

import hashlib
import json
import os
import shutil
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from accelerate.utils import get_cpu_distributed_information
from filelock import FileLock

from ..devices import choose_device
from ..errors import InputError, quoted, warn
from ..io.reading import SUFFIXES, NoRows
from ..io.text import suffix_of
from ..io.writing import writer_for
from ..saving import fingerprint

FINISHED = "_SUCCESS"
# What `save_to_disk` writes beside its shards.
_DATASET_FILES = ("dataset_dict.json", "dataset_info.json", "state.json")


@dataclass(frozen=True)
class Process:
    rank: int
    count: int
    local_rank: int

    @classmethod
    def launched(cls) -> Self:
        found = get_cpu_distributed_information()
        return cls(found.rank, found.world_size, found.local_rank)

    def device(self, given: str | None) -> str | None:
        """Each process of a machine takes an accelerator of its own, unless one is named."""
        device = choose_device(given)
        if self.count == 1 or device.type == "cpu" or ":" in (given or ""):
            return given
        return f"{device.type}:{self.local_rank % torch.accelerator.device_count()}"


class Shards:
    def __init__(self, folder: Path, output: Path, overwrite: bool, process: Process) -> None:
        self._folder, self._output = folder, output
        self._overwrite, self._process = overwrite, process
        self._receipts = output / ".farm-hf"
        inner, outer = sorted((folder.resolve(), output.resolve()), reverse=True)
        if inner.is_relative_to(outer) or output.is_file():
            raise InputError(f"--output must be a folder apart from {folder}, and {output} is not.")
        self._names, self._described = _listed(folder)
        writer_for(output / self._names[0])

    def write(self, settings: Any, convert: Callable[[Path, Path], int]) -> int | None:
        """`convert` each shard that is this process's and not yet done; count all of their rows."""
        self._jobs = {
            name: json.dumps([settings, stat.st_size, stat.st_mtime_ns])
            for name in (*self._names, *self._described)
            for stat in [(self._folder / name).stat()]
        }
        self._receipts.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(self._receipts / "lock")
        with self._lock:
            self._outdated = self._check()
            mine = self._names[self._process.rank :: self._process.count]
            left = [name for name in mine if not self._done(name)]
        if len(left) < len(mine):
            warn(f"{len(mine) - len(left):,} of {len(mine):,} shards are done already, and kept.")
        for name in left:
            self._make(name, convert)
        with self._lock:
            if all(map(self._done, self._names)):
                self._remove_outdated()
                for name in (name for name in self._described if not self._done(name)):
                    self._make(name, _copy_description)
                (self._output / FINISHED).touch()
            return sum(self._receipt(name)["rows"] for name in mine) if mine else None

    def _check(self) -> list[str]:
        """The shards of an earlier run that this one must remove, if it may."""
        known = [json.loads(path.read_text())["name"] for path in self._receipts.glob("*.json")]
        for name in (name for name in self._jobs if not self._ours(name)):
            if os.path.lexists(self._output / name):
                raise InputError(
                    f"{self._output / name} is not as farm-hf wrote it, so it is left alone. "
                    "Move it, or choose another folder."
                )
        outdated = [name for name in known if self._ours(name) and not self._done(name)]
        if outdated and not self._overwrite:
            raise InputError(
                f"{self._output} holds {quoted(outdated, 3)} from another model, input or "
                "options. Choose another folder, or replace them with --overwrite."
            )
        return outdated

    def _make(self, name: str, convert: Callable[[Path, Path], int]) -> None:
        scratch, target = self._receipt_path(name).with_suffix(""), self._output / name
        # Only a second run of the same job would wait here.
        with FileLock(scratch.with_suffix(".lock")):
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
            try:
                staged, rows = scratch / target.name, 0
                with suppress(NoRows):
                    rows = convert(self._folder / name, staged)
                made = fingerprint(staged) if rows else None
                receipt = {"name": name, "job": self._jobs[name], "rows": rows, "made": made}
                (scratch / "receipt").write_text(json.dumps(receipt))
                with self._lock:
                    self._remove_outdated()
                    # The receipt comes first: without its shard it counts for nothing.
                    os.replace(scratch / "receipt", self._receipt_path(name))
                    if rows:
                        target.parent.mkdir(parents=True, exist_ok=True)
                        os.replace(staged, target)
            finally:
                shutil.rmtree(scratch)

    def _remove_outdated(self) -> None:
        """Only once there is a new result, and then all, so that two runs' shards never mix."""
        (self._output / FINISHED).unlink(missing_ok=True)
        while self._outdated:
            if self._ours(name := self._outdated.pop()) and not self._done(name):
                (self._output / name).unlink(missing_ok=True)
                self._receipt_path(name).unlink()

    def _receipt_path(self, name: str) -> Path:
        return self._receipts / f"{hashlib.sha256(os.fsencode(name)).hexdigest()[:24]}.json"

    def _receipt(self, name: str) -> dict[str, Any]:
        path = self._receipt_path(name)
        return json.loads(path.read_text()) if path.exists() else {}

    def _ours(self, name: str) -> bool:
        receipt, path = self._receipt(name), self._output / name
        return bool(receipt) and receipt["made"] == (fingerprint(path) if path.exists() else None)

    def _done(self, name: str) -> bool:
        return self._receipt(name).get("job", "") == self._jobs.get(name) and self._ours(name)


def _listed(folder: Path) -> tuple[list[str], list[str]]:
    """The shards, which are the files of the format with the most bytes, and their description."""
    files = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    files = [file for file in files if not any(part[0] in "._" for part in file.parts)]
    described = [file for file in files if file.name in _DATASET_FILES]
    tables = [
        file
        for file in files
        if suffix_of(file) in SUFFIXES and file not in described and not file.match("cache-*.arrow")
    ]
    sizes: Counter[str] = Counter()
    for file in tables:
        sizes[suffix_of(file)] += (folder / file).stat().st_size
    if not sizes:
        raise InputError(f"{folder} holds no shards: no file ends in .parquet, .jsonl or the like.")
    shards = [file for file in tables if suffix_of(file) == sizes.most_common(1)[0][0]]
    if others := sorted({*files} - {*shards, *described}):
        warn(f"The shards are the {suffix_of(shards[0])} files. Left out: {quoted(others)}.")
    return [file.as_posix() for file in shards], [file.as_posix() for file in described]


def _copy_description(path: Path, to: Path) -> int:
    """Without its features, a data set takes those that its shards now have."""
    content = json.loads(path.read_text("utf-8"))
    content.pop("features", None)
    return to.write_text(json.dumps(content, indent=2))
