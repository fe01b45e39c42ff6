"""Read and encode a large CSV of mixed columns, against pandas with a ColumnTransformer.

Usage: python benchmarks/reading.py [--rows N] [--file CSV]
Each contender runs in its own process, so that the peak memory is its own.
"""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from thinned.data import fit_encoder, read_dataset


def write_table(path: Path, n_rows: int) -> None:
    """25 real, 10 whole and 15 categorical columns, every fifth with gaps, and a label."""
    rng = np.random.default_rng(0)
    values = [rng.lognormal(j % 4, 1, n_rows).round(4) for j in range(25)]
    values += [rng.integers(10 ** (1 + j % 4), size=n_rows) for j in range(10)]
    values += [
        np.array([f"level {k}" for k in range(n)], object)[rng.integers(n, size=n_rows)] for n in range(2, 47, 3)
    ]
    gaps = [rng.random(n_rows) < 0.05 if j % 5 == 0 else None for j in range(50)]
    columns = {f"c{j}": pa.array(values[j], mask=gaps[j]) for j in range(50)}
    table = pa.table(columns | {"label": rng.integers(2, size=n_rows)})
    csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))


def with_thinned(path: Path) -> Any:
    X = read_dataset(path, "label").X
    return fit_encoder(X).transform(X)


def with_pandas(path: Path) -> Any:
    X = pd.read_csv(path).drop(columns="label")
    return make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    ).fit_transform(X)


def measure(contender: Callable[[Path], Any], path: Path) -> tuple[float, float, int]:
    start = time.perf_counter()
    width = contender(path).shape[1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start, peak / 1e9, width


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--file", type=Path, help="keep the table here, and reuse it if it exists")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path, small = arguments.file or Path(folder, "table.csv"), Path(folder, "small.csv")
        if not path.exists():
            in_new_process(write_table, path, arguments.rows)
        write_table(small, 100)
        with_thinned(small)  # fills the kernels' disk cache
        times = []
        for name, contender in (("thinned", with_thinned), ("pandas + ColumnTransformer", with_pandas)):
            seconds, peak, width = in_new_process(measure, contender, path)
            times.append(seconds)
            print(f"{name:28} {seconds:5.1f} s  {peak:.2f} GB at peak  {width} features")
        print(f"speed-up {times[1] / times[0]:.1f}x on {path.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
