"""The trainer's cards, saved folders and pushes. A card states what ran, not what was asked for."""

import shutil
from pathlib import Path
from typing import Any

import transformers.trainer
from transformers import Trainer
from transformers.trainer import TRAINER_STATE_NAME, TRAINING_ARGS_NAME

from ..auditing.report.report import AuditReport
from ..hub.cards import model_card
from ..sites import bare
from .arguments import FaRMTrainingArguments
from .patching import patched
from .steps import Steps
from .targets import Targets

# What the stock push copies from a checkpoint itself, or what only a resume needs.
_NOT_COPIED = (".safetensors", ".bin", ".pt", ".pth", TRAINER_STATE_NAME)


class PublishingTrainer(Trainer):
    args: FaRMTrainingArguments
    _steps: Steps
    # The last run's attributes, Hub task and settings. A saved config has it as `farm_training`.
    _ran: dict[str, Any] | None = None
    # The last audit, and the step of the weights that it measured.
    _audited: tuple[AuditReport, int] | None = None

    def _note_run(self) -> None:
        """Write down what has run so far. Later changes to `args` no longer touch it."""
        record, loss, args = self._steps.record, self._steps.loss, self.args
        if loss is None or not (self._steps.running and record["steps"]):
            return
        plan, layer = loss.plan, loss.taps.protected.path
        penalty = {
            "method": args.farm_method,
            "criterion": "equalised odds" if plan.within_labels else "parity",
            "lambda": ", ".join(f"{value:g}" for value in plan.lambdas),
            **({"partition": args.farm_partition} if len(plan.lambdas) > 1 else {}),
            "protected_layer": f"the input of {layer}, {record['width']} wide",
        }
        rates = (group.get("initial_lr", group["lr"]) for group in self.optimizer.param_groups)
        settings = (penalty if record["penalised"] else {"method": "no penalty"}) | {
            "reweighted": plan.reweight,
            **({"feedback": plan.feedback} if plan.feedback else {}),
            "batch_size": record["batch_size"] or None,
            "learning_rate": max((float(rate) for rate in rates if rate), default=None),
            "training_seed": args.seed,
            "steps": self.state.global_step,
            "steps_with_penalty": record["penalised"],
        }
        self._ran = bare(self.model).config.farm_training = {
            "attributes": [coding.attribute.name for coding in loss.penalty.codings],
            "task": loss.targets.hub_tag,
            "settings": settings,
        }

    def _run_facts(self) -> dict[str, Any]:
        """This trainer's run, else the one that the model was saved with, else none."""
        model = bare(self.model)
        return (
            self._ran
            or getattr(model.config, "farm_training", None)
            or {
                "attributes": self.args.protected_columns,
                "task": Targets.of(model).hub_tag,
                "settings": {},
            }
        )

    def _card(self, model: Any, metadata: dict[str, Any] | None = None) -> str:
        inner, (report, step) = bare(model), self._audited or (None, None)
        return model_card(
            "adapter" if hasattr(model, "get_base_model") else "classifier",
            **self._run_facts(),
            base_model=inner.name_or_path or None,
            report=report if step == self.state.global_step else None,
            remote_code=inner._auto_class is not None,
            erased=bool(getattr(inner.config, "debiasing_head", None)),
            metadata=metadata,
        )

    def _attach_card(self) -> None:
        """farm-hf's own models carry their card into `save_pretrained` and `push_to_hub`."""
        if hasattr(inner := bare(self.model), "model_card"):
            inner.model_card = self._card(inner)

    def _save(self, output_dir: str | None = None, state_dict: dict | None = None) -> None:
        self._note_run()
        super()._save(output_dir, state_dict)
        folder = Path(output_dir or str(self.args.output_dir))
        if self.args.should_save:
            (folder / "README.md").write_text(self._card(self.model), "utf-8")
            if folder.name != f"checkpoint-{self.state.global_step}":
                (folder / TRAINING_ARGS_NAME).unlink(missing_ok=True)  # a pickle

    def _push_from_checkpoint(self, checkpoint_folder: str) -> None:
        """The stock push leaves out the card and a model's own code, and adds a pickle."""
        busy = self.push_in_progress if self.is_world_process_zero() else None
        skipped = busy and not busy.is_done() and not self.args.hub_always_push
        if skipped or not self.is_world_process_zero() or self.args.hub_strategy == "end":
            return
        folder = Path(str(self.args.output_dir))
        for path in Path(checkpoint_folder).iterdir():
            if path.is_file() and not path.name.endswith(_NOT_COPIED):
                shutil.copy(path, folder)
        (folder / TRAINING_ARGS_NAME).unlink(missing_ok=True)
        # The upload passes over names that start with an underscore.
        with patched(transformers.trainer, TRAINING_ARGS_NAME=f"_{TRAINING_ARGS_NAME}"):
            super()._push_from_checkpoint(checkpoint_folder)
        (folder / f"_{TRAINING_ARGS_NAME}").unlink(missing_ok=True)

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
