"""The demonstration: synthetic data, an eraser, and a classifier from `FaRMTrainer`."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from transformers import pipeline
from transformers.utils.logging import set_tqdm_hook

from ...report.report import AuditReport
from ...saving import staging
from ..files.filing import check_output, publish_result
from ..files.model_folders import review_folder
from ..requests import (
    DataOptions,
    Destination,
    EncoderOptions,
    EraserOptions,
    Limits,
    SearchOptions,
)
from ..train import TrainOptions
from .demo_data import write_demo_data
from .erase import erase
from .train import train

CLASSIFIER = "classifier"
# None is among the rows. The first two name a duty, and the last two differ only in gender.
_SENTENCES = [
    "He gives injections at night.",
    "She repairs hernias on Fridays.",
    "She visits the ward daily.",
    "He visits the ward daily.",
]


@dataclass(frozen=True)
class Demonstration:
    """The two models' reports, and the job that the saved classifier gives each new sentence."""

    eraser: AuditReport
    classifier: AuditReport
    decisions: dict[str, str]


@contextmanager
def _without_loading_bars() -> Iterator[None]:
    """Hide the bars that transformers draws to load or save weights. Downloads keep theirs."""
    earlier = set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(earlier)


@_without_loading_bars()
def demonstrate(model: str, to: Destination) -> Demonstration:
    """Write the data and the eraser to the top of the folder, and the classifier below it."""
    check_output(to)
    with staging(to.output) as folder:
        write_demo_data(folder)
        data, test = str(folder / "data.csv"), str(folder / "test.csv")
        rows = DataOptions(data, ["gender"], text="text", test=test)
        how = EraserOptions(keep="job", strength=2.0)
        eraser = erase(
            rows, model, how, SearchOptions(), EncoderOptions(), Limits(), Destination(folder)
        )
        training = TrainOptions(model, baseline=True, epochs=1, batch_size=32, learning_rate=2e-4)
        classifier = train(
            replace(rows, label="job"), training, Limits(), Destination(folder / CLASSIFIER)
        )
        reviews = review_folder(folder, has_model=True)
        publish_result(folder, to, partial(shutil.copytree, reviews, dirs_exist_ok=True))
    return Demonstration(eraser, classifier, _decisions(to.output / CLASSIFIER))


def _decisions(folder: Path) -> dict[str, str]:
    classify = pipeline("text-classification", str(folder))
    answers = classify(_SENTENCES)
    return {text: answer["label"] for text, answer in zip(_SENTENCES, answers, strict=True)}
