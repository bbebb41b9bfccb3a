"""`FaRMRewardTrainer` and `FaRMRewardConfig`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from datasets import Dataset

from ..auditing.evidence import Evidence
from ..data.attributes import Attribute
from ..errors import InputError
from ..report.next_step import Subject
from ..training.arguments import FaRMTrainingArguments, MethodDefaults
from ..training.columns import SIDE, collator_of, users_collator
from ..training.evaluation import QuickGaps
from ..training.mixin import FaRMMixin
from ..training.outputs import GatheredOutputs
from ..training.patches import replace_collator
from .evaluation import quick_gaps, reward_evidence
from .pairs import PairBatches, PairCollator, columns_for, side_labels

try:
    from trl import RewardConfig, RewardTrainer
except ModuleNotFoundError as error:
    raise ImportError("Reward models need TRL: pip install 'farm-hf[trl]'.") from error

# Chosen on the benchmark's seeds from 100.
_BALANCED = MethodDefaults(20.0, "equalized_odds", reweight=False)
_PLACE = "farm_place"


@dataclass
class FaRMRewardConfig(RewardConfig, FaRMTrainingArguments):
    """TRL's `RewardConfig`, with the arguments that `FaRMTrainingArguments` adds.

    For each name in `protected_columns`, such as "dialect", the pairs have either that column or,
    if each answer has its own value, "chosen_dialect" and "rejected_dialect".

    Example:
        >>> args = farm_hf.FaRMRewardConfig("run", protected_columns=["gender"], use_cpu=True)
    """

    def _method_defaults(self) -> MethodDefaults:
        return _BALANCED if self.farm_method == "balanced" else super()._method_defaults()


class FaRMRewardTrainer(FaRMMixin, RewardTrainer):
    """TRL's `RewardTrainer`, with a penalty on rewards that depend on a protected attribute.

    Groups are compared among the chosen answers, and among the rejected ones. It takes
    `RewardTrainer`'s arguments, with `FaRMRewardConfig` as `args`, and needs the extra "trl".

    Example:
        >>> from datasets import Dataset
        >>> pairs = {"chosen": ["she was good", "he was good"], "rejected": ["bad", "very bad"]}
        >>> pairs = Dataset.from_dict(pairs | {"gender": ["f", "m"]})
        >>> args = farm_hf.FaRMRewardConfig(
        ...     "run", protected_columns=["gender"], eos_token="[SEP]", use_cpu=True
        ... )
        >>> trainer = farm_hf.FaRMRewardTrainer(ENCODER, args, train_dataset=pairs)
        >>> len(trainer.encode(pairs))
        4
    """

    _arguments_class = FaRMRewardConfig
    _whole_batch_class = PairBatches
    _subject = Subject("reward")
    _card_kind = "reward model"

    def encode(self, dataset: Any) -> np.ndarray:
        """What the last layer reads: a row for each pair's chosen and then its rejected answer."""
        return super().encode(self._tokenised(dataset))

    def predict(self, test_dataset: Any, *args: Any, **kwargs: Any) -> Any:
        return super().predict(self._tokenised(test_dataset), *args, **kwargs)

    def _label_name(self) -> str:
        return SIDE

    def _protected_columns(self) -> list[str]:
        return columns_for(self._protected)

    def _has_own_loss(self) -> bool:
        return False

    def _carry_attributes(self, loader: Any, dataset: Any, training: bool) -> None:
        continuous = self.args.continuous_columns or []
        collator = PairCollator.of(users_collator(loader), dataset, self._protected, continuous)
        if training:
            collator.require(dataset, self._protected)
            labels = side_labels(len(collator.codings[0].attribute.codes) // 2)
            self._steps.objective = self._objective_for(collator, labels.tolist())
        replace_collator(loader, collator)

    def _quick_gaps(self, outputs: GatheredOutputs, attributes: list[Attribute]) -> QuickGaps:
        """TRL logs the pair accuracy itself."""
        if not np.isfinite(outputs["logits"]).all():
            return {}, {}
        return {}, {attribute.name: quick_gaps(outputs, attribute) for attribute in attributes}

    def _tokenised(self, dataset: Any) -> Any:
        """As TRL prepares its own pairs. It leaves out those longer than `max_length`."""
        return self._prepare_dataset(dataset, self.processing_class, self.args, "audit")

    def _evidence(self, dataset: Any, baseline: Any, options: dict[str, Any]) -> Evidence:
        if not isinstance(dataset, Dataset):
            raise InputError(
                f"The pairs are a {type(dataset).__name__}. Pass one datasets.Dataset: a split "
                "of a DatasetDict, or what Dataset.from_list or Dataset.from_pandas returns."
            )
        places = np.arange(len(dataset))
        pairs = self._tokenised(dataset.with_format(None).add_column(_PLACE, places))
        if not len(pairs):
            raise InputError(
                f"None of the {len(dataset):,} pairs is within max_length, which is "
                f"{self.args.max_length}. Raise that, or pass other pairs."
            )
        is_run = np.isin(places, pairs[_PLACE][:])
        loader = self._ordered_loader(pairs.remove_columns(_PLACE))
        collator: Any = collator_of(loader)
        collator.require(dataset, self._protected)
        sides = [self._run(model, loader) for model in self._models_to_audit(baseline)]
        options = {"random_state": self.args.seed, **options}
        return reward_evidence(sides, collator.codings, pairs, is_run, options)
