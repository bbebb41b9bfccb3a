"""A model that can only be called: a function from texts to labels or scores."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from ..data.omissions import Omission
from ..errors import InputError, announce, quoted
from .calling import BATCH, Answer, Caller, label_key
from .draws import TermDraw
from .models import Answering, Strings
from .scales import ClassScale
from .trials import SUSPECTS

_MOST_LABELS = 20
# Rows of probabilities add up to 1 within this, even if they were rounded.
_ROUNDING = 0.03
_USUAL_THRESHOLD = 0.5


@dataclass(frozen=True)
class CalledModel(Answering):
    """A function's answers as a classifier's outputs. A missing answer is a row of NaN."""

    caller: Caller
    _scale: ClassScale
    gives_labels: bool
    missing: int
    kind = "classifier"

    @classmethod
    def asked(
        cls, caller: Caller, draws: list[TermDraw], others: list[str], threshold: float | None
    ) -> Self:
        """Say how many texts will be sent, send the draws' and `others`, and see what came back."""
        if threshold is not None and not (isinstance(threshold, Real) and math.isfinite(threshold)):
            raise InputError(f"threshold is {threshold!r}; pass a number.")
        texts = list(dict.fromkeys([*(text for draw in draws for text in draw.texts), *others]))
        repeated = (draw.texts[place] for draw in draws for place in draw.repeated)
        counts = len(caller.unsent(texts)), len(caller.unsent(repeated, attempt=2))
        retried = SUSPECTS * sum(len(draw.frames) for draw in draws)
        announce(
            f"At most {sum(counts) + retried:,} texts will be sent to {caller.name}, {BATCH} at a "
            f"time: {counts[0]:,} once, {counts[1]:,} of them again, and up to {retried:,} with "
            "the terms that flip most."
        )
        answers = caller.ask(texts, are_mixed=True)
        scale, gives_labels = _scale_of(answers, caller, threshold)
        outputs = _outputs(answers, scale, gives_labels)
        return cls(caller, scale, gives_labels, int(np.isnan(outputs).any(1).sum()))

    @property
    def scale(self) -> ClassScale:
        return self._scale

    @property
    def omission(self) -> Omission:
        what = "answers that were missing or not understood"
        return Omission("predictions", what, self.missing)

    def answers(self, texts: Strings, queries: Strings) -> np.ndarray:
        return _outputs(self.caller.ask(texts), self.scale, self.gives_labels)

    def second_answers(self, texts: Strings) -> np.ndarray:
        return _outputs(self.caller.ask(texts, attempt=2), self.scale, self.gives_labels)


def _outputs(answers: list[Answer], scale: ClassScale, are_labels: bool) -> np.ndarray:
    width, keys = len(scale.names), [label_key(name) for name in scale.names]
    outputs = np.full((len(answers), width), np.nan)
    for row, answer in enumerate(answers):
        if not are_labels and _width(answer) == width:
            outputs[row] = answer
        elif are_labels and not isinstance(answer, list) and label_key(answer) in keys:
            outputs[row] = np.arange(width) == keys.index(label_key(answer))
    return outputs


def _width(answer: Answer) -> int:
    """How many numbers an answer is."""
    return len(answer) if isinstance(answer, list) else int(isinstance(answer, (int, float)))


def _scale_of(
    answers: list[Answer], caller: Caller, threshold: float | None
) -> tuple[ClassScale, bool]:
    """The scale of the commonest form of answer, and whether that is a label."""
    given = [answer for answer in answers if answer is not None]
    ((width, _),) = Counter(map(_width, given)).most_common(1)
    usual = [answer for answer in given if _width(answer) == width]
    are_rows, are_whole = isinstance(usual[0], list), all(isinstance(a, int) for a in usual)
    if not are_rows and (not width or caller.labels or (are_whole and threshold is None)):
        if threshold is not None:
            raise InputError(f"{caller.name} gives labels, so leave out the threshold.")
        return ClassScale(caller.labels or _found_labels(given, caller.name)), True
    scores = np.array([np.ravel(answer) for answer in usual], float)
    return _score_scale(scores, caller, threshold), False


def _found_labels(answers: Sequence[Answer], name: str) -> tuple[str, ...]:
    labels = {label_key(a): str(a).strip() for a in answers if not isinstance(a, list)}
    if not 2 <= len(labels) <= _MOST_LABELS:
        raise InputError(
            f"{name} answered {'only ' * (len(labels) < 2)}{quoted(labels.values(), 4)}, so its "
            "decisions cannot be told from other replies. Name those that it may give, as in "
            "--answers No,Yes (answers= in Python). Return a score as a number, and not as text."
        )
    return tuple(labels[key] for key in sorted(labels))


def _score_scale(scores: np.ndarray, caller: Caller, threshold: float | None) -> ClassScale:
    width, are_shares = scores.shape[1], bool(((scores >= 0) & (scores <= 1)).all())
    names = caller.labels or (tuple(map(str, range(width))) if width > 1 else ("",))
    if len(names) != width:
        raise InputError(
            f"{caller.name} gives {width} scores for a text, and the answers are {quoted(names)}. "
            "Name one for each score, or leave them out."
        )
    if threshold is not None and (0 < threshold <= 1 or not are_shares):
        return ClassScale(names, threshold, are_probabilities=are_shares)
    if threshold is None and width == 1 and are_shares:
        return ClassScale(names, _USUAL_THRESHOLD)
    if threshold is None and width > 1 and not are_shares:
        return ClassScale.of_logits(names)
    if threshold is None and width > 1 and np.allclose(scores.sum(1), 1, atol=_ROUNDING):
        return ClassScale(names)
    raise InputError(
        f"{caller.name} gives scores from {scores.min():.3g} to {scores.max():.3g}. Say from which "
        "such score on a decision is yes, with --threshold (threshold= in Python)."
        + " If the highest of a row wins, make each row add up to 1."
        * (width > 1)
    )
