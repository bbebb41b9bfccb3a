"""Is the audit right? Planted leaks, and false alarms and coverage where the truth is known."""

from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from scipy.stats import norm

from farm_hf import audit
from farm_hf.auditing.statistics.summary_gaps import summary_gaps
from farm_hf.data.groups import read_attributes
from farm_hf.data.tasks import read_task
from farm_hf.data.tasks.data import Data

from .recipes import Run

SEEDS = 200
COLUMNS = {
    "runs": ("runs", ".0f"),
    "alarms": ("alarms", "%"),
    "coverage": ("interval covers", "%"),
    "change_coverage": ("that of the change", "%"),
    "shrank": ("said to shrink", "%"),
    "found": ("found", "%"),
}
Rng = np.random.Generator


def _noise(rng: Rng, rows: int = 300, copies: int = 1, jitter: float = 0, shift: float = 0) -> dict:
    g = rng.integers(2, size=rows // copies)
    x = np.repeat(rng.normal(size=(len(g), 4)) + np.outer(g, [shift, 0, 0, 0]), copies, 0)
    given = {"X": x + jitter * rng.normal(size=x.shape), "groups": np.repeat(g, copies)}
    return given | ({"split_by": np.arange(rows) // copies} if jitter else {})


def _label_alone(rng: Rng) -> dict:
    """The vectors tell the label, the label tells the group, and there is nothing more."""
    y = rng.integers(2, size=300)
    x = rng.normal(size=(300, 4)) + np.outer(y, [3, 0, 0, 0])
    return {
        "X": x,
        "groups": np.where(rng.random(300) < 0.75, y, 1 - y),
        "labels": y,
        "predictions": y,
    }


def _unrelated_label(rng: Rng) -> dict:
    """Probes are also fitted within each label, which is a further chance of a false alarm."""
    y = rng.integers(3, size=600)
    return _noise(rng, rows=600) | {"labels": y, "predictions": y}


# Each case's rows, and the best balanced accuracy that there is; None for chance.
LEAKAGE: dict[str, tuple[Callable[[Rng], dict], float | None]] = {
    "none": (_noise, None),
    "none, 60 authors of 10 rows": (partial(_noise, rows=600, copies=10, jitter=0.3), None),
    "none, each row 4 times": (partial(_noise, copies=4), None),
    "none, groups of 60, 33 and 7%": (
        lambda r: _noise(r) | {"groups": r.choice(3, 300, p=[0.6, 0.33, 0.07])},
        None,
    ),
    "none beyond the label": (_label_alone, None),
    "none, with three labels": (_unrelated_label, None),
    "a shift of 1.5": (partial(_noise, shift=1.5), norm.cdf(0.75)),
}


def leakage_trial(case: str, seed: int) -> tuple[bool, bool]:
    """Whether the verdict speaks of a leak, and whether the interval holds the truth."""
    make, truth = LEAKAGE[case]
    # MDL takes a third of the time, and has no part in either answer.
    with mock.patch("farm_hf.auditing.probes.mdl.online_code", return_value=None):
        report = audit(**make(np.random.default_rng(seed)), random_state=seed)
    found = report.attributes["groups"]
    leak = found.after.within_labels or found.after.leakage
    alarm = any(f.measure == "leakage" and f.grade in ("warning", "harm") for f in report.findings)
    return alarm, leak.interval[0] <= (truth or leak.chance) <= leak.interval[1]


# Rows, classes, groups, rows for each author, and the first group's lead in TPR after and before.
GAPS = {
    "none": (600, 2, 2, 1, 0, 0),
    "none, 6 classes and 4 groups": (1200, 6, 4, 1, 0, 0),
    "none, 40 groups": (4000, 2, 40, 1, 0, 0),
    "none, 60 authors of 10 rows": (600, 2, 2, 10, 0, 0),
    "none, 80 rows": (80, 2, 2, 1, 0, 0),
    "none, but 20 points before": (600, 2, 2, 1, 0, 0.2),
    "none, but 20 before; 6 classes": (1200, 6, 4, 1, 0, 0.2),
    "10 points, 20 before": (600, 2, 2, 1, 0.1, 0.2),
    "10 points, 20 before; authors": (600, 2, 2, 10, 0.1, 0.2),
}


def gap_trial(case: str, seed: int) -> tuple[bool, ...]:
    """Whether the TPR gap's interval leaves out 0 and holds the truth, and the same of its fall."""
    rng, (n, c, k, size, after, before) = np.random.default_rng(seed), GAPS[case]
    g, y = np.repeat(rng.permutation(n // size) % k, size), rng.integers(c, size=n)

    def predictions(lead: float, noise: np.ndarray) -> np.ndarray:
        return np.where(norm.cdf(noise) < 0.7 + lead * (g == 0), y, (y + 1) % c)

    # An author's rows share half their noise, and so do the two models.
    common = np.repeat(rng.normal(size=n // size), size)
    sides = [predictions(lead, (common + rng.normal(size=n)) / 2**0.5) for lead in (after, before)]
    data = Data(read_attributes(g), np.arange(n) // size, np.ones(n), read_task(y, sides))
    (fairness, _), changes = summary_gaps(data, data.attributes[0], seed)
    gap, change = fairness.gaps["tpr_gap_rms"], changes["tpr_gap_rms"]
    holds_the_change = change.low <= after - before <= change.high
    return gap.low > 0, gap.low <= after <= gap.high, holds_the_change, change.high < 0


def rates(trial: Callable, case: str, seeds: range) -> dict[str, float]:
    means = np.mean([trial(case, seed) for seed in seeds], axis=0).tolist()
    return {
        "runs": len(seeds),
        **dict(zip(("alarms", "coverage", "change_coverage", "shrank"), means, strict=False)),
    }


def planted(name: str, seed: int, rows: int = 3000, width: int = 32) -> dict[str, Any]:
    """The arguments of `audit` for standard normal rows with one leak."""
    rng = np.random.default_rng(seed)
    x, (g, y) = rng.normal(size=(rows, width)), rng.integers(2, size=(2, rows))
    sign, more = 2 * g - 1, {}
    match name:
        case "length, by 1%":
            x *= ((1 + 0.01 * g) / np.linalg.norm(x, axis=1))[:, None]
        case "opposite in each label":
            x[:, 0], more = x[:, 0] + 2 * sign * (2 * y - 1), {"labels": y}
        case "one coordinate rounded":
            x[:, 0] = np.where(g, np.sign(x[:, 0]), x[:, 0])
        case "beside 40 tiny groups":
            x[:, 0] += 4 * g
            g[:240] = 2 + np.arange(240) // 6
        case "beside a group of four":
            x[:, 0] += 4 * g
            g[:4] = 2
        case "one of 20 groups":
            g = rng.integers(20, size=rows)
            x[:, 0] += 4 * (g == 7)
        case "shrunk 10,000 times":
            x[:, 0] = 1e-4 * g
            x = x @ np.linalg.qr(rng.normal(size=(width, width)))[0]
        case "in the spread":
            x[:, :4] *= 1 + g[:, None]
        case "sign of a product":
            x[:, 1] = np.abs(x[:, 1]) * np.sign(x[:, 0]) * sign
        case "parity of 8 signs":
            x[:, 0] = np.abs(x[:, 0]) * np.sign(x[:, 1:8]).prod(1) * sign
        case "last bit of a float":
            x = x.astype("f")
            x[:, 0] = ((x[:, 0].view("i4") & ~1) | g.astype("i4")).view("f")
    return {"X": x.astype("f"), "groups": g, **more}


PLANTED = (
    "length, by 1%|opposite in each label|one coordinate rounded|beside 40 tiny groups|"
    "beside a group of four|one of 20 groups|shrunk 10,000 times|in the spread|sign of a product|"
    "parity of 8 signs|last bit of a float"
)


def planted_leaks(run: Run) -> None:
    def measure(name: str, seed: int) -> dict[str, float]:
        leak = audit(**planted(name, seed), random_state=seed).attributes["groups"].after.leakage
        found = leak.detected or any(each.detected for each in (leak.against_rest or {}).values())
        return {
            "found": float(found),
            "worst": leak.balanced_accuracy,
            "chance": leak.chance,
            "majority": leak.majority_rate,
        }

    for name in PLANTED.split("|"):
        run.store.once(
            "planted_leaks",
            {"leak": name, "seed": run.seeds[0]},
            partial(measure, name, run.seeds[0]),
        )


def calibration(run: Run) -> None:
    for experiment, trial, cases in (
        ("gap_calibration", gap_trial, GAPS),
        ("leakage_calibration", leakage_trial, LEAKAGE),
    ):
        for case in cases:
            run.store.once(experiment, {"effect": case}, partial(rates, trial, case, range(SEEDS)))


SYNTHETIC = {"planted_leaks": planted_leaks, "calibration": calibration}
