"""The configuration of `FaRMConstrainedModel`. It is copied into every folder that holds one."""

import copy
from typing import Any

from transformers import AutoConfig, PreTrainedConfig

from .configuration_farm import (
    FORMAT_VERSION,
    BertForFaRMConfig,
    FaRMClassifierConfig,
    require_readable,
)

# The Auto classes know these only where farm-hf has been imported.
_OUR_CONFIGS: dict[str, Any] = {
    "farm_bert": BertForFaRMConfig,
    "farm_classifier": FaRMClassifierConfig,
}


class FaRMConstrainedConfig(PreTrainedConfig):
    """A linear layer on vectors, or a decision rule and any classifier below it.

    Args:
        plain: The classifier's `config` as a dict, its `auto_class`, the path of its `last_layer`,
            and whether the rule `reads_logits` beside that layer's input. None for vectors.
        shapes: Those of the rule's arrays, by name.
        fit: The `columns` that it was fitted on, and any `coding` of categories and empty cells.

    Example:
        >>> farm_hf.FaRMConstrainedConfig(fit={"criterion": "fpr"}).model_type
        'farm_constrained'
    """

    model_type = "farm_constrained"
    # As a sub-config, the classifier's gets such options of loading as `attn_implementation`.
    sub_configs = {"plain_config": AutoConfig}  # noqa: RUF012
    keys_to_ignore_at_inference = ["hidden_states", "attentions"]  # noqa: RUF012

    def __init__(
        self,
        plain: dict[str, Any] | None = None,
        shapes: dict[str, list[int]] | None = None,
        fit: dict[str, Any] | None = None,
        farm_format_version: int = FORMAT_VERSION,
        **kwargs: Any,
    ) -> None:
        require_readable(farm_format_version)
        self.plain_config: Any = plain and _config_of(copy.deepcopy(plain["config"]))
        super().__init__(**kwargs)
        self.plain = plain
        self.shapes = shapes or {}
        self.fit = fit or {}
        self.farm_format_version = farm_format_version

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in super().to_dict().items() if key != "plain_config"}

    def to_diff_dict(self) -> dict[str, Any]:
        return super().to_diff_dict() | {"farm_format_version": self.farm_format_version}


def _config_of(settings: dict[str, Any]) -> PreTrainedConfig:
    ours = _OUR_CONFIGS.get(settings["model_type"])
    return ours.from_dict(settings) if ours else AutoConfig.for_model(**settings)


FaRMConstrainedConfig.register_for_auto_class()
