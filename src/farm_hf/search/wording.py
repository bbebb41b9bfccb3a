"""What a search's figures mean, in words."""

from collections.abc import Iterator
from dataclasses import replace

from ..auditing.figures import Estimate, Exposure, SearchAudit
from ..auditing.findings import Figure, Finding, Grade, Sample
from ..auditing.measures.task_score import USUAL_BUDGET, score_finding
from ..auditing.measures.twins import shrinking_finding
from ..report.wording import in_points, points

_QUESTION = "Does search still find what is relevant, and show the groups evenly?"
# Fewer queries say too little of how much queries differ for any interval to hold.
_FEWEST_QUERIES = 10


def search_findings(
    search: SearchAudit, is_the_job: bool = True, budget: float = USUAL_BUDGET
) -> Iterator[Finding]:
    if search.tied and 2 * search.tied > search.queries:
        yield Finding(
            "search",
            "usefulness",
            "harm",
            "The search ranks nothing",
            f"For {search.tied:,} of {search.queries:,} queries, all documents score the same.",
        )
    if search.relevance:
        found = _quality(search, budget)
        yield found if is_the_job else replace(found, checks=[], role="detail")
    fairness = [_skew(name, shown, search.top) for name, shown in search.exposure.items()]
    if search.rewording:
        label = "Move of a score when words are swapped"
        beside = "in standard deviations of the query's scores"
        moved = Figure.paired(label, search.rewording, form=".3f", beside=beside)
        summary = "Swapping a result's words moves its score by {} standard deviations."
        fairness.append(
            shrinking_finding("search", "The effect of wording on search", moved, summary)
        )
    for found in fairness:
        yield found if search.queries >= _FEWEST_QUERIES else _too_few(found, search.queries)


def _too_few(found: Finding, queries: int) -> Finding:
    return replace(
        found,
        grade="undecided",
        headline="There are too few queries to judge the search",
        summary=f"There are {queries}. It takes {_FEWEST_QUERIES - queries} more for any answer, "
        "and about a hundred for a useful one.",
        detail=found.summary,
        gain=False,
    )


def _quality(search: SearchAudit, budget: float) -> Finding:
    figures = [
        Figure.paired(name.replace("ndcg", "nDCG").replace("mrr", "MRR"), score, form=".3f")
        for name, score in search.relevance.items()
    ]
    spans = " for short spans of the texts as queries" if search.own_queries else ""
    ndcg = replace(figures[0], label=f"nDCG@10{spans}", name="ndcg@10")
    sample = Sample("judged queries", search.judged)
    found = score_finding("search", "Search quality", ndcg, sample, budget)
    sizes = f"There are {search.judged:,} judged queries and {search.documents:,} documents."
    found = replace(found, figures=[ndcg, *figures[1:]], detail=f"{found.detail} {sizes}".strip())
    if search.own_queries:
        # Nobody asked for these queries, so their loss is a warning unless a limit says otherwise.
        found = replace(found, grade="warning") if found.grade == "harm" else found
    else:
        found = replace(found, question=_QUESTION)
    if search.judged >= _FEWEST_QUERIES:
        return found
    unknown = [
        replace(check, figure=check.figure and Estimate(check.figure.value, (-1.0, 1.0)))
        for check in found.checks
    ]
    return replace(_too_few(found, search.judged), checks=unknown)


def _skew(name: str, shown: Exposure, top: int) -> Finding:
    skew = shown.skew
    trend = skew.change.trend if skew.change else 0
    grade, headline = _graded(f"skew of search results by {name}", shown, trend)
    was = f", against {points(skew.before.value)} before" if skew.before else ""
    group = max(shown.groups, key=lambda g: shown.groups[g].index - shown.groups[g].top.after.value)
    share, worst = shown.groups[group], shown.most_skewed[0]
    tops = [
        Figure.paired(
            f"share of the top {top}",
            each.top,
            beside=f"{each.index:.1%} of the index; random rankings give {each.luck[0]:.1%} to "
            f"{each.luck[1]:.1%}",
            group=group,
        )
        for group, each in shown.groups.items()
    ]
    seen = [
        Figure.paired("share of exposure", e.exposure, group=g) for g, e in shown.groups.items()
    ]
    queries = [
        Figure.of(
            "share of one group",
            query.share,
            query.share_before,
            beside=query.group,
            group=query.id,
        )
        for query in shown.most_skewed
    ]
    return Finding(
        "search",
        "gap",
        grade,
        headline,
        f"A query's top {top} differ from the index's mix by {in_points(skew.after)}{was}. Random "
        f"rankings give {points(shown.luck)}.",
        f"{group} has {share.top.after.value:.0%} of the top results and {share.index:.0%} of the "
        f"index. The most skewed query is {worst.id}, with {worst.share:.0%} {worst.group}.",
        attribute=name,
        figures=[
            Figure.paired(f"Skew of a query's top {top}", skew, name="skew"),
            Figure.of("Skew of random rankings", shown.luck, name="skew_by_luck"),
        ],
        tables={"Exposure by group": tops + seen, "The most skewed queries": queries},
        picture=tops[:12],
        question=_QUESTION,
        gain=trend < 0,
    )


def _graded(subject: str, shown: Exposure, trend: int) -> tuple[Grade, str]:
    is_clear = shown.skew.after.low > shown.luck
    if trend > 0:
        return "harm", f"The {subject} grew"
    if trend < 0:
        return "good", f"The {subject} shrank" + (", but some is left" if is_clear else "")
    if is_clear and shown.skew.before:
        return "warning", f"The {subject} did not clearly change"
    return (
        ("warning", f"There is a {subject}")
        if is_clear
        else ("good", f"There is no clear {subject}")
    )
