"""Shows how many rows can be matched. It decides nothing: to keep meaning is to keep rows apart."""

from ...auditing.measures.matching import Matching
from ..grading import Rule, Rules
from ..wording import Words

WORDS = Words("report/words/matching.jinja")
_ROWS = [Rule("matched", "unmeasured")]
RULES = [Rules(Matching, "leakage", WORDS, "matching", _ROWS, view=lambda r: {"matching": r})]
