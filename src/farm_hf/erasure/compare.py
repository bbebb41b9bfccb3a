"""Fits several erasers on one split, and audits each as `erase` would."""

import inspect
import json
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from ..auditing.evaluate import RunFacts, evaluate
from ..auditing.evidence import AuditSettings
from ..cli.files.filing import answers_of, file_held_out
from ..cli.files.reading import read_files
from ..cli.files.searching import read_search
from ..cli.files.splitting import split_files
from ..cli.requests import DataOptions, Destination, EncoderOptions, SearchOptions
from ..cli.run.erase import TEST_SHARE
from ..data.attributes import intersection
from ..data.columns import cells, read_weights, require_aligned
from ..data.groups import Continuous, read_attributes
from ..data.splits import Split, cluster_codes, copies, linked
from ..data.tasks import Task
from ..data.tasks.data import Data
from ..data.tasks.scores import read_scored_task
from ..data.vectors import read_whole
from ..errors import InputError, noting
from ..io.writing import inert
from ..report.next_step import Subject
from ..report.report import AuditReport
from ..saving import check_folder, staged_folder
from .comparison import Comparison, table_rows
from .encoded import Encoded, encode, load_encoder
from .eraser import FaRMEraser
from .held_out import HeldOut
from .job import read_kept
from .on_split import eraser_facts, fit_eraser
from .validation import Transform

ORIGINAL = "original"
STRENGTHS = (0.0, 0.3, 1.0, 2.0)
CODES = (16, 64)


@dataclass(frozen=True)
class _Trial:
    """One eraser, fitted and audited."""

    name: str
    transform: Transform
    fit_seconds: float
    answers: dict[str, list[Any]]
    report: AuditReport


def standard_erasers(seed: int, device: str | None = None) -> dict[str, Any]:
    """The default method along its range of strengths, two codebooks, and the paper's."""
    common: dict[str, Any] = {"random_state": seed, "device": device}
    curve = {f"weave {s:g}": FaRMEraser(strength=s, **common) for s in STRENGTHS}
    codebooks = {f"codebook {k}": FaRMEraser("codebook", codes=k, **common) for k in CODES}
    return curve | codebooks | {"paper": FaRMEraser("paper", **common)}


def compare(
    erasers: Mapping[str, Any] | None,
    X: Any,
    groups: Any,
    labels: Any = None,
    *,
    random_state: int = 0,
    continuous: Continuous = False,
    regression: bool = False,
    split_by: Any = None,
    fit_mask: Any = None,
    keep: bool = False,
    also_measure: Callable[[AuditReport, Callable], None] | None = None,
    positive: Any = None,
    sample_weight: Any = None,
    min_group: int = 0,
) -> Comparison:
    """Fit a copy of each eraser on half the rows, and audit them all on the other half.

    `erasers` maps names to scikit-learn transformers; None stands for the default method at four
    strengths, two codebooks and the paper's. One whose `fit` takes `sensitive_features` gets the
    attributes so; any other gets group codes as `y`. `fit_mask` chooses the fitting rows in place
    of the random half. With `keep`, each `FaRMEraser` that can keep `labels` does, and leakage is
    judged within labels. `also_measure(report, transform)` may add to each method's report, as
    `report.search` for instance. The other arguments are those of `audit`.

    Example:
        >>> result = farm_hf.compare({"linear": farm_hf.FaRMEraser("linear")}, X, gender, labels)
    """
    given = {"X": X, "groups": groups, "labels": labels, "split_by": split_by}
    require_aligned(given | {"fit_mask": fit_mask, "sample_weight": sample_weight})
    if keep and labels is None:
        raise InputError("keep=True needs labels.")
    kept = read_kept(labels, regression) if keep else None
    regression = regression or (kept is not None and kept.gaps == "means")
    task = None if labels is None else read_scored_task(labels, [], regression, None, positive)
    x, attributes = read_whole(X), read_attributes(groups, continuous)
    clusters = copies(x, attributes)
    if split_by is not None:
        clusters = linked(clusters, cluster_codes(split_by))
    data = Data(attributes, clusters, read_weights(sample_weight, len(x)), task, x)

    test = TEST_SHARE if fit_mask is None else ~cells(fit_mask, "fit_mask").astype(bool)
    split = data.split(random_state, test, kept)
    if fit_mask is not None:  # the user's choice of test rows stands, even if some are copies
        split = replace(split, test=np.flatnonzero(test))
    held_out = HeldOut(Encoded(data), split, AuditSettings(random_state, min_group, keep))
    erasers = standard_erasers(random_state) if erasers is None else erasers
    trials = list(_trials(erasers, held_out, kept))
    if also_measure:
        for trial in trials:
            also_measure(trial.report, trial.transform)
    return _side_by_side(trials, keep)


def compare_file(
    data: DataOptions,
    model: str | None,
    keep: str | None,
    others: Mapping[str, Any],
    search: SearchOptions,
    encoding: EncoderOptions,
    to: Destination,
) -> Comparison:
    check_folder(to.output, to.overwrite, for_model=False)
    data = replace(data, label=data.label or keep)
    if keep and keep != data.label:
        raise InputError(f"--keep is {keep!r} and --label {data.label!r}. Pass one column.")
    erasers = standard_erasers(data.seed, encoding.device) | dict(others)
    if search.swap:
        erasers["twins"] = FaRMEraser("twins", random_state=data.seed, device=encoding.device)
    with noting():
        files = read_files(data, keep=keep, also=[search.id])
        search_files = read_search(files, search, has_encoder=bool(model))
        split = split_files(files, TEST_SHARE)
        encoded = encode(files, search_files, load_encoder(model, encoding, files, search_files))
        held_out = HeldOut(encoded, split, files.audit_settings(kept=bool(keep)))
        trials = list(_trials(erasers, held_out, files.kept))
    result = _side_by_side(trials, bool(keep))

    with staged_folder(to.output, to.overwrite) as folder:
        (folder / "comparison.json").write_text(json.dumps(result.to_dict(), indent=1), "utf-8")
        result.table.map(inert).to_csv(folder / "comparison.csv", index=False)
        result.save_plot(folder / "comparison.png")
        file_held_out(files.places.iloc[split.test], _answers(trials), folder)
    return result


def _trials(erasers: Mapping[str, Any], held_out: HeldOut, kept: Task | None) -> Iterator[_Trial]:
    if ORIGINAL in erasers:
        raise InputError(
            f"The name {ORIGINAL!r} is taken by the row without an eraser. Choose another."
        )
    encoded, split, seed = held_out.encoded, held_out.split, held_out.settings.seed
    for name, unfitted in {ORIGINAL: None, **erasers}.items():
        start = time.perf_counter()
        eraser = None if unfitted is None else fit_any(unfitted, encoded, split, kept, seed)
        seconds = time.perf_counter() - start
        transform = np.asarray if eraser is None else eraser.transform
        evidence = held_out.evidence(transform)
        report = evaluate(evidence, _facts(name, eraser, split))
        yield _Trial(name, transform, seconds, answers_of(evidence), report)


def _facts(name: str, eraser: Any, split: Split) -> RunFacts:
    if isinstance(eraser, FaRMEraser):
        facts = eraser_facts(eraser, None, split)
        return replace(facts, setup=facts.setup | {"method": name})
    rows = {"fitting": len(split.learning)}
    return RunFacts("farm_hf.compare(...)", {"method": name}, Subject("eraser"), rows=rows)


def _side_by_side(trials: list[_Trial], within_labels: bool) -> Comparison:
    rows = [
        row | {"fit_seconds": trial.fit_seconds}
        for trial in trials
        for row in table_rows(trial.name, trial.report, within_labels)
    ]
    return Comparison(pd.DataFrame(rows), {trial.name: trial.report for trial in trials})


def _answers(trials: list[_Trial]) -> dict[str, Any]:
    columns = {"cluster": trials[0].answers["cluster"]}
    for trial in trials:
        if "prediction" in trial.answers:
            columns[f"prediction after {trial.name}"] = trial.answers["prediction"]
    return columns


def fit_any(unfitted: Any, encoded: Encoded, split: Split, kept: Task | None, seed: int) -> Any:
    """A fitted copy of any transformer, given the attributes in the form that it takes."""
    if isinstance(unfitted, FaRMEraser):
        return fit_eraser(unfitted, encoded, split, kept, seed)
    if not isinstance(unfitted, Pipeline):
        return _fit_foreign(clone(unfitted, safe=False), encoded.data.take(split.learning))
    steps = []
    for name, step in unfitted.steps:
        if step not in (None, "passthrough"):
            step = fit_any(step, encoded, split, kept, seed)
            encoded = Encoded(
                replace(encoded.data, inputs=np.asarray(step.transform(encoded.vectors)))
            )
        steps.append((name, step))
    return Pipeline(steps)


def _fit_foreign(transformer: Any, data: Data) -> Any:
    attributes = [part for attribute in data.attributes for part in attribute.partitions()]
    joint = intersection(attributes)
    known, accepted = joint.known, inspect.signature(transformer.fit).parameters
    assert data.inputs is not None
    is_weighted = "sample_weight" in accepted and np.ptp(data.weights) > 0
    weights = {"sample_weight": data.weights[known]} if is_weighted else {}
    if "sensitive_features" not in accepted:
        transformer.fit(data.inputs[known], joint.codes[known], **weights)
        return transformer
    columns = np.column_stack([a.codes if a.values is None else a.values for a in attributes])
    groups = columns[:, 0] if len(attributes) == 1 else columns
    transformer.fit(data.inputs[known], sensitive_features=groups[known], **weights)
    return transformer
