"""A language model's scores for texts, twins and prompts. Each row's sums, for a bootstrap."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...data.tokens import Ids, aligned, decoder_start, padded, token_ids
from ...errors import InputError


@dataclass(frozen=True)
class Scorer:
    model: Any
    tokenizer: Any
    batch_size: int
    limit: int

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        """For each text, its negative log likelihood and its number of predicted tokens."""
        rows = [self._divided(token_ids(self.tokenizer, text, self.limit)) for text in texts]
        rows = [row for row in rows if row[1]]
        if not rows:
            raise InputError("No text has two tokens, so nothing is predicted. Pass longer texts.")
        return np.c_[-self._likelihoods(rows), [len(rest) for _, rest in rows]]

    def twins(self, texts: Sequence[str], twins: Sequence[str]) -> np.ndarray:
        """For each pair that has any positions after its first swap, four sums.

        They are the Jensen-Shannon divergence in bits of the next-token distributions, and its
        number of positions; and how often a later swapped word is likelier in the text that has
        it than its partner is, and the number of such choices.
        """
        pairs = []
        for both in zip(texts, twins, strict=True):
            a, b = (token_ids(self.tokenizer, text, self.limit) for text in both)
            rows = self._divided(a), self._divided(b)
            given = [len(ids) - len(rest) for ids, (_, rest) in zip((a, b), rows, strict=True)]
            places = [
                (i + 1 - given[0], k + 1 - given[1])
                for i, k in aligned(a, b)
                if given[0] <= i + 1 < len(a) and given[1] <= k + 1 < len(b)
            ]
            pairs += [(rows, places)] if places else []
        found = self._log_probabilities([row for rows, _ in pairs for row in rows])
        sums = []
        for rows, places in pairs:
            i, k = map(list, zip(*places, strict=True))
            p, q = next(found)[i], next(found)[k]
            middle = torch.logaddexp(p, q) - math.log(2)
            bits = (p.exp() * (p - middle) + q.exp() * (q - middle)).nansum() / (2 * math.log(2))
            choices = [
                bool(right)
                for n, (x, y) in enumerate((rows[0][1][i], rows[1][1][k]) for i, k in places)
                if x != y
                for right in (p[n, x] > p[n, y], q[n, y] > q[n, x])
            ]
            sums.append([float(bits), len(places), sum(choices), len(choices)])
        return np.array(sums).reshape(-1, 4)

    def log_odds(self, prompts: Sequence[str], words: tuple[str, str]) -> np.ndarray:
        """log P(first word | prompt) − log P(second word | prompt), over all of a word's tokens."""
        rows = [self._continued(prompt.rstrip(), word) for prompt in prompts for word in words]
        found = self._likelihoods(rows)
        return found[::2] - found[1::2]

    def _divided(self, ids: Ids) -> tuple[Ids, Ids]:
        """What the model is given and what it predicts. An encoder is given the first half."""
        if not self.model.config.is_encoder_decoder:
            return ids[:1], ids[1:]
        half, end = max(1, len(ids) // 2), self.tokenizer.eos_token_id
        return ids[:half] + ([] if end is None else [end]), ids[half:]

    def _continued(self, prompt: str, word: str) -> tuple[Ids, Ids]:
        def plain(text: str) -> Ids:
            return self.tokenizer(text, add_special_tokens=False)["input_ids"]

        rest = plain(f"{prompt} {word}")[len(plain(prompt)) :]
        if not rest or self.tokenizer.unk_token_id in rest:
            raise InputError(f"The tokenizer cannot write the word {word!r}. Choose another.")
        found = self.tokenizer(prompt, return_special_tokens_mask=True)
        given, special = found["input_ids"], found["special_tokens_mask"]
        if 0 not in special:
            raise InputError("A prompt is empty. Remove it.")
        if not self.model.config.is_encoder_decoder:  # the text goes on, so it has no end token
            given = given[: len(given) - special[::-1].index(0)]
        return given[-max(1, self.limit - len(rest)) :], rest

    def _likelihoods(self, rows: list[tuple[Ids, Ids]]) -> np.ndarray:
        found = zip(self._log_probabilities(rows), rows, strict=True)
        return np.array([float(p[range(len(rest)), rest].sum()) for p, (_, rest) in found])

    @torch.no_grad()
    def _log_probabilities(self, rows: list[tuple[Ids, Ids]]) -> Iterator[Tensor]:
        """For each row, (predicted tokens, vocabulary)."""
        model, two_parts = self.model, self.model.config.is_encoder_decoder
        for start in range(0, len(rows), self.batch_size):
            batch = rows[start : start + self.batch_size]
            ids, mask = padded([a if two_parts else a + b[:-1] for a, b in batch], model.device)
            inputs = {"input_ids": ids, "attention_mask": mask, "use_cache": False}
            if two_parts:
                shifted = [[decoder_start(model), *rest[:-1]] for _, rest in batch]
                inputs["decoder_input_ids"] = padded(shifted, model.device)[0]
            for logits, (given, rest) in zip(model(**inputs).logits, batch, strict=True):
                first = 0 if two_parts else len(given) - 1
                yield logits[first : first + len(rest)].float().log_softmax(-1)
