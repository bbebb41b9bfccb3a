"""What `apply` and `transform` cost beside the least that they must do.

Both sides run on one thread, in turns, and are timed by the process's own clock.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from threadpoolctl import threadpool_limits

from farm_hf import FaRMEraser
from farm_hf.cli.apply import ApplyOptions
from farm_hf.cli.run.apply import write
from farm_hf.cli.run.apply_steps import load_step
from farm_hf.io.reading import Source

from .recipes import Run

COLUMNS = {
    "bare_cpu": ("bare, s", ".2f"),
    "ours_cpu": ("ours, s", ".2f"),
    "over_bare_cpu": ("ours / bare", ".2f"),
    "over_stock_cpu": ("ours / whole table", ".2f"),
}
_VALUES = 20_000_000


@contextmanager
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads(), pa.cpu_count()
    torch.set_num_threads(1)
    pa.set_cpu_count(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads[0])
        pa.set_cpu_count(threads[1])


def in_turns(jobs: dict[str, Callable[[], Any]], turns: int) -> dict[str, float]:
    """Medians, after a turn that warms up. A ratio is the median of each turn's own."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    with one_thread():
        for _ in range(turns + 1):
            for name, job in jobs.items():
                start = time.process_time()
                job()
                times[name].append(time.process_time() - start)
    kept = {name: np.array(each[1:]) for name, each in times.items()}
    return {f"{name}_cpu": float(np.median(each)) for name, each in kept.items()} | {
        f"over_{name}_cpu": float(np.median(kept["ours"] / kept[name]))
        for name in jobs
        if name != "ours"
    }


def fitted(method: str, width: int) -> tuple[FaRMEraser, np.ndarray]:
    """An eraser and rows for it. After one epoch it already has its final shape."""
    x = np.random.default_rng(0).standard_normal((_VALUES // width, width), "f")
    x[::2, 0] += 2
    settings = {} if method == "linear" else {"epochs": 1}
    eraser = FaRMEraser(method, device="cpu", random_state=0, progress=False, **settings)
    return eraser.fit(x[:4_000], np.arange(4_000) % 2), x


@torch.no_grad()
def products(eraser: FaRMEraser, x: np.ndarray, empty: Callable = torch.empty) -> np.ndarray:
    """Only the matrix products, with no bias, activation, norm or check."""
    weights = [m.weight for m in eraser.head_.layers.modules() if isinstance(m, torch.nn.Linear)]
    out = torch.as_tensor(empty(x.shape))
    for block, result in zip(torch.from_numpy(x).split(2048), out.split(2048), strict=True):
        for weight in weights[:-1]:
            block = block @ weight.T
        torch.matmul(block, weights[-1].T, out=result)
    return out.numpy()


def speed_transform(run: Run) -> None:
    def measure(method: str, width: int) -> dict:
        eraser, x = fitted(method, width)
        # numpy asks for huge pages, which would favour a large result of ours over torch's.
        bare = partial(products, eraser, x, partial(np.empty, dtype="f"))
        jobs = {"bare": bare, "ours": partial(eraser.transform, x)}
        return in_turns(jobs, 5)

    for method, width in (("linear", 100), ("linear", 768), ("weave", 384), ("weave", 768)):
        key = {"method": method, "width": width}
        run.store.once("speed_transform", dict(reversed(key.items())), partial(measure, **key))


def multiplied(eraser: FaRMEraser, table: pa.Table) -> pa.Table:
    x = table["vector"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    erased = pa.FixedSizeListArray.from_arrays(products(eraser, x).ravel(), x.shape[1])
    return table.set_column(2, "vector", erased.cast(table["vector"].type))


def bare_apply(eraser: FaRMEraser, source: Path, target: Path) -> None:
    file = pq.ParquetFile(source)
    with pq.ParquetWriter(target, file.schema_arrow, use_dictionary=["id", "text"]) as writer:
        for batch in file.iter_batches(2048):
            writer.write_table(multiplied(eraser, pa.table(batch)))


def speed_apply(run: Run) -> None:
    def measure(method: str, width: int) -> dict:
        eraser, x = fitted(method, width)
        vectors = pa.FixedSizeListArray.from_arrays(x.ravel(), width).cast(pa.list_(pa.float32()))
        texts = [f"The text of row {i}." for i in range(len(x))]
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, "in.parquet"), Path(folder, "out.parquet")
            table = pa.table({"id": np.arange(len(x)), "text": texts, "vector": vectors})
            pq.write_table(table, source)
            eraser.save_pretrained(Path(folder, "eraser"))
            step = load_step(
                ApplyOptions(str(source), f"{folder}/eraser", target, vector="vector", device="cpu")
            )
            jobs = {
                "bare": partial(bare_apply, eraser, source, target),
                "stock": lambda: pq.write_table(multiplied(eraser, pq.read_table(source)), target),
                "ours": partial(write, step, Source(str(source)), target),
            }
            return in_turns(jobs, 5)

    for method, width in (("linear", 100), ("linear", 768), ("weave", 384)):
        key = {"method": method, "width": width}
        run.store.once("speed_apply", dict(reversed(key.items())), partial(measure, **key))


SYNTHETIC = {job.__name__: job for job in (speed_transform, speed_apply)}
