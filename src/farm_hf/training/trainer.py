"""`FaRMTrainer`."""

import copy
from dataclasses import replace
from typing import Any

from transformers import Trainer

from ..data.tasks.data import Data
from ..data.tasks.model_classes import class_names, in_model_order
from ..decisions.criteria import Aim
from ..decisions.handover import Base, constrained_model
from ..errors import InputError
from ..models import FaRMConstrainedModel
from ..running.sites import Site, bare
from .backends import is_sharded
from .columns import collator_of, require_columns
from .evaluation import evidence_of
from .mixin import FaRMMixin


class FaRMTrainer(FaRMMixin, Trainer):
    """A `Trainer` that adds λ (R − Rc) of what the classifier's last layer reads to its loss.

    It takes `Trainer`'s arguments, with `FaRMTrainingArguments` as `args`. With gradient
    accumulation or several processes, each update is that of one large batch. A subclass may
    override `compute_loss` or the data loaders, with or without calling `super()`.

    Example:
        >>> model = farm_hf.BertForFaRMClassification.from_pretrained(ENCODER)
        >>> args = farm_hf.FaRMTrainingArguments("run", protected_columns=["gender"])
        >>> trainer = farm_hf.FaRMTrainer(model, args, None, rows, processing_class=tokenizer)
        >>> trainer.encode(rows).shape[1]
        5
    """

    def constrain(
        self,
        validation_rows: Any,
        criterion: str = "equalized_odds",
        target_gap: float = 0.02,
        *,
        positive: Any = None,
        split_by: Any = None,
        sample_weight: Any = None,
    ) -> FaRMConstrainedModel:
        """A copy of the model with a decision rule that aims at a gap. It warns unless that is met.

        Pass rows that the model was not trained on, and audit the result on yet others. The other
        arguments are those of `FaRMClassifier` and its `fit`.
        """
        options = {"positive": positive, "split_by": split_by, "sample_weight": sample_weight}
        return self._constrain(validation_rows, Aim(criterion, target_gap), options)[0]

    def _constrain(
        self, dataset: Any, aim: Aim, options: dict[str, Any]
    ) -> tuple[FaRMConstrainedModel, Data]:
        """Also gives the rows that the rule was solved on, with their vectors."""
        if is_sharded(self.accelerator):
            raise InputError(
                "A decision rule needs the whole model, and this one is sharded. Call save_model, "
                "and then constrain the saved model in one process."
            )
        loader, config = self._ordered_loader(dataset), bare(self.model).config
        collator = collator_of(loader)
        require_columns(dataset, self._protected, collator.codings)
        class_names(config)
        if collator.targets.per_token:
            raise InputError(
                "A decision rule needs one label for each row, and not for each token."
            )
        outputs = self._run(self.model, loader, Site.classifier(self.model, self.args.farm_layer))
        rows = evidence_of([outputs], collator.codings, config, options).data
        assert rows is not None and rows.task is not None
        if rows.task.labels is None:
            raise InputError("The rows have no labels, which a decision rule is solved on.")
        rows = replace(rows, task=in_model_order(rows.task, config), inputs=outputs["encoded"])
        base = Base(self._finished_copy(), outputs["logits"])
        return constrained_model(base, rows, aim, self.args.seed), rows

    def _finished_copy(self) -> Any:
        """The model in float32, with any adapter merged, and without the trainer's wrappers."""
        model = copy.deepcopy(getattr(self.model, "_orig_mod", self.model))
        model = self.accelerator.unwrap_model(model, keep_fp32_wrapper=False)
        return (model.merge_and_unload() if hasattr(model, "merge_and_unload") else model).float()
