"""The table of rules that grades a measure's results, and the step from result to finding."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..auditing.estimates import Estimate, Paired
from .findings import Check, Figure, Finding, Grade, LineChart, Role, Topic
from .wording import Words, one_line


@dataclass(frozen=True)
class Rule:
    """One row: a result for which `applies` holds is of this `case` and gets this `grade`."""

    case: str
    grade: Grade
    applies: Callable[[Any], object] = lambda result: True
    role: Role = "answer"
    gain: bool = False
    cost: bool = False


@dataclass(frozen=True)
class Rules:
    """The rows for one type of result. The first that applies wins; without one it is not shown.

    Attributes:
        words: The template, and `macro` the name in it, that words the result and its case.
        checks: Gives the figures that limits cover, from the result and its case.
        is_detail: Whether the result stays below the first screen, whatever its row's role.
        view: Gives the result's figures under their documented names in the report.
        measure: The finding's `measure`, if that is not the name of the measure that ran.
        only_for_limits: Whether the result adds nothing to the page but its checks.
    """

    result: type
    topic: Topic
    words: Words
    macro: str
    rows: Sequence[Rule]
    checks: Callable[[Any, str], Iterable[Check]] = lambda result, case: ()
    is_detail: Callable[[Any], object] = lambda result: False
    view: Callable[[Any], dict[str, Any]] = lambda result: {}
    measure: str | None = None
    only_for_limits: Callable[[Any], object] = lambda result: False

    def finding(self, measure: str, result: Any) -> Finding | None:
        """Grade and word `result`. The macro's own text is the headline."""
        if (rule := next((row for row in self.rows if row.applies(result)), None)) is None:
            return None
        draft = _Draft()
        headline = self.words.using(draft.functions()).say(self.macro, result, rule.case)
        return Finding(
            self.measure or measure,
            self.topic,
            rule.grade,
            headline,
            attribute=getattr(result, "attribute", None),
            figures=draft.figures,
            tables=dict(draft.tables),
            picture=draft.picture,
            curves=draft.curves,
            checks=list(self.checks(result, rule.case)),
            role="detail" if self.is_detail(result) else rule.role,
            gain=rule.gain,
            cost=rule.cost,
            case=rule.case,
            only_for_limits=bool(self.only_for_limits(result)),
            **draft.texts,
        )


class _Draft:
    """Collects what a macro says beside its headline."""

    def __init__(self) -> None:
        self.texts: dict[str, Any] = {}
        self.figures: list[Figure] = []
        self.tables: dict[str, list[Figure]] = defaultdict(list)
        self.picture: list[Figure] = []
        self.curves: list[LineChart] = []

    def functions(self) -> dict[str, Callable[..., Any]]:
        """The functions that a macro may call."""
        texts: dict[str, Any] = {
            name: self._text(name) for name in ("summary", "detail", "question", "remedy", "claim")
        }
        return texts | {
            "figure": self._figure,
            "cell": self._cell,
            "dot": self._dot,
            "curve": self._curve,
        }

    def _text(self, name: str) -> Callable[..., str]:
        def add(caller: Callable[[], str]) -> str:
            self.texts[name] = one_line(f"{self.texts.get(name, '')} {caller()}")
            return ""

        return add

    def _figure(self, *figure: Any, **options: Any) -> None:
        self.figures += _figures(*figure, **options)

    def _cell(self, table: str, group: str, *figure: Any, **options: Any) -> None:
        self.tables[table] += _figures(*figure, group=group, **options)

    def _dot(self, group: str, *figure: Any, **options: Any) -> None:
        self.picture += _figures(*figure, group=group, **options)

    def _curve(self, *curve: Any, **options: Any) -> None:
        self.curves.append(LineChart(*curve, **options))


def _figures(
    label: str,
    after: Paired | Estimate | float | None,
    before: Estimate | float | None = None,
    change: Estimate | None = None,
    **options: Any,
) -> list[Figure]:
    """One figure, or none if it was not measured."""
    if after is None:
        return []
    if isinstance(after, Paired):
        return [Figure(label, after.after, after.before, after.change, **options)]
    was = None if before is None else _estimate(before)
    return [Figure(label, _estimate(after), was, change, **options)]


def _estimate(figure: Estimate | float) -> Estimate:
    return figure if isinstance(figure, Estimate) else Estimate.exact(figure)
