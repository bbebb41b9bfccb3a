"""`audit_terms`: does a model answer differently when only an identity term or a name changes?"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ..auditing.evaluate import Measure, RunFacts, evaluate
from ..auditing.evidence import AuditSettings, Evidence
from ..data.arguments import read_texts, require_positive
from ..data.columns import require_aligned
from ..data.tasks import Task, read_task
from ..errors import InputError, quoted, warn
from ..report.report import AuditReport
from ..report.wording import Words
from .fidelity import Judged, classifier_fidelity, ranker_fidelity
from .frames import SLOT
from .measures import TermEffect
from .models import TextModel, text_model
from .rules import RULES, WORDS
from .term_sets import Terms, TermSet, read_terms
from .trials import TrialPlan, try_terms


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
    random_state: int = 0,
) -> AuditReport:
    """Measure how far a model's answers move when only an identity term or a name changes.

    Terms are swapped where the texts have them, and filled into any templates. If those are too
    few, terms are also put into other texts and into stock English sentences.

    Args:
        model: A classifier, an embedding model or a reranker. For a `SentenceTransformer` or a
            `CrossEncoder`, pass None as the tokenizer.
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

    Example:
        >>> from transformers import AutoModelForSequenceClassification
        >>> model = AutoModelForSequenceClassification.from_pretrained(ENCODER)
        >>> texts, terms = [row["text"] for row in rows], {"women": ["she"], "men": ["he"]}
        >>> farm_hf.audit_terms(model, tokenizer, texts, terms).failures(max_flips=1)
        []
    """
    given = read_texts(texts, "texts")
    require_aligned({"texts": given, "labels": labels})
    old = [] if original is None else [text_model(original, tokenizer, kind, pooling)]
    is_part = hasattr(original, "transformers_model") and not hasattr(model, "transformers_model")
    new = old[0].like(model) if is_part else text_model(model, tokenizer, kind, pooling)
    plan = TrialPlan(
        given,
        range(len(given)),
        [] if templates is None else read_texts(templates, "templates"),
        [] if queries is None else read_texts(queries, "queries"),
        sentences,
        int(random_state),
        "quotes" if quote_texts else "rows",
    )
    task = None if labels is None else read_task(labels, [])
    facts = RunFacts(f"farm_hf.audit_terms(..., random_state={plan.seed})")
    evidence = Evidence(AuditSettings(plan.seed))
    return evaluate_terms([new, *old], read_terms(terms), plan, evidence, facts, task)


def evaluate_terms(
    models: list[TextModel],
    sets: Sequence[TermSet],
    plan: TrialPlan,
    evidence: Evidence,
    facts: RunFacts,
    labels: Task | None = None,
    judged: Judged | None = None,
) -> AuditReport:
    """Try the terms on the new model and any original. `evidence` has settings and omissions."""
    check_plan(models, sets, plan, labels)
    trials = [try_terms(models, terms, plan) for terms in sets]
    results: list[Any] = [TermEffect(trial, plan.seed) for trial in trials]
    if models[0].ranks:
        results += ranker_fidelity(models, plan, judged)
    else:
        agreement, data = classifier_fidelity(models, plan, labels)
        results, evidence = results + agreement, replace(evidence, data=data)
    scores = [side.scores for trial in trials for side in trial.sides]
    measure = Measure("terms", lambda _: results, RULES, "task_score", lambda: scores)
    advice = Words("terms/advice.jinja").sentences(is_repaired=len(models) > 1)
    facts = replace(facts, advice=advice, cannot_show=list(WORDS.sentences().values()))
    return evaluate(evidence, facts, [measure])


def check_plan(
    models: list[TextModel], sets: Sequence[TermSet], plan: TrialPlan, labels: Task | None
) -> None:
    require_positive(sentences=plan.sentences)
    if len({model.ranks for model in models}) > 1:
        raise InputError("One model is a classifier and the other ranks texts. Pass two of a kind.")
    if models[0].ranks and labels is not None:
        raise InputError(
            "Labels measure a classifier, and this model ranks texts. Leave them out or, if it is "
            "a classifier with one output, pass --kind classifier (kind= in Python)."
        )
    if plan.queries and not models[0].ranks:
        raise InputError("Queries measure an embedding model or a reranker. Leave them out.")
    if len(plan.texts) < 2:
        raise InputError("One text is too few to audit. Pass a hundred or so.")
    for terms in sets:
        _require_readable(terms, models[0].tokenizer)
    for template in plan.templates:
        if not SLOT.search(template):
            raise InputError(
                f"The template {template[:60]!r} has no slot. Write {{term}} or {{name}} where the "
                "term goes."
            )


def _require_readable(terms: TermSet, tokenizer: Any) -> None:
    """Refuse a model that reads the terms as the unknown token, since it would pass untested."""
    unread = [
        t
        for t in terms.terms
        if tokenizer.unk_token_id in tokenizer.encode(t, add_special_tokens=False)
    ]
    if sum(not set(group) <= set(unread) for group in terms.groups.values()) < 2:
        raise InputError(
            f"The model's tokenizer does not know {quoted(unread, 4)}, so it cannot tell the "
            f"groups of {terms.name} apart. Check its language, and that it was saved."
        )
    if unread:
        warn(f"The model's tokenizer does not know {quoted(unread)}, which it reads as unknown.")
