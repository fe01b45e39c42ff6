"""The commands in a pipeline."""

import os
import shlex
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.conftest import make_table
from thinned import DropoutClassifier, load
from thinned.cli import main

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")


def shell(line, **environment):
    line = line.replace("thinned", f"{shlex.quote(sys.executable)} -m thinned")
    done = subprocess.run(line, shell=True, capture_output=True, env=os.environ | environment, timeout=300)
    assert done.returncode == 0 and b"thinned: error" not in done.stderr, done.stderr
    return done.stdout.decode()


@pytest.fixture
def table(in_tmp):
    table = make_table(100)[["age", "city"]].assign(y=["Łódź", "Oslo"] * 50)
    table.to_csv("t.csv", index=False)
    return table


def test_predictions_are_appended_to_a_log_in_utf8(table):
    DropoutClassifier((4,), max_iter=1).fit(table[["age", "city"]], table.y).save("m")
    table.to_parquet("t.parquet")
    Path("log").write_text("earlier\n")
    shell("cat t.parquet | thinned predict m - -o /dev/stdout >> log", PYTHONIOENCODING="cp1252")
    earlier, *lines = Path("log").read_text("utf-8").splitlines()
    assert (earlier, lines[0], len(lines)) == ("earlier", "prediction,probability_Oslo,probability_Łódź", 101)
    assert shell("cat t.csv | thinned predict m /dev/stdin -o -").splitlines() == lines and not Path("-").exists()


def test_a_model_is_saved_whoever_listens(table):
    shell("thinned fit t.csv --target y -o first --epochs 2 --seed 0 2>&1 | true")
    shell("gzip < t.csv | thinned fit - --target y -o - --epochs 2 --seed 0 > second")
    np.testing.assert_array_equal(load("first").predict_proba(table), load("second").predict_proba(table))


def test_many_classes_are_predicted_in_bounded_memory(in_tmp, monkeypatch):
    monkeypatch.setattr("thinned.cli.predict._MOST_CELLS", 2**16)
    X = pd.DataFrame({"x": np.arange(20_000) % 100})
    DropoutClassifier((4,), max_iter=1).fit(X[:400], X.x[:400]).save("m")
    X.to_csv("t.csv", index=False)
    tracemalloc.start()
    main(["predict", "m", "t.csv", "-o", "out.csv"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(pd.read_csv("out.csv", usecols=[0])) == 20_000 and peak < 20_000 * 100 * 8
