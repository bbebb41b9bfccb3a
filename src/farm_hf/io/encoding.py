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

_PROMPT_NAMES = {"query": ("query",), "document": ("document", "passage", "corpus")}


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turns a failure to load the model `name` into one message."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, ImportError) as error:
        if "trust_remote_code" in str(error):
            raise InputError(
                f"The model {name} needs its own Python code, which is not run unless you ask. "
                "Read that code and, if you trust it, pass --trust-remote-code."
            ) from None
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

    A prompt of None is the model's own, and "" is no prompt. `truncated` counts the texts so far
    that were longer than `limit` tokens. `without` is a number of final modules to leave off.
    """

    def __init__(
        self,
        name: str,
        device: str | torch.device | None = None,
        query_prompt: str | None = None,
        document_prompt: str | None = None,
        trust_remote_code: bool = False,
        without: int = 0,
    ) -> None:
        self.name, self.truncated = name, 0
        model = _load(name, str(choose_device(device)), trust_remote_code)
        del model[len(model) - without :]
        self.sentence_transformer = model.float()
        self.tokenizer = model.tokenizer if callable(model.tokenizer) else None
        if self.tokenizer is not None and getattr(self.tokenizer, "pad_token", "") is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token
        self.limit = model.max_seq_length
        self.default_prompt = model.prompts.get(model.default_prompt_name) or ""
        # Kept in the model, so that its own encode_query and encode_document agree with ours.
        self.prompts = model.prompts
        for use, given in (("query", query_prompt), ("document", document_prompt)):
            own = next(filter(None, map(self.prompts.get, _PROMPT_NAMES[use])), self.default_prompt)
            self.prompts[use] = own if given is None else given
        kinds = [type(module).__name__ for module in model][1:]
        simple = kinds in (["Pooling"], ["Pooling", "Normalize"]) and not model.default_prompt_name
        self.pooling = str(model[1].pooling_mode) if simple else "sentence-transformers"

    def encode(self, texts: Sequence[str], progress: bool = False) -> np.ndarray:
        """The texts as documents: (n, d) float32, in their order."""
        self._count_cuts(texts, "document")
        return self.sentence_transformer.encode_document(list(texts), show_progress_bar=progress)

    def encode_queries(self, texts: Sequence[str], progress: bool = False) -> np.ndarray:
        self._count_cuts(texts, "query")
        return self.sentence_transformer.encode_query(list(texts), show_progress_bar=progress)

    def _count_cuts(self, texts: Sequence[str], use: str) -> None:
        if self.tokenizer is not None and len(texts):
            prompted = [self.prompts[use] + text for text in texts]
            self.truncated += count_longer(self.tokenizer, prompted, self.limit)


def _load(name: str, device: str, trust_remote_code: bool) -> Any:
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

    trust = {"trust_remote_code": trust_remote_code}
    with loading(name):
        if saved_json(name, "modules.json"):
            model = SentenceTransformer(name, device=device, **trust)
        else:
            parts = ("model_kwargs", "config_kwargs", "processor_kwargs")
            tokens = Transformer(name, **{part: dict(trust) for part in parts})
            layers = [tokens, Pooling(tokens.get_embedding_dimension(), "mean")]
            model = SentenceTransformer(modules=layers, device=device)
    own_code = getattr(getattr(model.transformers_model, "config", None), "auto_map", {})
    if "AutoModel" in own_code and not trust_remote_code:
        warn(
            f"{name} comes with its own code, and transformers' class was used in its place, "
            "which may give other vectors. If you trust the code, pass --trust-remote-code."
        )
    return model
