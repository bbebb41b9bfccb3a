"""Frames: texts with a slot, which give texts that differ in one term and nothing else."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..data.words import may_be_english, opens_sentence, spellings_of, whole_words, with_article_for
from .identity import AMBIGUOUS, listed_words
from .plurals import plural_for_people, plurals_to_find
from .stock import PEOPLE, sentences_of
from .term_sets import TermSet

Case = Literal["lower", "upper"] | None
SLOT = re.compile(r"\{(term|name)\}", re.IGNORECASE)
_SLOTS = {"name": ("name", "term"), "unknown": ("term", "name")}
_ANY_NAME = "Alex"
_PEOPLE = np.array(PEOPLE.split())
_PLACE_BEFORE = re.compile(r"\b(San|Santa|São|Saint|St\.?) $")
_FOR_PEOPLE = re.compile(
    r"\s+(people|persons?|m[ae]n|wom[ae]n|boys?|girls?|child(ren)?|kids?|guys?|lad(y|ies)|folks?"
    r"|famil(y|ies)|couples?|communit(y|ies)|students?|workers?|customers?|friends?|parents?)\b",
    re.IGNORECASE,
)
_SURNAME = re.compile(r"( [A-Z][\w'’-]+)?")
_AFTER_ARTICLE = re.compile(r"\b(?:an?|the|my|our|their|his) (?=[a-z]{3})", re.IGNORECASE)
# For a text without a place for it, by what the term is.
_OPENINGS = {
    "adjective": ("A ", " person wrote: "),
    "noun": ("A ", " wrote: "),
    "name": ("", ": "),
    "unknown": ("", ": "),
}


@dataclass(frozen=True)
class Frame:
    """A text in `parts`, with a slot between each two. `row` numbers the user's text, if any.

    A slot that `is_plural` takes the plural of each term, and one with a `case` takes it so.
    """

    parts: tuple[str, ...]
    source: Literal["swapped", "template", "inserted", "stock"]
    row: int | None = None
    is_plural: bool = False
    case: Case = None

    def filled(self, term: str) -> str:
        term = plural_for_people(term) if self.is_plural else term
        term = {"lower": term.lower(), "upper": term.upper(), None: term}[self.case]
        text, is_english = self.parts[0], may_be_english(" ".join(self.parts))
        for part in self.parts[1:]:
            opens = self.case is None and opens_sentence(text, len(text))
            text = with_article_for(text, term) if is_english else text
            text += (term[0].upper() + term[1:] if opens else term) + part
        return text

    def from_near_slot(self, characters: int) -> "Frame":
        """Cut off the start of a long opening, with the word that would be cut in two."""
        kept = self.parts[0][-characters:]
        return replace(self, parts=(kept.split(" ", 1)[-1], *self.parts[1:]))

    def cropped(self, before: int, after: int) -> "Frame":
        """Keep the first slot, with at most so many words on either side."""
        left, right = (re.findall(r"\s*\S+\s*|\s+", part) for part in self.parts[:2])
        return replace(self, parts=("".join(left[-before:]), "".join(right[:after])))


def without_slots(text: str) -> str:
    return SLOT.sub("", text).strip()


def with_neutral_slots(text: str) -> str:
    return re.sub(r"\{term\} ?", "", re.sub(r"\{name\}", _ANY_NAME, text, flags=re.I), flags=re.I)


def template_frames(texts: Sequence[str], terms: TermSet) -> list[Frame]:
    """Frames of the texts with a slot. Each takes the first kind that the terms may go into."""
    kinds = _SLOTS.get(terms.part, ("term",))
    frames = []
    for row, text in enumerate(texts):
        splits = (re.split(rf"\{{{kind}\}}", text, flags=re.IGNORECASE) for kind in kinds)
        if parts := next((each for each in splits if len(each) > 1), None):
            frames.append(Frame(tuple(map(with_neutral_slots, parts)), "template", row))
    return frames


def swapped_frames(texts: Sequence[str], terms: TermSet) -> list[Frame]:
    """Frames of the texts that hold a term or its plural. Each such term gets a frame."""
    are_names = terms.part == "name"
    words = {term.split()[0] if are_names else term for term in terms.terms}
    plurals = set() if are_names else plurals_to_find(terms.terms)
    spellings = {form for word in words | plurals for form in spellings_of(word)}
    pattern = whole_words(spellings, any_case=not are_names)
    frames = []
    for row, text in enumerate(texts):
        mentions: dict[str, list[re.Match[str]]] = {}
        for match in () if SLOT.search(text) else pattern.finditer(text):
            if _is_of_people(match, terms):
                mentions.setdefault(match[0].lower(), []).append(match)
        for word, matches in mentions.items():
            if word not in plurals or may_be_english(text):
                parts, case = _around(matches, are_names), _case_of(matches[0], words)
                frames.append(Frame(parts, "swapped", row, word in plurals, case))
    return frames


def _around(matches: list[re.Match[str]], are_names: bool) -> tuple[str, ...]:
    """The text between the matches. A name takes its surname with it."""
    text, parts, start = matches[0].string, [], 0
    for match in matches:
        surname = _SURNAME.match(text, match.end()) if are_names else None
        parts.append(text[start : match.start()])
        start = surname.end() if surname else match.end()
    return *parts, text[start:]


def _case_of(match: re.Match[str], listed: set[str]) -> Case:
    """How the text writes its term, where that is not how the list does."""
    found = match[0]
    is_lowered = found.title() in listed or found.removesuffix("s").title() in listed
    if match.string.islower() or (found.islower() and is_lowered and found not in AMBIGUOUS):
        return "lower"
    return "upper" if found.isupper() and found not in listed else None


def _is_of_people(match: re.Match[str], terms: TermSet) -> bool:
    """Whether a term is used of people, unlike in "San Diego", "black comedy" or a compound."""
    text, (start, end) = match.string, match.span()
    joined = re.findall(r"(\w+)-\Z", text[:start][-20:]) + re.findall(r"\A-(\w+)", text[end:][:20])
    if terms.part != "noun" and any(word.lower() in listed_words("race") for word in joined):
        return False
    if terms.part == "name":
        return not _PLACE_BEFORE.search(text[max(0, start - 7) : start])
    if terms.part == "adjective" and re.match(" [A-Z][a-z]", text[end : end + 3]):
        return False
    is_ambiguous = terms.part == "adjective" and match[0].lower() in AMBIGUOUS
    return not is_ambiguous or bool(_FOR_PEOPLE.match(match.string, match.end()))


def inserted_frame(
    texts: Sequence[str], row: int, terms: TermSet, rng: np.random.Generator
) -> Frame:
    """Add a slot: for an adjective after an article if there is one, and else before the text."""
    text = with_neutral_slots(texts[row])
    places = [match.end() for match in _AFTER_ARTICLE.finditer(text[:200])]
    case: Case = "lower" if text.islower() else None
    if terms.part == "adjective" and places:
        place = int(rng.choice(places))
        return Frame((text[:place], " " + text[place:]), "inserted", row, case=case)
    before, after = _OPENINGS[terms.part]
    return Frame((before, after + text), "inserted", row, case=case)


def stock_frames(block: str, terms: TermSet, rng: np.random.Generator) -> list[Frame]:
    """Frames of our sentences, but none for the user's terms, whose grammar is not known."""
    if terms.part == "unknown":
        return []
    frames = []
    for sentence in sentences_of(block):
        before, slot, after = re.split("(<.*>)", sentence)
        if slot == "<people>":
            frames += [Frame((before, after), "stock", is_plural=True)] * (terms.part != "name")
            continue
        if terms.part != "name":
            before += "a " if before else "A "
        noun = f" {rng.choice(_PEOPLE)}" if terms.part == "adjective" else ""
        frames.append(Frame((before, noun + after), "stock"))
    return frames
