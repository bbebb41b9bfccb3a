"""What an output folder remembers of each shard: what it was made from, and what it looks like."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from ...io.folders import RECEIPTS
from ...saving import fingerprint


@dataclass(frozen=True)
class Receipt:
    """One shard's record. `job` is its input and model, and `made` its file's fingerprint."""

    name: str
    job: str
    rows: int
    made: str | None


class Receipts:
    """The receipts in an output folder."""

    def __init__(self, output: Path) -> None:
        self._output, self.folder = output, output / RECEIPTS

    def path(self, name: str) -> Path:
        return self.folder / f"{hashlib.sha256(os.fsencode(name)).hexdigest()[:24]}.json"

    def get(self, name: str) -> Receipt | None:
        return _load(self.path(name))

    def all(self) -> list[Receipt]:
        return list(filter(None, map(_load, sorted(self.folder.glob("*.json")))))

    def put(self, receipt: Receipt, scratch: Path) -> None:
        (staged := scratch / ".receipt").write_text(json.dumps(asdict(receipt)))
        os.replace(staged, self.path(receipt.name))

    def holds(self, receipt: Receipt) -> bool:
        """Whether the file is as its receipt describes it."""
        path = self._output / receipt.name
        return receipt.made == (fingerprint(path) if path.exists() else None)

    def damaged(self) -> list[str]:
        """The files whose receipts cannot be read, as happens after a loss of power."""
        unreadable = {path for path in self.folder.glob("*.json") if not _load(path)}
        files = self._output.rglob("*") if unreadable else ()
        names = (path.relative_to(self._output).as_posix() for path in files)
        return [name for name in names if self.path(name) in unreadable]

    def discard(self, name: str) -> None:
        """Removes a file and its receipt."""
        (self._output / name).unlink(missing_ok=True)
        self.path(name).unlink(missing_ok=True)


def _load(path: Path) -> Receipt | None:
    with suppress(FileNotFoundError, ValueError, TypeError, KeyError):
        saved = json.loads(path.read_bytes())
        return Receipt(*(saved[field.name] for field in fields(Receipt)))
    return None
