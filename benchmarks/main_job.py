"""Times `erase --text --keep` from start to exit, beside a bare encoding."""

import os
import tempfile
import time
from functools import cache
from itertools import product
from pathlib import Path

from sentence_transformers import SentenceTransformer

from farm_hf import AuditReport

from . import data
from .recipes import Run
from .releases import THIS_CHECKOUT, run_python

COLUMNS = {
    "job_s": ("s", ".1f"),
    "over_encoding": ("times the bare script", ".2f"),
    "job_cpu_s": ("CPU s", ".1f"),
    "cpu_over_encoding": ("CPU, times the bare script", ".2f"),
}
_ROWS = 6_000
_JOB = "--text text --protected parenthood --keep social --overwrite"
_PROGRAMS = ("bare script", "farm-hf erase")
_BARE = """
import sys
import pandas as pd
from sentence_transformers import SentenceTransformer

rows, name, dtype = sys.argv[1:]
SentenceTransformer(name, model_kwargs={"dtype": dtype}).encode(pd.read_csv(rows).text.tolist())
"""


def timed(*arguments: str | Path) -> dict[str, float]:
    def clocks() -> tuple[float, float]:
        return time.perf_counter(), os.times().children_user + os.times().children_system

    start = clocks()
    run_python(THIS_CHECKOUT, *arguments)
    end = clocks()
    return {"job_s": end[0] - start[0], "job_cpu_s": end[1] - start[1]}


def _erase(rows: Path, seed: int) -> dict[str, float]:
    output = rows.parent / "out"
    options = [*_JOB.split(), "--model", data.MINILM, "--seed", str(seed), "--output", output]
    times = timed("-m", "farm_hf", "erase", rows, *options)
    report = AuditReport.load(output / "report.json")
    found = report.attributes["parenthood"].after
    return times | {
        "strength": float(report.setup["strength"]),
        "task": report.usefulness.task_after.value,
        "tpr_gap_rms": found.fairness.gaps["tpr_gap_rms"].value,
        "within": found.within_labels.balanced_accuracy,
        "majority": found.within_labels.majority_rate,
    }


def _programs(seed: int) -> dict[str, dict[str, float]]:
    with tempfile.TemporaryDirectory() as folder:
        rows = Path(folder, "rows.csv")
        data.table("happydb").sample(_ROWS, random_state=seed).to_csv(rows, index=False)
        # Both start with compiled modules, and with the encoder downloaded.
        timed("-m", "compileall", "-q", THIS_CHECKOUT / "src")
        SentenceTransformer(data.MINILM)
        dtype = "bfloat16" if data.BFLOAT16 else "float32"
        bare = timed("-c", _BARE, rows, data.MINILM, dtype)
        found = [bare, _erase(rows, seed)]
    for figures in found:
        figures["over_encoding"] = figures["job_s"] / bare["job_s"]
        figures["cpu_over_encoding"] = figures["job_cpu_s"] / bare["job_cpu_s"]
    return dict(zip(_PROGRAMS, found, strict=True))


def main_job(run: Run) -> None:
    """CPUs with and without bfloat16 are stored apart."""
    measured = cache(_programs)
    for seed, program in product(run.seeds, _PROGRAMS):
        key = {"bfloat16": "yes" if data.BFLOAT16 else "no", "program": program, "seed": seed}
        run.store.once("main_job", key, lambda s=seed, p=program: measured(s)[p])


RECIPES = {"main_job": main_job}
