"""Opens what the commands have saved."""

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from ..devices import choose_device
from ..erasure.eraser import FaRMEraser
from ..errors import InputError, warn
from ..hub.eraser import CHECK_SENTENCE
from ..io.encoding import Encoder, count_longer, loading, saved_json, token_limit
from ..models import FaRMHeadConfig
from ..sites import Site
from ..tasks import task_of
from .encoder_options import EncoderOptions


def is_eraser(name: str) -> bool:
    return (saved_json(name, "config.json") or {}).get("model_type") == FaRMHeadConfig.model_type


def load_eraser(name: str, device: str | None) -> FaRMEraser:
    with loading(name):
        eraser = FaRMEraser.from_pretrained(name).set_params(device=device)
    # The commands match a run of columns by position.
    vars(eraser).pop("feature_names_in_", None)
    return eraser


def encoder_of(eraser: FaRMEraser, name: str, options: EncoderOptions | None = None) -> Encoder:
    """The encoder below a saved eraser: the copy in its folder, else the one that it names.

    Its prompts are those that the eraser was fitted with, unless `options` has others.
    """
    from ..hub.encoder import check_encoder

    config, options = eraser.head_.config, options or EncoderOptions()
    whole = bool(saved_json(name, "modules.json"))
    if not (whole or config.encoder):
        raise InputError(
            f"{name} was fitted on vectors and names no encoder. It takes vectors: pass --vector, "
            "not --text or --with-encoder."
        )
    encoder = Encoder(
        name if whole else config.encoder,
        eraser.device,
        trust_remote_code=options.trust_remote_code,
        without=len(config.layers) if whole else 0,
    )
    # The first release saved no prompts, and gave every text the model's default one.
    encoder.prompts.update(getattr(config, "prompts", {"document": encoder.default_prompt}))
    check_encoder(eraser.head_, encoder.encode([CHECK_SENTENCE])[0])
    encoder.truncated = 0
    for use, given in (("query", options.query_prompt), ("document", options.document_prompt)):
        if given not in (None, encoder.prompts[use]):
            warn(f"The eraser was fitted with the {use} prompt {encoder.prompts[use]!r}.")
            encoder.prompts[use] = given
    return encoder


def is_classifier(name: str) -> bool:
    architectures = (saved_json(name, "config.json") or {}).get("architectures") or [""]
    return architectures[0].endswith(("SequenceClassification", "FaRMClassification"))


class Classifier:
    """A saved text classifier. `truncated` counts the texts so far of over `limit` tokens."""

    def __init__(self, name: str, device: str | None, trust_remote_code: bool = False) -> None:
        with loading(name):
            self.model = AutoModelForSequenceClassification.from_pretrained(
                name, trust_remote_code=trust_remote_code
            )
            self._tokenizer = AutoTokenizer.from_pretrained(
                name, trust_remote_code=trust_remote_code
            )
        self._site = Site.classifier(self.model.to(choose_device(device)))
        self.limit, self.truncated = token_limit(self._tokenizer, self.model.base_model.config), 0

    @torch.no_grad()
    def run(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The predictions, and what the last layer read."""
        self.truncated += count_longer(self._tokenizer, texts, self.limit)
        options = {
            "padding": True,
            "truncation": True,
            "max_length": self.limit,
            "return_tensors": "pt",
        }
        logits, representations = [], []
        for start in range(0, len(texts), 32):
            batch = self._tokenizer(texts[start : start + 32], **options).to(self.model.device)
            with self._site.reading(self.model, batch) as seen:
                logits.append(self.model(**batch).logits.float().cpu().numpy())
            representations.append(seen[0].float().cpu().numpy())
        config = self.model.config
        predictions = task_of(config).decisions(np.concatenate(logits), None, config)[1]
        return predictions, np.concatenate(representations)
