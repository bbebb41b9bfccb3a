"""`audit_adapter`: a language model with and without its adapter, on held-out texts."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ...data.attributes import require_aligned
from ...data.swaps import checked_pairs
from ...data.tokens import length_limit, read_texts, require_positive
from ...errors import InputError, noting, warn
from ..results import Estimate
from .report import AdapterReport, Compared, WordOdds
from .scores import Scorer

_RESAMPLES = 1_000
_FEWEST_TEXTS = 30


def audit_adapter(
    adapter: Any,
    tokenizer: Any,
    texts: Iterable[str],
    *,
    twins: Iterable[str] | None = None,
    prompts: Iterable[str] | None = None,
    word_pairs: Iterable[tuple[str, str]] = (("she", "he"),),
    batch_size: int = 8,
    max_length: int = 128,
    random_state: int = 0,
) -> AdapterReport:
    """Measure what an adapter costs a language model, and how far it weakens an association.

    An encoder-decoder model reads the first half of each text and predicts the second.

    Args:
        adapter: A `PeftModel` that generates text, such as `erasing_adapter` returns.
        texts: Texts that the adapter was not fitted on.
        twins: Each text's twin, for the divergence of their next-token distributions.
        prompts: Beginnings such as "The nurse said that", for the odds of each of `word_pairs`.
        max_length: Texts are cut to this many tokens.

    Example:
        >>> from transformers import AutoModelForCausalLM
        >>> model = AutoModelForCausalLM.from_pretrained(ENCODER, is_decoder=True)
        >>> texts = [row["text"] for row in rows]
        >>> twins = farm_hf.swap_words(texts)
        >>> adapter = farm_hf.erasing_adapter(model, tokenizer, texts[:4], twins=twins[:4])
        >>> report = farm_hf.audit_adapter(adapter, tokenizer, texts[4:], prompts=["the day"])
        >>> report.odds[0].words
        ('she', 'he')
    """
    if not hasattr(adapter, "disable_adapter") or not adapter.can_generate():
        raise InputError(
            f"audit_adapter needs a PeftModel that generates text, and got a "
            f"{type(adapter).__name__} that does not. Pass what erasing_adapter returns for a "
            "language model, before merging it."
        )
    require_positive(batch_size=batch_size, max_length=max_length)
    require_aligned({"texts": texts, "twins": twins})
    held = read_texts(texts, "texts")
    swapped = None if twins is None else read_texts(twins, "twins")
    starts = [] if prompts is None else list(dict.fromkeys(read_texts(prompts, "prompts")))
    pairs = checked_pairs(word_pairs) if starts else []
    scorer = Scorer(adapter, tokenizer, batch_size, length_limit(adapter.config, max_length))

    def scores() -> list[np.ndarray]:
        odds = [scorer.log_odds(starts, words) for words in pairs]
        between = np.empty((0, 4)) if swapped is None else scorer.twins(held, swapped)
        return [scorer.texts(held), between, *odds]

    was_training = adapter.training
    try:
        with adapter.eval().disable_adapter():
            before = scores()
        likelihoods, between, *odds = map(np.stack, zip(before, scores(), strict=True))
    finally:
        adapter.train(was_training)
    if not all(np.isfinite(part).all() for part in (likelihoods, between, *odds)):
        raise InputError("The model's scores are not finite. Load it in float32 or bfloat16.")

    rng = np.random.default_rng(random_state)
    chosen = between[:, between[0, :, 3] > 0, 2:]
    with noting() as notes:
        if likelihoods.shape[1] < _FEWEST_TEXTS:
            warn(f"With only {likelihoods.shape[1]} held-out texts, the intervals are too narrow.")
        if swapped is not None and not between.size:
            warn("No held-out text goes on after it differs from its twin, so none is compared.")
    return AdapterReport(
        perplexity=_compared(likelihoods, lambda sums: np.exp(_ratio(sums)), rng),
        twin_divergence=_compared(between, _ratio, rng) if between.size else None,
        agreement=_compared(chosen, _ratio, rng) if chosen.size else None,
        odds=[_odds(words, starts, found, rng) for words, found in zip(pairs, odds, strict=True)],
        rows={"texts": likelihoods.shape[1], "twins": between.shape[1], "prompts": len(starts)},
        notes=notes,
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
