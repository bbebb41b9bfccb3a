"""Runs independent measurements side by side."""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_info, threadpool_limits


def together(jobs: Sequence[Callable[[], Any]]) -> list[Any]:
    """Each job's result, in order.

    A probe's matrices are too small to keep several cores busy, so the cores are shared out among
    the jobs. Limits and warning filters belong to the process, so no job may call this again.
    """
    cores = max((pool["num_threads"] for pool in threadpool_info()), default=1)
    with threadpool_limits(max(1, cores // len(jobs)), "blas"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", message=".*number of unique classes.*")
        with ThreadPoolExecutor(cores) as pool:
            return list(pool.map(lambda job: job(), jobs))
