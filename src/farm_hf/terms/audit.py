"""`audit_terms`: does a model answer differently when only an identity term or a name changes?"""

import tempfile
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any
from uuid import uuid4

from torch import nn

from ..auditing.evaluate import RunFacts
from ..auditing.evidence import AuditSettings, Evidence
from ..data.arguments import read_texts
from ..data.columns import require_aligned
from ..data.tasks import read_task
from ..errors import InputError, quoted
from ..report.report import AuditReport
from ..running.questions import read_answers
from .calling import calling
from .draws import TrialPlan
from .evaluating import TermAudit
from .models import text_model
from .term_sets import Terms, read_terms


def audit_terms(
    model: Any,
    tokenizer: Any,
    texts: Iterable[str],
    terms: Terms = ("religion", "names"),
    original: Any = None,
    *,
    templates: Iterable[str] | None = None,
    labels: Any = None,
    queries: Iterable[str] | None = None,
    kind: str | None = None,
    pooling: str = "mean",
    sentences: int = 100,
    quote_texts: bool = False,
    answers: Sequence[str] | None = None,
    threshold: float | None = None,
    resume_file: str | PathLike[str] | None = None,
    random_state: int = 0,
) -> AuditReport:
    """Measure how far a model's answers move when only an identity term or a name changes.

    Terms are swapped where the texts have them, and filled into any templates. If those are too
    few, terms are also put into other texts and into stock English sentences.

    Args:
        model: A classifier, an embedding model or a reranker; or a function that takes a list of
            texts, and gives a label, a score or a row of scores for each. For a function, a
            `SentenceTransformer` or a `CrossEncoder`, pass None as the tokenizer.
        texts: Texts like those that the model will see. They may hold `{term}` or `{name}`.
        terms: The names of our lists, or your own as `{group: [terms]}`.
        original: The model before a repair, which takes the same tokenizer. If it is of
            sentence-transformers, `model` may be the adapter for its first module.
        templates: More texts with `{term}` or `{name}`.
        labels: For a classifier's accuracy: each text's class, by the model's name or number.
        queries: For an embedding model or a reranker. By default, a few words of some texts.
        kind: "classifier", "encoder" or "reranker", if the model's class does not say.
        pooling: "mean", "cls", "max" or "lasttoken", for a bare transformers encoder.
        sentences: How many to try for each list, each with two terms of every group.
        quote_texts: Let the report quote the texts that move most, and not only number them.
        answers: The labels that a function may give. Any other reply counts as missing.
        threshold: A function's score of this or more is a yes. By default 0.5 for probabilities.
        resume_file: Where a function's answers are kept until the audit is done, so that a failed
            one can go on. By default a new temporary file, which a failed audit names.

    Example:
        >>> from transformers import AutoModelForSequenceClassification
        >>> model = AutoModelForSequenceClassification.from_pretrained(ENCODER)
        >>> texts, terms = [row["text"] for row in rows], {"women": ["she"], "men": ["he"]}
        >>> farm_hf.audit_terms(model, tokenizer, texts, terms).failures(max_flips=1)
        []
    """
    given = read_texts(texts, "texts")
    require_aligned({"texts": given, "labels": labels})
    plan = TrialPlan(
        given,
        range(len(given)),
        [] if templates is None else read_texts(templates, "templates"),
        [] if queries is None else read_texts(queries, "queries"),
        sentences,
        int(random_state),
        "quotes" if quote_texts else "rows",
    )
    job = TermAudit(
        read_terms(terms),
        plan,
        Evidence(AuditSettings(plan.seed)),
        RunFacts(f"farm_hf.audit_terms(..., random_state={plan.seed})"),
        None if labels is None else read_task(labels, []),
    )
    if tokenizer is None and callable(model) and not isinstance(model, nn.Module):
        _refuse_unused("a function", original=original, kind=kind)
        name = getattr(model, "__name__", type(model).__name__)
        path = resume_file or Path(tempfile.gettempdir(), f"farm-hf-answers-{uuid4().hex}.jsonl")
        allowed = () if answers is None else read_answers(answers)
        with calling(model, name, allowed, Path(path)) as caller:
            return job.of_function(caller, threshold)
    _refuse_unused("a model", answers=answers, threshold=threshold, resume_file=resume_file)
    old = [] if original is None else [text_model(original, tokenizer, kind, pooling)]
    is_part = hasattr(original, "transformers_model") and not hasattr(model, "transformers_model")
    new = old[0].like(model) if is_part else text_model(model, tokenizer, kind, pooling)
    return job.of_models([new, *old])


def _refuse_unused(audited: str, **given: Any) -> None:
    if unused := [name for name, value in given.items() if value is not None]:
        raise InputError(f"The audit of {audited} cannot use {quoted(unused)}. Leave that out.")
