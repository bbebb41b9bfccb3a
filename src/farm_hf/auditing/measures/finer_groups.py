"""Gaps that an attribute's own groups average away: in a quantity's tails, or in combinations."""

from collections.abc import Iterator
from dataclasses import dataclass

from ...data.attributes import Attribute
from ..evidence import Evidence
from ..limited_rates import GroupPair, LimitedRates, limited_rates
from ..statistics.counting import GroupRates, judged_rates
from ..statistics.tiers import Tiers


@dataclass(frozen=True)
class FinerGap:
    """A clear gap between the finer groups of `attribute`.

    Attributes:
        own_gap: The surest clear gap between the attribute's own groups, if there is one.
        limited: By limit, the pairs of finer groups that clearly differ.
    """

    attribute: str
    gap: GroupPair
    own_gap: GroupPair | None
    limited: dict[str, list[GroupPair]]
    min_group: int


def measure(evidence: Evidence) -> Iterator[FinerGap]:
    if evidence.decided is None:
        return
    for section in evidence.finer_sections:
        finer, (whole,) = section.attribute, section.parts
        limited = {
            limit: _clear_pairs(rates, finer, evidence)
            for limit, rates in limited_rates(evidence.decided[1]).items()
        }
        others = (pair for pairs in limited.values() for pair in pairs)
        if gap := clear_gap(finer, evidence) or next(others, None):
            own_gap = clear_gap(whole, evidence)
            yield FinerGap(whole.name, gap, own_gap, limited, evidence.settings.min_group)


def clear_gap(attribute: Attribute, evidence: Evidence) -> GroupPair | None:
    """Find the surest gap in the rates that have to be equal, if chance cannot explain it."""
    if evidence.decided is None or evidence.decided[1].gaps != "rates":
        return None
    pairs = _clear_pairs(LimitedRates(judged_rates(evidence.decided[1])), attribute, evidence)
    return max(pairs, key=lambda pair: pair.figure.low, default=None)


def _clear_pairs(
    limited: LimitedRates, attribute: Attribute, evidence: Evidence
) -> list[GroupPair]:
    """The widest and the surest pair of each size of cells, if they clearly differ."""
    assert evidence.data is not None
    rates = GroupRates(limited.counting, attribute, evidence.data)
    tiers = Tiers(rates, evidence.settings.min_group, evidence.alpha, limited.compare)
    contrasts = filter(None, (tiers.main, tiers.small, tiers.set_aside))
    pairs = dict.fromkeys(pair for each in contrasts for pair in (each.surest, each.widest))
    return [limited.describe(rates, pair) for pair in pairs if pair.estimate.low > 0]
