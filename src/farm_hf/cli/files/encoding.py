"""Runs an encoder over a command's texts and their twins, once."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ...data.swaps import swap_words
from ...data.tasks.data import Data
from ...errors import InputError
from ...io.pairs import read_pairs
from ..requests import EncoderOptions
from .reading import DataFiles

if TYPE_CHECKING:
    from ...running.encoder import Encoder


@dataclass(frozen=True)
class Encoded:
    """Rows whose `data` has vectors as its inputs. If they came from `texts`, `encoder` made them.

    Without texts, an encoder is there for the queries.
    """

    data: Data
    texts: np.ndarray | None = None
    encoder: "Encoder | None" = None
    twins: np.ndarray | None = None

    @property
    def is_half(self) -> bool:
        return self.texts is not None and self.encoder is not None and self.encoder.half

    @property
    def setup(self) -> dict[str, Any]:
        """What a report shows of the encoding."""
        return {"encoded in": "bfloat16"} if self.is_half else {}


def read_twins(files: DataFiles, pairs: str | None) -> list[str] | None:
    """Swap the words of `--swap` in each text."""
    if not pairs:
        return None
    if (texts := files.texts) is None:
        raise InputError("--swap rewords texts. Pass --text COLUMN and --model NAME.")
    twins = swap_words(texts, read_pairs(pairs))
    if twins == texts:
        raise InputError(
            f"No text holds a word of --swap {pairs}. Check the pairs and the language."
        )
    return twins


def load_encoder(
    name: str | None, options: EncoderOptions, files: DataFiles, has_queries: bool = False
) -> "Encoder | None":
    """Load `--model`, if there is any text for it to read."""
    if files.texts is not None and not name:
        raise InputError(
            "--text needs an encoder. Add --model sentence-transformers/all-MiniLM-L6-v2."
        )
    if not name or (files.texts is None and not has_queries):
        return None
    from ...running.encoder import Encoder  # imports torch

    return Encoder(
        name,
        options.device,
        options.query_prompt,
        options.document_prompt,
        options.trust_remote_code,
        half=options.half_precision,
    )


def encode(files: DataFiles, encoder: "Encoder | None", twins: list[str] | None = None) -> Encoded:
    """Encode the texts and their `twins`. Vectors stay as they are."""
    if (texts := files.texts) is None or encoder is None:
        return Encoded(files.data, encoder=encoder)
    from ...running.inputs import warn_of_cuts  # imports torch

    documents, twin_vectors = encoder(texts), None
    warn_of_cuts(documents.cut, encoder.limit)
    if twins is not None:
        changed = [row for row, text in enumerate(texts) if text != twins[row]]
        twin_vectors = documents.vectors.copy()
        twin_vectors[changed] = encoder([twins[row] for row in changed]).vectors
    data = replace(files.data, inputs=documents.vectors)
    return Encoded(data, files.data.inputs, encoder, twin_vectors)
