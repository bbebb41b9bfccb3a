"""How much of the vectors' shape is kept, and how far the groups stay apart in it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...errors import warn
from ..evidence import MOST_SHOWN, Evidence
from ..statistics import geometry

_NEAR_COPIES = 0.05


@dataclass(frozen=True)
class Shape:
    """The share of neighbours that rows keep within their groups, and the effective `ranks`.

    Ranks are after and then before. A model that gives its own answers has none.
    """

    neighbours_kept: float | None
    ranks: list[float]


@dataclass(frozen=True)
class Mixing:
    """How far one attribute's groups stay apart. The lists are after and then before.

    `mixed_neighbours` is the same-group share of neighbours if the groups were fully mixed.
    """

    attribute: str
    is_of_an_eraser: bool
    neighbours_kept: float | None
    same_group_neighbours: list[float]
    v_measures: list[float]
    mixed_neighbours: float | None


def measure(evidence: Evidence) -> Iterator[Shape | Mixing]:
    if evidence.data is None or not evidence.vectors:
        return
    if evidence.tested.sum() > MOST_SHOWN:
        warn(f"Geometry is measured on a sample of {MOST_SHOWN:,} test rows.")
    views, shares = [x[evidence.shown] for x in evidence.vectors], []
    for section in evidence.sections:
        codes = section.attribute.codes[evidence.shown]
        known, codes = [x[codes >= 0] for x in views], codes[codes >= 0]
        kept = _kept(known, codes)
        shares += [] if kept is None or section.parts else [kept]
        apart = known if len(set(codes)) > 1 and not section.attribute.overlap else []
        yield Mixing(
            section.name,
            evidence.is_of_an_eraser and not section.parts,
            kept,
            [geometry.same_group_neighbours(x, codes) for x in apart],
            [geometry.v_measure(x, codes, evidence.settings.seed) for x in apart],
            geometry.mixed_neighbours(codes) if apart else None,
        )
    if evidence.data.attributes:
        _warn_of_near_copies(evidence)
    elif (kept := _kept(views, np.zeros(len(views[0]), dtype=int))) is not None:
        shares = [kept]
    are_alone = len(views) == 1 and (evidence.stand_in or not evidence.decided)
    ranked = views if evidence.is_of_an_eraser or are_alone else []
    yield Shape(float(np.mean(shares)) if shares else None, [*map(geometry.effective_rank, ranked)])


def _kept(views: list[np.ndarray], codes: np.ndarray) -> float | None:
    if len(views) < 2 or not len(codes):
        return None
    return geometry.neighbours_kept(views[1], views[0], codes)


def _warn_of_near_copies(evidence: Evidence) -> None:
    rng = np.random.default_rng(evidence.settings.seed)
    train, test = rng.permutation(np.flatnonzero(~evidence.tested))[:20_000], evidence.shown[:400]
    share = geometry.near_copies(evidence.vectors[-1], train, test) if len(test) else 0
    if share > _NEAR_COPIES:
        warn(
            f"{share:.0%} of the test rows are near copies of a training row, so a probe may "
            "only be remembering them. If such rows share an author or a source, name that "
            "column with --split-by (split_by= in Python)."
        )
