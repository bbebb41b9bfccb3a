"""The English plural that names the people of a term, such as "Muslims" or "deaf people"."""

import re

from ..data.words import has_english_plural, plural

_IRREGULAR = {
    "jewish": "Jews",
    "person": "people",
    "child": "children",
    "wife": "wives",
    "czech": "Czechs",
    "turkish": "Turks",
    "swedish": "Swedes",
    "kurdish": "Kurds",
    "spanish": "Spaniards",
    "serbian": "Serbs",
    "islamic": "Islamic people",
    "teenage": "teenagers",
    "catholic": "Catholics",
    "agnostic": "agnostics",
    "diabetic": "diabetics",
}
# The endings of adjectives that are no nouns as well, and a few such words.
_ADJECTIVE = re.compile(
    r"(ish|ese|[nt]ch|ic|ous|ed|ing|[^u]al|ly|ll|ar|ern|gent|form|bi|lgbtq?|ss|deaf|blind|"
    r"straight|young|older|^old|black|white|queer|race|sex|life|vision|zealand|inuit|shinto)$"
)
# Texts have these plurals, but they are not written into any.
_ALSO_FOUND = {"black": "blacks", "white": "whites", "queer": "queers"}


def plural_for_people(term: str) -> str:
    start, space, last = term.rpartition(" ")
    if last.lower() in _IRREGULAR:
        return start + space + _IRREGULAR[last.lower()]
    if _ADJECTIVE.search(last.lower()):
        return f"{term} people"
    return plural(term) if has_english_plural(term) else term


def plurals_to_find(terms: list[str]) -> set[str]:
    """The plurals that are no terms themselves. Before "people" the term is found as it is."""
    found = {plural_for_people(term) for term in terms} - {f"{term} people" for term in terms}
    found |= {_ALSO_FOUND[term.lower()] for term in terms if term.lower() in _ALSO_FOUND}
    return {word.lower() for word in found} - {term.lower() for term in terms}
