"""Vectors from numpy, torch, pandas or `datasets`, read a block at a time and validated."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import InputError, quoted

MAX_WIDTH = 8192
_BLOCK_VALUES = 2**22


class Vectors:
    """An (n, d) table that is never copied whole, so it may be larger than memory."""

    def __init__(self, source: Any, name: str = "X") -> None:
        self.name = name
        self._column: str | None = None
        if hasattr(source, "column_name") and hasattr(source, "source"):
            source = source.source.select_columns([source.column_name])
        if hasattr(source, "with_format"):
            if len(source.column_names) != 1:
                raise InputError(
                    f"{name} has the columns {quoted(source.column_names)}. "
                    "Pass the one that holds the vectors: dataset['embedding']."
                )
            self._column = source.column_names[0]
            self._source = source.with_format("arrow")
            self.shape = len(source), len(self._source[:1][self._column][0].as_py() or ())
        else:
            self._source = _as_array(source, name)
            self.shape = self._source.shape
        if self.shape[1] > MAX_WIDTH:
            raise InputError(
                f"{name} is {self.shape[1]:,} values wide; the limit is {MAX_WIDTH:,}. "
                "Reduce it first, by PCA for instance."
            )

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def is_table(self) -> bool:
        return self._column is not None

    @property
    def dtype(self) -> type:
        """The type to compute in: float64 if the source has it, and otherwise float32."""
        return np.float64 if getattr(self._source, "dtype", None) == np.float64 else np.float32

    def take(self, rows: np.ndarray | slice, dtype: type = np.float32) -> np.ndarray:
        """Copy the given rows, and check that they are finite."""
        block: np.ndarray
        if self._column is None:
            block = np.array(self._source[rows], dtype=dtype, order="C")
        else:
            lists = self._source[rows][self._column].combine_chunks()
            block = _from_lists(lists, self.shape[1], self.name).astype(dtype)
        if not np.isfinite(block).all():
            row = np.arange(len(self))[rows][~np.isfinite(block).all(1)][0]
            raise InputError(
                f"Row {row} of {self.name} holds a NaN or an infinity. Remove or repair that row."
            )
        return block

    def view(self, rows: slice) -> np.ndarray:
        """Return the rows in `dtype`, unchecked, and without a copy if possible."""
        if self._column is not None:
            return self.take(rows)
        return np.require(self._source[rows], self.dtype, ["C", "W", "A"])

    def blocks(self, dtype: type = np.float32) -> Iterator[tuple[slice, np.ndarray]]:
        step = max(1, _BLOCK_VALUES // self.shape[1])
        for start in range(0, len(self), step):
            rows = slice(start, min(start + step, len(self)))
            yield rows, self.take(rows, dtype)


def read_whole(source: Any, name: str = "X") -> np.ndarray:
    """Read and check all vectors, in their own precision."""
    vectors = Vectors(source, name)
    return vectors.take(slice(None), vectors.dtype)


def changed(x: np.ndarray, twins: np.ndarray) -> np.ndarray:
    """Which rows differ from their twins by more than an encoder's rounding."""
    return np.linalg.norm(x - twins, axis=1) > 1e-4 * np.linalg.norm(x, axis=1)


def moderate(x: np.ndarray) -> np.ndarray:
    """Scale `x` by a power of two if its squares would leave float32's range."""
    exponent = int(np.frexp(max(x.max(), -x.min()))[1])
    return np.ldexp(x, -exponent) if abs(exponent) > 16 else x


def may_be_packed(x: np.ndarray) -> bool:
    """Whether the values look like bytes of packed bits: whole, and spread over a byte's range."""
    sample = x[:1_000]
    low, high = sample.min(), sample.max()
    is_byte = (low >= 0 and high <= 255) or (low >= -128 and high <= 127)
    return bool(is_byte and high - low > 200 and (sample % 1 == 0).all())


def unpack_bits(x: np.ndarray) -> np.ndarray:
    """Unpack bytes, signed or not, into eight coordinates of 0 and 1 each."""
    if not ((x % 1 == 0).all() and -128 <= x.min() <= x.max() <= 255):
        raise InputError(
            f"Packed bits are whole numbers from 0 to 255 or from -128 to 127, but the vectors "
            f"run from {x.min():g} to {x.max():g}. Leave out --packed-bits (packed_bits=)."
        )
    return np.unpackbits((x.astype(np.int16) % 256).astype(np.uint8), axis=1).astype(np.float32)


def _from_lists(lists: pa.Array, width: int, name: str) -> np.ndarray:
    lengths = lists.value_lengths().fill_null(0).to_numpy()
    if (lengths != width).any():
        raise InputError(
            f"{name} has vectors of {width} and of {lengths[lengths != width][0]} values. "
            "Give every row the same width."
        )
    return lists.flatten().to_numpy(zero_copy_only=False).reshape(-1, width)


def _as_array(source: Any, name: str) -> np.ndarray:
    if hasattr(source, "detach"):
        source = source.detach().cpu()
        source = (source.float() if source.element_size() < 4 else source).numpy()
    if getattr(source, "ndim", 0) == 1 and hasattr(source, "iloc") and source.dtype == object:
        source = list(source)
    plain = isinstance(source, np.ndarray) and source.ndim == 2 and source.size
    if plain and source.dtype.kind in "fiub":
        return np.asarray(source)
    from sklearn.utils import check_array

    try:
        return check_array(source, dtype=[np.float64, np.float32], ensure_all_finite=False)
    except ValueError as error:
        # scikit-learn's message may print the whole array.
        lines = str(error).splitlines()
        reason = lines[0] if len(lines) == 1 else f"{lines[0]} {lines[-1]}"
        raise InputError(f"{name} must be numbers of shape (rows, width). {reason}") from None
