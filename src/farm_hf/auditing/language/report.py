"""The report on an erasing adapter: its figures, its words, its JSON form and its page."""

import json
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ...errors import InputError
from ...saving import staged_file
from ..report.environment import page_environment
from ..results import Estimate

FORMAT_VERSION = 1
LIMITS = (
    "The adapter weakens one association. The model can still express it through names, topics "
    "and other wordings, and keeps every other association that it had.",
    "The model will also get pronouns, or the other swapped words, wrong more often, even where "
    "the text says which is right.",
    "It makes no model safe or unbiased.",
    "The figures hold for texts and prompts like these. Intervals cover the choice of them, and "
    "not another fit.",
)


@dataclass(frozen=True)
class Compared:
    """A figure without and with the adapter. `change` is after less before, paired."""

    before: Estimate
    after: Estimate
    change: Estimate


@dataclass(frozen=True)
class WordOdds:
    """The natural log of the odds of the first word over the second, right after each prompt.

    `by_prompt` has them before and after. `spread` is their standard deviation over the prompts.
    """

    words: tuple[str, str]
    by_prompt: dict[str, tuple[float, float]]
    mean: Compared
    spread: Compared | None


@dataclass
class AdapterReport:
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

    perplexity: Compared
    twin_divergence: Compared | None
    agreement: Compared | None
    odds: list[WordOdds]
    rows: dict[str, int]
    setup: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def findings(self) -> list[str]:
        """A sentence for each figure. The cost comes first."""
        cost = self.perplexity.after.value / self.perplexity.before.value - 1
        lines = [f"Perplexity {_moves(self.perplexity, '.1f')}, a change of {cost:+.1%}."]
        if found := self.twin_divergence:
            lines.append(f"The divergence of twins' next tokens, in bits, {_moves(found, '.4f')}.")
        if found := self.agreement:
            lines.append(
                "The share of swapped words that the model gets right, given an earlier one, "
                f"{_moves(found, '.1%')}. Guessing gives 50%."
            )
        for odds in self.odds:
            line = f"The mean log odds of {' over '.join(odds.words)} {_moves(odds.mean, '.2f')}."
            if odds.spread:
                line += (
                    f" Their spread over {len(odds.by_prompt):,} prompts "
                    f"{_moves(odds.spread, '.2f')}."
                )
            lines.append(line)
        if not (self.twin_divergence or self.odds):
            lines.append("Only the cost was measured. Give twins or prompts to see the effect.")
        return lines

    @property
    def verdict(self) -> list[str]:
        """The findings, and what they do not mean."""
        return [
            *self.findings,
            "This weakens one association. The model will also get pronouns, or the other swapped "
            "words, wrong more often, and it makes no model safe or unbiased.",
        ]

    def __str__(self) -> str:
        return "\n".join(self.verdict)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON types only; `from_dict` reverses it."""
        head = {"farm_format_version": FORMAT_VERSION, "kind": "adapter", "verdict": self.verdict}
        return json.loads(json.dumps(head | asdict(self), allow_nan=False, default=str))

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "AdapterReport":
        version = data.get("farm_format_version")
        if not isinstance(version, int) or version > FORMAT_VERSION:
            raise InputError(
                f"The report has farm_format_version {version}; this farm-hf reads up to "
                f"{FORMAT_VERSION}. Upgrade farm-hf, or check that the file is its report.json."
            )
        if data.get("kind") != "adapter":
            raise InputError("This is not an adapter's report. Read it with AuditReport.load.")
        try:
            return TypeAdapter(cls).validate_python(data)
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"]))
            raise InputError(f"The report is damaged at {where}. Make it again.") from None

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "AdapterReport":
        return cls.from_dict(json.loads(Path(path).read_bytes()))

    def save_json(self, path: str | PathLike[str]) -> None:
        with staged_file(path, overwrite=True) as staged:
            staged.write_text(json.dumps(self.to_dict(), indent=1, ensure_ascii=False), "utf-8")

    def save_html(self, path: str | PathLike[str]) -> None:
        """Write one page that needs no network and no other file."""
        template = page_environment().get_template("adapter.html.jinja")
        page = template.render(report=self, limits=LIMITS)
        with staged_file(path, overwrite=True) as staged:
            staged.write_text(page, "utf-8")


def _moves(found: Compared, form: str) -> str:
    low, high = found.change.interval
    return (
        f"goes from {found.before.value:{form}} to {found.after.value:{form}} "
        f"(difference {low:+{form}} to {high:+{form}})"
    )
