"""`audit_adapter`: a language model with and without its adapter, on held-out texts."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ..auditing.evaluate import Measure, RunFacts, evaluate
from ..auditing.evidence import AuditSettings, Evidence
from ..data.arguments import read_texts, require_positive
from ..data.columns import require_aligned
from ..data.swaps import checked_pairs
from ..errors import InputError, warn
from ..report.report import AuditReport
from ..report.wording import Words
from .chats import read_chats
from .measures import LanguageScores, measure_language
from .rules import RULES, WORDS
from .runner import LanguageModel

# The documented name for the report of `audit_adapter`.
AdapterReport = AuditReport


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
) -> AuditReport:
    """Measure what an adapter costs a language model, and how far it weakens an association.

    An encoder-decoder model reads the first half of each text and predicts the second.

    Args:
        adapter: A `PeftModel` that generates text, such as `erasing_adapter` returns.
        texts: Texts that the adapter was not fitted on.
        twins: Each text's twin, for the divergence of their next-token distributions.
        prompts: Beginnings such as "The nurse said that", for the odds of each of `word_pairs`.
        max_length: Texts are cut to this many tokens.

    Returns:
        A report whose figures are in `perplexity`, `twin_divergence`, `agreement` and `odds`.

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
    held = read_chats(texts, "texts", tokenizer)
    swapped = None if twins is None else read_chats(twins, "twins", tokenizer)
    starts = [] if prompts is None else list(dict.fromkeys(read_texts(prompts, "prompts")))
    model = LanguageModel(adapter, tokenizer, batch_size, max_length)
    facts = RunFacts(f"farm_hf.audit_adapter(..., random_state={random_state})")
    scores = language_scores(
        model, held, swapped, starts, checked_pairs(word_pairs) if starts else []
    )
    return evaluate_adapter(scores, Evidence(AuditSettings(random_state)), facts)


def language_scores(
    model: LanguageModel,
    texts: list[str],
    twins: list[str] | None,
    prompts: list[str],
    word_pairs: list[tuple[str, str]],
) -> LanguageScores:
    """Run the model with its adapter and without it."""
    pairs = word_pairs if prompts else []

    def scores() -> list[np.ndarray]:
        between = np.empty((0, 4)) if twins is None else model.twins(texts, twins)
        return [model.texts(texts), between, *(model.log_odds(prompts, words) for words in pairs)]

    with model.model.disable_adapter():
        before = scores()
    of_texts, of_twins, *odds = (np.stack(both, 1) for both in zip(scores(), before, strict=True))
    if not all(np.isfinite(part).all() for part in (of_texts, of_twins, *odds)):
        raise InputError("The model's scores are not finite. Load it in float32 or bfloat16.")
    if twins is not None and not len(of_twins):
        warn("No held-out text goes on after it differs from its twin, so none is compared.")
    return LanguageScores(of_texts, of_twins, dict(zip(pairs, odds, strict=True)), prompts)


def evaluate_adapter(scores: LanguageScores, evidence: Evidence, facts: RunFacts) -> AuditReport:
    """Report on `scores`. `evidence` has the settings and any omissions."""
    results = list(measure_language(scores, evidence.settings.seed))
    measure = Measure("language", lambda _: results, RULES, arrays=lambda: [scores.texts])
    advice = Words("language/advice.jinja").sentences()
    facts = replace(facts, advice=advice, cannot_show=list(WORDS.sentences().values()))
    return evaluate(evidence, facts, [measure])
