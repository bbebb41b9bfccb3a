"""From a file of texts to a report on identity terms and, for `repair`, to a repaired model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...auditing.evaluate import RunFacts
from ...auditing.evidence import Evidence
from ...data.splits import Split
from ...data.tasks.model_classes import in_model_order
from ...errors import InputError, noting, quoted
from ...hub.cards import public_name
from ...io.opening import read_lines
from ...report.report import AuditReport
from ...running.folders import model_kind
from ...saving import staging
from ...terms.audit import check_plan, evaluate_terms
from ...terms.fidelity import Judged
from ...terms.folders import ModelLoader, save_card, save_repaired
from ...terms.reading import read_term_sets
from ...terms.term_sets import TermSet, hold_out_terms
from ...terms.trials import Examples, TrialPlan
from ..files.filing import Review, check_output, lies_in_model, save_result
from ..files.reading import DataFiles, read_files
from ..files.searching import SearchFiles, read_search
from ..files.splitting import split_files, split_for_audit
from ..requests import DataOptions, Destination, EncoderOptions, Limits, SearchOptions, TermOptions

TEST_SHARE = 0.5
_NOT_FOR_TERMS = (
    "protected",
    "continuous",
    "swap",
    "similarity",
    "threshold",
    "positive",
    "weight",
    "prediction",
    "baseline_prediction",
)


@dataclass(frozen=True)
class _TermJob:
    """What both commands read before they run a model."""

    files: DataFiles
    search: SearchFiles
    sets: list[TermSet]
    templates: list[str]
    sentences: int

    def plan(self, rows: np.ndarray, examples: Examples = "none") -> TrialPlan:
        texts, queries = self.files.texts or [], self.search.queries
        return TrialPlan(
            [texts[row] for row in rows],
            self.files.places.row.iloc[rows].tolist(),
            self.templates,
            (queries and queries.texts) or [],
            self.sentences,
            self.files.options.seed,
            examples,
        )

    def evidence(self, split: Split) -> Evidence:
        omissions = [*self.files.omissions(split), *self.search.judgements.omissions]
        return Evidence(self.files.audit_settings(), omissions=omissions)

    def labels(self, rows: np.ndarray) -> Any:
        return self.files.data.task and self.files.data.task.take(rows)

    def judged(self, plan: TrialPlan, rows: np.ndarray) -> Judged | None:
        grades = self.search.judgements.grades[:, rows]
        return Judged(list(plan.queries), list(plan.texts), grades) if grades.nnz else None


def audit_file_terms(
    data: DataOptions,
    model: str | None,
    how: TermOptions,
    search: SearchOptions,
    encoding: EncoderOptions,
    limits: Limits,
    to: Destination,
) -> AuditReport:
    check_output(to, saves_model=False)
    if not (model and data.text):
        raise InputError("--terms needs --text COLUMN and --model NAME.")
    given = vars(data) | vars(search)
    if unused := [
        f"--{name}".replace("_", "-")
        for name in _NOT_FOR_TERMS
        if given[name] not in (None, [], ())
    ]:
        raise InputError(
            f"--terms judges the model's own decisions, and cannot use {quoted(unused)}. Leave "
            "that out, or audit it in a run of its own."
        )
    with noting() as notes:
        job = _read(data, model, how, search)
        split = split_for_audit(job.files)
        split = split.only(job.files.from_test == bool(data.test))
        unasked: Examples = "none" if lies_in_model(to) else "rows"
        plan = job.plan(split.test, "quotes" if how.quote_texts else unasked)
        audited, _ = _loader(how, encoding).load(model)
        setup = {"method": "as given", "model": public_name(model)} | job.files.setup
        facts = RunFacts("farm-hf audit", setup, limits=limits.given)
        evidence, labels = job.evidence(split), job.labels(split.test)
        report = evaluate_terms([audited], job.sets, plan, evidence, facts, labels)
        with staging(to.output) as folder:
            return save_result(folder, to, report, notes, audited=model)


def repair(
    data: DataOptions,
    model: str,
    how: TermOptions,
    steps: int,
    search: SearchOptions,
    encoding: EncoderOptions,
    limits: Limits,
    to: Destination,
) -> AuditReport:
    """Train on half the texts and most terms, and audit the saved model on the others."""
    from ...terms.counterfactual import train_adapter

    check_output(to)
    if model_kind(model) in ("eraser", "constrained"):
        raise InputError(
            f"{model} ends in an eraser or a rule, which would not fit the repaired layers. Repair "
            "the model below it, and then fit that again."
        )
    with noting() as notes:
        job, loader = _read(data, model, how, search), _loader(how, encoding)
        old, dtypes = loader.load(model)
        split = split_files(job.files, TEST_SHARE)
        fitted, tested = hold_out_terms(job.sets, data.seed)
        plan, labels = job.plan(split.test), job.labels(split.test)
        check_plan([old], job.sets, plan, labels)
        labels = labels and in_model_order(labels, old.model.config)

        texts = list(job.plan(split.learning).texts)
        merged = train_adapter(old, texts, fitted, steps, data.seed).merge_and_unload()

        settings = {"method": "counterfactual adapter", "steps": steps, "seed": data.seed}
        facts = RunFacts(
            "farm-hf repair",
            settings | {"model": public_name(model)} | job.files.setup,
            limits=limits.given,
            rows={"fitting": len(split.learning), "audited": len(split.test)},
        )
        with staging(to.output) as folder:
            save_repaired(old.like(merged), dtypes, folder)
            new, _ = loader.load(str(folder))
            evidence, judged = job.evidence(split), job.judged(plan, split.test)
            report = evaluate_terms([new, old], tested, plan, evidence, facts, labels, judged)
            save_card(new, model, [terms.name for terms in job.sets], settings, report, folder)
            return save_result(folder, to, report, notes, Review.of(job.files, split))


def _read(data: DataOptions, model: str, how: TermOptions, search: SearchOptions) -> _TermJob:
    if not how.terms:
        raise InputError("Name the terms to fill in, such as --terms religion,names.")
    sets = read_term_sets(how.terms, data.encoding)
    lines = read_lines(how.templates, data.encoding) if how.templates else []
    files = read_files(data, also=[search.id]).seen_by(model)
    search_files = read_search(files, search, has_encoder=True)
    return _TermJob(files, search_files, sets, list(filter(None, lines)), how.sentences)


def _loader(how: TermOptions, options: EncoderOptions) -> ModelLoader:
    prompts = {"query": options.query_prompt, "document": options.document_prompt}
    return ModelLoader(how.kind, options.device, options.trust_remote_code, prompts)
