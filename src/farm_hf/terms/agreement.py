"""Does a repaired model still answer the user's own texts as the original did?"""

from collections.abc import Iterator

import numpy as np

from ..auditing.evidence import Evidence, Fidelity
from ..auditing.figures import Estimate
from ..auditing.findings import Check, Figure, Finding, Grade, Sample
from ..auditing.measures.task_score import score_finding
from ..auditing.statistics.bootstrap import Resampler, estimate, paired
from ..report.wording import number, with_interval

_ENOUGH_AGREEMENT = 0.9
# Scores that keep less than this share of their size lower every spread by that alone.
_DAMPED = 0.8
_ON_WHAT = {
    "texts": "of your texts get the same decision",
    "pairs": "of the pairs of your texts keep their order for a query",
}


def measure(evidence: Evidence) -> Iterator[Finding]:
    found, seed = evidence.fidelity, evidence.settings.seed
    if found is None:
        return
    has_truth = found.ndcg is not None or evidence.decided is not None
    resampler = Resampler(np.arange(len(found.agree)), seed)
    yield _agreement(found, resampler, has_truth)
    if found.ndcg is not None:
        by_query = Resampler(np.arange(len(found.ndcg)), seed).means(found.ndcg)[:, 0]
        beside = "each query ranks its relevant texts among 20"
        figure = Figure.paired(
            "nDCG@10", paired(by_query, 1), form=".3f", beside=beside, name="ndcg@10"
        )
        yield score_finding("relevance", "Relevance", figure, Sample("queries", len(found.ndcg)))


def _agreement(found: Fidelity, resampler: Resampler, has_truth: bool) -> Finding:
    """Without labels or judgements, every changed answer counts as a loss."""
    agree = estimate(resampler.means(found.agree[:, None], are_shares=True)[:, 0, 0].clip(0, 1))
    size = paired(resampler.means(found.sizes)[:, 0])
    assert size.before is not None
    kept = size.after.value / max(size.before.value, 1e-12)
    grade: Grade = "good"
    headline = "The model still answers your texts as it did"
    if agree.high < _ENOUGH_AGREEMENT:
        grade = "warning" if has_truth else "harm"
        headline = "The model answers many of your texts differently"
    elif kept < _DAMPED:
        grade, headline = "warning", "The model's scores shrank, which lowers every gap by itself"
    elif agree.low < _ENOUGH_AGREEMENT - 0.05:
        grade, headline = "undecided", "There are too few texts to tell whether the answers held"
    changed = Estimate(1 - agree.value, (1 - agree.high, 1 - agree.low))
    sample = Sample("texts or queries", len(found.agree), changed.value)
    return Finding(
        "agreement",
        "usefulness",
        grade,
        headline,
        f"{with_interval(agree, '.1%')} {_ON_WHAT[found.unit]}. The size of the "
        f"{found.size_name} is {number(kept, '.0%')} of what it was.",
        figures=[
            Figure("Agreement with the original", agree, name="agreement"),
            Figure.paired(f"Size of the {found.size_name}", size, form=".3g"),
        ],
        checks=[]
        if has_truth
        else [Check("max_loss", "The share of changed answers", changed, [sample])],
    )
