"""Runs Python with a released version of the package, which is taken from git, or with this one."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

from .data import HERE

LAST_RELEASE = "5570be1"
THIS_CHECKOUT = HERE.parent


def unpack(commit: str, folder: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=THIS_CHECKOUT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder


def run_python(checkout: Path, *arguments: str | Path, **environment: str) -> str:
    """Returns what it printed."""
    variables = os.environ | {"PYTHONPATH": str(checkout / "src")} | environment
    return subprocess.check_output([sys.executable, *arguments], env=variables, text=True)
