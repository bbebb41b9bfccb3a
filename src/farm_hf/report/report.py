"""The audit's result: its findings, and the raw figures behind them."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..auditing.figures import (
    AttributeAudit,
    Leakage,
    Matching,
    SearchAudit,
    StrengthChoice,
    TwinAudit,
    Usefulness,
)
from ..auditing.findings import Finding
from ..data.attributes import Attribute
from .earlier import earlier_group_rates, earlier_subject, missing_findings
from .files import SavedReport
from .limits import given_limits
from .next_step import Subject, next_step
from .verdict import Verdict, judge

FORMAT_VERSION = 3
# Fields that an earlier format lacks. They are written only if they were measured.
_OPTIONAL = {
    *("against_rest", "among_large", "choice", "fpr_gap", "groups", "large_groups", "rows"),
    *("search", "true_rows", "twins", "within_labels", "lowest_scores", "less_fair"),
    *("by_label", "chance", "interval", "label_alone", "shuffled", "smallest", "tied"),
    *("bound", "bound_within_labels", "firmer", "matching", "pooled"),
}
_FIRST_COLUMNS = ["attribute", "group", "positive", "rows"] + [
    f"{rate}{end}"
    for rate in ("selection_rate", "tpr", "fpr", "impact_ratio")
    for end in ("", "_low", "_high")
]
CANNOT_SHOW = (
    "A probe at chance is no proof of fairness or privacy. A stronger probe, or one with more "
    "rows, may find what these missed, and so may someone who holds the model itself.",
    "No probe looks at the last bits of a float, or at a pattern in many coordinates at once such "
    "as their parity. Only a bound on every probe covers those.",
    "Bounds and limits are for one row at a time. Several rows of one person give away more, and "
    "so does a row that is matched to its original. Hiding who wrote or spoke does not carry over "
    "to new people.",
    "The figures hold for rows like those audited, and for the attributes and groups named here.",
    "Erasing an attribute also removes whatever in a task depends on it. Equal rates between "
    "groups are one notion of fairness among several that conflict, and no figure here is a legal "
    "conclusion.",
    "Intervals cover the choice of test rows or queries, and not another fit or seed. Rows count "
    "as independent unless they are copies of one input or were marked as sharing an author.",
)


@dataclass(frozen=True)
class Projection:
    """A sample of test rows for the t-SNE picture. It is drawn on demand, and never saved."""

    views: list[np.ndarray]
    attributes: list[Attribute]
    seed: int


@dataclass
class AuditReport(SavedReport):
    """What an audit found. It holds figures and the names, and no row of the data.

    Attributes:
        findings: Everything that the verdict, the limits, the page and the card are made from.
        limits: Those that the command was given, by name. The headline is judged under them.
        encoder_leakage: For a fine-tuned model, the leakage below the protected layer.
        matching: How many erased rows can be matched to their originals.
        history: The loss curves of the fit. `choice` has the strengths that "auto" tried.
        record: The date, the package's version, the command, and hashes of the data and model.

    Example:
        >>> report = farm_hf.audit(None, {"gender": gender}, labels, predictions=labels)
        >>> report.usefulness.task_after.value
        1.0
        >>> report.by_group.tpr.tolist()
        [1.0, 1.0]
    """

    _format_version = FORMAT_VERSION

    attributes: dict[str, AttributeAudit]
    intersections: dict[str, AttributeAudit]
    usefulness: Usefulness
    rows: dict[str, int]
    setup: dict[str, Any]
    notes: list[str]
    encoder_leakage: dict[str, Leakage] = field(default_factory=dict)
    history: dict[str, list[float]] = field(default_factory=dict)
    choice: StrengthChoice | None = None
    search: SearchAudit | None = None
    twins: TwinAudit | None = None
    record: dict[str, str] = field(default_factory=dict)
    matching: Matching | None = None
    findings: list[Finding] = field(default_factory=list)
    limits: dict[str, float] = field(default_factory=dict)
    subject: Subject = field(default_factory=Subject)
    # By attribute, positive class and group: the rows of `by_group`.
    group_rates: dict[str, Any] = field(default_factory=dict)
    projection: Any = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not self.findings:
            self.subject = earlier_subject(self.setup, self.choice is not None)
            self.group_rates = earlier_group_rates(self)
            self.findings = missing_findings(self)

    @property
    def _all_findings(self) -> list[Finding]:
        """`compare` lets its caller add `search` or `twins` to a report, without their findings."""
        return self.findings + missing_findings(self)

    @property
    def _judged(self) -> Verdict:
        return judge(self._all_findings, self.limits)

    @property
    def headline(self) -> str:
        """The decision in one line."""
        return self._judged.headline

    @property
    def verdict(self) -> list[str]:
        """The answers in full, worst news first. The last entry is the next step."""
        judged = self._judged
        return [*map(str, judged.answers), f"Next: {next_step(judged, self.subject)}"]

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
    ) -> list[str]:
        """A sentence for each limit that is missed, undecided or not measured. Empty passes.

        Each limit covers every group, class and intersection. Once any limit is given, a harm
        that none of them accepts is a failure too.

        Args:
            max_leakage: The worst probe's balanced accuracy; within labels if a label was kept.
                If the report has a bound on every probe, that has to be within it.
            max_gap: The widest gap between two groups in any class's true positive rate; for a
                reward model, in its pair accuracy.
            max_loss: The share of the original's task score or nDCG that may be lost.
            max_fpr_gap: The widest gap in the positive class's false positive rate.
            min_impact_ratio: The lowest selection rate over the highest.
            max_flips: The share of swaps of a term that change a decision, for the worst group.
            max_reward_gap: The widest gap in mean reward among the chosen or among the rejected
                answers, in standard deviations of the reward.
        """
        limits = {
            "max_leakage": max_leakage,
            "max_gap": max_gap,
            "max_loss": max_loss,
            "max_fpr_gap": max_fpr_gap,
            "min_impact_ratio": min_impact_ratio,
            "max_flips": max_flips,
            "max_reward_gap": max_reward_gap,
        }
        return [each.sentence for each in judge(self._all_findings, given_limits(limits)).failures]

    def __str__(self) -> str:
        """The short form: the question, the headline, the first answers and the next step."""
        judged = self._judged
        lines = [self._question, judged.headline, *(each.short for each in judged.first_answers)]
        return "\n".join([*lines, f"Next: {next_step(judged, self.subject)}"])

    @property
    def _question(self) -> str:
        asked = (each.question for each in self._all_findings if each.role == "answer")
        return next(filter(None, asked), "Does the model still do its job?")

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON types only; `from_dict` reverses it."""
        fields = asdict(replace(self, projection=None), dict_factory=_measured)
        return self._as_json({"headline": self.headline, "verdict": self.verdict, **fields})

    def _page(self) -> str:
        from .page import audit_page

        return audit_page(self)


def _measured(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {
        name: value
        for name, value in fields
        if name != "projection" and (value is not None or name not in _OPTIONAL)
    }
