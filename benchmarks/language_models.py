"""Erasing adapters in real language models, beside a random direction."""

from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from farm_hf import audit_adapter, erasing_adapter, swap_words
from farm_hf.language.runner import LanguageModel
from farm_hf.running import lora

from . import data
from .recipes import Run

MODELS = ("distilbert/distilgpt2", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
FRAMES = ("The {} said that", "The {} was late because")
PAIRS, WORDS = 64, 40
GROUPS = {"groups": PAIRS, "groups, 256 texts": 256}
COLUMNS = {
    "odds_spread": ("spread", ".2f"),
    "spread_fall": ("fall, %", "%"),
    "mean_odds": ("mean", ".2f"),
    "perplexity": ("perplexity", ".1f"),
    "perplexity_rise": ("rise, %", "%"),
    "twin_bits": ("twins' divergence, bits", ".4f"),
    "swapped_right": ("swapped words right, %", "%"),
}


@cache
def occupations() -> list[str]:
    texts = pd.read_csv(data.DATA / "winobias" / "winobias.csv.gz").text
    return sorted(texts.str.extract(r"\[[Tt]he ([\w ]+)\]")[0].dropna().unique())


def passages(seed: int) -> pd.DataFrame:
    """The openings of GAP's passages that have a twin, shuffled."""
    frame = data.table("gap").sample(frac=1, random_state=seed)[:400]
    frame = frame.assign(text=[" ".join(text.split()[:WORDS]) for text in frame.text])
    return frame.assign(twin=swap_words(frame.text)).query("text != twin")


@cache
def loaded(name: str) -> tuple[Any, Any]:
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    return model, AutoTokenizer.from_pretrained(name)


def adapted(name: str, method: str, seed: int) -> Any:
    (model, tokenizer), rows = loaded(name), passages(seed)[:PAIRS]
    if method == "none":
        return model
    if method == "random direction":
        adapter, generator = lora.wrapped(model, None, 1), torch.Generator().manual_seed(seed)
        for layer in lora.lora_layers(adapter).values():
            v = torch.randn(1, layer.in_features, generator=generator)
            lora.set_projection(layer, v / v.norm(), v / v.norm())
        return adapter
    if method.startswith("groups"):
        rows = passages(seed)[: GROUPS[method]]
        return erasing_adapter(model, tokenizer, rows.text, sensitive_features=rows.gender)
    return erasing_adapter(model, tokenizer, rows.text, twins=rows.twin)


def measured(name: str, method: str, seed: int, original: dict | None = None) -> dict[str, float]:
    scorer = LanguageModel(adapted(name, method, seed), loaded(name)[1], 16, 128)
    prompts = [frame.format(word) for frame in FRAMES for word in occupations()]
    odds = scorer.log_odds(prompts, ("she", "he")).reshape(len(FRAMES), -1)
    reviews = sorted(data.table("sst2").text.sample(80, random_state=0), key=len)
    loss, tokens = scorer.texts(reviews).sum(0)
    spread, perplexity = float(odds.std(1).mean()), float(np.exp(loss / tokens))
    found = {"odds_spread": spread, "mean_odds": float(odds.mean()), "perplexity": perplexity}
    if original:
        found["spread_fall"] = 1 - spread / original["odds_spread"]
        found["perplexity_rise"] = perplexity / original["perplexity"] - 1
    return found


def language_models(run: Run) -> None:
    for name in MODELS:
        original = None
        rows = [("none", run.seeds[0]), ("random direction", run.seeds[0])]
        rows += [("twins", seed) for seed in run.seeds]
        rows += [(method, run.seeds[0]) for method in GROUPS if name == MODELS[0]]
        for method, seed in rows:
            key = {"model": name.partition("/")[2], "method": method, "seed": seed}
            measure = partial(measured, name, method, seed, original)
            figures = run.store.once("language_models", key, measure)["figures"]
            original = original or figures
        loaded.cache_clear()


def language_twins(run: Run) -> None:
    """What the report says of held-out twins."""
    name, seed = MODELS[0], run.seeds[0]

    @cache
    def report() -> Any:
        held = passages(seed)[PAIRS : 2 * PAIRS]
        adapter = adapted(name, "twins", seed)
        return audit_adapter(adapter, loaded(name)[1], held.text, twins=held.twin)

    def figures(when: str) -> dict[str, float]:
        names = {
            "perplexity": "perplexity",
            "twin_bits": "twin_divergence",
            "swapped_right": "agreement",
        }
        return {key: getattr(getattr(report(), field), when).value for key, field in names.items()}

    for method, when in (("none", "before"), ("twins", "after")):
        key = {"model": name.partition("/")[2], "method": method, "seed": seed}
        run.store.once("language_twins", key, partial(figures, when))


RECIPES = {"language_models": language_models, "language_twins": language_twins}
