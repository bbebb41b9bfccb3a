"""Fits a decision rule to a trainer's model."""

from dataclasses import replace
from typing import Any

from ..data.tasks.data import Data
from ..data.tasks.model_classes import class_names, in_model_order
from ..decisions.criteria import Aim
from ..decisions.handover import Base, constrained_model
from ..errors import InputError, warn
from ..models import FaRMConstrainedModel
from ..running.sites import Site, bare
from .adapters import merged_copy
from .auditing import Auditor
from .checks import is_sharded
from .fitted import FittedRows
from .targets import Targets


def fit_rule(
    trainer: Any, dataset: Any, aim: Aim, **options: Any
) -> tuple[FaRMConstrainedModel, Data]:
    """A copy of the model with a rule, and the rows that the rule was solved on, as vectors."""
    model, auditor = trainer.model, Auditor(trainer)
    config = bare(model).config
    if is_sharded(trainer.accelerator):
        raise InputError(
            "A decision rule needs the whole model, and this one is sharded. Call save_model, "
            "and then constrain the saved model in one process."
        )
    class_names(config)
    if Targets.of(model).per_token:
        raise InputError("A decision rule needs one label for each row, and not for each token.")

    site = Site.classifier(model, trainer.args.farm_layer)
    found = auditor.new_rows(dataset, None, options, site)
    outputs, rows = found.sides[0], auditor.evidence(found).data
    if fitted := outputs.count - len(found.examples):
        warn(f"The model was trained on {fitted:,} of the rule's rows, and they are left out.")
    assert rows is not None and rows.task is not None
    if rows.task.labels is None:
        raise InputError("The rows have no labels, which a decision rule is solved on.")
    labelled = rows.task.complete
    rows = replace(rows, task=in_model_order(rows.task, config), inputs=outputs.encoded)
    rows, outputs = rows.take(labelled), outputs.take(labelled)

    plain = merged_copy(model, trainer.accelerator).float()
    constrained = constrained_model(Base(plain, outputs.logits), rows, aim, trainer.args.seed)
    fingerprints = [] if outputs.fingerprints is None else outputs.fingerprints.tolist()
    FittedRows.of(model).pass_on(constrained, fingerprints)
    return constrained, rows
