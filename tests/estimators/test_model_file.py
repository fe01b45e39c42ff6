import errno
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

from tests.conftest import PLAIN, assert_same_weights, make_classes, make_table, run_python
from thinned import DenoisingAutoencoder, DropoutClassifier, DropoutRegressor, load
from thinned._support import files
from thinned.settings.declarations import DECLARATIONS

FIXTURES = Path(__file__).parent / "version_1"
X, y = make_classes()


@pytest.fixture
def saved(in_tmp):
    table = make_table()
    DropoutRegressor((8,), max_iter=2, warm_start=True, random_state=0).fit(table[["age", "city"]], table.spend).save(
        "m.thinned"
    )
    return Path("m.thinned")


@pytest.mark.parametrize(
    "labels", [y, y.astype(np.uint8), y > 0, y.astype(float), y.astype(str), pd.Categorical(y.astype(str))]
)
def test_a_loaded_classifier_is_the_saved_one(in_tmp, labels):
    model = DropoutClassifier(max_iter=2, class_weight={labels[0]: 2}, column_types={1: "ignore"}).fit(X, labels)
    model.save("m.thinned")
    loaded = load("m.thinned")
    assert (loaded.get_params(), loaded.recipe_, loaded.classes_.dtype.kind) == (
        model.get_params(),
        model.recipe_,
        model.classes_.dtype.kind,
    )
    pd.testing.assert_frame_equal(loaded.history_, model.history_)
    for method in ("predict", "predict_proba", "predict_set", "predict_samples"):
        np.testing.assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X))


@pytest.mark.parametrize("labels", [y.astype(str).astype("T"), y.astype(">i4")])
def test_labels_of_unusual_dtypes_are_saved(in_tmp, labels):
    DropoutClassifier(**PLAIN).fit(X, labels).save("m.thinned")
    assert load("m.thinned").classes_.tolist() == sorted(set(labels.tolist()))


def test_arrays_of_any_layout_come_back_as_copies_that_outlive_the_file(in_tmp):
    arrays = {"turned": np.arange(6.0).reshape(2, 3).T, "empty": np.zeros((0, 3)), "scalar": np.array(7, np.uint64)}
    files.write_container("c", "model", {}, arrays)
    _, read = files.read_container("c", "model")
    with Path("c").open("rb+") as file:
        file.write(bytes(Path("c").stat().st_size))
    for name, array in arrays.items():
        np.testing.assert_array_equal(read[name], array, strict=True)
        assert read[name].flags.writeable


def test_a_header_too_large_to_load_is_never_written(in_tmp, monkeypatch):
    monkeypatch.setattr(files, "_MOST_TEXT", 100)
    with pytest.raises(ValueError, match=r"m\.thinned cannot be written"):
        DropoutClassifier(**PLAIN).fit(X, y).save("m.thinned")


def test_a_loaded_autoencoder_is_the_saved_one(in_tmp):
    model = DenoisingAutoencoder((4,), max_iter=2).fit(X)
    model.save("m.thinned")
    np.testing.assert_array_equal(load("m.thinned").transform(X), model.transform(X))


@pytest.mark.parametrize("settings", [{"max_norm": 1, "scaling": "classic"}, {"engine": "torch"}, {"solver": "sgd"}])
@pytest.mark.parametrize("through", [load, pickle.loads])
def test_partial_fit_goes_on_exactly_after_saving(in_tmp, settings, through):
    unbroken, broken = (DropoutClassifier((16,), dropout=0.3, random_state=0, **settings) for _ in range(2))
    for epoch in range(10):
        if epoch == 5:
            broken.save("m.thinned")
            broken = through("m.thinned" if through is load else pickle.dumps(broken))
        for model in (unbroken, broken):
            model.partial_fit(X, y, classes=[0, 1, 2])
    assert_same_weights(broken, unbroken)


@pytest.mark.filterwarnings("ignore:'<1.0' .* is not a number")
@pytest.mark.parametrize("name", ["classifier", "regressor", "convnet", "autoencoder", "messy"])
def test_files_of_format_version_1_load_and_predict_as_they_did(name):
    model, record = load(FIXTURES / f"{name}.thinned"), json.loads((FIXTURES / f"{name}.json").read_text())
    inputs = pd.DataFrame(record["X"]) if isinstance(record["X"], dict) else np.array(record["X"])
    for method, expected in record["results"].items():
        np.testing.assert_allclose(getattr(model, method)(inputs), expected, rtol=1e-4, atol=1e-5)


def test_a_checkpoint_of_format_version_1_resumes(in_tmp):
    Path("c").write_bytes((FIXTURES / "interrupted.checkpoint").read_bytes())
    record = json.loads((FIXTURES / "interrupted.json").read_text())
    model = DropoutClassifier(**record["settings"], checkpoint="c").fit(record["X"], record["y"])
    np.testing.assert_allclose(model.predict_proba(record["X"]), record["probabilities"], atol=1e-4)


@pytest.mark.filterwarnings("ignore:'<1.0' .* is not a number")
def test_a_checkpoint_of_format_version_1_goes_on_with_the_encoding_that_it_began_with(in_tmp):
    Path("c").write_bytes((FIXTURES / "messy.checkpoint").read_bytes())
    record = json.loads((FIXTURES / "messy.json").read_text())
    table = pd.DataFrame(record["X"])
    for _ in range(2):  # the second time, the file has been written anew
        model = DropoutClassifier(**record["settings"], checkpoint="c").fit(table, record["y"], record["weights"])
        np.testing.assert_allclose(model.predict_proba(table), record["results"]["predict_proba"], atol=1e-4)
    model.save("m")
    np.testing.assert_array_equal(load("m").predict_proba(table), model.predict_proba(table))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-10]), "truncated"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (lambda path: path.write_bytes(pickle.dumps([1, 2, 3] * 9)), "not a thinned model"),
        (lambda path: path.write_bytes((2**60).to_bytes(8, "little") + b"{}"), "not a thinned model"),
        (lambda path: save_file({"a": np.zeros(3)}, path), "safetensors file, but not a thinned model"),
        (
            lambda path: path.write_bytes(path.read_bytes().replace(b'version\\": 2', b'version\\": 7')),
            "version 7.*upgrade",
        ),
        (lambda path: path.write_bytes(path.read_bytes()[:-40] + b"x" * 40), "checksum"),
    ],
)
def test_a_spoilt_file_is_refused_by_name_and_cause(saved, spoil, cause):
    spoil(saved)
    with pytest.raises(ValueError, match=f"m.thinned .*{cause}"):
        load(saved)


def test_a_file_from_before_a_setting_existed_gets_the_value_declared_for_it(saved, monkeypatch):
    content, arrays = files.read_container(saved, "model")
    del content["recipe"]["momentum"], content["recipe"]["warmup"], content["settings"]["warmup"]
    files.write_container(saved, "model", content, arrays)
    monkeypatch.setitem(DECLARATIONS, "momentum", DECLARATIONS["momentum"]._replace(before=0.5))
    assert (load(saved).recipe_.momentum, load(saved).recipe_.warmup) == (0.5, 0.0)


def leaves(node):
    for key, value in list(node.items() if isinstance(node, dict) else enumerate(node)):
        yield node, key
        if isinstance(value, dict | list):
            yield from leaves(value)


@pytest.mark.filterwarnings("ignore")
def test_a_forged_file_is_refused_or_works_but_never_crashes(saved):
    random, table, refused = np.random.default_rng(0), make_table(20), 0
    for _ in range(int(os.environ.get("FUZZ_CASES", 300))):
        content, arrays = files.read_container(saved, "model")
        if random.random() < 0.5:
            node, key = (places := list(leaves(content)))[random.integers(len(places))]
            node[key] = [None, -1, 0, 2**62, 0.5, "x", [], {}, [1, 2], True][random.integers(10)]
        else:
            array = arrays.pop(name := random.choice(sorted(arrays)))
            forgeries = [
                np.atleast_1d(array)[1:],
                array.T,
                array[None],
                array.astype(np.int8),
                array * np.nan,
                -1000.0 * array,
            ]
            arrays |= {} if random.random() < 0.1 else {name: forgeries[random.integers(6)]}
        files.write_container("forged.thinned", "model", content, arrays)
        try:
            model = load("forged.thinned")
            assert model.predict_interval(table).shape == (20, 2)
            model.partial_fit(table, table.spend)
        except ValueError, MemoryError:
            refused += 1
    assert refused > 100


def test_a_failed_save_leaves_the_old_file_and_no_other(saved, monkeypatch):
    before = saved.read_bytes()

    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space left.*m\.thinned"):
        DropoutClassifier(**PLAIN).fit(X, y).save(saved)
    assert (saved.read_bytes(), list(Path().iterdir())) == (before, [saved])


def test_without_pytorch_dense_nets_load_and_the_rest_says_what_to_install(tmp_path):
    model = DropoutClassifier(**PLAIN | {"activation": "maxout"}).fit(X, y)
    model.save(tmp_path / "m.thinned")
    code = """
        import sys, importlib.abc, thinned
        class NoTorch(importlib.abc.MetaPathFinder):
            def find_spec(self, name, *_):
                if name == "torch":
                    raise ModuleNotFoundError(name=name)
        sys.meta_path.insert(0, NoTorch())
        model = thinned.load(sys.argv[1])
        print(model.predict_proba([[1.0] * 6]).tolist())
        try:
            model.fit([[0], [1]], [0, 1])
        except ImportError as error:
            print(error)
    """
    output = run_python(code, tmp_path / "m.thinned")
    assert str(model.predict_proba([[1.0] * 6]).tolist()) in output
    assert 'pip install ".[torch]"' in output
