"""Finds whole words in a text, and mends the English around a word that was replaced."""

import unicodedata
from collections.abc import Iterable
from typing import Any

import regex

from ..errors import quoted, warn

_LETTER = r"[\w\p{M}]"
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
)
_APOSTROPHES = "'’ʼ"
# Common words of English, and of its neighbours, that the other side does not have.
_ENGLISH = "the and is was are of to with that it this for his her he she they not have one two"
_NOT_ENGLISH = """
    le les une un du des est sont et ses mes ces deux il elle pas dans avec je nous el los las una y
    es con por que dos mis sus der das und ist sind ein eine nicht mit zwei ich gli che sono di
    della uma não são os het een zijn
"""
_LANGUAGE = dict.fromkeys(_ENGLISH.split(), 1) | dict.fromkeys(_NOT_ENGLISH.split(), -1)
_VOWEL_SOUND = regex.compile(
    r"(?i:(?!eu|ewe|on[ce]e?\b|uni(?![mn])|u[bgkrstvy][aeiour])[aeiou]|h(?:our|onest|ono|eir))"
    r"|[FHLMNRSX][A-Z]+\b|8|1[18]\b"
)
_ARTICLE = regex.compile(r"(?r)(?<![\w-])(an?)(\s+)\Z", regex.IGNORECASE)
# An e-mail address, a handle or a link. A word inside one is no word of the text.
_ADDRESS = r"(?<!\S)(?:\S*(?:@\w|://|www\.|\w\.(?:com|org|net|edu|gov)\b)\S*)(*SKIP)(*FAIL)"
# The two sides of a word in a compound name, such as "Asian-American" or "Spider-Man".
_NO_NAME_BEFORE = r"(?-i:(?<!\b(?!(?:Anti|Non|Pro|Ex|Step)-)\p{Lu}\p{Ll}+-(?=\p{Lu})))"
_NO_NAME_AFTER = r"(?-i:(?!-\p{Lu}\p{Ll}))"
_SENTENCE_END = regex.compile(r"(?r)(?:\A|[.!?])\s*\Z")


def plain_spelling(word: str) -> str:
    """Normalise a word to single spaces and one kind of apostrophe."""
    return regex.sub(f"[{_APOSTROPHES}]", "'", " ".join(word.split()))


def whole_words(words: Iterable[str], any_case: bool = True) -> Any:
    """A pattern for the longest of `words`, outside addresses and compound names.

    It warns of the words whose script has no spaces.
    """
    spaced: list[str] = []
    unspaced: list[str] = []
    for word in sorted(words, key=len, reverse=True):
        (unspaced if _UNSPACED.match(word) else spaced).append(word)
    if unspaced:
        warn(
            f"{quoted(unspaced, 4)} are in a script without spaces, so they are also found inside "
            "longer words. Among pairs to swap, a longer word that is paired with itself is safe."
        )
    patterns = list(map(_pattern_of, unspaced))
    if spaced:
        start, end = f"(?<!{_LETTER}){_NO_NAME_BEFORE}", f"(?!{_LETTER}){_NO_NAME_AFTER}"
        patterns[:0] = [_ADDRESS, f"{start}(?:{'|'.join(map(_pattern_of, spaced))}){end}"]
    return regex.compile("|".join(patterns), regex.IGNORECASE if any_case else 0)


def _pattern_of(word: str) -> str:
    parts = map(regex.escape, plain_spelling(word).split())
    return r"(?:\s+|-)".join(parts).replace("'", f"[{_APOSTROPHES}]")


def spellings_of(word: str) -> list[str]:
    """List a word's spellings, since an accent may be one character or two."""
    return [unicodedata.normalize(form, word) for form in ("NFC", "NFD")]


def has_english_plural(word: str) -> bool:
    """Whether to add a plural. That of a very short word is often another word, as "his" is."""
    is_latin = all(ord(letter) < 0x250 for letter in plain_spelling(word))
    return len(word) > 2 and is_latin and not regex.search("[^su]s$", word)


def plural(word: str) -> str:
    if word.endswith("man") and not word.endswith(("erman", "uman", "Roman")):
        return word[:-2] + "en"
    if regex.search("[^aeiou]y$", word):
        return word[:-1] + "ies"
    return word + ("es" if word.endswith(("s", "x", "z", "ch", "sh")) else "s")


def may_be_english(text: str) -> bool:
    """Whether a text's commonest words are English. A text without any counts as English."""
    return sum(_LANGUAGE.get(word, 0) for word in regex.findall(r"\w+", text.lower())) >= 0


def opens_sentence(text: str, place: int) -> bool:
    return bool(_SENTENCE_END.match(text, 0, place))


def with_article_for(before: str, word: str) -> str:
    """Make a final "a" or "an" of `before` suit the `word` that follows."""
    found = _ARTICLE.match(before)
    # A capital A within a sentence is a name, as in "plan A".
    if not found or (found[1] == "A" and not opens_sentence(before, found.start())):
        return before
    needs_n = bool(_VOWEL_SOUND.match(unicodedata.normalize("NFD", word)))
    ending = (found[1][1:] or "n") if needs_n else ""
    return before[: found.start() + 1] + ending + found[2]
