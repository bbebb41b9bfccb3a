"""Recognises the rows that a saved model was fitted on, by a record that lies beside its folder."""

import base64
import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self
from unicodedata import normalize

import numpy as np

from ...auditing.record import file_hash
from ...data.omissions import Omission
from ...data.splits import Split
from ...data.tasks.data import Data
from ...errors import InputError, tell
from ...io.columns import column_key
from ...saving import MANIFEST
from .model_folders import local_folder, review_folder, weight_files

FITTED_ROWS = "fitted_rows.json"
_FORMAT_VERSION = 1
# A config with one of these keys is that of a model which farm-hf fitted.
_MARKS = {"farm_format_version", "farm_training", "farm_constraint", "farm_data"}


@dataclass(frozen=True)
class FittedRows:
    """The record of a model's fitting rows.

    Attributes:
        inputs: What was fingerprinted: "texts" or "vectors".
        fitted: The fingerprints of the fitting rows, and of those of the model below it.
        shared: Those of them that a held-out row has too. In a table of a few counts and
            categories, equal rows need not be the same person's.
        digest: Of all the rows in their order, by which the model knows its own file.
        rows: The fitting rows of that file, by position.
        is_complete: False if the model below it had no record.
    """

    inputs: str
    fitted: list[str]
    shared: list[str]
    digest: str
    rows: list[int]
    is_complete: bool = True

    @classmethod
    def of(cls, inputs: np.ndarray, split: Split, base: "Seen") -> Self:
        prints, rows = _fingerprints(inputs), np.union1d(split.learning, base.rows).astype(int)
        fitted = {*prints[rows], *(base.record.fitted if base.record else [])}
        shared = fitted & {*prints[split.test], *(base.record.shared if base.record else [])}
        whole = _digest(inputs), rows.tolist(), base.is_complete
        return cls(_kind(inputs), sorted(fitted), sorted(shared), *whole)

    def save(self, path: Path, model_hash: str) -> None:
        header = {"farm_format_version": _FORMAT_VERSION, "model_sha256": model_hash}
        path.write_text(json.dumps(header | asdict(self)))

    @classmethod
    def load(cls, model: str) -> Self | None:
        """The record beside the model's folder, if it was saved with these very weights.

        That of a model on the Hub is looked for in the current folder.
        """
        folder = Path(model) if Path(model).is_dir() else Path(Path(model).name)
        path = review_folder(folder.resolve(), has_model=True) / FITTED_ROWS
        if not path.is_file():
            return None
        try:
            saved = json.loads(path.read_bytes())
            if (version := saved.pop("farm_format_version")) > _FORMAT_VERSION:
                raise ValueError(f"it has farm_format_version {version}; upgrade farm-hf")
            is_own = saved.pop("model_sha256") == file_hash(weight_files(model))
            return cls(**saved) if is_own else None
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} cannot be read: {error}. Copy it again.") from None


@dataclass(frozen=True)
class Seen:
    """The `rows` of a file that a model was fitted on, and how a report accounts for them.

    `is_complete` is False if the model may have been fitted on rows that are not in `record`.
    """

    rows: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=int))
    omissions: Sequence[Omission] = ()
    record: FittedRows | None = None
    is_complete: bool = True


def seen_rows(data: Data, model: str, trusts_user: bool) -> Seen:
    """Recognise the model's fitting rows, and their copies, in any order and among any others.

    With `trusts_user`, rows that may equal a fitting row by chance are taken to be new.
    """
    assert data.inputs is not None
    record = FittedRows.load(model)
    if record is None:
        return _seen_without_record(data.inputs, model)
    if record.inputs != _kind(data.inputs):
        return _unknown(f"which knows {record.inputs} and not {_kind(data.inputs)}")
    doubts = [] if record.is_complete else _unknown("which its base model lacked").omissions
    if record.digest == _digest(data.inputs):
        return _found(np.array(record.rows, dtype=int), record, doubts)
    prints = _fingerprints(data.inputs)
    is_shared = np.isin(prints, record.shared)
    is_fitted = np.isin(prints, record.fitted) & ~is_shared & (not (trusts_user and record.shared))
    doubtful = int(is_shared.sum())
    unsure = Omission("record", "rows that equal a fitting row, perhaps by chance", doubtful)
    rows = np.flatnonzero(np.isin(data.clusters, data.clusters[is_fitted]))
    return _found(rows, record, [*doubts, unsure])


def _seen_without_record(inputs: np.ndarray, model: str) -> Seen:
    """Early releases kept a digest of their file in the config, and a bit for each row."""
    folder = local_folder(model)
    config = _config(folder)
    own = config.get("farm_data", {})
    if own.get("sha256") == _digest(inputs):
        bits = np.frombuffer(base64.b64decode(own["fitted_on"]), np.uint8)
        rows = np.flatnonzero(np.unpackbits(bits, count=len(inputs)))
        return _found(rows, None, [])
    if config.keys() & _MARKS or (folder and (folder / MANIFEST).exists()):
        return _unknown(f"which is not in {Path(model).resolve().name}-review")
    return Seen()


def _found(rows: np.ndarray, record: FittedRows | None, doubts: Sequence[Omission]) -> Seen:
    if len(rows):
        tell(f"The model was fitted on {len(rows):,} of these rows, and they are left out.")
    fitted = Omission("fitted", "rows that the model was fitted on", len(rows))
    return Seen(rows, [fitted, *doubts], record, record is None or record.is_complete)


def _unknown(reason: str) -> Seen:
    what = f"the check that these rows are new to the model, for want of its record, {reason}"
    return Seen(omissions=[Omission("record", what)], is_complete=False)


def _config(folder: Path | None) -> dict[str, Any]:
    path = folder and folder / "config.json"
    return json.loads(path.read_bytes()) if path and path.is_file() else {}


def _kind(inputs: np.ndarray) -> str:
    return "texts" if inputs.ndim == 1 else "vectors"


def _fingerprints(inputs: np.ndarray) -> np.ndarray:
    """A short hash of each text apart from case and spacing, or of each vector in float32."""
    if _kind(inputs) == "texts":
        contents = (column_key(normalize("NFKC", text)).encode() for text in inputs)
    else:
        contents = ((row + 0).tobytes() for row in _float32(inputs))  # -0.0 + 0 is 0.0
    return np.array([hashlib.blake2b(each, digest_size=8).hexdigest() for each in contents])


def _digest(inputs: np.ndarray) -> str:
    whole = "\0".join(inputs).encode() if _kind(inputs) == "texts" else _float32(inputs).data
    return hashlib.sha256(whole).hexdigest()


def _float32(vectors: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(vectors, np.float32)
