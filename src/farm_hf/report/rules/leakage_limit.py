"""How `max_leakage` covers figures of different chance levels, for the probes and the bound.

Telling one group from the rest has another chance level than telling all groups apart. So every
figure is put on the attribute's own scale, where it is the same share of the way from chance to 1.
"""

from dataclasses import dataclass

from ...auditing.estimates import Estimate, Sample
from ..findings import Check
from ..wording import Words

WORDS = Words("report/words/leakage_limit.jinja")
LIMIT = "max_leakage"


@dataclass(frozen=True)
class Scale:
    """The scale of the attribute `name`, on which guessing scores `chance`."""

    name: str
    chance: float
    min_group: int
    is_of_the_bound: bool = False

    def check(
        self,
        figure: Estimate,
        chance: float,
        sample: Sample,
        *,
        smallest: int | None = None,
        is_strict: bool = True,
        **subject: object,
    ) -> Check:
        """Put a figure with its own `chance` under the limit.

        Args:
            smallest: The number of rows by which `min_group` may set the figure aside.
            is_strict: If not, it fails only where it is clearly beyond the limit.
            subject: Its `group` or `label`, or that it is `within` labels.
        """
        is_scaled = abs(chance - self.chance) > 1e-9
        if is_scaled:
            leads = ((each - chance) / (1 - chance) for each in (figure.value, *figure.interval))
            value, low, high = (min(1.0, self.chance + (1 - self.chance) * lead) for lead in leads)
            figure = Estimate(value, (low, high))
        return Check(
            LIMIT,
            WORDS.say("subject", self, is_scaled, **subject),
            figure,
            [sample],
            set_aside=not is_strict or (smallest is not None and smallest < self.min_group),
            can_set_aside=smallest is not None,
        )


def unprobed_checks(name: str, test_rows: dict[str, int], min_group: int) -> list[Check]:
    """A group that is too small to probe cannot meet the limit, unless it is set aside."""
    return [
        Check(
            LIMIT,
            WORDS.say("of_group", name, group),
            None,
            [Sample(f"test rows in group {group}", rows)],
            WORDS.say("too_small", rows),
            can_set_aside=True,
        )
        for group, rows in test_rows.items()
        if rows >= min_group
    ]
