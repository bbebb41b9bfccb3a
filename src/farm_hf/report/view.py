"""The results under their documented names, such as `report.attributes["gender"].after.leakage`."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from ..auditing.estimates import Estimate

# The keys that every report has, with their values if no measure fills them.
_USEFULNESS = {
    **dict.fromkeys(["task_metric", "task_after", "task_before", "task_change", "task_baseline"]),
    **dict.fromkeys(["macro_f1_after", "macro_f1_before"]),
    **dict.fromkeys(["neighbours_kept", "effective_rank_after", "effective_rank_before"]),
    "constant_prediction": False,
}
_REPORT = {
    "attributes": {},
    "intersections": {},
    "usefulness": _USEFULNESS,
    "encoder_leakage": {},
    "group_rates": {},
    "left_out": [],
    "held_out": True,
}
_SIDE = dict.fromkeys(["leakage", "mdl", "fairness", "same_group_neighbours", "v_measure"])
_ATTRIBUTE = dict.fromkeys(["before", "label_leakage", "neighbours_kept", "mixed_neighbours"]) | {
    "after": _SIDE,
    "change": {},
    "too_small": [],
}
# These keys may be absent if they were not measured, and then read as None.
_OPTIONAL = {
    *("within_labels", "bound", "bound_within_labels", "pooled", "against_rest", "by_label"),
    *("groups", "chance", "interval", "label_alone", "smallest"),
    *("rows", "true_rows", "fpr_gap", "large_groups", "among_large", "shuffled"),
}


class View(dict[str, Any]):
    """A part of the results. Its keys are those of `report.json`, and can be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name in self or name in _OPTIONAL:
            return self.get(name)
        raise AttributeError(f"There is no figure {name!r} here, only {', '.join(self)}.")

    @property
    def detected(self) -> bool:
        """Whether a probe's score is above its permutation threshold."""
        return self.balanced_accuracy > self.noise_floor


def of_attribute(name: str, **figures: Any) -> dict[str, Any]:
    """Place figures under an attribute or intersection, for the `view` of a table of rules."""
    return {"attributes": {name: figures}}


def joined_views(views: Iterable[Mapping[str, Any]], intersections: Iterable[str]) -> View:
    """Merge what each result shows into one tree."""
    tree = viewed(_REPORT)
    for view in views:
        _merge(tree, viewed(view))
    for name, figures in tree.attributes.items():
        before = {"before": _SIDE} if figures.get("before") else {}
        tree.attributes[name] = _merge(viewed(_ATTRIBUTE | before), figures)
    for name in intersections:
        if name in tree.attributes:
            tree.intersections[name] = tree.attributes.pop(name)
    return tree


def saved_view(results: Mapping[str, Any]) -> View:
    """Read the tree back from JSON."""
    return viewed({**_REPORT, **results})


def _merge(into: View, more: View) -> View:
    for key, value in more.items():
        if isinstance(value, View) and isinstance(into.get(key), View):
            _merge(into[key], value)
        else:
            into[key] = value
    return into


def viewed(value: Any, key: str = "") -> Any:
    """Copy dataclasses or loaded JSON into views, with every estimate as an `Estimate`."""
    if is_dataclass(value):
        value = {each.name: getattr(value, each.name) for each in fields(value)}
    if isinstance(value, Mapping):
        view = View({name: viewed(each, name) for name, each in value.items()})
        is_estimate = set(view) == {"value", "interval"} and isinstance(view.interval, tuple)
        return Estimate(**view) if is_estimate else view
    if isinstance(value, (list, tuple)):
        sequence = tuple if isinstance(value, tuple) or key == "interval" else list
        return sequence(map(viewed, value))
    return value.item() if isinstance(value, np.generic) else value
