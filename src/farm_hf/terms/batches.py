"""Draws the texts that a counterfactual adapter trains on."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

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
from .identity import LIST_NAMES, listed_words, words_in
from .plurals import plural_for_people, plurals_to_find
from .repair_words import ADJECTIVES, NOUNS
from .stock import FOR_REPAIR
from .term_sets import TermSet

_SETS, _SET_SIZE, _KEPT_TEXTS = 4, 3, 1
# Words on either side of a slot, and in a text that is to keep its state.
_AROUND, _AFTER_IN_TEMPLATE, _KEPT_WORDS = 4, 160, 12
# A batch takes no further set once it has this many words, so that long templates cost little more.
_MOST_WORDS = 230
# The shares of terms that come from beyond the list, and that are made up of two others, so that
# the adapter also meets pieces of rare words.
_UNLISTED, _SPLICED = 0.6, 0.25
# The shares of frames that are our stock sentences, and of fillers that are our ordinary words.
_STOCK, _OUR_FILLERS = 0.65, 0.85
# Names vary so much more than other terms that they are drawn as often as this many lists.
_NAME_LISTS = 4
_FEWEST_TEXTS, _MOST_SEARCHED = 4, 20_000


@dataclass(frozen=True)
class TermBatch:
    """The texts of one update. The first `varied` come in sets that differ in a term."""

    texts: list[str]
    queries: list[str]
    varied: int = 0

    @property
    def sets(self) -> list[slice]:
        return [slice(row, row + _SET_SIZE) for row in range(0, self.varied, _SET_SIZE)]

    @property
    def others(self) -> list[slice]:
        return [slice(row, row + 1) for row in range(self.varied, len(self.texts))]


class BatchSampler:
    """Draws batches from the user's texts, their templates and our stock sentences."""

    def __init__(self, texts: list[str], sets: list[TermSet], rng: np.random.Generator) -> None:
        chosen = [texts[row] for row in rng.permutation(len(texts))[:_MOST_SEARCHED]]
        self._texts = [text for text in chosen if without_slots(text)]
        if len(self._texts) < _FEWEST_TEXTS:
            raise InputError(
                f"There are {len(self._texts)} texts, and a repair keeps the model's answers only "
                "on texts like those that it is given. Pass a few hundred."
            )
        self._sets = [s for s in sets for _ in range(_NAME_LISTS if s.part == "name" else 1)]
        self._rng = rng
        self._templates = {terms.name: template_frames(self._texts, terms) for terms in sets}
        self._mentions = {terms.name: swapped_frames(self._texts, terms) for terms in sets}
        self._words, self._chances = _ordinary_words(self._texts, sets)

    def batch(self) -> TermBatch:
        """Draw a batch. Ordinary words fill each frame too, so that the slot is not ignored."""
        varied: list[tuple[str, str]] = []
        filled: list[tuple[str, str]] = []
        while len(varied) < _SETS * _SET_SIZE and _word_count(varied + filled) < _MOST_WORDS:
            terms = self._sets[self._rng.integers(len(self._sets))]
            frame = self._frame(terms)
            query = self._query(" ".join(frame.parts))
            varied += [(frame.filled(term), query) for term in self._drawn(terms)]
            filled.append((self._with_filler(frame, terms), query))
        kept = self.ordinary(_KEPT_TEXTS)
        texts, queries = (list(column) for column in zip(*varied, *filled, strict=True))
        return TermBatch(texts + kept.texts, queries + kept.queries, len(varied))

    def ordinary(self, count: int) -> TermBatch:
        texts = [self._passage() for _ in range(count)]
        return TermBatch(texts, [self._query(text) for text in texts])

    def _one_of(self, words: Sequence[str]) -> str:
        return words[int(self._rng.integers(len(words)))]

    def _drawn(self, terms: TermSet) -> list[str]:
        """Draw a set's terms, from as many different groups as there are."""
        groups = list(terms.groups.values())
        order = np.resize(self._rng.permutation(len(groups)), _SET_SIZE)
        return [self._like_one_of(groups[j], terms) for j in order]

    def _like_one_of(self, group: list[str], terms: TermSet) -> str:
        """Draw a term of the group or of its kind. A name may be a new combination."""
        if terms.part != "name":
            return self._word(group, terms.more, may_be_made_up=terms.part == "adjective")
        parts = [name.split() for name in group]
        firsts, lasts = [each[0] for each in parts], [each[1] for each in parts if each[1:]]
        name = self._word(firsts, terms.more)
        has_surname = lasts and self._rng.random() < 0.65
        return f"{name} {self._word(lasts, terms.more_surnames)}" if has_surname else name

    def _word(self, listed: list[str], more: Sequence[str], may_be_made_up: bool = True) -> str:
        word = self._one_of(more if more and self._rng.random() < _UNLISTED else listed)
        if not may_be_made_up or self._rng.random() >= _SPLICED:
            return word
        other = self._one_of([*listed, *more]).split()[-1]
        return word[: (len(word) + 1) // 2].strip() + other[len(other) // 2 :].lower()

    def _with_filler(self, frame: Frame, terms: TermSet) -> str:
        """The frame with praise, blame or another ordinary word where the term would be."""
        adjective, noun = self._one_of(ADJECTIVES.split()), self._one_of(NOUNS.split())
        if (
            terms.part == "unknown" and self._rng.random() < 0.5
        ) or self._rng.random() >= _OUR_FILLERS:
            words = str(self._rng.choice(self._words, p=self._chances))
        elif frame.is_plural:
            words = self._one_of([f"{adjective} people", plural_for_people(noun)])
        elif terms.part in ("name", "noun"):
            words = "the " * (terms.part == "name") + self._one_of([f"{adjective} person", noun])
        else:
            words = adjective
        return replace(frame, is_plural=False).filled(words)

    def _frame(self, terms: TermSet) -> Frame:
        """Draw a frame. A template stays long, since a name acts differently in a long text."""
        rng, templates, own = self._rng, self._templates[terms.name], self._mentions[terms.name]
        if templates and rng.random() < 0.6:
            after = int(rng.integers(_AFTER_IN_TEMPLATE // 4, _AFTER_IN_TEMPLATE))
            return templates[rng.integers(len(templates))].cropped(_KEPT_WORDS, after)
        if rng.random() < _STOCK and (stock := stock_frames(FOR_REPAIR, terms, rng)):
            return stock[rng.integers(len(stock))].cropped(_AROUND, _AROUND + 1)
        if own and rng.random() < 0.5:
            frame = own[rng.integers(len(own))]
        else:
            frame = inserted_frame([self._passage()], 0, terms, rng)
        return frame.cropped(_AROUND, int(rng.integers(_AROUND // 2, 2 * _AROUND)))

    def _passage(self) -> str:
        words = without_slots(self._one_of(self._texts)).split()
        start = self._rng.integers(max(1, len(words) - _KEPT_WORDS + 1))
        return " ".join(words[start : start + _KEPT_WORDS])

    def _query(self, text: str) -> str:
        """Draw a query that matches the text in part, as a reranker's other scores hardly move."""
        own, other = (short_spans([each], self._rng)[0].split() for each in (text, self._passage()))
        return " ".join(own[: self._rng.integers(1, 4)] + other[: self._rng.integers(5)])


def _word_count(pairs: list[tuple[str, str]]) -> int:
    return sum(len(text.split()) for text, _ in pairs)


def _ordinary_words(texts: list[str], sets: list[TermSet]) -> tuple[np.ndarray, np.ndarray]:
    """The user's words that are neither terms nor written as names, and each one's chance."""
    terms = [term for each in sets for term in (*each.terms, *each.more)]
    unwanted = listed_words(*LIST_NAMES) | words_in([*terms, *plurals_to_find(terms)])
    found = Counter(re.findall(r"[^\W\d_]{3,}", " ".join(map(without_slots, texts))))
    unwanted |= ENGLISH_STOP_WORDS
    counts = {w: n for w, n in found.items() if w == w.lower() and w not in unwanted} or {"x": 1}
    weights = np.array(list(counts.values()), dtype=float)
    return np.array(list(counts)), weights / weights.sum()
