"""The findings in plain words."""

from ..results import AttributeAudit, Estimate, Leakage, Usefulness

GAP_NAMES = {
    "tpr_gap_rms": "TPR gap (RMS over classes)",
    "demographic_parity": "demographic parity (the paper's sum over classes)",
    "demographic_parity_difference": "demographic parity difference (fairlearn's)",
    "mean_prediction_gap": "gap in mean prediction",
    "mean_absolute_error_gap": "gap in mean absolute error",
}
LIMITS = (
    "A probe at chance is no proof of fairness or privacy. A stronger probe, or one with more "
    "rows, may find what these missed, and so may someone who holds the model itself.",
    "The figures hold for rows like those audited, and for the attributes and groups named here.",
    "Erasing an attribute also removes whatever in a task depends on it. Equal rates between "
    "groups are one notion of fairness among several that conflict.",
    "Intervals cover the choice of test rows, taken as independent, and not another fit or seed.",
)
# If luck alone can lead chance by this much, finding nothing rules out nothing that matters.
_TOO_LUCKY = 0.07


def probe_title(name: str) -> str:
    return " ".join(word.upper() if word in ("mlp", "rbf") else word for word in name.split("_"))


def metric_style(metric: str | None) -> tuple[str, str]:
    """A task's score as it is named and formatted."""
    return ("R²", ".3f") if metric == "r2" else (str(metric).replace("_", " "), ".1%")


def verdict(
    attributes: dict[str, AttributeAudit],
    intersections: dict[str, AttributeAudit],
    usefulness: Usefulness,
    encoder: dict[str, Leakage],
) -> list[str]:
    lines = [
        _leakage(name, found.after.leakage, found)
        for name, found in (attributes | intersections).items()
        if found.after.leakage
    ]
    lines += [
        f"Only the protected layer is covered: in the encoder below it, {name} is read at "
        f"{leak.balanced_accuracy:.1%} balanced accuracy (chance {leak.chance:.1%})."
        for name, leak in encoder.items()
    ]
    if kept := _usefulness(usefulness):
        lines.append(kept)
    if usefulness.constant_prediction:
        lines.append(
            "The model always gives the same answer, so its gaps of 0 say nothing in its favour."
        )
    else:
        lines += [line for name, found in attributes.items() if (line := _gap(name, found))]
    return lines


def _leakage(name: str, leak: Leakage, found: AttributeAudit) -> str:
    before = found.before and found.before.leakage
    low, high = leak.interval
    if not leak.detected and leak.noise_floor - leak.chance > _TOO_LUCKY:
        opening = f"There are too few test rows to tell whether {name} can be read"
    elif not leak.detected:
        opening = f"No probe could read {name}"
    elif before and found.change["balanced_accuracy"].interval[1] < 0:
        opening = f"Less of {name} is left, but it can still be read"
    elif before:
        opening = f"Leakage of {name} did not measurably fall"
    else:
        opening = f"The vectors reveal {name}"
    was = f", against {before.balanced_accuracy:.1%} before" if before else ""
    return (
        f"{opening}: the worst probe ({probe_title(leak.worst_probe)}) reaches "
        f"{leak.balanced_accuracy:.1%} balanced accuracy ({low:.1%} to {high:.1%}){was}. "
        f"Chance is {leak.chance:.1%}; plain accuracy is {leak.accuracy:.1%} beside a majority "
        f"rate of {leak.majority_rate:.1%}."
    )


def _usefulness(kept: Usefulness) -> str:
    parts = []
    if kept.task_after:
        name, form = metric_style(kept.task_metric)
        was = f"{kept.task_before.value:{form}} before; " if kept.task_before else ""
        parts.append(
            f"task {name} is {kept.task_after.value:{form}} "
            f"({was}a constant answer scores {kept.task_baseline:{form}})"
        )
    if kept.neighbours_kept is not None:
        parts.append(f"{kept.neighbours_kept:.0%} of nearest neighbours are kept within groups")
    if not parts and kept.effective_rank_after is not None:
        return (
            "Usefulness was not measured: that takes a task label or the original vectors. "
            f"The effective rank is {kept.effective_rank_after:.1f}."
        )
    return f"Usefulness: {'; '.join(parts)}." if parts else ""


def _gap(name: str, found: AttributeAudit) -> str:
    if not (fairness := found.after.fairness):
        return ""
    key = next(key for key in GAP_NAMES if key in fairness.gaps)
    line = f"For {name}, the {GAP_NAMES[key]} is {_figure(fairness.gaps[key])}"
    if not (found.before and found.before.fairness):
        return line + "."
    low, high = found.change[key].interval
    trend = "a clear fall" if high < 0 else "a clear rise" if low > 0 else "no clear change"
    return f"{line}, against {found.before.fairness.gaps[key].value:.3f} before: {trend}."


def _figure(gap: Estimate) -> str:
    return f"{gap.value:.3f} ({gap.interval[0]:.3f} to {gap.interval[1]:.3f})"
