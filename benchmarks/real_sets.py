"""The paper's own data sets with the paper's settings, from paths that the user gives.

Their layouts are in `benchmarks/README.md`. They are tested on small files of those layouts.
"""

from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from transformers import AutoModel, AutoTokenizer

from farm_hf.io.reading import Source

from . import data
from .data import Split
from .measures import Corpus, Tuning
from .recipes import (
    TUNINGS,
    Run,
    new_classifier,
    partitions,
    skewed_task,
    with_paper_probe,
    word_figures,
)

BERT = "google-bert/bert-base-uncased"
PAPER_TRAINING = {"per_device_train_batch_size": 256, "learning_rate": 2e-5, "num_train_epochs": 3}


def glove(run: Run, path: Path, encoder: str = BERT) -> None:
    batches = islice(Source(str(path)).batches(), 74)
    table = pd.concat(batch.frame() for batch in batches)[:150_000]
    vocabulary = {word: i for i, word in enumerate(table.word)}, np.stack(table.vector.tolist())
    for seed in run.seeds:
        split = data.gender_task(*vocabulary, seed, each=min(7500, len(table) // 4))
        run.erase("glove_300", split, seed, run.erasers(seed), partial(word_figures, vocabulary))


def dial(run: Run, path: Path, encoder: str = BERT) -> None:
    """DeepMoji vectors at each skew and, if the tweets are there too, fine-tuning."""
    names = ("neg_neg", "pos_pos", "neg_pos", "pos_neg")
    cells = {name: np.load(path / f"{name}.npy").astype("f") for name in names}
    frame = pd.DataFrame(
        [name.split("_") for name, cell in cells.items() for _ in cell],
        columns=["sentiment", "race"],
    )
    vectors = np.concatenate(list(cells.values()))
    for seed in run.seeds:
        for share in (0.5, 0.6, 0.7, 0.8):
            split = data.skewed(
                frame, seed, share, ["race"], "sentiment", first=len(frame) * 4 // 5
            )
            run.erase(
                "dial",
                split.with_vectors(vectors),
                seed,
                run.erasers(seed, depth=7),
                skewed_task,
                skew=share,
            )
    if (path / "train.csv").exists():
        for label in ("sentiment", "mention"):
            _tune(run, "dial_constrained", path, encoder, label, ["race"], _tunings())


def bios(run: Run, path: Path, encoder: str = BERT) -> None:
    frame, n_fit = _read(path)
    vectors = _first_tokens(encoder, frame.text.tolist())
    for seed in run.seeds:
        split = _split(frame, n_fit, seed, ["gender"], "profession").with_vectors(vectors)
        run.erase("bios", split, seed, run.erasers(seed), with_paper_probe)
    _tune(run, "bios_constrained", path, encoder, "profession", ["gender"], _tunings())


def pan16(run: Run, path: Path, encoder: str = BERT) -> None:
    for protected in ("gender", "age"):
        _tune(run, "pan16", path, encoder, "mention", [protected], _tunings())
    _tune(run, "pan16", path, encoder, "mention", ["age", "gender"], partitions())


REAL_SETS = {"glove": glove, "dial": dial, "bios": bios, "pan16": pan16}


def _tunings() -> dict[str, Tuning]:
    return TUNINGS | {"adversarial": Tuning("paper", adversary=1)}


def _read(path: Path) -> tuple[pd.DataFrame, int]:
    train, test = (
        Source(str(path / f"{name}.csv"), ["text"]).table() for name in ("train", "test")
    )
    return pd.concat([train, test], ignore_index=True), len(train)


def _split(frame: pd.DataFrame, n_fit: int, seed: int, protected: list[str], label: str) -> Split:
    rng, n_test = np.random.default_rng(seed), len(frame) - n_fit
    rows = np.r_[rng.permutation(n_fit), n_fit + rng.permutation(n_test)]
    return data.split_of(frame, rows, protected, label, n_fit, n_test * 2 // 3)


@torch.no_grad()
def _first_tokens(encoder: str, texts: list[str]) -> np.ndarray:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model, tokenizer = (
        AutoModel.from_pretrained(encoder).to(device),
        AutoTokenizer.from_pretrained(encoder),
    )
    batches = (
        tokenizer(texts[i : i + 64], padding=True, truncation=True, return_tensors="pt")
        for i in range(0, len(texts), 64)
    )
    return np.concatenate([model(**batch.to(device))[0][:, 0].cpu().numpy() for batch in batches])


def _tune(
    run: Run,
    experiment: str,
    path: Path,
    encoder: str,
    label: str,
    protected: list[str],
    tunings: dict,
) -> None:
    frame, n_fit = _read(path)
    tokenizer = AutoTokenizer.from_pretrained(encoder)
    tokens = tokenizer(
        frame.text.tolist(), truncation=True, max_length=min(32, tokenizer.model_max_length)
    )["input_ids"]
    new_model = partial(new_classifier, encoder, frame[label].nunique())
    for seed in run.seeds:
        split = _split(frame, n_fit, seed, protected, label)
        corpus = Corpus(
            split,
            [{"input_ids": tokens[row]} for row in split.rows],
            new_model,
            PAPER_TRAINING,
            tokenizer,
        )
        run.tune(
            experiment,
            corpus,
            seed,
            tunings,
            probe=True,
            label=label,
            attribute=" and ".join(protected),
        )
