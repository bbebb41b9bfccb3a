"""Makes a stock classifier that reads an encoder's own vectors, for a last layer to be fitted."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import MODEL_MAPPING, AutoModelForSequenceClassification

from ..errors import InputError
from ..running.classifier import Classifier
from ..running.encoder import Encoder
from ..running.inputs import TRIAL_TEXTS
from ..running.sentence_classifier import SentenceClassifier

# The families whose classifier reads the first token, after blocks that each end in a norm.
_LIKE_BERT = ("bert", "camembert", "distilbert", "roberta", "xlm-roberta")
# The mean of the tokens is added this many times to the first token, which it then drowns.
_LOUDNESS = 1_000.0
# Values this small pass through tanh nearly unchanged, and with this offset through ReLU.
_SMALL, _ABOVE_ZERO = 0.02, 0.4


def classifier_on(encoder: Encoder, classes: Sequence[str]) -> Classifier:
    """A classifier of transformers if one can read these vectors, else of sentence-transformers."""
    transformer, tokenizer = encoder.model.transformers_model, encoder.model.tokenizer
    if type(transformer) is not MODEL_MAPPING.get(type(getattr(transformer, "config", 0)), None):
        raise _refusal(encoder, "is no stock encoder of transformers")
    if getattr(transformer, "peft_config", None):
        raise _refusal(encoder, "has an adapter")
    if prompt := encoder.prompts["document"] or encoder.default_prompt:
        raise _refusal(encoder, f"puts the prompt {prompt!r} before each text")
    for module in encoder.model:
        if not type(module).__module__.startswith("sentence_transformers."):
            raise _refusal(encoder, f"has a {type(module).__name__} layer with code of its own")

    vectors = encoder(TRIAL_TEXTS).vectors
    names = {
        "id2label": dict(enumerate(classes)),
        "label2id": {c: j for j, c in enumerate(classes)},
    }
    model: Any
    if transformer.config.model_type in _LIKE_BERT and encoder.pooling in ("cls", "mean"):
        model = _stock_classifier(transformer, encoder.pooling, names).to(encoder.device)
    else:
        model = SentenceClassifier.above(encoder.model, vectors.shape[1], names)
    model.name_or_path = encoder.name
    classifier = Classifier(model.eval(), tokenizer)
    pairs = zip(classifier(TRIAL_TEXTS).vectors, vectors, strict=True)
    if not all(
        read.shape == own.shape and np.corrcoef(read, own)[0, 1] > 0.999 for read, own in pairs
    ):
        raise _refusal(encoder, "prepares its texts or its vectors in a way of its own")
    return classifier


@torch.no_grad()
def _stock_classifier(transformer: Any, pooling: str, names: dict[str, Any]) -> Any:
    """A classifier whose last layer reads the pooled vector, but for each vector's mean and scale.

    These classes read only the first token. So for a mean there is one more block, whose attention
    is the same for every token.
    """
    config = copy.deepcopy(transformer.config)
    config.update(names | {"num_hidden_layers": config.num_hidden_layers + (pooling == "mean")})
    model = AutoModelForSequenceClassification.from_config(config, dtype=torch.float32)
    model.base_model.load_state_dict(transformer.state_dict(), strict=False)
    if pooling == "mean":
        blocks = next(each for each in model.modules() if isinstance(each, nn.ModuleList))
        # The query, key, value and output, and then the two feed-forward layers.
        for layer, gain in zip(_linear_layers(blocks[-1]), (0, 0, 1, _LOUDNESS, 0, 0), strict=True):
            _scale_by(layer, gain)
    _scale_by(_linear_layers(model)[-2], _SMALL, _ABOVE_ZERO * (config.model_type == "distilbert"))
    return model


def _linear_layers(module: nn.Module) -> list[nn.Linear]:
    return [each for each in module.modules() if isinstance(each, nn.Linear)]


def _scale_by(layer: nn.Linear, gain: float, offset: float = 0.0) -> None:
    nn.init.eye_(layer.weight).mul_(gain)
    nn.init.constant_(layer.bias, offset)


def _refusal(encoder: Encoder, reason: str) -> InputError:
    return InputError(
        f"{encoder.name} {reason}, which the saved model could not repeat. Encode the texts "
        "yourself, and pass the vectors with --vector."
    )
