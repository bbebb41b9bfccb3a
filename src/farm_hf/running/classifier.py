"""A classifier of texts, images, audio or vectors, or a reranker, as a runner."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ..data.tasks import task_of
from ..errors import InputError
from .inputs import INPUTS, TRIAL_TEXTS, Texts
from .loading import load_classifier
from .runner import Outputs, Runner
from .sites import Site


class Classifier(Runner):
    """A runner that gives the logits, and the vectors at `site` or before the last layer."""

    def __init__(
        self, model: Any, processor: Any, site: Site | None = None, **options: Any
    ) -> None:
        self._inputs = INPUTS[model.main_input_name](processor, model.base_model.config)
        self.processor, self._site = processor, site or Site.classifier(model)
        super().__init__(model, self._inputs.limit, **options)

    @classmethod
    def load(
        cls, name: str, device: str | None = None, trust_remote_code: bool = False, **options: Any
    ) -> Self:
        return cls(*load_classifier(name, device, trust_remote_code), **options)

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
        vectors, logits = self.differentiable(inputs)
        return Outputs(vectors.cpu().numpy(), logits.cpu().numpy())

    def differentiable(self, inputs: list[Any]) -> tuple[Tensor, Tensor]:
        """One batch's vectors and logits, in float32 and with their gradients."""
        if len(inputs) == 1 or self.can_pad:
            return self._one_pass(inputs)
        vectors, logits = zip(*(self._one_pass([each]) for each in inputs), strict=True)
        return torch.cat(vectors), torch.cat(logits)

    @cached_property
    def can_pad(self) -> bool:
        """Whether a text gets the same vector in a padded batch as alone.

        It does not if a decoder has no padding token, or is padded on the wrong side.
        """
        if not isinstance(self._inputs, Texts):
            return True
        texts = [TRIAL_TEXTS[1], TRIAL_TEXTS[0]]
        with self.running(), torch.autocast(self.device.type, enabled=False):
            alone = self._one_pass(texts[:1])[0][0]
            try:
                padded = self._one_pass(texts)[0][0]
            except ValueError:
                return False
        rounding = max(1e-3, 8 * torch.finfo(self.model.dtype).eps)
        return bool((padded - alone).norm() <= rounding * alone.norm())

    def _one_pass(self, inputs: list[Any]) -> tuple[Tensor, Tensor]:
        batch = self.tensors(inputs)
        with self._site.reading(self.model, batch) as seen:
            logits = self.model(**batch).logits
        return seen[0].float(), logits.float()

    def decisions(self, outputs: Outputs) -> np.ndarray:
        """The model's answers under its own names for them."""
        assert outputs.logits is not None
        config = self.model.config
        return task_of(config).decisions(outputs.logits, None, config)[1]
