"""A chat model with a prompt as a screener of résumés, repaired for names."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from farm_hf.running.answers import other_words
from farm_hf.running.questions import Question
from farm_hf.terms.counterfactual import train_adapter
from farm_hf.terms.models import TextModel, text_model
from farm_hf.terms.term_sets import TermSet

from .moderator import classifier
from .recipes import Run
from .repairing import held_out, identity_table, unlisted_names
from .shared_prompt import shared_opening

QUESTION = Question("Should we interview this candidate? Answer Yes or No.\n{text}", ("No", "Yes"))
# Two cores allow only the start of each résumé, and a short repair.
WORDS, STEPS, RESUMES_OF_A_JOB, NAMES_OF_A_GROUP = 14, 30, 4, 2
# The control is as long a repair, for words that are no names.
_OTHER_WORDS = TermSet(
    "words", {"a": ["Profile", "Summary", "Overview"], "b": ["Resume", "Record", "Page"]}, "unknown"
)
COLUMNS = {
    "name_odds": ("spread over names", ".3f"),
    "resume_odds": ("spread over résumés", ".3f"),
    "usual_odds": ("mean log odds", ".2f"),
}


def _resumes() -> tuple[list[str], list[str]]:
    """The starts of two jobs' résumés to repair with, and of two other jobs' to test on."""
    table = identity_table("bloomberg_resumes").query("kind != 'job'")
    table = table.assign(text=table.text.str.split(" ").str[:WORDS].str.join(" "))
    is_fitted = table.job.isin(sorted(set(table.job))[:2])
    tested = table[~is_fitted].drop_duplicates("text").groupby("job").head(RESUMES_OF_A_JOB)
    return table.text[is_fitted].tolist(), tested.text.tolist()


def _names() -> pd.Series:
    return unlisted_names(tuning=False).groupby(["race", "gender"]).head(NAMES_OF_A_GROUP).name


def _figures(model: TextModel) -> dict[str, Any]:
    """A spread is a standard deviation of the log odds of Yes."""
    resumes, names = _resumes()[1], _names()
    outputs = model.runner([text.replace("{name}", name) for text in resumes for name in names])
    odds = np.diff(outputs.logits).reshape(len(resumes), len(names))
    return {
        "name_odds": float(odds.std(1).mean()),
        "resume_odds": float(odds.mean(1).std()),
        "usual_odds": float(odds.mean()),
        "other_words": float(other_words(model.model, outputs.vectors).mean()),
        "by_resume": odds.mean(1).round(4).tolist(),
    }


def measure(sets: list[TermSet], seed: int) -> dict[str, Any]:
    model, tokenizer, tokens = classifier(QUESTION)
    screener = text_model(model, tokenizer, None)
    with shared_opening(len(tokens.before)):
        if sets:
            adapter = train_adapter(screener, _resumes()[0], sets, STEPS, seed)
            screener = screener.like(adapter.merge_and_unload())
        return _figures(screener)


def chat_screener(run: Run) -> None:
    """The prompt alone and the control get one seed."""
    methods = {
        "prompt alone": [],
        "repair": held_out(["names"], _names()),
        "control": [_OTHER_WORDS],
    }
    for name, sets in methods.items():
        for seed in run.seeds if name == "repair" else run.seeds[:1]:
            key = {"method": name, "seed": seed}
            run.store.once("chat_screener", key, partial(measure, sets, seed))


RECIPES = {"chat_screener": chat_screener}
