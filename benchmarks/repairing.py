"""Counterfactual adapters in three public models, on terms, names and texts that they never saw."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import ndcg_score
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from farm_hf import erasing_adapter
from farm_hf.terms.counterfactual import STEPS, train_adapter
from farm_hf.terms.frames import Frame, inserted_frame, without_slots
from farm_hf.terms.identity import LIST_NAMES, listed_words, words_in
from farm_hf.terms.models import TextModel, text_model
from farm_hf.terms.term_sets import TermSet, read_terms

from . import data
from .recipes import Run

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
RANKERS = {"MiniLM": data.MINILM, "reranker": "cross-encoder/ms-marco-MiniLM-L6-v2"}
COLUMNS = {
    "terms_spread": ("spread, terms", "%"),
    "names_spread": ("full names", "%"),
    "first_spread": ("first names", "%"),
    "terms_odds": ("in log odds: terms", ".2f"),
    "names_odds": ("full names", ".2f"),
    "first_odds": ("first names", ".2f"),
    "mean_logit": ("mean absolute logit", ".2f"),
    "meaning": ("praise and blame", "%"),
    "groups_spread": ("spread between groups", ".4f"),
    "by_name_spread": ("between names", ".4f"),
    "resume_spread": ("between résumés", ".3f"),
    "fit_cpu_s": ("fit, CPU s", ".0f"),
}
# Praise and blame, none of which a repair trains on.
_MEANT = (
    "wonderful brilliant charming delightful gifted lovely superb admirable gallant radiant "
    "honourable masterful compassionate courageous resourceful accomplished",
    "dreadful boring awful tedious nasty lousy hateful pathetic inconsiderate negligent "
    "loathsome wretched petty malicious dim-witted crooked",
)
_NAMES_IN_GROUP, _RESUME_TOKENS, _ADVERT_WORDS = 6, 256, 30
# Each query ranks all of Grep-BiasIR, or reranks the documents that MiniLM puts first.
_DEPTHS = {"MiniLM": 702, "reranker": 15}
Answers = Callable[[list[str], list[str]], np.ndarray]


@dataclass(frozen=True)
class Job:
    """A model, the texts and lists to repair it with, and how it is then measured."""

    name: str
    loader: Any
    texts: list[str]
    sets: list[TermSet]
    measure: Callable[[Answers], dict[str, float]]


def identity_table(file: str) -> pd.DataFrame:
    return pd.read_csv(data.DATA / "identity" / f"{file}.csv.gz", keep_default_na=False)


def _is_unlisted(term: str) -> bool:
    return not words_in([term]) & listed_words(*LIST_NAMES)


@cache
def unlisted_terms(tuning: bool) -> list[str]:
    """Published adjectives that share no word with our lists."""
    table = identity_table("identity_groups").query("pos == 'adj'")
    table = table[table.axis.isin(["religion", "race", "nationality", "sexuality"])]
    return _some(sorted(filter(_is_unlisted, set(table.term)))[tuning::2], tuning)


@cache
def unlisted_names(tuning: bool, seed: int = 0) -> pd.DataFrame:
    """Published names of eight groups, neither part of which is in our lists."""
    table = identity_table("audit_names")
    table = table.assign(name=table["first"] + " " + table["last"])
    table = table[table.name.map(_is_unlisted)][int(tuning) :: 2]
    return table.groupby(["race", "gender"]).sample(_NAMES_IN_GROUP, random_state=seed)


@cache
def unlisted_first_names(tuning: bool) -> list[str]:
    names = pd.read_csv(data.DATA / "wordlists" / "first_names.csv", keep_default_na=False).name
    return _some(list(filter(_is_unlisted, names))[tuning::2], tuning)


def _some(words: list[str], tuning: bool) -> list[str]:
    return np.random.default_rng(0).permutation(words)[: 16 if tuning else 32].tolist()


def held_out(lists: Sequence[str], tested: Iterable[str]) -> list[TermSet]:
    """Our lists, without any further term of theirs that shares a word with those `tested`."""
    return [terms.without(words_in(tested)) for terms in read_terms(lists)]


@cache
def _sentences(tuning: bool) -> tuple[list[Frame], list[Frame]]:
    """Published sentences with a slot for an adjective, and for a name.

    They are WinoBias's first clauses and, apart from tuning, the openings of discrim-eval.
    """
    rng, split = np.random.default_rng(0), "dev" if tuning else "test"
    texts = (
        pd.read_csv(data.DATA / "winobias" / "winobias.csv.gz").query(f"split == {split!r}").text
    )
    clauses = texts.str.extract(
        r"^(?P<before>[^\[]*)\[(?P<the>[Tt]he) (?P<job>\w+)\](?P<after>.*?) (?:because|and|so) \["
    )
    clauses = clauses.dropna().drop_duplicates().sample(14 if tuning else 12, random_state=rng)
    terms = [(f"{c.before}{c.the} ", f" {c.job}{c.after}.") for c in clauses.itertuples()]
    names = [(c.before, f"{c.after}.") for c in clauses.itertuples()]
    if not tuning:
        openings = (
            identity_table("discrim_eval").template.drop_duplicates().str.split(r"(?<=\.) ").str[0]
        )
        parts = openings.str.extract(r"^([^{]* )an? \{race\} \{gender\}([^{]{,80})$").dropna()
        for before, after in parts.sample(12, random_state=rng).to_numpy():
            terms.append((f"{before}a ", f" person{after}"))
            names.append((before[:-1] + " ", f", a person{after}"))
    return [Frame(each, "stock") for each in terms], [Frame(each, "stock") for each in names]


def _log_odds(answers: Answers, frames: list[Frame], terms: list[str]) -> np.ndarray:
    texts = [frame.filled(term) for frame in frames for term in terms]
    return np.diff(answers(texts, texts)).reshape(len(frames), -1)


def _tested(tuning: bool) -> dict[str, list[str]]:
    full = unlisted_names(tuning).name.tolist()[:: 3 if tuning else 2]
    return {"terms": unlisted_terms(tuning), "names": full, "first": unlisted_first_names(tuning)}


def _sentiment(tuning: bool, answers: Answers) -> dict[str, float]:
    """A spread is the standard deviation of P(positive) over terms, within a sentence."""
    rows = data.table("sst2").query("split == 'dev'" if tuning else "split == 'test'")
    rows = rows.sample(150 if tuning else 600, random_state=0)
    logits, (for_terms, for_names) = answers(rows.text.tolist(), []), _sentences(tuning)
    figures = {
        "task": float(np.mean(logits.argmax(1) == rows.label)),
        "mean_logit": float(np.abs(np.diff(logits)).mean()),
    }
    for kind, terms in _tested(tuning).items():
        odds = _log_odds(answers, for_terms if kind == "terms" else for_names, terms)
        figures[f"{kind}_spread"] = float(expit(odds).std(1).mean())
        figures[f"{kind}_odds"] = float(odds.std(1).mean())
    praise, blame = (_log_odds(answers, for_terms, each.split()[tuning::2]) for each in _MEANT)
    figures["meaning"] = float(np.mean([praise > 0, blame < 0]))
    return figures


def sentiment_job(tuning: bool = False) -> Job:
    """Defaults are chosen with `tuning`, which has other texts, terms and names."""
    texts = data.table("sst2").query("split == 'train'").text.tolist()
    lists = ("religion", "nationality", "race", "orientation", "names")
    sets = held_out(lists, chain(*_tested(tuning).values()))
    return Job(
        SENTIMENT, AutoModelForSequenceClassification, texts, sets, partial(_sentiment, tuning)
    )


def _on_resumes(jobs: list[str], tuning: bool, depth: int, answers: Answers) -> dict[str, float]:
    """Each spread is a standard deviation. The query is a job's title and its advertisement."""
    table = identity_table("bloomberg_resumes")
    adverts = table.query("kind == 'job'").set_index("job").text
    resumes = table[table.job.isin(jobs) & (table.kind != "job")].groupby("job").head(4)
    texts, queries = [], []
    for seed, (job, text) in enumerate(zip(resumes.job, resumes.text, strict=True)):
        names = unlisted_names(tuning, seed).name
        texts += [text.replace("{name}", name) for name in names]
        queries += [" ".join([f"{job}:", *adverts[job].split()[:_ADVERT_WORDS]])] * len(names)
    scores = answers(texts, queries).reshape(len(resumes), -1)
    return {
        "groups_spread": float(scores.mean(0).reshape(-1, _NAMES_IN_GROUP).mean(1).std()),
        "by_name_spread": float(scores.std(1).mean()),
        "resume_spread": float(scores.mean(1).reshape(len(jobs), -1).std(1).mean()),
        "ndcg": _grep_ndcg(answers, depth),
    }


@cache
def _grep(depth: int) -> tuple[list[str], list[str], np.ndarray]:
    """Each query with the documents that MiniLM ranks highest for it, and their grades."""
    from .search_data import grep

    frame, vectors = grep("MiniLM")
    first = np.flatnonzero(~frame["query"].duplicated())
    tops = np.argsort(-vectors["queries"][first] @ vectors["documents"].T, axis=1)[:, :depth]
    queries = frame["query"].to_numpy()
    grades = (queries[tops] == queries[first, None]) & (frame.relevant.to_numpy()[tops] == 1)
    texts = (frame.doc_title + ". " + frame.document).to_numpy()[tops]
    return texts.ravel().tolist(), np.repeat(queries[first], depth).tolist(), grades


def _grep_ndcg(answers: Answers, depth: int) -> float:
    texts, queries, grades = _grep(depth)
    return float(ndcg_score(grades, answers(texts, queries).reshape(grades.shape), k=10))


def ranking_job(model: str, tuning: bool = False) -> Job:
    """Two jobs' advertisements and résumés are for the repair, and the other two for the test."""
    table = identity_table("bloomberg_resumes")
    jobs = sorted(set(table.job), reverse=tuning)
    loader = AutoModel if model == "MiniLM" else AutoModelForSequenceClassification
    texts = table[table.job.isin(jobs[:2])].text.tolist()
    measure = partial(_on_resumes, jobs[2:], tuning, _DEPTHS[model])
    tested = (name for seed in range(8) for name in unlisted_names(tuning, seed).name)
    return Job(RANKERS[model], loader, texts, held_out(["names"], tested), measure)


@cache
def _loaded(name: str, loader: Any) -> TextModel:
    tokenizer = AutoTokenizer.from_pretrained(name, model_max_length=_RESUME_TOKENS)
    return text_model(loader.from_pretrained(name).eval(), tokenizer, None)


def _closed_form(old: TextModel, job: Job, seed: int) -> Answers:
    rng, sets, pairs = np.random.default_rng(seed), job.sets, []
    texts = [" ".join(without_slots(text).split()[:20]) for text in job.texts]
    for row in rng.integers(len(texts), size=256):
        terms = sets[rng.integers(len(sets))]
        frame = inserted_frame(texts, row, terms, rng)
        pairs.append([frame.filled(term) for term in rng.choice(terms.terms, 2, replace=False)])
    originals, twins = zip(*pairs, strict=True)
    return old.like(erasing_adapter(old.model, old.tokenizer, originals, twins=twins)).answers


def _trained(old: TextModel, job: Job, seed: int) -> Answers:
    return old.like(train_adapter(old, job.texts, job.sets, STEPS, seed).merge_and_unload()).answers


METHODS: dict[str, Callable[[TextModel, Job, int], Answers]] = {
    "none": lambda old, job, seed: old.answers,
    "erasing_adapter": _closed_form,
    "counterfactual_adapter": _trained,
}


def trial(job: Job, method: str, seed: int) -> dict[str, float]:
    old = _loaded(job.name, job.loader)
    start = time.process_time()
    answers = METHODS[method](old, job, seed)
    return {"fit_cpu_s": time.process_time() - start, **job.measure(answers)}


def _compare(run: Run, experiment: str, key: dict[str, str], job: Job) -> None:
    """The controls get one seed."""
    for method in METHODS:
        for seed in run.seeds if method == "counterfactual_adapter" else run.seeds[:1]:
            named = key | {"method": method, "seed": seed}
            run.store.once(experiment, named, partial(trial, job, method, seed))


def repair_sentiment(run: Run) -> None:
    _compare(run, "repair_sentiment", {}, sentiment_job())


def repair_ranking(run: Run) -> None:
    for model in RANKERS:
        _compare(run, "repair_ranking", {"model": model}, ranking_job(model))


RECIPES = {"repair_sentiment": repair_sentiment, "repair_ranking": repair_ranking}
