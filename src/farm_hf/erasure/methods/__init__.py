"""The ways to fit an eraser. Each is a `Method` listed by name in `METHODS`."""

from dataclasses import fields
from numbers import Integral, Real
from typing import Any

from ...data.splits import MOST_VALUES
from ...errors import InputError, quoted, warn
from ..fitting import Method
from .codebook.method import Codebook
from .linear import Linear
from .paper import Paper
from .twins import Twins
from .weave.method import Weave

METHODS: dict[str, type[Method]] = {
    "codebook": Codebook,
    "linear": Linear,
    "paper": Paper,
    "twins": Twins,
    "weave": Weave,
}
MAX_STRENGTH = 4


def method_class(name: str) -> type[Method]:
    if not isinstance(name, str) or name not in METHODS:
        raise InputError(f"method is {name!r}; pass one of {quoted(METHODS)}.")
    return METHODS[name]


def own_settings(name: str) -> list[str]:
    return [field.name for field in fields(METHODS.get(name, Method))]


def has_strength(name: str) -> bool:
    return "strength" in own_settings(name)


def build(name: str, given: dict[str, Any]) -> Method:
    """Make the method `name`, with the settings that the user changed."""
    check_settings(given)
    if given.get("strength") == 0 and name in ("weave", "linear"):
        name, given = "linear", {key: given[key] for key in given if key != "strength"}
    method = method_class(name)
    if unused := [key for key in given if key not in own_settings(name)]:
        warn(f"The {name} method has no setting {quoted(unused)}, so that has no effect.")
    return method(**{key: given[key] for key in given if key not in unused})


def check_settings(given: dict[str, Any]) -> None:
    """Refuse values that no method could use."""
    strength = given.get("strength", 1)
    if strength != "auto" and not (
        isinstance(strength, Real) and 0 <= float(strength) <= MAX_STRENGTH
    ):
        raise InputError(
            f"strength is {strength!r}; pass a number from 0 to {MAX_STRENGTH}, or 'auto'."
        )
    if given.get("partition", "n") not in ("n", "one"):
        raise InputError(f"partition is {given['partition']!r}; pass 'n' or 'one'.")
    codes = given.get("codes", 2)
    if not (isinstance(codes, Integral) and 2 <= int(codes) <= MOST_VALUES):
        raise InputError(f"codes is {codes!r}; pass an integer from 2 to {MOST_VALUES}.")
    kinds: dict[str, Any] = dict.fromkeys(("epochs", "batch_size", "depth"), Integral)
    for key, kind in (kinds | {"learning_rate": Real, "eps_sq": Real}).items():
        if key in given and not (isinstance(given[key], kind) and given[key] > 0):
            wanted = "integer" if kind is Integral else "number"
            raise InputError(f"{key} is {given[key]!r}; pass a positive {wanted}.")


def inputs_for(name: str, given: dict[str, Any], y: Any) -> dict[str, Any]:
    """Check the arguments of `fit` against the method, and return those that were given."""
    given = {key: value for key, value in given.items() if value is not None}
    if method_class(name).takes[0] == "sensitive_features":
        given = {"sensitive_features": y} | given
        if given["sensitive_features"] is None and "twins" not in given:
            raise InputError(
                "The eraser requires y to be passed, but the target y is None, and so is "
                "sensitive_features. Call fit(X, sensitive_features=gender)."
            )
    check_inputs(name, list(given), {})
    return given


def check_inputs(name: str, given: list[str], flags: dict[str, str]) -> None:
    """Refuse inputs that do not suit the method. `flags` are any other names that they go by."""
    takes = method_class(name).takes
    for key in (key for key in given if key not in takes):
        able = [other for other, kind in METHODS.items() if key in kind.takes]
        raise InputError(
            f"The {name} method cannot use {flags.get(key, key)}. Choose a method of "
            f"{quoted(able)}."
        )
    if takes[0] not in given:
        raise InputError(
            f"The {name} method needs {flags.get(takes[0], takes[0])}. Pass it, or choose "
            "another method."
        )
