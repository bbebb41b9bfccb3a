"""Speed and memory, each as a ratio of two things measured in the same run."""

import multiprocessing
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from torch.nn.functional import layer_norm, one_hot
from transformers import (
    AutoModelForSequenceClassification,
    PrinterCallback,
    Trainer,
    TrainerCallback,
)

from farm_hf import FaRMEraser, FaRMTrainer, FaRMTrainingArguments, unconstrained_objective

from . import data, plain
from .measures import codes
from .recipes import Run

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def clock() -> float:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def seconds(job: Callable[[], Any], budget: float = 0) -> float:
    """The median of as many runs as fit into `budget` seconds, and of one at least."""
    times: list[float] = []
    while not times or sum(times) < budget:
        start = clock()
        job()
        times.append(clock() - start)
    return statistics.median(times)


def bare_algebra(z: torch.Tensor, k: int) -> None:
    """Only the products, factorisations and inverses that the loss and its gradient need."""
    n, d = z.shape
    parts = z.chunk(k)
    if n < d:
        whole = z @ z.T
        grams = [whole, *(whole[: len(part), : len(part)] for part in parts)]
    else:
        grams = [part @ part.T if len(part) < d else part.T @ part for part in parts]
        grams = [z.T @ z if len(parts[0]) < d else grams[0], *grams]
    for gram in grams:
        torch.cholesky_inverse(torch.linalg.cholesky(gram + torch.eye(len(gram), device=z.device)))
    _ = grams[0] @ z if n < d else z @ grams[0]
    if len(parts[0]) < d <= n:
        _ = [gram @ part for gram, part in zip(grams[1:], parts, strict=True)]


def speed_rates(run: Run) -> None:
    def measure(n: int, d: int, k: int) -> dict:
        z = layer_norm(torch.randn(n, d, device=DEVICE), (d,)).requires_grad_()
        groups = torch.randperm(n) % k
        ours = seconds(
            lambda: unconstrained_objective(z, groups, check_finite=DEVICE == "cpu").backward(), 2
        )
        theirs = seconds(
            lambda: (plain.rate(z) + plain.group_rate(z, one_hot(groups))).backward(), 2
        )
        bare = seconds(partial(bare_algebra, z.detach(), k), 2)
        return {
            "ours_ms": 1e3 * ours,
            "plain_ms": 1e3 * theirs,
            "faster": theirs / ours,
            "over_bare": ours / bare,
        }

    for shape in ((32, 768, 2), (256, 768, 2), (1024, 300, 3), (4096, 768, 28)):
        run.store.once(
            "speed_rates",
            {"shape": ", ".join(map(str, shape)), "device": DEVICE},
            partial(measure, *shape),
        )


def speed_fit(run: Run) -> None:
    def measure() -> dict:
        split = data.gender_task(*data.glove(), 0)
        x, groups = split.x[split.fit], codes(split.groups.gender)[split.fit]
        times = {
            m: seconds(partial(FaRMEraser(m, random_state=0).fit, x, groups), 12)
            for m in ("paper", "weave")
        }
        theirs = seconds(
            partial(plain.fit_eraser, torch.tensor(x, device=DEVICE), torch.tensor(groups))
        )
        return (
            {"plain_s": theirs}
            | {f"{m}_s": t for m, t in times.items()}
            | {f"{m}_faster": theirs / t for m, t in times.items()}
        )

    run.store.once("speed_fit", {"device": DEVICE}, measure)


def peak_memory(job: Callable[[], Any]) -> tuple[float, float, Any]:
    """Megabytes before `job` and at its peak, not counting pages mapped from files."""

    def used() -> float:
        info = psutil.Process().memory_info()
        return (info.rss - getattr(info, "shared", 0)) / 1e6

    readings, done = [used()], threading.Event()

    def watch() -> None:
        while not done.wait(0.005):
            readings.append(used())

    threading.Thread(target=watch, daemon=True).start()
    result = job()
    done.set()
    return readings[0], max(readings), result


def in_new_process(job: Callable[[], Any]) -> tuple[float, float, Any]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(peak_memory, job).result()


def _fit_and_transform(folder: str, rows: int, source: str) -> float:
    x: Any = np.load(Path(folder, "x.npy"), mmap_mode="r")[:rows]
    if source == "datasets table":
        from datasets import Dataset

        x = Dataset.from_file(str(Path(folder, "x.arrow")))["vector"]
    eraser, groups = FaRMEraser(random_state=0), np.arange(rows) % 2
    return seconds(lambda: eraser.fit_transform(x, sensitive_features=groups))


def speed_scale(run: Run, rows: int = 1_000_000) -> None:
    import pyarrow as pa

    def measure() -> dict:
        with tempfile.TemporaryDirectory() as folder:
            x = np.lib.format.open_memmap(Path(folder, "x.npy"), "w+", "f", (rows, 768))
            schema, rng = (
                pa.schema({"vector": pa.list_(pa.float32(), 768)}),
                np.random.default_rng(0),
            )
            with pa.ipc.new_stream(str(Path(folder, "x.arrow")), schema) as stream:
                for block in np.split(x, rows // 1000):
                    block[:] = (
                        rng.standard_normal(block.shape, "f") / np.arange(1, 769, dtype="f") ** 0.5
                    )
                    block[::2, 5] += 1
                    stream.write_batch(
                        pa.record_batch(
                            [pa.FixedSizeListArray.from_arrays(block.ravel(), 768)], schema
                        )
                    )
            cases = {
                "tenth": (rows // 10, "map"),
                "map": (rows, "map"),
                "table": (rows, "datasets table"),
            }
            found = {
                name: in_new_process(partial(_fit_and_transform, folder, *case))
                for name, case in cases.items()
            }
        figures = {
            f"{name}_{unit}": value[i]
            for name, value in found.items()
            for i, unit in ((1, "mb"), (2, "s"))
        }
        return figures | {"tenfold": figures["map_s"] / figures["tenth_s"]}

    run.store.once("speed_scale", {"device": DEVICE}, measure)


def step_times(
    farm: bool, batch: int, accumulation: int, steps: int, tokens: int = 32
) -> list[float]:
    """Seconds for each optimiser step of all of MiniLM."""
    times: list[float] = []

    class Timer(TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            times.append(clock())

        on_train_begin = on_step_end

    ids = np.random.default_rng(0).integers(1000, 20_000, (batch * accumulation * steps, tokens))
    rows = [
        {"input_ids": row, "labels": i % 2, "group": i // 2 % 2}
        for i, row in enumerate(ids.tolist())
    ]
    with tempfile.TemporaryDirectory() as folder:
        sizes = {
            "per_device_train_batch_size": batch,
            "gradient_accumulation_steps": accumulation,
            "max_steps": steps,
        }
        args = FaRMTrainingArguments(
            folder,
            protected_columns=["group"],
            save_strategy="no",
            disable_tqdm=True,
            dataloader_pin_memory=False,
            **sizes,
        )
        model = AutoModelForSequenceClassification.from_pretrained(data.MINILM)
        trainer = (FaRMTrainer if farm else Trainer)(
            model, args, train_dataset=rows, callbacks=[Timer()]
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    return np.diff(times).tolist()


def step_ratio(batch: int, accumulation: int, steps: int) -> float:
    times: dict[bool, list[float]] = {False: [], True: []}
    for farm in (False, True, True, False):
        times[farm] += step_times(farm, batch, accumulation, steps)[1:]
    return statistics.median(times[True]) / statistics.median(times[False])


def speed_step(run: Run) -> None:
    run.store.once("speed_step", {"device": DEVICE}, lambda: {"step": step_ratio(32, 1, 7)})


def speed_trainer(run: Run) -> None:
    def memory(farm: bool, accumulation: int) -> float:
        job = partial(step_times, farm, 16, accumulation, 2, 64)
        if DEVICE == "cuda":
            torch.cuda.reset_peak_memory_stats()
            job()
            return torch.cuda.max_memory_allocated() / 1e6
        before, peak, _ = in_new_process(job)
        return peak - before

    def measure() -> dict:
        plain_mb, ours_mb = memory(False, 1), memory(True, 16)
        return {
            "cached_step": step_ratio(16, 16, 2),
            "plain_mb": plain_mb,
            "ours_mb": ours_mb,
            "memory": ours_mb / plain_mb,
        }

    run.store.once("speed_trainer", {"device": DEVICE}, measure)


SYNTHETIC = {
    job.__name__: job for job in (speed_rates, speed_fit, speed_scale, speed_step, speed_trainer)
}
