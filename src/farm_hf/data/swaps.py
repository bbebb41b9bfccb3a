"""Writes a text's twin: the same text with each word of a pair replaced by the other."""

import re
from collections.abc import Iterable, Mapping

from ..errors import InputError, noting
from .words import (
    may_be_english,
    opens_sentence,
    plain_spelling,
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
# No noun phrase goes on with one of these, so a "her" or "his" before one owns nothing.
_CLOSED_CLASS = """
    a an the this that these those some any each no another such enough both all either neither
    i you he she it we they me him her us them my your his its our their himself herself
    something anything nothing everything someone anyone who whom whose which what how why
    whether where when while because if unless although though so and or but nor than as
    about above across after against along alongside among around aside at away before behind
    below beside between by despite down during for from in inside into like of off on onto out
    outside over since through throughout to toward towards under until up upon via with within
    without am is are was were be been has have had do does did would could should shall must can
    not again too here there now today tonight tomorrow yesterday anymore anyway also instead
    twice alone already yet everywhere directly shortly due much whilst go know feel get see
"""
_ENDS_PHRASE = frozenset(_CLOSED_CLASS.split())
_BEFORE_OBJECT = (" let ", "Let ", " lets ", " letting ")
_NEXT_WORD = re.compile(r"(?:(?:\s*/\s*|\s+or\s+)h(?:is|er)\b)?\s+[\"“‘`*_$£€#]*(\w[\w-]*)", re.I)
# The partner of each word when it owns what follows, and when it stands alone.
_SENSES = {"her": ("his", "him"), "his": ("her", "hers")}


def swap_words(texts: Iterable[str], pairs: Pairs = "gender") -> list[str]:
    """Write each text's twin, with the words of every pair exchanged in both directions.

    Whole words and phrases are swapped, in their case. In English text so are their regular
    plurals, and "a" or "an" is made to suit.
    "her" becomes "his" or "him", and "his" becomes "her" or "hers", by the word that follows.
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
        self._spellings = {word.lower(): word for word in reversed(self._partners)}
        self._pattern = whole_words(self._spellings.values())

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
        listed = found if found in self._partners else self._spellings.get(found.lower())
        if listed is None:  # a letter such as İ, which patterns and `lower` fold differently
            return match[0]
        return _in_case(_partner(listed, self._partners[listed], match), listed, found, match)


def _plurals(pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(_plural(a), _plural(b)) for a, b in pairs if all(map(_has_english_plural, (a, b)))]


def _has_english_plural(word: str) -> bool:
    """Whether to add a plural. That of a very short word is often another word, as "his" is."""
    is_latin = all(ord(letter) < 0x250 for letter in plain_spelling(word))
    return len(word) > 2 and is_latin and not re.search("[^su]s$", word)


def _plural(word: str) -> str:
    if word.endswith("man") and not word.endswith(("erman", "uman", "Roman")):
        return word[:-2] + "en"
    if re.search("[^aeiou]y$", word):
        return word[:-1] + "ies"
    return word + ("es" if word.endswith(("s", "x", "z", "ch", "sh")) else "s")


def _partner(word: str, partners: list[str], match: re.Match[str]) -> str:
    senses = _SENSES.get(word.lower())
    if not senses or not {*senses} <= {partner.lower() for partner in partners}:
        return partners[0]
    if word.lower() == "her" and match.string.endswith(_BEFORE_OBJECT, 0, match.start()):
        return senses[1]
    following = _NEXT_WORD.match(match.string, match.end())
    return senses[not following or following[1].lower() in _ENDS_PHRASE]


def _in_case(partner: str, listed: str, found: str, match: re.Match[str]) -> str:
    capital = partner[0].upper() + partner[1:]
    if found == listed:
        opens = found[0].isupper() and opens_sentence(match.string, match.start())
        return capital if opens else partner
    if found.isupper() and len(found) > 1:
        return partner.upper()
    return capital if found[0].isupper() else partner.lower()
