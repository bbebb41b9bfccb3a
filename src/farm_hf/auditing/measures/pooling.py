"""How well is the attribute read from several rows together? The probes' own scores say."""

from ...report.wording import sentences
from ..figures import AttributeAudit, Pooled
from ..findings import Figure, Finding

_POOLS = {"ten_rows": "ten rows of one group", "cluster": "the rows of one person or other cluster"}


def pooling_finding(name: str, found: AttributeAudit, kept: bool) -> Finding | None:
    """It informs, and decides nothing: leakage is judged for one row at a time."""
    after, before = found.after.pooled, (found.before and found.before.pooled) or {}
    if not (after and found.after.leakage):
        return None
    (kind, first), *others = after.items()
    headline = f"From {_POOLS[kind]}, {name} is read {first.balanced_accuracy:.0%} of the time"
    if not first.detected:
        headline = f"Pooling {_POOLS[kind]} does not measurably reveal {name}"
    leak = found.after.leakage
    summary = sentences(
        f"The worst probe {_reaches(first, before.get(kind))}; chance is {leak.chance:.0%} and the "
        f"majority rate {leak.majority_rate:.0%}.",
        *(f"From {_POOLS[key]} it {_reaches(each, before.get(key))}." for key, each in others),
    )
    detail = "What the labels alone say of the groups is left out." if kept else ""
    figures = [
        Figure.of(
            f"Worst probe on {_POOLS[key]}",
            each.balanced_accuracy,
            before[key].balanced_accuracy if key in before else None,
            beside=f"{each.pools:,} pools of {each.rows:.1f} rows; shuffled groups reach "
            f"{each.noise_floor:.1%}",
            name=f"pooled_{key}",
        )
        for key, each in after.items()
    ]
    return Finding("pooling", "leakage", "unmeasured", headline, summary, detail, name, figures)


def _reaches(after: Pooled, before: Pooled | None) -> str:
    was = f", against {before.balanced_accuracy:.0%} before" if before else ""
    return f"scores {after.balanced_accuracy:.0%}{was}, and {after.noise_floor:.0%} if shuffled"
