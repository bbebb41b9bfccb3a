"""What one data set is trained on: its strata, row weights and penalty, settled before step one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.tasks.tokens import IGNORED
from ..errors import InputError, quoted, warn
from ..running.sites import Site, bare
from .arguments import FaRMTrainingArguments, LossSettings
from .columns import GROUPS, WEIGHTS, Batch, Columns, for_model
from .hooks import ClassifierHooks, ForwardPass
from .penalty import Penalty
from .targets import Targets
from .weights import combined
from .whole_batch import BatchRows

# The rate gap's cost grows with the cube of the rows, and a batch has thousands of tokens.
_MOST_TOKENS = 256

# By attribute, the tally of `RowWeights` as nested lists, which a checkpoint's JSON can hold.
Tallies = dict[str, Any]


@dataclass(frozen=True)
class Objective:
    """The penalty and the row weights, and how a classifier's batches are read for them.

    Attributes:
        label: The name of a batch's labels.
        label_columns: How many values each row's label has.
        strata_of: Maps labels, (n, label_columns), to their strata.
        row_weights: One for each attribute, or none if the rows are not reweighted.
        mean_weight: That of the rows' own weights, which are divided by it; None if there are none.
    """

    settings: LossSettings
    penalty: Penalty
    row_weights: Sequence[Any]
    mean_weight: float | None
    hooks: ClassifierHooks
    targets: Targets
    label: str
    label_columns: int
    strata_of: Callable[[np.ndarray], np.ndarray]

    @classmethod
    def of(
        cls, args: FaRMTrainingArguments, model: Any, columns: Columns, loss_func: bool
    ) -> "Objective":
        """`columns` are the training rows'; `loss_func` is whether the user gave one."""
        targets, attributes = columns.targets, [coding.attribute for coding in columns.codings]
        hooks = ClassifierHooks.of(model, args.farm_layer, targets.per_token)
        site, is_narrowed = (
            targets.penalised_site(hooks),
            hooks.protected == Site.narrow_layer(model),
        )
        has_our_narrow_layer = getattr(bare(model).config, "narrow_width", None) is not None
        is_wide = not (is_narrowed or has_our_narrow_layer or site.output or args.farm_layer)
        settings = LossSettings.of(args, targets.has_recall, loss_func, is_wide)
        penalty = Penalty(
            site=site,
            is_narrowed=is_narrowed,
            attributes=attributes,
            lambdas=settings.lambdas,
            method=args.farm_method,
            partition=args.farm_partition,
            eps_sq=args.farm_eps_sq,
            most_rows=_MOST_TOKENS if targets.per_token else None,
        )

        row_labels, examples = targets.stored(columns.labels)
        label_table = _as_table(row_labels)
        strata_of = targets.task.strata(label_table)
        strata = strata_of(label_table)
        mean_weight = None if columns.weights is None else float(columns.weights[examples].mean())
        own = 1 if columns.weights is None else columns.weights[examples, None] / mean_weight
        row_weights = [
            targets.weights(
                attribute, own * attribute.memberships()[examples], strata, settings.feedback
            )
            for attribute in attributes
            if settings.reweight
        ]

        for attribute in attributes:
            for notice in attribute.notices:
                warn(notice)
        groups = np.column_stack([attribute.numbers()[examples] for attribute in attributes])
        _require_comparable(penalty, groups, strata if settings.within_labels else None)
        return cls(
            settings,
            penalty,
            row_weights,
            mean_weight,
            hooks,
            targets,
            columns.names.label,
            label_table.shape[1],
            strata_of,
        )

    @property
    def has_penalty(self) -> bool:
        return any(self.penalty.lambdas)

    @property
    def changes_the_update(self) -> bool:
        return self.has_penalty or self.settings.reweight or self.mean_weight is not None

    def at_site(self, forward: ForwardPass) -> Tensor:
        """What the penalty acts on."""
        return forward.logits if self.penalty.site.output else forward.z

    def labels_for_penalty(self, rows: BatchRows) -> np.ndarray | None:
        return rows.strata if self.settings.within_labels else None

    def describe(self, batch: Batch) -> BatchRows:
        if self.label not in batch:
            raise InputError(
                f"The collator's batch has {quoted(for_model(batch))} and no {self.label!r}. "
                "Name the labels' entry in label_names."
            )
        labels = batch[self.label].detach().cpu()
        if "input_ids" in batch:
            self.targets.require_aligned(batch["input_ids"], labels)
        owners = self.targets.owners(labels)
        groups, own = batch[GROUPS].cpu().numpy()[owners], np.ones(len(owners))
        if self.mean_weight is not None:
            own = own * batch[WEIGHTS].cpu().numpy()[owners] / self.mean_weight
            groups[own == 0] = np.nan  # so that these rows do not count in the penalty either
        row_labels = self.targets.rows(labels, labels)
        if row_labels.is_floating_point():
            row_labels = row_labels.double()
        values = row_labels.numpy()
        label_table = _as_table(values)
        if label_table.shape[1] != self.label_columns:
            raise InputError(
                f"The collator makes labels of shape {values.shape}, unlike the data set's. The "
                "groups are compared within each label, so mix or smooth labels in compute_loss."
            )
        return BatchRows(groups, values, self.strata_of(label_table), own)

    def weights(self, batch: Batch, rows: BatchRows, tallies: Tallies) -> Tensor | None:
        """The batch's weights in the task loss, as `ClassifierHooks.watching` takes them."""
        if not self.row_weights and self.mean_weight is None:
            return None
        by_attribute = [
            weights.of_rows(tallies.get(weights.name), numbers, rows.strata)
            for weights, numbers in zip(self.row_weights, rows.groups.T, strict=False)
        ]
        by_row = torch.from_numpy(combined(by_attribute) * rows.weights[:, None])
        if not self.targets.per_token:
            return by_row[self.targets.owners(batch[self.label]).argsort()]
        labelled = batch[self.label].cpu()[..., None] != IGNORED
        return by_row.new_ones(labelled.shape).masked_scatter(labelled, by_row)

    def tallied(self, tallies: Tallies, rows: BatchRows, logits: Tensor, config: Any) -> Tallies:
        """`tallies` after the model gave these `logits` for a whole batch."""
        scores = logits.detach().cpu().numpy()
        true, predicted = self.targets.task.decisions(scores, rows.labels, config)
        right = (true == predicted).reshape(rows.strata.shape)
        updated = {}
        for attribute, weights, numbers in zip(
            self.penalty.attributes, self.row_weights, rows.groups.T, strict=True
        ):
            memberships = attribute.memberships(numbers) * rows.weights[:, None]
            tally = weights.tallied(tallies.get(weights.name), memberships, rows.strata, right)
            updated[weights.name] = tally.tolist()
        return updated

    def card_rows(self, penalised: bool, width: int) -> dict[str, Any]:
        """What a card says of the penalty and the row weights, in order."""
        penalty = self.penalty
        rows: dict[str, Any] = {"method": "no penalty"}
        if penalised:
            rows["method"] = penalty.method
            rows["criterion"] = "equalised odds" if self.settings.within_labels else "parity"
            rows["lambda"] = ", ".join(f"{value:g}" for value in penalty.lambdas)
            if len(penalty.attributes) > 1:
                rows["partition"] = penalty.partition
            end = "output" if penalty.site.output else "input"
            if not penalty.is_narrowed:
                rows["protected_layer"] = f"the {end} of {penalty.site.path}, {width} wide"
        rows["reweighted"] = self.settings.reweight
        if self.settings.feedback:
            rows["feedback"] = self.settings.feedback
        if self.mean_weight is not None:
            rows["own_row_weights"] = True
        return rows


def _as_table(labels: np.ndarray) -> np.ndarray:
    """(rows, columns) floats, also if there are no rows."""
    columns = int(np.prod(labels.shape[1:]))
    return labels.astype(float).reshape(len(labels), columns)


def _require_comparable(penalty: Penalty, groups: np.ndarray, labels: np.ndarray | None) -> None:
    found = zip(
        penalty.attributes, penalty.lambdas, penalty.comparable(groups, labels), strict=True
    )
    idle = [attribute.name for attribute, weight, comparable in found if weight and not comparable]
    if idle:
        raise InputError(
            f"No label has three rows among which {quoted(idle)} differs, so the penalty "
            "would have nothing to compare. Add such rows, or compare the groups over all "
            "labels with farm_criterion='parity'."
        )
