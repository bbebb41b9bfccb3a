"""`FaRMEraser`, the scikit-learn transformer that fits and applies every method."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import ClassifierTags, Tags, check_random_state
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from ..auditing.held_out import Transform
from ..data.columns import require_aligned
from ..data.groups import Continuous
from ..data.splits import Split
from ..data.vectors import Vectors
from ..devices import choose_device
from ..errors import InputError, noting, warn
from ..report.report import AuditReport
from ..saving import staged_folder
from . import drift
from .budget import Budget, choose_strength
from .card import eraser_card, push_eraser, save_eraser
from .disclosure import FEWEST_ROWS, without_copies
from .fitting import Fitted, Method, linear_layers
from .heads import allocate, load_head, new_head, run_head, run_to_codes
from .inputs import in_column_order, read_inputs
from .job import Job
from .methods import build, has_strength, inputs_for, own_settings
from .stream import Stream
from .validation import FEWEST_LABELLED, LabelValidation, OwnScore, Scoring, Validation

# Where and how loudly to compute, and the user's own function, are no part of a saved eraser.
_UNSAVED = ("device", "progress", "scoring")
_SETTINGS = (
    "strength",
    "partition",
    "epochs",
    "batch_size",
    "learning_rate",
    "depth",
    "eps_sq",
    "codes",
)
_ROUTED = {"sensitive_features": True, "keep": True, "twins": True}


@dataclass(frozen=True)
class FitContext:
    """What `fit_on_split` knows of the rows, beyond the arguments of `fit`.

    `split`, `clusters` and `validations` are for "auto", and `half` is as in `Job`.
    """

    split: Split | None = None
    clusters: np.ndarray | None = None
    validations: Sequence[Validation] = ()
    half: bool = False


class FaRMEraser(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Learns to remove protected attributes from vectors. `transform` needs no attribute or label.

    Args:
        method: "weave" mixes the groups while it keeps each row's neighbours. "linear" gives them
            one mean. "twins" removes what sets texts apart from their twins. "paper" is the
            published objective, which keeps much less. "codebook" maps each row to one of a few
            vectors, which lets an audit bound every probe.
        strength: For "weave", from 0 to 4: more erasure for less meaning. 0 is "linear". "auto"
            takes the strongest that stays within `max_loss` and is as fair as the weaker ones.
        max_loss: A share of the original's score: 0.02 lets 90.0% fall to 88.2%.
        scoring: `scoring(transform) -> float`, higher is better, on rows that are not in `X`. By
            default, a linear model's score for `keep` on rows held out from `X`.
        continuous: True, or the names of the attributes that are quantities such as age.
        regression: Whether `keep` is a quantity even though its values are whole numbers.
        partition: For several attributes, "n" sums their terms and "one" averages them.
        epochs: By default the method's own, as are `batch_size` and `learning_rate`.
        depth: For "paper", the number of linear layers.
        eps_sq: The coding precision ε².
        codes: For "codebook", how many vectors there are at most, from 2 to 1,024.
        device: Where to compute; by default where accelerate would.
        progress: Whether to show a progress bar; by default only in a terminal or notebook.
        random_state: Equal seeds give equal erasers on the same machine.
        method_options: A method's other settings by name, such as {"directions": 2} for "twins".

    Attributes:
        head_: The fitted map, a `FaRMDebiasingHead`.
        strength_: The strength that was used.
        choice_: For "auto", the strengths that were tried and their scores; else None.
        history_: Each term of the loss over the course of the fit.

    Example:
        >>> eraser = farm_hf.FaRMEraser("linear").fit(X, sensitive_features=gender, keep=labels)
        >>> eraser.transform(X).shape == X.shape
        True
    """

    __metadata_request__fit = _ROUTED
    __metadata_request__partial_fit = {"sensitive_features": True, "keep": True}  # noqa: RUF012
    __metadata_request__transform = {"out": UNUSED}  # noqa: RUF012

    def __init__(
        self,
        method: str = "weave",
        *,
        strength: float | Literal["auto"] = 1.0,
        max_loss: float = 0.02,
        scoring: Scoring | None = None,
        continuous: Continuous = False,
        regression: bool = False,
        partition: str = "n",
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        depth: int = 4,
        eps_sq: float = 0.5,
        codes: int = 32,
        device: str | torch.device | None = None,
        progress: bool | None = None,
        random_state: int | np.random.RandomState | None = None,
        method_options: dict[str, Any] | None = None,
    ) -> None:
        self.method = method
        self.strength = strength
        self.max_loss = max_loss
        self.scoring = scoring
        self.continuous = continuous
        self.regression = regression
        self.partition = partition
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.depth = depth
        self.eps_sq = eps_sq
        self.codes = codes
        self.device = device
        self.progress = progress
        self.random_state = random_state
        self.method_options = method_options

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        # scikit-learn's checks would otherwise erase three groups at width 2, which is refused.
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sensitive_features: Any = None,
        keep: Any = None,
        twins: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Fit on vectors `X`, (n, d).

        Args:
            y: Taken for the attribute if there is no `sensitive_features`; otherwise ignored.
            sensitive_features: The attributes: one column or several. A cell may be unknown, or
                a list of groups.
            keep: A task's classes or quantity, some unknown. The groups are then made alike only
                within each label, so that the task survives.
            twins: For "twins", the vectors of the same texts after `swap_words`, (n, d).
            sample_weight: (n,) weights of 0 or more.
        """
        given = {"sensitive_features": sensitive_features, "keep": keep, "twins": twins}
        return self._fit(X, y, given | {"sample_weight": sample_weight}, FitContext())

    @contextmanager
    def _unchanged_by_failure(self) -> Iterator[None]:
        """Undo a failed fit, so that an earlier one survives and a batch can be given again."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _fit(self, X: Any, y: Any, given: dict[str, Any], context: FitContext) -> Self:
        with self._unchanged_by_failure(), noting() as notes:
            method, choice = self._method(), None
            given = inputs_for(self.method, given, y)
            self._stream = Stream()
            job = replace(self._job(X, given, whole=True), half=context.half)
            if self._chooses_strength:
                choice = choose_strength(job, self._trial, self._budget(job, context))
                method = self._method(choice.chosen)
            self._finish(method.fit_isolated(job), job, choice and asdict(choice), notes)
        if self._stream.state is None:
            del self._stream  # nothing can be added to this fit
        return self

    @property
    def _chooses_strength(self) -> bool:
        return self.strength == "auto" and has_strength(self.method)

    def _budget(self, job: Job, context: FitContext) -> Budget:
        """Collect what "auto" has to keep. The user's `scoring` replaces the label's score."""
        others = context.validations if self.scoring is None else [OwnScore(self.scoring)]
        label, is_scored = None, self.scoring is None
        if len(job.labelled) >= FEWEST_LABELLED:
            label = LabelValidation.of(job, context.split, context.clusters, is_scored)
        elif job.task and is_scored:
            raise InputError(
                f"strength='auto' needs {FEWEST_LABELLED} rows with a label to keep, and there are "
                f"{len(job.labelled)}. Label more rows, or pass a number as strength."
            )
        elif not others:
            raise InputError(
                "strength='auto' has nothing to score by. Pass keep=labels to fit or scoring= to "
                "FaRMEraser; on the command line, --keep COLUMN or --queries FILE."
            )
        return Budget(self.max_loss, label, others)

    @available_if(
        lambda self: self.method == "linear" or (self.method, self.strength) == ("weave", 0)
    )
    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sensitive_features: Any = None,
        keep: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Add rows to a linear eraser, with the result of one `fit` on all rows so far."""
        given = {"sensitive_features": sensitive_features, "keep": keep}
        method: Any = self._method()
        given = inputs_for(self.method, given | {"sample_weight": sample_weight}, y)
        if hasattr(self, "head_") and not hasattr(self, "_stream"):
            raise InputError(
                "A loaded eraser, or one that another method fitted, has no sums to add rows to. "
                "Fit a new one on all rows."
            )
        with self._unchanged_by_failure():
            self._stream = getattr(self, "_stream", Stream())
            job = self._job(X, given, whole=False)
            fitted = method.extend(job, self._stream.state)
            self._stream = replace(self._stream, state=fitted.state)
            if fitted.facts["directions removed"]:
                self._finish(fitted, job, None, [])
        return self

    def fit_transform(self, X: Any, y: Any = None, **options: Any) -> np.ndarray:
        """`fit`, then `transform`. A Pipeline calls this, with the task's label as `y`."""
        if y is not None and all(options.get(k) is None for k in ("sensitive_features", "twins")):
            warn(
                "The eraser got no sensitive_features, so it is erasing y, which in a Pipeline is "
                "the task label. Pass the attribute as sensitive_features=, or in a Pipeline as "
                "farmeraser__sensitive_features=."
            )
        return self.fit(X, y, **options).transform(X)

    def _method(self, strength: float | None = None) -> Method:
        """Make the method with the settings that the user changed, at `strength` if given."""
        defaults, given = inspect.signature(FaRMEraser).parameters, self.get_params(deep=False)
        changed = {n: given[n] for n in _SETTINGS if given[n] not in (None, defaults[n].default)}
        if strength == 0:
            changed = {"strength": 0}  # the linear map has none of the other settings
        elif strength is not None:
            changed["strength"] = strength
        elif self._chooses_strength or (self.strength, self.method) == ("auto", "linear"):
            del changed["strength"]
        return build(self.method, changed | (self.method_options or {}))

    def _job(self, X: Any, given: dict[str, Any], whole: bool) -> Job:
        vectors = self._vectors(X, reset=not self._stream.rows)
        require_aligned({"X": X, **given})
        if "twins" in given:
            given = given | {"twins": in_column_order(given["twins"], X)}
        inputs = read_inputs(vectors, given, self.continuous, self.regression, whole)
        seed = int(check_random_state(self.random_state).randint(2**31))
        rng = np.random.default_rng([seed, self._stream.rows])
        self._stream = self._stream.plus(vectors, inputs, rng, whole)
        lengths = np.linalg.norm(self._stream.sample.astype(float), axis=1)
        return Job(
            vectors,
            unit=bool(np.allclose(lengths, 1, atol=0.01)),
            device=choose_device(self.device),
            generator=torch.Generator().manual_seed(seed),
            progress=self.progress,
            **inputs,
        )

    def _trial(self, job: Job, strength: float) -> Transform:
        """Fit at `strength` from the job's seed, and leave the job's own generator untouched."""
        job = replace(job, generator=torch.Generator().manual_seed(job.generator.initial_seed()))
        fitted = self._method(strength).fit_isolated(job)
        head = new_head(fitted, job.vectors.shape[1], self.method, job.unit)
        return lambda x: run_head(head, Vectors(x), job.device)

    def _finish(self, fitted: Fitted, job: Job, choice: Any, notes: list[str]) -> None:
        head = self.head_ = new_head(fitted, job.vectors.shape[1], self.method, job.unit)
        self._stream = replace(self._stream, state=fitted.state)
        settings = {k: v for k, v in self.get_params(deep=False).items() if k not in _UNSAVED}
        settings = {k: v.item() if isinstance(v, np.generic) else v for k, v in settings.items()}
        if not isinstance(settings["random_state"], int):
            settings["random_state"] = None
        head.config.fit = {
            "settings": settings,
            "attributes": [attribute.name for attribute in job.columns] or ["the swapped words"],
            "rows": self._stream.rows,
            "columns": list(getattr(self, "feature_names_in_", [])),
            "history": fitted.history,
            "choice": choice,
            "facts": fitted.facts | ({"label kept": True} if job.task else {}),
            "notes": list(notes),
        }
        sample = without_copies(self._stream.sample)
        if fitted.exposes_rows or len(sample) < FEWEST_ROWS:
            head.config.fit["exposes_rows"] = True
        else:
            drift.describe(head, sample)
        self._set_fitted_attributes()
        head.model_card = eraser_card(head)

    def _set_fitted_attributes(self) -> None:
        fit = self.head_.config.fit
        fit["unused"] = sorted(set(_SETTINGS) - set(own_settings(self.method)))
        self.history_: dict[str, list[float]] = fit.get("history", {})
        self.choice_: dict[str, Any] | None = fit.get("choice")
        self.strength_: Any = 0.0 if self.method == "linear" else None
        if has_strength(self.method):
            self.strength_ = self.choice_["chosen"] if self.choice_ else self.strength

    @property
    def matrix_(self) -> np.ndarray:
        """For a linear eraser, the (d, d) matrix for which `transform(X)` is `X @ matrix_`."""
        check_is_fitted(self, "head_")
        if len(self.head_.layers) != 1:
            raise AttributeError("Only an eraser such as method='linear' is a linear map.")
        return next(linear_layers(self.head_.layers)).weight.detach().cpu().numpy().T.copy()

    @property
    def codebook_(self) -> np.ndarray:
        """For "codebook", its vectors, (codes in use, d), in the order of their numbers."""
        check_is_fitted(self, "head_")
        if not self.head_.has_codes:
            raise AttributeError("Only an eraser with method='codebook' has a codebook.")
        _, vectors = linear_layers(self.head_.layers)
        return vectors.weight.detach().cpu().numpy().T.copy()

    def transform_codes(self, X: Any) -> np.ndarray:
        """Find each row's code, (n,), in a codebook: `transform(X)` is `codebook_[codes]`."""
        check_is_fitted(self, "head_")
        if not self.head_.has_codes:
            raise InputError(f"A {self.method} eraser has no codes. Fit method='codebook'.")
        vectors = self._vectors(X, reset=False)
        drift.warn_if_foreign(self.head_, vectors)
        return run_to_codes(self.head_, vectors, choose_device(self.device))

    def transform(self, X: Any, out: np.ndarray | None = None) -> np.ndarray:
        """Erase vectors, (n, d), each from its own row alone.

        They go into `out` if it is given, a memory map for instance. Otherwise, if `X` is on
        disk and the result is over 512 MB, it is mapped from a temporary file.
        """
        check_is_fitted(self, "head_")
        vectors = self._vectors(X, reset=False)
        if out is None:
            out = allocate(vectors, on_disk=isinstance(X, np.memmap) or vectors.is_table)
        elif out.shape != vectors.shape:
            raise InputError(f"out has shape {out.shape}; X needs {vectors.shape}.")
        drift.warn_if_foreign(self.head_, vectors)
        return run_head(self.head_, vectors, choose_device(self.device), out)

    def save_pretrained(
        self,
        path: str | PathLike[str],
        *,
        report: AuditReport | None = None,
        overwrite: bool = False,
    ) -> None:
        """Save the head, its code and a card that quotes `report`: all of it, or nothing."""
        check_is_fitted(self, "head_")
        with staged_folder(path, overwrite) as folder:
            save_eraser(self.head_, folder, report)

    def push_to_hub(
        self, repo_id: str, *, report: AuditReport | None = None, **options: Any
    ) -> Any:
        """Upload what `save_pretrained` writes. `options` are those of a model's `push_to_hub`."""
        check_is_fitted(self, "head_")
        return push_eraser(self.head_, repo_id, report, **options)

    def with_encoder(self, model: Any, *, report: AuditReport | None = None) -> Any:
        """Join `model` and the eraser into a new `SentenceTransformer`. `model` is not changed."""
        from .with_encoder import with_encoder

        check_is_fitted(self, "head_")
        return with_encoder(self.head_, model, report)

    @classmethod
    def from_pretrained(cls, path: str | PathLike[str], **options: Any) -> Self:
        """Load from a folder or a Hub name. `options`, such as `revision`, go to transformers."""
        head = load_head(path, options)
        eraser = cls(**head.config.fit.get("settings", {"method": head.config.head_type}))
        eraser.head_, eraser.n_features_in_ = head, head.config.hidden_size
        if columns := head.config.fit.get("columns"):
            eraser.feature_names_in_ = np.array(columns, dtype=object)
        eraser._set_fitted_attributes()
        return eraser

    def _vectors(self, X: Any, reset: bool) -> Vectors:
        vectors = Vectors(X)
        framed = hasattr(X, "columns") and hasattr(X, "iloc")
        # An array has no names to be wrong, so only its width is checked.
        names = getattr(self, "feature_names_in_", ())
        if not (reset or framed) and len(names) == vectors.shape[1]:
            return vectors
        try:
            named = X if framed else np.empty((1, vectors.shape[1]))
            validate_data(self, named, reset=reset, skip_check_array=True)
        except ValueError as error:
            raise InputError(
                f"{error} Use vectors like those that the eraser was fitted on."
            ) from None
        return vectors
