import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

# One small net, with nothing left to the rules.
PLAIN = {
    "hidden_layer_sizes": (32,),
    "dropout": 0.0,
    "input_dropout": 0.0,
    "weight_decay": 0.0,
    "learning_rate_init": 0.01,
    "batch_size": 32,
    "max_iter": 10,
    "early_stopping": False,
    "preprocess": None,
    "random_state": 0,
}
ROOT = Path(__file__).parent.parent


def make_classes(n_rows=300, n_classes=3, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 6))
    return X, (X[:, :n_classes] + 0.3 * random.normal(size=(n_rows, n_classes))).argmax(axis=1)


def make_values(n_rows=300, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(-2, 2, size=(n_rows, 3))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + random.normal(size=n_rows) * (0.2 + 0.1 * X[:, 2] ** 2)


def make_table(n_rows=300, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "id": [f"C{seed}-{i}" for i in range(n_rows)],
            "age": np.where(random.random(n_rows) < 0.1, np.nan, random.normal(40, 12, n_rows).round(1)),
            "city": random.choice(["Oslo", "Lima", "São Paulo"], n_rows),
            "visits": random.poisson(3, n_rows),
        }
    )
    table["spend"] = (table.age.fillna(40) + 30 * (table.city == "Oslo") + random.normal(0, 4, n_rows)).round(2)
    return table.assign(churn=np.where(table.spend > 50, "yes", "no"))


def assert_same_weights(first, second):
    for a, b in zip(first.networks_, second.networks_, strict=True):
        for name, array in a.arrays().items():
            np.testing.assert_array_equal(array, b.arrays()[name])


def run_python(code, *arguments, **environment):
    """The output of some code in a fresh process, which must succeed."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=500,
        env=os.environ | environment,
        cwd=ROOT,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
