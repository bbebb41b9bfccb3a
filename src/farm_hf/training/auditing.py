"""Runs a trainer's model over a data set, and audits it on the rows that are new to it."""

import math
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import nn
from torch.utils.data import DataLoader, SequentialSampler
from transformers import Trainer

from ..auditing.audit import gather
from ..auditing.evaluate import Measure, RunFacts, evaluate
from ..auditing.evidence import Evidence
from ..data.columns import cells, require_aligned
from ..data.omissions import Omission
from ..data.tasks.positive import with_positive
from ..data.tasks.scores import with_logits
from ..data.vectors import moderate, read_whole
from ..decisions.audit import ADVICE, rule_measures
from ..decisions.constraint import Constraint
from ..errors import InputError
from ..hub.cards import public_name
from ..report.report import AuditReport
from ..report.wording import Words
from ..running.answers import other_words
from ..running.runner import Runner
from ..running.sites import Site, bare, hides_within_labels
from .columns import columns_of, for_model
from .fitted import FittedRecord
from .hooks import ClassifierHooks
from .outputs import OutputCollector, RowOutputs, logits_of

# The options that have a value for each example.
BY_EXAMPLE = ("split_by", "sample_weight")
_CURVES = ("task_loss", "rate", "group_rate", "rate_gap")
_FEWEST_NEW_ROWS = 12
_NO_RECORD = Omission(
    "record",
    "the check that these rows are new to the model, since the trainer was not given the rows that "
    "it was fitted on, or those differ each time that they are read",
)


@dataclass(frozen=True)
class NewRows:
    """Of a data set, the rows that no model at hand is known to have been fitted on.

    Attributes:
        sides: The model's outputs for them, and then any baseline's.
        options: The audit's, with a value for each of these rows where they go by example.
        omissions: The other rows, and any doubt that these are new.
    """

    sides: list[RowOutputs]
    options: dict[str, Any]
    omissions: list[Omission]

    @property
    def examples(self) -> np.ndarray:
        """Each row's place in the data set."""
        return self.sides[0].examples

    @property
    def views(self) -> list[np.ndarray]:
        return [read_whole(side.representation, "the protected layer") for side in self.sides]


class Auditor:
    """The work of a trainer's `encode` and `audit`. Every process has to call it together."""

    advice = Words("training/advice.jinja")
    fitted_noun = "rows that the model was fitted on"

    def __init__(self, trainer: Any) -> None:
        self.trainer, self.model, self.args = trainer, trainer.model, trainer.args
        self.config = bare(self.model).config

    def encode(self, dataset: Any) -> np.ndarray:
        return self._run(self.model, self._loader(dataset)).representation

    def new_rows(
        self, dataset: Any, baseline: Any, options: dict[str, Any], site: Site | None = None
    ) -> NewRows:
        """Run the model and any baseline, and leave out the rows that either was fitted on.

        The model's outputs are also `encoded` at `site`, which by default is its encoder.
        """
        models = [self.model, *([] if baseline is None else [_model_of(baseline)])]
        loader, record = self._loader(dataset), self._fitted_rows()
        columns_of(loader).require_groups(dataset)
        ours = self._run(self.model, loader, site or Site.encoder(self.model))
        given = {name: options[name] for name in BY_EXAMPLE if options.get(name) is not None}
        require_aligned({"the data set": range(ours.count), **given})

        is_new = ~_is_fitted(ours, models) & (not record.covers(dataset))
        if not is_new.all() and len(np.unique(ours.examples[is_new])) < _FEWEST_NEW_ROWS:
            raise InputError(
                f"The model was fitted on {len(np.unique(ours.examples[~is_new])):,} of these "
                f"{ours.count:,} rows, which would flatter it. Pass rows that are new to it, such "
                "as the test part of dataset.train_test_split()."
            )
        sides = [side.take(is_new) for side in (ours, *(self._run(m, loader) for m in models[1:]))]
        for attribute in sides[0].attributes:
            attribute.require_groups()

        examples = sides[0].examples
        defaults = {"random_state": self.args.seed, "sample_weight": sides[0].weights}
        if len(np.unique(examples)) < len(examples):
            defaults["split_by"] = examples
        by_row = {name: cells(values, name)[examples] for name, values in given.items()}
        others = {name: value for name, value in options.items() if name not in BY_EXAMPLE}
        omissions = [Omission("fitted", self.fitted_noun, int((~is_new).sum()))]
        omissions += [] if record.is_complete else [_NO_RECORD]
        return NewRows(sides, defaults | others | by_row, omissions)

    def evidence(self, found: NewRows) -> Evidence:
        (ours, *others), options = found.sides, dict(found.options)
        constraint = Constraint.of(self.config)
        positive = options.pop("positive", (constraint and constraint.positive) or None)
        logits = [side.logits for side in found.sides]
        task = with_logits(ours.task(self.config, *others), logits, self.config)
        options.setdefault("keep", task.labels is not None and hides_within_labels(self.config))
        evidence = gather(ours.attributes, with_positive(task, positive), found.views, **options)
        below = None if ours.encoded is None else moderate(read_whole(ours.encoded, "the encoder"))
        omissions = [*evidence.omissions, *found.omissions]
        shares = None if self.args.farm_layer else other_words(self.model, found.views[0])
        return replace(evidence, encoder_vectors=below, omissions=omissions, other_words=shares)

    def measures(self, found: NewRows) -> list[Measure]:
        """Those that this kind of model has beside the core's."""
        return rule_measures(self.config)

    def report(
        self,
        evidence: Evidence,
        measures: list[Measure],
        setup: dict[str, Any] | None = None,
        limits: dict[str, float] | None = None,
        is_command: bool = False,
    ) -> AuditReport:
        """The report, which the trainer's cards quote from now on."""
        is_narrow = bool(
            Site.narrow_layer(self.model) or getattr(self.config, "narrow_width", None)
        )
        advice = self.advice.sentences(is_command=is_command, is_narrow=is_narrow)
        steps = [entry for entry in self.trainer.state.log_history if "rate_gap" in entry]
        curves = {name: [s[name] for s in steps if math.isfinite(s[name])] for name in _CURVES}
        is_counted = self.trainer.state.global_step and hasattr(self._training_rows, "__len__")
        name = public_name(bare(self.model).name_or_path)
        run = RunFacts(
            f"trainer.audit(..., random_state={evidence.settings.seed})",
            setup={"model": name, **self._training_settings, **(setup or {})},
            advice=ADVICE if Constraint.of(self.config) else advice,
            limits=limits or {},
            rows={"training": len(self._training_rows)} if is_counted else {},
            history=curves if steps else {},
        )
        report = evaluate(evidence, run, measures)
        self.trainer._quote(report)
        return report

    @property
    def _training_rows(self) -> Any:
        return self.trainer.train_dataset

    @property
    def _training_settings(self) -> dict[str, Any]:
        return getattr(self.config, "farm_training", {}).get("settings", {})

    def _fitted_rows(self) -> FittedRecord:
        """The model's record. The trainer's `train_dataset` counts as fitted, whenever that was."""
        record, rows = FittedRecord.of(self.model), self._training_rows
        if rows is not None and not record.covers(rows):
            settings = self._training_settings
            trained_rows = settings.get("steps", 0) * (settings.get("batch_size") or 0)
            record.add_dataset(rows, self._loader(rows), trained_rows)
        return record

    def _loader(self, dataset: Any) -> DataLoader:
        """A loader of every row, in order. The trainer's method reads `drop_last` from `args`."""
        args = self.args
        drops_last, args.dataloader_drop_last = args.dataloader_drop_last, False
        try:
            size = args.eval_batch_size
            return self.trainer._get_dataloader(dataset, "Encoding", size, SequentialSampler)
        finally:
            args.dataloader_drop_last = drops_last

    def _run(self, model: Any, loader: DataLoader, site: Site | None = None) -> RowOutputs:
        columns, runner = columns_of(loader), Runner(model)
        targets = columns.targets
        # A baseline is read where our model is, unless its class has other names for its layers.
        is_alike = type(bare(model)) is type(bare(self.model))
        read_like, layer = (self.model, self.args.farm_layer) if is_alike else (model, None)
        hooks = ClassifierHooks.of(read_like, layer, targets.per_token)
        collector = OutputCollector(self.trainer.accelerator, columns, hooks)
        if site and targets.per_token:
            site = replace(site, pooling="tokens")
        with runner.running():
            for batch in loader:
                inputs = runner.on_device(
                    for_model(batch, [columns.names.label, *targets.loss_inputs])
                )
                reading: Any = site.reading(model, inputs) if site else nullcontext([None])
                with hooks.watching(model, inputs) as passes, reading as encoded:
                    logits = logits_of(model(**inputs))
                collector.add(batch, logits, passes[0].z, encoded[0])
        return collector.outputs()


def _model_of(baseline: Any) -> nn.Module:
    model = baseline.model if isinstance(baseline, Trainer) else baseline
    if not isinstance(model, nn.Module):
        raise InputError(
            f"baseline is a {type(baseline).__name__}. Pass a Trainer, or a model that you "
            "have loaded, as with AutoModelForSequenceClassification.from_pretrained(folder)."
        )
    return model


def _is_fitted(outputs: RowOutputs, models: list[Any]) -> np.ndarray:
    """For each row, whether any of the models was fitted on a row of its example."""
    if outputs.fingerprints is None:
        return np.zeros(len(outputs.examples), dtype=bool)
    records = [FittedRecord.of(model).fingerprints for model in models]
    is_known = [any(row in known for known in records) for row in outputs.fingerprints.tolist()]
    return np.isin(outputs.examples, outputs.examples[is_known])
