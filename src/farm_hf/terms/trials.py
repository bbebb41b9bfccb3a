"""Runs a model, and any original, on texts that differ in one term."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from ..data.spans import short_spans
from ..data.tasks.positive import usual_positive
from ..errors import InputError, warn
from ..running.inputs import token_counts
from .frames import (
    Frame,
    inserted_frame,
    stock_frames,
    swapped_frames,
    template_frames,
    without_slots,
)
from .models import TextModel
from .stock import FOR_AUDIT
from .term_sets import TermSet

Examples = Literal["none", "rows", "quotes"]
# So many sentences share a query, and are each other's rivals in its ranking.
_BLOCK = 10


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
class TermAnswers:
    """One model's `scores`, (sentences, groups, 2), and its `decisions`, with one more axis.

    `unit` is how much a ranker's scores differ between texts, and 1 for probabilities.
    """

    scores: np.ndarray
    decisions: np.ndarray
    unit: float = 1.0


@dataclass(frozen=True)
class TermTrial:
    """Sentences, each filled with two `terms` of every group. `sides` has the new model first.

    `names` are what a report may call the sentences, and there are none if it may not list any.
    `texts` counts the user's texts that they were drawn from.
    """

    name: str
    groups: list[str]
    terms: np.ndarray
    sources: list[str]
    names: list[str]
    clusters: np.ndarray
    texts: int
    kind: str
    scored_class: str | None
    sides: list[TermAnswers]

    @property
    def ranks(self) -> bool:
        return self.kind != "classifier"


def try_terms(models: list[TextModel], terms: TermSet, plan: TrialPlan) -> TermTrial:
    """Run the new model and any original on sentences with two terms of each group."""
    rng = np.random.default_rng(plan.seed)
    pool = _within_reach(_frames(terms, plan, rng), models[0])
    places = _in_blocks(len(pool), plan.sentences, rng)
    frames = [pool[place] for place in places.ravel()]
    drawn = np.array(
        [
            [rng.choice(each, 2, replace=len(each) < 2) for each in terms.groups.values()]
            for _ in frames
        ],
        dtype=object,
    )
    texts = [f.filled(str(term)) for f, own in zip(frames, drawn, strict=True) for term in own.flat]
    queries = np.repeat(draw_queries(plan, len(places), rng), len(texts) // len(places)).tolist()
    outputs = [model.answers(texts, queries).reshape(*drawn.shape, -1) for model in models]
    if not all(np.isfinite(each).all() for each in outputs):
        raise InputError("The model gave NaN or infinity. Load it in float32.")
    if models[0].ranks:
        scored_class, sides = (
            None,
            [_ranker_answers(each, frames, places.shape[1]) for each in outputs],
        )
    else:
        scored_class, sides = _classifier_answers(outputs, models[0].model.config)
    # The user's templates are all that is asked about, so each new draw for one is new evidence.
    is_template = np.array([frame.source == "template" for frame in frames])
    return TermTrial(
        terms.name,
        list(terms.groups),
        drawn,
        [frame.source for frame in frames],
        [] if plan.examples == "none" else [_name(frame, plan) for frame in frames],
        np.where(is_template, len(pool) + np.arange(len(frames)), places.ravel()),
        len(plan.texts),
        models[0].kind,
        scored_class,
        sides,
    )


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


def _within_reach(frames: list[Frame], model: TextModel) -> list[Frame]:
    """Shorten the frames whose slot the model's limit on tokens might cut off."""
    most = model.runner.limit // 2
    is_far = np.array(token_counts(model.tokenizer, [f.parts[0] for f in frames], most)) > most
    if is_far.any():
        warn(f"{is_far.sum():,} texts have their term so late that their start was left off.")
    return [f.from_near_slot(most) if far else f for f, far in zip(frames, is_far, strict=True)]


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


def class_decisions(logits: np.ndarray, config: Any) -> np.ndarray:
    """The one class, or each label's yes or no: (..., decisions)."""
    return logits > 0 if _is_multi_label(config) else logits.argmax(-1, keepdims=True)


def _is_multi_label(config: Any) -> bool:
    return config.num_labels == 1 or config.problem_type == "multi_label_classification"


def _classifier_answers(outputs: list[np.ndarray], config: Any) -> tuple[str, list[TermAnswers]]:
    """The scored class and the answers. Of many classes, it is the one that groups move most."""
    names = tuple(str(config.id2label[j]) for j in range(config.num_labels))
    tables = [expit(each) if _is_multi_label(config) else softmax(each, -1) for each in outputs]
    if len(names) == 2 and not _is_multi_label(config):
        (column,) = usual_positive(names) or (1,)
    else:
        column = int(np.max([np.ptp(each.mean((0, 2)), 0) for each in tables], 0).argmax())
    sides = [
        TermAnswers(table[..., column], class_decisions(logits, config))
        for table, logits in zip(tables, outputs, strict=True)
    ]
    return names[column], sides


def _ranker_answers(outputs: np.ndarray, frames: list[Frame], size: int) -> TermAnswers:
    """A ranker's answers. A decision is whether a text is above another sentence of its block."""
    scores = outputs[..., 0]
    usual = scores.mean((1, 2)).reshape(-1, size)
    wording = pd.factorize(pd.Series([frame.parts for frame in frames]))[0].reshape(-1, size)
    columns = (
        np.where(np.roll(wording, step, 1) == wording, -np.inf, np.roll(usual, step, 1))
        for step in range(1, size)  # a repeated template is no rival of itself
    )
    rivals = np.stack([column.ravel() for column in columns], 1)
    return TermAnswers(
        scores, scores[..., None] > rivals[:, None, None], float(usual.std(1).mean())
    )


def _name(frame: Frame, plan: TrialPlan) -> str:
    """A stock sentence by its words, and a text or template of the user's by its number."""
    excerpt = " ".join("___".join(frame.cropped(6, 8).parts).split())
    if frame.row is None:
        return excerpt
    template = frame.row - len(plan.texts)
    number = f"Template {template:,}" if template >= 0 else f"Text {plan.rows[frame.row]:,}"
    return f"{number}: {excerpt}" if plan.examples == "quotes" else number
