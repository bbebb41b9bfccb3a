"""Grades the distance between a text and its reworded twin."""

from ...auditing.measures.twins import TwinDistance
from ..grading import Rules
from ..wording import Words
from .shared import DISTANCE_RULES

WORDS = Words("report/words/twins.jinja")
RULES = [Rules(TwinDistance, "gap", WORDS, "twins", DISTANCE_RULES, view=lambda r: {"twins": r})]
