"""Runs independent measurements side by side."""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController


def together(jobs: Sequence[Callable[[], Any]], threaded_algebra: bool = True) -> list[Any]:
    """Run the jobs in threads, and return their results in order.

    A probe's matrices are too small to keep several cores busy, so the cores are shared out among
    the jobs. Limits and warning filters belong to the process, so no job may call this again.
    """
    pools = ThreadpoolController()
    cores = max((pool["num_threads"] for pool in pools.info()), default=1)
    each = max(1, cores // len(jobs))

    def run(job: Callable[[], Any]) -> Any:
        with pools.select(user_api="openmp").limit(limits=each):  # OpenMP's limit is a thread's own
            return job()

    # A solver that alternates between numpy's and SciPy's pools of threads is slower on several.
    blas = each if threaded_algebra else 1
    with pools.select(user_api="blas").limit(limits=blas), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", message=".*number of unique classes.*")
        with ThreadPoolExecutor(cores) as pool:
            return list(pool.map(run, jobs))
