import json
from functools import partial

import numpy as np
import pytest

from tests.paper import formats
from thinned.cli import build_parser
from thinned.data import read_dataset
from thinned.paper import EXPERIMENTS, run_experiment, sounds, texts
from thinned.paper.lab import Lab

WRITERS = {
    "cifar10": formats.write_cifar,
    "cifar100": partial(formats.write_cifar, n_labels=2),
    "svhn": formats.write_svhn,
    "imagenet": formats.write_class_folders,
    "speech": formats.write_timit,
    "text": formats.write_rcv1,
}
PLOTTED = {"robustness", "features", "sparsity", "rate", "data-size", "averaging", "decay"}


def lab(folder):
    return Lab(folder, folder, "full", {}, print)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_experiment_runs_from_its_distributed_layout_and_only_once(tmp_path, name):
    WRITERS.get(name, formats.write_mnist)(tmp_path / "data" / "inside")
    assert build_parser().parse_args(["paper", name, "-o", "out"]).experiment == name
    table = run_experiment(name, tmp_path / "data", tmp_path / "out", "quick")
    rows = json.loads((tmp_path / "out" / f"{name}.json").read_text())["rows"]
    assert table.count("\n|") == len(rows) + 1 > 1
    assert all(np.isfinite(value) for row in rows for value in row.values() if isinstance(value, float))
    assert (tmp_path / "out" / f"{name}.png").exists() == (name in PLOTTED)
    if name in ("noise", "pretraining", "decay"):
        assert run_experiment(name, tmp_path / "data", tmp_path / "out", "quick", log=pytest.fail) == table


@pytest.mark.parametrize("name", ["cifar10", "cifar100", "svhn"])
def test_image_readers_give_the_pixels_and_labels_that_were_written(tmp_path, name):
    WRITERS[name](tmp_path / name)
    for found, written in zip(
        read_dataset(tmp_path / name, None, part="test"), formats.pictures(20, (3, 32, 32)), strict=False
    ):
        np.testing.assert_array_equal(found, written)


def test_timit_frames_carry_their_phones_and_leave_out_the_shared_sentences(tmp_path):
    formats.write_timit(tmp_path)
    (X, y, X_test, _), is_timit = sounds.read_speech(lab(tmp_path))
    assert (is_timit, X.shape, len(X_test)) == (True, (4 * 98, 21 * 40), 2 * 98)
    assert y[:98].tolist() == ["h#"] * 49 + ["sh"] * 49


def test_spoken_digits_hold_out_whole_speakers(tmp_path):
    formats.write_spoken_digits(tmp_path)
    split, is_timit = sounds.read_speech(lab(tmp_path))
    assert (is_timit, len(split.y), len(split.y_test)) == (False, 6 * 48, 3 * 48)


def test_a_tone_peaks_in_the_filter_of_its_pitch():
    position = 41 * np.log(1 + 1000 / 700) / np.log(1 + 4000 / 700)
    assert sounds.log_filter_banks(8000, formats.tone(1000, 8000))[24].argmax() == round(position) - 1


def test_rcv1_keeps_articles_with_one_second_level_topic(tmp_path):
    formats.write_rcv1(tmp_path / "rcv1")
    split, _ = texts.read_articles(lab(tmp_path))
    assert (len(split.y), len(split.y_test), set(split.y)) == (40, 40, {"C15", "GSPO", "M14"})


def test_a_corrupt_file_says_what_is_expected(tmp_path):
    formats.write_cifar(tmp_path / "data")
    (tmp_path / "data" / "test_batch.bin").write_bytes(b"short")
    with pytest.raises(ValueError, match=r"test_batch.bin has 5 bytes.*Expected: data_batch_1.bin"):
        run_experiment("cifar10", tmp_path / "data", tmp_path / "out", "quick")
