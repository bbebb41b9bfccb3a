"""Checks of the lists of texts and the counts that public functions take."""

from collections.abc import Callable, Iterable
from typing import Any

from ..errors import InputError


def read_texts(texts: Iterable[Any], name: str, to_text: Callable | None = None) -> list[str]:
    """The argument `name` as a list of strings. `to_text` writes out other kinds of entry."""
    if isinstance(texts, str) or not isinstance(texts, Iterable):
        raise InputError(f"{name} is {texts!r:.60}. Pass a list of texts.")
    found = list(texts if to_text is None else map(to_text, texts))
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
