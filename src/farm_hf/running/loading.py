"""The one loader of the commands. It loads the whole of a saved model, or refuses it by name.

Every model passes the same checks: it is of the kind that was asked for, its weights are no
pickle, its own code is not replaced by transformers', and its weights fit its layers one to one.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from posixpath import join
from typing import Any

import torch
import transformers
from transformers import (
    AutoConfig,
    AutoModelForAudioClassification,
    AutoModelForCausalLM,
    AutoModelForImageClassification,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
)

from ..devices import choose_device, has_bfloat16
from ..errors import InputError, quoted
from ..models.modeling_farm import SENTENCE_ONE_HOT, SentenceOneHot
from .answers import classifier_of
from .folders import (
    CLASSIFIERS,
    GENERATING,
    PRETRAINING,
    class_name,
    holds,
    loading,
    needs_trust,
    require_kind,
    saved_json,
)
from .inputs import INPUTS, token_limit
from .questions import PromptedName, PromptTokens, Question, prompted_tokenizer
from .sentence_classifier import SentenceClassifier, SentenceClassifierConfig

Device = str | torch.device | None
_SAFE_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "adapter_model.safetensors")
_PICKLED_WEIGHTS = ("pytorch_model.bin", "pytorch_model.bin.index.json", "adapter_model.bin")
_SENTENCE_SETTINGS = ("prompts", "default_prompt_name", "similarity_fn_name")
_ROUTES = "router_config.json"
_WEIGHTLESS_MODULES = ("Pooling", "Normalize")


def load_classifier(
    name: str, device: Device = None, trust_remote_code: bool = False
) -> tuple[Any, Any]:
    """A classifier or a reranker, and what prepares its inputs, which is None for vectors."""
    if isinstance(name, PromptedName):
        return _prompted(name, device, trust_remote_code)
    if require_kind(name, *CLASSIFIERS) == "constrained" and _modules(name):
        layers = _sentence_model(name, "encoder", device, trust_remote_code)
        config = SentenceClassifierConfig.from_pretrained(name)
        return SentenceClassifier(layers, config).eval(), layers.tokenizer
    _require_safe(name, trust_remote_code)
    settings = saved_json(name, "config_sentence_transformers.json") or {}
    if len(_modules(name)) > 1 or settings.get("default_prompt_name"):
        raise InputError(
            f"{name} is a cross-encoder with a prompt or with layers of sentence-transformers, "
            "which this command would leave out. `audit --terms` and `repair` take it."
        )
    model = _whole(_classifier_class(name), name, trust_remote_code=trust_remote_code)
    with loading(name):
        loader = INPUTS[model.main_input_name].loader
        processor = loader and loader.from_pretrained(name, trust_remote_code=trust_remote_code)
    return model.to(choose_device(device)), processor


def load_language_model(
    name: str, device: Device = None, trust_remote_code: bool = False, **options: Any
) -> Any:
    require_kind(name, "language model")
    _require_safe(name, trust_remote_code)
    is_seq2seq = load_config(name, trust_remote_code).is_encoder_decoder
    auto_class = AutoModelForSeq2SeqLM if is_seq2seq else AutoModelForCausalLM
    # A quantised model cannot be moved once it is loaded.
    options["device_map"] = {"": choose_device(device)}
    return _whole(auto_class, name, trust_remote_code=trust_remote_code, **options)


def _prompted(name: PromptedName, device: Device, trust_remote_code: bool) -> tuple[Any, Any]:
    """A chat model as a classifier. Most are saved in bfloat16, which is slow where emulated."""
    dtype = "auto" if has_bfloat16(choose_device(device)) else torch.float32
    chat = load_language_model(str(name), device, trust_remote_code, dtype=dtype)
    tokenizer = load_tokenizer(str(name), trust_remote_code)
    return classifier_of(chat, chat.base_model, tokenizer, name.question)


def load_sentence_model(
    name: str, device: Device = None, trust_remote_code: bool = False, without: int = 0
) -> Any:
    """An embedding model as a `SentenceTransformer`, or a reranker as a `CrossEncoder`.

    An encoder that names no pooling gets the mean of its tokens. `without` is the number of last
    modules to leave off, which gives the encoder below an eraser.
    """
    kind = require_kind(name, "encoder", "eraser", "reranker")
    return _sentence_model(name, kind, device, trust_remote_code, without)


def _sentence_model(
    name: str, kind: str, device: Device, trust_remote_code: bool, without: int = 0
) -> Any:
    from sentence_transformers import CrossEncoder, SentenceTransformer

    _require_safe(name, trust_remote_code)
    listed, where = _modules(name), str(choose_device(device))
    if kind == "eraser" and not listed:
        raise InputError(f"{name} is an eraser without an encoder, so it takes vectors, not text.")
    needs_our_code = SENTENCE_ONE_HOT in (module["type"] for module in listed)
    with loading(name):
        if kind == "reranker":
            model = CrossEncoder(name, device=where, trust_remote_code=trust_remote_code)
        elif not listed:
            model = _mean_of_tokens(name, where, trust_remote_code)
        elif needs_our_code and not trust_remote_code:
            model = _with_our_module(name, where)
        else:
            model = SentenceTransformer(name, device=where, trust_remote_code=trust_remote_code)
    del model[len(model) - without :]
    for module, (_, folder) in zip(_unrouted(model), _parts(name), strict=False):
        if hasattr(module, "auto_model"):
            _check_transformer(module.auto_model, name, folder, is_encoder=kind != "reranker")
    if kind != "reranker" and getattr(model.tokenizer, "pad_token", "") is None:
        model.tokenizer.pad_token = model.tokenizer.eos_token  # the pooling leaves it out
    return model


def load_new_classifier(name: str, trust_remote_code: bool = False, **settings: Any) -> Any:
    """A model's encoder under a new last layer, to fine-tune. `settings` go into its config.

    A prompted model has its last layer and its settings already.
    """
    if isinstance(name, PromptedName):
        return _prompted(name, "cpu", trust_remote_code)[0].float()
    require_kind(name, "encoder", "classifier", "reranker", "language model", "other")
    _require_safe(name, trust_remote_code)
    above = [module["type"].rpartition(".")[2] for module in _modules(name)[1:]]
    if lost := [kind for kind in above if kind not in _WEIGHTLESS_MODULES]:
        raise InputError(
            f"{name} has layers above its pooling ({quoted(lost)}), such as an eraser's, which "
            "fine-tuning would drop. Pass the encoder below them, or keep them with `constrain`."
        )
    options = {"dtype": torch.float32, "trust_remote_code": trust_remote_code}
    return _whole(AutoModelForSequenceClassification, name, new_head=True, **options, **settings)


def load_tokenizer(name: str, trust_remote_code: bool = False, **options: Any) -> Any:
    _require_trusted(name, "", trust_remote_code)
    with loading(name):
        found = AutoTokenizer.from_pretrained(name, trust_remote_code=trust_remote_code, **options)
    if not isinstance(name, PromptedName):
        return found
    limit = token_limit(found, load_config(name, trust_remote_code))
    return prompted_tokenizer(found, PromptTokens.of(found, name.question), limit)


def load_config(name: str, trust_remote_code: bool = False) -> Any:
    with loading(name):
        return AutoConfig.from_pretrained(name, trust_remote_code=trust_remote_code)


def question_of(name: str, trust_remote_code: bool = False) -> Question | None:
    """The question that `name` is given now, or that it was made from."""
    if isinstance(name, PromptedName):
        return name.question
    return Question.of(load_config(name, trust_remote_code))


def _modules(name: str) -> list[dict[str, str]]:
    """The modules that sentence-transformers listed, each with its `type` and `path`."""
    return saved_json(name, "modules.json") or []


def _parts(name: str) -> list[tuple[str, str]]:
    """The type and the folder of each module, with a router's modules in the router's place."""
    parts = []
    for module in _modules(name) or [{"type": "Transformer", "path": ""}]:
        kind, folder = module["type"], module["path"]
        if kind.endswith("Router") and (router := saved_json(name, join(folder, _ROUTES))):
            inner = chain.from_iterable(router["structure"].values())
            parts += [(router["types"][each], join(folder, each)) for each in inner]
        else:
            parts.append((kind, folder))
    return parts


def _unrouted(model: Any) -> Iterator[Any]:
    """A loaded model's modules, in the order of `_parts`."""
    for module in model:
        yield from (
            chain(*module.sub_modules.values()) if hasattr(module, "sub_modules") else [module]
        )


def _require_safe(name: str, trust_remote_code: bool) -> None:
    """Refuse pickled weights, and code that is not trusted, in any of the model's modules."""
    for kind, folder in _parts(name):
        if not kind.endswith(_WEIGHTLESS_MODULES):
            _require_safetensors(name, folder)
            _require_trusted(name, folder, trust_remote_code)


def _require_safetensors(name: str, folder: str) -> None:
    def first(files: Iterable[str]) -> str | None:
        paths = (join(folder, file) for file in files)
        return next((path for path in paths if holds(name, path)), None)

    if not first(_SAFE_WEIGHTS) and (pickled := first(_PICKLED_WEIGHTS)):
        raise InputError(
            f"{name} has its weights in {pickled}, a pickle, which is not opened. If you trust "
            "it, load the model in Python and save it again with save_pretrained, which writes "
            "safetensors. Then pass that folder."
        )


def _require_trusted(name: str, folder: str, trust_remote_code: bool) -> None:
    """Refuse untrusted code, for which transformers would quietly run a class of its own."""
    for file in () if trust_remote_code else ("config.json", "tokenizer_config.json"):
        saved = saved_json(name, join(folder, file)) or {}
        if saved.get("auto_map") and "farm_format_version" not in saved:
            raise needs_trust(name)


def _classifier_class(name: str) -> Any:
    """The Auto class, by the preprocessor, as audio classifiers are named like those of text."""
    preprocessor = saved_json(name, "preprocessor_config.json")
    if not preprocessor:
        return AutoModelForSequenceClassification
    is_audio = "sampling_rate" in preprocessor
    return AutoModelForAudioClassification if is_audio else AutoModelForImageClassification


def _whole(model_class: Any, name: str, new_head: bool = False, **options: Any) -> Any:
    """The model, if the saved class and weights are its own. A `new_head` need not be saved."""
    model, found = _loaded(model_class, name, **options)
    saved = class_name(saved_json(name, "config.json") or {})
    is_own_class = saved in ("", type(model).__name__) or hasattr(transformers, saved)
    if not (is_own_class or new_head):
        raise InputError(
            f"{name} was saved by the class {saved}, whose code is not in the folder, and "
            f"{type(model).__name__} may answer otherwise. Run it yourself, and pass its vectors "
            "or predictions."
        )
    _require_fitting_weights(name, model, found, new_head, uses_pooler=not new_head)
    return model


def _check_transformer(model: Any, name: str, folder: str, is_encoder: bool) -> None:
    """Check the weights by a second load, as sentence-transformers does not say how they fit."""
    source, config = name, saved_json(name, join(folder, "config.json"))
    if adapter := saved_json(name, join(folder, "adapter_config.json")):
        source, folder = adapter["base_model_name_or_path"], ""
        _require_safetensors(source, folder)
        config = saved_json(source, "config.json")
    again = {"subfolder": folder, "config": model.config, "local_files_only": True}
    _, found = _loaded(type(model), source, **again)
    saved = class_name(config or {})
    has_spare_head = is_encoder and (not saved or saved.endswith(PRETRAINING + GENERATING))
    other_head = has_spare_head or bool(adapter)
    _require_fitting_weights(name, model, found, other_head, uses_pooler=not is_encoder)


def _loaded(model_class: Any, name: str, **options: Any) -> tuple[Any, dict[str, Any]]:
    """The model, and transformers' account of the weights that did not fit it."""
    with loading(name):
        return model_class.from_pretrained(
            name,
            use_safetensors=True,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **options,
        )


def _require_fitting_weights(
    name: str, model: Any, found: dict[str, Any], other_head: bool, uses_pooler: bool
) -> None:
    """Refuse a model with layers that got no weights, or weights that got no layer.

    With `other_head`, only the layers of the base model count.
    """
    base_parts = dict(model.base_model.named_children())

    def part(key: str) -> str:
        return key.removeprefix(f"{model.base_model_prefix}.").partition(".")[0]

    def counts(key: str) -> bool:
        return part(key) in base_parts or not other_head

    def is_leftover(key: str) -> bool:
        """Whether it is a pooler that is never run, or a buffer that older versions saved."""
        return part(key) == "pooler" or (part(key) in base_parts and not key.endswith(".weight"))

    unfilled = {*found["missing_keys"], *(key for key, *_ in found["mismatched_keys"])}
    random = [key for key in unfilled if counts(key) and (uses_pooler or part(key) != "pooler")]
    dropped = [key for key in found["unexpected_keys"] if counts(key) and not is_leftover(key)]
    for keys, fate in ((dropped, "be dropped"), (random, "start at random")):
        if keys:
            raise InputError(
                f"{name} is no whole {type(model).__name__}: the weights "
                f"{quoted(sorted(keys), 3)} would {fate}. Pass a folder that save_pretrained wrote "
                "for that class, or run the model yourself and pass its vectors or predictions."
            )


def _mean_of_tokens(name: str, device: str, trust_remote_code: bool) -> Any:
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

    parts = ("model_kwargs", "config_kwargs", "processor_kwargs")
    tokens = Transformer(name, **{part: {"trust_remote_code": trust_remote_code} for part in parts})
    layers = [tokens, Pooling(tokens.get_embedding_dimension(), "mean")]
    return SentenceTransformer(modules=layers, device=device)


def _with_our_module(name: str, device: str) -> Any:
    """A codebook's folder, with this package's module in the place of the folder's copy of it."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.util import import_from_string

    layers = []
    for module in _modules(name):
        if module["type"] == SENTENCE_ONE_HOT:
            layers.append(SentenceOneHot())
        elif module["type"].startswith("sentence_transformers."):
            layers.append(import_from_string(module["type"]).load(name, subfolder=module["path"]))
        else:
            raise needs_trust(name)
    saved = saved_json(name, "config_sentence_transformers.json") or {}
    settings = {key: saved.get(key) for key in _SENTENCE_SETTINGS}
    return SentenceTransformer(modules=layers, device=device, **settings)
