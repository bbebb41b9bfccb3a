"""From a file of texts to a report on identity terms and, for `repair`, to a repaired model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoTokenizer

from ...auditing.evaluate import RunFacts, evaluate
from ...data.tasks.model_classes import in_model_order
from ...erasure.saved import is_eraser
from ...errors import InputError, noting, quoted, warn
from ...hub.cards import model_card, public_name
from ...io.pairs import read_lines
from ...report.next_step import Subject
from ...report.report import AuditReport
from ...running.classifier import Classifier, is_classifier, is_constrained
from ...running.encoder import Encoder, require_encoder
from ...running.text_models import SentenceModel, TextModel, text_model
from ...saving import check_folder, staged_folder
from ...terms.audit import check_plan, term_evidence
from ...terms.fidelity import Judged
from ...terms.reading import read_term_sets
from ...terms.term_sets import TermSet
from ...terms.trials import TrialPlan
from ..files.filing import file_held_out, file_report
from ..files.reading import DataFiles, read_files
from ..files.searching import SearchFiles, read_search
from ..files.splitting import split_files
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
_LIMITS = (
    "The lists of terms are model-labelled, English and incomplete. Other terms, other languages, "
    "and ways of writing that go with an identity may still move the answers.",
    "The figures hold for sentences like those audited. Intervals do not cover another seed.",
)


@dataclass(frozen=True)
class _TermJob:
    """What both commands read before they run a model."""

    files: DataFiles
    search: SearchFiles
    sets: list[TermSet]
    templates: list[str]
    sentences: int

    def plan(self, rows: np.ndarray, quotes_texts: bool) -> TrialPlan:
        texts, queries = self.files.texts or [], self.search.queries
        return TrialPlan(
            [texts[row] for row in rows],
            self.files.places.row.iloc[rows].tolist(),
            self.templates,
            (queries and queries.texts) or [],
            self.sentences,
            self.files.options.seed,
            quotes_texts,
        )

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
    check_folder(to.output, to.overwrite, for_model=False)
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
        job = _read(data, how, search)
        rows = np.flatnonzero(job.files.from_test == bool(data.test))
        plan, audited = job.plan(rows, quotes_texts=True), _load(model, how.kind, encoding)
        evidence = term_evidence([audited], job.sets, plan, job.labels(rows))
        setup = {"method": "as given", "model": public_name(model)} | job.files.setup
        report = evaluate(evidence, RunFacts("farm-hf audit", setup, limits=limits.given))
        with staged_folder(to.output, to.overwrite) as folder:
            return file_report(report, notes, folder, model)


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

    check_folder(to.output, to.overwrite)
    if is_eraser(model) or is_constrained(model):
        raise InputError(
            f"{model} ends in an eraser or a rule, which would not fit the repaired layers. Repair "
            "the model below it, and then fit that again."
        )
    with noting() as notes:
        job, old = _read(data, how, search), _load(model, how.kind, encoding)
        split = split_files(job.files, TEST_SHARE)
        fitted, tested = _split_terms(job.sets, data.seed)
        plan, labels = job.plan(split.test, quotes_texts=False), job.labels(split.test)
        check_plan([old], job.sets, plan, labels)
        labels = labels and in_model_order(labels, old.model.config)

        texts = list(job.plan(split.learning, quotes_texts=False).texts)
        merged = train_adapter(old, texts, fitted, steps, data.seed).merge_and_unload()

        with staged_folder(to.output, to.overwrite) as folder:
            _save(merged, model, old, encoding, folder)
            new = _load(str(folder), how.kind, encoding)
            evidence = term_evidence([new, old], tested, plan, labels, job.judged(plan, split.test))
            settings = {"method": "counterfactual adapter", "steps": steps, "seed": data.seed}
            facts = RunFacts(
                "farm-hf repair",
                settings | {"model": public_name(model)} | job.files.setup,
                Subject("repaired"),
                limits.given,
                {"fitting": len(split.learning), "audited": len(split.test)},
            )
            report = evaluate(evidence, facts)
            (folder / "README.md").write_text(_card(new, model, job, settings, report), "utf-8")
            file_held_out(job.files.places.iloc[split.test], {}, folder)
            return file_report(report, notes, folder)


def _read(data: DataOptions, how: TermOptions, search: SearchOptions) -> _TermJob:
    if not how.terms:
        raise InputError("Name the terms to fill in, such as --terms religion,names.")
    sets = read_term_sets(how.terms, data.encoding)
    templates = (
        list(filter(None, read_lines(how.templates, data.encoding))) if how.templates else []
    )
    files = read_files(data, also=[search.id])
    return _TermJob(
        files, read_search(files, search, has_encoder=True), sets, templates, how.sentences
    )


def _load(name: str, kind: str | None, options: EncoderOptions) -> TextModel:
    if is_classifier(name) and kind != "encoder":
        model = Classifier.load(name, options.device, options.trust_remote_code).model.float()
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=options.trust_remote_code)
        return text_model(model, tokenizer, kind)
    if kind not in (None, "encoder"):
        raise InputError(f"--kind is {kind}, but {name} has no last layer that gives a score.")
    if kind is None:
        require_encoder(name)
    prompts = options.query_prompt, options.document_prompt
    return SentenceModel(Encoder(name, options.device, *prompts, options.trust_remote_code).model)


def _split_terms(sets: list[TermSet], seed: int) -> tuple[list[TermSet], list[TermSet]]:
    """The terms to train on, and the report's, which are both those and the ones held out."""
    rng, fitted, tested = np.random.default_rng(seed), [], []
    for terms in sets:
        seen, unseen = terms.split(rng)
        fitted.append(seen)
        parts = {"unseen": unseen, "trained": seen}
        tested += [replace(s, name=f"{s.name} ({kind} terms)") for kind, s in parts.items() if s]
    if short := [terms.name for terms, seen in zip(sets, fitted, strict=True) if seen is terms]:
        warn(
            f"{quoted(short)} has too few terms to hold any out, so the report cannot say whether "
            "the repair reaches others. Give each group three terms or more."
        )
    return fitted, tested


def _save(merged: Any, name: str, old: TextModel, options: EncoderOptions, folder: Path) -> None:
    if isinstance(old, SentenceModel):
        copy = _load(name, "encoder", options)
        assert isinstance(copy, SentenceModel)
        copy.model.load_state_dict(merged.state_dict())
        copy.whole.save(str(folder), create_model_card=False)
    else:
        merged.save_pretrained(folder)
        old.tokenizer.save_pretrained(folder)


def _card(new: TextModel, base: str, job: _TermJob, settings: dict, report: AuditReport) -> str:
    is_encoder = isinstance(new, SentenceModel)
    return model_card(
        "repaired encoder" if is_encoder else "repaired classifier",
        attributes=[terms.name for terms in job.sets],
        settings=settings,
        base_model=base,
        report=report,
        task="text-ranking" if new.ranks and not is_encoder else None,
        limits=_LIMITS,
    )
