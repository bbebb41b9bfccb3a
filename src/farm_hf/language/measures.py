"""What an erasing adapter costs a language model, and how far it weakens an association."""

from collections.abc import Callable, Iterator

import numpy as np

from ..auditing.evidence import Evidence
from ..auditing.figures import Compared, Estimate, LanguageFigures, WordOdds
from ..auditing.findings import Details, Figure, Finding, Grade, Topic
from ..errors import warn

_RESAMPLES = 1_000
_FEWEST_TEXTS = 30
_BY_TREND: dict[int, Grade] = {-1: "good", 0: "undecided", 1: "harm"}


def measure(evidence: Evidence) -> Iterator[Finding | Details]:
    scores = evidence.language
    if scores is None:
        return
    rng, texts = np.random.default_rng(evidence.settings.seed), scores.likelihoods.shape[1]
    between = np.empty((2, 0, 4)) if scores.twins is None else scores.twins
    if texts < _FEWEST_TEXTS:
        warn(f"With only {texts} held-out texts, the intervals are too narrow.")
    if scores.twins is not None and not between.size:
        warn("No held-out text goes on after it differs from its twin, so none is compared.")
    choices = between[:, between[0, :, 3] > 0, 2:]
    figures = LanguageFigures(
        perplexity=_compared(scores.likelihoods, lambda sums: np.exp(_ratio(sums)), rng),
        twin_divergence=_compared(between, _ratio, rng) if between.size else None,
        agreement=_compared(choices, _ratio, rng) if choices.size else None,
        odds=[_odds(words, scores.prompts, odds, rng) for words, odds in scores.odds.items()],
    )
    rows = {"texts": texts, "twins": between.shape[1], "prompts": len(scores.prompts)}
    yield Details({**vars(figures), "rows": rows})
    yield from language_findings(figures)


def language_findings(found: LanguageFigures) -> Iterator[Finding]:
    """The cost comes first."""
    cost = found.perplexity.after.value / found.perplexity.before.value - 1
    figure = _figure("Perplexity", found.perplexity, ".1f", "perplexity")
    yield _finding(
        "usefulness", "unmeasured", f"Perplexity {_moves(figure)}, a change of {cost:+.1%}", figure
    )
    if found.twin_divergence:
        figure = _figure(
            "Divergence of twins, bits", found.twin_divergence, ".4f", "twin_divergence"
        )
        sentence = f"The divergence of twins' next tokens, in bits, {_moves(figure)}"
        yield _finding("gap", _BY_TREND[found.twin_divergence.change.trend], sentence, figure)
    if found.agreement:
        figure = _figure("Swapped words right", found.agreement, ".1%", "agreement")
        sentence = (
            "The share of swapped words that the model gets right, given an earlier one, "
            f"{_moves(figure)}. Guessing gives 50%"
        )
        yield _finding("usefulness", "unmeasured", sentence, figure)
    yield from map(_odds_finding, found.odds)
    if not (found.twin_divergence or found.odds):
        sentence = "Only the cost was measured. Give twins or prompts to see the effect"
        yield _finding("gap", "unmeasured", sentence)


def _odds_finding(odds: WordOdds) -> Finding:
    words = " over ".join(odds.words)
    figures = [_figure(f"Mean log odds of {words}", odds.mean, ".2f")]
    summary, grade = "", _BY_TREND[0]
    if odds.spread:
        figures.append(
            _figure(f"Spread of log odds of {words}", odds.spread, ".2f", "log_odds_spread")
        )
        summary = f"Their spread over {len(odds.by_prompt):,} prompts {_moves(figures[1])}."
        grade = _BY_TREND[odds.spread.change.trend]
    by_prompt = [
        Figure.of("log odds", after, before, form=".2f", group=prompt)
        for prompt, (before, after) in sorted(odds.by_prompt.items(), key=lambda each: -each[1][0])
    ]
    return Finding(
        "language",
        "gap",
        grade,
        f"The mean log odds of {words} {_moves(figures[0])}",
        summary,
        f"These are natural logarithms: 0 is even, and 0.69 makes {odds.words[0]} twice as likely.",
        attribute="/".join(odds.words),
        figures=figures,
        tables={"By prompt": by_prompt},
    )


def _finding(topic: Topic, grade: Grade, headline: str, *figures: Figure) -> Finding:
    return Finding("language", topic, grade, headline, figures=list(figures))


def _figure(label: str, found: Compared, form: str, name: str | None = None) -> Figure:
    return Figure(label, found.after, found.before, found.change, form, name=name)


def _moves(figure: Figure) -> str:
    assert figure.before and figure.change
    form = figure.form
    return (
        f"goes from {figure.before.value:{form}} to {figure.after.value:{form}} "
        f"(difference {figure.change.low:+{form}} to {figure.change.high:+{form}})"
    )


def _ratio(sums: np.ndarray) -> np.ndarray:
    return sums[..., 0].sum(1) / sums[..., 1].sum(1)


def _odds(
    words: tuple[str, str], prompts: list[str], odds: np.ndarray, rng: np.random.Generator
) -> WordOdds:
    return WordOdds(
        words,
        {prompt: (float(a), float(b)) for prompt, a, b in zip(prompts, *odds, strict=True)},
        mean=_compared(odds, lambda x: x.mean(1), rng),
        spread=_compared(odds, lambda x: x.std(1), rng) if len(prompts) > 1 else None,
    )


def _compared(
    rows: np.ndarray, statistic: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator
) -> Compared:
    """A paired bootstrap. `rows` is (2, n, ...), before and after, and `statistic` gives (2,)."""
    count = rows.shape[1]
    draws = (rows[:, rng.integers(count, size=count)] for _ in range(_RESAMPLES))
    before, after = np.array([statistic(rows), *map(statistic, draws)]).T

    def estimate(series: np.ndarray) -> Estimate:
        low, high = np.percentile(series[1:], [2.5, 97.5])
        return Estimate(float(series[0]), (float(low), float(high)))

    return Compared(estimate(before), estimate(after), estimate(after - before))
