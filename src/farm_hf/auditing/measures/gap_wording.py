"""How any gap between groups is graded, and how the gaps that sum up all classes are shown."""

from ...report.wording import groups_of, in_points, points, rate
from ..figures import Estimate
from ..findings import Grade
from ..statistics.contrasts import Pair
from ..statistics.counting import GroupRates
from ..statistics.tiers import Tiers

# A gap in rates that may be this large has not been ruled out in any way that matters.
WIDE = 0.15
# A gap in error rates that is clearly this large is a harm, however few rows the group has.
HARMFUL = 0.4


def question(name: str) -> str:
    return f"Does the model treat the {groups_of(name)} alike, and still do its job?"


def graded_gap(
    name: str, gap: Estimate, trend: int, has_original: bool, wide: float = WIDE
) -> tuple[Grade, str]:
    subject, is_clear = f"gap between the {groups_of(name)}", gap.low > 0
    if trend > 0:
        return "harm", f"The {subject} grew"
    if trend < 0:
        return "good", f"The {subject} shrank" + (", but some is left" if is_clear else "")
    if is_clear and has_original:
        return "warning", f"The {subject} did not clearly change"
    if is_clear:
        return "warning", f"There is a {subject}"
    if gap.high > wide:
        return "undecided", f"There are too few rows to tell whether there is a {subject}"
    return "good", f"There is no clear {subject}"


def rates_sentence(rates: GroupRates, pair: Pair) -> str:
    low, high = rates.after.rate[[pair.lower, pair.higher], pair.column]
    task = rates.data.task
    ratio = f" and a ratio of {low / high:.2f}" if task and task.labels is None and high else ""
    return (
        f"The {rates.counting.kinds[pair.column].title} is {rate(high)} for "
        f"{rates.groups[pair.higher]} and {rate(low)} for {rates.groups[pair.lower]}: a gap of "
        f"{in_points(pair.estimate)}{ratio}"
    )


def telling_sentence(tiers: Tiers) -> str:
    """The main pair's rates, set against the same two rates of any original."""
    assert tiers.main is not None
    rates, pair, widest = tiers.rates, tiers.main.telling, tiers.main_before
    if rates.before is None or widest is None:
        return f"{rates_sentence(rates, pair)}."
    high, low = rates.before.rate[[pair.higher, pair.lower], pair.column]
    was = f"{points(abs(high - low))} before" + ", in the other direction" * bool(low > high)
    sentence = f"{rates_sentence(rates, pair)}, against {was}."
    if widest.estimate.value > abs(high - low) + 0.005:
        title = rates.counting.kinds[widest.widest.column].title
        sentence += f" The widest gap before was {points(widest.estimate.value)}, in the {title}."
    return sentence
