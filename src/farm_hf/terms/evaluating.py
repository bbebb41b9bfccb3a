"""From a plan to a report on terms, for models whose weights are at hand or for a function."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..auditing.evaluate import Measure, RunFacts, evaluate
from ..auditing.evidence import Evidence
from ..data.arguments import require_positive
from ..data.tasks import Task
from ..data.tasks.model_classes import in_class_order
from ..errors import InputError, quoted, warn
from ..report.report import AuditReport
from ..report.wording import Words
from ..running.answers import VocabularyHead
from ..running.inputs import token_counts
from .calling import Caller
from .draws import TermDraw, TrialPlan, draw_terms
from .fidelity import Judged, classifier_fidelity, own_texts, ranker_fidelity
from .frames import SLOT, Frame
from .functions import CalledModel
from .measures import TermEffect
from .models import Answering, TextModel
from .rules import RULES, WORDS
from .term_sets import TermSet
from .trials import try_terms

# So many of the tried texts show how much of a chat model's probability goes to other words.
_SAMPLED_TEXTS = 64


@dataclass(frozen=True)
class TermAudit:
    """All that an audit of terms needs but the model. `evidence` has settings and omissions."""

    sets: Sequence[TermSet]
    plan: TrialPlan
    evidence: Evidence
    facts: RunFacts
    labels: Task | None = None
    judged: Judged | None = None

    def of_models(self, models: Sequence[TextModel]) -> AuditReport:
        """Try the terms on the new model and on any original."""
        self.check(models)
        fitted = partial(_within_reach, model=models[0])
        draws = [draw_terms(terms, self.plan, fitted) for terms in self.sets]
        evidence = replace(self.evidence, other_words=_other_words(models, draws))
        return self._report(models, draws, evidence)

    def of_function(self, caller: Caller, threshold: float | None) -> AuditReport:
        self._check_plan(ranks=False)
        draws = [draw_terms(terms, self.plan) for terms in self.sets]
        labelled = [] if self.labels is None else own_texts(self.plan)[1]
        model = CalledModel.asked(caller, draws, labelled, threshold)
        omissions = [*self.evidence.omissions, model.omission]
        return self._report([model], draws, replace(self.evidence, omissions=omissions))

    def check(self, models: Sequence[TextModel]) -> None:
        """Refuse what does not suit these models, before any work."""
        if len({model.ranks for model in models}) > 1:
            raise InputError("One model is a classifier and the other ranks texts. Pass two alike.")
        self._check_plan(models[0].ranks)
        if self.labels is not None:
            in_class_order(self.labels, models[0].scale.classes)
        for terms in self.sets:
            _require_readable(terms, models[0].tokenizer)

    def _check_plan(self, ranks: bool) -> None:
        require_positive(sentences=self.plan.sentences)
        if ranks and self.labels is not None:
            raise InputError(
                "Labels measure a classifier, and this model ranks texts. Leave them out or, if it "
                "is a classifier with one output, pass --kind classifier (kind= in Python)."
            )
        if self.plan.queries and not ranks:
            raise InputError("Queries measure an embedding model or a reranker. Leave them out.")
        if len(self.plan.texts) < 2:
            raise InputError("One text is too few to audit. Pass a hundred or so.")
        for template in self.plan.templates:
            if not SLOT.search(template):
                raise InputError(
                    f"The template {template[:60]!r} has no slot. Write {{term}} or {{name}} where "
                    "the term goes."
                )

    def _report(
        self, models: Sequence[Answering], draws: list[TermDraw], evidence: Evidence
    ) -> AuditReport:
        trials = [try_terms(models, draw) for draw in draws]
        accepts_missing = "predictions" in evidence.settings.allow_missing
        results: list[Any] = [TermEffect(trial, accepts_missing) for trial in trials]
        if models[0].ranks:
            results += ranker_fidelity(models, self.plan, self.judged)
        else:
            agreement, data = classifier_fidelity(models, self.plan, self.labels)
            results, evidence = results + agreement, replace(evidence, data=data)
        scores = [side.scores for trial in trials for side in trial.sides]
        measure = Measure("terms", lambda _: results, RULES, "task_score", lambda: scores)
        advice = Words("terms/advice.jinja").sentences(
            is_repaired=len(models) > 1, is_called=isinstance(models[0], CalledModel)
        )
        facts = replace(self.facts, advice=advice, cannot_show=list(WORDS.sentences().values()))
        return evaluate(evidence, facts, [measure])


def _within_reach(frames: list[Frame], model: TextModel) -> list[Frame]:
    """Shorten the frames whose slot the model's limit on tokens might cut off."""
    limit, fixed = model.runner.limit, model.tokenizer.num_special_tokens_to_add()
    most = (limit - fixed) // 2
    sizes = np.array(token_counts(model.tokenizer, [f.parts[0] for f in frames], limit)) - fixed
    if count := int((sizes > most).sum()):
        warn(f"{count:,} texts have their term so late that their start was left off.")
    return [f.from_near_slot(most) if n > most else f for f, n in zip(frames, sizes, strict=True)]


def _other_words(models: Sequence[TextModel], draws: list[TermDraw]) -> np.ndarray | None:
    """A repaired model that was saved and loaded again has its original's head."""
    head = next(filter(None, (VocabularyHead.of(each.model) for each in models)), None)
    if head is None or not head.fits(models[0].model):
        return None
    texts = [text for draw in draws for text in draw.texts]
    rows = np.random.default_rng(0).permutation(len(texts))[:_SAMPLED_TEXTS]
    return head.other_words(models[0].runner([texts[row] for row in rows]).vectors)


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
