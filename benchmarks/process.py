"""How a process behaves: start-up, memory, Ctrl-C, kills, checkpoints, leaks and busy neighbours. For Linux."""

import gc
import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from common import arguments, machine, mnist, peak_growth, print_header, print_row, race, seconds
from pyarrow import csv

from thinned import DropoutClassifier, load
from thinned._support.files import read_container
from thinned.training import checkpoint

Findings = Iterator[tuple[str, str]]
PAPER: dict[str, Any] = {"dropout": 0.5, "input_dropout": 0.2, "max_norm": 2, "solver": "sgd", "batch_size": 128}
SMALL_FIT = "import numpy as np, thinned; thinned.DropoutClassifier().fit(np.random.rand(99, 5), np.arange(99) % 3)"
FORK = get_context("fork")


def python(*command: str, **environment: str) -> str:
    return subprocess.run(
        [sys.executable, *command], env=os.environ | environment, check=True, capture_output=True, text=True
    ).stderr


def start_up(folder: Path, scratch: Path) -> Findings:
    yield "`thinned --help`", f"{race({'help': partial(python, '-m', 'thinned', '--help')})['help']:.2f} s"
    fit = partial(python, "-c", SMALL_FIT, NUMBA_CACHE_DIR=str(scratch))
    cold, warm = seconds(fit), seconds(fit)
    yield (
        "a process that fits: the first, a later one",
        f"{cold:.1f} s, {warm:.1f} s; compiles again: {'compiling' in fit()}",
    )
    data, model = str(folder / "tabular" / "credit-g.csv"), str(scratch / "model")
    python("-m", "thinned", "fit", data, "--target", "class", "-o", model)
    predict = partial(python, "-m", "thinned", "predict", model, data, NUMBA_CACHE_DIR=str(scratch / "other"))
    yield "`thinned predict`: the first, a later one", f"{seconds(predict):.1f} s, {seconds(predict):.1f} s"


def cold_crowd(folder: Path, scratch: Path) -> Findings:
    environment = os.environ | {"NUMBA_CACHE_DIR": str(scratch)}
    crowd = [
        subprocess.Popen([sys.executable, "-c", SMALL_FIT], env=environment, stderr=subprocess.DEVNULL)
        for _ in range(8)
    ]
    yield "eight cold processes at once", f"{[process.wait() for process in crowd].count(0)} of 8 fit"


def memory(folder: Path, scratch: Path) -> Findings:
    X, y = mnist(folder)
    model = DropoutClassifier((1024,) * 3, **PAPER, max_iter=2)
    growth = peak_growth(partial(model.fit, X, y))
    weights = sum(array.nbytes for array in model.coefs_)
    sizes = f"the data is {X.nbytes / 1e6:.0f} MB, the weights {weights / 1e6:.1f}"
    yield "growth in a fit of 3×1024 on MNIST", f"{growth / 1e6:.0f} MB; {sizes}"

    def capped() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9,) * 2)
        try:
            DropoutClassifier((12_000, 12_000)).fit(X[:100], y[:100])
        except MemoryError as error:
            os._exit(0 if "hidden_layer_sizes" in str(error) else 1)
        os._exit(1)

    child = FORK.Process(target=capped)
    elapsed = seconds(lambda: (child.start(), child.join()))
    yield "a 2.5 GB net under a cap of 1 GB", f"refused by name: {child.exitcode == 0}, in {elapsed:.2f} s"


def million_rows(folder: Path, scratch: Path) -> Findings:
    random, times = np.random.default_rng(0), []
    levels = [f"level {i}" for i in range(20)]
    columns = {f"n{j}": random.normal(size=10**6) for j in range(35)}
    table = pd.DataFrame(
        columns | {f"c{j}": pd.Categorical.from_codes(random.integers(20, size=10**6), levels) for j in range(15)}
    )
    y = table.n0 * table.n1 + (table.c0 == "level 1") > 0
    del columns
    for n_rows in (10**5, 10**6):
        fit = partial(DropoutClassifier((256, 256), max_iter=1).fit, table[:n_rows], y[:n_rows])
        before = psutil.Process().memory_info().rss
        peak = before + peak_growth(lambda: times.append(seconds(fit)))  # noqa: B023
    yield (
        "a million rows by 50 mixed columns",
        f"{peak / 1e9:.2f} GB in all; {times[1] / times[0]:.1f}× the time of 100,000",
    )


def _write_table(path: Path, n_rows: int) -> None:
    """30 columns of numbers and 10 of categories. One row in 500 is a copy."""
    for start in range(0, n_rows, 250_000):
        random, size = np.random.default_rng(start), 250_000
        table = pd.DataFrame(random.normal(size=(size, 30)).round(3)).add_prefix("n")
        for j in range(10):
            table[f"c{j}"] = random.choice([f"kind {chr(97 + i % 26)}{i // 26}x" for i in range(3 + 3 * j * j)], size)
        table["y"] = np.where(table.n0 * table.n1 + np.sin(2 * table.n2) + random.normal(0, 0.5, size) > 0, "yes", "no")
        rows = pa.Table.from_pandas(table.iloc[np.arange(size) % (size - size // 500)], preserve_index=False)
        with path.open("ab") as file:
            csv.write_csv(rows, file, csv.WriteOptions(include_header=not start))


def large_file(folder: Path, scratch: Path) -> Findings:
    """A process's own memory leaves out the pages of its temporary files, which the system may take back."""
    for n_rows in (10**6, 10**7):
        _write_table(path := scratch / f"{n_rows}.csv", n_rows)
        command = [
            sys.executable,
            "-m",
            "thinned",
            "fit",
            path,
            "--target",
            "y",
            "--epochs",
            "1",
            "-q",
            "-o",
            scratch / "m",
        ]
        began, peak, child = time.perf_counter(), 0, subprocess.Popen(command, stdout=subprocess.DEVNULL)
        while child.poll() is None:
            used = psutil.Process(child.pid).memory_info()
            peak = max(peak, used.rss - used.shared)
            time.sleep(0.02)
        result = f"{time.perf_counter() - began:.0f} s, in {peak / 1e9:.2f} GB of its own memory"
        yield (
            f"`thinned fit --epochs 1` on a CSV file of {n_rows:,} rows by 40 columns",
            "failed" if child.returncode else result,
        )


def steadiness(folder: Path, scratch: Path) -> Findings:
    X, y = (part[:20_000] for part in mnist(folder))
    model = DropoutClassifier((1024, 1024), **PAPER, max_iter=10**6, early_stopping=False)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts background jobs with it ignored
    threading.Timer(1.5, partial(signal.raise_signal, signal.SIGINT)).start()
    began = time.perf_counter()
    try:
        model.fit(X, y)
    except KeyboardInterrupt:
        yield "Ctrl-C is answered in", f"{time.perf_counter() - began - 1.5:.2f} s"

    fit = partial(model.set_params(max_iter=3).fit, X, y)
    alone = min(seconds(fit), seconds(fit))
    neighbours = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in os.sched_getaffinity(0)]
    try:
        yield "with a busy process on every core", f"{np.mean([seconds(fit) for _ in range(6)]) / alone:.1f}× slower"
    finally:
        for neighbour in neighbours:
            neighbour.kill()

    dying = DropoutClassifier(
        (256, 256), learning_rate_init=0.02, weight_decay=3.0, l2=1e-3, batch_size=32, preprocess=None
    )
    epochs = [seconds(partial(dying.partial_fit, X, y)) for _ in range(30)]
    yield (
        "last epochs over first, with dead units and strong decay",
        f"{np.median(epochs[-5:]) / np.median(epochs[:5]):.2f}",
    )


def checkpoint_cost(folder: Path, scratch: Path) -> Findings:
    (X, y), path = mnist(folder), scratch / "c"

    def fit(checkpoint: Path | None) -> None:
        path.unlink(missing_ok=True)
        DropoutClassifier((1024, 1024), **PAPER, max_iter=10, random_state=0, checkpoint=checkpoint).fit(X, y)

    times = np.median([[seconds(partial(fit, each)) for each in (None, path)] for _ in range(3)], axis=0)
    yield "checkpoints, 2×1024 on MNIST", f"{times[1] / times[0] - 1:+.1%} of {times[0]:.0f} s"


def kills(folder: Path, scratch: Path) -> Findings:
    for engine, n_jobs in [("sparse", None), ("torch", 1)]:  # PyTorch's threads do not survive a fork
        (scratch / engine).mkdir()
        yield _kill_and_resume(folder, scratch / engine, engine=engine, n_jobs=n_jobs)


def _kill_and_resume(folder: Path, scratch: Path, **settings: Any) -> tuple[str, str]:
    """Children checkpoint after every epoch and save again and again, so that many kills land in a write."""
    (X, y), random = (part[:600] for part in mnist(folder)), np.random.default_rng(0)
    make = partial(DropoutClassifier, (64,), n_networks=3, max_iter=6, random_state=0, **settings)
    make().fit(X, y).save(scratch / "unbroken")
    checkpoint._SECONDS, n_kills, outcomes = 0, 0, []

    def work() -> None:
        model = make(checkpoint=scratch / "c").fit(X, y)
        for _ in range(10):
            model.save(scratch / "m")

    child = FORK.Process(target=work)
    duration = seconds(lambda: (child.start(), child.join()))
    (scratch / "c").unlink()
    while n_kills < 100 or (scratch / "c").exists():
        child = FORK.Process(target=work)
        child.start()
        child.join(random.uniform(0.05, 1.2) * duration)
        child.kill()
        child.join()
        if (scratch / "c").exists():
            read_container(scratch / "c", "checkpoint")
        if (scratch / "m").exists():
            load(scratch / "m")
        if child.exitcode == 0:
            outcomes.append((scratch / "m").read_bytes() == (scratch / "unbroken").read_bytes())
            (scratch / "c").unlink()
        elif child.exitcode != -signal.SIGKILL:
            raise RuntimeError("a resumed fit failed")
        n_kills += child.exitcode != 0
    return (
        f"{n_kills} kills in training and saving, {settings['engine']} engine",
        f"every file loads; {sum(outcomes)} of {len(outcomes)} runs end identical",
    )


def leaks(folder: Path, scratch: Path) -> Findings:
    (X, y), marks = (part[:100] for part in mnist(folder)), []
    for count in range(1100):
        DropoutClassifier((32,), n_networks=2, max_iter=1).fit(X, y).predict(X)
        if count in (99, 1099):
            gc.collect()
            marks.append((psutil.Process().memory_info().rss / 1e6, psutil.Process().num_threads()))
    megabytes, threads = np.subtract(marks[1], marks[0])
    yield "growth over 1,000 fits and predictions", f"{megabytes:+.1f} MB, {threads:+.0f} threads"


if __name__ == "__main__":
    checks = (memory, start_up, cold_crowd, million_rows, large_file, steadiness, checkpoint_cost, kills, leaks)
    parser = arguments(__doc__)
    parser.add_argument("checks", nargs="*", default=[check.__name__ for check in checks])
    options = parser.parse_args()
    exec(SMALL_FIT)  # loads the kernels
    print(machine())
    print_header("check", "result")
    for name in options.checks:
        with tempfile.TemporaryDirectory() as scratch:
            for finding in globals()[name](options.data, Path(scratch)):
                print_row(finding)
