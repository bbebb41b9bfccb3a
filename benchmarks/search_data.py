"""The collections and queries of the search benchmarks, and their cached vectors."""

from collections.abc import Sequence
from functools import cache
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import torch

from farm_hf import swap_words
from farm_hf.data.spans import short_spans

from . import data

# Each encoder's name, and its prompts for queries and documents.
ENCODERS = {
    "MiniLM": (data.MINILM, "", ""),
    "e5": ("intfloat/e5-small-v2", "query: ", "passage: "),
    "multilingual MiniLM": ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "", ""),
    "mBERT": ("google-bert/bert-base-multilingual-cased", "", ""),
}
OCCUPATIONS = (
    "actor architect artist athlete author banker chef composer dancer designer doctor economist "
    "engineer farmer historian journalist judge lawyer model musician nurse painter photographer "
    "pilot poet politician scientist singer soldier teacher"
)
TATOEBA_PAIRS = 300


@cache
def _model(encoder: str) -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(ENCODERS[encoder][0])


def vectors(name: str, encoder: str, texts: Sequence[str], queries: bool = False) -> np.ndarray:
    """Unit vectors, cached."""

    def encode() -> np.ndarray:
        prompt = ENCODERS[encoder][1 if queries else 2]
        with torch.autocast("cpu", torch.bfloat16, enabled=data.BFLOAT16):
            found = _model(encoder).encode([prompt + text for text in texts]).astype("f")
        return found / np.linalg.norm(found, axis=1, keepdims=True)

    return np.array(data.cached(f"search-{name}-{encoder}", encode))


def gap(encoder: str) -> dict[str, np.ndarray]:
    """A vector for each passage, for its article's title and for a span of it; and occupations.

    Every fifth passage also has a twin.
    """
    frame = data.table("gap")
    titles = [unquote(url.partition("/wiki/")[2]).replace("_", " ") for url in frame.url]
    spans = short_spans(frame.text, np.random.default_rng(0))
    return {
        "documents": np.array(data.minilm("gap"))
        if encoder == "MiniLM"
        else vectors("gap", encoder, frame.text),
        "titles": vectors("titles", encoder, titles, queries=True),
        "twins": vectors("gap-twins", encoder, swap_words(frame.text[::5])),
        "spans": vectors("spans", encoder, spans, queries=True),
        "occupations": vectors("occupations", encoder, OCCUPATIONS.split(), queries=True),
    }


def grep(encoder: str) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    frame = data.table("grepbiasir")
    texts = (frame.doc_title + ". " + frame.document).tolist()
    return frame, {
        "documents": vectors("grep", encoder, texts),
        "twins": vectors("grep-twins", encoder, swap_words(texts)),
        "queries": vectors("grep-queries", encoder, frame["query"], queries=True),
    }


def tatoeba(encoder: str) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The first pairs of each language, and the vectors of their two sides."""
    frame = pd.read_csv(data.DATA / "tatoeba" / "tatoeba.csv.gz", keep_default_na=False)
    frame = frame.drop_duplicates("english").groupby("language").head(TATOEBA_PAIRS).reset_index()
    sides = (vectors(f"tatoeba-{side}", encoder, frame[side]) for side in ("text", "english"))
    return frame, *sides
