import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # or PyTorch's idle threads take the other test process's core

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


def make_visits(n_patients=60, seed=0):
    """Twenty visits each. A patient's own level is most of y, and `mark` gives the patient away."""
    random = np.random.default_rng(seed)
    patient = np.repeat(np.arange(n_patients), 20)
    marks = random.normal(size=(n_patients, 3))[patient] + 0.01 * random.normal(size=(len(patient), 3))
    X = pd.DataFrame(marks).add_prefix("mark").assign(dose=random.normal(size=len(patient)))
    return X, X.dose + 2 * random.normal(size=n_patients)[patient] + 0.1 * random.normal(size=len(X)), patient


def make_days(n_rows=2500, drift=1.0, seed=0):
    """Ten rows a day, in order. The effect of `price` turns round slowly."""
    random, day = np.random.default_rng(seed), np.arange(n_rows) // 10
    X = pd.DataFrame({"day": pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")})
    X = X.assign(price=random.normal(size=n_rows), stock=random.normal(size=n_rows))
    return X, X.stock + X.price * drift * (day / 50) + 0.2 * random.normal(size=n_rows)


def make_frauds(n_rows=6000, seed=0):
    """One row in fifty, and never the likelier class."""
    random = np.random.default_rng(seed)
    X = random.uniform(-2, 2, size=(n_rows, 3))
    return X, np.where(random.random(n_rows) < 0.011 * np.exp(X[:, 0]), "fraud", "ok")


def coverage_of(model, X, y, coverage=0.9):
    lower, upper = model.predict_interval(X, coverage).T
    return (lower <= np.asarray(y)) & (np.asarray(y) <= upper)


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
def one_recipe(monkeypatch):
    """The defaults' first recipe alone, in a third of the time. `test_blending.py` has the blends."""
    monkeypatch.setattr("thinned.settings.defaults._MOST_FOR_BLEND", 0)


@pytest.fixture
def in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
