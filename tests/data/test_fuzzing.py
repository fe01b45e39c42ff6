"""Whatever is done to a file's bytes, reading it gives data, or an error that names the file."""

import os
import shutil

import numpy as np
import pytest

from tests.conftest import make_table
from tests.paper import formats
from thinned.data import fit_encoder, read_dataset
from thinned.paper import sounds
from thinned.paper.lab import Lab

N_CASES = int(os.environ.get("FUZZ_CASES", 40))


def mutations(content, random):
    for _ in range(N_CASES):
        data = bytearray(content)
        for _ in range(random.integers(1, 4)):
            at = random.integers(min(len(data), random.choice([16, 200, len(data)])) + 1)
            junk = [b"", b"\xff" * 4, b'"', b"\n", b";", b",", b"\0", b"9" * 12, random.bytes(3)][random.integers(9)]
            data[at : len(data) if random.random() < 0.1 else at + random.choice([0, len(junk), 5])] = junk
            data = data or bytearray(b"x")
        yield bytes(data)


def write_plain_idx(folder):
    folder.mkdir()
    (folder / "train-images-idx3-ubyte").write_bytes(bytes([0, 0, 8, 2, 0, 0, 0, 4, 0, 0, 0, 3, *range(12)]))


def write_table(method, **options):
    table = make_table(30).assign(day=[f"{day}/01/2024" for day in range(1, 31)])
    return lambda path: getattr(table, method)(path, index=False, **options)


CASES = {  # what is read: how it is written, and the file in it that is damaged
    "t.csv": (write_table("to_csv"), ""),
    "t.csv.gz": (write_table("to_csv", sep=";", decimal=","), ""),
    "t.parquet": (write_table("to_parquet"), ""),
    "t.xlsx": (write_table("to_excel"), ""),
    "t.npz": (lambda path: np.savez(path, X=np.eye(4), y=np.arange(4)), ""),
    "t.svm": (lambda path: path.write_text("1 1:0.5 3:2\n-1 2:1\n" * 5), ""),
    "idx": (write_plain_idx, "train-images-idx3-ubyte"),
    "cifar": (formats.write_cifar, "data_batch_1.bin"),
    "svhn": (formats.write_svhn, "train_32x32.mat"),
    "photos": (formats.write_class_folders, "train/class0/1.png"),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CASES)
def test_a_damaged_data_file_is_read_or_refused(tmp_path, name):
    (write, inner), path, refused = CASES[name], tmp_path / name, 0
    write(path)
    for content in mutations((path / inner).read_bytes(), np.random.default_rng(0)):
        (path / inner).write_bytes(content)
        try:
            X = read_dataset(path, "churn" if name.startswith("t.") else None).X
        except (ValueError, OSError) as error:
            assert name in str(error)
            refused += 1
        else:
            assert not hasattr(X, "columns") or len(X) < 2 or fit_encoder(X).transform(X).shape[0] == len(X)
    assert refused > 0


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["SI100.WAV", "SI100.PHN"])
def test_a_damaged_recording_is_read_or_refused(tmp_path, name):
    formats.write_timit(tmp_path)
    shutil.rmtree(tmp_path / "TRAIN" / "DR2")
    path, refused = tmp_path / "TRAIN/DR1/FAAA0" / name, 0
    for content in mutations(path.read_bytes(), np.random.default_rng(0)):
        path.write_bytes(content)
        try:
            sounds.read_speech(Lab(tmp_path, tmp_path, "quick", {}, print))
        except ValueError as error:
            assert "Expected: TIMIT" in str(error)
            refused += 1
    assert refused > 0
