"""The trainer's saved folders, cards and pushes. A card states what ran, not what was asked for."""

import shutil
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import nn
from transformers.trainer import TRAINER_STATE_NAME, TRAINING_ARGS_NAME
from transformers.utils import PushInProgress, hf_api

from ..decisions.card import constrained_card
from ..decisions.constraint import Constraint
from ..hub.cards import CardKind, model_card
from ..report.report import AuditReport
from ..running.questions import Question
from ..running.sites import Site, bare
from . import adapters
from .arguments import FaRMTrainingArguments
from .targets import Targets

# A mixin has no base of its own, but a type checker has to know what it will be joined to.
if TYPE_CHECKING:
    from transformers import Trainer as _Joined
else:
    _Joined = object

# Of a checkpoint, the pickles and what only a resume needs.
_NOT_PUSHED = shutil.ignore_patterns(
    "*.bin", "*.pt", "*.pth", "global_step*", "*_fsdp_*", "optimizer_*", TRAINER_STATE_NAME
)


class SavingMixin(_Joined):
    """The part of `FaRMMixin` that writes folders and cards."""

    args: FaRMTrainingArguments
    push_in_progress: PushInProgress | None
    _card_kind = CardKind("classifier", "training/templates/classifier.md.jinja")
    # The last audit, and the step of the weights that it measured.
    _audited: tuple[AuditReport | None, int] = (None, 0)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Save the model so that it loads as it was audited, with its card and with no pickle."""
        super().save_model(output_dir, _internal_call=True)
        folder, is_adapted = Path(output_dir or str(self.args.output_dir)), self._is_adapted
        top_layers = adapters.frozen_top_layers(self.model) if is_adapted else {}
        if self.args.should_save:
            folder.mkdir(parents=True, exist_ok=True)
            if is_adapted:
                adapters.complete_adapter(self.model, top_layers, folder)
            if _internal_call and folder.name == f"checkpoint-{self.state.global_step}":
                self._write_card(folder, finished=False)
            else:
                self._finish(folder)
        if self.args.push_to_hub and not _internal_call:
            self.push_to_hub(commit_message="Model save", revision=self.args.hub_revision)

    def _save(self, output_dir: str | None = None, state_dict: dict | None = None) -> None:
        with _as_its_own_class(bare(self.model)):
            super()._save(output_dir, state_dict)

    @property
    def _is_adapted(self) -> bool:
        return adapters.is_adapted(self.model)

    def _finish(self, folder: Path) -> None:
        """Turn what a checkpoint holds of the model into a folder to hand over."""
        (folder / TRAINING_ARGS_NAME).unlink(missing_ok=True)  # a pickle
        if self._is_adapted:
            adapters.set_adapter_apart(self.model, self.accelerator, folder)
        self._write_card(folder)

    # Cards

    def create_model_card(  # type: ignore[override]
        self,
        language: str | None = None,
        license: str | None = None,
        tags: str | list[str] | None = None,
        model_name: str | None = None,
        finetuned_from: str | None = None,
        dataset_tags: str | list[str] | None = None,
        dataset: str | list[str] | None = None,
        dataset_name: str | None = None,
        **_: Any,
    ) -> None:
        if self.is_world_process_zero():
            metadata = {
                "language": language,
                "license": license,
                "tags": [tags] if isinstance(tags, str) else tags,
                "model_name": model_name,
                "base_model": finetuned_from,
                "datasets": dataset_tags or dataset_name or dataset,
            }
            self._write_card(Path(str(self.args.output_dir)), metadata=metadata)

    def _quote(self, report: AuditReport | None) -> None:
        """Make cards quote this report. Our own models carry theirs into `save_pretrained`."""
        self._audited = report, self.state.global_step
        if hasattr(model := bare(self.model), "model_card"):
            model.model_card = self._card(adapter=None)

    def _write_card(
        self, folder: Path, finished: bool = True, metadata: dict[str, Any] | None = None
    ) -> None:
        is_merged = finished and adapters.is_saved_merged(self.model, self.accelerator)
        is_adapter = self._is_adapted and not is_merged
        adapter = adapters.card_facts(self.model, finished) if is_adapter else None
        (folder / "README.md").write_text(self._card(adapter, metadata), "utf-8")

    def _card(self, adapter: dict[str, Any] | None, metadata: dict[str, Any] | None = None) -> str:
        model, (report, audited_step) = bare(self.model), self._audited
        report = report if audited_step == self.state.global_step else None
        if Constraint.of(model.config):
            return constrained_card(model, report, metadata)
        run = getattr(model.config, "farm_training", None) or {
            "attributes": self.args.protected_columns,
            "task": Targets.of(model).hub_tag,
            "settings": {},
        }
        return model_card(
            self._card_kind,
            **run,
            is_adapter=adapter is not None,
            adapter=adapter,
            base_model=model.name_or_path or None,
            report=report,
            remote_code=hasattr(model, "model_card") or hasattr(model.config, "auto_map"),
            narrow_layer=Site.narrow_layer(model) and model.config.farm_narrow_layer,
            erased=bool(getattr(model.config, "debiasing_head", None)),
            question=Question.of(model.config),
            metadata=metadata,
        )

    # Pushes while training goes on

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
        shutil.copytree(checkpoint, folder, ignore=_NOT_PUSHED, dirs_exist_ok=True)
        self._finish(folder)
        self.callback_handler.on_push_begin(self.args, self.state, self.control)
        unfinished = last_push.jobs if last_push and busy else []
        self.push_in_progress = PushInProgress(unfinished + self._start_uploads(checkpoint))

    def _start_uploads(self, checkpoint: Path) -> list[Future]:
        """Upload the output folder and, if `hub_strategy` asks for it, the whole checkpoint."""
        args, state = self.args, self.state
        by_steps = args.save_strategy == "steps"
        when = f"step {state.global_step}" if by_steps else f"epoch {int(state.epoch)}"
        # The client that transformers shares runs its uploads one at a time, in order.
        upload = partial(
            hf_api().upload_folder,
            repo_id=self.hub_model_id,
            token=args.hub_token,
            revision=args.hub_revision,
            run_as_future=True,
        )
        message, not_ours = f"Training in progress, {when}", ["_*", "checkpoint-*"]
        jobs = [
            upload(folder_path=args.output_dir, commit_message=message, ignore_patterns=not_ours)
        ]
        if args.hub_strategy in ("checkpoint", "all_checkpoints"):
            place = "last-checkpoint" if args.hub_strategy == "checkpoint" else checkpoint.name
            message += ", checkpoint"
            jobs += [
                upload(folder_path=str(checkpoint), path_in_repo=place, commit_message=message)
            ]
        return jobs


@contextmanager
def _as_its_own_class(model: nn.Module) -> Iterator[None]:
    """In the block, a sharded model has the class that it was built with.

    FSDP gives it a new one, and transformers would save FSDP's source as the model's own code.
    """
    sharded = type(model)
    is_fsdp = sharded.__module__.startswith("torch.distributed.fsdp")
    model.__class__ = sharded.__bases__[-1] if is_fsdp else sharded
    try:
        yield
    finally:
        model.__class__ = sharded
