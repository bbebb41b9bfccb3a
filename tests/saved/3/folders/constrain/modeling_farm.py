"""farm-hf's models. This file is copied into every saved folder, and needs only transformers."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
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


class Normalize(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return functional.normalize(x, dim=-1)


class OneHot(nn.Module):
    """1 for a row's highest score, the first of equal ones, and 0 for the others."""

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
            modules += [nn.ReLU()] if layer["activation"] == "relu" else []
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


class _Carded(PreTrainedModel):
    """Keeps its card, the text in `model_card`, through loading, saving and pushing."""

    model_card: str | None = None

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        loaded = super().from_pretrained(pretrained_model_name_or_path, *args, **kwargs)
        model: Any = loaded[0] if isinstance(loaded, tuple) else loaded
        # A stock checkpoint has no auto_map, and its card is about another model.
        if any("modeling_farm" in name for name in getattr(model.config, "auto_map", {}).values()):
            where = ("cache_dir", "local_files_only", "revision", "subfolder", "token")
            card = cached_file(
                pretrained_model_name_or_path,
                "README.md",
                _raise_exceptions_for_missing_entries=False,
                _raise_exceptions_for_connection_errors=False,
                **{key: kwargs[key] for key in where if key in kwargs},
            )
            model.model_card = card and Path(card).read_text("utf-8")
            # That card is about the encoder and the head together, and the head is saved alone.
            if "library_name: sentence-transformers" in (model.model_card or ""):
                model.model_card = None
        model._apply_freeze()
        return loaded

    def _apply_freeze(self) -> None:
        """Loading replaces the parameters, so what is frozen has to be frozen again."""

    def save_pretrained(self, save_directory: Any, *args: Any, **kwargs: Any) -> None:  # type: ignore[override]
        super().save_pretrained(save_directory, *args, **kwargs)
        if kwargs.get("is_main_process", True):
            self._write_card(save_directory)

    def _upload_modified_files(self, working_dir: Any, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        # By now the stock push has put a blank card in the place of ours.
        self._write_card(working_dir)
        return super()._upload_modified_files(working_dir, *args, **kwargs)

    def _write_card(self, folder: Any) -> None:
        if self.model_card:
            Path(folder, "README.md").write_text(self.model_card, "utf-8")


class FaRMDebiasingHead(_Carded):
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
    """PyTorch's own scale. BERT's 0.02 would leave a narrow classifier's logits near zero."""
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
    if hasattr(encoder, "_get_feature_vector_attention_mask"):  # the mask counts audio samples
        mask = encoder._get_feature_vector_attention_mask(states.shape[1], mask)
    # Prompt learning adds tokens on the left, to the mask or to the states.
    mask = functional.pad(mask, (states.shape[1] - mask.shape[1], 0), value=1)[..., None].to(states)
    return (states * mask).sum(1) / mask.sum(1).clamp(min=1)


@dataclass
class FaRMClassifierOutput(ModelOutput):
    """`representation`, (n, width), is there when `output_representation=True` is passed."""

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


class _Classifier(_Carded):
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
        given = {
            "input_ids": input_ids,
            "attention_mask": attention_mask,
            "token_type_ids": token_type_ids,
            "position_ids": position_ids,
            "inputs_embeds": inputs_embeds,
            "pixel_values": pixel_values,
            "input_values": input_values,
            "input_features": input_features,
            "cache": cache,
            "past_key_values": past_key_values,
        }
        inputs = {name: value for name, value in (given | kwargs).items() if value is not None}
        outputs = self.base_model(**inputs, return_dict=True)
        states = outputs.last_hidden_state
        if self.config.pooling == "mean":
            pooled = mean_pooled(states, attention_mask, self.base_model)
        elif states.ndim == 3:
            pooled = states[:, 0]
        else:
            raise ValueError("A convolutional encoder has no first token. Pass pooling='mean'.")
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
    """Convolutional families each name it in their own way, but their stock classifier knows."""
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
    _supports_sdpa = True

    def __init__(
        self, config: FaRMClassifierConfig, encoder: PreTrainedModel | None = None
    ) -> None:
        super().__init__(config)
        self.num_labels = config.num_labels
        self.encoder = encoder or AutoModel.from_config(config.encoder_config)
        self.classifier = _Top(config, _output_width(config.encoder_config))
        self.main_input_name = self.encoder.main_input_name
        self._auto_class = AUTO_CLASSES.get(self.main_input_name, AUTO_CLASSES["input_ids"])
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
        # A new config would reset its sub-config's choice, and padding would no longer be masked.
        kwargs["attn_implementation"] = encoder.config._attn_implementation
        model = cls(FaRMClassifierConfig(encoder.config, **kwargs), encoder)
        model.name_or_path = model.config.name_or_path = name
        encoder.config.name_or_path = ""  # a sub-config would save it, local path and all
        return model.eval()


FaRMDebiasingHead.register_for_auto_class("AutoModel")
BertForFaRMClassification.register_for_auto_class("AutoModelForSequenceClassification")
FaRMForSequenceClassification.register_for_auto_class("AutoModelForSequenceClassification")
