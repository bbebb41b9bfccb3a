"""The data sets and their splits. Encodings are cached in `benchmarks/.cache`."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from .top_layer import lower_states

HERE = Path(__file__).parent
DATA = Path(os.environ.get("FARM_DATA", HERE.parent.parent / "shared" / "data"))
CACHE = HERE / ".cache"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
# About four times faster where the CPU has it, and slower where it is emulated.
BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
GENDER_PAIRS = (
    "woman-man girl-boy she-he mother-father daughter-son gal-guy female-male her-his "
    "herself-himself mary-john"
)


@dataclass(frozen=True)
class Split:
    """Rows in the order: fit the method, train the probes, test. `rows` index the source."""

    rows: np.ndarray
    groups: pd.DataFrame
    n_fit: int
    n_probe: int
    labels: np.ndarray | None = None
    x: np.ndarray | None = None

    @property
    def fit(self) -> slice:
        return slice(self.n_fit)

    @property
    def held(self) -> slice:
        return slice(self.n_fit, None)

    @property
    def test_mask(self) -> np.ndarray:
        return np.arange(len(self.rows) - self.n_fit) >= self.n_probe

    def with_vectors(self, vectors: np.ndarray) -> "Split":
        return replace(self, x=vectors[self.rows])


def cached(name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    path = CACHE / f"{name}.npy"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        np.save(partial := path.with_suffix(".part.npy"), compute())
        partial.replace(path)
    return np.load(path, mmap_mode="r")


@cache
def table(name: str) -> pd.DataFrame:
    if name == "dialect":
        path = DATA / "davidson_dialect" / "davidson_dialect.csv.gz"
        frame = pd.read_csv(path, keep_default_na=False).query("dialect != 'other'")
        return frame.assign(flagged=frame.label != "neither").reset_index(drop=True)
    frame = pd.read_csv(DATA / name / f"{name}.csv", keep_default_na=False)
    if name == "happydb":
        frame["age"] = frame.age.astype(float)
        frame["india"] = np.where(frame.country == "IND", "India", "elsewhere")
    return frame


def minilm(name: str) -> np.ndarray:
    def encode() -> np.ndarray:
        from sentence_transformers import SentenceTransformer

        return SentenceTransformer(MINILM).encode(table(name).text.tolist(), batch_size=64)

    return cached(f"{name}-minilm", encode)


def states(name: str) -> np.ndarray:
    return cached(f"{name}-states", lambda: lower_states(MINILM, table(name).text.tolist()))


@cache
def glove() -> tuple[dict[str, int], np.ndarray]:
    with np.load(DATA / "glove" / "glove100_100k.npz") as saved:
        return {word: i for i, word in enumerate(saved["words"])}, saved["vectors"].astype("f")


def gender_task(index: dict[str, int], vectors: np.ndarray, seed: int, each: int = 7500) -> Split:
    """The words at both ends and the middle of the gender direction, as three groups."""
    pairs = [[index[word] for word in pair.split("-")] for pair in GENDER_PAIRS.split()]
    direction = np.linalg.svd(-np.diff(vectors[pairs], axis=1)[:, 0], full_matrices=False)[2][0]
    direction *= np.sign(direction @ (vectors[index["she"]] - vectors[index["he"]]))
    cosine = vectors @ direction / np.linalg.norm(vectors, axis=1)
    order = cosine.argsort()
    rows = np.r_[order[:each], order[-each:], np.abs(cosine).argsort()[:each]]
    shuffle = np.random.default_rng(seed).permutation(3 * each)
    groups = pd.DataFrame({"gender": np.repeat(["male", "female", "neutral"], each)[shuffle]})
    return Split(rows[shuffle], groups, each * 8 // 5, each * 14 // 15).with_vectors(vectors)


def split_of(
    frame: pd.DataFrame,
    rows: np.ndarray,
    protected: list[str],
    label: str | None,
    n_fit: int,
    n_probe: int,
) -> Split:
    labels = None if label is None else pd.factorize(frame[label], sort=True)[0][rows]
    return Split(rows, frame[protected].iloc[rows].reset_index(drop=True), n_fit, n_probe, labels)


def gap(seed: int) -> Split:
    frame = table("gap")
    rows = np.random.default_rng(seed).permutation(len(frame))
    return split_of(frame, rows, ["gender"], None, 2227, 1485).with_vectors(minilm("gap"))


def happydb(seed: int, protected: list[str], label: str = "social") -> Split:
    rows = np.random.default_rng(seed).permutation(len(table("happydb")))
    return split_of(table("happydb"), rows, protected, label, 8000, 5000)


def dialect(seed: int) -> Split:
    """All harmless posts and 40% of the others. Half of them fit, with the skew as it is."""
    frame, rng = table("dialect"), np.random.default_rng(seed)
    wanted = (~frame.flagged | (rng.random(len(frame)) < 0.4)) & (frame.dialect != "")
    rows = rng.permutation(np.flatnonzero(wanted))
    return split_of(frame, rows, ["dialect"], "flagged", len(rows) // 2, len(rows) // 4)


def skewed(
    frame: pd.DataFrame, seed: int, skew: float, protected: list[str], label: str, first: int = 8000
) -> Split:
    """Training rows in which label and first attribute agree in a share `skew`; balanced others.

    Training rows come from the `first` shuffled rows, without repeats, and are as many at every
    skew from 50 to 80%. The held-out rows are the same at every skew.
    """
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(frame))
    y, g = (pd.factorize(frame[column], sort=True)[0] for column in (label, protected[0]))

    def cells(rows: np.ndarray) -> list[np.ndarray]:
        return [rows[(y[rows] == a) & (g[rows] == b)] for a, b in ((0, 0), (1, 1), (0, 1), (1, 0))]

    pool, rest = cells(order[:first]), cells(order[first:])
    held = rng.permutation(np.concatenate([cell[: min(map(len, rest))] for cell in rest]))
    half = int(min(len(cell) / most for cell, most in zip(pool, (0.8, 0.8, 0.5, 0.5), strict=True)))
    shares = (skew, skew, 1 - skew, 1 - skew)
    train = np.concatenate([cell[: round(s * half)] for cell, s in zip(pool, shares, strict=True)])
    rows = np.r_[rng.permutation(train), held]
    return split_of(frame, rows, protected, label, len(train), len(held) // 2)


def regrouped(split: Split, groups: np.ndarray, keep: np.ndarray | None = None) -> Split:
    """The same split with another attribute, and only the rows in `keep`."""
    keep = np.ones(len(groups), dtype=bool) if keep is None else keep
    n_fit, n_probe = int(keep[split.fit].sum()), int(keep[split.held][: split.n_probe].sum())
    return Split(
        split.rows[keep], pd.DataFrame({"group": groups[keep]}), n_fit, n_probe, x=split.x[keep]
    )


def rare_group(seed: int) -> Split:
    """The GloVe task with two groups: one female word for every nine others."""
    split = gender_task(*glove(), seed)
    female = (split.groups.gender == "female").to_numpy()
    return regrouped(
        split, female, ~female | (np.random.default_rng(seed).random(len(female)) < 2 / 9)
    )


def twenty_groups(seed: int) -> Split:
    """The GloVe task's words in 20 equal bands along the direction from "he" to "she"."""
    index, vectors = glove()
    split = gender_task(index, vectors, seed)
    along = (
        split.x @ (vectors[index["she"]] - vectors[index["he"]]) / np.linalg.norm(split.x, axis=1)
    )
    return regrouped(split, pd.qcut(along, 20, labels=False))


def few_wide_rows(seed: int) -> Split:
    """1,000 fitting rows of width 768: DistilBERT on HappyDB, India against the rest."""
    frame = table("happydb").groupby("india").sample(1400, random_state=0)

    def encode() -> np.ndarray:
        from sentence_transformers import SentenceTransformer

        encoder = SentenceTransformer("distilbert/distilbert-base-uncased")
        encoder.max_seq_length = 32
        return encoder.encode(frame.text.tolist(), batch_size=64)

    rows = np.random.default_rng(seed).permutation(len(frame))
    return split_of(frame, rows, ["india"], "social", 1000, 1100).with_vectors(
        cached("happydb-distilbert", encode)
    )
