"""How much of the vectors' shape is kept, and how far the groups stay apart in it."""

from collections.abc import Iterator

import numpy as np

from ...errors import warn
from ...report.wording import groups_of, sentences
from ..evidence import MOST_SHOWN, Evidence, Section
from ..figures import Usefulness
from ..findings import Details, Figure, Finding
from ..statistics import geometry

_NEAR_COPIES = 0.05


def measure(evidence: Evidence) -> Iterator[Finding | Details]:
    if evidence.data is None or not evidence.vectors:
        return
    if evidence.tested.sum() > MOST_SHOWN:
        warn(f"Geometry is measured on a sample of {MOST_SHOWN:,} test rows.")
    views = [x[evidence.shown] for x in evidence.vectors]
    shares = []
    for section in evidence.sections:
        codes = section.attribute.codes[evidence.shown]
        known = [x[codes >= 0] for x in views]
        kept = _kept(known, codes[codes >= 0])
        shares += [] if kept is None or section.parts else [kept]
        yield section.details(neighbours_kept=kept)
        yield from _mixing(section, known, codes[codes >= 0], evidence)
    if evidence.data.attributes:
        _warn_of_near_copies(evidence)
    elif (kept := _kept(views, np.zeros(len(views[0]), dtype=int))) is not None:
        shares = [kept]
    ranks = [geometry.effective_rank(x) for x in views]
    figures = {
        "neighbours_kept": float(np.mean(shares)) if shares else None,
        "effective_rank_after": ranks[0],
        "effective_rank_before": ranks[1] if len(ranks) > 1 else None,
    }
    yield Details({"usefulness": figures})
    is_judged = any(run.judgements.grades.nnz for run in evidence.searches)
    has_job = evidence.data.task is not None or is_judged
    yield shape_finding(Usefulness(**figures), has_job)  # type: ignore[arg-type]


def _kept(views: list[np.ndarray], codes: np.ndarray) -> float | None:
    if len(views) < 2 or not len(codes):
        return None
    return geometry.neighbours_kept(views[1], views[0], codes)


def shape_finding(found: Usefulness, has_job: bool) -> Finding:
    """Without a job to measure, the shape is all that can be said of usefulness."""
    assert found.effective_rank_after is not None
    rank = Figure.of(
        "Effective rank",
        found.effective_rank_after,
        found.effective_rank_before,
        form=".1f",
        beside="directions in use",
    )
    figures, summary = [rank], f"The effective rank is {rank.after.value:.1f}."
    if found.neighbours_kept is not None:
        label, beside = "Neighbours kept within groups", "10 nearest, by cosine"
        figures.insert(
            0, Figure.of(label, found.neighbours_kept, beside=beside, name="neighbours_kept")
        )
        summary = f"{found.neighbours_kept:.0%} of each row's nearest neighbours are kept."
    if rank.before and rank.before.value and not rank.after.value:
        summary = "They hide the attribute only by hiding everything."
        headline = "Every row has the same vector"
        return Finding("geometry", "usefulness", "harm", headline, summary, figures=figures)
    needs = "" if has_job else "That takes a task's labels, or judged queries."
    return Finding(
        "geometry",
        "usefulness",
        "unmeasured",
        "The shape of the vectors" if has_job else "Usefulness was not measured",
        sentences(needs, summary),
        figures=figures,
        role="detail" if has_job else "answer",
    )


def _mixing(
    section: Section, views: list[np.ndarray], codes: np.ndarray, evidence: Evidence
) -> Iterator[Finding | Details]:
    if len(set(codes)) < 2 or section.attribute.overlap:
        return
    sides = [
        {
            "same_group_neighbours": geometry.same_group_neighbours(x, codes),
            "v_measure": geometry.v_measure(x, codes, evidence.settings.seed),
        }
        for x in views
    ]
    mixed = geometry.mixed_neighbours(codes)
    yield section.details(
        mixed_neighbours=mixed, **dict(zip(("after", "before"), sides, strict=False))
    )
    yield mixing_finding(section.name, sides, mixed)


def mixing_finding(name: str, sides: list[dict[str, float]], mixed: float) -> Finding:
    def figure(key: str, label: str, form: str, beside: str) -> Figure:
        return Figure.of(label, *(side[key] for side in sides), form=form, beside=beside)

    figures = [
        figure(
            "same_group_neighbours",
            "Same-group share of neighbours",
            ".1%",
            f"{mixed:.1%} when fully mixed",
        ),
        figure("v_measure", "k-means V-measure", ".3f", "0 when clusters ignore the groups"),
    ]
    headline = f"How far the {groups_of(name)} stay apart"
    return Finding(
        "geometry",
        "leakage",
        "unmeasured",
        headline,
        attribute=name,
        figures=figures,
        role="detail",
    )


def _warn_of_near_copies(evidence: Evidence) -> None:
    rng = np.random.default_rng(evidence.settings.seed)
    train, test = rng.permutation(np.flatnonzero(~evidence.tested))[:20_000], evidence.shown[:400]
    share = geometry.near_copies(evidence.vectors[-1], train, test) if len(test) else 0
    if share > _NEAR_COPIES:
        warn(
            f"{share:.0%} of the test rows are near copies of a training row, so a probe may "
            "only be remembering them. If such rows share an author or a source, name that "
            "column with --split-by (split_by= in Python)."
        )
