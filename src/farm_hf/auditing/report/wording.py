"""What the verdict's answers have in common, and how figures are written in them."""

from dataclasses import dataclass
from typing import Literal

from ..results import Estimate

# From the worst news to the best. "open" is a question that the rows cannot decide.
GRADES = ("harm", "warning", "open", "good", "unmeasured")
Grade = Literal["harm", "warning", "open", "good", "unmeasured"]
Topic = Literal["usefulness", "gap", "leakage"]

GAP_NAMES = {
    "tpr_gap_rms": "TPR gap (RMS over classes)",
    "demographic_parity": "demographic parity (the paper's sum over classes)",
    "demographic_parity_difference": "demographic parity difference (fairlearn's)",
    "mean_prediction_gap": "gap in mean prediction",
    "mean_absolute_error_gap": "gap in mean absolute error",
    "auc_gap": "gap in AUC",
}


@dataclass(frozen=True)
class Answer:
    """`headline` is for anyone, and `detail` has the figures. `gain`: better than the original."""

    topic: Topic
    grade: Grade
    headline: str
    detail: str
    gain: bool = False

    def __str__(self) -> str:
        return f"{self.headline}: {self.detail}"


def probe_title(name: str) -> str:
    return " ".join(word.upper() if word in ("mlp", "rbf") else word for word in name.split("_"))


def metric_style(metric: str | None) -> tuple[str, str]:
    """A task's score as it is named and formatted."""
    return {"r2": ("R²", ".3f"), "score": ("score", ".3f"), "ndcg@10": ("nDCG@10", ".3f")}.get(
        str(metric), (str(metric).replace("_", " "), ".1%")
    )


def points(share: float) -> str:
    return f"{100 * share:.1f}"


def in_points(figure: Estimate) -> str:
    low, high = map(points, figure.interval)
    return f"{points(figure.value)} points ({low} to {high})"


def loss(before: Estimate, change: Estimate) -> Estimate:
    """What was lost, as a share of the original's score."""
    base = max(abs(before.value), 1e-9)
    return Estimate(-change.value / base, (-change.interval[1] / base, -change.interval[0] / base))
