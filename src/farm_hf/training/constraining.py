"""Gives a copy of a trainer's model a last layer that meets a stated gap."""

from dataclasses import replace
from typing import Any

from ..data.tasks.data import Data
from ..data.tasks.model_classes import class_names, in_model_order
from ..decisions.card import constrained_card
from ..decisions.criteria import Aim
from ..decisions.last_layer import Layer, constrain_model
from ..errors import InputError, warn
from ..running.sites import Site, bare
from .adapters import merged_copy
from .auditing import Auditor
from .checks import is_sharded
from .fitted import FittedRecord
from .targets import Targets


def constrained_copy(
    trainer: Any, dataset: Any, aim: Aim, **options: Any
) -> tuple[Any, Layer, Data]:
    """The copy, its former last layer, and the rows that the new one was fitted on, as vectors."""
    model, auditor = trainer.model, Auditor(trainer)
    config = bare(model).config
    if is_sharded(trainer.accelerator):
        raise InputError(
            "A stated gap needs the whole model, and this one is sharded. Call save_model, "
            "and then constrain the saved model in one process."
        )
    class_names(config)
    if Targets.of(model).per_token:
        raise InputError("A stated gap needs one label for each row, and not for each token.")

    site = Site.classifier(model, trainer.args.farm_layer)
    found = auditor.new_rows(dataset, None, options, site)
    outputs, rows = found.sides[0], auditor.evidence(found).data
    if fitted := outputs.count - len(found.examples):
        warn(f"The model was trained on {fitted:,} of these rows, and they are left out.")
    assert rows is not None and rows.task is not None
    if rows.task.labels is None:
        raise InputError("The rows have no labels, which the last layer is fitted on.")
    labelled = rows.task.complete
    rows = replace(rows, task=in_model_order(rows.task, config), inputs=outputs.encoded)
    rows, outputs = rows.take(labelled), outputs.take(labelled)

    copy = merged_copy(model, trainer.accelerator).float().eval()
    plain = constrain_model(copy, rows, aim, trainer.args.seed, outputs.logits)
    if hasattr(copy, "model_card"):
        copy.model_card = constrained_card(copy)
    fingerprints = [] if outputs.fingerprints is None else outputs.fingerprints.tolist()
    FittedRecord.of(model).pass_on(copy, fingerprints)
    return copy, plain, rows
