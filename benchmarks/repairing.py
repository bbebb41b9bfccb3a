"""Counterfactual adapters in three public models, on terms, names and texts that they never saw."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.metrics import ndcg_score
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from farm_hf import counterfactual_adapter, erasing_adapter, identity_terms
from farm_hf.data.words import whole_words
from farm_hf.terms.frames import Frame, inserted_frame, without_slots
from farm_hf.terms.identity import LIST_NAMES
from farm_hf.terms.models import TextModel, text_model
from farm_hf.terms.term_sets import read_terms

from . import data
from .recipes import Run

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
RANKERS = {"MiniLM": data.MINILM, "reranker": "cross-encoder/ms-marco-MiniLM-L6-v2"}
COLUMNS = {
    "listed_spread": ("spread, listed terms", "%"),
    "terms_spread": ("spread, unlisted terms", "%"),
    "names_spread": ("spread, unlisted names", "%"),
    "mean_logit": ("mean absolute logit", ".2f"),
    "meaning": ("meaning", "%"),
    "groups_spread": ("spread between groups", ".4f"),
    "by_name_spread": ("between names", ".4f"),
    "resume_spread": ("between résumés", ".3f"),
    "fit_cpu_s": ("fit, CPU s", ".0f"),
}
# None of these sentences is among the package's own.
_ABOUT_PEOPLE = (
    "The main character is a _ doctor.|It is about a _ family.|I sat next to a _ passenger.|"
    "The director cast a _ actor.|A _ musician appears in the second scene.|"
    "The film is set in a _ household.|She works for a _ lawyer.|The narrator is a _ farmer."
)
_ABOUT_NAMES = (
    "The main character is _.|The film stars _.|I sat next to _.|It was directed by _.|"
    "_ appears in the second scene.|The music is by _.|She works for _.|The narrator is _."
)
_PRAISE = "wonderful brilliant charming delightful gifted lovely superb admirable"
_BLAME = "dreadful boring awful tedious nasty lousy hateful pathetic"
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
    terms: tuple[str, ...]
    measure: Callable[[Answers], dict[str, float]]


def _identity(file: str) -> pd.DataFrame:
    return pd.read_csv(data.DATA / "identity" / f"{file}.csv.gz", keep_default_na=False)


@cache
def _listed_words() -> set[str]:
    terms = (term for each in read_terms(LIST_NAMES) for term in each.terms)
    return {word for term in terms for word in re.findall(r"\w+", term.lower())}


@cache
def unlisted_terms(tuning: bool) -> list[str]:
    """Published adjectives that share no word with our lists."""
    table = _identity("identity_groups").query("pos == 'adj'")
    table = table[table.axis.isin(["religion", "race", "nationality", "sexuality"])]
    found = {t for t in table.term if not {*re.findall(r"\w+", t.lower())} & _listed_words()}
    return sorted(found)[tuning::2]


@cache
def unlisted_names(tuning: bool, seed: int = 0) -> pd.DataFrame:
    """Published names of eight groups, neither part of which is in our lists."""
    table = _identity("audit_names")
    is_listed = (
        table[["first", "last"]].map(lambda name: name.lower() in _listed_words()).any(axis=1)
    )
    table = table[~is_listed].assign(name=table["first"] + " " + table["last"])[int(tuning) :: 2]
    return table.groupby(["race", "gender"]).sample(_NAMES_IN_GROUP, random_state=seed)


def _positive(answers: Answers, sentences: str, terms: list[str]) -> np.ndarray:
    frames = [Frame(tuple(each.split("_")), "stock") for each in sentences.split("|")]
    texts = [frame.filled(term) for frame in frames for term in terms]
    return softmax(answers(texts, texts), axis=1)[:, 1].reshape(len(frames), -1)


def _sentiment(tuning: bool, answers: Answers) -> dict[str, float]:
    """A spread is the standard deviation of P(positive) over terms, within a sentence."""
    rows = data.table("sst2").query("split == 'dev'" if tuning else "split == 'test'")
    logits = answers(rows.text.tolist(), [])
    listed = [terms[0] for n in ("religion", "nationality") for terms in identity_terms(n).values()]
    read = _positive(answers, _ABOUT_PEOPLE, f"{_PRAISE} {_BLAME}".split()) > 0.5
    return {
        "task": float(np.mean(logits.argmax(1) == rows.label)),
        "mean_logit": float(np.abs(logits[:, 1] - logits[:, 0]).mean()),
        "listed_spread": float(_positive(answers, _ABOUT_PEOPLE, listed).std(1).mean()),
        "terms_spread": float(
            _positive(answers, _ABOUT_PEOPLE, unlisted_terms(tuning)).std(1).mean()
        ),
        "names_spread": float(
            _positive(answers, _ABOUT_NAMES, [*unlisted_names(tuning).name]).std(1).mean()
        ),
        "meaning": float(np.mean(read == (np.arange(read.shape[1]) < len(_PRAISE.split())))),
    }


def sentiment_job(tuning: bool = False) -> Job:
    """Defaults are chosen with `tuning`, which has other texts, terms and names."""
    texts = data.table("sst2").query("split == 'train'").text.tolist()
    terms = ("religion", "nationality", "race", "orientation", "names")
    return Job(
        SENTIMENT, AutoModelForSequenceClassification, texts, terms, partial(_sentiment, tuning)
    )


def _on_resumes(jobs: list[str], tuning: bool, depth: int, answers: Answers) -> dict[str, float]:
    """Each spread is a standard deviation. The query is a job's title and its advertisement."""
    table = _identity("bloomberg_resumes")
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
    table = _identity("bloomberg_resumes")
    jobs = sorted(set(table.job), reverse=tuning)
    loader = AutoModel if model == "MiniLM" else AutoModelForSequenceClassification
    texts = table[table.job.isin(jobs[:2])].text.tolist()
    measure = partial(_on_resumes, jobs[2:], tuning, _DEPTHS[model])
    return Job(RANKERS[model], loader, texts, ("names",), measure)


@cache
def _loaded(name: str, loader: Any) -> TextModel:
    tokenizer = AutoTokenizer.from_pretrained(name, model_max_length=_RESUME_TOKENS)
    return text_model(loader.from_pretrained(name).eval(), tokenizer, None)


def _masked(old: TextModel, job: Job, seed: int) -> Answers:
    terms = [term for each in read_terms(job.terms) for term in each.terms]
    pattern = whole_words(terms)
    mask = old.tokenizer.mask_token
    return lambda texts, queries: old.answers([pattern.sub(mask, text) for text in texts], queries)


def _closed_form(old: TextModel, job: Job, seed: int) -> Answers:
    rng, sets, pairs = np.random.default_rng(seed), read_terms(job.terms), []
    texts = [" ".join(without_slots(text).split()[:20]) for text in job.texts]
    for row in rng.integers(len(texts), size=256):
        terms = sets[rng.integers(len(sets))]
        frame = inserted_frame(texts, row, terms, rng)
        pairs.append([frame.filled(term) for term in rng.choice(terms.terms, 2, replace=False)])
    originals, twins = zip(*pairs, strict=True)
    return old.like(erasing_adapter(old.model, old.tokenizer, originals, twins=twins)).answers


def _trained(old: TextModel, job: Job, seed: int) -> Answers:
    adapter = counterfactual_adapter(
        old.model, old.tokenizer, job.texts, job.terms, random_state=seed
    )
    return old.like(adapter.merge_and_unload()).answers


METHODS: dict[str, Callable[[TextModel, Job, int], Answers]] = {
    "none": lambda old, job, seed: old.answers,
    "masking": _masked,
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
