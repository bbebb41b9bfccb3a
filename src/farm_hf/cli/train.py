"""`farm-hf train`."""

from dataclasses import replace

from ..workflows.job_options import Limits
from ..workflows.options import DataOptions
from ..workflows.train_options import TrainOptions
from . import options as o
from .console import show_report


@o.grouped(without=("vector", *o.PREDICTIONS), required=("protected", "text", "label"))
def train(
    rows: DataOptions,
    how: TrainOptions,
    limits: Limits,
    output: o.Output,
    overwrite: o.Overwrite = False,
) -> None:
    """Fine-tune a classifier on 70% of the rows, audit it on the others, and save both."""
    from ..workflows.train import train as run

    # A loss is measured against a plain model.
    how = how if limits.max_loss is None else replace(how, baseline=True)
    show_report(run(rows, how, output, overwrite), output, limits)
