"""Stores each run as JSON, with its seed, commit and versions, and skips those already there."""

import json
import platform
import re
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

_PACKAGES = ("farm-hf", "torch", "transformers", "scikit-learn", "numpy")


class Store:
    """One JSON Lines file for each experiment. `again` replaces stored runs with new ones."""

    def __init__(self, folder: Path, again: bool = False) -> None:
        self.folder, self.again, self._fresh = folder, again, []
        commit()  # before the tree can change under a long run
        folder.mkdir(parents=True, exist_ok=True)

    def records(self, experiment: str) -> list[dict[str, Any]]:
        path = self.folder / f"{experiment}.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def once(
        self, experiment: str, key: dict[str, Any], measure: Callable[[], dict]
    ) -> dict[str, Any]:
        """The stored record for `key`, measured first if there is none."""
        stale = self.again and (experiment, key) not in self._fresh
        for record in [] if stale else self.records(experiment):
            if record["key"] == key:
                return record
        figures = {k: round(v, 5) if isinstance(v, float) else v for k, v in measure().items()}
        record = {"key": key, "figures": figures, "environment": environment()}
        with FileLock(Path(tempfile.gettempdir(), "farm-hf-benchmarks.lock")):
            kept = {json.dumps(each["key"]): each for each in [*self.records(experiment), record]}
            text = "".join(json.dumps(each) + "\n" for each in kept.values())
            (self.folder / f"{experiment}.jsonl").write_text(text)
        self._fresh.append((experiment, key))
        print(
            experiment,
            key,
            {k: v for k, v in figures.items() if not isinstance(v, (list, dict))},
            flush=True,
        )
        return record


@cache
def commit() -> str | None:
    """The checked-out commit, with a + if the package's source differs from it."""

    def git(*arguments: str) -> str:
        folder = Path(__file__).parent.parent
        return subprocess.run(
            ["git", *arguments], cwd=folder, capture_output=True, text=True
        ).stdout

    head = git("rev-parse", "--short", "HEAD").strip()
    return head + "+" * bool(git("status", "--porcelain", "src")) if head else None


def environment() -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    cpu = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return {
        "commit": commit(),
        "python": platform.python_version(),
        **{name: version(name) for name in _PACKAGES},
        "cpu": cpu[1] if cpu else platform.processor(),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
    }
