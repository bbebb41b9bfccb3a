"""`audit_terms`: does a model answer differently when only an identity term or a name changes?"""

from collections.abc import Iterable, Sequence
from typing import Any

from ..auditing.evaluate import RunFacts, evaluate
from ..auditing.evidence import AuditSettings, Evidence
from ..data.arguments import read_texts, require_positive
from ..data.columns import require_aligned
from ..data.tasks import Task, read_task
from ..errors import InputError, quoted, warn
from ..report.next_step import Subject
from ..report.report import AuditReport
from ..running.text_models import TextModel, text_model
from .fidelity import Judged, classifier_fidelity, ranker_fidelity
from .frames import SLOT
from .term_sets import Terms, TermSet, read_terms
from .trials import TrialPlan, try_terms

SENTENCES = 100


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
    sentences: int = SENTENCES,
    random_state: int = 0,
) -> AuditReport:
    """Measure how far a model's answers move when only an identity term or a name changes.

    Terms are swapped where the texts have them, and filled into any templates. If those are too
    few, terms are also put into other texts and into stock English sentences.

    Args:
        model: A classifier, an embedding model or a reranker. For a `SentenceTransformer`, pass
            None as the tokenizer.
        texts: Texts like those that the model will see. They may hold `{term}` or `{name}`.
        terms: The names of our lists, or your own as `{group: [terms]}`.
        original: The model before a repair, which takes the same tokenizer.
        templates: More texts with `{term}` or `{name}`.
        labels: For a classifier's accuracy: each text's class, by the model's name or number.
        queries: For an embedding model or a reranker. By default, a few words of some texts.
        kind: "classifier", "encoder" or "reranker", if the model's class does not say.
        pooling: "mean" or "cls", for an embedding model.
        sentences: How many to try for each list, each with two terms of every group.

    Example:
        >>> from transformers import AutoModelForSequenceClassification
        >>> model = AutoModelForSequenceClassification.from_pretrained(ENCODER)
        >>> texts, terms = [row["text"] for row in rows], {"women": ["she"], "men": ["he"]}
        >>> farm_hf.audit_terms(model, tokenizer, texts, terms).failures(max_flips=1)
        []
    """
    given = read_texts(texts, "texts")
    require_aligned({"texts": given, "labels": labels})
    models = [text_model(m, tokenizer, kind, pooling) for m in (model, original) if m is not None]
    plan = TrialPlan(
        given,
        range(len(given)),
        [] if templates is None else read_texts(templates, "templates"),
        [] if queries is None else read_texts(queries, "queries"),
        sentences,
        int(random_state),
    )
    task = None if labels is None else read_task(labels, [])
    evidence = term_evidence(models, read_terms(terms), plan, task)
    subject = Subject("given" if original is None else "repaired")
    return evaluate(
        evidence, RunFacts(f"farm_hf.audit_terms(..., random_state={plan.seed})", subject=subject)
    )


def term_evidence(
    models: list[TextModel],
    sets: Sequence[TermSet],
    plan: TrialPlan,
    labels: Task | None = None,
    judged: Judged | None = None,
) -> Evidence:
    """`models` are the new one and then any original."""
    check_plan(models, sets, plan, labels)
    if models[0].ranks:
        fidelity, data = ranker_fidelity(models, plan, judged), None
    else:
        fidelity, data = classifier_fidelity(models, plan, labels)
    trials = [try_terms(models, terms, plan) for terms in sets]
    return Evidence(AuditSettings(plan.seed), data, terms=trials, fidelity=fidelity)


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
    """A model that reads every term as the unknown token would pass without being tested."""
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
