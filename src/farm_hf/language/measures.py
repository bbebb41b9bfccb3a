"""What an erasing adapter costs a language model, and how far it weakens an association."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..auditing.estimates import Paired
from ..auditing.statistics.bootstrap import Resampler, paired


@dataclass(frozen=True)
class LanguageScores:
    """Each text's, pair's and prompt's sums, as (rows, 2, ...) with the adapted model first.

    `LanguageModel` says what the sums of `texts` and `twins` are. `odds` are by pair of words.
    `lists_prompts` lets the report name each prompt, which one in a model's folder may not.
    """

    texts: np.ndarray
    twins: np.ndarray
    odds: dict[tuple[str, str], np.ndarray]
    prompts: list[str]
    lists_prompts: bool = True


@dataclass(frozen=True)
class Perplexity:
    """The perplexity for each token of so many texts. Its inverse is the `score`."""

    perplexity: Paired
    score: Paired
    rows: int


@dataclass(frozen=True)
class TwinDivergence:
    """The mean Jensen-Shannon divergence of twins' next tokens after their first swap, in bits."""

    distance: Paired
    rows: int


@dataclass(frozen=True)
class SwapAccuracy:
    """How often the model prefers the second swapped word that agrees with the text so far."""

    share: Paired
    rows: int


@dataclass(frozen=True)
class WordOdds:
    """The natural log of the odds of the first word over the second, right after each prompt.

    `by_prompt` has them before and after. `spread` is their standard deviation over the prompts.
    """

    words: tuple[str, str]
    by_prompt: dict[str, tuple[float, float]]
    mean: Paired
    spread: Paired | None
    rows: int

    @property
    def attribute(self) -> str:
        return "/".join(self.words)

    @property
    def distance(self) -> Paired | None:
        return self.spread


@dataclass(frozen=True)
class Coverage:
    """What was measured: the numbers of texts, twins and prompts, and all the `odds`."""

    rows: dict[str, int]
    odds: list[WordOdds]


def measure_language(scores: LanguageScores, seed: int) -> Iterator[Any]:
    loss = _ratio(scores.texts, seed)
    yield Perplexity(paired(np.exp(loss)), paired(np.exp(-loss)), len(scores.texts))
    if len(twins := scores.twins):
        yield TwinDivergence(paired(_ratio(twins[..., :2], seed)), len(twins))
    if len(choices := twins[twins[:, 0, 3] > 0, :, 2:]):
        yield SwapAccuracy(paired(_ratio(choices, seed), most=1), len(choices))
    odds = [_odds(words, scores, seed) for words in scores.odds]
    yield from odds
    rows = {"texts": len(scores.texts), "twins": len(twins), "prompts": len(scores.prompts)}
    yield Coverage(rows, odds)


def _ratio(sums: np.ndarray, seed: int) -> np.ndarray:
    """The resampled ratio of totals to counts, which both models share: (1 + resamples, models)."""
    totals, counts = sums[..., 0], sums[:, :1, 1]
    resampler = Resampler(np.arange(len(sums)), seed, counts[:, 0])
    return resampler.means(totals / counts)[:, 0].clip(0)


def _odds(words: tuple[str, str], scores: LanguageScores, seed: int) -> WordOdds:
    odds, prompts = scores.odds[words], scores.prompts
    resampler = Resampler(np.arange(len(prompts)), seed)
    mean = paired(resampler.means(odds)[:, 0])
    spread = paired(np.sqrt(resampler.means((odds - odds.mean(0)) ** 2)[:, 0].clip(0)))
    by_prompt = dict(zip(prompts, map(tuple, odds[:, ::-1].tolist()), strict=True))
    listed = by_prompt if scores.lists_prompts else {}
    return WordOdds(words, listed, mean, spread if len(prompts) > 1 else None, len(prompts))
