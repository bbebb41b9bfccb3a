"""`counterfactual_adapter`: a LoRA under which texts that differ in a term get one answer."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from peft import PeftModel
from torch import Tensor, nn
from tqdm.auto import trange
from transformers.pytorch_utils import Conv1D

from ..data.arguments import read_texts, require_positive
from ..errors import InputError
from ..running.lora import layer_names, wrapped
from .batches import BatchSampler, TermBatch
from .models import TextModel, text_model
from .term_sets import Terms, TermSet, read_terms

_RANK, _BLOCKS, _LEARNING_RATE = 16, 3, 2e-3
# Beside the pull to the old model's median for a set: the least pull of its texts to each other,
# and that of other texts to their old states.
_TOGETHER, _KEEP = 6.0, 0.5
# Where terms move a model little, the pull is raised until its loss starts at this share of the
# variance between texts. Otherwise the other two would drown it.
_LEAST_SHARE = 0.2
# Attention's value projection and the feed-forward layers, as the common families name them.
_TARGETS = re.compile(
    r"\.(\d+)\..*(?:\bvalue|value_proj|v_lin|v_proj|\bv|lin[12]|fc[12]|intermediate\.dense"
    r"|(?<!attention\.)output\.dense|mlp\.\w+)$"
)
# Texts go through the model in passes of like length, so that little is padding.
_PASS = 8


def counterfactual_adapter(
    model: Any,
    tokenizer: Any,
    texts: Iterable[str],
    terms: Terms = ("religion", "names"),
    *,
    kind: str | None = None,
    pooling: str = "mean",
    steps: int = 150,
    target_modules: str | Sequence[str] | None = None,
    random_state: int = 0,
) -> PeftModel:
    """A LoRA adapter under which texts that differ only in a term get one answer.

    Other texts keep the old model's answer. It needs no labels, and `model` is not changed, even
    by `merge_and_unload()`. It is the wrong tool where the term matters: for moderation that must
    see who is attacked, or a search for a person by name.

    Args:
        model: A classifier, an embedding model or a reranker. For a `SentenceTransformer` or a
            `CrossEncoder`, pass None as the tokenizer; the adapter is then for its first module.
        texts: Texts like those that the model will see. They may hold `{term}` or `{name}`.
        terms: The names of our lists, or your own as `{group: [terms]}`.
        kind: "classifier", "encoder" or "reranker", if the model's class does not say.
        pooling: "mean", "cls", "max" or "lasttoken", for a bare transformers encoder.
        steps: Updates, each on 35 short texts.
        target_modules: As in PEFT. By default the value and feed-forward layers of the lowest
            three blocks.

    Example:
        >>> from transformers import AutoModel
        >>> model, texts = AutoModel.from_pretrained(ENCODER), [row["text"] for row in rows]
        >>> terms = {"women": ["she"], "men": ["he"]}
        >>> adapter = farm_hf.counterfactual_adapter(model, tokenizer, texts, terms, steps=2)
        >>> adapter.merge_and_unload().save_pretrained("repaired")
    """
    old = text_model(model, tokenizer, kind, pooling)
    given = read_texts(texts, "texts")
    return train_adapter(old, given, read_terms(terms), steps, random_state, target_modules)


def train_adapter(
    old: TextModel,
    texts: list[str],
    sets: list[TermSet],
    steps: int,
    seed: int,
    target_modules: str | Sequence[str] | None = None,
) -> PeftModel:
    require_positive(steps=steps)
    sampler = BatchSampler(texts, sets, np.random.default_rng(seed))
    with torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        adapter = wrapped(old.model, target_modules or _lowest_blocks(old.model), _RANK)
        new = old.like(adapter)
        weights = [p.requires_grad_() for name, p in adapter.named_parameters() if "lora_" in name]
        optimiser = torch.optim.AdamW(weights, _LEARNING_RATE, weight_decay=0)
        scheduler = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
        variance = _old_states(adapter, new, sampler.ordinary(64)).var(0).sum().clamp(min=1e-12)
        trial = BatchSampler(texts, sets, np.random.default_rng([seed, 1]))
        moved = _moved_by_terms(adapter, new, trial) / float(variance)
        together = max(_TOGETHER, _LEAST_SHARE / max(moved, 1e-4))
        for _ in trange(steps, desc="Repairing", disable=None, leave=False):
            batch = sampler.batch()
            states = _states(new, batch), _old_states(adapter, new, batch)
            loss = _loss(*states, batch, together) / variance
            if not loss.isfinite():
                raise InputError("The model gave NaN or infinity. Load it in float32.")
            loss.backward()
            nn.utils.clip_grad_norm_(weights, 1.0)
            optimiser.step()
            scheduler.step()
            optimiser.zero_grad()
    return adapter.requires_grad_(False)


def _lowest_blocks(model: Any) -> list[str]:
    layers = (name for name, m in model.named_modules() if isinstance(m, (nn.Linear, Conv1D)))
    found = [name for name in layers if (m := _TARGETS.search(name)) and int(m[1]) < _BLOCKS]
    if not found:
        raise InputError(
            f"No layer of {type(model).__name__} is known to be a value or feed-forward layer. "
            f"Name some in target_modules. {layer_names(model)}"
        )
    return found


def _states(model: TextModel, batch: TermBatch) -> Tensor:
    order = np.argsort([len(text) for text in batch.texts], kind="stable")
    passes = [
        model.states([batch.texts[i] for i in rows], [batch.queries[i] for i in rows])
        for rows in np.array_split(order, -(-len(order) // _PASS))
    ]
    return torch.cat(passes)[np.argsort(order)]


@torch.no_grad()
def _old_states(adapter: PeftModel, model: TextModel, batch: TermBatch) -> Tensor:
    with adapter.disable_adapter():
        return _states(model, batch)


def _moved_by_terms(adapter: PeftModel, model: TextModel, sampler: BatchSampler) -> float:
    """The old model's variance within a set, over a few batches."""
    batches = [sampler.batch() for _ in range(4)]
    sets = torch.cat([_sets(_old_states(adapter, model, batch), batch) for batch in batches])
    return float(_distance(sets, sets.mean(1, keepdim=True)))


def _sets(states: Tensor, batch: TermBatch) -> Tensor:
    return states[: batch.sets * batch.set_size].view(batch.sets, batch.set_size, -1)


def _loss(new: Tensor, old: Tensor, batch: TermBatch, together: float) -> Tensor:
    """Pull each set to its old median and together, and keep the other texts where they were."""
    new_sets, others = _sets(new, batch), slice(batch.sets * batch.set_size, None)
    to_old = _distance(new_sets, _sets(old, batch).quantile(0.5, dim=1, keepdim=True))
    apart = _distance(new_sets, new_sets.mean(1, keepdim=True))
    return to_old + together * apart + _KEEP * _distance(new[others], old[others])


def _distance(a: Tensor, b: Tensor) -> Tensor:
    return (a - b).square().sum(-1).mean()
