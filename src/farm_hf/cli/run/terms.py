"""From a file of texts to a report on identity terms and, for `repair`, to a repaired model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...auditing.evaluate import RunFacts
from ...auditing.evidence import Evidence
from ...data.splits import Split
from ...errors import InputError, noting, quoted
from ...hub.cards import public_name
from ...io.opening import read_lines
from ...report.report import AuditReport
from ...report.wording import flag
from ...running.folders import model_kind
from ...running.questions import read_answers
from ...saving import staging
from ...terms.calling import calling
from ...terms.draws import Examples, TrialPlan
from ...terms.evaluating import TermAudit
from ...terms.fidelity import Judged
from ...terms.folders import ModelLoader, save_card, save_repaired
from ...terms.reading import read_term_sets
from ...terms.term_sets import TermSet, hold_out_terms
from ..files.filing import Review, check_output, lies_in_model, save_result
from ..files.model_folders import review_folder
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
    "positive",
    "weight",
    "prediction",
    "baseline_prediction",
)


@dataclass(frozen=True)
class _TermJob:
    """What the commands read before they run a model."""

    files: DataFiles
    search: SearchFiles
    sets: list[TermSet]
    templates: list[str]
    sentences: int

    def texts(self, rows: np.ndarray) -> list[str]:
        texts = self.files.texts or []
        return [texts[row] for row in rows]

    def audit(self, split: Split, facts: RunFacts, examples: Examples = "none") -> TermAudit:
        """The audit of the test rows."""
        files, rows, queries = self.files, split.test, self.search.queries
        plan = TrialPlan(
            self.texts(rows),
            files.places.row.iloc[rows].tolist(),
            self.templates,
            (queries and queries.texts) or [],
            self.sentences,
            files.options.seed,
            examples,
        )
        omissions = [*files.omissions(split), *self.search.judgements.omissions]
        grades = self.search.judgements.grades[:, rows]
        return TermAudit(
            self.sets,
            plan,
            Evidence(files.audit_settings(), omissions=omissions),
            replace(facts, setup=facts.setup | files.setup),
            files.data.task and files.data.task.take(rows),
            Judged(list(plan.queries), list(plan.texts), grades) if grades.nnz else None,
        )


def audit_file_terms(
    data: DataOptions,
    model: str | None,
    how: TermOptions,
    search: SearchOptions,
    encoding: EncoderOptions,
    limits: Limits,
    to: Destination,
) -> AuditReport:
    if not model:
        raise InputError("An audit of terms needs --terms, and --model or --function.")
    _refuse_unused(data, search, *_NOT_FOR_TERMS, "threshold")
    with noting() as notes:
        audit = _as_given(data, model, public_name(model), how, search, limits, to)
        report = audit.of_models([_loader(how, encoding).load(model)[0]])
        with staging(to.output) as folder:
            return save_result(folder, to, report, notes, audited=model)


def audit_function(
    data: DataOptions,
    function: Any,
    name: str,
    answers: str | None,
    how: TermOptions,
    search: SearchOptions,
    limits: Limits,
    to: Destination,
) -> AuditReport:
    """Until the report is saved, the answers are kept in a file beside its folder."""
    if not callable(function):
        raise InputError(f"{name} is a {type(function).__name__}. Name a function, as MODULE:NAME.")
    _refuse_unused(data, search, *_NOT_FOR_TERMS)
    labels = () if answers is None else read_answers(answers)
    kept = Path(f"{review_folder(to.output.resolve(), has_model=False)}-answers.jsonl")
    with noting() as notes:
        audit = _as_given(data, None, name, how, search, limits, to)
        with calling(function, name, labels, kept) as caller:
            report = audit.of_function(caller, data.threshold)
            with staging(to.output) as folder:
                return save_result(folder, to, report, notes)


def repair(
    data: DataOptions,
    model: str,
    how: TermOptions,
    steps: int,
    saves_adapter: bool,
    search: SearchOptions,
    encoding: EncoderOptions,
    limits: Limits,
    to: Destination,
) -> AuditReport:
    """Train on half the texts and most terms, and audit the saved model on the others."""
    from ...hub.adapters import save_adapter_for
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
        settings = {"method": "counterfactual adapter", "steps": steps, "seed": data.seed}
        facts = RunFacts(
            "farm-hf repair",
            settings | {"model": public_name(model)},
            limits=limits.given,
            rows={"fitting": len(split.learning), "audited": len(split.test)},
        )
        audit = job.audit(split, facts)
        audit.check([old])

        adapter = train_adapter(old, job.texts(split.learning), fitted, steps, data.seed)

        with staging(to.output) as folder:
            if saves_adapter:
                save_adapter_for(model, adapter, folder)
            save_repaired(old.like(adapter.merge_and_unload()), dtypes, folder)
            new, _ = loader.load(str(folder))
            report = replace(audit, sets=tested).of_models([new, old])
            save_card(new, model, [terms.name for terms in job.sets], settings, report, folder)
            return save_result(folder, to, report, notes, Review.of(job.files, split))


def _refuse_unused(data: DataOptions, search: SearchOptions, *names: str) -> None:
    given = vars(data) | vars(search)
    if unused := [flag(name) for name in names if given[name] not in (None, [], ())]:
        raise InputError(
            f"--terms judges the model's own decisions, and cannot use {quoted(unused)}. Leave "
            "that out, or audit it in a run of its own."
        )


def _as_given(
    data: DataOptions,
    model: str | None,
    name: str,
    how: TermOptions,
    search: SearchOptions,
    limits: Limits,
    to: Destination,
) -> TermAudit:
    """The audit of something that is called `name`, on all rows that are new to it."""
    check_output(to, saves_model=False)
    job = _read(data, model, how, search)
    split = split_for_audit(job.files).only(job.files.from_test == bool(data.test))
    unasked: Examples = "none" if lies_in_model(to) else "rows"
    facts = RunFacts("farm-hf audit", {"method": "as given", "model": name}, limits=limits.given)
    return job.audit(split, facts, "quotes" if how.quote_texts else unasked)


def _read(
    data: DataOptions, model: str | None, how: TermOptions, search: SearchOptions
) -> _TermJob:
    if not (how.terms and data.text):
        raise InputError("Name the texts and the terms, as in --text text --terms religion,names.")
    sets = read_term_sets(how.terms, data.encoding)
    lines = read_lines(how.templates, data.encoding) if how.templates else []
    files = read_files(data, also=[search.id]).seen_by(model)
    search_files = read_search(files, search, has_encoder=True)
    return _TermJob(files, search_files, sets, list(filter(None, lines)), how.sentences)


def _loader(how: TermOptions, options: EncoderOptions) -> ModelLoader:
    prompts = {"query": options.query_prompt, "document": options.document_prompt}
    return ModelLoader(how.kind, options.device, options.trust_remote_code, prompts)
