"""The audit's time beside that of a release."""

import resource
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from . import data
from .measures import codes
from .recipes import Run
from .releases import FIRST_RELEASE, THIS_CHECKOUT, run_python, unpack

_THIRD_RELEASE = "5570be1"
COLUMNS = {
    "first_s": ("first release, s", ".1f"),
    "now_s": ("now, s", ".1f"),
    "slower": ("now / first", ".2f"),
    "release_s": ("0.3.0, s", ".2f"),
    "time_ratio": ("now / 0.3.0", ".2f"),
    "cpu_ratio": ("the same in CPU time", ".2f"),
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
        np.savez(rows := Path(folder, "rows.npz"), **given)
        first, now = (
            float(run_python(checkout, "-c", _TIMED, rows, OMP_NUM_THREADS="1"))
            for checkout in (unpack(FIRST_RELEASE, Path(folder)), THIS_CHECKOUT)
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


def _predictions(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=rows)
    groups = {"gender": rng.choice(["f", "m"], rows), "race": rng.choice(list("abcd"), rows)}
    answers = {"label": labels, "prediction": labels ^ (rng.random(rows) < 0.1)}
    return pd.DataFrame(groups | answers)


def _seconds(checkout: Path, command: list[str]) -> tuple[float, float]:
    """The wall and CPU time of a whole command, in a new process."""

    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    wall_before, cpu_before = time.perf_counter(), cpu()
    run_python(checkout, "-m", "farm_hf", *command)
    return time.perf_counter() - wall_before, cpu() - cpu_before


def _gate_times(protected: list[str], turns: int = 3) -> dict[str, float]:
    """Medians over runs that take turns, after one of each that fills the caches."""
    with tempfile.TemporaryDirectory() as folder:
        _predictions(10_000).to_csv(rows := f"{folder}/rows.csv", index=False)
        command = ["audit", rows, "--label=label", "--prediction=prediction", "--max-gap=0.2"]
        command += [f"--protected={name}" for name in protected]
        times = {unpack(_THIRD_RELEASE, Path(folder)): [], THIS_CHECKOUT: []}
        for turn in range(turns + 1):
            for i, (checkout, found) in enumerate(times.items()):
                found.append(_seconds(checkout, [*command, f"--output={folder}/{turn}-{i}"]))
    (release, release_cpu), (now, now_cpu) = (
        map(statistics.median, zip(*found[1:], strict=True)) for found in times.values()
    )
    ratios = {"time_ratio": now / release, "cpu_ratio": now_cpu / release_cpu}
    return {"release_s": release, "now_s": now} | ratios


def gate_speed(run: Run) -> None:
    """`farm-hf audit` on 10,000 predictions, from the start of Python to the saved report."""
    for protected in (["gender"], ["gender", "race"]):
        key = {"protected": ", ".join(protected)}
        run.store.once("gate_speed", key, partial(_gate_times, protected))


RECIPES = {"audit_cost": audit_cost, "gate_speed": gate_speed}
