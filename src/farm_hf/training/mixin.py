"""`FaRMMixin`: the penalty, `encode` and `audit`, for any `Trainer`."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn
from torch.utils.data import DataLoader, SequentialSampler
from transformers import Trainer

from ..auditing.evaluate import RunFacts, evaluate
from ..auditing.evidence import Evidence
from ..decisions.constraint import Constraint
from ..errors import InputError
from ..hub.cards import public_name
from ..report.next_step import Subject
from ..report.report import AuditReport
from ..running.sites import Site, bare
from .columns import collator_of, require_columns
from .evaluation import evidence_of
from .outputs import GatheredOutputs, run_model
from .patches import keeping_the_last_batch
from .penalising import PenaltyMixin

_LOGGED = ("task_loss", "rate", "group_rate", "rate_gap")


class FaRMMixin(PenaltyMixin):
    """Put it before `Trainer`, or before any subclass of that, among a class's bases.

    The task loss and the data loaders stay those of the other classes. This adds the protected
    columns to their batches, the penalty to their loss, and the gaps to their evaluation. `args`
    has to be a `FaRMTrainingArguments`, or a subclass of that.

    Example:
        >>> from transformers import Trainer
        >>> class MyTrainer(Trainer): ...
        >>> class MyFairTrainer(farm_hf.FaRMMixin, MyTrainer): ...
    """

    _subject = Subject("trained")

    def encode(self, dataset: Any) -> np.ndarray:
        """The protected layer for each row, in order: (rows, width).

        For a token classifier the rows are the labelled tokens; without labels, all but padding.
        """
        return self._run(self.model, self._ordered_loader(dataset))["representation"]

    def audit(self, dataset: Any, baseline: Any = None, **options: Any) -> AuditReport:
        """Audit the model on rows that it was not trained on; the next saved card quotes this.

        `baseline` is a model or `Trainer` that takes the same inputs. `options` are those of
        `farm_hf.audit`, such as `random_state`, `split_by`, `positive`, `sample_weight`,
        `min_group` and `setup`. The tokens of one sentence count as one cluster.
        """
        setup = options.pop("setup", None) or {}
        return self._report(self._evidence(dataset, baseline, options), dict(setup), {})

    def _evidence(self, dataset: Any, baseline: Any, options: dict[str, Any]) -> Evidence:
        loader, model = self._ordered_loader(dataset), bare(self.model)
        codings = collator_of(loader).codings
        require_columns(dataset, self._protected, codings)
        ours, *others = self._models_to_audit(baseline)
        sides = [self._run(ours, loader, Site.encoder(model))]
        sides += [self._run(other, loader) for other in others]
        constraint = Constraint.of(model.config)
        positive = (constraint and constraint.positive) or None
        options = {"random_state": self.args.seed, "positive": positive, **options}
        return replace(evidence_of(sides, codings, model.config, options), constraint=constraint)

    def _models_to_audit(self, baseline: Any) -> list[Any]:
        if baseline is None:
            return [self.model]
        other = baseline.model if isinstance(baseline, Trainer) else baseline
        if not isinstance(other, nn.Module):
            raise InputError(
                f"baseline is a {type(baseline).__name__}. Pass a Trainer, or a model that you "
                "have loaded, as with AutoModelForSequenceClassification.from_pretrained(folder)."
            )
        return [self.model, other]

    def _report(
        self, evidence: Evidence, setup: dict[str, Any], limits: dict[str, float]
    ) -> AuditReport:
        name = public_name(bare(self.model).name_or_path)
        is_counted = self._ran and hasattr(self.train_dataset, "__len__")
        run = RunFacts(
            f"trainer.audit(..., random_state={evidence.settings.seed})",
            setup={"model": name, **self._run_facts()["settings"], **setup},
            subject=self._subject,
            limits=limits,
            rows={"training": len(self.train_dataset)} if is_counted else {},
            history=self._history(),
        )
        report = evaluate(evidence, run)
        self._audited = report, self.state.global_step
        self._attach_card()
        return report

    def _history(self) -> dict[str, list[float]]:
        steps = [entry for entry in self.state.log_history if "rate_gap" in entry]
        if not steps:
            return {}
        return {name: [e[name] for e in steps if math.isfinite(e[name])] for name in _LOGGED}

    def _ordered_loader(self, dataset: Any) -> DataLoader:
        with keeping_the_last_batch(self.args):
            size = self.args.eval_batch_size
            return self._get_dataloader(dataset, "Encoding", size, SequentialSampler)

    def _run(self, model: Any, loader: DataLoader, encoder: Site | None = None) -> GatheredOutputs:
        return run_model(model, loader, self._outputs_for(model, loader), self._label, encoder)
