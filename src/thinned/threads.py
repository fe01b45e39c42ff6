"""How many threads the caller allows."""

import os
import sys
from functools import cache

_LIMITS = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")  # joblib sets these in its workers


@cache
def _quota() -> int:
    import joblib

    return joblib.cpu_count()  # knows containers' quotas


def thread_count(n_jobs: int | None) -> int:
    """`n_jobs` as in scikit-learn, except that None takes every core that the process is meant to use."""
    cores = min(_quota(), len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else _quota()
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, cores)
    limits = [cores, *(int(value) for name in _LIMITS if (value := os.environ.get(name, "")).isdigit())]
    if torch_threads := getattr(sys.modules.get("torch"), "get_num_threads", None):
        limits.append(torch_threads())
    return max(1, min(limits) + 1 + (n_jobs or -1))
