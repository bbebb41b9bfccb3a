"""Grades whether a prompted model really answers with the words that are read."""

from ...auditing.measures.other_words import OtherWords
from ..grading import Rule, Rules
from ..wording import Words

WORDS = Words("report/words/other_words.jinja")
# With other words the likelier for this share of the texts, the figures are not about its replies.
_OFTEN = 0.1

_ROWS = [
    Rule("often", "warning", lambda r: r.mostly > _OFTEN, role="caveat"),
    Rule("seldom", "good", role="detail"),
]
RULES = [Rules(OtherWords, "gap", WORDS, "other_words", _ROWS, view=lambda r: {"other_words": r})]
