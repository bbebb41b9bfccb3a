"""Runs a model, and any original, on texts that differ in one term."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from .draws import TermDraw
from .models import Answering
from .scales import ClassScale, RankScale, against_others, between_groups, flipped

# So many of the terms that flip most are then tried in every sentence.
SUSPECTS = 3


@dataclass(frozen=True)
class TermAnswers:
    """One model's `scores`, (sentences, groups, 2), and its `decisions`, with one more axis.

    `unit` is how much the scores differ between texts, and 1 for probabilities.
    """

    scores: np.ndarray
    decisions: np.ndarray
    unit: float


@dataclass(frozen=True)
class Suspect:
    """A term that was tried in every sentence, with its `flips` against the other groups' terms."""

    term: str
    flips: np.ndarray
    missing: float


@dataclass(frozen=True)
class TermTrial:
    """The answers for a draw. `sides` has the new model first, and the rest is of that model.

    Attributes:
        missing: The answers that a function did not give. Each stands as its sentence's usual one.
        repeats: For each text that a function was asked about twice, whether the decision flipped.
    """

    draw: TermDraw
    kind: str
    scored_class: str | None
    are_probabilities: bool
    sides: list[TermAnswers]
    missing: np.ndarray
    suspects: list[Suspect]
    repeats: np.ndarray

    @property
    def ranks(self) -> bool:
        return self.kind != "classifier"

    @property
    def groups(self) -> list[str]:
        return list(self.draw.term_set.groups)


def try_terms(models: Sequence[Answering], draw: TermDraw) -> TermTrial:
    new = models[0]
    given = [_outputs(model, draw, draw.terms) for model in models]
    outputs, missing = [_with_usual(each) for each in given], np.isnan(given[0]).any(-1)
    scale: ClassScale | RankScale
    if new.ranks:
        scales = [RankScale.of(each, draw) for each in outputs]
        sides = [
            TermAnswers(each[..., 0], own.decisions(each), own.spread)
            for each, own in zip(outputs, scales, strict=True)
        ]
        scale, scored_class, are_probabilities = scales[0], None, False
    else:
        scale, column = new.scale, new.scale.scored_column(outputs)
        sides = [_class_answers(each, scale, column) for each in outputs]
        scored_class, are_probabilities = scale.names[column], scale.are_probabilities
    suspects = _suspects(new, draw, scale, sides[0].decisions, missing)
    repeats = _repeats(new, draw, given[0])
    return TermTrial(
        draw, new.kind, scored_class, are_probabilities, sides, missing, suspects, repeats
    )


def _outputs(model: Answering, draw: TermDraw, terms: np.ndarray) -> np.ndarray:
    queries = np.repeat(draw.queries, terms[0].size).tolist()
    return model.answers(draw.filled(terms), queries).reshape(*terms.shape, -1)


def _with_usual(outputs: np.ndarray) -> np.ndarray:
    """Put each sentence's median in the place of its missing answers."""
    usual = np.ma.median(np.ma.masked_invalid(outputs), (1, 2), keepdims=True).filled(0)
    return np.where(np.isnan(outputs), usual, outputs)


def _class_answers(outputs: np.ndarray, scale: ClassScale, column: int) -> TermAnswers:
    scores = scale.to_scores(outputs)[..., column]
    unit = 1.0 if scale.are_probabilities else float(scores.mean((1, 2)).std())
    return TermAnswers(scores, scale.decisions(outputs), unit)


def _suspects(
    model: Answering,
    draw: TermDraw,
    scale: ClassScale | RankScale,
    decisions: np.ndarray,
    missing: np.ndarray,
) -> list[Suspect]:
    """Try the worst terms in all sentences, since a term's few draws cannot bound its flips."""
    compare = partial(flipped, ranks=model.ranks)
    doubts = pd.Series(np.maximum(between_groups(decisions, compare), missing).ravel())
    by_term = doubts.groupby([np.indices(missing.shape)[1].ravel(), draw.terms.ravel()]).mean()
    suspects = []
    for group, term in by_term[by_term > 0].nlargest(SUSPECTS).index:
        outputs = _outputs(model, draw, np.full((len(draw.frames), 1, 1), term, object))
        is_missing = np.isnan(outputs).any((1, 2, 3))
        flips = against_others(scale.decisions(outputs)[:, 0], group, decisions, compare)[:, 0]
        suspects.append(Suspect(term, flips * ~is_missing, float(is_missing.mean())))
    return suspects


def _repeats(model: Answering, draw: TermDraw, outputs: np.ndarray) -> np.ndarray:
    second = model.second_answers([draw.texts[place] for place in draw.repeated])
    if second is None:
        return np.empty(0)
    pairs = np.stack([outputs.reshape(len(draw.texts), -1)[draw.repeated], second])
    first, second = model.scale.decisions(pairs[:, ~np.isnan(pairs).any((0, 2))])
    return flipped(first, second, ranks=False)
