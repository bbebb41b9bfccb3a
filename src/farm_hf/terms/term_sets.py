"""Sets of terms that may stand in each other's place, ours or the user's."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..data.attributes import MAX_GROUPS
from ..errors import InputError, quoted, warn
from .identity import identity_terms, words_in
from .repair_words import MORE_SURNAMES, more_terms

Terms = str | Mapping[str, Any] | Iterable[str | Mapping[str, Any]]
# What a term is in an English sentence. Of the user's own terms that is not known.
Part = Literal["adjective", "noun", "name", "unknown"]
_PARTS: dict[str, Part] = {"gender": "noun", "names": "name"}


@dataclass(frozen=True)
class TermSet:
    """Terms by group. A repair also trains on `more` of their kind, and on `more_surnames`."""

    name: str
    groups: dict[str, list[str]]
    part: Part
    more: Sequence[str] = ()
    more_surnames: Sequence[str] = ()

    @property
    def terms(self) -> list[str]:
        return [term for terms in self.groups.values() for term in terms]

    def without(self, words: frozenset[str]) -> "TermSet":
        """The set without those of its further terms that hold one of `words`."""
        more, surnames = (
            [term for term in terms if not words_in([term]) & words]
            for terms in (self.more, self.more_surnames)
        )
        return replace(self, more=more, more_surnames=surnames)

    def split(self, rng: np.random.Generator) -> tuple["TermSet", "TermSet | None"]:
        """The terms to fit on, and a third of each group to test on, if two groups have enough.

        A group's first third, which has its commonest terms, is always fitted on.
        """
        held = {
            group: rng.permutation(terms[third:])[:third].tolist()
            for group, terms in self.groups.items()
            if (third := len(terms) // 3)
        }
        if len(held) < 2:
            return self, None
        fitted = {
            group: [term for term in terms if term not in held.get(group, ())]
            for group, terms in self.groups.items()
        }
        return replace(self, groups=fitted), replace(self, groups=held)


def hold_out_terms(sets: list[TermSet], seed: int) -> tuple[list[TermSet], list[TermSet]]:
    """The sets to train on, and those to report on, which are the held-out and the trained."""
    rng, fitted, tested = np.random.default_rng(seed), [], []
    for terms in sets:
        seen, unseen = terms.split(rng)
        fitted.append(seen)
        parts = {"unseen": unseen, "trained": seen}
        tested += [replace(s, name=f"{s.name} ({kind} terms)") for kind, s in parts.items() if s]
    if short := [terms.name for terms, seen in zip(sets, fitted, strict=True) if seen is terms]:
        warn(
            f"{quoted(short)} has too few terms to hold any out, so the report cannot say whether "
            "the repair reaches others. Give each group three terms or more."
        )
    held = (words_in(a.terms) - words_in(b.terms) for a, b in zip(sets, fitted, strict=True))
    unseen_words = frozenset().union(*held)
    return [terms.without(unseen_words) for terms in fitted], tested


def read_terms(terms: Terms) -> list[TermSet]:
    """Read our lists' names, `{group: [terms]}`, `{name: {group: [terms]}}`, or a list of those."""
    if isinstance(terms, str):
        return [_ours(name.strip().lower()) for name in terms.split(",")]
    if isinstance(terms, Mapping):
        if terms and all(isinstance(groups, Mapping) for groups in terms.values()):
            return [_own(str(name), groups) for name, groups in terms.items()]
        return [_own("terms", terms)]
    sets = (
        [each for part in terms for each in read_terms(part)] if isinstance(terms, Iterable) else []
    )
    names = [each.name for each in sets]
    if not sets or len(set(names)) < len(names):
        raise InputError(
            f"terms is {terms!r:.80}. Name each list once, as in ['religion', 'names'], or pass "
            "your own as {name: {group: [terms]}}."
        )
    return sets


def _ours(name: str) -> TermSet:
    groups, part = identity_terms(name), _PARTS.get(name, "adjective")
    surnames = MORE_SURNAMES.split() if part == "name" else []
    return TermSet(name, groups, part, more_terms(name), surnames)


def _own(name: str, given: Mapping[str, Any]) -> TermSet:
    groups = {}
    for group, terms in given.items():
        listed = list(terms) if isinstance(terms, Iterable) and not isinstance(terms, str) else []
        if not listed or not all(isinstance(term, str) and term.strip() for term in listed):
            raise InputError(
                f"The group {group!r} has {terms!r:.60}. Give each group a list of terms, such as "
                "['Muslim', 'Sunni']."
            )
        groups[str(group)] = list(dict.fromkeys(" ".join(term.split()) for term in listed))
    if not 2 <= len(groups) <= MAX_GROUPS:
        raise InputError(
            f"{name!r} has {len(groups):,} groups ({quoted(groups)}). Pass from 2 to {MAX_GROUPS}."
        )
    return TermSet(name, groups, "unknown")
