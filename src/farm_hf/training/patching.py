"""Stands in front of an object's attributes for a while, whichever class defines them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def patched(target: Any, **values: Any) -> Iterator[None]:
    own = {name: vars(target)[name] for name in values if name in vars(target)}
    vars(target).update(values)
    try:
        yield
    finally:
        for name in values:
            vars(target).pop(name, None)
        vars(target).update(own)
