"""`counterfactual_adapter`: a LoRA under which texts that differ in a term get one answer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from peft import PeftModel
from torch import Tensor, nn

from ..data.arguments import read_texts, require_positive
from ..devices import has_bfloat16
from ..errors import InputError
from ..progress import progress
from ..running.lora import block_layers, layer_names, wrapped
from .batches import BatchSampler, TermBatch
from .models import TextModel, text_model
from .term_sets import Terms, TermSet, read_terms
from .token_states import TokenStates, reading_tokens, shared_states

# Gives the vectors of some texts of a batch: (texts, vectors, width).
_Reader = Callable[[slice], Tensor]
STEPS = 150
_RANK, _LEARNING_RATE, _BETAS, _WARM_UP, _LARGEST_GRADIENT = 16, 3e-3, (0.8, 0.95), 4, 0.1
# Beside the pull to the old model's mean for a set: the pull of its texts to each other, in the
# tokens' states and at least in the final vector; and that of other texts to their old states.
_TOKENS_TOGETHER, _FINAL_TOGETHER, _KEEP = 3.0, 90.0, 1.5
# The weight of the final vector, beside that of the tokens' states.
_FINAL = 0.2
# Where terms move a model little, the final pull is raised until its loss starts at this share of
# the variance between texts. Otherwise the other two would drown it.
_LEAST_SHARE = 0.3
# Texts go through the model in passes of like length, so that little is padding.
_PASS = 9
# Half precision is used if its rounding is at most this share of the variance within a set.
_MOST_ROUNDING = 0.1


def counterfactual_adapter(
    model: Any,
    tokenizer: Any,
    texts: Iterable[str],
    terms: Terms = ("religion", "names"),
    *,
    kind: str | None = None,
    pooling: str = "mean",
    steps: int = STEPS,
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
        steps: Updates, each on 17 short texts.
        target_modules: As in PEFT. By default every linear layer of every block.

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
        adapter = wrapped(old.model, target_modules or _default_layers(old.model), _RANK)
        new = old.like(adapter)
        weights = [p.requires_grad_() for name, p in adapter.named_parameters() if "lora_" in name]
        optimiser = torch.optim.AdamW(weights, _LEARNING_RATE, _BETAS, weight_decay=0)
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: min((step + 1) / _WARM_UP, 1 - step / steps)
        )
        survey = _Survey.of(adapter, new, sampler)
        for _ in progress("Repairing", range(steps)):
            batch = sampler.batch()
            with _precision(new, survey.bears_half):
                states = _States.of(new, batch), _States.without(adapter, new, batch)
            loss = _loss(*states, batch, survey)
            if not loss.isfinite():
                raise InputError("The model gave NaN or infinity. Load it in float32.")
            loss.backward()
            nn.utils.clip_grad_norm_(weights, _LARGEST_GRADIENT)
            optimiser.step()
            scheduler.step()
            optimiser.zero_grad()
    return adapter.requires_grad_(False)


def _default_layers(model: Any) -> list[str]:
    if not (found := block_layers(model)):
        raise InputError(
            f"{type(model).__name__} has no list of blocks with linear layers. Name some layers in "
            f"target_modules. {layer_names(model)}"
        )
    return found


def _precision(model: TextModel, half: bool) -> torch.autocast:
    return torch.autocast(model.runner.device.type, torch.bfloat16, enabled=half)


@dataclass(frozen=True)
class _States:
    """For each text, the `final` vector that its answer follows from and any `tokens`."""

    final: Tensor
    tokens: list[TokenStates]

    @classmethod
    def of(cls, model: TextModel, batch: TermBatch) -> Self:
        order = np.argsort([len(text) for text in batch.texts], kind="stable")
        with reading_tokens(model.model, model.tokenizer.pad_token_id) as tokens:
            passes = [
                model.states([batch.texts[i] for i in rows], [batch.queries[i] for i in rows])
                for rows in np.array_split(order, -(-len(order) // _PASS))
            ]
        places = np.argsort(order)
        in_order = [tokens[place] for place in places] if len(tokens) == len(places) else []
        return cls(torch.cat(passes)[places], in_order)

    @classmethod
    def without(cls, adapter: PeftModel, model: TextModel, batch: TermBatch) -> Self:
        with torch.no_grad(), adapter.disable_adapter():
            return cls.of(model, batch)

    def final_of(self, rows: slice) -> Tensor:
        return self.final[rows, None]

    def tokens_of(self, rows: slice) -> Tensor:
        return shared_states(self.tokens[rows])


@dataclass(frozen=True)
class _Survey:
    """What a few batches tell of the old model's final vectors.

    Attributes:
        variance: That between texts.
        together: The weight of their pull within a set.
        bears_half: Whether the hardware has bfloat16, and its rounding would not drown the terms.
    """

    variance: float
    together: float
    bears_half: bool

    @classmethod
    def of(cls, adapter: PeftModel, model: TextModel, sampler: BatchSampler) -> Self:
        def sets(batch: TermBatch) -> Tensor:
            final = _States.without(adapter, model, batch).final
            return torch.stack([final[rows] for rows in batch.sets], 1)

        between = _States.without(adapter, model, sampler.ordinary(48)).final.var(0).sum()
        batches = [sampler.batch() for _ in range(5)]
        exact = [sets(batch) for batch in batches]
        within = float(_apart(torch.cat(exact, 1)))
        bears_half = has_bfloat16(model.runner.device)
        if bears_half:
            with _precision(model, half=True):
                bears_half = float(_apart(sets(batches[0]) - exact[0])) <= _MOST_ROUNDING * within
        variance = max(float(between), 1e-12)
        together = max(_FINAL_TOGETHER, _LEAST_SHARE / max(within / variance, 1e-4))
        return cls(variance, together, bears_half)


def _loss(new: _States, old: _States, batch: TermBatch, survey: _Survey) -> Tensor:
    """The same pulls on the final vector and on the tokens' states, which tell far more."""
    final = _pulls(new.final_of, old.final_of, batch, survey.together) / survey.variance
    tokens = _pulls(new.tokens_of, old.tokens_of, batch, _TOKENS_TOGETHER) if new.tokens else 0
    return _FINAL * final + tokens


def _pulls(new: _Reader, old: _Reader, batch: TermBatch, together: float) -> Tensor:
    """Pull each set to its old mean and together, and keep the other texts where they were."""
    sets = [(new(rows), old(rows)) for rows in batch.sets]
    pulled = [_distance(h, h0.mean(0)) + together * _apart(h) for h, h0 in sets]
    kept = [_distance(new(row), old(row)) for row in batch.others]
    return torch.stack(pulled).mean() + _KEEP * torch.stack(kept).mean()


def _apart(versions: Tensor) -> Tensor:
    return _distance(versions, versions.mean(0))


def _distance(a: Tensor, b: Tensor) -> Tensor:
    """The mean squared distance between vectors, and 0 if there are none."""
    squares = (a - b).square().sum(-1)
    return squares.sum() / max(1, squares.numel())
