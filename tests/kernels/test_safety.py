import os
import platform
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from tests.conftest import PLAIN, ROOT, make_classes, run_python
from tests.oracle import engine_run, make_examples, make_recipe
from thinned import DropoutClassifier
from thinned._support.threads import thread_count
from thinned.engines import Examples
from thinned.kernels import masks, program, team
from thinned.kernels.jit import kernel
from thinned.kernels.losses import LOSSES
from thinned.kernels.rows import CheckedRows
from thinned.kernels.vector import WIDE
from thinned.nets.losses import SoftmaxEntropy

X, y = make_classes()
ORACLE = "import pytest, sys; sys.exit(pytest.main(['-q', 'tests/engines/test_exactness.py', '-k', 'not torch']))"


def test_the_oracle_passes_with_bounds_checks_on():
    assert "passed" in run_python(ORACLE, NUMBA_BOUNDSCHECK="1")


def test_bounds_checks_cover_the_last_lane_of_a_vector():
    code = """
        import numba, numpy as np, pytest
        from thinned.kernels.vector import load, store, zeros
        copy = numba.njit(lambda a, source, target: store(a, (0, target), load(a, (0, source), zeros(16))))
        copy(np.zeros((2, 20), np.float32), 4, 4)
        for source, target in [(5, 0), (0, 5), (-1, 0)]:
            pytest.raises(IndexError, copy, np.zeros((2, 20), np.float32), source, target)
    """
    run_python(code, NUMBA_BOUNDSCHECK="1")


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names an x86 processor")
@pytest.mark.skipif(WIDE == 64, reason="the other tests already run on such registers")
def test_the_oracle_passes_on_avx2():
    narrow = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi"}
    assert "passed" in run_python(f"from thinned.kernels.vector import WIDE; assert WIDE == 64; {ORACLE}", **narrow)


@pytest.mark.parametrize("preprocess", ["auto", None])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize(("part", "value"), [("indices", 10**6), ("indices", -1), ("indptr", 10**6), ("indptr", -5)])
def test_a_malformed_sparse_matrix_is_refused(part, value, kind, preprocess):
    matrix = kind(X)
    model = DropoutClassifier(**PLAIN | {"preprocess": preprocess, "max_iter": 1}).fit(matrix, y)
    getattr(matrix, part)[2] = value
    for call in (lambda: model.predict(matrix), lambda: model.fit(matrix, y)):
        with pytest.raises(ValueError, match="malformed"):
            call()


def test_unsorted_and_repeated_entries_are_summed():
    messy = sparse.csr_array(([1.0, 2.0, 3.0], [4, 0, 4], [0, 3]), (1, 6))
    model = DropoutClassifier(**PLAIN).fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(messy), model.predict_proba([[2, 0, 0, 0, 4, 0]]))
    assert messy.indices.tolist() == [4, 0, 4]


def test_the_boundary_checks_rows_widths_and_labels():
    data = make_examples(10, 4, 3, "softmax")
    engine = engine_run(make_recipe(hidden_layer_sizes=(4,), batch_size=10), data)[1]
    for rows in ([10], [-1]):
        with pytest.raises(IndexError):
            engine.outputs(data, np.array(rows))
    with pytest.raises(ValueError, match="5 columns"):
        engine.outputs(make_examples(10, 5, 3, "softmax"), np.arange(3))
    for shift in (3, -3):
        with pytest.raises(ValueError, match="targets"):
            engine.train(
                Examples(data.X, data.targets + shift, data.weights, SoftmaxEntropy(), 3), np.arange(10), np.ones(1)
            )
    with pytest.raises(ValueError, match="at most 2,147,483,647 columns"):
        CheckedRows(sparse.csr_array((1, 2**31)))


def test_a_code_without_a_loss_is_refused(monkeypatch):
    monkeypatch.setitem(LOSSES, "softmax", len(LOSSES))
    with pytest.raises(ValueError, match="no loss with this code"):
        engine_run(make_recipe(hidden_layer_sizes=(4,)), make_examples(10, 4, 3, "softmax"))


@pytest.mark.skipif(sys.platform != "linux", reason="relies on files with holes")
def test_rows_beyond_two_to_the_31_elements_are_found(tmp_path):
    data = make_examples(1, 2048, 3, "softmax")
    huge = np.memmap(tmp_path / "huge", np.float32, "w+", shape=(2**20 + 1, 2048))
    huge[-1] = data.X[0]
    engine = engine_run(make_recipe(hidden_layer_sizes=(4,)), data)[1]
    rows = Examples(huge, np.zeros(len(huge), np.int32), np.ones(len(huge), np.float32), SoftmaxEntropy(), 3)
    np.testing.assert_array_equal(engine.outputs(rows, np.array([2**20])), engine.outputs(data, np.array([0])))


@pytest.mark.parametrize("failing", ["caller", "helper"])
def test_an_error_in_one_thread_of_a_team_ends_the_call(monkeypatch, failing):
    run = program.run

    def faulty(*arguments):
        if (threading.current_thread() is threading.main_thread()) == (failing == "caller"):
            arguments[-1][team._QUEUES] += 1  # it takes a ticket, whose task the others would wait for
            raise ZeroDivisionError
        run(*arguments)

    monkeypatch.setattr(program, "run", faulty)
    with pytest.raises(ZeroDivisionError):
        engine_run(
            make_recipe(hidden_layer_sizes=(1000, 1000), batch_size=128), make_examples(5000, 10, 3, "softmax"), 2
        )


def test_subnormals_never_build_up():
    recipe = make_recipe(
        hidden_layer_sizes=(8,), batch_size=1, l2=1.0, weight_decay=10.0, learning_rate_init=0.01, beta_2=0.9
    )
    data = make_examples(3000, 4, 3, "softmax")
    data.X[5:, 0] = 0
    for array in engine_run(recipe, data)[1].state().values():
        assert not ((array != 0) & (np.abs(array) < np.finfo(np.float32).tiny)).any()


def test_four_threads_predict_at_once():
    model = DropoutClassifier(**PLAIN | {"hidden_layer_sizes": (600, 600), "max_iter": 1}).fit(X, y)
    expected = model.predict_proba(X)
    with ThreadPoolExecutor(4) as pool:
        for start, found in enumerate(pool.map(lambda start: model.predict_proba(X[start:]), range(40))):
            np.testing.assert_array_equal(found, expected[start:])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_children_and_data_loaders_fit_and_predict_alike():
    code = """
        import multiprocessing, torch, thinned
        from tests.conftest import make_classes
        X, y = make_classes(1000)
        def fit(_=None):
            model = thinned.DropoutClassifier((600, 600), max_iter=1, n_jobs=2, random_state=0)
            return model.fit(X, y).predict_proba(X).sum(0)
        expected = fit()
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert all((found == expected).all() for found in pool.map(fit, "ab"))
        loader = torch.utils.data.DataLoader(range(2), num_workers=2, collate_fn=fit, multiprocessing_context="fork")
        assert all((found == expected).all() for found in loader)
    """
    run_python(code)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_the_torch_engine_on_one_thread_survives_a_fork():
    code = """
        import multiprocessing, numpy as np, thinned
        X, y = np.random.rand(40, 3, 16, 16), np.arange(40) % 2
        def fit():
            small = thinned.ConvNet(channels=(32,), dense=(64,))
            for inputs, own in [(X.reshape(40, -1), {"engine": "torch"}), (X, {"network": small})]:
                model = thinned.DropoutClassifier(**own, max_iter=1, n_networks=1, n_jobs=1, warm_start=True)
                model.fit(inputs, y).fit(inputs, y).predict(inputs)
        fit()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.apply_async(fit).get(60)
    """
    run_python(code)


def test_limits_on_threads_are_kept(monkeypatch):
    monkeypatch.setattr("thinned._support.threads._quota", lambda: 16)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr("torch.get_num_threads", lambda: 64)
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    assert [thread_count(n_jobs) for n_jobs in (None, -1, -2, 3, 100)] == [8, 8, 7, 3, 8]
    monkeypatch.setenv("OMP_NUM_THREADS", "4")  # as joblib does in its workers
    assert thread_count(None) == 4
    monkeypatch.setattr("torch.get_num_threads", lambda: 1)
    assert thread_count(None) == 1


def test_the_compile_cache_notices_edits_and_survives_damage(tmp_path):
    shutil.copytree(ROOT / "src" / "thinned", tmp_path / "thinned", ignore=shutil.ignore_patterns("__pycache__"))
    code = """
        from thinned.kernels import masks
        print(masks.training_noise(0, 0, 0, (1, 3), 0.5, True))
        print("compiled" if masks._fill.stats.cache_misses else "read")
    """

    def output(**environment):
        return run_python(code, PYTHONPATH=str(tmp_path), XDG_CACHE_HOME=str(tmp_path / "user"), **environment)

    first, second = output(), output()
    assert first == second.replace("read", "compiled") != second
    (cached,) = tmp_path.rglob("*.nbc")
    cached.write_bytes(b"")
    assert output() == first
    helper = tmp_path / "thinned" / "kernels" / "elementary.py"
    helper.write_text(helper.read_text("utf-8").replace("+ s * series", "+ 0 * series"), "utf-8")
    assert output() not in (first, second)
    shutil.rmtree(cached.parent)
    cached.parent.touch()  # now no folder can be made, even by root
    assert "compiled" in output() and len([*(tmp_path / "user").rglob("*.nbc")]) == 1
    assert "compiled" in output(NUMBA_CACHE_DIR=str(cached.parent))


def test_code_is_read_from_a_folder_that_cannot_be_written(monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    expected = masks.training_noise(0, 0, 0, (1, 3), 0.5)
    for name in ("mkdir", "write_bytes"):
        monkeypatch.setattr(Path, name, refuse)
    monkeypatch.setattr(masks, "_fill", kernel(masks._fill.py_func))
    np.testing.assert_array_equal(masks.training_noise(0, 0, 0, (1, 3), 0.5), expected)
    assert masks._fill.stats.cache_hits and not masks._fill.stats.cache_misses


def test_turning_the_compiler_off_is_refused_by_name():
    code = "import pytest; print(pytest.raises(ImportError, __import__, 'thinned.kernels.masks').value)"
    assert "unset NUMBA_DISABLE_JIT" in run_python(code, NUMBA_DISABLE_JIT="1")
