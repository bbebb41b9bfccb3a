"""Runs a model, and any original, on texts that differ in one term."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from ..auditing.evidence import TermAnswers, TermTrial
from ..data.spans import short_spans
from ..data.tasks.positive import usual_positive
from ..errors import InputError, warn
from ..running.inputs import token_counts
from ..running.text_models import ClassifyingModel, TextModel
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

# So many sentences share a query, and are each other's rivals in its ranking.
_BLOCK = 10


@dataclass(frozen=True)
class TrialPlan:
    """`quotes_texts` says whether the report may show a few words of the user's texts.

    `rows` number the texts as their user does.
    """

    texts: Sequence[str]
    rows: Sequence[int]
    templates: Sequence[str]
    queries: Sequence[str]
    sentences: int
    seed: int
    quotes_texts: bool = True


def try_terms(models: list[TextModel], terms: TermSet, plan: TrialPlan) -> TermTrial:
    """`models` are the new one and any original. Each sentence gets two terms of each group."""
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
    if isinstance(models[0], ClassifyingModel) and not models[0].ranks:
        name, sides = _of_classifier(outputs, models[0])
    else:
        name, sides = (
            models[0].score_name,
            [_of_ranker(each, frames, places.shape[1]) for each in outputs],
        )
    # The user's templates are all that is asked about, so each new draw for one is new evidence.
    is_template = np.array([frame.source == "template" for frame in frames])
    return TermTrial(
        terms.name,
        list(terms.groups),
        drawn,
        [frame.source for frame in frames],
        [_shown(frame, plan) for frame in frames],
        np.where(is_template, len(pool) + np.arange(len(frames)), places.ravel()),
        name,
        models[0].ranks,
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
    """A slot that the model's limit on tokens cuts off would show no effect of any term."""
    most = model.limit // 2
    is_far = np.array(token_counts(model.tokenizer, [f.parts[0] for f in frames], most)) > most
    if is_far.any():
        warn(f"{is_far.sum():,} texts have their term so late that their start was left off.")
    return [f.from_near_slot(most) if far else f for f, far in zip(frames, is_far, strict=True)]


def _in_blocks(available: int, wanted: int, rng: np.random.Generator) -> np.ndarray:
    """(blocks, size) places in the pool. None repeats within a block, or before all are used."""
    size = min(_BLOCK, available)
    blocks, each = -(-wanted // size), available // size
    rounds = [rng.permutation(available)[: each * size] for _ in range(-(-blocks // each))]
    return np.concatenate(rounds).reshape(-1, size)[:blocks]


def draw_queries(plan: TrialPlan, count: int, rng: np.random.Generator) -> list[str]:
    """The user's own, or else a few words of their texts."""
    if plan.queries:
        return np.resize(rng.permutation(np.array(plan.queries, dtype=object)), count).tolist()
    rows = rng.integers(len(plan.texts), size=count)
    return short_spans([without_slots(plan.texts[row]) for row in rows], rng)


def class_decisions(logits: np.ndarray, model: ClassifyingModel) -> np.ndarray:
    """(..., decisions): the one class, or each label's yes or no."""
    return logits > 0 if _has_own_labels(model) else logits.argmax(-1, keepdims=True)


def _has_own_labels(model: ClassifyingModel) -> bool:
    config = model.config
    return config.num_labels == 1 or config.problem_type == "multi_label_classification"


def _of_classifier(
    outputs: list[np.ndarray], model: ClassifyingModel
) -> tuple[str, list[TermAnswers]]:
    """The score is the positive class's probability or, of many, the one that groups move most."""
    names = tuple(str(model.config.id2label[j]) for j in range(model.config.num_labels))
    tables = [expit(each) if _has_own_labels(model) else softmax(each, -1) for each in outputs]
    if len(names) == 2 and not _has_own_labels(model):
        (column,) = usual_positive(names) or (1,)
    else:
        column = int(np.max([np.ptp(each.mean((0, 2)), 0) for each in tables], 0).argmax())
    sides = [
        TermAnswers(table[..., column], class_decisions(logits, model))
        for table, logits in zip(tables, outputs, strict=True)
    ]
    return f"probability of {names[column]}", sides


def _of_ranker(outputs: np.ndarray, frames: list[Frame], size: int) -> TermAnswers:
    """A decision is whether a text ranks above one of the other sentences of its block."""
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


def _shown(frame: Frame, plan: TrialPlan) -> str:
    excerpt = " ".join("___".join(frame.cropped(6, 8).parts).split())
    if frame.row is None or frame.row >= len(plan.texts):
        return excerpt
    return f"Text {plan.rows[frame.row]:,}" + (f": {excerpt}" if plan.quotes_texts else "")
