"""`erasing_adapter`: an eraser inside a model, as an ordinary LoRA adapter."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from peft import PeftModel
from torch import Tensor

from ..data.arguments import require_positive
from ..data.attributes import Attribute
from ..data.columns import require_aligned
from ..data.groups import read_attributes
from ..devices import has_float64
from ..errors import InputError, quoted, warn
from ..running.lora import clear, lora_layers, set_projection, warn_of_other_mixers, wrapped
from .chats import read_chats
from .moments import Reader, projection
from .tokens import length_limit, warn_of_unrelated

_FEWEST_TEXTS = 32


def erasing_adapter(
    model: Any,
    tokenizer: Any,
    texts: Iterable[str],
    *,
    twins: Iterable[str] | None = None,
    sensitive_features: Any = None,
    target_modules: str | Sequence[str] | None = None,
    rank: int | None = None,
    batch_size: int = 8,
    max_length: int = 128,
) -> PeftModel:
    """A LoRA adapter that removes an attribute's directions from what some linear layers read.

    It takes one forward pass over the texts, on the model's device and in its precision, and no
    training. `model` is not changed, even by `merge_and_unload()`. The adapter weakens one
    association and makes no model safe or unbiased; `audit_adapter` measures effect and cost.

    Args:
        model: A transformers model, such as GPT-2, Llama or T5. It may be quantised or offloaded.
        texts: A list of texts like those that the model will see. A few dozen can do. Each
            may be a list of messages, which the tokenizer's chat template writes out.
        twins: Each text with the attribute changed, as from `swap_words`. Lengths may differ.
        sensitive_features: In place of twins, each text's group: one column or several, some
            unknown. Whatever else differs between the groups is removed with the attribute.
        target_modules: As in PEFT. By default, the output projection of each attention layer.
        rank: Directions to remove in each layer. By default 1, or one less than the groups.
        batch_size: Texts in a forward pass, each with its twin.
        max_length: Texts are cut to this many tokens.

    Example:
        >>> from transformers import AutoModelForCausalLM
        >>> model = AutoModelForCausalLM.from_pretrained(ENCODER, is_decoder=True)
        >>> texts = [row["text"] for row in rows]
        >>> twins = farm_hf.swap_words(texts)
        >>> farm_hf.erasing_adapter(model, tokenizer, texts, twins=twins).save_pretrained("adapter")
    """
    if (twins is None) == (sensitive_features is None):
        raise InputError(
            "Pass either twins, such as twins=swap_words(texts), or sensitive_features; not both."
        )
    require_aligned({"texts": texts, "twins": twins, "sensitive_features": sensitive_features})
    originals = read_chats(texts, "texts", tokenizer)
    attributes = [] if twins is not None else read_attributes(sensitive_features, name="attribute")
    attributes = [part for attribute in attributes for part in attribute.partitions()]
    spanned = sum(int((attribute.counts > 0).sum()) - 1 for attribute in attributes)
    rank = max(1, spanned) if rank is None else rank
    require_positive(rank=rank, batch_size=batch_size, max_length=max_length)
    if attributes and rank > spanned:
        raise InputError(
            f"rank is {rank}, but these groups differ in {spanned}. Pass that or less."
        )

    # Weights made in inference mode could not be merged outside it.
    with torch.inference_mode(False), torch.no_grad():
        adapter = wrapped(model, target_modules, int(rank))
        layers = lora_layers(adapter)
        if rank > (width := min(layer.in_features for layer in layers.values())) - 2:
            raise InputError(f"rank is {rank}, and a layer reads {width} values. Pass a few.")
        limit = length_limit(model.config, max_length)
        reader = Reader(adapter.get_base_model(), tokenizer, layers, limit, batch_size)
        if twins is not None:
            scatters = _twin_scatters(reader, originals, read_chats(twins, "twins", tokenizer))
        else:
            scatters = _group_scatters(reader, originals, attributes)
        for layer in layers.values():
            clear(layer)
        for name, scatter in scatters:
            if not scatter.isfinite().all():
                raise InputError(f"{name} read NaN or infinity. Load the model in float32.")
            scatter = scatter if has_float64(scatter.device) else scatter.cpu()
            moments = reader.moments[name]
            directions, readers = projection(scatter, moments, rank)
            set_projection(layers[name], directions.to(moments.dtype), readers)
    if target_modules is None:
        warn_of_other_mixers(adapter)
    if missed := [name for name in layers if name not in reader.moments]:
        warn(f"The texts' tokens do not all pass {quoted(missed, 3)}, so these erase nothing.")
    return adapter


def _twin_scatters(
    reader: Reader, texts: list[str], twins: list[str]
) -> Iterator[tuple[str, Tensor]]:
    require_aligned({"texts": texts, "twins": twins})
    differing = [pair for pair in zip(texts, twins, strict=True) if pair[0] != pair[1]]
    pairs = [(reader.ids(text), reader.ids(twin)) for text, twin in differing]
    with reader.running():
        batches = reader.batches([len(ids) for ids, _ in pairs])
        compared = sum(reader.read_twins([pairs[row] for row in batch]) for batch in batches)
    if not compared:
        raise InputError(
            f"No text of two tokens or more differs from its twin in its first {reader.limit}, so "
            "there is nothing to learn from. Pass whole sentences that hold the swapped words."
        )
    warn_of_unrelated(pairs)
    _warn_if_few(len(pairs), "texts differ from their twins")
    return ((name, moments.between) for name, moments in reader.moments.items())


def _group_scatters(
    reader: Reader, texts: list[str], attributes: list[Attribute]
) -> Iterator[tuple[str, Tensor]]:
    known = np.any([attribute.known for attribute in attributes], axis=0)
    require_aligned({"texts": texts, "sensitive_features": known})
    rows = [row for row in np.flatnonzero(known) if len(reader.ids(texts[row])) > 1]
    attributes = [attribute.take(rows) for attribute in attributes]
    for attribute in attributes:
        attribute.require_groups()
        for notice in attribute.notices:
            warn(notice)
        fewest = int(attribute.counts[attribute.counts > 0].min())
        _warn_if_few(fewest, f"texts are in the smallest group of {attribute.name!r}")
    ids = [reader.ids(texts[row]) for row in rows]
    memberships = np.hstack([attribute.memberships() for attribute in attributes])
    with reader.running():
        for batch in reader.batches(list(map(len, ids))):
            reader.read_groups([ids[row] for row in batch], memberships[batch])

    def scatter(sums: Tensor) -> Tensor:
        parts = []
        for a, total in zip(
            attributes, sums.split([len(a.groups) for a in attributes]), strict=True
        ):
            counts = torch.from_numpy(a.counts).to(total)
            means = total[counts > 0] / counts[counts > 0, None]
            parts.append(means - means.mean(0))
        return torch.cat(parts).T @ torch.cat(parts)

    return ((name, scatter(moments.between)) for name, moments in reader.moments.items())


def _warn_if_few(count: int, what: str) -> None:
    if count < _FEWEST_TEXTS:
        warn(f"Only {count} {what}, so the directions are uncertain. Pass {_FEWEST_TEXTS} or more.")
