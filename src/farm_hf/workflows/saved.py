"""Opens what the commands have saved."""

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from ..devices import choose_device
from ..erasure.eraser import FaRMEraser
from ..errors import InputError
from ..hub.export import added_modules
from ..io.encoding import Encoder, count_longer, loading, saved_json, token_limit
from ..models import FaRMHeadConfig
from ..sites import Site
from ..tasks import task_of


def is_eraser(name: str) -> bool:
    return (saved_json(name, "config.json") or {}).get("model_type") == FaRMHeadConfig.model_type


def load_eraser(name: str, device: str | None) -> FaRMEraser:
    with loading(name):
        eraser = FaRMEraser.from_pretrained(name).set_params(device=device)
    # The commands match a run of columns by position.
    vars(eraser).pop("feature_names_in_", None)
    return eraser


def encoder_of(eraser: FaRMEraser, name: str) -> Encoder:
    """The encoder below a saved eraser: the copy in its folder, else the one that it names."""
    device, head = eraser.device, eraser.head_
    if saved_json(name, "modules.json"):
        return Encoder(name, device, without=added_modules(head))
    if not head.config.encoder:
        raise InputError(
            f"{name} was fitted on vectors and names no encoder. Pass --vector, not --text."
        )
    return Encoder(head.config.encoder, device)


def is_classifier(name: str) -> bool:
    architectures = (saved_json(name, "config.json") or {}).get("architectures") or [""]
    return architectures[0].endswith(("SequenceClassification", "FaRMClassification"))


class Classifier:
    """A saved text classifier. `truncated` counts the texts so far of over `limit` tokens."""

    def __init__(self, name: str, device: str | None) -> None:
        with loading(name):
            self.model = AutoModelForSequenceClassification.from_pretrained(
                name, trust_remote_code=False
            )
            self._tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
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
