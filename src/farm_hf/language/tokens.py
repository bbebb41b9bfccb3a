"""Texts as a language model's token ids: their checks, their padding and the alignment of twins."""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from typing import Any

import torch
from torch import Tensor

from ..data.chats import with_template
from ..errors import InputError

Ids = list[int]


def read_texts(texts: Iterable[Any], name: str, chat_tokenizer: Any = None) -> list[str]:
    """With a `chat_tokenizer`, a text may be a conversation."""
    if isinstance(texts, str) or not isinstance(texts, Iterable):
        raise InputError(f"{name} is {texts!r:.60}. Pass a list of texts.")
    found = [t if chat_tokenizer is None else with_template(t, chat_tokenizer) for t in texts]
    for row, text in enumerate(found):
        if not isinstance(text, str):
            raise InputError(f"{name}[{row}] is {text!r:.60}, not a string. Fill or drop that row.")
    if not found:
        raise InputError(f"{name} is empty. Pass some texts.")
    return found


def require_positive(**numbers: Any) -> None:
    for name, value in numbers.items():
        if not hasattr(value, "__index__") or value < 1:
            raise InputError(f"{name} is {value!r}. Pass a whole number of 1 or more.")


def length_limit(config: Any, max_length: int) -> int:
    """`max_length`, or less if the model has too few positions. A decoder adds a start token."""
    return min(max_length, (getattr(config, "max_position_embeddings", None) or 10**9) - 1)


def token_ids(tokenizer: Any, text: str, limit: int) -> Ids:
    """The text's first tokens, with the tokenizer's special ones. The tokenizer is not changed."""
    return with_one_start(tokenizer, tokenizer(text, verbose=False)["input_ids"])[:limit]


def with_one_start(tokenizer: Any, ids: Ids) -> Ids:
    """A chat template writes the start token, and the tokenizer then adds it again."""
    starts = tokenizer.bos_token_id, tokenizer.cls_token_id
    is_doubled = len(ids) > 1 and ids[0] == ids[1] and ids[0] in starts
    return list(ids[1:] if is_doubled else ids)


def padded(rows: Sequence[Ids], device: torch.device) -> tuple[Tensor, Tensor]:
    """Ids and attention mask. Padding goes on the right, so that no token changes its position."""
    width = max(map(len, rows))
    ids = [row + [0] * (width - len(row)) for row in rows]
    mask = [[1] * len(row) + [0] * (width - len(row)) for row in rows]
    return torch.tensor(ids, device=device), torch.tensor(mask, device=device)


def aligned(text: Ids, twin: Ids) -> list[tuple[int, int]]:
    """The positions at which twins have read the same, but for the swaps, from the first swap on.

    These are the tokens that they share, and the last token of each swapped word.
    """
    pairs: list[tuple[int, int]] = []
    differed = False
    for kind, i, end, k, twin_end in SequenceMatcher(None, text, twin, False).get_opcodes():
        differed = differed or kind != "equal"
        if kind == "replace":
            pairs.append((end - 1, twin_end - 1))
        elif kind == "equal" and differed:
            pairs += zip(range(i, end), range(k, twin_end), strict=True)
    return pairs


def decoder_start(model: Any) -> int:
    configs = (model.config, getattr(model, "generation_config", None))
    starts = [getattr(config, "decoder_start_token_id", None) for config in configs]
    return next((start for start in starts if start is not None), model.config.pad_token_id or 0)
