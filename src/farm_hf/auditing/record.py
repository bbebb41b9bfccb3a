"""What a report says of its own making, so that it can be filed and repeated."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from .. import __version__

_invocation: ContextVar[tuple[str, list[str]] | None] = ContextVar("invocation", default=None)


@contextmanager
def invoked(command: str, files: list[str]) -> Iterator[None]:
    """Let the reports that are made in the block record this command and these files' hashes."""
    token = _invocation.set((command, files))
    try:
        yield
    finally:
        _invocation.reset(token)


def new_record(call: str, arrays: Iterable[np.ndarray]) -> dict[str, str]:
    """Record the date, the version, the command, and a hash of the measured `arrays`."""
    command, files = _invocation.get() or (call, [])
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "version": __version__,
        "command": command,
        "data_sha256": digest.hexdigest(),
        **{f"sha256 of {name}": file_hash([name]) for name in files if Path(name).is_file()},
    }


def file_hash(paths: Iterable[str | Path]) -> str:
    """Hash the files one after another, as `cat FILES | sha256sum` does."""
    digest = hashlib.sha256()
    for path in paths:
        with open(path, "rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
