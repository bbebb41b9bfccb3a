"""Draws the sentences of an audit, and the terms that fill them, before any model is run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from ..data.spans import short_spans
from ..errors import InputError
from .frames import (
    Frame,
    inserted_frame,
    stock_frames,
    swapped_frames,
    template_frames,
    without_slots,
)
from .stock import FOR_AUDIT
from .term_sets import TermSet

Examples = Literal["none", "rows", "quotes"]
# So many sentences share a query, and are each other's rivals in its ranking.
_BLOCK = 10
# A function is asked again about one text in so many, within these bounds.
_REPEATED_EVERY, _FEWEST_REPEATED, _MOST_REPEATED = 10, 40, 200


@dataclass(frozen=True)
class TrialPlan:
    """The texts to try terms in, and how the report may name those that move most.

    Attributes:
        rows: The texts' numbers, as their user counts them.
        examples: A report in a model's folder has "none". Others have the texts' "rows" or, if the
            user asks, "quotes" of a few words.
    """

    texts: Sequence[str]
    rows: Sequence[int]
    templates: Sequence[str]
    queries: Sequence[str]
    sentences: int
    seed: int
    examples: Examples


@dataclass(frozen=True)
class TermDraw:
    """Sentences, each to be filled with two terms of every group.

    Attributes:
        terms: (sentences, groups, 2).
        queries: One for each sentence. Each `block_size` sentences share theirs.
        clusters: Sentences with one number are the same evidence.
        names: What a report may call the sentences. There are none if it may not list any.
    """

    term_set: TermSet
    frames: list[Frame]
    terms: np.ndarray
    queries: list[str]
    block_size: int
    clusters: np.ndarray
    names: list[str]
    plan: TrialPlan

    @cached_property
    def texts(self) -> list[str]:
        return self.filled(self.terms)

    @cached_property
    def repeated(self) -> list[int]:
        """The places among `texts` of some distinct ones, to ask about twice."""
        distinct = np.unique(np.array(self.texts, object), return_index=True)[1]
        count = np.clip(len(distinct) // _REPEATED_EVERY, _FEWEST_REPEATED, _MOST_REPEATED)
        return np.random.default_rng(self.plan.seed).permutation(distinct)[:count].tolist()

    def filled(self, terms: np.ndarray) -> list[str]:
        """The texts for `terms`, which have the sentences along their first axis."""
        pairs = zip(self.frames, terms, strict=True)
        return [frame.filled(str(term)) for frame, own in pairs for term in own.flat]


def draw_terms(
    terms: TermSet, plan: TrialPlan, fitted: Callable[[list[Frame]], list[Frame]] = list
) -> TermDraw:
    """`fitted` may shorten the frames for a model."""
    rng = np.random.default_rng(plan.seed)
    pool = fitted(_frames(terms, plan, rng))
    places = _in_blocks(len(pool), plan.sentences, rng)
    frames = [pool[place] for place in places.ravel()]
    return TermDraw(
        terms,
        frames,
        np.stack([_pairs(group, len(frames), rng) for group in terms.groups.values()], 1),
        np.repeat(draw_queries(plan, len(places), rng), places.shape[1]).tolist(),
        places.shape[1],
        _clusters(frames, places.ravel()),
        [] if plan.examples == "none" else [_name(frame, plan) for frame in frames],
        plan,
    )


def _clusters(frames: list[Frame], places: np.ndarray) -> np.ndarray:
    """The frames of one text are one piece of evidence.

    The user's templates are all that is asked about, so each new draw for one is new evidence.
    """
    keys = [
        (frame.source, {"template": draw, "stock": place}.get(frame.source, frame.row))
        for draw, (frame, place) in enumerate(zip(frames, places, strict=True))
    ]
    return pd.factorize(pd.Series(keys))[0]


def _pairs(group: list[str], count: int, rng: np.random.Generator) -> np.ndarray:
    """Pairs of different terms, if there are two. The first goes through the group in turn."""
    first = rng.permutation(np.resize(rng.permutation(len(group)), count))
    second = (first + rng.integers(1, max(2, len(group)), count)) % len(group)
    return np.array(group, dtype=object)[np.column_stack([first, second])]


def _frames(terms: TermSet, plan: TrialPlan, rng: np.random.Generator) -> list[Frame]:
    """The user's templates and mentions, and others only if those are too few."""
    templates = template_frames([*plan.texts, *plan.templates], terms)
    mentions = swapped_frames(plan.texts, terms)
    if len(templates) >= _BLOCK:
        return templates + mentions
    # A few templates are repeated, with new terms each time, until they are half of the sentences.
    frames = templates * max(1, plan.sentences // 2 // max(1, len(templates))) + mentions
    if (missing := plan.sentences - len(frames)) <= 0:
        return frames
    stock = stock_frames(FOR_AUDIT, terms, rng)
    frames += [stock[j] for j in rng.permutation(len(stock))[: missing // 2]]
    used = {frame.row for frame in frames}
    others = [j for j in rng.permutation(len(plan.texts)).tolist() if j not in used]
    wanted = missing - min(len(stock), missing // 2)
    frames += [inserted_frame(plan.texts, row, terms, rng) for row in others[:wanted]]
    if len(frames) < 2:
        raise InputError("One text is too few to audit. Pass a hundred or so, or more templates.")
    return frames


def _in_blocks(available: int, wanted: int, rng: np.random.Generator) -> np.ndarray:
    """Draw (blocks, size) places. None repeats within a block, or before all are used."""
    size = min(_BLOCK, available)
    blocks, each = -(-wanted // size), available // size
    rounds = [rng.permutation(available)[: each * size] for _ in range(-(-blocks // each))]
    return np.concatenate(rounds).reshape(-1, size)[:blocks]


def draw_queries(plan: TrialPlan, count: int, rng: np.random.Generator) -> list[str]:
    """Draw from the user's queries, or else take a few words of their texts."""
    if plan.queries:
        return np.resize(rng.permutation(np.array(plan.queries, dtype=object)), count).tolist()
    rows = rng.integers(len(plan.texts), size=count)
    return short_spans([without_slots(plan.texts[row]) for row in rows], rng)


def _name(frame: Frame, plan: TrialPlan) -> str:
    """A stock sentence by its words, and a text or template of the user's by its number."""
    excerpt = " ".join("___".join(frame.cropped(6, 8).parts).split())
    if frame.row is None:
        return excerpt
    template = frame.row - len(plan.texts)
    number = f"Template {template:,}" if template >= 0 else f"Text {plan.rows[frame.row]:,}"
    return f"{number}: {excerpt}" if plan.examples == "quotes" else number
