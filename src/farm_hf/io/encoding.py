"""Turns text into vectors with a Hub encoder."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers.utils import cached_file

from ..devices import choose_device
from ..errors import InputError, warn


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turns a failure to load the model `name` into one message."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(
            f"Could not load the model {name}: {reason} Give a name on the Hub or a saved folder."
        ) from None


def saved_json(name: str, file: str) -> Any:
    """A model's JSON file, or None if it has none."""
    with loading(name):
        path = cached_file(name, file, _raise_exceptions_for_missing_entries=False)
        return path and json.loads(Path(path).read_bytes())


def token_limit(tokenizer: Any, config: Any) -> int:
    # RoBERTa's first two positions are reserved; its tokenizer says so if it names a limit.
    positions = getattr(config, "max_position_embeddings", 512)
    return tokenizer.model_max_length if tokenizer.model_max_length <= positions else positions - 2


def count_longer(tokenizer: Any, texts: Sequence[str], limit: int) -> int:
    tokens = tokenizer(list(texts), truncation=True, max_length=limit + 1)["input_ids"]
    return sum(len(ids) > limit for ids in tokens)


def warn_of_cuts(count: int, limit: int) -> None:
    if count:
        warn(f"{count:,} texts are longer than the encoder's {limit} tokens, and were cut.")


class Encoder:
    """A sentence-transformers model gives its own vectors, and any other the mean of its tokens.

    `truncated` counts the texts so far that were longer than `limit` tokens. `without` is a number
    of final modules to leave off.
    """

    def __init__(
        self, name: str, device: str | torch.device | None = None, without: int = 0
    ) -> None:
        from sentence_transformers import SentenceTransformer
        from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

        self.name, self.truncated, device = name, 0, str(choose_device(device))
        with loading(name):
            if saved_json(name, "modules.json"):
                model = SentenceTransformer(name, device=device)
                del model[len(model) - without :]
            else:
                tokens = Transformer(name)
                layers = [tokens, Pooling(tokens.get_embedding_dimension(), "mean")]
                model = SentenceTransformer(modules=layers, device=device)
        self.sentence_transformer = model.float()
        self.tokenizer = model.tokenizer if callable(model.tokenizer) else None
        if self.tokenizer is not None and getattr(self.tokenizer, "pad_token", "") is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token
        self.limit = model.max_seq_length
        kinds = [type(module).__name__ for module in model][1:]
        simple = kinds in (["Pooling"], ["Pooling", "Normalize"]) and not model.default_prompt_name
        self.pooling = str(model[1].pooling_mode) if simple else "sentence-transformers"

    def encode(self, texts: Sequence[str], progress: bool = False) -> np.ndarray:
        """(n, d) float32, in the texts' order."""
        if self.tokenizer is not None:
            self.truncated += count_longer(self.tokenizer, texts, self.limit)
        return self.sentence_transformer.encode(list(texts), show_progress_bar=progress)
