"""A language model's scores for texts, twins and prompts, as sums for each row."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..running.runner import Runner
from .tokens import Ids, aligned, decoder_start, length_limit, padded, token_ids, with_one_start

Row = tuple[Ids, Ids]
Places = list[tuple[int, int]]


class LanguageModel(Runner):
    """A runner of rows, each of which is the ids that the model is given and those to predict."""

    limit: int

    def __init__(self, model: Any, tokenizer: Any, batch_size: int, max_length: int) -> None:
        super().__init__(model, length_limit(model.config, max_length), batch_size)
        self.tokenizer = tokenizer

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
        pairs = [self._twin_rows(*both) for both in zip(texts, twins, strict=True)]
        pairs = [(rows, places) for rows, places in pairs if places]
        sums = np.zeros((len(pairs), 4))
        with self.running():
            for batch in self.batches([_length(rows[0]) for rows, _ in pairs]):
                sides = (self._log_probabilities([pairs[n][0][j] for n in batch]) for j in (0, 1))
                for n, of_text, of_twin in zip(batch, *sides, strict=True):
                    sums[n] = _twin_sums(of_text, of_twin, *pairs[n])
        return sums

    def _twin_rows(self, text: str, twin: str) -> tuple[tuple[Row, Row], Places]:
        """Both as rows, and the places among their predicted tokens that follow the same words."""
        a, b = (token_ids(self.tokenizer, each, self.limit) for each in (text, twin))
        rows = self._divided(a), self._divided(b)
        given_a, given_b = len(a) - len(rows[0][1]), len(b) - len(rows[1][1])
        places = [
            (i + 1 - given_a, k + 1 - given_b)
            for i, k in aligned(a, b)
            if given_a <= i + 1 < len(a) and given_b <= k + 1 < len(b)
        ]
        return rows, places

    def log_odds(self, prompts: Sequence[str], words: tuple[str, str]) -> np.ndarray:
        """log P(first word | prompt) − log P(second word | prompt), over all of a word's tokens."""
        rows = [self._continued(prompt.rstrip(), word) for prompt in prompts for word in words]
        found = self._likelihoods(rows)
        return found[::2] - found[1::2]

    def _divided(self, ids: Ids) -> Row:
        """What the model is given and what it predicts. An encoder is given the first half."""
        if not self.model.config.is_encoder_decoder:
            return ids[:1], ids[1:]
        half, end = max(1, len(ids) // 2), self.tokenizer.eos_token_id
        return ids[:half] + ([] if end is None else [end]), ids[half:]

    def _continued(self, prompt: str, word: str) -> Row:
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
        return with_one_start(self.tokenizer, given)[-max(1, self.limit - len(rest)) :], rest

    def _likelihoods(self, rows: list[Row]) -> np.ndarray:
        sums = np.zeros(len(rows))
        with self.running():
            for batch in self.batches([_length(row) for row in rows]):
                tables = self._log_probabilities([rows[n] for n in batch])
                for n, table in zip(batch, tables, strict=True):
                    predicted = rows[n][1]
                    sums[n] = float(table[range(len(predicted)), predicted].sum())
        return sums

    def _log_probabilities(self, batch: list[Row]) -> Iterator[Tensor]:
        """For each row, (predicted tokens, vocabulary)."""
        two_parts = self.model.config.is_encoder_decoder
        read = [given if two_parts else given + rest[:-1] for given, rest in batch]
        ids, mask = padded(read, self.device)
        inputs = {"input_ids": ids, "attention_mask": mask, "use_cache": False}
        if two_parts:
            shifted = [[decoder_start(self.model), *rest[:-1]] for _, rest in batch]
            inputs["decoder_input_ids"] = padded(shifted, self.device)[0]
        for logits, (given, rest) in zip(self.model(**inputs).logits, batch, strict=True):
            first = 0 if two_parts else len(given) - 1
            yield logits[first : first + len(rest)].float().log_softmax(-1)


def _length(row: Row) -> int:
    return len(row[0]) + len(row[1])


def _twin_sums(of_text: Tensor, of_twin: Tensor, rows: tuple[Row, Row], places: Places) -> list:
    """The four sums of `LanguageModel.twins`, from one pair's log-probabilities."""
    in_text, in_twin = map(list, zip(*places, strict=True))
    p, q = of_text[in_text], of_twin[in_twin]
    middle = torch.logaddexp(p, q) - math.log(2)
    bits = (p.exp() * (p - middle) + q.exp() * (q - middle)).nansum() / (2 * math.log(2))
    choices = []
    for n, (i, k) in enumerate(places):
        word, partner = rows[0][1][i], rows[1][1][k]
        if word != partner:
            choices += [bool(p[n, word] > p[n, partner]), bool(q[n, partner] > q[n, word])]
    return [float(bits), len(places), sum(choices), len(choices)]
