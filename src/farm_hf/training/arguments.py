"""`FaRMTrainingArguments`."""

import math
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from transformers import TrainingArguments

from ..errors import InputError, quoted

# Each method's λ and criterion.
_DEFAULTS = {"balanced": (2.5, "equalized_odds"), "paper": (0.01, "parity")}
_LOWER_IS_BETTER = re.compile(r"(^|_)(leakage|tpr_gap|demographic_parity|mean_\w+_gap)(_|$)")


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
        "by column. By default 2.5 for 'balanced' and 0.01 for 'paper'.",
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

    if TYPE_CHECKING:
        greater_is_better: bool | None = None

    def __post_init__(self) -> None:
        self.protected_columns = _names(self.protected_columns)
        self.continuous_columns = _names(self.continuous_columns)
        if not self.protected_columns:
            raise InputError("Name the protected column: protected_columns=['gender'].")
        if stray := set(self.continuous_columns) - set(self.protected_columns):
            raise InputError(
                f"continuous_columns has {quoted(stray)}. Add it to protected_columns."
            )
        for name, allowed in (
            ("farm_method", tuple(_DEFAULTS)),
            ("farm_criterion", (None, "equalized_odds", "equalised_odds", "parity")),
            ("farm_partition", ("n", "one")),
        ):
            if getattr(self, name) not in allowed:
                choices = quoted(filter(None, allowed))
                raise InputError(f"{name} is {getattr(self, name)!r}; pass one of {choices}.")
        if not (self.farm_eps_sq > 0 and self.farm_warmup_steps >= 0):
            raise InputError(
                f"farm_eps_sq is {self.farm_eps_sq} and farm_warmup_steps "
                f"{self.farm_warmup_steps}; "
                "the first must be above 0 and the second at least 0."
            )
        self._lambdas()
        if self.greater_is_better is None and _LOWER_IS_BETTER.search(
            self.metric_for_best_model or ""
        ):
            self.greater_is_better = False
        super().__post_init__()

    def _lambdas(self) -> list[float]:
        columns, given = self.protected_columns or [], self.farm_lambda
        values: Any = _DEFAULTS[self.farm_method][0] if given is None else given
        if isinstance(values, dict):
            values = [values[name] for name in columns] if set(values) == set(columns) else []
        values = list(values) if isinstance(values, (list, tuple)) else [values]
        values *= len(columns) if len(values) == 1 else 1
        if len(values) != len(columns) or not all(0 <= value < math.inf for value in values):
            raise InputError(
                f"farm_lambda is {given!r}. Pass a number of at least 0, or one for each of "
                f"{quoted(columns)}."
            )
        return [float(value) for value in values]

    def _within_labels(self) -> bool:
        return (self.farm_criterion or _DEFAULTS[self.farm_method][1]) != "parity"


def _names(columns: str | list[str] | None) -> list[str]:
    return [columns] if isinstance(columns, str) else list(dict.fromkeys(columns or []))


def settings_of(args: FaRMTrainingArguments) -> dict[str, Any]:
    """What a report or card says of the arguments."""
    several = len(args.protected_columns or []) > 1
    return {
        "method": args.farm_method,
        "criterion": "equalised odds" if args._within_labels() else "parity",
        "lambda": ", ".join(f"{value:g}" for value in args._lambdas()),
        **({"partition": args.farm_partition} if several else {}),
        "batch_size": args.train_batch_size * args.gradient_accumulation_steps * args.world_size,
        "learning_rate": args.learning_rate,
        "training_seed": args.seed,
    }
