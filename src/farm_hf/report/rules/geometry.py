"""Shows the shape of vectors that are the product, and grades their collapse."""

from typing import Any

from ...auditing.measures.geometry import Mixing, Shape
from ..grading import Rule, Rules
from ..view import of_attribute
from ..wording import Words

WORDS = Words("report/words/geometry.jinja")


def _shape_view(r: Shape) -> dict[str, Any]:
    ranks = dict(zip(("effective_rank_after", "effective_rank_before"), r.ranks, strict=False))
    return {"usefulness": {"neighbours_kept": r.neighbours_kept, **ranks}}


def _mixing_view(r: Mixing) -> dict[str, Any]:
    sides = zip(("after", "before"), r.same_group_neighbours, r.v_measures, strict=False)
    return of_attribute(
        r.attribute,
        neighbours_kept=r.neighbours_kept,
        mixed_neighbours=r.mixed_neighbours,
        **{side: {"same_group_neighbours": same, "v_measure": v} for side, same, v in sides},
    )


_SHAPE = [
    Rule("collapsed", "harm", lambda r: r.ranks and r.ranks[0] == 0 < r.ranks[-1]),
    Rule("shape", "unmeasured", lambda r: r.ranks, role="detail"),
]
_MIXING = [
    Rule("mixing", "unmeasured", lambda r: r.is_of_an_eraser and r.v_measures, role="detail")
]
RULES = [
    Rules(Shape, "usefulness", WORDS, "shape", _SHAPE, view=_shape_view),
    Rules(Mixing, "leakage", WORDS, "mixing", _MIXING, view=_mixing_view),
]
