"""farm-hf's models. This file is copied into every saved folder, and needs only transformers.

No later release can mend those copies, so this file calls nothing private of any library.
"""

import copy
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import torch
from huggingface_hub import HfApi
from torch import Tensor, nn
from torch.nn import functional
from transformers import (
    AutoModel,
    AutoModelForImageClassification,
    BertModel,
    BertPreTrainedModel,
    PreTrainedModel,
)
from transformers import initialization as init
from transformers.utils import ModelOutput, cached_file, can_return_tuple, is_peft_available

from .configuration_farm import BertForFaRMConfig, FaRMClassifierConfig, FaRMHeadConfig

# By an encoder's main input, the Auto class through which `pipeline` loads a classifier.
AUTO_CLASSES = {
    "input_ids": "AutoModelForSequenceClassification",
    "pixel_values": "AutoModelForImageClassification",
    "input_values": "AutoModelForAudioClassification",
    "input_features": "AutoModelForAudioClassification",
}
ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh}


class Normalize(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return functional.normalize(x, dim=-1)


class OneHot(nn.Module):
    """A layer that gives 1 for a row's first highest score, and 0 for the others."""

    def forward(self, x: Tensor) -> Tensor:
        places = torch.arange(x.shape[-1], device=x.device)
        return (places == x.argmax(-1, keepdim=True)).to(x.dtype)


class SentenceOneHot(nn.Module):
    """`OneHot` as a module of sentence-transformers, which has none like it."""

    def forward(self, features: dict[str, Tensor], **kwargs: Any) -> dict[str, Tensor]:
        return features | {"sentence_embedding": OneHot()(features["sentence_embedding"])}

    def save(self, path: str) -> None:
        Path(path, "config.json").write_text("{}")  # the Hub keeps no empty folder

    @classmethod
    def load(cls, path: str) -> Self:
        return cls()


# How a saved folder's modules.json names that class.
SENTENCE_ONE_HOT = "modeling_farm.SentenceOneHot"


def build_layers(width: int, layers: list[dict[str, Any]]) -> nn.Sequential:
    """The modules that `FaRMHeadConfig.layers` describes."""
    modules: list[nn.Module] = []
    for layer in layers:
        if layer["type"] == "dense":
            modules.append(nn.Linear(width, layer["size"]))
            modules += [ACTIVATIONS[layer["activation"]]()] if layer["activation"] else []
            width = layer["size"]
        elif layer["type"] == "layer_norm":
            modules.append(nn.LayerNorm(width, elementwise_affine=False))
        elif layer["type"] == "normalize":
            modules.append(Normalize())
        elif layer["type"] == "one_hot":
            modules.append(OneHot())
        else:
            raise ValueError(
                f"The head has a layer of unknown type {layer['type']!r}. Upgrade farm-hf."
            )
    return nn.Sequential(*modules)


class CardedModel(PreTrainedModel):
    """A model that keeps its card, the text `model_card`, through loading, saving and pushing."""

    model_card: str | None = None

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        loaded = super().from_pretrained(pretrained_model_name_or_path, *args, **kwargs)
        model: Any = loaded[0] if isinstance(loaded, tuple) else loaded
        # A stock checkpoint has no auto_map, and its card is about another model.
        if any("modeling_farm" in name for name in getattr(model.config, "auto_map", {}).values()):
            model.model_card = _saved_card(pretrained_model_name_or_path, kwargs)
        model._apply_freeze()
        return loaded

    def _apply_freeze(self) -> None:
        """Freeze what is to stay fixed. Loading replaces the parameters, and so thaws them."""

    def save_pretrained(  # type: ignore[override]
        self, save_directory: Any, *args: Any, push_to_hub: bool = False, **kwargs: Any
    ) -> None:
        if auto_class := AUTO_CLASSES.get(self.main_input_name):
            place = f"{type(self).__module__.rpartition('.')[2]}.{type(self).__name__}"
            self.config.auto_map = getattr(self.config, "auto_map", {}) | {auto_class: place}
        super().save_pretrained(save_directory, *args, **kwargs)
        if not kwargs.get("is_main_process", True):
            return
        if self.model_card:
            Path(save_directory, "README.md").write_text(self.model_card, "utf-8")
        if push_to_hub:
            names = ("commit_message", "private", "token", "create_pr")
            options = {name: kwargs[name] for name in names if name in kwargs}
            self.push_to_hub(kwargs.get("repo_id") or Path(save_directory).name, **options)

    def push_to_hub(self, repo_id: str, **kwargs: Any) -> Any:  # type: ignore[override]
        """Upload the model with its card, which the stock push would replace by a blank one."""
        if not self.model_card:
            return super().push_to_hub(repo_id, **kwargs)
        hub, revision = HfApi(token=kwargs.get("token")), kwargs.get("revision")
        repo_id = hub.create_repo(repo_id, private=kwargs.get("private"), exist_ok=True).repo_id
        if revision and not (revision.startswith("refs/pr") or kwargs.get("create_pr")):
            hub.create_branch(repo_id, branch=revision, exist_ok=True)
        names = ("commit_message", "commit_description", "revision", "create_pr")
        commit = {name: kwargs[name] for name in names if name in kwargs}
        with TemporaryDirectory() as folder:
            self.save_pretrained(folder, max_shard_size=kwargs.get("max_shard_size", "50GB"))
            return hub.upload_folder(repo_id=repo_id, folder_path=folder, **commit)


def _saved_card(name: Any, options: dict[str, Any]) -> str | None:
    where = ("cache_dir", "local_files_only", "revision", "subfolder", "token")
    try:
        path = cached_file(name, "README.md", **{k: options[k] for k in where if k in options})
    except OSError:
        return None
    card = Path(path).read_text("utf-8") if path else ""
    # That card is about the encoder and the head together, and the head is saved alone.
    return None if not card or "library_name: sentence-transformers" in card else card


class FaRMDebiasingHead(CardedModel):
    """A fitted eraser as a model: `head(vectors)` maps (..., d) to (..., d).

    `input_mean` and `input_axes` describe the fitting rows, so that vectors from another
    encoder can be noticed. They take no part in the map.

    Example:
        >>> farm_hf.FaRMDebiasingHead(farm_hf.FaRMHeadConfig(8))(torch.ones(3, 8)).shape
        torch.Size([3, 8])
    """

    config_class = FaRMHeadConfig
    main_input_name = "vectors"
    input_mean: Tensor
    input_axes: Tensor

    def __init__(self, config: FaRMHeadConfig) -> None:
        super().__init__(config)
        self.layers = build_layers(config.hidden_size, config.layers)
        self.register_buffer("input_mean", torch.zeros(config.hidden_size))
        axes = min(32, config.hidden_size // 4)
        self.register_buffer("input_axes", torch.zeros(axes, config.hidden_size))
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, FaRMDebiasingHead):
            init.zeros_(module.input_mean)
            init.zeros_(module.input_axes)
        _init_linear(module)

    @property
    def has_codes(self) -> bool:
        """Whether it is a codebook, whose first layer scores the codes."""
        return any(isinstance(layer, OneHot) for layer in self.layers)

    def forward(self, vectors: Tensor) -> Tensor:
        if vectors.shape[-1] != self.config.hidden_size:
            raise ValueError(
                f"The vectors are {vectors.shape[-1]} wide, but the head was fitted on width "
                f"{self.config.hidden_size}. Use the encoder that it was fitted on."
            )
        return self.layers(vectors.to(self.dtype))


def _init_linear(module: nn.Module) -> None:
    """Initialise at PyTorch's scale. BERT's would leave a narrow classifier's logits near zero."""
    if isinstance(module, nn.Linear):
        bound = module.in_features**-0.5
        init.uniform_(module.weight, -bound, bound)
        init.uniform_(module.bias, -bound, bound)


def mean_pooled(states: Tensor, mask: Tensor | None, encoder: Any) -> Tensor:
    """The mean of an encoder's tokens, audio frames or image positions, without the padding."""
    if states.ndim == 4:
        return states.mean((2, 3))
    if mask is None:
        return states.mean(1)
    if getattr(encoder, "main_input_name", None) in ("input_values", "input_features"):
        mask = _frame_mask(mask, states.shape[1], encoder.config)
    # Prompt learning adds tokens on the left, to the mask or to the states.
    mask = functional.pad(mask, (states.shape[1] - mask.shape[1], 0), value=1)[..., None].to(states)
    return (states * mask).sum(1) / mask.sum(1).clamp(min=1)


def _frame_mask(mask: Tensor, frames: int, config: Any) -> Tensor:
    """The mask of the frames that an audio encoder's convolutions make of the masked samples."""
    kernels, strides = getattr(config, "conv_kernel", ()), getattr(config, "conv_stride", ())
    convolutions = list(zip(kernels, strides, strict=True))
    if getattr(config, "add_adapter", False):
        convolutions += [(1, config.adapter_stride)] * config.num_adapter_layers
    lengths = mask.sum(1, keepdim=True)
    for kernel, stride in convolutions:
        lengths = (lengths - kernel) // stride + 1
    return torch.arange(frames, device=mask.device) < lengths


def _pooled(states: Tensor, mask: Tensor | None, encoder: Any, pooling: str) -> Tensor:
    if pooling == "mean":
        return mean_pooled(states, mask, encoder)
    if states.ndim != 3:
        raise ValueError("A convolutional encoder has no tokens. Pass pooling='mean'.")
    if pooling == "cls":
        return states[:, 0]
    is_token = torch.ones_like(states[..., 0], dtype=torch.bool) if mask is None else mask.bool()
    if pooling == "max":
        return states.masked_fill(~is_token[..., None], -torch.inf).amax(1)
    last = (torch.arange(states.shape[1], device=states.device) * is_token).argmax(1)
    return states[torch.arange(states.shape[0], device=states.device), last]


def given_inputs(config: Any, **inputs: Any) -> dict[str, Any]:
    """The arguments for an inner model: those given, and the outputs that `config` asks for."""
    outputs = ("output_hidden_states", "output_attentions")
    asked = {name: True for name in outputs if getattr(config, name)}
    return asked | {name: value for name, value in inputs.items() if value is not None}


@dataclass
class FaRMClassifierOutput(ModelOutput):
    """A classifier's output, with `representation`, (n, width), if `output_representation=True`."""

    loss: Tensor | None = None
    logits: Tensor | None = None
    representation: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None


class _Top(nn.Module):
    """Every layer above the encoder. It is one module so that PEFT saves all of it."""

    def __init__(self, config: Any, width: int) -> None:
        super().__init__()
        head, narrow = config.debiasing_head, config.checked_width()
        self.unit = Normalize() if head and head["normalized"] else nn.Identity()
        self.debiasing_head = build_layers(width, head["layers"] if head else [])
        for layer in self.debiasing_head:
            width = getattr(layer, "out_features", width)
        self.narrow = nn.Identity() if narrow is None else nn.Linear(width, narrow)
        width = narrow or width
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.out: nn.Module = nn.Linear(width, config.num_labels)
        if config.classifier_type == "paper":
            hidden = nn.Linear(width, width // 2)
            self.out = nn.Sequential(hidden, nn.ReLU(), nn.Linear(width // 2, config.num_labels))
        for module in self.modules():
            module._above_encoder = True  # type: ignore[assignment]

    def forward(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        representation = self.norm(self.narrow(self.debiasing_head(self.unit(pooled))))
        return self.out(representation), representation


class _Classifier(CardedModel):
    classifier: _Top
    accepts_loss_kwargs = False
    # The query and value projections as the common families name them; PEFT needs one to match.
    _lora_targets = "query value q_lin v_lin q_proj v_proj query_proj value_proj q v c_attn Wqkv"

    def post_init(self) -> None:
        super().post_init()
        self._apply_freeze()
        if is_peft_available():
            from peft.utils import TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING as targets

            targets[self.config.model_type] = [*self._lora_targets.split(), "query_key_value"]

    def _init_weights(self, module: nn.Module) -> None:
        if getattr(module, "_above_encoder", False):
            _init_linear(module)
        else:
            super()._init_weights(module)

    def _apply_freeze(self) -> None:
        if self.config.frozen:
            self.base_model.requires_grad_(False)
            self.classifier.debiasing_head.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # The head was fitted on vectors without dropout.
        if self.config.frozen:
            self.base_model.eval()
        return self

    @classmethod
    def from_encoder(cls, name: str, **kwargs: Any) -> Self:
        """A new classifier on the Hub encoder `name`; `kwargs` are the config's options."""
        return cls.from_pretrained(name, **kwargs)

    @classmethod
    def from_eraser(cls, eraser: Any, encoder: str | None = None, **kwargs: Any) -> Self:
        """A frozen encoder under a fitted `FaRMEraser` or head; only the classifier will train."""
        head = getattr(eraser, "head_", eraser)
        fitted = head.config
        kwargs = {"pooling": fitted.pooling or "mean", "frozen": True} | kwargs
        if not (encoder := encoder or fitted.encoder):
            raise ValueError("The eraser does not name its encoder. Pass encoder='...'.")
        description = {"layers": fitted.layers, "normalized": fitted.normalized}
        model = cls.from_encoder(encoder, debiasing_head=description, **kwargs)
        if (width := _output_width(model.base_model.config)) != fitted.hidden_size:
            raise ValueError(
                f"{encoder} gives vectors of width {width}, but the eraser was fitted on width "
                f"{fitted.hidden_size}. Use the encoder that it was fitted on."
            )
        model.classifier.debiasing_head.load_state_dict(head.layers.state_dict())
        return model

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        output_representation: bool = False,
        # `Trainer` keeps only the columns, and PEFT passes only the prefixes, that are named here.
        pixel_values: Tensor | None = None,
        input_values: Tensor | None = None,
        input_features: Tensor | None = None,
        cache: Any = None,
        past_key_values: Any = None,  # the name of `cache` before transformers 5.24
        **kwargs: Any,
    ) -> FaRMClassifierOutput:
        inputs = given_inputs(
            self.config,
            input_ids=input_ids,
            attention_mask=attention_mask,
            token_type_ids=token_type_ids,
            position_ids=position_ids,
            inputs_embeds=inputs_embeds,
            pixel_values=pixel_values,
            input_values=input_values,
            input_features=input_features,
            cache=cache,
            past_key_values=past_key_values,
            **kwargs,
        )
        outputs = self.base_model(**inputs, return_dict=True)
        states = outputs.last_hidden_state
        pooled = _pooled(states, attention_mask, self.base_model, self.config.pooling)
        logits, representation = self.classifier(pooled)
        return FaRMClassifierOutput(
            loss=None if labels is None else self._loss(logits, labels.to(logits.device)),
            logits=logits,
            representation=representation if output_representation else None,
            hidden_states=outputs.hidden_states,
            attentions=getattr(outputs, "attentions", None),
        )

    def _loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The stock classifiers' choice of loss. Their shared helper would round to float32."""
        config = self.config
        if config.problem_type is None:
            several = "multi" if labels.is_floating_point() else "single"
            config.problem_type = (
                "regression" if config.num_labels == 1 else f"{several}_label_classification"
            )
        if config.problem_type == "single_label_classification":
            return functional.cross_entropy(logits, labels.view(-1))
        labels = labels.view_as(logits).to(torch.promote_types(logits.dtype, torch.float32))
        if config.problem_type == "regression":
            return functional.mse_loss(logits.to(labels.dtype), labels)
        return functional.binary_cross_entropy_with_logits(logits.to(labels.dtype), labels)


class BertForFaRMClassification(_Classifier, BertPreTrainedModel):
    """BERT, an optional debiasing head or narrow layer, a layer norm, and the classifier.

    `from_pretrained` takes any BERT checkpoint, with the options of `BertForFaRMConfig`.

    Example:
        >>> model = farm_hf.BertForFaRMClassification.from_pretrained(ENCODER, num_labels=3)
    """

    config_class = BertForFaRMConfig

    def __init__(self, config: BertForFaRMConfig) -> None:
        super().__init__(config)
        self.num_labels = config.num_labels
        self.bert = BertModel(config, add_pooling_layer=False)
        self.classifier = _Top(config, config.hidden_size)
        self.post_init()


def _output_width(config: Any) -> int:
    """The width of an encoder's output. A convolutional family's stock classifier knows it."""
    if hasattr(config, "hidden_size"):
        return config.hidden_size
    with torch.device("meta"):
        stock = AutoModelForImageClassification.from_config(copy.deepcopy(config))
    return [layer for layer in stock.modules() if isinstance(layer, nn.Linear)][-1].in_features


class FaRMForSequenceClassification(_Classifier):
    """The layers of `BertForFaRMClassification` above any encoder of text, images or audio.

    Start with `from_encoder`.

    Example:
        >>> model = farm_hf.FaRMForSequenceClassification.from_encoder(ENCODER, num_labels=3)
    """

    config_class = FaRMClassifierConfig
    base_model_prefix = "encoder"
    supports_gradient_checkpointing = True
    # The encoder refuses what it cannot do.
    _supports_sdpa = _supports_flash_attn = _supports_flex_attn = True

    def __init__(
        self, config: FaRMClassifierConfig, encoder: PreTrainedModel | None = None
    ) -> None:
        super().__init__(config)
        self.num_labels = config.num_labels
        self.encoder = encoder or AutoModel.from_config(
            config.encoder_config, dtype=torch.get_default_dtype()
        )
        self.classifier = _Top(config, _output_width(config.encoder_config))
        self.main_input_name = self.encoder.main_input_name
        self.post_init()

    def _apply_freeze(self) -> None:
        super()._apply_freeze()
        # An unused pooler would get no gradient, which distributed training refuses.
        if isinstance(getattr(self.encoder, "pooler", None), nn.Module):
            self.encoder.pooler.requires_grad_(False)

    @classmethod
    def from_encoder(cls, name: str, **kwargs: Any) -> Self:
        """A new classifier on the Hub encoder `name`; `kwargs` are the config's options."""
        encoder = AutoModel.from_pretrained(name, dtype=torch.float32, trust_remote_code=False)
        if encoder.config.is_encoder_decoder:
            raise ValueError(f"{name} is an encoder-decoder. Choose an encoder such as BERT.")
        return classifier_above(encoder, name, cls, **kwargs)


def classifier_above(
    encoder: PreTrainedModel,
    name: str,
    model_class: Any = FaRMForSequenceClassification,
    **kwargs: Any,
) -> Any:
    """A new classifier on the loaded encoder `name`, which becomes part of it."""
    config = FaRMClassifierConfig(**kwargs)
    # Given to the new config, it would lose its kind of attention, and mask no padding.
    config.encoder_config = encoder.config
    model = model_class(config, encoder)
    model.name_or_path = config.name_or_path = name
    encoder.config.name_or_path = ""  # a sub-config would save it, local path and all
    return model.eval()


FaRMDebiasingHead.register_for_auto_class("AutoModel")
BertForFaRMClassification.register_for_auto_class("AutoModelForSequenceClassification")
FaRMForSequenceClassification.register_for_auto_class("AutoModelForSequenceClassification")
