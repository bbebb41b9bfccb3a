"""Grades the bound on every probe, and puts it under `max_leakage`."""

from collections.abc import Iterator
from typing import Any

from ...auditing.measures.bound import Bounded, Bounds, CodesOrCopies
from ..findings import Check
from ..grading import Rule, Rules
from ..view import of_attribute
from ..wording import Words
from .leakage_limit import LIMIT, Scale, unprobed_checks

WORDS = Words("report/words/bound.jinja")
# A bound is good news if it lies within this share of the way from chance to certainty.
_TIGHT = 0.25

_ROWS = [
    Rule(
        "tight",
        "good",
        lambda r: r.judged.bound - r.judged.chance <= _TIGHT * (1 - r.judged.chance),
    ),
    Rule("read", "warning", lambda r: r.judged.accuracy.low > r.judged.chance + 1e-9),
    Rule("loose", "undecided"),
]


def _is_beside_the_point(r: Bounds) -> bool:
    """Whether it is a bound on decisions or on an intersection, which only a limit asks for."""
    return r.source.name != "vectors" or r.parts_chance is not None


def _is_detail(r: Bounds) -> bool:
    return _is_beside_the_point(r) or r.others is None


def _checks(r: Bounds, case: str) -> Iterator[Check]:
    """An intersection is held to its parts' scale, and can be set aside by its smallest group."""
    if not r.source.is_gated:
        return
    chance, min_group = r.parts_chance or r.judged.chance, r.settings.min_group
    scale = Scale(r.name, chance, min_group, is_of_the_bound=True)

    def check(found: Bounded, can_set_aside: bool = True, **options: Any) -> Check:
        smallest = found.smallest.rows if can_set_aside else None
        return scale.check(
            found.accuracy, found.chance, found.smallest, smallest=smallest, **options
        )

    yield check(r.judged, bool(r.parts_chance), within=r.judged is r.within)
    for group, found in r.by_group.items():
        yield check(found, group=group)
    for label, found in r.by_label.items():
        yield check(found, label=label, is_strict=r.settings.kept)
    yield from unprobed_checks(r.name, r.unprobed, min_group)


def _view(r: Bounds) -> dict[str, Any]:
    if r.others is None:
        return {}
    within = max((each.within.bound for each in (r, *r.others) if each.within), default=None)
    return of_attribute(
        r.attribute, after={"bound": r.overall.bound, "bound_within_labels": within}
    )


def _unmet(r: CodesOrCopies, case: str) -> list[Check]:
    return [Check(LIMIT, WORDS.say("the_bound"), None, reason=WORDS.say("may_be_codes", r))]


_UNCLEAR = [Rule("codes_or_copies", "undecided", role="caveat")]
RULES = [
    Rules(
        Bounds,
        "leakage",
        WORDS,
        "bound",
        _ROWS,
        _checks,
        _is_detail,
        _view,
        only_for_limits=_is_beside_the_point,
    ),
    Rules(CodesOrCopies, "leakage", WORDS, "codes_or_copies", _UNCLEAR, _unmet),
]
