"""`FaRMEraser`: the scikit-learn face of the fitting methods."""

import inspect
import tempfile
from os import PathLike
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted, validate_data
from transformers import PreTrainedConfig

from ..auditing.report.report import AuditReport
from ..data.attributes import Attribute, Continuous, read_attributes, require_aligned
from ..data.vectors import Vectors
from ..devices import choose_device
from ..errors import InputError, warn
from ..hub.cards import model_card
from ..models import FaRMDebiasingHead, FaRMHeadConfig
from ..saving import staged_folder
from . import drift
from .fitting import Fitted, Job, Method, linear_layers
from .methods import build, own_settings

_SAMPLE_ROWS = 4_000
_MOST_BYTES_IN_MEMORY = 2**29
# Where and how loudly to compute are no part of a saved eraser.
_UNSAVED = ("device", "progress")
_SETTINGS = ("strength", "partition", "epochs", "batch_size", "learning_rate", "depth", "eps_sq")


class FaRMEraser(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Learns to remove protected attributes from vectors. `transform` needs no attribute.

    Args:
        method: "weave" mixes the groups while it keeps each row's neighbours. "linear" gives
            them one mean. "paper" is the published objective, which keeps much less.
        strength: For "weave", from 0 to 4: more erasure for less meaning. 0 is "linear".
        continuous: True, or the names of the attributes that are quantities such as age.
        partition: For several attributes, "n" sums their terms and "one" averages them.
        epochs, batch_size, learning_rate: None takes the method's own.
        depth: For "paper", the number of linear layers.
        eps_sq: The coding precision ε².
        device: Where to compute; by default where accelerate would.
        progress: Whether to show a progress bar; by default only in a terminal or notebook.
        random_state: Equal seeds give equal erasers on the same machine.
        method_options: The settings of a method that you added, by name.

    Attributes:
        head_: The fitted map, a `FaRMDebiasingHead`.
        history_: Each term of the loss over the course of the fit.

    Example:
        >>> eraser = farm_hf.FaRMEraser("linear").fit(X, sensitive_features=gender)
        >>> eraser.transform(X).shape == X.shape
        True
    """

    __metadata_request__fit = {"sensitive_features": True}  # noqa: RUF012
    __metadata_request__transform = {"out": UNUSED}  # noqa: RUF012

    def __init__(
        self,
        method: str = "weave",
        *,
        strength: float = 1.0,
        continuous: Continuous = False,
        partition: str = "n",
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        depth: int = 4,
        eps_sq: float = 0.5,
        device: str | torch.device | None = None,
        progress: bool | None = None,
        random_state: int | np.random.RandomState | None = None,
        method_options: dict[str, Any] | None = None,
    ) -> None:
        self.method = method
        self.strength = strength
        self.continuous = continuous
        self.partition = partition
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.depth = depth
        self.eps_sq = eps_sq
        self.device = device
        self.progress = progress
        self.random_state = random_state
        self.method_options = method_options

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None, *, sensitive_features: Any = None) -> Self:
        """Fit on vectors `X`, (n, d), and their attributes: one column or several, some unknown.

        Without `sensitive_features`, `y` is taken for the attribute; otherwise it is ignored.
        """
        method = self._method()
        vectors = self._vectors(X, reset=True)
        if sensitive_features is None:
            sensitive_features = _attribute_from(y)
        require_aligned({"X": X, "sensitive_features": sensitive_features})
        attributes = read_attributes(sensitive_features, self.continuous, "attribute")
        for notice in (notice for attribute in attributes for notice in attribute.notices):
            warn(notice)
        _warn_if_few(attributes, vectors.shape[1])
        seed = int(check_random_state(self.random_state).randint(2**31))
        rows = np.random.default_rng(seed).permutation(len(vectors))[:_SAMPLE_ROWS]
        sample = vectors.take(np.sort(rows))
        job = Job(
            vectors=vectors,
            attributes=attributes,
            unit=bool(np.allclose(np.linalg.norm(sample, axis=1), 1, atol=0.01)),
            device=choose_device(self.device),
            generator=torch.Generator().manual_seed(seed),
            progress=self.progress,
        )
        # A Trainer in this process keeps its random state, and lends us none of its modes.
        with (
            torch.random.fork_rng(devices=[]),
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast(job.device.type, enabled=False),
        ):
            self.head_ = self._new_head(method.fit(job), job, sample)
        self._describe()
        return self

    def fit_transform(self, X: Any, y: Any = None, **options: Any) -> np.ndarray:
        """`fit`, then `transform`. A Pipeline calls this, with the task's label as `y`."""
        if y is not None and options.get("sensitive_features") is None:
            warn(
                "The eraser got no sensitive_features, so it is erasing y, which in a Pipeline is "
                "the task label. Pass the attribute as sensitive_features=, or in a Pipeline as "
                "farmeraser__sensitive_features=."
            )
        return self.fit(X, y, **options).transform(X)

    def _new_head(self, fitted: Fitted, job: Job, sample: np.ndarray) -> FaRMDebiasingHead:
        config = FaRMHeadConfig(sample.shape[1], fitted.layers, self.method, normalized=job.unit)
        head = FaRMDebiasingHead(config).eval()
        mean, axes, limit = drift.describe(sample, len(head.input_axes))
        with torch.no_grad():
            for layer, (weight, bias) in zip(linear_layers(head), fitted.weights, strict=True):
                layer.weight.copy_(weight)
                layer.bias.copy_(bias)
            head.input_mean.copy_(torch.from_numpy(mean))
            head.input_axes.copy_(torch.from_numpy(axes))
        settings = {
            k: v.item() if isinstance(v, np.generic) else v for k, v in self.get_params().items()
        }
        settings = {k: v for k, v in settings.items() if k not in _UNSAVED}
        if not isinstance(settings["random_state"], int):
            settings["random_state"] = None
        config.fit = {
            "settings": settings,
            "attributes": [attribute.name for attribute in job.attributes],
            "rows": len(job.vectors),
            "columns": list(getattr(self, "feature_names_in_", [])),
            "far": limit,
            "history": fitted.history,
        }
        head.model_card = eraser_card(head)
        return head

    def _describe(self) -> None:
        self.history_: dict[str, list[float]] = self.head_.config.fit.get("history", {})

    @property
    def matrix_(self) -> np.ndarray:
        """For a linear eraser, the (d, d) matrix for which `transform(X)` is `X @ matrix_`."""
        check_is_fitted(self)
        if len(self.head_.layers) != 1:
            raise AttributeError("Only an eraser such as method='linear' is a linear map.")
        return next(linear_layers(self.head_.layers)).weight.detach().cpu().numpy().T.copy()

    def transform(self, X: Any, out: np.ndarray | None = None) -> np.ndarray:
        """The erased vectors, (n, d), each from its own row alone.

        They go into `out` if it is given, a memory map for instance. Otherwise, if `X` is on
        disk and the result is over 512 MB, it is mapped from a temporary file.
        """
        check_is_fitted(self)
        vectors, head = self._vectors(X, reset=False), self.head_
        if out is None:
            out = _allocate(vectors, on_disk=isinstance(X, np.memmap) or vectors.is_table)
        elif out.shape != vectors.shape:
            raise InputError(f"out has shape {out.shape}; X needs {vectors.shape}.")
        device = choose_device(self.device)
        # In float64 a row's result does not depend on how the matrix product was blocked.
        dtype = torch.float32 if device.type == "mps" else torch.float64
        weights = {name: p.detach().to(device, dtype) for name, p in head.layers.named_parameters()}
        for rows, block in vectors.blocks(np.float64):
            if rows.start == 0 and "far" in head.config.fit:
                mean, axes = (b.float().cpu().numpy() for b in (head.input_mean, head.input_axes))
                drift.warn_if_far(block, mean, axes, head.config.fit["far"])
            with torch.autocast(device.type, enabled=False):
                x = torch.from_numpy(block).to(device, dtype)
                out[rows] = torch.func.functional_call(head.layers, weights, x).cpu().numpy()
        return out

    def save_pretrained(
        self,
        path: str | PathLike[str],
        *,
        report: AuditReport | None = None,
        overwrite: bool = False,
    ) -> None:
        """Save the head, its code and a card that quotes `report`: all of it, or nothing."""
        check_is_fitted(self)
        if report is not None:
            self.head_.model_card = eraser_card(self.head_, report)
        with staged_folder(path, overwrite) as folder:
            self.head_.save_pretrained(folder)

    def push_to_hub(
        self, repo_id: str, *, report: AuditReport | None = None, **options: Any
    ) -> Any:
        """Upload what `save_pretrained` writes. `options` are those of a model's `push_to_hub`."""
        check_is_fitted(self)
        if report is not None:
            self.head_.model_card = eraser_card(self.head_, report)
        return self.head_.push_to_hub(repo_id, **options)

    @classmethod
    def from_pretrained(cls, path: str | PathLike[str], **options: Any) -> Self:
        """Load from a folder or a Hub name. `options`, such as `revision`, go to transformers."""
        found = PreTrainedConfig.get_config_dict(path, **options)[0].get("model_type")
        if found != FaRMHeadConfig.model_type:
            raise InputError(
                f"{path} holds {f'a model of type {found!r}' if found else 'no config.json'}, not "
                "an eraser. Give a folder made by `farm-hf erase` or FaRMEraser.save_pretrained."
            )
        head, loading = FaRMDebiasingHead.from_pretrained(path, output_loading_info=True, **options)
        if loading["missing_keys"]:
            raise InputError(
                f"{path} lacks the weights {sorted(loading['missing_keys'])}. Copy it again."
            )
        eraser = cls(**head.config.fit.get("settings", {"method": head.config.head_type}))
        eraser.head_, eraser.n_features_in_ = head, head.config.hidden_size
        if columns := head.config.fit.get("columns"):
            eraser.feature_names_in_ = np.array(columns, dtype=object)
        eraser._describe()
        return eraser

    def _vectors(self, X: Any, reset: bool) -> Vectors:
        vectors = Vectors(X)
        named = (
            X if hasattr(X, "columns") and hasattr(X, "iloc") else np.empty((1, vectors.shape[1]))
        )
        try:
            validate_data(self, named, reset=reset, skip_check_array=True)
        except ValueError as error:
            raise InputError(
                f"{error} Use vectors like those that the eraser was fitted on."
            ) from None
        return vectors

    def _method(self) -> Method:
        defaults = inspect.signature(FaRMEraser).parameters
        changed = {
            name: value
            for name in _SETTINGS
            if (value := getattr(self, name)) is not None and value != defaults[name].default
        }
        return build(self.method, changed | (self.method_options or {}))


def eraser_card(
    head: FaRMDebiasingHead, report: AuditReport | None = None, kind: str = "head"
) -> str:
    config = head.config
    settings = config.fit.get("settings", {})
    unused = set(_SETTINGS) - set(own_settings(config.head_type))
    return model_card(
        kind,
        attributes=config.fit.get("attributes", []),
        settings={key: value for key, value in settings.items() if key not in unused}
        | {
            "width": config.hidden_size,
            "pooling": config.pooling,
            "fitting rows": config.fit.get("rows"),
        },
        base_model=config.encoder,
        report=report,
    )


def _attribute_from(y: Any) -> Any:
    if y is None:
        raise InputError(
            "The eraser requires y to be passed, but the target y is None, and so is "
            "sensitive_features. Call fit(X, sensitive_features=gender)."
        )
    return y


def _warn_if_few(attributes: list[Attribute], width: int) -> None:
    # A group's mean is off by width / rows in squared distance, and a probe finds that difference.
    needed = max(50, 2 * width)
    for attribute in attributes:
        smallest = int(attribute.counts[attribute.counts > 0].min())
        if smallest < needed:
            group = attribute.groups[list(attribute.counts).index(smallest)]
            warn(
                f"Too few rows to erase {attribute.name!r} well: the group {group!r} has "
                f"{smallest:,}, and width {width} calls for {needed:,} in each. Expect leakage "
                "on new rows, and audit on held-out ones."
            )


def _allocate(vectors: Vectors, on_disk: bool) -> np.ndarray:
    size = len(vectors) * vectors.shape[1] * np.dtype(vectors.dtype).itemsize
    if not on_disk or size <= _MOST_BYTES_IN_MEMORY:
        return np.empty(vectors.shape, vectors.dtype)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, vectors.dtype, "w+", shape=vectors.shape)
