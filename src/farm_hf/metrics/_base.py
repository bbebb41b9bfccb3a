"""What the metric scripts share."""

import uuid
from typing import Any

import datasets
import evaluate

from ..data.columns import cells, require_aligned, spelling
from ..data.tasks.classes import class_spellings
from ..data.vectors import Vectors

CITATION = """@article{basu-roy-chowdhury-chaturvedi-2022-learning,
  title = {Learning Fair Representations via Rate-Distortion Maximization},
  author = {Basu Roy Chowdhury, Somnath and Chaturvedi, Snigdha},
  journal = {Transactions of the Association for Computational Linguistics},
  year = {2022}
}"""


def metric_info(description: str, inputs: str, *columns: str) -> evaluate.MetricInfo:
    kinds = {"embeddings": datasets.List(datasets.Value("float32"))}
    features = datasets.Features(
        {name: kinds.get(name, datasets.Value("string")) for name in columns}
    )
    return evaluate.MetricInfo(description, CITATION, features, inputs)


class GroupMetric(evaluate.Metric):
    """Spells every value as text before Arrow sees it; Arrow would take the first row's type."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # Jobs that share the default id share a cache file. Distributed ones have to.
        if kwargs.get("num_process", 1) == 1 and not kwargs.get("experiment_id"):
            kwargs["experiment_id"] = uuid.uuid4().hex
        super().__init__(*args, **kwargs)

    def add_batch(self, **columns: Any) -> None:
        """Add several rows."""
        given = {name: column for name, column in columns.items() if column is not None}
        given = {name: column for name, column in given.items() if name in self.features}
        require_aligned(given)
        names = getattr(getattr(given.get("references"), "features", None), "names", None)
        spelled: dict[str, Any] = {}
        for name, column in given.items():
            if name == "embeddings":
                spelled[name] = Vectors(column, name).take(slice(None))
            else:
                values = cells(column, name)
                values = values if name == "groups" else class_spellings(values, names)
                spelled[name] = [spelling(value) or "" for value in values]
        super().add_batch(**spelled)

    def add(self, *, prediction: Any = None, reference: Any = None, **columns: Any) -> None:
        """Add one row."""
        row = {"predictions": prediction, "references": reference} | columns
        self.add_batch(**{name: [row[name]] for name in self.features if name in row})
