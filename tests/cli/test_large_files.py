"""Data that goes through temporary files, with the sizes that decide it made tiny."""

import errno
import gc
import os
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.conftest import PLAIN, make_days, make_table
from thinned import DropoutClassifier, load
from thinned._support import spill
from thinned.cli import main
from thinned.data import read_dataset
from thinned.training import run

FIT = "--target churn --seed 0 --epochs 2 --n-networks 1 -q"


@pytest.fixture
def table():
    table = make_table(600).drop(columns=["id", "spend"]).assign(day=make_days(600)[0].day[::-1].to_numpy())
    words = np.random.default_rng(0).choice(["the", "quick", "brown", "fox", "jumps", "over", "dogs"], (600, 7))
    table = table.assign(note=[*map(" ".join, words)], weight=np.arange(600) % 5)
    table.loc[[3, 77], "churn"] = None
    return pd.concat([table, table[:20]], ignore_index=True)


@pytest.fixture
def all_on_disk(monkeypatch, tmp_path):
    """Call it to switch over. It gives the sizes of the files that are then made."""

    def switch():
        sizes, reserve = [], spill._reserve
        (folder := tmp_path / "temporary").mkdir()
        monkeypatch.setattr(tempfile, "tempdir", str(folder))
        monkeypatch.setattr(spill, "_reserve", lambda file, size: (sizes.append(size), reserve(file, size)))
        for name, value in {
            "_support.spill._BYTES_IN_MEMORY": 0,
            "_support.spill._SMALLEST_FILE": 1,
            "_support.csr._ENTRIES_AT_ONCE": 2000,
            "data.columns.block.CHUNK_CELLS": 2000,
            "data.columns.text._BATCH": 250,
            "data.files.conversion._ROWS_AT_ONCE": 250,
            "training.copies._ROWS_AT_ONCE": 250,
        }.items():
            monkeypatch.setattr(f"thinned.{name}", value)
        return sizes

    return switch


def open_temporary_files(folder):
    gc.collect()
    return [line for line in Path("/proc/self/maps").read_text().splitlines() if str(folder) in line]


@pytest.mark.parametrize(("name", "options"), [("t.csv", "--weight weight"), ("t.parquet", "--time day")])
def test_a_fit_from_disk_gives_the_bits_of_one_in_memory(name, options, table, all_on_disk, in_tmp):
    table.to_csv(name, index=False) if name.endswith("csv") else table.to_parquet(name)
    main(f"fit {name} -o memory {FIT} {options}".split())
    sizes = all_on_disk()
    main(f"fit {name} -o disk {FIT} {options}".split())
    assert len(sizes) > 10
    np.testing.assert_array_equal(load("disk").predict_proba(table), load("memory").predict_proba(table))
    assert not [*Path(tempfile.tempdir).iterdir()] and not open_temporary_files(tempfile.tempdir)


@pytest.mark.parametrize("n_files_that_fit", [0, 12])
def test_a_full_disk_is_named_and_nothing_is_left(n_files_that_fit, table, all_on_disk, in_tmp, monkeypatch, capsys):
    def allocate(*_):
        if len(sizes) > n_files_that_fit:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(*_)

    table.to_csv("t.csv", index=False)
    sizes, real = all_on_disk(), os.posix_fallocate
    monkeypatch.setattr(os, "posix_fallocate", allocate)
    with pytest.raises(SystemExit):
        main(f"fit t.csv -o m {FIT}".split())
    message = capsys.readouterr().err.splitlines()[-1]
    assert all(part in message for part in ("No space left", tempfile.tempdir, "TMPDIR"))
    assert not [*Path(tempfile.tempdir).iterdir()] and not Path("m").exists()


@pytest.mark.parametrize(("dtype", "preprocess"), [("float32", None), ("float64", None), ("float32", "auto")])
def test_a_memory_mapped_array_is_not_copied_into_memory(dtype, preprocess, all_on_disk, tmp_path):
    X = np.random.default_rng(0).random((20_000, 600), np.float32).astype(dtype)
    y = X[:, 0] > 0.5
    np.save(tmp_path / "X.npy", X)
    model = DropoutClassifier(**PLAIN | {"max_iter": 1, "batch_size": 256, "preprocess": preprocess})
    sizes = all_on_disk()
    expected = model.fit(X, y).predict_proba(X[:50])
    assert not sizes  # an array in memory needs no disk
    tracemalloc.start()
    model.fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * X.size / 3 and bool(sizes) == ((dtype, preprocess) != ("float32", None))
    np.testing.assert_array_equal(model.predict_proba(X[:50]), expected)


def test_very_many_rows_are_each_visited_once_in_mixed_batches_from_few_places():
    rows = np.arange(0, 2 * (2**21 + 1001), 2)
    order = run._shuffled(rows, np.random.default_rng(0))
    np.testing.assert_array_equal(np.sort(order), rows)
    batch_means = order[: 2**21].reshape(-1, 256).mean(axis=1) / rows[-1]
    assert np.abs(batch_means - 0.5).max() < 0.1  # even if the file is sorted by its label
    assert len(np.unique(order[: 2**18] // 512)) < 1100


def test_a_folder_of_csv_parts_is_the_whole_table(in_tmp):
    table = make_table(90).drop(columns="id")
    table.to_csv("whole.csv", index=False)
    Path("parts").mkdir()
    table[:30].to_csv("parts/part-1.csv", index=False)
    table[30:60].iloc[:, ::-1].rename(columns=str.upper).to_csv("parts/part-2.csv", index=False)
    table[60:].to_csv("parts/part-10.csv", index=False, header=False)
    table[:0].to_csv("parts/part-11.csv", index=False)
    for empty in ("_SUCCESS", "part-12.csv"):
        Path("parts", empty).touch()
    found, expected = read_dataset("parts", "churn"), read_dataset("whole.csv", "churn")
    assert found.X.equals(expected.X) and found.y.equals(expected.y)
    table.drop(columns="age").to_csv("parts/part-3.csv", index=False)
    with pytest.raises(ValueError, match=r"part-3\.csv: its columns are"):
        read_dataset("parts", "churn")
    table.to_csv("parts/other.csv", index=False)
    with pytest.raises(ValueError, match="names differ by more than a number"):
        read_dataset("parts", "churn")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_folders_test_parts_never_join_its_training_parts(suffix, tmp_path):
    for name, n_rows in {"train-0": 40, "train-1": 30, "test-0": 20, "validation-0": 10}.items():
        getattr(make_table(n_rows), f"to_{suffix}")(tmp_path / f"{name}.{suffix}", index=False)
    assert [len(read_dataset(tmp_path, "churn", part=part).y) for part in ("train", "test")] == [70, 20]
