"""A classifier of vectors, or one with a rule. It is copied into folders, and needs no farm-hf."""

from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.modeling_outputs import SequenceClassifierOutput
from transformers.utils import can_return_tuple

from .configuration_farm_constrained import FaRMConstrainedConfig
from .modeling_farm import (
    BertForFaRMClassification,
    CardedModel,
    FaRMForSequenceClassification,
    given_inputs,
)

# The Auto classes know these only where farm-hf has been imported.
_OUR_CLASSIFIERS: dict[str, Any] = {
    "farm_bert": BertForFaRMClassification,
    "farm_classifier": FaRMForSequenceClassification,
}


class RuleLayer(nn.Module):
    """A linear layer. With `shifts`, as release 5570be1 saved it, a rule on its probabilities."""

    label_weight: Tensor
    label_bias: Tensor
    joint_weight: Tensor
    joint_bias: Tensor
    shifts: Tensor
    ripple: Tensor

    def __init__(self, config: FaRMConstrainedConfig) -> None:
        super().__init__()
        self.is_linear = "shifts" not in config.shapes
        self.reads_logits = bool(config.plain and config.plain["reads_logits"])
        for name, shape in config.shapes.items():
            array = torch.zeros(shape, dtype=torch.float32)
            self.register_parameter(name, nn.Parameter(array, requires_grad=False))

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            of_label = features.to(self.label_weight) @ self.label_weight + self.label_bias
            if self.is_linear:
                return of_label
            of_both = features.to(self.joint_weight) @ self.joint_weight + self.joint_bias
            wave = self.ripple[0] * torch.sin(self.ripple[1] * of_label)
            return of_label.softmax(-1) + wave + of_both.softmax(-1) @ self.shifts

    def in_place_of_logits(self, layer: nn.Module, inputs: tuple, logits: Tensor) -> Tensor:
        """A forward hook for a classifier's last layer."""
        vectors = inputs[0]
        return self(torch.cat([vectors, logits.to(vectors)], -1) if self.reads_logits else vectors)


def coded_table(table: Any, coding: dict[str, dict[str, Any]]) -> Tensor:
    """The vectors for a table, which has a sequence of cells under each column's name.

    A column of `categories` gives a 0 or 1 for each; an empty cell is the category "". A column of
    numbers gives their distance from its `centre`, and a 1 for an empty cell if it `has_gaps`.
    """
    parts = []
    for name, how in sorted(coding.items()):  # the order in which a config saves them
        texts = ["" if cell is None or cell != cell else str(cell) for cell in table[name]]
        texts = [" ".join(text.split()).casefold() for text in texts]
        if "categories" in how:
            places = {category: j for j, category in enumerate(how["categories"])}
            codes = torch.tensor([places.get(text, -1) for text in texts])
            parts.append(codes[:, None] == torch.arange(len(places)))
        else:
            parts.append(
                torch.tensor([float(text) - how["centre"] if text else 0 for text in texts])[
                    :, None
                ]
            )
            parts += [torch.tensor([not text for text in texts])[:, None]] * how["has_gaps"]
    return torch.cat([part.float() for part in parts], 1)


class FaRMConstrainedModel(CardedModel):
    """A linear classifier of `vectors` whose decisions meet a stated gap, from `constrain`.

    It also loads the classifiers with a decision rule that release 5570be1 saved. Those take what
    their classifier takes, and the softmax of their `logits` is no probability.

    Example:
        >>> shapes = {"label_weight": [4, 2], "label_bias": [2]}
        >>> model = farm_hf.FaRMConstrainedModel(farm_hf.FaRMConstrainedConfig(shapes=shapes))
        >>> model(vectors=torch.ones(3, 4)).logits.shape
        torch.Size([3, 2])
    """

    config_class = FaRMConstrainedConfig
    main_input_name = "vectors"
    accepts_loss_kwargs = False
    _keep_in_fp32_modules_strict = ["rule"]  # noqa: RUF012
    # The classifier refuses what it cannot do.
    _supports_sdpa = _supports_flash_attn = _supports_flex_attn = True

    def __init__(self, config: FaRMConstrainedConfig, plain: PreTrainedModel | None = None) -> None:
        """Make the model. A `plain` classifier becomes part of it, and loses its own logits."""
        super().__init__(config)
        self.rule = RuleLayer(config)
        self.plain, self.last_layer = None, "rule"
        if config.plain is not None:
            self.plain = plain or _new_classifier(config.plain_config, config.plain["auto_class"])
            config.plain_config = self.plain.config
            self.last_layer = f"plain.{config.plain['last_layer']}"
            self.main_input_name = self.plain.main_input_name
            # The classifier then pools the rule's scores as it would its own logits.
            self.get_submodule(self.last_layer).register_forward_hook(self.rule.in_place_of_logits)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        """Do nothing, since the rule is solved and the classifier is trained already."""

    def _apply_freeze(self) -> None:
        self.rule.requires_grad_(False)

    @property
    def base_model(self) -> Any:
        return self if self.plain is None else self.plain.base_model

    def encode(self, table: Any) -> Tensor:
        """The `vectors` for a DataFrame or a dict of columns, with categories and empty cells."""
        numbers = {"centre": 0, "has_gaps": False}
        coding = self.config.fit.get("coding") or dict.fromkeys(self.config.fit["columns"], numbers)
        return coded_table(table, coding).to(self.device)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        vectors: Tensor | None = None,
        labels: Tensor | None = None,
        # `Trainer` keeps only the columns that are named here.
        pixel_values: Tensor | None = None,
        input_values: Tensor | None = None,
        input_features: Tensor | None = None,
        **kwargs: Any,
    ) -> SequenceClassifierOutput:
        if self.plain is None:
            outputs = SequenceClassifierOutput(logits=self.rule(self._checked(vectors)))
        else:
            inputs = given_inputs(
                self.config,
                input_ids=input_ids,
                attention_mask=attention_mask,
                token_type_ids=token_type_ids,
                pixel_values=pixel_values,
                input_values=input_values,
                input_features=input_features,
                **kwargs,
            )
            outputs = self.plain(**inputs, return_dict=True)
        logits: Any = outputs.logits
        loss: Any = None if labels is None else nn.functional.cross_entropy(logits, labels.view(-1))
        return SequenceClassifierOutput(
            loss=loss,
            logits=logits,
            hidden_states=outputs.get("hidden_states"),
            attentions=outputs.get("attentions"),
        )

    def _checked(self, vectors: Tensor | None) -> Tensor:
        width = len(self.rule.label_weight)
        if vectors is None or vectors.shape[-1] != width:
            found = "none" if vectors is None else f"width {vectors.shape[-1]}"
            raise ValueError(
                f"The model takes vectors of width {width}, and got {found}. Call it as "
                "model(vectors=x), with vectors like those that it was fitted on."
            )
        return vectors


def _new_classifier(config: Any, auto_class: str) -> PreTrainedModel:
    if ours := _OUR_CLASSIFIERS.get(config.model_type):
        return ours(config)
    return getattr(transformers, auto_class).from_config(config, dtype=torch.get_default_dtype())


FaRMConstrainedModel.register_for_auto_class("AutoModelForSequenceClassification")
