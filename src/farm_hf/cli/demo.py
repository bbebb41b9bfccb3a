"""`farm-hf demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from ..errors import noting
from .console import hiding_log
from .options import Output, Overwrite
from .requests import Destination

if TYPE_CHECKING:
    from ..report.report import AuditReport


def demo(
    output: Output = Path("farm-demo"),
    model: Annotated[
        str, Option(metavar="NAME", help="An encoder, on the Hub or in a folder.")
    ] = "sentence-transformers/all-MiniLM-L6-v2",
    overwrite: Overwrite = False,
) -> None:
    """Make two example models, and the manual's sample data."""
    echo(
        "A classifier learns jobs from sentences in which most nurses are women and most surgeons\n"
        "are men. Where a sentence suits either job, it guesses by gender. It is fine-tuned with\n"
        "the stock loss and with FaRMTrainer, and tested on sentences without that skew. The\n"
        "sentences are synthetic, and real text is harder. This takes a minute or two."
    )
    from .run.demo import CLASSIFIER, demonstrate

    with noting(lambda note: None), hiding_log():
        shown = demonstrate(model, Destination(output, overwrite))
    _show_recall(shown.classifier)
    _show_leakage(shown.classifier)
    echo("\nThe saved stock model decides new sentences, through transformers.pipeline:")
    for sentence, job in shown.decisions.items():
        echo(f"  {sentence:34} {job}")
    echo(f"\nThe classifier is in {output / CLASSIFIER}. Its report says:")
    echo(f"  {shown.classifier.headline}")
    echo(f"An eraser of gender from vectors is in {output}. Its report says:")
    echo(f"  {shown.eraser.headline}")
    echo(
        "Beside it are data.csv, test.csv, queries.jsonl and qrels.tsv, for the manual's examples."
    )
    echo(f"What the two models' reviewers need is in {output.resolve().name}-review, next to it.")
    echo(f"\nOpen {output / CLASSIFIER / 'report.html'}")


def _show_recall(report: "AuditReport") -> None:
    found = report.attributes["gender"]
    before, after = (
        side.fairness.by_class for side in (found.before, found.after) if side and side.fairness
    )
    echo(f"\n{'How often it recognises':26} {'plain':>7} {'FaRMTrainer':>14}")
    for job, rates in after.items():
        for gender, rate in rates.tpr.items():
            echo(f"  {f'a {gender} {job}':24} {before[job].tpr[gender]:7.0%} {rate:14.0%}")


def _show_leakage(report: "AuditReport") -> None:
    found, task = report.attributes["gender"], report.usefulness
    before, after = (side.within_labels.balanced_accuracy for side in (found.before, found.after))
    echo(f"{'Accuracy':26} {task.task_before.value:7.0%} {task.task_after.value:14.0%}")
    echo(f"{'A probe reads gender':26} {before:7.0%} {after:14.0%}")
    echo("  from the encoder's output, within each job. Guessing scores 50%.")
