"""Checks of the lists of texts and the counts that public functions take."""

from collections.abc import Iterable
from typing import Any

from ..errors import InputError
from .chats import with_template


def read_texts(texts: Iterable[Any], name: str, chat_tokenizer: Any = None) -> list[str]:
    """The argument `name` as a list of strings. With a `chat_tokenizer`, it may hold chats."""
    if isinstance(texts, str) or not isinstance(texts, Iterable):
        raise InputError(f"{name} is {texts!r:.60}. Pass a list of texts.")
    found = [t if chat_tokenizer is None else with_template(t, chat_tokenizer) for t in texts]
    for row, text in enumerate(found):
        if not isinstance(text, str):
            raise InputError(f"{name}[{row}] is {text!r:.60}, not a string. Fill or drop that row.")
    if not found:
        raise InputError(f"{name} is empty. Pass some texts.")
    return found


def require_positive(**numbers: Any) -> None:
    for name, value in numbers.items():
        if not hasattr(value, "__index__") or value < 1:
            raise InputError(f"{name} is {value!r}. Pass a whole number of 1 or more.")
