"""The report of any audit: its findings, the results behind them, and its files."""

import json
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from ..errors import InputError
from ..saving import staged_file
from .earlier import upgraded
from .findings import Finding
from .limits import given_limits
from .next_step import next_step
from .page import page
from .verdict import WORDS, Verdict, judge
from .view import View, saved_view

FORMAT_VERSION = 4
_FIRST_COLUMNS = ["attribute", "group", "positive", "rows"] + [
    f"{rate}{end}"
    for rate in ("selection_rate", "tpr", "fpr", "impact_ratio")
    for end in ("", "_low", "_high")
]


@dataclass(eq=False)
class AuditReport:
    """What an audit found. It holds figures and groups' names, and no row of the data.

    Attributes:
        results: The measures' figures. Each of its keys is an attribute of the report too, such
            as `report.attributes` and `report.usefulness`.
        findings: Everything that the verdict, the limits, the page and the card are made from.
        limits: Those that the command was given, by name. The headline is judged under them.
        advice: The job's own next step for each situation that the verdict may be in.
        cannot_show: The job's own limits of the audit, if the usual ones do not apply.
        history: The loss curves of the fit.
        record: The date, the package's version, the command, and hashes of the data and model.

    Example:
        >>> report = farm_hf.audit(None, {"gender": gender}, labels, predictions=labels)
        >>> report.usefulness.task_after.value
        1.0
        >>> report.by_group.tpr.tolist()
        [1.0, 1.0]
    """

    results: View
    findings: list[Finding]
    rows: dict[str, int] = field(default_factory=dict)
    setup: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    limits: dict[str, float] = field(default_factory=dict)
    advice: dict[str, str] = field(default_factory=dict)
    cannot_show: list[str] = field(default_factory=list)
    history: dict[str, list[float]] = field(default_factory=dict)
    record: dict[str, str] = field(default_factory=dict)
    projection: Any = field(default=None, repr=False)

    def __getattr__(self, name: str) -> Any:
        if name == "results" or name.startswith("_"):
            raise AttributeError(name)
        return self.results.__getattr__(name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AuditReport) and self.to_dict() == other.to_dict()

    @property
    def _judged(self) -> Verdict:
        return judge(self.findings, self.limits)

    @property
    def headline(self) -> str:
        """The decision in one line."""
        return self._judged.headline

    @property
    def verdict(self) -> list[str]:
        """The answers in full, worst news first. The last entry is the next step."""
        judged = self._judged
        return [*map(str, judged.answers), WORDS.say("next", next_step(judged, self.advice))]

    @property
    def choice(self) -> Any:
        """What `strength="auto"` tried and chose, or None."""
        return self.results.get("choice")

    @property
    def matching(self) -> Any:
        """How many erased rows can be matched to their originals, or None."""
        return self.results.get("matching")

    @property
    def search(self) -> Any:
        """The relevance and exposure of a search, or None."""
        return self.results.get("search")

    @property
    def twins(self) -> Any:
        """The distance between texts and their twins, or None."""
        return self.results.get("twins")

    @property
    def by_group(self) -> pd.DataFrame:
        """A row for each group of each attribute and intersection, with counts and intervals.

        `positive` names the class that the rates are for. If there are many classes and none is
        the positive one, each group has a row for each class.
        """
        table = pd.DataFrame(
            {"attribute": attribute, "group": group, "positive": outcome, **row}
            for attribute, outcomes in self.group_rates.items()
            for outcome, groups in outcomes.items()
            for group, row in groups.items()
        )
        table = table.reindex(columns=list(dict.fromkeys([*_FIRST_COLUMNS, *table])))
        undefined = [name for name in table if table[name].isna().all()]
        return table.astype(dict.fromkeys(undefined, float))

    def failures(
        self,
        max_leakage: float | None = None,
        max_gap: float | None = None,
        max_loss: float | None = None,
        max_fpr_gap: float | None = None,
        min_impact_ratio: float | None = None,
        max_flips: float | None = None,
        max_reward_gap: float | None = None,
        max_excess_flips: float | None = None,
    ) -> list[str]:
        """Return a sentence for each limit that is missed, undecided or not measured.

        An empty list passes. Each limit covers every group, class and intersection. Once any limit
        is given, a harm that none of them accepts is a failure too.

        Args:
            max_leakage: The worst probe's balanced accuracy; within labels if a label was kept.
                If the report has a bound on every probe, that has to be within it.
            max_gap: The widest gap between two groups in any class's true positive rate; for a
                reward model, in its pair accuracy.
            max_loss: The share of the original's task score or nDCG that may be lost.
            max_fpr_gap: The widest gap in the positive class's false positive rate.
            min_impact_ratio: The lowest selection rate over the highest.
            max_flips: The share of swaps of a term that change a decision, for the worst group and
                the worst term.
            max_reward_gap: The widest gap in mean reward among the chosen or among the rejected
                answers, in standard deviations of the reward.
            max_excess_flips: The same share as `max_flips`, beyond the flips within a group.
        """
        limits = {
            "max_leakage": max_leakage,
            "max_gap": max_gap,
            "max_loss": max_loss,
            "max_fpr_gap": max_fpr_gap,
            "min_impact_ratio": min_impact_ratio,
            "max_flips": max_flips,
            "max_reward_gap": max_reward_gap,
            "max_excess_flips": max_excess_flips,
        }
        return [each.sentence for each in judge(self.findings, given_limits(limits)).failures]

    def __str__(self) -> str:
        """The short form: the question, the headline, the first answers and the next step."""
        judged = self._judged
        answers = [
            each.summary if judged.cites(each) else each.short
            for each in (*judged.first_answers, *judged.further_harms)
        ]
        step = WORDS.say("next", next_step(judged, self.advice))
        return "\n".join([judged.question, judged.headline, *filter(None, answers), step])

    def to_dict(self) -> dict[str, Any]:
        """Return the report in plain JSON types. `from_dict` reverses it."""
        data = {
            "farm_format_version": FORMAT_VERSION,
            "headline": self.headline,
            "verdict": self.verdict,
            **self.results,
            **{name: getattr(self, name) for name in _SAVED_FIELDS},
        }
        return json.loads(json.dumps(data, allow_nan=False, default=_plain))

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Read what `to_dict` of this or an earlier release returned."""
        from pydantic import TypeAdapter, ValidationError  # slow to load

        version = data.get("farm_format_version")
        if not isinstance(version, int) or version > FORMAT_VERSION:
            raise InputError(
                f"The report has farm_format_version {version}; this farm-hf reads up to "
                f"{FORMAT_VERSION}. Upgrade farm-hf, or check that the file is its report.json."
            )
        try:
            data = upgraded(data, version)
            types: dict[str, Any] = {each.name: each.type for each in fields(cls)}
            own = {}
            for name in _SAVED_FIELDS:
                own[name] = TypeAdapter(types[name]).validate_python(data[name])
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, (name, *first["loc"])))
            raise InputError(f"The report is damaged at {where}: {first['msg']}.") from None
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(f"The report is damaged: {error!r}.") from None
        derived = ("farm_format_version", "headline", "verdict", *own)
        return cls(saved_view({k: v for k, v in data.items() if k not in derived}), **own)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a saved `report.json`. Its page is whole but for any t-SNE picture."""
        return cls.from_dict(json.loads(Path(path).read_bytes()))

    def save_json(self, path: str | PathLike[str]) -> None:
        """Write `to_dict()` as JSON."""
        _write(path, json.dumps(self.to_dict(), indent=1, ensure_ascii=False))

    def save_html(self, path: str | PathLike[str]) -> None:
        """Write one page that needs no network and no other file."""
        _write(path, page(self, self._judged))


_SAVED_FIELDS = [f.name for f in fields(AuditReport) if f.name not in ("results", "projection")]


def _write(path: str | PathLike[str], text: str) -> None:
    with staged_file(path, overwrite=True) as staged:
        staged.write_text(text, "utf-8")


def _plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    return value.item() if isinstance(value, np.generic) else str(value)
