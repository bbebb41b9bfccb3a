"""Follows a trainer's loop, and records what has really run: for the log, checkpoints and cards."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader
from transformers import TrainerCallback, TrainerState, TrainingArguments

from ..errors import InputError, warn
from ..running.sites import bare
from .fitted import FittedRecord
from .objective import Objective, Tallies
from .penalty import LoggedTerms
from .update import Update

# Saved checkpoints have the record under this name, whichever class trained them.
_SAVED_AS = "FaRMTrainer"


@dataclass(frozen=True)
class RunRecord:
    """What has run so far. It lives in the trainer's state, so a checkpoint carries it.

    Attributes:
        penalised: The steps in which the penalty had groups to compare and weights to move.
        batch_size: The most examples in one step.
        width: That of the protected layer.
    """

    steps: int = 0
    penalised: int = 0
    batch_size: int = 0
    width: int = 0
    tallies: Tallies = field(default_factory=dict)

    @classmethod
    def read(cls, state: TrainerState) -> "RunRecord":
        return cls(**state.stateful_callbacks.get(_SAVED_AS, {}))

    def write(self, state: TrainerState) -> None:
        state.stateful_callbacks[_SAVED_AS] = dict(vars(self))


class Progress(TrainerCallback):
    """The trainer calls `prepare` with its data loader, and sets `update` with each one's batches.

    Attributes:
        needs_check: Whether the run's first forward pass is still to be checked.
        frozen: Whether that check found that no weight below the protected layer is trained.
    """

    def __init__(self) -> None:
        self.objective: Objective | None = None
        self.update: Update | None = None
        self.running = self.needs_check = self.frozen = False
        self._sums: LoggedTerms = {}
        self._summed_steps = 0

    def prepare(self, model: Any, objective: Objective, loader: DataLoader, dataset: Any) -> None:
        self.objective, self._dataset = objective, dataset
        self._fitted = FittedRecord.of(model)
        self._fitted.check_repeatable(loader)

    def checked(self, frozen: bool) -> None:
        self.needs_check, self.frozen = False, frozen

    def stop(self) -> None:
        """The loop has ended, perhaps by an error, for which a trainer has no event."""
        self.update = None
        self.running = self.needs_check = False

    def take_means(self, accelerator: Accelerator) -> dict[str, float]:
        """Each logged term's mean over the processes, and over the steps since the last call."""
        if not self._sums:
            return {}
        sums = torch.stack([value.to(accelerator.device) for value in self._sums.values()])
        means = accelerator.reduce(sums, "mean") / self._summed_steps
        by_name = dict(zip(self._sums, means.tolist(), strict=True))
        self._sums, self._summed_steps = {}, 0
        return by_name

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: Any, **parts: Any
    ) -> None:
        self._sums, self._summed_steps = {}, 0
        self._first_step = state.global_step
        self.running = self.needs_check = True
        self.on_step_end(args, state, control, **parts)  # a resumed run may have no step left

    def on_substep_end(self, *_: Any, **__: Any) -> None:
        if self.update is not None:
            self.update.position += 1

    def on_pre_optimizer_step(
        self, args: TrainingArguments, state: TrainerState, *_: Any, **__: Any
    ) -> None:
        assert self.objective is not None
        update, record = self.update, RunRecord.read(state)
        if update is not None and update.is_complete:
            record = self._recorded(update, record)
        elif state.global_step == self._first_step and self.objective.changes_the_update:
            raise InputError(
                "The first step would be taken without the penalty. An override of training_step "
                "must backpropagate what self.compute_loss returns for the whole of `inputs`, and "
                "one of get_batch_samples must call super()."
            )
        if update is not None:
            self._fitted.fingerprints.update(update.whole.fingerprints)
        replace(record, steps=record.steps + 1).write(state)
        self.update = None

    def _recorded(self, update: Update, record: RunRecord) -> RunRecord:
        for name, value in update.logged.items():
            self._sums[name] = self._sums.get(name, 0) + value
        self._summed_steps += 1
        return replace(
            record,
            penalised=record.penalised + (update.compared_groups and not self.frozen),
            batch_size=max(record.batch_size, update.whole.examples),
            width=update.width,
            tallies=update.new_tallies(),
        )

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: Any, **parts: Any
    ) -> None:
        """Write what has run so far into the model's config, from which cards quote it."""
        objective, record = self.objective, RunRecord.read(state)
        if objective is None or not record.steps:
            return
        rates = [group.get("initial_lr", group["lr"]) for group in parts["optimizer"].param_groups]
        bare(parts["model"]).config.farm_training = {
            "attributes": [attribute.name for attribute in objective.penalty.attributes],
            "task": objective.targets.hub_tag,
            "settings": objective.card_rows(record.penalised > 0, record.width)
            | {
                "batch_size": record.batch_size or None,
                "learning_rate": max((float(rate) for rate in rates if rate), default=None),
                "training_seed": args.seed,
                "steps": state.global_step,
                "steps_with_penalty": record.penalised,
            },
        }

    def on_train_end(
        self, args: TrainingArguments, state: TrainerState, *_: Any, **__: Any
    ) -> None:
        assert self.objective is not None
        record = RunRecord.read(state)
        if self._first_step == 0 and (state.epoch or 0) >= 1 and record.batch_size:
            self._fitted.datasets.append(self._dataset)
        if self.objective.has_penalty and not self.frozen and record.penalised < record.steps / 2:
            warn(
                f"Only {record.penalised:,} of {record.steps:,} updates had groups for the penalty "
                "to compare. Shuffle the rows, or raise gradient_accumulation_steps."
            )
