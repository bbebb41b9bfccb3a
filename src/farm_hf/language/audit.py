"""`audit_adapter`: a language model with and without its adapter, on held-out texts."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..auditing.evaluate import measure_all
from ..auditing.evidence import AuditSettings, Evidence, LanguageScores
from ..data.arguments import read_texts, require_positive
from ..data.columns import require_aligned
from ..data.swaps import checked_pairs
from ..errors import InputError, warn
from .report import AdapterReport
from .runner import LanguageModel
from .tokens import length_limit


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
    held = read_texts(texts, "texts", tokenizer)
    swapped = None if twins is None else read_texts(twins, "twins", tokenizer)
    starts = [] if prompts is None else list(dict.fromkeys(read_texts(prompts, "prompts")))
    pairs = checked_pairs(word_pairs) if starts else []
    model = LanguageModel(adapter, tokenizer, batch_size, length_limit(adapter.config, max_length))

    def scores() -> list[np.ndarray]:
        between = np.empty((0, 4)) if swapped is None else model.twins(held, swapped)
        return [model.texts(held), between, *(model.log_odds(starts, words) for words in pairs)]

    with adapter.disable_adapter():
        before = scores()
    likelihoods, between, *odds = map(np.stack, zip(before, scores(), strict=True))
    if not all(np.isfinite(part).all() for part in (likelihoods, between, *odds)):
        raise InputError("The model's scores are not finite. Load it in float32 or bfloat16.")
    by_words = dict(zip(pairs, odds, strict=True))
    language = LanguageScores(likelihoods, None if swapped is None else between, by_words, starts)
    found = measure_all(Evidence(AuditSettings(random_state), language=language))
    for note in found.notes:
        warn(note)
    return AdapterReport(**found.details, notes=found.notes)
