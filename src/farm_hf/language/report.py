"""The report on an erasing adapter: its figures, its words, its JSON form and its page."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from ..auditing.figures import Compared, LanguageFigures, WordOdds
from ..auditing.findings import Finding
from ..errors import InputError
from ..report.files import SavedReport
from .measures import language_findings

CANNOT_SHOW = (
    "The adapter weakens one association. The model can still express it through names, topics "
    "and other wordings, and keeps every other association that it had.",
    "The model will also get pronouns, or the other swapped words, wrong more often, even where "
    "the text says which is right.",
    "It makes no model safe or unbiased.",
    "The figures hold for texts and prompts like these. Intervals cover the choice of them, and "
    "not another fit.",
)
_HARM = "Do not use this adapter. It strengthens the association that it was to weaken."


@dataclass
class AdapterReport(SavedReport):
    """What `audit_adapter` found. It holds figures and your prompts, and none of the texts.

    Attributes:
        perplexity: Per token of the held-out texts.
        twin_divergence: The mean Jensen-Shannon divergence, from 0 to 1 bit, between the
            next-token distributions of twins after their first swap.
        agreement: Where twins swap a second word, how often the model prefers the one that
            agrees with the text so far. Guessing gives a half.
        odds: A `WordOdds` for each pair of words.

    Example:
        >>> farm_hf.AdapterReport.from_dict({"farm_format_version": 99})
        Traceback (most recent call last):
        farm_hf.errors.InputError: The report has farm_format_version 99; ...
    """

    _format_version = 1

    perplexity: Compared
    twin_divergence: Compared | None
    agreement: Compared | None
    odds: list[WordOdds]
    rows: dict[str, int]
    setup: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def _findings(self) -> list[Finding]:
        figures = LanguageFigures(self.perplexity, self.twin_divergence, self.agreement, self.odds)
        return list(language_findings(figures))

    @property
    def findings(self) -> list[str]:
        """A sentence for each figure. The cost comes first."""
        return [finding.short for finding in self._findings]

    @property
    def verdict(self) -> list[str]:
        """The findings, and what they do not mean."""
        grades = {finding.grade for finding in self._findings if finding.topic == "gap"}
        if "harm" in grades:
            return [_HARM, *self.findings]
        effect = "This weakens" if "good" in grades else "These texts do not show that this weakens"
        return [
            *self.findings,
            f"{effect} one association. The model will also get pronouns, or the other swapped "
            "words, wrong more often, and it makes no model safe or unbiased.",
        ]

    def __str__(self) -> str:
        return "\n".join(self.verdict)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON types only; `from_dict` reverses it."""
        return self._as_json({"kind": "adapter", "verdict": self.verdict, **asdict(self)})

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        if "attributes" in data:
            raise InputError("This is not an adapter's report. Read it with AuditReport.load.")
        return super().from_dict(data)

    def _page(self) -> str:
        from ..report.page import adapter_page

        return adapter_page(self)
