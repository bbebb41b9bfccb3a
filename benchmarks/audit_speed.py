"""The time of an audit of predictions, beside a bare script that reads the same file."""

import tempfile
from functools import partial

import numpy as np
import pandas as pd

from .main_job import timed
from .recipes import Run

_BARE = """
import sys
import pandas as pd

rows = pd.read_csv(sys.argv[1])
print((rows.label == rows.prediction).groupby([rows[name] for name in sys.argv[2:]]).mean())
"""


def _predictions(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=rows)
    groups = {"gender": rng.choice(["f", "m"], rows), "race": rng.choice(list("abcd"), rows)}
    answers = {"label": labels, "prediction": labels ^ (rng.random(rows) < 0.1)}
    return pd.DataFrame(groups | answers)


def _gate_times(protected: list[str], turns: int = 3) -> dict[str, float]:
    """Medians over runs that take turns, after one of each that fills the caches."""
    with tempfile.TemporaryDirectory() as folder:
        _predictions(10_000).to_csv(rows := f"{folder}/rows.csv", index=False)
        command = ["-m", "farm_hf", "audit", rows, "--label=label", "--prediction=prediction"]
        command += [*(f"--protected={name}" for name in protected), "--max-gap=0.2"]
        programs = (
            [*command, f"--output={folder}/out", "--overwrite"],
            ["-c", _BARE, rows, *protected],
        )
        times = [[timed(*each)["job_s"] for each in programs] for _ in range(turns + 1)]
    ours, bare = np.median(times[1:], 0).tolist()
    return {"job_s": ours, "over_encoding": ours / bare}


def gate_speed(run: Run) -> None:
    """`farm-hf audit` on 10,000 predictions, from the start of Python to the saved report."""
    for protected in (["gender"], ["gender", "race"]):
        key = {"protected": ", ".join(protected)}
        run.store.once("gate_speed", key, partial(_gate_times, protected))


SYNTHETIC = {"gate_speed": gate_speed}
