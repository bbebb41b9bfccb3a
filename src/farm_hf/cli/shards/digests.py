"""A digest of all that decides a loaded model's results, and not of where it was loaded from."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from transformers import PreTrainedConfig


def model_digest(models: Sequence[torch.nn.Module], tokenizer: Any = None) -> str:
    """A digest of the weights, the configs, the prompts and the tokenizer."""
    digest = hashlib.sha256(_tokenizer_rules(tokenizer).encode())
    for model in models:
        digest.update(json.dumps(list(_settings(model)), sort_keys=True).encode())
        for tensor in model.state_dict().values():
            digest.update(tensor.cpu().flatten().view(torch.uint8).numpy())
    return digest.hexdigest()


def _settings(model: torch.nn.Module) -> Iterator[Any]:
    yield getattr(model, "prompts", None)
    for module in model.modules():
        yield type(module).__name__
        if isinstance(config := getattr(module, "config", None), PreTrainedConfig):
            yield json.loads(config.to_json_string(), object_hook=_without_origin)
        if own_config := getattr(module, "get_config_dict", None):  # of sentence-transformers
            yield str(own_config())


def _without_origin(config: dict[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in config.items() if k not in ("_name_or_path", "transformers_version")}


def _tokenizer_rules(tokenizer: Any) -> str:
    """The tokenizer's rules as text, or only its vocabulary if it is written in Python."""
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if hasattr(backend, "to_str"):
        return backend.to_str()
    if hasattr(backend, "get_vocab"):
        return json.dumps(backend.get_vocab(), sort_keys=True)
    return ""
