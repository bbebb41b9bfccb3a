"""Classifiers, embedding models and rerankers behind one interface: texts in, answers out."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.functional import normalize
from transformers import PreTrainedModel

from ..errors import InputError, quoted
from ..running.classifier import Classifier
from ..running.encoder import Encoder
from ..running.inputs import Texts, token_counts
from ..running.runner import Outputs, Runner
from ..running.sites import bare
from .scales import ClassScale

Strings = Sequence[str]
_KINDS = ("classifier", "encoder", "reranker")
_POOLINGS = ("mean", "cls", "max", "lasttoken")


class Answering(ABC):
    """Whatever answers texts. One that `ranks` scores each text for a query."""

    kind: str

    @property
    def ranks(self) -> bool:
        return self.kind != "classifier"

    @property
    @abstractmethod
    def scale(self) -> ClassScale:
        """How a classifier's outputs are read."""

    @abstractmethod
    def answers(self, texts: Strings, queries: Strings) -> np.ndarray:
        """The logits or scores, (texts, outputs)."""

    def second_answers(self, texts: Strings) -> np.ndarray | None:
        """The answers when it is asked again, or None if they are sure to be the same."""
        return None


class TextModel(Answering):
    """A model whose weights are at hand.

    `model` is the transformers model, on which an adapter goes. `runner.model` is the whole.
    """

    model: Any
    tokenizer: Any
    runner: Any

    @property
    def scale(self) -> ClassScale:
        return ClassScale.of(self.model.config)

    def answers(self, texts: Strings, queries: Strings) -> np.ndarray:
        if not np.isfinite(outputs := self.outputs(texts, queries)).all():
            raise InputError("The model gave NaN or infinity. Load it in float32.")
        return outputs

    @abstractmethod
    def outputs(self, texts: Strings, queries: Strings) -> np.ndarray:
        """The answers, before they are checked."""

    @abstractmethod
    def states(self, texts: Strings, queries: Strings) -> Tensor:
        """The vectors that the answers follow from, for one batch and with their gradients."""

    @abstractmethod
    def like(self, model: Any) -> "TextModel":
        """The same whole around another transformers model."""

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)


class ClassifyingModel(TextModel):
    """A transformers classifier of texts or, as a reranker, of a query and a text."""

    def __init__(self, model: Any, tokenizer: Any, kind: str) -> None:
        self.model, self.tokenizer, self.kind = model, tokenizer, kind
        self.runner = Classifier(model, tokenizer)

    def outputs(self, texts: Strings, queries: Strings) -> np.ndarray:
        return self.runner(self._inputs(texts, queries)).logits

    def states(self, texts: Strings, queries: Strings) -> Tensor:
        return self.runner.differentiable(self._inputs(texts, queries))[0]

    def like(self, model: Any) -> TextModel:
        return ClassifyingModel(model, self.tokenizer, self.kind)

    def _inputs(self, texts: Strings, queries: Strings) -> list[Any]:
        return list(zip(queries, texts, strict=True) if self.ranks else texts)


class _PooledRunner(Runner):
    """A bare transformers model, pooled into vectors of length 1."""

    def __init__(self, model: Any, tokenizer: Any, pooling: str) -> None:
        from sentence_transformers.sentence_transformer.modules import Pooling

        self._inputs = Texts(tokenizer, model.config)
        self._pooling = Pooling(model.config.hidden_size, pooling)
        super().__init__(model, self._inputs.limit)

    def sizes(self, inputs: Sequence[Any]) -> list[int]:
        return self._inputs.sizes(inputs)

    def pooled(self, texts: list[str]) -> Tensor:
        batch = self.on_device(self._inputs.tensors(texts))
        tokens = {"token_embeddings": self.model(**batch).last_hidden_state}
        return normalize(self._pooling(batch | tokens)["sentence_embedding"].float(), dim=1)

    def forward(self, inputs: list[Any]) -> Outputs:
        return Outputs(self.pooled(inputs).cpu().numpy())


class PooledModel(TextModel):
    """A bare transformers model as an embedding model, with cosine similarity."""

    kind = "encoder"

    def __init__(self, model: Any, tokenizer: Any, pooling: str) -> None:
        if pooling not in _POOLINGS:
            raise InputError(f"pooling is {pooling!r}; pass one of {quoted(_POOLINGS)}.")
        self.model, self.tokenizer, self._pooling = model, tokenizer, pooling
        self.runner = _PooledRunner(model, tokenizer, pooling)

    def outputs(self, texts: Strings, queries: Strings) -> np.ndarray:
        distinct, places = np.unique(np.array([*texts, *queries], object), return_inverse=True)
        of_texts, of_queries = np.split(self.runner(distinct).vectors[places], 2)
        return (of_texts * of_queries).sum(1, keepdims=True)

    def states(self, texts: Strings, queries: Strings) -> Tensor:
        return self.runner.pooled(list(texts))

    def like(self, model: Any) -> TextModel:
        return PooledModel(model, self.tokenizer, self._pooling)


class _PairRunner(Runner):
    """A `CrossEncoder` with its prompt and its layers. The scores are those before activation."""

    def sizes(self, inputs: Sequence[Any]) -> list[int]:
        return token_counts(self.model.tokenizer, inputs, self.limit)

    def scores(self, pairs: list[Any]) -> Tensor:
        prompt = self.model.prompts.get(self.model.default_prompt_name)
        features = self.on_device(self.model.preprocess(pairs, prompt=prompt))
        return self.model(features)["scores"].float().reshape(len(pairs), -1)

    def forward(self, inputs: list[Any]) -> Outputs:
        return Outputs(self.scores(inputs).cpu().numpy())


class _ModularModel(TextModel):
    """A model of sentence-transformers, whose first module is the transformers model."""

    def __init__(self, whole: Any) -> None:
        if not hasattr(whole[0], "auto_model"):
            raise InputError(
                f"The model starts with a {type(whole[0]).__name__}. Terms can be tried only on "
                "one that starts with a single transformer."
            )
        self.whole, self.model, self.tokenizer = whole, whole.transformers_model, whole.tokenizer

    def like(self, model: Any) -> TextModel:
        replaced = {id(self.model): bare(model), id(self.tokenizer): self.tokenizer}
        return type(self)(copy.deepcopy(self.whole, replaced).eval())

    def save(self, folder: Path) -> None:
        self.whole.save(str(folder), create_model_card=False)


class SentenceModel(_ModularModel):
    """A `SentenceTransformer` with its own prompts, pooling, later layers and similarity."""

    kind = "encoder"

    def __init__(self, whole: Any) -> None:
        super().__init__(whole)
        self.runner = Encoder(whole)

    def outputs(self, texts: Strings, queries: Strings) -> np.ndarray:
        vectors = self.runner(queries, "query").vectors, self.runner(texts).vectors
        return self.whole.similarity_pairwise(*vectors).numpy()[:, None]

    def states(self, texts: Strings, queries: Strings) -> Tensor:
        prompt = self.runner.prompts["document"]
        features = self.whole.preprocess(list(texts), prompt=prompt, task="document")
        vectors = self.whole(self.runner.on_device(features))["sentence_embedding"]
        vectors = vectors[:, : self.whole.truncate_dim].float()
        return normalize(vectors, dim=1) if self.whole.similarity_fn_name == "cosine" else vectors


class CrossEncoderModel(_ModularModel):
    """A `CrossEncoder`. Its last layer may be of any kind, so its score is also its state."""

    kind = "reranker"

    def __init__(self, whole: Any) -> None:
        super().__init__(whole)
        if whole.num_labels != 1:
            raise InputError(
                f"The cross-encoder gives {whole.num_labels} scores for a pair of texts, and so "
                "no ranking. Pass one with a single score."
            )
        self.runner = _PairRunner(whole, whole.max_seq_length)

    def outputs(self, texts: Strings, queries: Strings) -> np.ndarray:
        return self.runner(zip(queries, texts, strict=True)).vectors

    def states(self, texts: Strings, queries: Strings) -> Tensor:
        return self.runner.scores(list(zip(queries, texts, strict=True)))


def text_model(model: Any, tokenizer: Any, kind: str | None, pooling: str = "mean") -> TextModel:
    """Wrap a model in memory. By default a classifier with one output is a reranker."""
    if kind not in (None, *_KINDS):
        raise InputError(f"kind is {kind!r}; pass one of {quoted(_KINDS)}.")
    if hasattr(model, "model_head"):
        raise InputError("The model is a SetFit classifier, whose last layer cannot be run here.")
    if hasattr(model, "transformers_model"):
        found = SentenceModel(model) if hasattr(model, "encode") else CrossEncoderModel(model)
        if kind not in (None, found.kind):
            raise InputError(f"The kind is given as {kind}, but the model's is {found.kind}.")
        return found
    inner = bare(model)
    if not isinstance(inner, PreTrainedModel) or inner.main_input_name != "input_ids":
        raise InputError(
            f"The model is a {type(inner).__name__}. Pass a transformers model of text, or a "
            "SentenceTransformer. A function can only be audited, with None for the tokenizer."
        )
    if not callable(tokenizer):
        raise InputError(f"tokenizer is {tokenizer!r:.60}. Pass the model's own tokenizer.")
    kind = kind or _usual_kind(inner)
    if kind == "encoder":
        return PooledModel(model, tokenizer, pooling)
    if kind == "classifier" and inner.config.problem_type == "regression":
        raise InputError(
            "The model gives a quantity, and has no decision to flip. Pass its scores to audit, "
            "with regression."
        )
    return ClassifyingModel(model, tokenizer, kind)


def _usual_kind(model: PreTrainedModel) -> str:
    if model.base_model is model:
        return "encoder"
    if model.can_generate() or "TokenClassification" in type(model).__name__:
        raise InputError(
            f"{type(model).__name__} gives no one answer for a text. Pass a classifier, an "
            "embedding model or a reranker. answer_classifier makes a chat model a classifier."
        )
    has_one_score = model.config.num_labels == 1
    is_label = model.config.problem_type == "multi_label_classification"
    return "reranker" if has_one_score and not is_label else "classifier"
