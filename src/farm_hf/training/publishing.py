"""The trainer's cards, saved folders and pushes. A card states what ran, not what was asked for."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from transformers.trainer import TRAINING_ARGS_NAME
from transformers.utils import PushInProgress

from ..decisions.card import constrained_card
from ..hub.cards import model_card
from ..models import FaRMConstrainedModel
from ..report.report import AuditReport
from ..running.sites import bare
from .arguments import FaRMTrainingArguments
from .callback import StepCallback
from .objective import TrainingObjective
from .patches import as_its_own_class
from .pushing import copy_model_files, start_uploads
from .record import RunRecord
from .targets import Targets

# A mixin has no base of its own, but a type checker has to know what it will be joined to.
if TYPE_CHECKING:
    from transformers import Trainer as _Joined
else:
    _Joined = object


class PublishingMixin(_Joined):
    """The part of `FaRMMixin` that writes folders and cards."""

    args: FaRMTrainingArguments
    push_in_progress: PushInProgress | None
    _steps: StepCallback
    _card_kind = "classifier"
    # The last run's attributes, Hub task and settings. A saved config has it as `farm_training`.
    _ran: dict[str, Any] | None = None
    # The last audit, and the step of the weights that it measured.
    _audited: tuple[AuditReport, int] | None = None

    def _note_run(self) -> None:
        """Write down what has run so far. Later changes to `args` no longer touch it."""
        objective, record = self._steps.objective, RunRecord.read(self.state)
        if objective is None or not self._steps.running or not record.steps:
            return
        settings = _objective_settings(objective, record) | {
            "batch_size": record.batch_size or None,
            "learning_rate": self._highest_learning_rate(),
            "training_seed": self.args.seed,
            "steps": self.state.global_step,
            "steps_with_penalty": record.penalised,
        }
        self._ran = {
            "attributes": [attribute.name for attribute in objective.penalty.attributes],
            "task": objective.targets.hub_tag,
            "settings": settings,
        }
        bare(self.model).config.farm_training = self._ran

    def _highest_learning_rate(self) -> float | None:
        rates = [group.get("initial_lr", group["lr"]) for group in self.optimizer.param_groups]
        return max((float(rate) for rate in rates if rate), default=None)

    def _run_facts(self) -> dict[str, Any]:
        """This trainer's run, else the one that the model was saved with, else none."""
        model = bare(self.model)
        facts = self._ran or getattr(model.config, "farm_training", None)
        if facts:
            return facts
        return {
            "attributes": self.args.protected_columns,
            "task": Targets.of(model).hub_tag,
            "settings": {},
        }

    def _card(self, model: Any, metadata: dict[str, Any] | None = None) -> str:
        inner = bare(model)
        report, audited_step = self._audited or (None, None)
        report = report if audited_step == self.state.global_step else None
        if isinstance(inner, FaRMConstrainedModel):
            return constrained_card(inner, report, metadata)
        return model_card(
            self._card_kind,
            is_adapter=hasattr(model, "get_base_model"),
            **self._run_facts(),
            base_model=inner.name_or_path or None,
            report=report,
            remote_code=inner._auto_class is not None,
            erased=bool(getattr(inner.config, "debiasing_head", None)),
            metadata=metadata,
        )

    def _attach_card(self) -> None:
        """farm-hf's own models carry their card into `save_pretrained` and `push_to_hub`."""
        inner = bare(self.model)
        if hasattr(inner, "model_card"):
            inner.model_card = self._card(inner)

    def _save(self, output_dir: str | None = None, state_dict: dict | None = None) -> None:
        self._note_run()
        with as_its_own_class(bare(self.model)):
            super()._save(output_dir, state_dict)
        folder = Path(output_dir or str(self.args.output_dir))
        if self.args.should_save:
            (folder / "README.md").write_text(self._card(self.model), "utf-8")
            if folder.name != f"checkpoint-{self.state.global_step}":
                (folder / TRAINING_ARGS_NAME).unlink(missing_ok=True)  # a pickle

    def _push_from_checkpoint(self, checkpoint_folder: str) -> None:
        """Replaces the stock push, which leaves out the card and a model's own code.

        It also pickles the arguments into the folder just before it starts the upload, with no
        hook in between, so it cannot be called from here.
        """
        if not self.is_world_process_zero() or self.args.hub_strategy == "end":
            return
        last_push = self.push_in_progress
        busy = last_push is not None and not last_push.is_done()
        if busy and not self.args.hub_always_push:
            return
        checkpoint, folder = Path(checkpoint_folder), Path(str(self.args.output_dir))
        copy_model_files(checkpoint, folder)
        self.callback_handler.on_push_begin(self.args, self.state, self.control)
        if self.processing_class is not None:
            self.processing_class.save_pretrained(self.args.output_dir)  # may have subfolders
        uploads = start_uploads(self.hub_model_id, checkpoint, self.args, self.state)
        unfinished = last_push.jobs if last_push and busy else []
        self.push_in_progress = PushInProgress(unfinished + uploads)

    def create_model_card(  # type: ignore[override]
        self,
        language: str | None = None,
        license: str | None = None,
        tags: str | list[str] | None = None,
        model_name: str | None = None,
        dataset_tags: str | list[str] | None = None,
        **_: Any,
    ) -> None:
        if self.is_world_process_zero():
            metadata = {
                "language": language,
                "license": license,
                "tags": [tags] if isinstance(tags, str) else tags,
                "model_name": model_name,
                "datasets": dataset_tags,
            }
            card = self._card(self.model, metadata)
            Path(str(self.args.output_dir), "README.md").write_text(card, "utf-8")


def _objective_settings(objective: TrainingObjective, record: RunRecord) -> dict[str, Any]:
    """The card's rows on the penalty and the row weights, in their order."""
    penalty = objective.penalty
    rows: dict[str, Any] = {"method": "no penalty"}
    if record.penalised:
        rows["method"] = penalty.method
        rows["criterion"] = "equalised odds" if objective.settings.within_labels else "parity"
        rows["lambda"] = ", ".join(f"{value:g}" for value in penalty.lambdas)
        if len(penalty.attributes) > 1:
            rows["partition"] = penalty.partition
        end = "output" if penalty.site.output else "input"
        rows["protected_layer"] = f"the {end} of {penalty.site.path}, {record.width} wide"
    rows["reweighted"] = objective.settings.reweight
    if objective.settings.feedback:
        rows["feedback"] = objective.settings.feedback
    return rows
