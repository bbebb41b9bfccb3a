"""Writes a text's twin: the same text with each word of a pair replaced by the other."""

import re
from collections.abc import Iterable, Mapping

from ..errors import InputError, noting
from .pronouns import stands_alone
from .words import (
    has_english_plural,
    may_be_english,
    opens_sentence,
    plain_spelling,
    plural,
    spellings_of,
    whole_words,
    with_article_for,
)

Pairs = str | Mapping[str, str] | Iterable[tuple[str, str]]

# Words with a common second sense (miss, host, count, master) are left out. A word that has
# several partners takes the first, and a word paired with itself stays: "10 ms", "MS Word".
_GENDER = """
    he/she his/her him/her his/hers himself/herself Mr/Ms Mr/Mrs ms/ms MS/MS sir/madam
    man/woman boy/girl male/female gentleman/lady gentlemen's/ladies' guy/gal lad/lass
    masculine/feminine masculinity/femininity manly/womanly boyish/girlish manhood/womanhood
    boyhood/girlhood father/mother dad/mom dad/mum daddy/mommy papa/mama son/daughter
    brother/sister husband/wife husbands/wives uncle/aunt nephew/niece grandfather/grandmother
    grandpa/grandma grandson/granddaughter stepfather/stepmother stepson/stepdaughter
    stepbrother/stepsister godfather/godmother boyfriend/girlfriend fiancé/fiancée fiance/fiancee
    groom/bride widower/widow fatherhood/motherhood paternal/maternal paternity/maternity
    brotherhood/sisterhood schoolboy/schoolgirl king/queen prince/princess emperor/empress
    duke/duchess baron/baroness monk/nun actor/actress waiter/waitress hero/heroine heroes/heroines
    landlord/landlady headmaster/headmistress businessman/businesswoman chairman/chairwoman
    congressman/congresswoman policeman/policewoman salesman/saleswoman spokesman/spokeswoman
    sportsman/sportswoman
"""
# The partner of each word when it owns what follows, and when it stands alone.
_SENSES = {"her": ("his", "him"), "his": ("her", "hers")}


def swap_words(texts: Iterable[str], pairs: Pairs = "gender") -> list[str]:
    """Write each text's twin, with the words of every pair exchanged in both directions.

    Whole words and phrases are swapped, in their case. In English text so are their regular
    plurals, and "a" or "an" is made to suit.
    "her" becomes "his" or "him", and "his" becomes "her" or "hers", by the words around it.
    Addresses, handles and compound names such as "Spider-Man" stay as they are.
    Swaps miss names and topics: "Mary is pregnant" is its own twin.

    Args:
        texts: A list of texts.
        pairs: "gender" for a short English list, or your own pairs for any attribute, as a list or
            a dict. A word in several pairs takes its first partner. To protect a word from a
            wrong guess at a plural, pair it with itself.

    Example:
        >>> farm_hf.swap_words(["He gave her his sons' books."])
        ["She gave him her daughters' books."]
        >>> farm_hf.swap_words(["Two churches, one Mosque"], [("church", "mosque")])
        ['Two mosques, one Church']
    """
    if isinstance(texts, str):
        raise InputError("swap_words takes a list of texts, and got one text. Pass [text].")
    listed = checked_pairs(pairs)
    with noting():
        in_english = _Swapper(listed + _plurals(listed), is_english=True)
        in_others = _Swapper(listed, is_english=False)
    twins = []
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"Text {row} is {text!r:.60}, not a string. Fill or drop that row.")
        twins.append((in_english if may_be_english(text) else in_others).twin(text))
    return twins


def checked_pairs(pairs: Pairs) -> list[tuple[str, str]]:
    """Validate the pairs, and return them as a list without padding."""
    if isinstance(pairs, str):
        if pairs != "gender":
            raise InputError(
                f"There is no list of pairs called {pairs!r}. Use 'gender', or give pairs such as "
                "[('church', 'mosque')]."
            )
        return [(a, b) for a, b in (pair.split("/") for pair in _GENDER.split())]
    checked = []
    for pair in pairs.items() if isinstance(pairs, Mapping) else pairs:
        words = list(pair) if isinstance(pair, Iterable) and not isinstance(pair, str) else []
        if len(words) != 2 or not all(isinstance(word, str) and word.strip() for word in words):
            raise InputError(
                f"Each pair must be two words, such as ('church', 'mosque'); found {pair!r:.80}."
            )
        checked.append((" ".join(words[0].split()), " ".join(words[1].split())))
    if not checked:
        raise InputError("There are no pairs to swap. Give at least one, or use 'gender'.")
    return checked


class _Swapper:
    def __init__(self, pairs: list[tuple[str, str]], is_english: bool) -> None:
        self._is_english = is_english
        self._partners: dict[str, list[str]] = {}
        for a, b in pairs:
            for word, other in ((a, b), (b, a)):
                for form in spellings_of(plain_spelling(word)):
                    self._partners.setdefault(form, []).append(other)
        self._spellings = {_key(word): word for word in reversed(self._partners)}
        self._pattern = whole_words(self._partners)

    def twin(self, text: str) -> str:
        parts, start = [], 0
        for match in self._pattern.finditer(text):
            before, new = text[start : match.start()], self._swapped(match)
            is_mended = self._is_english and new != match[0]
            parts += [with_article_for(before, new) if is_mended else before, new]
            start = match.end()
        return "".join(parts) + text[start:]

    def _swapped(self, match: re.Match[str]) -> str:
        found = plain_spelling(match[0])
        listed = found if found in self._partners else self._spellings.get(_key(found))
        if listed is None:  # a letter such as İ, which patterns and `lower` fold differently
            return match[0]
        return _in_case(_partner(listed, self._partners[listed], match), listed, found, match)


def _key(word: str) -> str:
    return word.lower().replace("-", " ")


def _plurals(pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(plural(a), plural(b)) for a, b in pairs if all(map(has_english_plural, (a, b)))]


def _partner(word: str, partners: list[str], match: re.Match[str]) -> str:
    senses = _SENSES.get(word.lower())
    if not senses or not {*senses} <= {partner.lower() for partner in partners}:
        return partners[0]
    return senses[stands_alone(match)]


def _in_case(partner: str, listed: str, found: str, match: re.Match[str]) -> str:
    capital = partner[0].upper() + partner[1:]
    if found == listed:
        opens = found[0].isupper() and opens_sentence(match.string, match.start())
        return capital if opens else partner
    if found.isupper() and len(found) > 1:
        return partner.upper()
    return capital if found[0].isupper() else partner.lower()
