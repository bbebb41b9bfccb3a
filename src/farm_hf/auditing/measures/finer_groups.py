"""Gaps that an attribute's own groups average away: in a quantity's tails, or in combinations."""

from collections.abc import Iterator
from dataclasses import dataclass

from ...data.attributes import Attribute
from ..evidence import Evidence
from ..limited_rates import LimitedRates, limited_rates
from ..statistics.counting import judged_rates
from ..statistics.tiers import Gap


@dataclass(frozen=True)
class FinerGap:
    """The surest clear `gap` between the finer groups of `attribute`, if there is one.

    Attributes:
        own_gap: The same between the attribute's own groups.
        limited: By limit, the pairs of finer groups that clearly differ.
    """

    attribute: str
    gap: Gap | None
    own_gap: Gap | None
    limited: dict[str, list[Gap]]


def measure(evidence: Evidence) -> Iterator[FinerGap]:
    if (task := evidence.classified) is None:
        return
    for section in evidence.finer_sections:
        finer, (whole,) = section.attribute, section.parts
        limited = {
            limit: _clear_pairs(rates, finer, evidence)
            for limit, rates in limited_rates(task).items()
        }
        yield FinerGap(whole.name, clear_gap(finer, evidence), clear_gap(whole, evidence), limited)


def clear_gap(attribute: Attribute, evidence: Evidence) -> Gap | None:
    """Find the surest gap in the rates that have to be equal, if chance cannot explain it."""
    if (task := evidence.classified) is None:
        return None
    pairs = _clear_pairs(LimitedRates(judged_rates(task)), attribute, evidence)
    return max(pairs, key=lambda pair: pair.estimate.low, default=None)


def _clear_pairs(limited: LimitedRates, attribute: Attribute, evidence: Evidence) -> list[Gap]:
    """The widest and the surest pair of each size of cells, if they clearly differ."""
    tiers = evidence.tiers(limited.counting, attribute, limited.compare)
    contrasts = filter(None, (tiers.main, tiers.small, tiers.set_aside))
    pairs = dict.fromkeys(pair for each in contrasts for pair in (each.surest, each.widest))
    return [tiers.gap(pair) for pair in pairs if pair.estimate.low > 0]
