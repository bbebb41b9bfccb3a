"""The one error and the one warning about a user's input, and the log of what was read."""

import logging
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class InputError(ValueError):
    """The input cannot be used. The message says what was found, where, and how to fix it.

    Example:
        >>> farm_hf.metric_path("f1")
        Traceback (most recent call last):
        farm_hf.errors.InputError: There is no metric 'f1'. ...
    """


class FaRMWarning(UserWarning):
    """The input was used, but the user should know how.

    Example:
        >>> import warnings
        >>> warnings.simplefilter("ignore", farm_hf.FaRMWarning)
    """


def _as_warning(message: str) -> None:
    warnings.warn(message, FaRMWarning, stacklevel=4)


_listener: ContextVar[Callable[[str], None]] = ContextVar("listener", default=_as_warning)


def warn(message: str) -> None:
    _listener.get()(message)


def tell(message: str) -> None:
    """Routine news, which the command line prints and no report keeps."""
    logging.getLogger("farm_hf").info(message)


def announce(message: str) -> None:
    """News that a Python program prints too, such as what a run is about to spend."""
    logging.getLogger("farm_hf").warning(message)


@contextmanager
def noting(show: Callable[[str], None] | None = None) -> Iterator[list[str]]:
    """Collect the notices in the block. Each is shown once, by `show` or as it would have been."""
    notes: list[str] = []
    pass_on = show or _listener.get()

    def listen(message: str) -> None:
        if message not in notes:
            notes.append(message)
            pass_on(message)

    token = _listener.set(listen)
    try:
        yield notes
    finally:
        _listener.reset(token)


def quoted(values: Iterable[object], most: int = 8) -> str:
    """List values for a message, cut short after `most`."""
    texts = [repr(str(value)[:60]) for value in values]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
