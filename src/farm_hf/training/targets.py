"""What a model is trained to predict, and which of its positions count as rows."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ..data.attributes import Attribute
from ..data.tasks import Task, task_of
from ..data.tasks.tokens import IGNORED, Tokens
from ..errors import InputError
from ..running.sites import Site, bare
from .hooks import ClassifierHooks
from .weights import RowWeights

ELSEWHERE = "add farm_hf.balanced_gap to your own loss, as examples/torch_loop.py does"
_HUB_TAGS = {
    "pixel_values": "image-classification",
    "input_values": "audio-classification",
    "input_features": "audio-classification",
}


@dataclass(frozen=True)
class Targets:
    """For a token classifier each labelled token is a row, with the attribute of its sentence."""

    task: type[Task]
    hub_tag: str

    # How many blocks of rows a batch stacks, each with one row for every example.
    stacked: ClassVar[int] = 1
    # What a batch holds for the loss alone, beside its labels.
    loss_inputs: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def of(cls, model: Any, labels: Any = None) -> "Targets":
        model = bare(model)
        kind = type(model).__name__
        task = Tokens if kind.endswith("TokenClassification") else task_of(model.config, labels)
        if kind.endswith("VideoClassification"):
            return cls(task, "video-classification")
        return cls(task, _HUB_TAGS.get(model.main_input_name, task.hub_tag))

    @property
    def per_token(self) -> bool:
        return issubclass(self.task, Tokens)

    @property
    def has_recall(self) -> bool:
        return self.task.gaps == "rates"

    def penalised_site(self, hooks: ClassifierHooks) -> Site:
        return hooks.protected

    def weights(
        self, attribute: Attribute, memberships: np.ndarray, strata: np.ndarray, feedback: float
    ) -> Any:
        """An attribute's weights for the training rows, with the `of_rows` of `RowWeights`."""
        return RowWeights(attribute, memberships, strata, feedback)

    def require_aligned(self, x: Tensor, labels: Tensor) -> None:
        if self.per_token and x.shape[:2] != labels.shape:
            raise InputError(
                f"The labels have shape {tuple(labels.shape)}, but the model has "
                f"{tuple(x.shape[:2])} rows and tokens. Give each token a label, {IGNORED} where "
                "it has none, and use DataCollatorForTokenClassification."
            )

    def rows(self, x: Tensor, labels: Tensor) -> Tensor:
        """A batch's `x`, (n, ...) or for tokens (n, tokens, ...), as (rows, ...)."""
        self.require_aligned(x, labels)
        return x[(labels != IGNORED).to(x.device)] if self.per_token else x

    def owners(self, labels: Tensor) -> np.ndarray:
        """For each row, its place in the batch."""
        places = torch.arange(len(labels))
        if self.per_token:
            places = places[:, None].expand(labels.shape)
        return self.rows(places, labels).numpy()

    def stored(self, labels: list[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Of a data set's labels, those of the rows, and each one's place in the data set."""
        if not self.per_token:
            return np.asarray(labels, dtype=float), np.arange(len(labels))
        flat = np.concatenate(labels)
        owners = np.repeat(np.arange(len(labels)), [len(row) for row in labels])
        return flat[flat != IGNORED], owners[flat != IGNORED]
