import json
import re
from functools import partial

import numpy as np
import pytest
from scipy.stats import ttest_rel

from tests.paper import formats
from thinned.cli import build_parser
from thinned.data import read_dataset
from thinned.paper import EXPERIMENTS, combinations, forecast, pictures, run_experiment, sounds, texts
from thinned.paper.lab import Lab
from thinned.paper.outcome import gain
from thinned.paper.trial import Split, Trial

WRITERS = {
    "cifar10": formats.write_cifar,
    "cifar100": partial(formats.write_cifar, n_labels=2),
    "svhn": formats.write_svhn,
    "imagenet": formats.write_class_folders,
    "speech": formats.write_timit,
    "text": formats.write_rcv1,
}
PLOTTED = {"robustness", "features", "sparsity", "rate", "data-size", "averaging", "decay", "l1", "bias-variance"}


def lab(folder):
    return Lab(folder, folder, "full", {}, print)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_experiment_runs_from_its_distributed_layout_and_only_once(tmp_path, name, monkeypatch):
    if name == "cifar100":  # cifar10 tries the whitening, which takes seconds
        monkeypatch.setattr(
            pictures, "eigh", lambda matrix, driver: (matrix.diagonal(), np.eye(len(matrix), dtype="f"))
        )
    WRITERS.get(name, formats.write_mnist)(tmp_path / "data" / "inside")
    assert build_parser().parse_args(["paper", name, "-o", "out"]).experiment == name
    said = []
    table = run_experiment(name, tmp_path / "data", tmp_path / "out", "quick", log=said.append)
    assert "will take" in said[0]
    assert "paper" not in table
    assert not re.search("2048|4096|8192", table)  # the paper's widths, which a quick run does not train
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
    (X, y, X_test, _), name = sounds.read_speech(lab(tmp_path))
    assert (name, X.shape, len(X_test)) == ("TIMIT", (4 * 98, 21 * 40), 2 * 98)
    assert y[:98].tolist() == ["h#"] * 49 + ["sh"] * 49


def test_spoken_digits_hold_out_whole_speakers(tmp_path):
    formats.write_spoken_digits(tmp_path)
    split, name = sounds.read_speech(lab(tmp_path))
    assert (name, len(split.y), len(split.y_test)) == ("Spoken digits", 6 * 48, 3 * 48)


def test_the_sample_of_timit_holds_out_whole_speakers(tmp_path):
    formats.write_timit_sample(tmp_path)
    split, name = sounds.read_speech(lab(tmp_path))
    assert (name, len(split.y), len(split.y_test)) == ("The free sample of TIMIT", 4 * 98, 2 * 98)
    assert split.y[:98].tolist() == ["h#"] * 49 + ["sh"] * 49


def test_newsgroups_keep_their_split_and_their_groups(tmp_path):
    formats.write_newsgroups(tmp_path)
    split, name = texts.read_articles(lab(tmp_path))
    assert (name, len(split.y), len(split.y_test)) == ("20 Newsgroups", 10, 4)
    has_first_word = split.X_test[:, 0].toarray().ravel() > 0  # "brakes"
    assert (has_first_word == (split.y_test == "rec.autos")).all()


def test_tiny_imagenet_is_tested_on_its_annotated_images(tmp_path):
    formats.write_tiny_imagenet(tmp_path)
    (_, y, X_test, y_test), is_tiny = pictures.read_imagenet(lab(tmp_path), 224)
    assert is_tiny and X_test.shape == (6, 3, 16, 16) and set(y) == set(y_test)
    assert [f"n0{round(image.mean() / 100)}" for image in X_test] == y_test.tolist()
    (tmp_path / "val" / "val_annotations.txt").write_text("val_0.JPEG\tn00\n")
    with pytest.raises(ValueError, match=r"has no class for val_1\.JPEG"):
        read_dataset(tmp_path, None, part="test")


def test_bias_and_variance_are_those_of_their_definition():
    random = np.random.default_rng(0)
    shares = np.array([0.7, 0.2, 0.1])  # of the guesses, on rows of the first class
    bias, variance = combinations.decompose(random.choice(3, (6, 20_000), p=shares), np.zeros(20_000))
    assert bias == pytest.approx(np.square(shares - [1, 0, 0]).sum() / 2, abs=0.005)
    assert variance == pytest.approx((1 - np.square(shares).sum()) / 2, abs=0.005)


def test_a_gain_has_the_standard_error_of_a_paired_test():
    before, after = np.random.default_rng(0).normal([[30], [28]], 2, (2, 20))
    runs = ([{"error": parts.mean(), "parts": parts}] for parts in (before, after))
    fall = np.mean(before - after)
    assert gain(*runs) == f"{fall:.2f} ± {fall / ttest_rel(before, after).statistic:.2f}"


def test_the_forecast_scales_a_short_timing_and_leaves_out_the_set_up(monkeypatch):
    monkeypatch.setattr(forecast, "_timed_fit", lambda trial, count, settings: (count, 3 + count / 1000))
    trial = Trial("net", {"max_iter": 7}, Split(np.zeros((500, 2)), np.zeros(500), None, None))
    assert forecast.forecast([trial, trial.seeded(1)], {}) == pytest.approx(2 * 7 * 500 / 1000)


def test_a_run_says_its_length_and_goes_on_after_a_torn_record(tmp_path):
    images, labels = formats.pictures(60, (28, 28))
    split = Split(images.reshape(60, -1) / 255, labels, images.reshape(60, -1) / 255, labels)
    trials = [Trial("net", {"hidden_layer_sizes": (8,), "max_iter": 2}, split).seeded(seed) for seed in (0, 1)]
    found, said = Lab(None, tmp_path, "quick", {}, print).measure(trials), []
    (tmp_path / "runs.jsonl").write_bytes((tmp_path / "runs.jsonl").read_bytes()[:-9])
    assert Lab(None, tmp_path, "laptop", {}, said.append).measure(trials) == found
    assert re.fullmatch(r"Nets to train: 1, which will take about \d+ s on this machine\.", said[0])
    assert Lab(None, tmp_path, "laptop", {}, pytest.fail).measure(trials) == found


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
