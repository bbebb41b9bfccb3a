"""Texts, pairs of texts, images, audio and vectors as the tensors that a model takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from transformers import AutoFeatureExtractor, AutoProcessor, AutoTokenizer
from transformers.image_utils import load_image

from ..errors import InputError, warn

# Stands for the limit of a model that has none. Tokenizers' own number for that overflows.
NO_LIMIT = 2**20
TRIAL_TEXTS = [
    "The committee will meet again on the first Monday of June.",
    "I made soup.",
    "Why do leaves change colour in autumn?",
    "Her second novel, set in a fishing village, sold far better than the first.",
]


class Texts:
    """Strings or, as a reranker takes them, (query, document) pairs."""

    loader = AutoTokenizer

    def __init__(self, tokenizer: Any, config: Any) -> None:
        self._tokenizer = tokenizer
        self.limit = token_limit(tokenizer, config)

    def sizes(self, texts: Sequence[Any]) -> list[int]:
        return token_counts(self._tokenizer, texts, self.limit)

    def tensors(self, texts: list[Any]) -> Any:
        pads = len(texts) > 1
        return self._tokenizer(
            texts, padding=pads, truncation=True, max_length=self.limit, return_tensors="pt"
        )


class Images:
    """PIL images, arrays of pixels, or the names of files."""

    loader = AutoProcessor
    limit = None
    # About the patches of a ViT, which stand for its tokens in the size of a batch.
    _SIZE = 200

    def __init__(self, processor: Any, config: Any) -> None:
        self._processor = processor

    def sizes(self, images: Sequence[Any]) -> list[int]:
        return [self._SIZE] * len(images)

    def tensors(self, images: list[Any]) -> Any:
        opened = [load_image(image) if isinstance(image, str) else image for image in images]
        return self._processor(images=opened, return_tensors="pt")


class Audio:
    """Arrays of samples at the model's rate, or dicts of `array` and `sampling_rate`."""

    loader = AutoFeatureExtractor
    limit = None
    # Not every audio model can mask padding, so each recording fills a batch by itself.
    _SIZE = 2**20

    def __init__(self, extractor: Any, config: Any) -> None:
        self._extractor = extractor

    def sizes(self, recordings: Sequence[Any]) -> list[int]:
        return [self._SIZE] * len(recordings)

    def tensors(self, recordings: list[Any]) -> Any:
        rate = self._extractor.sampling_rate
        samples = [self._samples(recording, rate) for recording in recordings]
        return self._extractor(samples, sampling_rate=rate, return_tensors="pt")

    def _samples(self, recording: Any, rate: int) -> np.ndarray:
        if not isinstance(recording, Mapping):
            return np.asarray(recording)
        if recording["sampling_rate"] != rate:
            raise InputError(
                f"A recording has {recording['sampling_rate']:,} samples a second, and the model "
                f"takes {rate:,}. Resample it."
            )
        return np.asarray(recording["array"])


class VectorRows:
    """Rows of numbers, which need nothing to prepare them."""

    loader = None
    limit = None

    def __init__(self, processor: None, config: Any) -> None:
        self._width = config.shapes["label_weight"][0]

    def sizes(self, rows: Sequence[Any]) -> list[int]:
        if len(rows) and len(rows[0]) != self._width:
            raise InputError(
                f"The vectors are {len(rows[0])} wide, but the model was fitted on width "
                f"{self._width}. Choose the same columns with --vector."
            )
        return [1] * len(rows)

    def tensors(self, rows: list[Any]) -> Any:
        return {"vectors": torch.from_numpy(np.array(rows, dtype=np.float32))}


# By the name of a model's main input.
INPUTS: dict[str, Any] = {
    "input_ids": Texts,
    "pixel_values": Images,
    "input_values": Audio,
    "input_features": Audio,
    "vectors": VectorRows,
}


def token_limit(tokenizer: Any, config: Any) -> int:
    """The most tokens that a model takes of one input."""
    positions = getattr(config, "max_position_embeddings", 512)
    if positions is None or positions < 0:
        return min(tokenizer.model_max_length, NO_LIMIT)
    # RoBERTa's first two positions are reserved; its tokenizer says so if it names a limit.
    return tokenizer.model_max_length if tokenizer.model_max_length <= positions else positions - 2


def token_counts(tokenizer: Any, texts: Sequence[Any], limit: int | None) -> list[int]:
    """Each text's tokens, counted up to one over `limit`."""
    if not len(texts):
        return []
    most = {} if limit is None else {"truncation": True, "max_length": limit + 1}
    return [len(ids) for ids in tokenizer(list(texts), **most)["input_ids"]]


def warn_of_cuts(count: int, limit: int | None) -> None:
    if count:
        warn(f"{count:,} texts are longer than the encoder's {limit} tokens, and were cut.")
