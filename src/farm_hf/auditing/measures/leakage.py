"""How much of each attribute can probes still read from the vectors?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...data.attributes import Attribute
from ...data.splits import copies
from ...data.tasks.data import Data
from ...errors import InputError, quoted, warn
from ..evidence import Evidence, Section
from ..figures import AttributeAudit, AttributeFigures, Leakage
from ..findings import Details, Finding, Role
from ..probed_groups import probe_ready
from ..probes import QUICK_PROBES, mdl, probe_table
from ..probes.fitting import Probe
from ..probes.pooling import read_pooled
from ..probes.reading import read_attribute_back
from ..probes.rows import MAX_TEST_ROWS
from ..probes.scoring import FALSE_ALARMS, Probing
from .leakage_checks import leakage_checks, unprobed_checks
from .leakage_wording import is_read, leakage_finding
from .pooling import pooling_finding

# Beyond this many intersections, or groups that overlap, each gets the quick probes alone.
_MOST_IN_FULL = 7


@dataclass(frozen=True)
class _Probed:
    """`fields` are those of `AttributeAudit`. `unprobed` has small groups' numbers of test rows."""

    name: str
    fields: dict[str, Any]
    figures: AttributeAudit
    unprobed: dict[str, int]
    below: Leakage | None = None

    @property
    def leakage(self) -> Leakage | None:
        return self.figures.after.leakage


def measure(evidence: Evidence) -> Iterator[Finding | Details]:
    data = evidence.data
    if data is None or not (evidence.vectors and data.attributes):
        return
    tested = int(evidence.tested.sum())
    yield Details({"rows": {"probe_train": len(data) - tested, "probe_test": tested}})
    yield from _packed_bits(evidence)
    worst: dict[str, _Probed] = {}
    for section in evidence.sections:
        if section.parts and section.attribute.overlap:
            warn(f"{section.name} is not probed, as its groups overlap. Each part is.")
            continue
        found = _probe_section(section, data, evidence)
        worst[section.name] = found[0]
        yield section.details(**found[0].fields)
        if found[0].below:
            yield Details({"encoder_leakage": {section.name: found[0].below}})
        parts = [worst[part.name] for part in section.parts]
        for each in found:
            finding = _finding(each, parts, evidence)
            is_minor = each is not found[0] or not _is_news(each, parts, evidence.settings.kept)
            finding = replace(finding, attribute=section.name)
            yield replace(finding, role="detail") if is_minor else finding
        if pooled := pooling_finding(found[0].name, found[0].figures, evidence.settings.kept):
            role: Role = "answer" if evidence.is_of_an_eraser else "detail"
            yield replace(pooled, attribute=section.name, role=role)
    if not any(worst[attribute.name].leakage for attribute in data.attributes):
        raise InputError(
            f"{len(data):,} rows are too few to probe: two groups each need three rows to "
            "train on and one to test. Pass more rows; a few hundred give a useful audit."
        )


def _probe_section(section: Section, data: Data, evidence: Evidence) -> list[_Probed]:
    """Groups that overlap are each probed against the rest. The most readable comes first.

    They share one allowance of false alarms, and so do all the intersections.
    """
    partitions = section.attribute.partitions() or [replace(section.attribute, overlap=None)]
    alike = len(evidence.sections) - len(data.attributes) if section.parts else len(partitions)
    probes = probe_table(evidence.settings.probes)
    if alike > _MOST_IN_FULL:
        probes = {name: probes[name] for name in QUICK_PROBES}
        warn(
            f"With over {_MOST_IN_FULL} intersections or overlapping groups, those get the "
            f"{len(probes)} quick probes and no MDL."
        )
    found = [
        _probe(each, data, evidence, probes, alike, bool(section.parts)) for each in partitions
    ]
    return sorted(found, key=lambda each: -each.leakage.interval[0] if each.leakage else 0)


def _probe(
    attribute: Attribute,
    data: Data,
    evidence: Evidence,
    probes: dict[str, Probe],
    alike: int,
    is_intersection: bool,
) -> _Probed:
    ready, tested = probe_ready(attribute, evidence.tested), attribute.take(evidence.tested).counts
    small = {
        attribute.groups[j]: int(tested[j]) for j in np.flatnonzero(~ready & (attribute.counts > 0))
    }
    if small:
        warn(
            f"In {attribute.name!r}, groups that are too small are left out of the probes: "
            f"{quoted(small)}."
        )
    counts = dict(zip(attribute.groups, attribute.counts.tolist(), strict=True))
    fields: dict[str, Any] = {"too_small": list(small)}
    if ready.sum() < 2:
        return _Probed(attribute.name, fields, AttributeAudit(counts, 0, AttributeFigures()), small)

    settings = evidence.settings
    views = evidence.vectors
    every = Probing.of(attribute.keep_groups(ready), evidence.tested, data.clusters, settings.seed)
    labels = evidence.label_strata
    with_mdl = alike <= _MOST_IN_FULL
    distinct = np.unique(copies(views[-1], data.attributes), True)[1] if with_mdl else None
    reading = read_attribute_back(views, every, probes, labels, distinct, FALSE_ALARMS / alike)
    main = reading.probing
    _warn_of_sampling(every, main, probes, evidence.tested)
    fields |= {
        "change": reading.change,
        "label_leakage": None if labels is None else main.from_labels(labels.codes),
    }
    sides = dict(zip(("after", "before"), reading.sides, strict=False))
    if not is_intersection:
        kept = labels.codes if labels and settings.kept else None
        for side, run in zip(list(sides), reading.posteriors, strict=True):
            sides[side] = sides[side] | {"pooled": read_pooled(main, run, kept) or None}
    below = None if is_intersection else evidence.encoder_vectors
    built: dict[str, Any] = {side: AttributeFigures(**each) for side, each in sides.items()}
    in_encoder = None if below is None else main.score(main.posteriors(below, probes))[0][0]
    figures = AttributeAudit(counts, 0, **fields, **built)
    return _Probed(attribute.name, fields | sides, figures, small, in_encoder)


def _finding(probed: _Probed, parts: list[_Probed], evidence: Evidence) -> Finding:
    name, settings = probed.name, evidence.settings
    checks = unprobed_checks(name, probed.unprobed, settings.min_group)
    if probed.leakage is None:
        headline = f"There are too few rows to probe {name}"
        summary = "Two of its groups each need three rows to train on and one to test."
        unmeasured = [] if parts else leakage_checks(name, probed.figures, settings)
        return Finding(
            "leakage", "leakage", "undecided", headline, summary, checks=checks + unmeasured
        )
    # A limit is set with an attribute's own chance in mind, so an intersection takes its parts'.
    chance = max((part.leakage.chance for part in parts if part.leakage), default=None)
    finding = leakage_finding(name, probed.figures, settings.kept, probed.below)
    is_bounded = evidence.vector_values is not None
    main = leakage_checks(name, probed.figures, settings, chance, is_bounded)
    return replace(finding, checks=main + checks)


def _is_news(probed: _Probed, parts: list[_Probed], kept: bool) -> bool:
    """An intersection can always be read if a part can, and that has then been said."""
    if not parts:
        return True
    return is_read(probed.figures, kept) and not any(is_read(p.figures, kept) for p in parts)


def _packed_bits(evidence: Evidence) -> Iterator[Finding]:
    if evidence.packed:
        advice = "If each byte holds eight coordinates, pass --packed-bits (packed_bits=True)."
        warn(f"The vectors are bytes. {advice} Probes cannot see into a byte.")
        headline = "The vectors may be packed bits, which the probes cannot read"
        yield Finding("leakage", "leakage", "undecided", headline, advice, role="caveat")


def _warn_of_sampling(
    every: Probing, main: Probing, probes: dict[str, Probe], tested: np.ndarray
) -> None:
    attribute = every.attribute
    train, test = (int(attribute.known[side].sum()) for side in (~tested, tested))
    limits = {f"The {name} probe trains on": (train, p.most_rows) for name, p in probes.items()}
    limits["Probes are tested on"] = test, MAX_TEST_ROWS
    limits["MDL codes"] = train + test, mdl.MAX_ROWS
    for what, (rows, limit) in limits.items():
        if rows > limit:
            warn(f"{what.replace('_', ' ')} a subsample of {limit:,} rows.")
    if small := [group for group in attribute.groups if group not in main.attribute.groups]:
        warn(
            f"In {attribute.name!r}, groups with few test rows are probed only against the "
            f"rest, and not in the headline: {quoted(small)}."
        )
