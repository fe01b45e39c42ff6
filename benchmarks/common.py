"""What the benchmarks share: arguments, interleaved timing, peak memory and tables."""

import argparse
import ctypes
import gc
import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import psutil


def arguments(description: str | None, with_data: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    if with_data:
        parser.add_argument("--data", type=Path, required=True, help="the folder described in docs/benchmarks.md")
    if any(name in os.environ for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")):
        parser.error("unset OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE, which slow the peers down")
    return parser


def machine() -> str:
    from llvmlite.binding import get_host_cpu_name

    from thinned._support.threads import thread_count

    target = os.environ.get("NUMBA_CPU_NAME") or get_host_cpu_name()
    return f"{platform.machine()} ({target}), {thread_count(None)} threads"


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def race(contestants: Mapping[str, Callable[[], object]], rounds: int = 3, at_least: float = 0.2) -> dict[str, float]:
    """Median seconds per call. After a call to warm up, they take turns, so that a noisy spell hits them all."""
    repeats = {name: int(at_least / min(seconds(work), seconds(work))) + 1 for name, work in contestants.items()}
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, work in contestants.items():
            time.sleep(0.05)  # the last one's threads may still be spinning
            times[name].append(sum(seconds(work) for _ in range(repeats[name])) / repeats[name])
    return {name: statistics.median(values) for name, values in times.items()}


def peak_growth(work: Callable[[], object]) -> int:
    """Bytes by which the resident memory rises during some work. For Linux with glibc."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the work would reuse freed pages unseen
    Path("/proc/self/clear_refs").write_text("5")
    before = psutil.Process().memory_info().rss
    work()
    return max(1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) - before, 0)


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))


def print_header(*names: str) -> None:
    print()
    print_row(names)
    print_row(["---"] * len(names))


def print_row(cells: Sequence[object]) -> None:
    print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def mnist(folder: Path, part: str = "train") -> tuple[np.ndarray, np.ndarray]:
    from thinned.data import read_dataset

    X, y, _ = read_dataset(folder / "mnist", None, part=part)
    return X / np.float32(255), y
