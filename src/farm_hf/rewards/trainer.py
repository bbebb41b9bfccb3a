"""`FaRMRewardTrainer` and `FaRMRewardConfig`."""

from dataclasses import dataclass, field
from typing import Any

from ..hub.cards import CardKind
from ..training.arguments import FaRMTrainingArguments, MethodDefaults
from ..training.columns import Columns
from ..training.trainer import FaRMMixin
from .auditing import RewardAuditor, reward_gaps
from .pairs import PairBatches, PairColumns

try:
    from trl import RewardConfig, RewardTrainer
except ModuleNotFoundError as error:
    raise ImportError("Reward models need TRL: pip install trl") from error

# Chosen on the benchmark's seeds from 100.
_BALANCED = MethodDefaults(20.0, "equalized_odds", reweight=False)


@dataclass
class FaRMRewardConfig(RewardConfig, FaRMTrainingArguments):
    """TRL's `RewardConfig`, with the arguments that `FaRMTrainingArguments` adds.

    For each name in `protected_columns`, such as "dialect", the pairs have either that column or,
    if each answer has its own value, "chosen_dialect" and "rejected_dialect".

    Example:
        >>> args = farm_hf.FaRMRewardConfig("run", protected_columns=["gender"], use_cpu=True)
    """

    farm_narrow_width: None = field(default=None, init=False)  # the penalty is on the reward itself

    def _method_defaults(self) -> MethodDefaults:
        return _BALANCED if self.farm_method == "balanced" else super()._method_defaults()


class FaRMRewardTrainer(FaRMMixin, RewardTrainer):
    """TRL's `RewardTrainer`, with a penalty on rewards that depend on a protected attribute.

    Groups are compared among the chosen answers, and among the rejected ones. It takes
    `RewardTrainer`'s arguments, with `FaRMRewardConfig` as `args`, and needs TRL.
    `encode` gives a row for each pair's chosen and then for its rejected answer.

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
    _columns_class: type[Columns] = PairColumns
    _whole_batch_class = PairBatches
    _auditor_class = RewardAuditor
    _quick_gaps = staticmethod(reward_gaps)
    _card_kind = CardKind("reward model", "rewards/templates/reward.md.jinja")

    def predict(self, test_dataset: Any, *args: Any, **kwargs: Any) -> Any:
        return super().predict(RewardAuditor(self).tokenised(test_dataset), *args, **kwargs)
