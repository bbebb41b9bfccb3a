"""A prompt with its answer words, and a tokenizer that puts that prompt around each text."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from tokenizers import Tokenizer, normalizers
from tokenizers.processors import TemplateProcessing
from transformers import PreTrainedTokenizerFast

from ..errors import InputError, quoted

SLOT = "{text}"
_CONFIG_KEY = "farm_question"
# Stands for the model's answer in a conversation that is written out.
_REPLY = "REPLY0OF0THE0MODEL"
# A prompt has to leave a text at least this many tokens.
_LEAST_ROOM = 8


@dataclass(frozen=True)
class Question:
    """A `prompt` that holds `{text}` once, and the `answers` among which a model chooses."""

    prompt: str
    answers: tuple[str, ...]

    @classmethod
    def read(cls, prompt: Any, answers: Any) -> Self:
        if not isinstance(prompt, str) or prompt.count(SLOT) != 1:
            raise InputError(
                f"The prompt is {prompt!r:.80}. Write {SLOT} in it once, where each text goes."
            )
        return cls(prompt, read_answers(answers))

    @classmethod
    def of(cls, config: Any) -> Self | None:
        """The question that a classifier was made from, if it was."""
        saved = getattr(config, _CONFIG_KEY, None)
        return cls(saved["prompt"], tuple(saved["answers"])) if saved else None

    def record_in(self, config: Any) -> None:
        setattr(config, _CONFIG_KEY, {"prompt": self.prompt, "answers": list(self.answers)})
        config.id2label = dict(enumerate(self.answers))
        config.label2id = {answer: j for j, answer in enumerate(self.answers)}
        config.problem_type = "single_label_classification"


class PromptedName(str):
    """The name of a chat model, which the loader opens as the classifier of its `question`."""

    question: Question

    def __new__(cls, name: str, question: Question) -> Self:
        prompted = super().__new__(cls, name)
        prompted.question = question
        return prompted

    def __reduce__(self) -> tuple[type, tuple[str]]:
        """A copy, such as one inside a tokenizer or a config, is the plain name."""
        return str, (str(self),)


def read_answers(answers: Any) -> tuple[str, ...]:
    """Validate a list of answers, or one string with commas between them."""
    given = answers.split(",") if isinstance(answers, str) else answers
    words = list(given) if isinstance(given, Iterable) else []
    found = tuple(word.strip() for word in words if isinstance(word, str) and word.strip())
    if len(set(found)) < max(2, len(words)):
        raise InputError(
            f"The answers are {answers!r:.80}. Give two or more different words, such as No,Yes."
        )
    return found


@dataclass(frozen=True)
class PromptTokens:
    """The ids that a model reads `before` and `after` a text, and each answer's first one.

    `adds_space` says that a space before the slot goes into the text's first token.
    """

    before: list[int]
    after: list[int]
    answers: list[int]
    adds_space: bool

    @classmethod
    def of(cls, tokenizer: Any, question: Question) -> Self:
        before, after = _written_out(tokenizer, question.prompt)
        opening = [] if tokenizer.chat_template else _opening_ids(tokenizer)
        closing, space = after.rstrip(" "), " " * after.endswith(" ")
        firsts = [_following(tokenizer, closing, space + word)[0] for word in question.answers]
        _require_distinct(tokenizer, question.answers, firsts)
        spaces_itself = _ids(tokenizer, "a") == _following(tokenizer, "a", " a")
        return cls(
            opening + _ids(tokenizer, before.removesuffix(" ")),
            _following(tokenizer, "0", closing),
            firsts,
            adds_space=before.endswith(" ") and not spaces_itself,
        )


def prompted_tokenizer(tokenizer: Any, tokens: PromptTokens, limit: int) -> Any:
    """A stock tokenizer whose special tokens are the prompt, so that only the text is ever cut."""
    if (used := len(tokens.before) + len(tokens.after)) + _LEAST_ROOM > limit:
        raise InputError(
            f"The prompt takes {used:,} of the model's {limit:,} tokens, which leaves a text no "
            "room. Shorten it."
        )
    backend = _with_markup_as_special(tokenizer)
    if tokens.adds_space:
        steps = [normalizers.Prepend(" "), *filter(None, [backend.normalizer])]
        backend.normalizer = normalizers.Sequence(steps)
    parts = {"<before>": tokens.before, "<after>": tokens.after}
    backend.post_processor = TemplateProcessing(
        single="<before> $A <after>",
        pair="<before> $A $B <after>",
        special_tokens=[
            {"id": name, "ids": ids, "tokens": tokenizer.convert_ids_to_tokens(ids)}
            for name, ids in parts.items()
        ],
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token=tokenizer.pad_token or tokenizer.eos_token,
        unk_token=tokenizer.unk_token,
        padding_side="right",
        model_max_length=limit,
        model_input_names=["input_ids", "attention_mask"],
        split_special_tokens=True,
    )


def _written_out(tokenizer: Any, prompt: str) -> tuple[str, str]:
    """All that the model reads before a text, and between that text and its answer."""
    if tokenizer.chat_template:
        turns = [{"role": "user", "content": prompt}, {"role": "assistant", "content": _REPLY}]
        whole = tokenizer.apply_chat_template(turns, tokenize=False, enable_thinking=False)
    else:
        whole = prompt + ("" if prompt[-1].isspace() else " ") + _REPLY
    before, _, after = whole.partition(_REPLY)[0].partition(SLOT)
    return before, after


def _ids(tokenizer: Any, text: str) -> list[int]:
    return tokenizer.encode(text, add_special_tokens=False, split_special_tokens=False)


def _opening_ids(tokenizer: Any) -> list[int]:
    """The token with which the tokenizer starts every text, if it has one."""
    return [first for first in tokenizer.encode("a")[:1] if first == tokenizer.bos_token_id]


def _following(tokenizer: Any, context: str, text: str) -> list[int]:
    """The ids of `text` after `context`. Some tokenizers add a space to a text on its own."""
    start, whole = _ids(tokenizer, context), _ids(tokenizer, context + text)
    return whole[len(start) :] if whole[: len(start)] == start else _ids(tokenizer, text)


def _require_distinct(tokenizer: Any, answers: tuple[str, ...], firsts: list[int]) -> None:
    for first in firsts:
        alike = [answer for answer, own in zip(answers, firsts, strict=True) if own == first]
        if first == tokenizer.unk_token_id:
            raise InputError(f"The model does not know {quoted(alike)}. Choose other answers.")
        if len(alike) > 1:
            raise InputError(
                f"The answers {quoted(alike)} start with the same token, "
                f"{tokenizer.decode([first])!r}, and only that token is read. Choose words that "
                "start differently, such as No,Yes or A,B,C."
            )


def _with_markup_as_special(tokenizer: Any) -> Tokenizer:
    """A copy of the backend in which the chat template's markup is special, and so can be split."""
    saved, template = json.loads(tokenizer.backend_tokenizer.to_str()), tokenizer.chat_template
    for token in saved["added_tokens"]:
        token["special"] |= bool(token["content"].strip()) and token["content"] in str(template)
    return Tokenizer.from_str(json.dumps(saved | {"truncation": None, "padding": None}))
