"""What a command is asked to do, as plain values. Imports nothing heavy."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class DataOptions:
    """The files, the roles of their columns, and how their rows are counted."""

    data: str
    protected: list[str] | None = None
    text: str | list[str] | None = None
    vector: str | None = None
    label: str | None = None
    prediction: str | None = None
    baseline_prediction: str | None = None
    threshold: float | None = None
    positive: list[str] | None = None
    continuous: list[str] | None = None
    unknown: list[str] | None = None
    group_separator: str | None = None
    share_threshold: float | None = None
    weight: str | None = None
    min_group: int = 0
    regression: bool = False
    packed_bits: bool = False
    test: str | None = None
    split: str | None = None
    split_by: str | None = None
    join: str | None = None
    seed: int = 0
    encoding: str | None = None
    allow_missing: list[str] | None = None


@dataclass(frozen=True)
class SearchOptions:
    id: str | None = None
    queries: str | None = None
    qrels: str | None = None
    swap: str | None = None
    similarity: Literal["cosine", "dot", "euclidean", "manhattan"] | None = None


@dataclass(frozen=True)
class EncoderOptions:
    query_prompt: str | None = None
    document_prompt: str | None = None
    trust_remote_code: bool = False
    half_precision: bool = True
    device: str | None = None


@dataclass(frozen=True)
class PromptOptions:
    prompt: Path | None = None
    answers: str | None = None


@dataclass(frozen=True)
class Limits:
    max_leakage: float | None = None
    max_gap: float | None = None
    max_fpr_gap: float | None = None
    min_impact_ratio: float | None = None
    max_loss: float | None = None
    max_flips: float | None = None
    max_excess_flips: float | None = None

    @property
    def given(self) -> dict[str, float]:
        return {name: limit for name, limit in asdict(self).items() if limit is not None}


@dataclass(frozen=True)
class Destination:
    output: Path
    overwrite: bool = False


@dataclass(frozen=True)
class EraserOptions:
    """How to erase. What is None follows from the job."""

    keep: str | None = None
    method: str | None = None
    strength: float | Literal["auto"] | None = None
    epochs: int | None = None
    codes: int | None = None


@dataclass(frozen=True)
class TermOptions:
    terms: list[str] | None = None
    templates: Path | None = None
    kind: Literal["classifier", "encoder", "reranker"] | None = None
    sentences: int = 100
    quote_texts: bool = False
