"""A classifier of texts, images, audio or vectors, or a reranker, as a runner."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from transformers import (
    AutoModelForAudioClassification,
    AutoModelForImageClassification,
    AutoModelForSequenceClassification,
)

from ..data.tasks import task_of
from ..devices import choose_device
from ..errors import InputError
from ..models import FaRMConstrainedModel
from .inputs import INPUTS
from .loading import loading, saved_json
from .runner import Outputs, Runner
from .sites import Site

_CLASS_NAME_ENDS = tuple(f"{kind}Classification" for kind in ("Sequence", "FaRM", "Image", "Audio"))
_CLASS_NAME_ENDS += (FaRMConstrainedModel.__name__,)


def is_classifier(name: str) -> bool:
    architectures = (saved_json(name, "config.json") or {}).get("architectures") or [""]
    return architectures[0].endswith(_CLASS_NAME_ENDS)


def is_constrained(name: str) -> bool:
    model_type = (saved_json(name, "config.json") or {}).get("model_type")
    return model_type == FaRMConstrainedModel.config_class.model_type


def _auto_class(name: str) -> Any:
    """By what prepares the model's inputs, as audio classifiers are named like those of text."""
    preprocessor = saved_json(name, "preprocessor_config.json")
    if not preprocessor:
        return AutoModelForSequenceClassification
    is_audio = "sampling_rate" in preprocessor
    return AutoModelForAudioClassification if is_audio else AutoModelForImageClassification


class Classifier(Runner):
    """Gives the logits and, as vectors, what the last layer read."""

    def __init__(self, model: Any, processor: Any, **options: Any) -> None:
        self._inputs = INPUTS[model.main_input_name](processor, model.base_model.config)
        self.processor, self._site = processor, Site.classifier(model)
        super().__init__(model, self._inputs.limit, **options)

    @classmethod
    def load(
        cls, name: str, device: str | None = None, trust_remote_code: bool = False, **options: Any
    ) -> Self:
        with loading(name):
            model = _auto_class(name).from_pretrained(name, trust_remote_code=trust_remote_code)
            loader = INPUTS[model.main_input_name].loader
            processor = loader and loader.from_pretrained(name, trust_remote_code=trust_remote_code)
        return cls(model.to(choose_device(device)), processor, **options)

    @property
    def takes_vectors(self) -> bool:
        return self.model.main_input_name == "vectors"

    def require_input(self, name: str, is_text: bool) -> None:
        if self.takes_vectors and is_text:
            raise InputError(f"{name} was fitted on vectors. Pass --vector, not --text.")
        if not (self.takes_vectors or is_text):
            raise InputError(f"{name} is a text classifier. Name the column to read with --text.")

    def sizes(self, inputs: Sequence[Any]) -> list[int]:
        return self._inputs.sizes(inputs)

    def tensors(self, inputs: list[Any]) -> dict[str, Any]:
        return self.on_device(self._inputs.tensors(inputs))

    def forward(self, inputs: list[Any]) -> Outputs:
        batch = self.tensors(inputs)
        with self._site.reading(self.model, batch) as seen:
            logits = self.model(**batch).logits
        return Outputs(seen[0].float().cpu().numpy(), logits.float().cpu().numpy())

    def decisions(self, outputs: Outputs) -> np.ndarray:
        """The model's answers under its own names for them."""
        assert outputs.logits is not None
        config = self.model.config
        return task_of(config).decisions(outputs.logits, None, config)[1]
