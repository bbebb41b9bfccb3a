"""Grades what the probes read, and puts the attribute, its groups and its labels under a limit."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...auditing.estimates import Sample
from ...auditing.measures.leakage import Pooling, Probed, is_told_by_label
from ...auditing.probes.results import GroupLeakage, Leakage
from ..findings import Check
from ..grading import Rule, Rules
from ..view import of_attribute
from ..wording import Words
from .leakage_limit import LIMIT, Scale, unprobed_checks

WORDS = Words("report/words/leakage.jinja")
# If shuffled groups can lead chance by this much, finding nothing rules out nothing that matters.
# Within labels the rare cells set that level, and the leakage over all rows is known besides.
_TOO_NOISY, _TOO_NOISY_WITHIN = 0.07, 0.1
# A fall of less than this share of the lead over chance hides nothing that matters.
_SLIGHT_FALL = 0.15


def _is_too_noisy(r: Probed) -> bool:
    leak = r.judged[0]
    return leak.noise_floor - leak.chance > (_TOO_NOISY_WITHIN if r.is_within else _TOO_NOISY)


def _fell_slightly(r: Probed) -> bool:
    after, before = r.judged
    lead = before.balanced_accuracy - after.chance
    return before.balanced_accuracy - after.balanced_accuracy < _SLIGHT_FALL * lead


def _is_below_the_label(r: Probed) -> bool:
    return r.label_tells and r.overall.balanced_accuracy <= (r.label_leakage or 0)


_ROWS = [
    Rule("unprobed", "undecided", lambda r: not r.sides),
    Rule("grew", "harm", lambda r: r.is_read and r.trend > 0 and not r.is_finer),
    Rule("fell_slightly", "warning", lambda r: r.is_read and r.trend < 0 and _fell_slightly(r)),
    Rule("fell", "warning", lambda r: r.is_read and r.trend < 0, gain=True),
    Rule("read_within", "warning", lambda r: r.is_read and _is_below_the_label(r)),
    Rule("unchanged", "warning", lambda r: r.is_read and len(r.sides) > 1),
    Rule("read", "warning", lambda r: r.is_read),
    Rule("too_few_rows", "undecided", lambda r: _is_too_noisy(r) and r.trend < 0, gain=True),
    Rule("too_few_rows", "undecided", _is_too_noisy),
    Rule("not_read", "good", lambda r: r.trend < 0, gain=True),
    Rule("not_read", "good"),
]


def _is_old_news(r: Probed) -> bool:
    """Whether finer groups or an intersection show nothing that their parts did not."""
    return bool(r.parts) and (not r.is_read or any(part.is_read for part in r.parts))


def _is_detail(r: Probed) -> bool:
    return _is_old_news(r) or not r.is_main


def _checks(r: Probed, case: str) -> list[Check]:
    if r.is_finer:
        return [replace(check, set_aside=True) for check in _probed_checks(r)]
    small = unprobed_checks(r.name, r.unprobed, r.settings.min_group)
    if r.sides:
        return [*_probed_checks(r), *small]
    whole = Check(LIMIT, WORDS.say("subject", r), None, reason=WORDS.say("too_few"))
    return small if r.parts else [*small, whole]


def _probed_checks(r: Probed) -> Iterator[Check]:
    is_within = r.settings.kept and r.within is not None
    main = r.within if r.within and is_within else r.overall
    groups = r.overall.against_rest or {}
    # A limit is set with an attribute's own chance in mind, so an intersection takes its parts'.
    of_parts = max((part.overall.chance for part in r.parts if part.sides), default=None)
    scale = Scale(r.name, of_parts or main.chance, r.settings.min_group)

    def whole(leak: Leakage, **options: Any) -> Check:
        sample = Sample("test rows", leak.test_rows)
        return scale.check(leak.estimate, leak.chance, sample, **options)

    def part(leak: GroupLeakage, rows: str, **options: Any) -> Check:
        chance, sample = leak.chance or 0.5, Sample(rows, leak.test_rows)
        return scale.check(leak.estimate, chance, sample, smallest=leak.test_rows, **options)

    # An intersection's smallest group decides how well it can be measured.
    smallest = min((leak.test_rows for leak in groups.values()), default=0) if of_parts else None
    # Where there is a bound, that has to meet the limit in this figure's place.
    yield whole(main, within=is_within, smallest=smallest, is_strict=not r.is_bounded)
    if r.within and not is_within:
        yield whole(r.within, within=True, is_strict=False)
    for group, leak in groups.items():
        if not (is_within and is_told_by_label(leak)):
            yield part(leak, f"test rows in group {group}", group=group)
    for label, leak in ((r.within and r.within.by_label) or {}).items():
        rows = f"test rows of label {label} in group {leak.smallest}"
        yield part(leak, rows, label=label, is_strict=is_within)


def _view(r: Probed) -> dict[str, Any]:
    if not r.is_main:
        return {}
    view = of_attribute(
        r.attribute,
        too_small=list(r.unprobed),
        change=r.change,
        label_leakage=r.label_leakage,
        **dict(zip(("after", "before"), r.sides, strict=False)),
    )
    return view | ({"encoder_leakage": {r.attribute: r.in_encoder}} if r.in_encoder else {})


RULES = [
    Rules(
        Probed,
        "leakage",
        WORDS,
        "leakage",
        _ROWS,
        _checks,
        _is_detail,
        _view,
        only_for_limits=_is_old_news,
    ),
    # Pooling informs and decides nothing, since leakage is judged for one row at a time.
    Rules(Pooling, "leakage", WORDS, "pooling", [Rule("pooled", "unmeasured")], measure="pooling"),
]
