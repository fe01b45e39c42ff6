"""The package among its surroundings: Ctrl-C, a zip file, and the script that installs it."""

import _thread
import os
import shutil
import signal
import subprocess
import sys
import threading
import zipfile

import pytest

from tests.conftest import ROOT, run_python
from thinned._support.threads import run_together


def test_ctrl_c_ends_a_wait_for_other_threads_even_if_it_wakes_nobody():
    stopped, was_stopped = threading.Event(), []
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it

    def work():
        stopped.wait(0.2)  # until the caller waits
        _thread.interrupt_main()  # as on Windows, this only sets a flag
        was_stopped.append(stopped.wait(10))

    with pytest.raises(KeyboardInterrupt):
        run_together([work], stop=stopped.set)
    assert was_stopped == [True]


def test_an_error_on_any_thread_stops_the_others_and_is_raised():
    stopped, was_stopped = threading.Event(), []
    with pytest.raises(ZeroDivisionError):
        run_together([lambda: was_stopped.append(stopped.wait(10)), lambda: 1 / 0], stop=stopped.set)
    assert was_stopped == [True]


def test_the_package_runs_from_a_zip_file_and_compiles_once(tmp_path):
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        for path in (ROOT / "src").rglob("*.py"):
            archive.write(path, path.relative_to(ROOT / "src"))
    code = """
        from thinned.kernels import masks
        print(masks.__file__, masks.training_noise(0, 0, 0, (1, 3), 0.5), len(masks._fill.stats.cache_misses), "new")
    """
    environment = {"PYTHONPATH": str(tmp_path / "code.zip"), "HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    first, second = run_python(code, **environment), run_python(code, **environment)
    assert "code.zip" in second and first == second.replace("0 new", "1 new") != second


def test_the_compile_command_leaves_nothing_for_later():
    code = """
        import gc, numba, numpy as np
        from scipy import sparse
        from tests.conftest import make_table
        from thinned import DenoisingAutoencoder, DropoutClassifier, DropoutRegressor
        from thinned.cli import main

        def variants():
            kernels = [each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher]
            return {(each.py_func.__name__, signature) for each in kernels for signature in each.signatures}

        main(["compile"])
        before, table, small = variants(), make_table().drop(columns="id"), {"max_iter": 1, "n_networks": 2}
        numbers = np.random.default_rng(0).random((300, 120), np.float32)
        for X in (table, numbers, numbers.T.copy().T, sparse.csr_array(numbers * (numbers > 0.97)), numbers > 0.5):
            DropoutRegressor(**small).fit(X, table.spend).predict_interval(X)
            DropoutClassifier(**small, noise="gaussian").fit(X, table.city).explain(X[:1])
        DenoisingAutoencoder((4,), max_iter=1, preprocess=None).fit(numbers).transform(numbers)
        assert len(before) > 10 and variants() == before, variants() - before
    """
    assert "The compiled code is in" in run_python(code)


def test_a_prediction_compiles_no_training_code_and_says_so_once(tmp_path):
    code = """
        import numpy as np
        from thinned.kernels import backward, forward
        from thinned.nets.network import Network
        print(Network([np.ones((2, 1), "f")], [np.ones(1, "f")], "relu", [0]).outputs(np.ones((1, 2))))
        assert forward.multiply_survivors.signatures and not backward.learn_strip.signatures
    """
    output = run_python(code, NUMBA_CACHE_DIR=str(tmp_path))
    assert output.count("compiling") == 1 and "[[3.]]" in output


# It tells its version, makes a virtual environment of copies of itself, and installs a command that names it.
FAKE_PYTHON = """#!/bin/sh
case "$1 $2" in
    "-m venv") [ "$3" = --clear ] && rm -rf "$4" && shift
        mkdir -p "$3/bin" && cp "$0" "$3/bin/python" && cp "$0" "$3/bin/pip" ;;
    "-m pip") echo "echo ran on VERSION" > "${0%/*}/thinned" && chmod +x "${0%/*}/thinned" ;;
    *) echo VERSION ;;
esac
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_the_run_script_refuses_an_old_python_and_replaces_its_environment(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("run", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".python-version").write_text("3.97\n")
    for name, version in (("python3", "3.9"), ("new", "3.98"), ("newer", "3.99")):
        (tmp_path / name).write_text(FAKE_PYTHON.replace("VERSION", version))
        (tmp_path / name).chmod(0o755)

    def run(python=""):
        environment = os.environ | {"PYTHON": python, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
        done = subprocess.run([tmp_path / "run"], capture_output=True, text=True, env=environment)
        return done.stderr if done.returncode else done.stdout.strip()

    subprocess.run([tmp_path / "python3", "-m", "venv", tmp_path / ".venv"], check=True)
    assert "or newer, but python3 is 3.9" in run()
    assert "absent is not found" in run("absent")
    assert [run("new"), run(), run("newer")] == ["ran on 3.98", "ran on 3.98", "ran on 3.99"]

    shutil.rmtree(tmp_path / ".venv")
    shutil.copy(tmp_path / "new", tmp_path / "python3.97")  # the one that the project names now exists
    assert run() == "ran on 3.98"
