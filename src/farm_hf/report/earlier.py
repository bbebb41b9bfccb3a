"""Brings a saved report of an earlier format up to the present one."""

from collections.abc import Iterator
from typing import Any

from ..auditing.estimates import Estimate, Paired, Sample
from .findings import Check, Figure, Finding, LineChart
from .rules.shared import loss_checks
from .view import View, saved_view
from .wording import Words

_WORDS = Words("report/words/earlier.jinja")
_NEXT = "Next: "
# Documented figures that these formats may lack, by the part of the report that holds them.
_LATER_FIGURES = {"choice": ("lowest_scores", "less_fair"), "search": ("tied",)}


def upgraded(data: dict[str, Any], version: int) -> dict[str, Any]:
    """Return `data` with the keys that its format lacks. It keeps the next step that it had."""
    if version >= 4:
        return data
    parts = (name for name in _LATER_FIGURES if data.get(name))
    data = data | {name: dict.fromkeys(_LATER_FIGURES[name]) | data[name] for name in parts}
    said = [line for line in data["verdict"] if not line.startswith(_NEXT)]
    steps = [line.removeprefix(_NEXT) for line in data["verdict"] if line.startswith(_NEXT)]
    advice = {"always": steps[0] if steps else _WORDS.say("audit_again")}
    added = {"limits": {}, "history": {}, "record": {}, "cannot_show": [], "advice": advice}
    if version == 3:
        return added | data | {"findings": [_with_curves(each) for each in data["findings"]]}
    saved = saved_view(data)
    return added | data | {"findings": _findings(said, saved), "group_rates": _group_rates(saved)}


def _with_curves(finding: dict[str, Any]) -> dict[str, Any]:
    """Format 3 had one kind of curve: accuracy against gap."""
    points = [(each["gap"], each["accuracy"]) for each in finding["curve"]]
    chosen = [(each["gap"], each["accuracy"]) for each in finding["curve"] if each["chosen"]]
    curve = LineChart("gap", "accuracy", points, {"chosen": chosen[0]} if chosen else {})
    return finding | {"curves": [curve] if points else []}


def _findings(said: list[str], saved: View) -> list[Finding]:
    """Formats 1 and 2 had sentences and figures, but no grades. Both are shown as they were."""
    sentences = [
        Finding("saved", "usefulness", "unmeasured", line.rstrip("."), case="saved")
        for line in said
    ]
    facts = ("farm_format_version", "history", "rows", "setup")
    figures = Finding(
        "saved",
        "usefulness",
        "unmeasured",
        _WORDS.say("figures"),
        figures=[f for key in saved if key not in facts for f in _figures(saved[key], key)],
        checks=list(_checks(saved)),
        role="detail",
    )
    return [*sentences, figures]


def _figures(part: Any, path: str) -> Iterator[Figure]:
    if isinstance(part, (dict, list, tuple)):
        for key, each in part.items() if isinstance(part, dict) else enumerate(part):
            yield from _figures(each, f"{path}.{key}")
    elif isinstance(part, (Estimate, float)):
        yield Figure(path, part if isinstance(part, Estimate) else Estimate.exact(part), form=".4g")


def _checks(saved: View) -> Iterator[Check]:
    """What limits covered in formats 1 and 2, so that a saved report passes what it passed."""
    task, search = saved.usefulness, saved.get("search")
    if task.constant_prediction:
        yield Check("max_gap", _WORDS.say("fairness"), None, reason=_WORDS.say("constant"))
    if task.task_after:
        score = Paired(task.task_after, task.task_before, task.task_change)
        yield from loss_checks(task.task_metric, score, Sample("rows", saved.rows["audited"]))
    if search and search.relevance and not (search.own_queries and task.task_after):
        score = Paired(**search.relevance["ndcg@10"])
        yield from loss_checks("nDCG@10", score, Sample("queries", search.judged))
    for name, figures in saved.attributes.items():
        after = figures.after
        if gap := after.fairness and after.fairness.gaps.get("tpr_gap_rms"):
            yield Check("max_gap", _WORDS.say("gap", name), gap)
        if leak := (saved.setup.get("keep") and after.within_labels) or after.leakage:
            accuracy = Estimate(leak.balanced_accuracy, leak.interval)
            yield Check("max_leakage", _WORDS.say("leakage", name), accuracy)


def _group_rates(saved: View) -> dict[str, Any]:
    """The rates alone, since formats 1 and 2 held no intervals for them."""
    return {
        name: {
            outcome: {
                group: {"rows": (fairness.rows or figures.groups)[group]}
                | {key: rates[key][group] for key in ("selection_rate", "tpr", "fpr")}
                for group in rates.selection_rate
            }
            for outcome, rates in fairness.by_class.items()
        }
        for name, figures in (saved.attributes | saved.intersections).items()
        if (fairness := figures.after.fairness)
    }
