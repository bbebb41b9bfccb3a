"""Keeps the penalty in force in a subclass whose overrides do not call `super()`.

A subclass's method comes before ours. Its `compute_loss` would lose the penalty, its
`prediction_step` would hand the groups to the model, and its `get_train_dataloader` would not
carry them. So each override is wrapped once, when its class is made.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from transformers import Trainer

from ..running.sites import bare
from .columns import GROUPS


def wrap_overrides(cls: Any, mixin: Any) -> None:
    """Wrap those methods of `cls` that come before the `mixin`'s."""
    for name, wrapper in _WRAPPERS.items():
        found, ours = getattr(cls, name), getattr(mixin, name)
        if found is not ours:
            setattr(cls, name, wraps(found)(wrapper(_override(cls, name), ours)))


def has_own_loss(trainer: Any, mixin: type) -> bool:
    """Whether the task loss may come from the user's code, in a trainer class or in the model."""
    is_stock = type(bare(trainer.model)).__module__.startswith(("transformers.", "farm_hf."))
    with_a_loss = {cls for cls in type(trainer).__mro__ if "compute_loss" in vars(cls)}
    return not is_stock or with_a_loss != {mixin, Trainer}


def _override(cls: Any, name: str) -> Callable:
    """The class's own method, or the one that it inherits from another base."""

    def inherited(self: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(super(cls, self), name)(*args, **kwargs)

    return vars(cls).get(name, inherited)


def _ours_first(theirs: Callable, ours: Callable) -> Callable:
    """A batch with its groups goes to our method, which takes them out and calls the override."""

    def method(self: Any, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        return (ours if GROUPS in inputs else theirs)(self, model, inputs, *args, **kwargs)

    return method


def _with_groups(theirs: Callable, _: Callable) -> Callable:
    def method(self: Any) -> Any:
        return self._training_on(theirs(self))

    return method


_WRAPPERS = {
    "compute_loss": _ours_first,
    "prediction_step": _ours_first,
    "get_train_dataloader": _with_groups,
}
