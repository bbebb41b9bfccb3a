"""The verdict's third question: how much can still be read?"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...errors import quoted
from ..results import AttributeAudit, Leakage
from .wording import Answer, Grade, probe_title

if TYPE_CHECKING:
    from .report import AuditReport

# If luck alone can lead chance by this much, finding nothing rules out nothing that matters.
# Within labels the rare cells set that level, and the leakage over all rows is known besides.
_TOO_LUCKY, _TOO_LUCKY_WITHIN = 0.07, 0.1


def answers(report: "AuditReport") -> Iterator[Answer]:
    for name, found in (report.attributes | report.intersections).items():
        if found.after.leakage:
            yield _leakage(
                name,
                found.after.leakage,
                found,
                report.encoder_leakage.get(name),
                bool(report.setup.get("keep")),
            )


def _leakage(
    name: str, leak: Leakage, found: AttributeAudit, below: Leakage | None, kept: bool
) -> Answer:
    within, by_label = found.after.within_labels, found.label_leakage
    before = found.before and found.before.leakage
    exposed = {g: each for g, each in (leak.against_rest or {}).items() if each.detected}
    # Where the label itself tells the group, only what is read within labels is the vectors' doing.
    label_tells = by_label is not None and by_label > leak.noise_floor
    judged, key = (
        (within, "within_labels")
        if within and (kept or label_tells)
        else (leak, "balanced_accuracy")
    )
    seen = (
        judged.detected
        or bool(within and within.detected)
        or (not label_tells and (leak.detected or bool(exposed)))
    )
    fell = key in found.change and found.change[key].interval[1] < 0
    no_more = label_tells and by_label is not None and leak.balanced_accuracy <= by_label
    lucky = judged.noise_floor - judged.chance > (
        _TOO_LUCKY if judged is leak else _TOO_LUCKY_WITHIN
    )

    grade: Grade = "warning" if seen else "open" if lucky else "good"
    if no_more and seen and not fell:
        headline = (
            f"The vectors give away no more of {name} than the label does, but within a label it "
            "can be read"
        )
    elif seen and fell:
        headline = f"Less of {name} is left, but it can still be read"
    elif seen:
        headline = (
            f"Leakage of {name} did not measurably fall" if before else f"The vectors reveal {name}"
        )
    elif leak.detected and label_tells:
        headline = f"The vectors give away no more of {name} than the label does"
        headline += ", as far as these few test rows can tell" * lucky
    elif lucky:
        headline = f"There are too few test rows to tell whether {name} can be read"
    else:
        headline = f"No probe could read {name}"

    some = (
        f" between {quoted(leak.groups)}"
        if leak.groups and len(leak.groups) < len(found.groups)
        else ""
    )
    detail = (
        f"the worst probe ({probe_title(leak.worst_probe)}) reaches "
        f"{_figure(leak, before or None, ' balanced accuracy' + some)} "
        f"Plain accuracy is {leak.accuracy:.1%} beside a majority rate of {leak.majority_rate:.1%}."
    )
    if by_label is not None:
        detail += f" The label alone gives {by_label:.1%}."
    if within and (judged is within or within.detected) and leak.worst_probe != "within_labels":
        was = found.before.within_labels if found.before else None
        detail += f" Among rows of one label, probes reach {_figure(within, was)}"
    if exposed:
        group = max(exposed, key=lambda g: exposed[g].balanced_accuracy - exposed[g].noise_floor)
        detail += (
            f" The group {group} is told from the rest at {exposed[group].balanced_accuracy:.1%}, "
            f"where luck reaches {exposed[group].noise_floor:.1%}."
        )
    if below:
        detail += (
            f" Only the protected layer is covered: in the encoder below it, {name} is read at "
            f"{below.balanced_accuracy:.1%}."
        )
    return Answer("leakage", grade, headline, detail, gain=fell)


def _figure(leak: Leakage, before: Leakage | None, unit: str = "") -> str:
    was = f", against {before.balanced_accuracy:.1%} before" if before else ""
    return (
        f"{leak.balanced_accuracy:.1%}{unit} ({leak.interval[0]:.1%} to "
        f"{leak.interval[1]:.1%}){was}; "
        f"chance is {leak.chance:.1%}, and luck reaches {leak.noise_floor:.1%}."
    )
