"""A Hub encoder as a runner."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from .folders import require_kind
from .inputs import NO_LIMIT, TRIAL_TEXTS, token_counts
from .loading import load_sentence_model
from .runner import Outputs, Runner

_PROMPT_NAMES = {"query": ("query",), "document": ("document", "passage", "corpus")}
# Half precision may move a vector by this share of its distance from other texts' vectors.
_MOST_ROUNDING = 0.03


class Encoder(Runner):
    """A runner of a sentence-transformers model's own vectors, or of any other's mean of tokens.

    `model` is a name to load, or a `SentenceTransformer`, which is left as it is. A prompt of None
    is the model's own, and "" is no prompt. `without` is a number of final modules to leave off.
    `half` is dropped for a model whose vectors it would visibly move.
    """

    def __init__(
        self,
        model: Any,
        device: str | torch.device | None = None,
        query_prompt: str | None = None,
        document_prompt: str | None = None,
        trust_remote_code: bool = False,
        without: int = 0,
        half: bool = False,
        progress: bool = True,
    ) -> None:
        self.name = model if isinstance(model, str) else None
        if self.name is not None:
            require_kind(self.name, "encoder", "eraser")
            model = load_sentence_model(self.name, device, trust_remote_code, without).float()
        limit = model.max_seq_length and min(model.max_seq_length, NO_LIMIT)
        super().__init__(model, limit, half=half, progress=progress)
        self.tokenizer = model.tokenizer if callable(model.tokenizer) else None
        self.default_prompt = model.prompts.get(model.default_prompt_name) or ""
        # A model that we loaded shares them, so that it is saved with the prompts that were used.
        self.prompts = dict(model.prompts) if self.name is None else model.prompts
        for use, given in (("query", query_prompt), ("document", document_prompt)):
            own = next(filter(None, map(self.prompts.get, _PROMPT_NAMES[use])), self.default_prompt)
            self.prompts[use] = own if given is None else given
        self.half = self.half and self._bears_half_precision()

    @property
    def pooling(self) -> str:
        kinds = [type(module).__name__ for module in self.model][1:]
        is_simple = kinds in (["Pooling"], ["Pooling", "Normalize"])
        if is_simple and not self.model.default_prompt_name:
            return str(self.model[1].pooling_mode)
        return "sentence-transformers"

    def __call__(self, inputs: Iterable[str], use: str = "document") -> Outputs:
        """Encode texts for a `use`, "document" or "query". Equal texts are encoded once."""
        texts = list(inputs)
        places = {text: i for i, text in enumerate(dict.fromkeys(texts))}
        sizes = self.sizes([self.prompts[use] + text for text in places])
        outputs = self.run(list(places), sizes, partial(self.forward, use=use))
        rows = [places[text] for text in texts]
        cut = self.count_cut([sizes[row] for row in rows])
        return replace(outputs, vectors=outputs.vectors[rows], cut=cut)

    def sizes(self, inputs: Sequence[str]) -> list[int]:
        if self.tokenizer is None:  # a table of word vectors, which takes any length
            return [1] * len(inputs)
        return token_counts(self.tokenizer, inputs, self.limit)

    def forward(self, inputs: list[str], use: str = "document") -> Outputs:
        encode = self.model.encode_query if use == "query" else self.model.encode_document
        vectors = encode(
            inputs,
            prompt=self.prompts[use],
            batch_size=len(inputs),
            show_progress_bar=False,
            convert_to_tensor=True,
        )
        return Outputs(vectors.float().cpu().numpy())

    def _bears_half_precision(self) -> bool:
        exact = self.forward(TRIAL_TEXTS).vectors
        with self.running():
            rounded = self.forward(TRIAL_TEXTS).vectors
        spread = np.linalg.norm(exact - exact.mean(0))
        return bool(np.linalg.norm(rounded - exact) <= _MOST_ROUNDING * spread)
