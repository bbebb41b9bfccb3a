"""The audit's time beside that of the first release, which is taken from git."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from . import data
from .measures import codes
from .recipes import Run

FIRST_RELEASE = "1467ad4"
COLUMNS = {
    "first_s": ("first release, s", ".1f"),
    "now_s": ("now, s", ".1f"),
    "slower": ("now / first", ".2f"),
}
_TIMED = """
import sys, time, numpy as np
from farm_hf import audit
given = dict(np.load(sys.argv[1]))
audit(given["X"][:60, :4], np.arange(60) % 2)
start = time.process_time()
audit(**given)
print(time.process_time() - start)
"""


def _times(given: dict[str, np.ndarray]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(
            ["git", "archive", FIRST_RELEASE, "src"], cwd=data.HERE.parent
        )
        tarfile.open(fileobj=io.BytesIO(archive)).extractall(folder, filter="data")  # noqa: SIM115
        np.savez(rows := Path(folder, "rows.npz"), **given)
        first, now = (
            float(
                subprocess.check_output(
                    [sys.executable, "-c", _TIMED, rows],
                    env=os.environ | {"PYTHONPATH": str(Path(root, "src")), "OMP_NUM_THREADS": "1"},
                )
            )
            for root in (folder, data.HERE.parent)
        )
    return {"first_s": first, "now_s": now, "slower": now / first}


def audit_cost(run: Run) -> None:
    table = data.table("happydb")[:10_000]
    plain = {"X": np.array(data.minilm("happydb")[:10_000]), "groups": codes(table.parenthood)}
    wide = np.random.default_rng(0).normal(size=(100, 2048)).astype("f")
    cases = {
        "10,000 × 384": plain,
        "10,000 × 384, with labels": plain | {"labels": codes(table.social)},
        "100 × 2,048": {"X": wide, "groups": np.arange(100) % 2},
    }
    for name, given in cases.items():
        run.store.once("audit_cost", {"rows": name}, partial(_times, given))


RECIPES = {"audit_cost": audit_cost}
