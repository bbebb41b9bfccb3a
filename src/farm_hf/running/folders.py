"""Tells what kind of model a folder or a Hub repository holds, without loading its weights."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Literal

from safetensors import SafetensorError
from transformers.utils import cached_file, has_file

from ..errors import InputError
from ..models import FaRMConstrainedConfig, FaRMHeadConfig
from .questions import PromptedName
from .sentence_classifier import SentenceClassifierConfig

Kind = Literal[
    "encoder", "eraser", "classifier", "reranker", "constrained", "language model", "other"
]
CLASSIFIERS: tuple[Kind, ...] = ("classifier", "reranker", "constrained")
_NOUNS: dict[Kind, str] = {
    "encoder": "an embedding model",
    "eraser": "an eraser",
    "classifier": "a classifier",
    "reranker": "a cross-encoder",
    "constrained": "a classifier that `constrain` saved in a form of its own",
    "language model": "a language model",
}
_OUR_KINDS: dict[str, Kind] = {
    FaRMHeadConfig.model_type: "eraser",
    FaRMConstrainedConfig.model_type: "constrained",
    SentenceClassifierConfig.model_type: "constrained",
}
_SENTENCE_KINDS: dict[str, Kind] = {"SentenceTransformer": "encoder", "CrossEncoder": "reranker"}
# The endings of transformers' class names. A head for pretraining is no part of an encoder.
PRETRAINING = ("MaskedLM", "PreTraining", "WithLMHeadModel", "XLNetLMHeadModel")
GENERATING = ("CausalLM", "LMHeadModel", "ConditionalGeneration", "MTModel")
_CLASSIFYING = tuple(f"{kind}Classification" for kind in ("Sequence", "FaRM", "Image", "Audio"))
# Earlier versions of sentence-transformers wrote one of these into a cross-encoder's config.
_CROSS_ENCODER_KEYS = {"sentence_transformers", "sbert_ce_default_activation_function"}


def model_kind(name: str) -> Kind:
    """The kind of the whole model. One that is whole only with another library is refused."""
    if isinstance(name, PromptedName):
        return "classifier"
    _refuse_setfit(name)
    config = saved_json(name, "config.json") or {}
    if config.get("model_type") in _OUR_KINDS:
        return _OUR_KINDS[config["model_type"]]
    if saved_json(name, "modules.json"):
        return _SENTENCE_KINDS.get(_sentence_class(name), "other")
    _refuse_adapter(name)
    saved_class = class_name(config)
    if saved_class.endswith(_CLASSIFYING):
        return "reranker" if _gives_one_score(config) else "classifier"
    if saved_class.endswith(PRETRAINING):
        return "encoder"
    if saved_class.endswith(GENERATING):
        return "language model"
    return "other" if re.search("For[A-Z]", saved_class) else "encoder"


def require_kind(name: str, *wanted: Kind) -> Kind:
    """The model's kind. A model of another kind than those `wanted` is refused by name."""
    if (kind := model_kind(name)) in wanted:
        return kind
    message = (
        f"{name} is {_NOUNS.get(kind) or _other_noun(name)}, and this needs "
        f"{' or '.join(_NOUNS[each] for each in wanted if each in _NOUNS)}."
    )
    if kind == "language model" and "classifier" in wanted:
        raise InputError(f"{message} --prompt FILE with --answers No,Yes makes it a classifier.")
    if "encoder" in wanted:
        message += " Pass one such as sentence-transformers/all-MiniLM-L6-v2."
    if "encoder" in wanted and kind not in _OUR_KINDS.values():
        message += (
            " To use only this model's lower layers, save them as an embedding model with "
            f"SentenceTransformer({name!r}).save('encoder')."
        )
    raise InputError(message)


def class_name(config: dict[str, Any]) -> str:
    """The name of the class that saved a config, or "" if the config does not say."""
    return (config.get("architectures") or [""])[0]


def saved_json(name: str, file: str) -> Any:
    """A model's JSON file, or None if it has none."""
    with loading(name):
        path = _path(name, file)
        return path and json.loads(Path(path).read_bytes())


def holds(name: str, file: str) -> bool:
    with loading(name):
        return Path(name, file).is_file() if Path(name).is_dir() else _hub_holds(name, file)


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn a failure to load the model `name` into one message."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, ImportError, RuntimeError, SafetensorError) as error:
        if "trust_remote_code" in str(error):
            raise needs_trust(name) from None
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Could not load the model {name}: {reason} Give a name on the Hub or a saved folder."
        ) from None


def needs_trust(name: str) -> InputError:
    return InputError(
        f"The model {name} needs its own Python code, which is not run unless you ask. "
        "Read that code and, if you trust it, pass --trust-remote-code."
    )


def _path(name: str, file: str) -> str | Path | None:
    if Path(name).is_dir():
        return Path(name, file) if holds(name, file) else None
    return _hub_path(name, file)


# The checks ask for the same few files again and again, and each question is a request.
@cache
def _hub_path(name: str, file: str) -> str | None:
    return cached_file(name, file, _raise_exceptions_for_missing_entries=False)


@cache
def _hub_holds(name: str, file: str) -> bool:
    return has_file(name, file)


def _sentence_class(name: str) -> str:
    settings = saved_json(name, "config_sentence_transformers.json") or {}
    return settings.get("model_type") or "SentenceTransformer"


def _other_noun(name: str) -> str:
    if saved_json(name, "modules.json"):
        return f"a {_sentence_class(name)}"
    return f"a {class_name(saved_json(name, 'config.json'))}"


def _gives_one_score(config: dict[str, Any]) -> bool:
    has_one_output = len(config.get("id2label", ())) == 1
    is_label = config.get("problem_type") == "multi_label_classification"
    return (has_one_output and not is_label) or not _CROSS_ENCODER_KEYS.isdisjoint(config)


def _refuse_setfit(name: str) -> None:
    """Refuse a SetFit folder, whose head is the one part that no JSON file mentions."""
    if saved_json(name, "modules.json") and holds(name, "model_head.pkl"):
        raise InputError(
            f"{name} is a SetFit classifier. Its last layer is a pickle, which could run any code "
            "and is not opened. To audit its answers, write them into a column and pass "
            f"--prediction. SentenceTransformer({name!r}).save('encoder') saves its encoder alone."
        )


def _refuse_adapter(name: str) -> None:
    if adapter := saved_json(name, "adapter_config.json"):
        raise InputError(
            f"{name} is an adapter for {adapter.get('base_model_name_or_path')}, and no whole "
            "model. Load it in Python as its card shows, save model.merge_and_unload() and the "
            "tokenizer into one folder, and pass that folder."
        )
