"""A sentence-transformers model that ends in logits, as a classifier that the commands can run."""

from pathlib import Path
from typing import Any, Self

from torch import Tensor, nn
from transformers import PreTrainedConfig
from transformers.modeling_outputs import SequenceClassifierOutput


class SentenceClassifierConfig(PreTrainedConfig):
    """The classes' names. No Auto class knows this type, so none can load a part of the model."""

    model_type = "farm_sentence_classifier"


class SentenceClassifier(nn.Module):
    """`layers` is a `SentenceTransformer` whose last module is a `Dense` with the logits."""

    main_input_name = "input_ids"

    def __init__(self, layers: Any, config: SentenceClassifierConfig) -> None:
        super().__init__()
        self.layers, self.config = layers, config
        self.last_layer = f"layers.{len(layers) - 1}.linear"

    @classmethod
    def above(cls, encoder: Any, width: int, names: dict[str, Any]) -> Self:
        """A new last layer above the modules of `encoder`, which become part of the classifier."""
        from sentence_transformers import SentenceTransformer
        from sentence_transformers.sentence_transformer.modules import Dense

        config = SentenceClassifierConfig(**names)
        modules = [*encoder, Dense(width, config.num_labels, activation_function=None)]
        return cls(SentenceTransformer(modules=modules, device=str(encoder.device)), config)

    @property
    def base_model(self) -> Any:
        return self.layers.transformers_model

    @property
    def device(self) -> Any:
        return self.layers.device

    @property
    def dtype(self) -> Any:
        return self.base_model.dtype

    def forward(self, **tokens: Tensor) -> SequenceClassifierOutput:
        return SequenceClassifierOutput(logits=self.layers(tokens)["sentence_embedding"])

    def save_pretrained(self, folder: Path) -> None:
        """Save the transformer in a subfolder, where `pipeline` cannot give it a random head."""
        self.layers[0].save_in_root = False
        self.layers.save(str(folder), create_model_card=False)
        self.config.save_pretrained(folder)
