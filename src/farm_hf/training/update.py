"""One update of the weights: its row weights, its penalty and, if it is split, its cache."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import InputError
from ..rate.logdet import full_precision
from ..running.sites import bare
from .columns import Batch
from .gradient_cache import GradientCache
from .hooks import ForwardPass, trained_pass
from .objective import Objective, Tallies
from .penalty import LoggedTerms
from .whole_batch import WholeBatch, WholeBatchMeans


@dataclass
class Update:
    """Follows the small batches of `whole`, of which `position` is the current one.

    Attributes:
        model: The one that holds the sites, without any wrapper for several processes.
        tallies: The groups' recall before this update, which sets the row weights.
        seed: That of the penalty's draws.
        lambda_scale: How far λ has warmed up, from 0 to 1.
        check_finite: Whether a NaN or an infinity in z is an error.
        may_weigh_classes: Whether the task loss is a mean that the user's code may weigh by class.
    """

    model: nn.Module
    objective: Objective
    whole: WholeBatch
    tallies: Tallies
    seed: tuple[int, ...]
    lambda_scale: float
    check_finite: bool
    may_weigh_classes: bool

    position: int = 0
    width: int = 0
    _terms: LoggedTerms = field(default_factory=dict)
    _cache: GradientCache | None = None
    # By position. An override may ask for one batch's loss several times, or drop it.
    _task_losses: dict[int, Tensor] = field(default_factory=dict)
    _logits: dict[int, Tensor] = field(default_factory=dict)
    _backpropagated: set[int] = field(default_factory=set)

    @contextmanager
    def weighting_rows(self, inputs: Batch) -> Iterator[tuple[Batch, list[ForwardPass]]]:
        """Give the batch to run, and list the block's forward passes. Their rows are weighted."""
        whole, i = self.whole, self.position
        if self._cache is not None and i not in self._task_losses:
            self._cache.replay(i)
        batch = whole.batches[i].to_run(inputs)
        weights = self.objective.weights(whole.batches[i].to_run(), whole.rows[i], self.tallies)
        means: Any = nullcontext()
        if whole.is_split and self.may_weigh_classes and self.objective.targets.has_recall:
            means = WholeBatchMeans(whole.rows[i].strata, whole.all_rows.strata)
        with self.objective.hooks.watching(self.model, batch, weights) as passes, means:
            yield batch, passes

    def vectors(self, passes: list[ForwardPass]) -> Tensor:
        """The current batch's z, (rows, width)."""
        return self._rows(passes[trained_pass(passes)], self.position)[0]

    def penalty(self, z: Tensor) -> Tensor:
        """λ × (R − Rc) of the whole update's z."""
        self.width, rows = z.shape[1], self.whole.all_rows
        if not len(z):
            return z.sum()
        with full_precision(z):
            value, terms = self.objective.penalty(
                z,
                rows.groups,
                self.objective.labels_for_penalty(rows),
                rng=np.random.default_rng(self.seed),
                check_finite=self.check_finite,
            )
        self._terms = terms | {"lambda_scale": z.new_tensor(self.lambda_scale)}
        return self.lambda_scale * value

    def cached_penalty(
        self,
        z: Tensor,
        passes: list[ForwardPass],
        task_loss_of: Callable[[Batch], Any],
        called: nn.Module,
        prepare: Callable[[Batch], Batch],
    ) -> Tensor:
        """The current batch's part of the whole update's penalty. The first call fills the cache.

        `called` is the model as the task loss calls it, and `prepare` moves a batch to its device.
        """
        which = trained_pass(passes)

        def encode(i: int) -> Tensor:
            batch = prepare(self.whole.batches[i].to_run())
            with (
                self.objective.hooks.watching(self.model, batch) as seen,
                _stopped_after_forward(called, when=lambda: len(seen) > which),
            ):
                task_loss_of(batch)
            return self._rows(seen[which], i)[0]

        if self._cache is None:
            positions, layout = range(len(self.whole.batches)), self.whole.layout
            self._cache = GradientCache.of(self.model, positions, encode, self.penalty, z, layout)
        return self._cache.surrogate(self.position, z)

    def share_of(self, task_loss: Tensor, passes: list[ForwardPass], is_mean: bool) -> Tensor:
        """The current batch's part of the whole update's task loss."""
        share = self.whole.share(self.position)
        if not share:
            # A mean over no labelled row is NaN, but this process must still run backward.
            return (passes[trained_pass(passes)].logits.sum() * 0).to(task_loss)
        return task_loss * share if is_mean else task_loss

    def record(self, task_loss: Tensor, loss: Tensor, passes: list[ForwardPass]) -> None:
        """Keep the current batch's figures, and notice when its loss is backpropagated."""
        i = self.position
        if i not in self._task_losses:
            self._task_losses[i] = task_loss.detach()
            self._logits[i] = self._rows(passes[trained_pass(passes)], i)[1].detach()
        if loss.requires_grad:
            loss.register_hook(lambda _: self._backpropagated.add(i))

    @property
    def is_complete(self) -> bool:
        """Whether every small batch's loss has been backpropagated."""
        return len(self._backpropagated) == len(self.whole.batches)

    @property
    def compared_groups(self) -> bool:
        rows = self.whole.all_rows
        labels = self.objective.labels_for_penalty(rows)
        return any(self.objective.penalty.comparable(rows.groups, labels))

    @property
    def logged(self) -> LoggedTerms:
        return self._terms | {"task_loss": torch.stack(list(self._task_losses.values())).sum()}

    def new_tallies(self) -> Tallies:
        """The groups' recall after a complete update. Every process has to call this together."""
        rows = self.whole.all_rows
        if not self.objective.settings.feedback or not len(rows.strata):
            return self.tallies
        logits = self.whole.layout.gather(list(self._logits.values()))
        return self.objective.tallied(self.tallies, rows, logits, bare(self.model).config)

    def _rows(self, forward: ForwardPass, i: int) -> tuple[Tensor, Tensor]:
        """Batch i's z and logits, one for each row and in float32 or better."""
        objective = self.objective
        labels = self.whole.batches[i].to_run()[objective.label]
        if len(forward.z) != len(labels):
            raise InputError(
                f"{objective.penalty.site.path} read {len(forward.z)} rows for a batch of "
                f"{len(labels)}, so they cannot be matched with their groups. Run the model on "
                "the batch as it is, or add farm_hf.balanced_gap to your own loss."
            )
        z = objective.targets.rows(objective.at_site(forward), labels)
        z = z.to(torch.promote_types(z.dtype, torch.float32))
        return z, objective.targets.rows(forward.logits, labels).to(z)


class _ForwardDone(Exception):
    """Leaves a task loss once the model has run."""


@contextmanager
def _stopped_after_forward(model: nn.Module, when: Callable[[], bool]) -> Iterator[None]:
    """Leave the block as soon as a forward pass of `model` ends and `when()` is true.

    The caching pass has to go through the user's `compute_loss`, which alone knows how to call the
    model. The rest of that method may count, log or update something, and must not do so twice.
    """

    @torch.compiler.disable
    def stop(*_: Any) -> None:
        if when():
            raise _ForwardDone

    with model.register_forward_hook(stop), suppress(_ForwardDone):
        yield
