"""Configurations of farm-hf's models. This file is copied into every saved folder."""

from typing import Any

from transformers import AutoConfig, BertConfig, PreTrainedConfig

FORMAT_VERSION = 1
POOLINGS = ("cls", "mean", "max", "lasttoken")


def require_readable(version: int) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model has farm_format_version {version}, and this farm-hf reads up to "
            f"{FORMAT_VERSION}. Upgrade farm-hf."
        )


class FaRMHeadConfig(PreTrainedConfig):
    """A fitted eraser: a stack of layers from vectors to vectors of the same width.

    Args:
        hidden_size: The vectors' width.
        layers: In order, each {"type": "dense", "size": int, "activation": "relu", "tanh" or None},
            {"type": "layer_norm"}, {"type": "normalize"} or {"type": "one_hot"}.
        head_type: The method that fitted it.
        encoder, pooling, normalized: Where the vectors that it was fitted on came from.
        fit: The eraser's settings, attributes, row count and loss history.

    Example:
        >>> config = farm_hf.FaRMHeadConfig(8, [{"type": "dense", "size": 8, "activation": None}])
    """

    model_type = "farm_head"

    def __init__(
        self,
        hidden_size: int = 768,
        layers: list[dict[str, Any]] | None = None,
        head_type: str = "paper",
        encoder: str | None = None,
        pooling: str | None = None,
        normalized: bool = False,
        fit: dict[str, Any] | None = None,
        farm_format_version: int = FORMAT_VERSION,
        **kwargs: Any,
    ) -> None:
        require_readable(farm_format_version)
        super().__init__(**kwargs)
        self.hidden_size = hidden_size
        self.layers = paper_layers(hidden_size, 4) if layers is None else layers
        self.head_type = head_type
        self.encoder = encoder
        self.pooling = pooling
        self.normalized = normalized
        self.fit = fit or {}
        self.farm_format_version = farm_format_version

    def to_diff_dict(self) -> dict[str, Any]:
        always = ("farm_format_version", "head_type", "encoder", "pooling", "normalized")
        return super().to_diff_dict() | {name: getattr(self, name) for name in always}


def paper_layers(width: int, depth: int) -> list[dict[str, Any]]:
    """The paper's head: linear layers with ReLU between them, and a layer norm at the end."""
    activations = ["relu"] * (depth - 1) + [None]
    dense = [{"type": "dense", "size": width, "activation": each} for each in activations]
    return [*dense, {"type": "layer_norm"}]


class _ClassifierSettings:
    """What lies between an encoder and the logits."""

    num_labels: int

    def _set_classifier(
        self,
        narrow_width: int | str | None,
        pooling: str,
        debiasing_head: dict[str, Any] | None,
        classifier_type: str,
        frozen: bool,
        farm_format_version: int,
    ) -> None:
        require_readable(farm_format_version)
        self.narrow_width = narrow_width
        self.pooling = pooling
        self.debiasing_head = debiasing_head
        self.classifier_type = classifier_type
        self.frozen = frozen
        self.farm_format_version = farm_format_version

    def checked_width(self) -> int | None:
        """The narrow layer's width, once `from_pretrained` has applied its keyword arguments."""
        if self.pooling not in POOLINGS:
            raise ValueError(f"pooling is {self.pooling!r}; pass one of {POOLINGS}.")
        if self.classifier_type not in ("linear", "paper"):
            raise ValueError(
                f"classifier_type is {self.classifier_type!r}; pass 'linear' or 'paper'."
            )
        if self.narrow_width == "auto":
            self.narrow_width = (
                None if self.debiasing_head else min(max(self.num_labels, 2) + 3, 64)
            )
        width = self.narrow_width
        if width is not None and (not isinstance(width, int) or width < 3):
            raise ValueError(f"narrow_width is {width!r}; pass 3 or more, 'auto' or None.")
        return width


class BertForFaRMConfig(BertConfig, _ClassifierSettings):
    """BERT's configuration, and that of the layers above it.

    Args:
        narrow_width: The width of a linear layer before the representation, or None for no such
            layer. "auto" is three more than the number of labels, from 5 to 64, and none above
            a debiasing head.
        pooling: "cls", "mean", "max" or "lasttoken".
        debiasing_head: A fitted eraser's `FaRMHeadConfig`, as a dict.
        classifier_type: "linear", or "paper" for d → d/2 → ReLU → classes.
        frozen: Whether the encoder and the debiasing head are left out of training.

    Example:
        >>> farm_hf.BertForFaRMConfig(num_labels=4).checked_width()
        7
    """

    model_type = "farm_bert"
    keys_to_ignore_at_inference = ["representation", "hidden_states", "attentions"]  # noqa: RUF012

    def __init__(
        self,
        narrow_width: int | str | None = "auto",
        pooling: str = "cls",
        debiasing_head: dict[str, Any] | None = None,
        classifier_type: str = "linear",
        frozen: bool = False,
        farm_format_version: int = FORMAT_VERSION,
        **kwargs: Any,
    ) -> None:
        # A stock BERT's config.json would otherwise leave its own type on this object.
        kwargs.pop("model_type", None)
        super().__init__(**kwargs)
        self._set_classifier(
            narrow_width, pooling, debiasing_head, classifier_type, frozen, farm_format_version
        )

    @classmethod
    def get_config_dict(cls, *args: Any, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """Starting from a stock BERT is the main use, so it gets no warning of a wrong type."""
        found, rest = super().get_config_dict(*args, **kwargs)
        if found.get("model_type") == BertConfig.model_type:
            found["model_type"] = cls.model_type
        return found, rest


class FaRMClassifierConfig(PreTrainedConfig, _ClassifierSettings):
    """Any encoder's configuration as `encoder_config`, with the options of `BertForFaRMConfig`.

    Example:
        >>> config = farm_hf.FaRMClassifierConfig({"model_type": "roberta"}, narrow_width=8)
    """

    model_type = "farm_classifier"
    sub_configs = {"encoder_config": AutoConfig}  # noqa: RUF012
    keys_to_ignore_at_inference = BertForFaRMConfig.keys_to_ignore_at_inference

    def __init__(
        self,
        encoder_config: PreTrainedConfig | dict[str, Any] | None = None,
        narrow_width: int | str | None = "auto",
        pooling: str = "mean",
        debiasing_head: dict[str, Any] | None = None,
        classifier_type: str = "linear",
        frozen: bool = False,
        farm_format_version: int = FORMAT_VERSION,
        **kwargs: Any,
    ) -> None:
        if isinstance(encoder_config, dict):
            encoder_config = AutoConfig.for_model(**encoder_config)
        self.encoder_config: Any = encoder_config or BertConfig()
        super().__init__(**kwargs)
        self._set_classifier(
            narrow_width, pooling, debiasing_head, classifier_type, frozen, farm_format_version
        )


for _config in (FaRMHeadConfig, BertForFaRMConfig, FaRMClassifierConfig):
    _config.register_for_auto_class()
