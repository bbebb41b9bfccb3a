"""How figures are written in sentences."""

from collections.abc import Sequence

from ..auditing.figures import Estimate

_METRICS = {"r2": ("R²", ".3f"), "score": ("score", ".3f"), "ndcg@10": ("nDCG@10", ".3f")}


def number(value: float, form: str, signed: bool = False) -> str:
    """`value` in the format `form`, and never as a negative zero."""
    return format(value, f"{'+' * signed}z{form}")


def rate(share: float) -> str:
    """In whole percent, or with a decimal where that would hide much of a small rate."""
    return number(share, ".1%" if 0 < share < 0.1 else ".0%")


def points(share: float) -> str:
    return number(100 * share, ".1f")


def in_points(figure: Estimate) -> str:
    low, high = map(points, figure.interval)
    return f"{points(figure.value)} points ({low} to {high})"


def with_interval(figure: Estimate, form: str) -> str:
    low, high = (number(end, form) for end in figure.interval)
    return f"{number(figure.value, form)} ({low} to {high})"


def listed(names: Sequence[str], most: int = 4) -> str:
    """As "a, b and c", or "a, b, c, d and 3 more"."""
    shown = [*names[:most], *([f"{len(names) - most:,} more"] if len(names) > most else [])]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def groups_of(attribute: str) -> str:
    """An attribute that was passed without a name is called "groups"."""
    return "groups" if attribute == "groups" else f"groups of {attribute}"


def sentences(*parts: str) -> str:
    return " ".join(part for part in parts if part)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def probe_title(name: str) -> str:
    return " ".join(word.upper() if word in ("mlp", "rbf") else word for word in name.split("_"))


def metric_style(metric: str | None) -> tuple[str, str]:
    """A task's score as it is named and formatted."""
    return _METRICS.get(str(metric), (str(metric).replace("_", " "), ".1%"))
