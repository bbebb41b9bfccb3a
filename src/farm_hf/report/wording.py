"""The templates that hold a report's sentences, and how figures are written in them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..auditing.estimates import Estimate, Sample
from ..auditing.statistics.rows_needed import missing_rows
from ..errors import counted, quoted

_MORE_ROWS = "report/words/more_rows.jinja"
_METRICS = {"r2": ("R²", ".3f"), "score": ("score", ".3f"), "ndcg@10": ("nDCG@10", ".3f")}


@dataclass(frozen=True)
class Words:
    """A template of plain text, by its path in the package. Pages and cards escape the text."""

    path: str
    names: Mapping[str, Any] = field(default_factory=dict)

    def using(self, names: Mapping[str, Any]) -> "Words":
        """The same template, in which `names` are defined too."""
        return replace(self, names={**self.names, **names})

    def say(self, macro: str, *arguments: Any, **options: Any) -> str:
        """Call one of the template's macros, and return its text on one line."""
        return one_line(getattr(self._module(), macro)(*arguments, **options))

    def sentences(self, **facts: Any) -> dict[str, str]:
        """Return each text that the template sets, given `facts`, by its name."""
        texts = vars(self.using(facts)._module()).items()
        return {k: one_line(text) for k, text in texts if isinstance(text, str) and k[0] != "_"}

    def _module(self) -> Any:
        return _environment().get_template(self.path).make_module(dict(self.names))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("farm_hf", "."),
        undefined=StrictUndefined,
        finalize=lambda value: "" if value is None else value,
        auto_reload=False,
    )
    of_numbers = [number, rate, points, in_points, with_interval, counted]
    of_names = [listed, quoted, in_quotes, groups_of, flag, probe_title, metric_style]
    of_texts = [capitalised, one_line]
    environment.filters |= {each.__name__: each for each in [*of_numbers, *of_names, *of_texts]}
    environment.globals |= {"Sample": Sample, "missing_rows": missing_rows, "zip": zip}
    macros = vars(environment.get_template(_MORE_ROWS).module)
    environment.globals["more_rows"] = macros["more_rows"]
    return environment


def one_line(text: str) -> str:
    return " ".join(text.split())


def flag(limit: str) -> str:
    return "--" + limit.replace("_", "-")


def number(value: float, form: str, signed: bool = False) -> str:
    """Write `value` in the format `form`, and never as a negative zero."""
    return format(value, f"{'+' * signed}z{form}")


def rate(share: float) -> str:
    """Write a rate in whole percent, or with a decimal if it is small."""
    return number(share, ".1%" if 0 < share < 0.1 else ".0%")


def points(share: float) -> str:
    return number(100 * share, ".1f")


def in_points(figure: Estimate) -> str:
    low, high = map(points, figure.interval)
    return f"{points(figure.value)} points ({low} to {high})"


def with_interval(figure: Estimate, form: str) -> str:
    low, high = (number(end, form) for end in figure.interval)
    return f"{number(figure.value, form)} ({low} to {high})"


def listed(names: Iterable[str], most: int = 4) -> str:
    """Join names as "a, b and c", or as "a, b, c, d and 3 more"."""
    names = list(names)
    shown = [*names[:most], *([f"{len(names) - most:,} more"] if len(names) > most else [])]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def in_quotes(attribute: str) -> str:
    """Mark a column's name that stands as a noun, as in "Less of 'women' is left"."""
    return f"'{attribute}'"


def groups_of(attribute: str) -> str:
    """Name an attribute's groups. One that was passed without a name is called "groups"."""
    return "groups" if attribute == "groups" else f"groups of {attribute}"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def probe_title(name: str) -> str:
    return " ".join(word.upper() if word in ("mlp", "rbf") else word for word in name.split("_"))


def metric_style(metric: str | None) -> tuple[str, str]:
    """Return the name and the format of a task's score."""
    return _METRICS.get(str(metric), (str(metric).replace("_", " "), ".1%"))
