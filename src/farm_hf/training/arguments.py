"""`FaRMTrainingArguments`."""

import math
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from transformers import TrainingArguments

from ..errors import InputError, quoted


class MethodDefaults(NamedTuple):
    weight: float
    criterion: str
    reweight: bool


_DEFAULTS = {
    "balanced": MethodDefaults(2.5, "equalized_odds", reweight=True),
    "paper": MethodDefaults(0.01, "parity", reweight=False),
}
# Feedback narrows the TPR gap for less accuracy than the rate gap does, which can then be lighter.
# Both were chosen on the benchmarks' seeds from 100.
_FEEDBACK = 14.0
_LAMBDA_WITH_FEEDBACK = 1.0
_LOWER_IS_BETTER = re.compile(
    r"(^|_)(leakage|tpr_gap|reward_gap|demographic_parity|mean_\w+_gap)(_|$)"
)


def _option(default: Any, text: str) -> Any:
    return field(default=default, metadata={"help": text})


@dataclass
class FaRMTrainingArguments(TrainingArguments):
    """`TrainingArguments`, and what `FaRMTrainer` needs. Only `protected_columns` is required.

    Example:
        >>> args = farm_hf.FaRMTrainingArguments("run", protected_columns=["gender"], farm_lambda=1)
    """

    protected_columns: list[str] | None = _option(None, "The data set's protected columns.")
    continuous_columns: list[str] | None = _option(
        None, "Those of protected_columns that are quantities, such as age in years."
    )
    farm_method: str = _option("balanced", "'balanced', or 'paper' for the published loss.")
    farm_lambda: list[float] | None = _option(
        None,
        "The rate gap's weight: one number, a list with one for each protected column, or a dict "
        "by column. By default 0.01 for 'paper'. For 'balanced' it is 1 (2.5 without feedback) "
        "on a narrow layer, and 0 on a wide one, where the gap would hide nothing.",
    )
    farm_narrow_width: int | str | None = _option(
        "auto",
        "How many values a stock encoder's output keeps. 'auto' keeps as few as the task needs, "
        "unless the method is 'paper', λ is 0 or farm_layer is given. None leaves it wide.",
    )
    farm_criterion: str | None = _option(
        None,
        "'equalized_odds' takes the gap within each label, 'parity' over all rows. "
        "By default the first for 'balanced' and the second for 'paper'.",
    )
    farm_reweight: bool | None = _option(
        None,
        "Weigh the task loss so that label and group are independent. By default on for "
        "'balanced', unless λ is 0 or there is a compute_loss_func.",
    )
    farm_partition: str = _option("n", "Several attributes: 'n' sums their gaps, 'one' averages.")
    farm_warmup_steps: float = _option(
        0, "Steps over which λ rises from 0; below 1, a share of all steps."
    )
    farm_eps_sq: float = _option(0.5, "The coding precision ε².")
    farm_eval_probe: bool = _option(True, "Whether evaluation runs the quick leakage probe.")
    farm_feedback: float | None = _option(
        None,
        "How strongly the weights move towards groups of lower recall: a lag of 0.01 multiplies "
        "a weight by exp(0.01 × this). By default 14 where 'balanced' reweights classes under "
        "equalised odds with a λ above 0, and otherwise 0.",
    )
    farm_weight_column: str | None = _option(
        None, "The column with each row's own weight in the task loss, and in the figures."
    )
    farm_layer: str | None = _option(
        None,
        "The module whose input is protected, as model.named_modules() names it. By default the "
        "last layer with one output for each label.",
    )

    if TYPE_CHECKING:
        greater_is_better: bool | None = None

    def __post_init__(self) -> None:
        self.protected_columns = _names(self.protected_columns)
        self.continuous_columns = _names(self.continuous_columns)
        if not self.protected_columns:
            raise InputError("Name the protected column: protected_columns=['gender'].")
        stray = set(self.continuous_columns) - set(self.protected_columns)
        if stray:
            raise InputError(
                f"continuous_columns has {quoted(stray)}. Add it to protected_columns."
            )
        if self.farm_weight_column in self.protected_columns:
            raise InputError(
                f"farm_weight_column is {self.farm_weight_column!r}, a protected column. Name one "
                "that holds weights."
            )
        self.farm_narrow_width = _width(self.farm_narrow_width)
        self._check_choices()
        self._check_numbers()
        lower_is_better = _LOWER_IS_BETTER.search(self.metric_for_best_model or "")
        if self.greater_is_better is None and lower_is_better:
            self.greater_is_better = False
        super().__post_init__()

    def _check_choices(self) -> None:
        for name, allowed in (
            ("farm_method", tuple(_DEFAULTS)),
            ("farm_criterion", (None, "equalized_odds", "parity")),
            ("farm_partition", ("n", "one")),
        ):
            if getattr(self, name) not in allowed:
                choices = quoted(filter(None, allowed))
                raise InputError(f"{name} is {getattr(self, name)!r}; pass one of {choices}.")

    def _check_numbers(self) -> None:
        if not (self.farm_eps_sq > 0 and self.farm_warmup_steps >= 0):
            raise InputError(
                f"farm_eps_sq is {self.farm_eps_sq} and farm_warmup_steps "
                f"{self.farm_warmup_steps}; "
                "the first must be above 0 and the second at least 0."
            )
        if self.farm_feedback is not None and not 0 <= self.farm_feedback < math.inf:
            raise InputError(f"farm_feedback is {self.farm_feedback}; pass a number of at least 0.")
        if self.farm_feedback and self.farm_reweight is False:
            raise InputError(
                "farm_feedback moves the weights that farm_reweight=False turns off. Drop one."
            )
        self._lambdas(default=0)  # refuses a bad farm_lambda

    def _method_defaults(self) -> MethodDefaults:
        return _DEFAULTS[self.farm_method]

    def _within_labels(self) -> bool:
        return (self.farm_criterion or self._method_defaults().criterion) != "parity"

    def _lambdas(self, default: float) -> list[float]:
        """One λ for each protected column."""
        columns = self.protected_columns or []
        given: Any = default if self.farm_lambda is None else self.farm_lambda
        if isinstance(given, dict):
            values = [given[name] for name in columns] if set(given) == set(columns) else []
        elif isinstance(given, (list, tuple)):
            values = list(given)
        else:
            values = [given]
        if len(values) == 1:
            values = values * len(columns)
        if len(values) != len(columns) or not all(0 <= value < math.inf for value in values):
            raise InputError(
                f"farm_lambda is {self.farm_lambda!r}. Pass a number of at least 0, or one for "
                f"each of {quoted(columns)}."
            )
        return [float(value) for value in values]


def _width(given: Any) -> str | int | None:
    """The narrow width. `HfArgumentParser` gives it as text."""
    if given == "auto":
        return given
    if str(given).lower() == "none":
        return None
    if not str(given).isdecimal() or int(given) < 1:
        raise InputError(
            f"farm_narrow_width is {given!r}; pass 'auto', a whole number from 1, or None."
        )
    return int(given)


def _names(columns: str | list[str] | None) -> list[str]:
    return [columns] if isinstance(columns, str) else list(dict.fromkeys(columns or []))


@dataclass(frozen=True)
class LossSettings:
    """The loss that a run will use, with every default settled."""

    lambdas: list[float]
    within_labels: bool
    reweight: bool
    feedback: float

    @classmethod
    def of(
        cls, args: FaRMTrainingArguments, classes: bool, loss_func: bool, is_wide: bool
    ) -> "LossSettings":
        """Settle the defaults.

        Args:
            classes: Whether the task has recalls.
            loss_func: Whether the user gave a loss.
            is_wide: Whether the penalty would fall on a wide layer that the user did not choose.
        """
        default_lambda, _, usually_reweights = args._method_defaults()
        within_labels = args._within_labels()
        balanced_penalty = args.farm_method == "balanced" and any(args._lambdas(default_lambda))

        reweight = args.farm_reweight
        if reweight is None:
            is_usual = usually_reweights and balanced_penalty and not loss_func
            reweight = bool(args.farm_feedback) or is_usual

        feedback = args.farm_feedback
        if feedback is None:
            can_follow_recall = balanced_penalty and reweight and within_labels and classes
            feedback = _FEEDBACK if can_follow_recall else 0.0
        elif feedback and not classes:
            raise InputError("farm_feedback follows recall, which only classes have. Drop it.")

        if balanced_penalty and is_wide:
            default_lambda = 0.0
        elif balanced_penalty and feedback:
            default_lambda = _LAMBDA_WITH_FEEDBACK
        return cls(args._lambdas(default_lambda), within_labels, reweight, feedback)
