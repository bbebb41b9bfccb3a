"""Fits an eraser on the rows of a split, and says what it is."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from ..auditing.evaluate import RunFacts
from ..auditing.figures import StrengthChoice
from ..data.splits import Split
from ..data.tasks import Task
from ..errors import warn
from ..hub.cards import public_name
from ..report.next_step import Subject
from .encoded import Encoded
from .eraser import FaRMEraser, FitContext
from .validation import Validation, by_queries

# With a prompt for queries, one fitting text in this many is also fitted on as a query.
_AS_QUERY = 4
_FEWEST_QUERIES = 20


def fit_eraser(
    unfitted: FaRMEraser,
    encoded: Encoded,
    split: Split,
    kept: Task | None,
    seed: int,
    context: FitContext | None = None,
) -> FaRMEraser:
    """A fitted copy of `unfitted`. It is given what its method can take of the data."""
    data, rows, context = encoded.data, split.learning, context or FitContext()
    quantities = [each.name for each in data.attributes if each.values is not None]
    eraser = clone(unfitted).set_params(
        continuous=quantities or False,
        regression=unfitted.regression or (kept is not None and kept.gaps == "means"),
    )
    takes, x = eraser._method().takes, encoded.vectors[rows]
    kept = kept if "keep" in takes else None
    within = Split(
        np.searchsorted(rows, split.fit), np.searchsorted(rows, split.validation), rows[:0]
    )
    validations = []
    if eraser._chooses_strength and (encoded.queries is not None or kept is None):
        validations = _search_validations(encoded, rows, seed)
    if "twins" not in takes:
        spared = [position for each in validations for position in each.left_out]
        asked, as_queries = _as_queries(encoded, rows[np.setdiff1d(within.fit, spared)])
        x, rows = np.vstack([x, *as_queries]), np.r_[rows, asked]
    available = {
        "sensitive_features": [attribute.take(rows) for attribute in data.attributes],
        "keep": kept and kept.take(rows),
        "twins": None if encoded.twins is None else encoded.twins[rows],
        "sample_weight": data.weights[rows],
    }
    given = {name: value for name, value in available.items() if name in takes}
    context = replace(context, split=within, validations=validations, half=encoded.is_half)
    return eraser._fit(x, None, given, replace(context, clusters=data.clusters[rows]))


def _search_validations(encoded: Encoded, rows: np.ndarray, seed: int) -> list[Validation]:
    """Search among the fitting rows alone, with queries that the report will not use."""
    given = encoded.queries
    queries = given and given.take(given.belong_to(rows, seed))
    if queries is None or len(queries.ids) < _FEWEST_QUERIES:
        queries = encoded.spans(rows, seed)
        if queries and given:
            warn("Too few judged queries for the fitting rows, so spans choose the strength.")
    if queries is None:
        return []
    judgements, documents = queries.judgements.within(rows), encoded.vectors[rows]
    return [by_queries(queries.vectors, judgements, documents, seed, encoded.similarity)]


def _as_queries(encoded: Encoded, rows: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Some of `rows` and their vectors as queries, if the encoder reads queries differently."""
    encoder = encoded.encoder
    if (
        encoded.texts is None
        or encoder is None
        or encoder.prompts["query"] == encoder.prompts["document"]
    ):
        return rows[:0], []
    asked = rows[::_AS_QUERY]
    return asked, [encoder(encoded.texts[asked], "query").vectors]


def keeps_label(eraser: FaRMEraser) -> bool:
    return bool(eraser.head_.config.fit.get("facts", {}).get("label kept"))


def eraser_facts(eraser: FaRMEraser, label: str | None, split: Split) -> RunFacts:
    config, is_kept = eraser.head_.config, keeps_label(eraser)
    facts = {k: v for k, v in config.fit.get("facts", {}).items() if k != "label kept"}
    setup: dict[str, Any] = {
        "method": eraser.method,
        "strength": eraser.strength_,
        "keep": (config.fit.get("keep") or True) if is_kept else None,
        **facts,
        "model": public_name(config.encoder) if config.encoder else "the file's vectors",
    }
    choice = StrengthChoice(**eraser.choice_) if eraser.choice_ else None
    subject = Subject(
        "eraser",
        label,
        kept=is_kept,
        can_keep="keep" in eraser._method().takes,
        gentler=_gentler(eraser, choice),
        by_budget=choice is not None,
    )
    return RunFacts(
        "farm_hf.compare(...)",
        {name: value for name, value in setup.items() if value is not None},
        subject.as_codebook() if eraser.head_.has_codes else subject,
        rows={"fitting": len(split.learning)} if len(split.learning) else {},
        history=eraser.history_,
        choice=choice,
    )


def _gentler(eraser: FaRMEraser, choice: StrengthChoice | None) -> str | None:
    if eraser.strength_ == 0 or eraser.method == "twins":
        return None
    if choice:
        return f"a --strength below {choice.chosen:g}"
    method = "--method weave " if eraser.strength_ is None else ""
    return f"{method}--strength auto, which stays within --max-loss"
