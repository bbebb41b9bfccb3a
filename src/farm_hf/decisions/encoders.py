"""Makes a classifier that reads an encoder's own vectors, for a rule to be put on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import MODEL_MAPPING

from ..errors import InputError
from ..models.configuration_farm import POOLINGS
from ..models.modeling_farm import ACTIVATIONS, classifier_above
from ..running.classifier import Classifier
from ..running.encoder import Encoder
from ..running.inputs import TRIAL_TEXTS

_ACTIVATIONS = {kind: name for name, kind in ACTIVATIONS.items()} | {nn.Identity: None}
# sentence-transformers' modules without weights, as `FaRMHeadConfig.layers` names them.
_PLAIN_LAYERS = {"Normalize": "normalize", "LayerNorm": "layer_norm", "SentenceOneHot": "one_hot"}
_TOLERANCE = 1e-3


def classifier_on(encoder: Encoder, classes: Sequence[str]) -> Classifier:
    """A new last layer above the encoder's transformer, its pooling and all later layers.

    An encoder whose vectors a transformers model could not give is refused.
    """
    transformer, above = encoder.model.transformers_model, list(encoder.model)[1:]
    if type(transformer) is not MODEL_MAPPING.get(type(getattr(transformer, "config", 0)), None):
        raise _refusal(encoder, "is no stock encoder of transformers")
    if getattr(transformer, "peft_config", None):
        raise _refusal(encoder, "has an adapter")
    if prompt := encoder.prompts["document"]:
        raise _refusal(encoder, f"puts the prompt {prompt!r} before each text")
    pooling = getattr(above[0], "pooling_mode", None) if above else None
    if pooling not in POOLINGS:
        raise _refusal(encoder, f"pools its tokens by {pooling!r}")

    model = classifier_above(
        transformer,
        str(encoder.name),
        pooling=pooling,
        narrow_width=None,
        debiasing_head={"layers": [_layer(m, encoder) for m in above[1:]], "normalized": False},
        id2label=dict(enumerate(classes)),
        label2id={label: j for j, label in enumerate(classes)},
        pad_token_id=encoder.model.tokenizer.pad_token_id,
    )
    _copy_weights(above, model.classifier.debiasing_head)
    classifier = Classifier(model.to(encoder.device), encoder.model.tokenizer)
    if not _reads_own_vectors(classifier, encoder):
        raise _refusal(encoder, "prepares its texts or its vectors in a way of its own")
    return classifier


def _layer(module: Any, encoder: Encoder) -> dict[str, Any]:
    kind = type(module).__name__
    if kind in _PLAIN_LAYERS:
        return {"type": _PLAIN_LAYERS[kind]}
    if kind == "Dense" and (activation := type(module.activation_function)) in _ACTIVATIONS:
        return {
            "type": "dense",
            "size": module.out_features,
            "activation": _ACTIVATIONS[activation],
        }
    raise _refusal(encoder, f"has a {kind} layer")


@torch.no_grad()
def _copy_weights(modules: list[Any], layers: nn.Sequential) -> None:
    sources = [module.linear for module in modules if type(module).__name__ == "Dense"]
    targets = [layer for layer in layers if isinstance(layer, nn.Linear)]
    for source, target in zip(sources, targets, strict=True):
        target.weight.copy_(source.weight)
        target.bias.copy_(torch.zeros(()) if source.bias is None else source.bias)


def _reads_own_vectors(classifier: Classifier, encoder: Encoder) -> bool:
    """Whether the last layer reads the encoder's vectors, but for the classifier's rescaling."""
    own = torch.from_numpy(encoder(TRIAL_TEXTS).vectors)
    expected = nn.functional.layer_norm(own, own.shape[1:]).numpy()
    read = classifier(TRIAL_TEXTS).vectors
    return read.shape == expected.shape and np.allclose(read, expected, atol=_TOLERANCE)


def _refusal(encoder: Encoder, reason: str) -> InputError:
    return InputError(
        f"{encoder.name} {reason}, which the saved model could not repeat. Encode the texts "
        "yourself, and pass the vectors with --vector."
    )
