"""Conversations, as lists of messages with a role and a content, written out for a chat model."""

import ast
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ..data.arguments import read_texts
from ..errors import InputError

_WRITTEN_LIST = re.compile(r"\s*\[\s*\{")


def read_chats(texts: Iterable[Any], name: str, tokenizer: Any) -> list[str]:
    """The argument `name`, which may hold texts or conversations, as a list of strings."""
    return read_texts(texts, name, lambda cell: with_template(cell, tokenizer))


def with_template(cell: Any, tokenizer: Any) -> Any:
    """A conversation as the model's chat template writes it. Any other cell stays as it is."""
    if (messages := _messages(cell)) is None:
        return cell
    if not getattr(tokenizer, "chat_template", None):
        raise InputError(
            "The texts are lists of messages, and the model has no chat template. Choose a chat "
            "model, or pass plain texts."
        )
    return tokenizer.apply_chat_template(messages, tokenize=False)


def _messages(cell: Any) -> list[dict[str, Any]] | None:
    """The messages in a cell, if any. A CSV holds them as JSON, or as Python prints them."""
    for parse in (json.loads, ast.literal_eval):
        if isinstance(cell, str) and _WRITTEN_LIST.match(cell):
            with suppress(ValueError, SyntaxError):
                cell = parse(cell)
    if not isinstance(cell, (list, tuple, np.ndarray)) or not len(cell):
        return None
    are_messages = all(isinstance(m, Mapping) and {"role", "content"} <= set(m) for m in cell)
    return [dict(message) for message in cell] if are_messages else None
