"""The configuration of a classifier with a decision rule. It is copied into every saved folder."""

from typing import Any

from transformers import PreTrainedConfig

from .configuration_farm import FORMAT_VERSION, _require_readable


class FaRMConstrainedConfig(PreTrainedConfig):
    """A decision rule, and the classifier below it unless the model takes vectors.

    Args:
        plain: The classifier's `config` as a dict, its `auto_class`, the path of its `last_layer`,
            and whether the rule `reads_logits` beside that layer's input. None for vectors.
        shapes: Those of the rule's arrays, by name.
        fit: What the rule was solved for and what came of it, for cards and reports.

    Example:
        >>> farm_hf.FaRMConstrainedConfig(fit={"criterion": "fpr"}).model_type
        'farm_constrained'
    """

    model_type = "farm_constrained"

    def __init__(
        self,
        plain: dict[str, Any] | None = None,
        shapes: dict[str, list[int]] | None = None,
        fit: dict[str, Any] | None = None,
        farm_format_version: int = FORMAT_VERSION,
        **kwargs: Any,
    ) -> None:
        _require_readable(farm_format_version)
        super().__init__(**kwargs)
        self.plain = plain
        self.shapes = shapes or {}
        self.fit = fit or {}
        self.farm_format_version = farm_format_version

    def to_diff_dict(self) -> dict[str, Any]:
        return super().to_diff_dict() | {"farm_format_version": self.farm_format_version}


FaRMConstrainedConfig.register_for_auto_class()
