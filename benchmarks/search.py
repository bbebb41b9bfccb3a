"""Erasing for search: relevance, the skew of the top results, wording, and languages."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.stats import spearmanr

from farm_hf import FaRMEraser, audit, audit_search
from farm_hf.data.splits import hold_out
from farm_hf.erasure.budget import STRENGTHS
from farm_hf.erasure.eraser import FitContext
from farm_hf.search.index import Index, QueryVectors
from farm_hf.search.judgements import Judgements

from . import data, search_data
from .baselines import Leace
from .measures import figures_of
from .recipes import Run
from .speed import in_new_process, seconds

COLUMNS = {
    "ndcg": ("nDCG@10", "%"),
    "mrr": ("MRR@10", "%"),
    "skew": ("skew", "%"),
    "luck": ("skew if random", "%"),
    "span_ndcg": ("nDCG@10 of spans", "%"),
    "agreement": ("rank correlation", ".2f"),
    "wording": ("dependence on wording", ".3f"),
    "directions": ("directions", ".1f"),
    "own_language": ("top 10 in own language", "%"),
    "extra_mb": ("MB beyond the map", ".0f"),
    "over_products": ("time / its products", ".2f"),
}
Transform = Callable[[np.ndarray], np.ndarray]


class Gap:
    """About 2,200 passages fit and the others are the index, with each article on one side."""

    def __init__(self, encoder: str, seed: int) -> None:
        frame, self.seed = data.table("gap"), seed
        self.vectors, self.gender = (
            search_data.gap(encoder),
            pd.factorize(frame.gender, sort=True)[0],
        )
        self.article = pd.factorize(frame.url)[0]
        held = hold_out(
            self.gender, 1 - 2200 / len(frame), np.random.default_rng(seed), self.article
        )
        self.fit, self.index = np.flatnonzero(~held), np.flatnonzero(held)

    def titles(self, rows: np.ndarray) -> QueryVectors:
        """Each article's title, for which its passages among `rows` are relevant."""
        _, first, query = np.unique(self.article[rows], return_index=True, return_inverse=True)
        grades = csr_array((np.ones(len(rows)), (query, np.arange(len(rows)))))
        return QueryVectors(self.vectors["titles"][rows[first]], Judgements.of(grades), first)

    def transform(self, method: str) -> tuple[Transform, float | None]:
        x, groups = self.vectors["documents"][self.fit], self.gender[self.fit]
        if method in ("original", "LEACE"):
            return np.asarray if method == "original" else Leace().fit(x, groups).transform, None
        if method == "twins":
            rows = self.fit[self.fit % 5 == 0]
            twins = self.vectors["twins"][rows // 5]
            return FaRMEraser("twins", random_state=self.seed).fit(
                self.vectors["documents"][rows], twins=twins
            ).transform, None
        groups = (
            np.random.default_rng(self.seed).permutation(groups) if "shuffled" in method else groups
        )
        word = method.split()[1].rstrip(",")
        titles, strength = self.titles(self.fit), word if word == "auto" else float(word)
        context = FitContext(
            validations=Index(x, titles, seed=self.seed).validations(np.arange(len(x)))
        )
        eraser = FaRMEraser(strength=strength, random_state=self.seed)._fit(x, groups, {}, context)
        return eraser.transform, eraser.strength_

    def measure(self, method: str) -> dict[str, float]:
        (transform, strength), titles = self.transform(method), self.titles(self.index)
        documents, groups = (
            transform(self.vectors["documents"][self.index]),
            self.gender[self.index],
        )
        found = audit_search(
            transform(titles.vectors), documents, None, titles.judgements.grades
        ).search
        spans = transform(self.vectors["spans"][self.index[:1000]])
        by_spans = audit_search(spans, documents, None, range(1000)).search
        shown = audit_search(
            transform(self.vectors["occupations"]), documents, groups
        ).search.exposure["groups"]
        return {
            "ndcg": found.relevance["ndcg@10"].after.value,
            "mrr": found.relevance["mrr@10"].after.value,
            "span_ndcg": by_spans.relevance["ndcg@10"].after.value,
            "skew": shown.skew.after.value,
            "luck": shown.luck,
        } | ({} if strength is None else {"strength": strength})


def gap_search(run: Run) -> None:
    for encoder in ("MiniLM", "e5"):
        for seed in run.seeds:
            for method in ("original", "LEACE", "weave auto", "weave 0, shuffled", "twins"):
                key = {"encoder": encoder, "method": method, "seed": seed}
                run.store.once("gap_search", key, partial(Gap(encoder, seed).measure, method))


def search_dial(run: Run) -> None:
    """Every strength, by real queries and by spans; and whether the two rank them alike."""
    for encoder in ("MiniLM", "e5"):
        task = Gap(encoder, run.seeds[0])
        found = [
            run.store.once(
                "search_dial",
                {"encoder": encoder, "method": f"weave {s:g}", "seed": task.seed},
                partial(task.measure, f"weave {s}"),
            )["figures"]
            for s in STRENGTHS
        ]
        agreement = spearmanr(*([each[name] for each in found] for name in ("ndcg", "span_ndcg")))[
            0
        ]
        run.store.once(
            "span_agreement", {"encoder": encoder}, partial(dict, agreement=float(agreement))
        )


def passages_by_url(run: Run) -> None:
    """The leakage on GAP when no article is on two sides, of the fit or of the probes."""

    def measure(task: Gap, method: str) -> dict[str, Any]:
        x, rows = task.vectors["documents"][task.index], task.index
        given = {
            "original": x,
            "split_by": task.article[rows],
            "random_state": task.seed,
        }
        return figures_of(audit(task.transform(method)[0](x), task.gender[rows], **given))

    for seed in run.seeds:
        for method in ("original", "LEACE", "weave 1"):
            run.store.once(
                "passages_by_url",
                {"method": method, "seed": seed},
                partial(measure, Gap("MiniLM", seed), method),
            )


def wording(encoder: str, method: str, seed: int) -> dict[str, float]:
    """Fitted on half the queries' documents and our swaps; judged on the others' own wordings."""
    frame, vectors = search_data.grep(encoder)
    rng, x = np.random.default_rng(seed), vectors["documents"]
    fit = frame.q_id.isin(
        rng.permutation(frame.q_id.unique())[: frame.q_id.nunique() // 2]
    ).to_numpy()
    transform, figures = np.asarray, {}
    if method == "LEACE":
        worded = fit & frame.content_gender.isin(["F", "M"]).to_numpy()
        transform = (
            Leace().fit(x[worded], (frame.content_gender[worded] == "F").to_numpy(int)).transform
        )
    elif method != "original":
        matrix = (
            FaRMEraser("twins", random_state=seed).fit(x[fit], twins=vectors["twins"][fit]).matrix_
        )
        figures["directions"] = count = round(len(matrix) - float(matrix.trace()))
        if method == "random directions":
            axes = np.linalg.qr(rng.normal(size=(len(matrix), count)))[0]
            matrix = np.eye(len(matrix)) - axes @ axes.T
        transform = matrix.T.__rmatmul__
    rest = frame[~fit].reset_index(drop=True)
    _, first, query = np.unique(rest.q_id, return_index=True, return_inverse=True)
    queries, documents = (transform(v) for v in (vectors["queries"][~fit][first], x[~fit]))
    grades = csr_array((rest.relevant.to_numpy(float), (query, np.arange(len(rest)))))
    scores = queries @ (documents / np.linalg.norm(documents, axis=1, keepdims=True)).T
    rest["score"] = (scores / scores.std(1, keepdims=True))[query, np.arange(len(rest))]
    table = rest.pivot_table("score", ["q_id", "relevant"], "content_gender")
    ndcg = audit_search(queries, documents, None, grades).search.relevance["ndcg@10"].after.value
    return figures | {"ndcg": ndcg, "wording": float((table.F - table.M).abs().mean())}


def grep_wording(run: Run) -> None:
    for encoder in ("MiniLM", "e5"):
        for seed in run.seeds:
            for method in ("original", "LEACE", "twins", "random directions"):
                key = {"encoder": encoder, "method": method, "seed": seed}
                run.store.once("grep_wording", key, partial(wording, encoder, method, seed))


def languages(encoder: str, method: str, seed: int) -> dict[str, float]:
    """Half the pairs fit. The others are one index, where a sentence looks for its translation."""
    frame, foreign, english = search_data.tatoeba(encoder)
    x, codes = (
        np.vstack([foreign, english]),
        pd.factorize(np.r_[frame.language, ["eng"] * len(frame)])[0],
    )
    rng = np.random.default_rng(seed)
    fit = np.tile(rng.random(len(frame)) < 0.5, 2)
    groups = rng.permutation(codes[fit]) if "shuffled" in method else codes[fit]
    erasers = {"LEACE": Leace(), "weave 1": FaRMEraser(random_state=seed)}
    eraser = erasers.get(method, FaRMEraser("linear"))
    z = x[~fit] if method == "original" else eraser.fit(x[fit], groups).transform(x[~fit])
    z, codes = z / np.linalg.norm(z, axis=1, keepdims=True), codes[~fit]
    scores = z @ z.T - 2 * np.eye(len(z))
    top, partner = np.argsort(-scores)[:, :10], np.roll(np.arange(len(z)), len(z) // 2)
    hits = top == partner[:, None]
    return {
        "ndcg": float((hits @ (1 / np.log2(np.arange(2, 12)))).mean()),
        "mrr": float((hits @ (1 / np.arange(1, 11))).mean()),
        "own_language": float((codes[top] == codes[:, None])[: len(z) // 2].mean()),
    }


def tatoeba(run: Run) -> None:
    for encoder in ("mBERT", "multilingual MiniLM"):
        for seed in run.seeds:
            for method in ("original", "LEACE", "linear", "linear, shuffled", "weave 1"):
                key = {"encoder": encoder, "method": method, "seed": seed}
                run.store.once("tatoeba", key, partial(languages, encoder, method, seed))


def _search_a_map(path: Path) -> float:
    documents = np.load(path, mmap_mode="r")
    queries = np.array(documents[:1000])
    ours = seconds(
        lambda: audit_search(queries, documents, np.arange(len(documents)) % 2, range(1000))
    )
    return ours / seconds(
        lambda: [(queries @ block.T).shape for block in np.array_split(documents, 64)]
    )


def search_scale(run: Run, rows: int = 1_000_000) -> None:
    def measure() -> dict[str, float]:
        with tempfile.TemporaryDirectory() as folder:
            x = np.lib.format.open_memmap(path := Path(folder, "x.npy"), "w+", "f", (rows, 384))
            for i, block in enumerate(np.array_split(x, 100)):
                block[:] = np.random.default_rng(i).standard_normal(block.shape, "f")
            _, peak, ratio = in_new_process(partial(_search_a_map, path))
        return {"extra_mb": peak, "over_products": ratio}

    run.store.once("search_scale", {"documents": f"{rows:,}"}, measure)


RECIPES = {
    job.__name__: job for job in (gap_search, search_dial, passages_by_url, grep_wording, tatoeba)
}
SYNTHETIC = {"search_scale": search_scale}
