"""`answer_classifier`: a chat model with a prompt, as a stock sequence classifier."""

import copy
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import nn
from transformers import (
    MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    PreTrainedModel,
)

from ..errors import InputError
from .inputs import TRIAL_TEXTS, token_limit
from .questions import PromptTokens, Question, prompted_tokenizer
from .runner import Runner
from .sites import Site, bare

# The logits of the whole vocabulary are computed for this many rows at a time.
_BLOCK_ROWS = 256


def answer_classifier(
    language_model: Any, tokenizer: Any, prompt: str, answers: Sequence[str]
) -> tuple[PreTrainedModel, Any]:
    """Turn a causal language model and a prompt into a stock sequence classifier.

    The classifier's logits are the language model's for the first token of each answer. Its
    tokenizer takes raw texts, and puts the chat template and the prompt around each. A long text
    is cut, but never the prompt, and chat markup in a text stays text. The weights are copied,
    so `language_model` does not change when the classifier is trained.

    Args:
        prompt: The user's message, with `{text}` where each text goes.
        answers: The words to choose among, which become the names of the classes.

    Returns:
        The classifier and its tokenizer.

    Example:
        >>> from transformers import AutoModelForCausalLM, AutoTokenizer, pipeline
        >>> chat = AutoModelForCausalLM.from_pretrained(CHAT_MODEL)
        >>> model, tokenizer = farm_hf.answer_classifier(
        ...     chat, AutoTokenizer.from_pretrained(CHAT_MODEL), "Praise? {text}", ["No", "Yes"]
        ... )
        >>> classify = pipeline("text-classification", model, tokenizer=tokenizer)
        >>> (answer,) = classify("The film was good.")
        >>> answer["label"] in ("No", "Yes")
        True
    """
    question = Question.read(prompt, answers)
    _require_causal(language_model)
    decoder = copy.deepcopy(language_model.base_model)
    return classifier_of(language_model, decoder, tokenizer, question)


def classifier_of(
    language_model: Any, decoder: Any, tokenizer: Any, question: Question
) -> tuple[PreTrainedModel, Any]:
    """The classifier on `decoder`, which is the language model's own or a copy of it."""
    _require_causal(language_model)
    tokens = PromptTokens.of(tokenizer, question)
    prompted = prompted_tokenizer(tokenizer, tokens, token_limit(tokenizer, decoder.config))
    config = copy.deepcopy(decoder.config)
    question.record_in(config)
    config.pad_token_id, config.use_cache = prompted.pad_token_id, False
    _require_lasting(prompted, config)
    with torch.device("meta"):
        model = AutoModelForSequenceClassification.from_config(config)
    decoder.config = model.config
    setattr(model, model.base_model_prefix, decoder)

    head = VocabularyHead(language_model.get_output_embeddings(), tokens.answers)
    Site.classifier(model).module(model).weight = nn.Parameter(head.answer_rows.detach())
    model.farm_vocabulary_head = head
    _require_same_logits(language_model, model.eval(), prompted, tokens.answers)
    return model, prompted


@dataclass(frozen=True)
class VocabularyHead:
    """A language model's last `layer`, and its `answers` among the tokens. It is never saved."""

    layer: Any
    answers: list[int]

    @classmethod
    def of(cls, model: Any) -> Self | None:
        """The head that a classifier came from, for as long as its own last layer is part of it."""
        head = getattr(bare(model), "farm_vocabulary_head", None)
        return head if head and head.fits(model) else None

    def fits(self, classifier: Any) -> bool:
        own = Site.classifier(classifier).module(classifier).weight
        return torch.equal(own, self.answer_rows.to(own))

    @property
    def answer_rows(self) -> torch.Tensor:
        return self.layer.weight[self.answers]

    @torch.no_grad()
    def other_words(self, vectors: np.ndarray) -> np.ndarray:
        """For what the last layer read, the probability of all tokens but the answers."""
        blocks = torch.tensor(vectors).split(_BLOCK_ROWS)
        chances = (self.layer(each.to(self.layer.weight)).float().softmax(-1) for each in blocks)
        return torch.cat([1 - each[:, self.answers].sum(1) for each in chances]).cpu().numpy()

    def __deepcopy__(self, memo: dict) -> Self:
        return self


def other_words(model: Any, vectors: np.ndarray) -> np.ndarray | None:
    """Each row's probability of other words than the answers, if `model` is a prompted one."""
    head = VocabularyHead.of(model)
    return head.other_words(vectors) if head else None


def _require_causal(model: Any) -> None:
    is_stock = isinstance(model, PreTrainedModel) and not getattr(model, "peft_config", None)
    if not (is_stock and model.can_generate()) or model.config.is_encoder_decoder:
        raise InputError(
            f"The model is a {type(model).__name__}. Pass a causal language model without an "
            "adapter, as AutoModelForCausalLM loads it. If it has one, merge that first."
        )
    if type(model.base_model.config) not in MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING:
        raise InputError(
            f"transformers has no sequence classifier for a {type(model).__name__}. To audit its "
            "terms, call it in a function of your own."
        )


def _require_lasting(prompted: Any, config: Any) -> None:
    """For some families, such as Qwen 2, transformers builds a saved tokenizer anew in part."""
    with tempfile.TemporaryDirectory() as folder:
        prompted.save_pretrained(folder)
        loaded = AutoTokenizer.from_pretrained(folder, config=config)
    texts = [*TRIAL_TEXTS, prompted.decode(prompted("").input_ids)]
    if loaded(texts).input_ids != prompted(texts).input_ids:
        raise InputError(
            f"Once it is saved, a tokenizer of the family {config.model_type} would split texts "
            "otherwise in this prompt. Put {text} at the start of a line, with no space before it."
        )


def _require_same_logits(language_model: Any, model: Any, prompted: Any, ids: list[int]) -> None:
    """Refuse a model that adds a bias to its logits, or scales or caps them."""
    runner = Runner(language_model)
    batch = runner.on_device(prompted(TRIAL_TEXTS[1], truncation=True, return_tensors="pt"))
    with runner.running():
        wanted = language_model(**batch).logits[0, -1, ids].float()
        found = model(**batch).logits[0].float().to(wanted.device)
    rounding = max(1e-4, 2 * torch.finfo(language_model.dtype).eps)
    if not (found - wanted).abs().max() <= rounding * (1 + wanted.abs().max()):
        raise InputError(
            f"A stock {type(model).__name__} does not give the logits of this language model, "
            "which may add a bias to them, or scale or cap them. To audit its terms, call it in a "
            "function of your own."
        )
