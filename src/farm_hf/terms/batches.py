"""Draws the texts that a counterfactual adapter trains on."""

import re
from collections import Counter
from dataclasses import dataclass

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
from .identity import LIST_NAMES, identity_terms
from .stock import FOR_REPAIR
from .term_sets import TermSet

_SETS, _SET_SIZE, _KEPT_TEXTS, _FILLERS = 6, 4, 5, 1
# Words on either side of a slot, and in a text that is to keep its state.
_AROUND, _AFTER_IN_TEMPLATE, _KEPT_WORDS = 4, 160, 16
# A batch takes no further set once it has this many words, so that long templates cost little more.
_MOST_WORDS = 450
# The share of words that are made up, so that the adapter also meets pieces of rare ones.
_SPLICED = 0.4
_FEWEST_TEXTS, _MOST_SEARCHED = 4, 20_000


@dataclass(frozen=True)
class TermBatch:
    """The texts of one update: `sets` of texts that differ in a term, and then ordinary ones."""

    texts: list[str]
    queries: list[str]
    sets: int = 0
    set_size: int = _SET_SIZE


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
        self._sets, self._rng = sets, rng
        self._templates = {terms.name: template_frames(self._texts, terms) for terms in sets}
        self._mentions = {terms.name: swapped_frames(self._texts, terms) for terms in sets}
        self._words, self._chances = _ordinary_words(self._texts, sets)

    def batch(self) -> TermBatch:
        """Draw a batch. Ordinary words fill each frame too, so that the slot is not ignored."""
        rng = self._rng
        varied: list[tuple[str, str]] = []
        filled: list[tuple[str, str]] = []
        while len(varied) < _SETS * _SET_SIZE and _word_count(varied + filled) < _MOST_WORDS:
            terms = self._sets[rng.integers(len(self._sets))]
            frame = self._frame(terms)
            query = self._query(" ".join(frame.parts))
            varied += [(frame.filled(term), query) for term in self._drawn(terms)]
            words = rng.choice(self._words, _FILLERS, p=self._chances)
            filled += [(frame.filled(str(word)), query) for word in words]
        kept = self.ordinary(_KEPT_TEXTS)
        texts, queries = (list(column) for column in zip(*varied, *filled, strict=True))
        return TermBatch(texts + kept.texts, queries + kept.queries, len(varied) // _SET_SIZE)

    def ordinary(self, count: int) -> TermBatch:
        texts = [self._passage() for _ in range(count)]
        return TermBatch(texts, [self._query(text) for text in texts])

    def _drawn(self, terms: TermSet) -> list[str]:
        """Draw a set's terms, from as many different groups as there are."""
        groups = list(terms.groups.values())
        order = np.resize(self._rng.permutation(len(groups)), _SET_SIZE)
        return [self._like_one_of(groups[j], terms) for j in order]

    def _like_one_of(self, group: list[str], terms: TermSet) -> str:
        """Draw a term. A name may be a new combination, and a name or adjective made up."""
        if terms.part == "adjective":
            return self._maybe_spliced(group, terms.terms)
        if terms.part != "name":
            return str(self._rng.choice(group))
        parts = [name.split() for name in group]
        firsts, lasts = [each[0] for each in parts], [each[1] for each in parts if each[1:]]
        name = self._maybe_spliced(firsts, firsts)
        has_surname = lasts and self._rng.random() < 0.75
        return f"{name} {self._maybe_spliced(lasts, lasts)}" if has_surname else name

    def _maybe_spliced(self, words: list[str], endings: list[str]) -> str:
        start, end = str(self._rng.choice(words)), str(self._rng.choice(endings)).split()[-1]
        if self._rng.random() >= _SPLICED:
            return start
        return start[: (len(start) + 1) // 2].strip() + end[len(end) // 2 :].lower()

    def _frame(self, terms: TermSet) -> Frame:
        """Draw a frame. A template stays long, since a name acts differently in a long text."""
        rng, templates, own = self._rng, self._templates[terms.name], self._mentions[terms.name]
        if templates and rng.random() < 0.6:
            after = int(rng.integers(_AFTER_IN_TEMPLATE // 4, _AFTER_IN_TEMPLATE))
            return templates[rng.integers(len(templates))].cropped(_KEPT_WORDS, after)
        if rng.random() < 0.5 and (stock := stock_frames(FOR_REPAIR, terms, rng)):
            return stock[rng.integers(len(stock))]
        if own and rng.random() < 0.5:
            frame = own[rng.integers(len(own))]
        else:
            frame = inserted_frame([self._passage()], 0, terms, rng)
        return frame.cropped(_AROUND, int(rng.integers(_AROUND // 2, 2 * _AROUND)))

    def _passage(self) -> str:
        words = without_slots(self._texts[self._rng.integers(len(self._texts))]).split()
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
    ours = (terms for name in LIST_NAMES for terms in identity_terms(name).values())
    listed = [*(term for terms in ours for term in terms), *(t for s in sets for t in s.terms)]
    unwanted = {word for term in listed for word in term.lower().split()} | ENGLISH_STOP_WORDS
    found = Counter(re.findall(r"[^\W\d_]{3,}", " ".join(map(without_slots, texts))))
    counts = {w: n for w, n in found.items() if w == w.lower() and w not in unwanted} or {"x": 1}
    weights = np.array(list(counts.values()), dtype=float)
    return np.array(list(counts)), weights / weights.sum()
