"""The same data gives the same task and the same predictions, in any form and through either interface."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from PIL import Image

from thinned import ConvNet, DropoutClassifier, DropoutRegressor, load
from thinned.cli import main

pytestmark = pytest.mark.usefixtures("in_tmp")


def through_the_command_line(name, *options):
    main(["fit", name, "--target", "y", "-o", "m", "--epochs", "2", "--seed", "0", *options])
    main(["predict", "m", name, "-o", "out.csv"])
    written = pd.read_csv("out.csv")
    return written.iloc[:, -1].to_numpy()


def draw_columns(random, n):
    return {
        "Year": np.arange(n) + 1900,
        "amount": np.where(random.random(n) < 0.1, np.nan, random.lognormal(size=n)),
        "member": np.where(random.random(n) < 0.5, 1, np.nan),
        "flag": random.random(n) < 0.5,
        "order_id": random.permutation(n),
        "city": random.choice(["Oslo", "Lima", "São Paulo, SP"], n),
        "power": [f"{k} bhp" for k in random.integers(50, 200, n)],
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(10**8, size=n), "s"),
        "wait": pd.to_timedelta(random.integers(10**6, size=n), "s"),
        "review": [" ".join(random.choice(["good", "bad", "slow", "very", "food"], 7)) for _ in range(n)],
    }


@pytest.mark.parametrize("seed", range(4))
def test_every_form_of_a_table_gives_the_same_predictions(seed):
    random, only_numbers = np.random.default_rng(seed), seed >= 2
    X = pd.DataFrame(draw_columns(random, 120)).iloc[:, : 4 if only_numbers else None]
    y = random.integers(3, size=120) if seed % 2 else random.normal(size=120)

    def in_python(X):
        if seed % 2:
            return DropoutClassifier(max_iter=2, random_state=0).fit(X, y).predict_proba(X)[:, -1]
        return DropoutRegressor(max_iter=2, random_state=0).fit(X, y).predict(X)

    expected = in_python(X)
    for form in (pa.table(X), pl.from_pandas(X), X.to_dict("records")):
        np.testing.assert_array_equal(in_python(form), expected)
    X.assign(y=y).to_csv("t.csv", index=False)
    X.assign(y=y).to_csv("semicolons.csv", index=False, sep=";", decimal=",")
    X.assign(y=y).to_parquet("t.parquet")
    if only_numbers:
        np.savez("t.npz", X=X.to_numpy(float), y=y)
    for name in ["t.csv", "semicolons.csv", "t.parquet"] + ["t.npz"] * only_numbers:
        np.testing.assert_allclose(through_the_command_line(name), expected, rtol=2e-7, err_msg=name)


@pytest.mark.parametrize("odd", ["?", "oops", "1.5", "#N/A"])
def test_a_few_odd_cells_do_not_change_the_task(odd, capsys):
    labels = [odd, odd, *["0", "1", "2"] * 60]
    pd.DataFrame({"x": np.sin(np.arange(182)), "y": labels}).to_csv("t.csv", index=False)
    assert len(through_the_command_line("t.csv")) == 182
    assert load("m").classes_.tolist() == [0, 1, 2] and "skipped 2 " in capsys.readouterr().err


def test_a_file_without_a_header_is_predicted_with_or_without_its_labels():
    table = pd.DataFrame({"y": ["a", "b"] * 20, "x": np.sin(np.arange(40)).round(2), "z": np.arange(40) % 7})
    table.to_csv("t.csv", index=False, header=False)
    table[:1].to_csv("one.csv", index=False, header=False, columns=["x", "z"])
    main(["fit", "t.csv", "--target", "column1", "-o", "m", "--epochs", "2"])
    for name in ("t.csv", "one.csv"):
        main(["predict", "m", name, "-o", f"out.{name}"])
    assert Path("out.one.csv").read_text().splitlines() == Path("out.t.csv").read_text().splitlines()[:2]


@pytest.mark.parametrize(("stored", "axes"), [((3, 8, 8), None), ((4, 16), None), ((4, 16, 3), (0, 3, 1, 2))])
def test_images_in_an_npz_file_keep_their_stored_shape(stored, axes):
    random = np.random.default_rng(0)
    X, y = random.integers(256, size=(40, *stored), dtype=np.uint8), np.arange(40) % 2
    np.savez("t.npz", X=X, y=y)
    images = X[:, None] if X.ndim == 3 else X.transpose(axes or range(4))
    model = DropoutClassifier(network=ConvNet(channels=(4,), dense=(8,)), max_iter=2, random_state=0).fit(images, y)
    found = through_the_command_line("t.npz", "--channels", "4", "--hidden", "8")
    np.testing.assert_allclose(found, model.predict_proba(images)[:, 1], rtol=1e-5)


def test_a_lone_dark_image_is_read_at_the_depth_of_the_training_images():
    random = np.random.default_rng(0)
    for name, top in (("dark", 900), ("bright", 4000)):
        Path("scans", name).mkdir(parents=True)
        for k in range(20):
            Image.fromarray(random.integers(top // 2, top, (8, 8), dtype=np.uint16)).save(f"scans/{name}/{k}.png")
    main(["fit", "scans", "-o", "m", "--channels", "4", "--hidden", "8", "--epochs", "20", "--seed", "0"])
    main(["predict", "m", "scans/dark/0.png", "-o", "out.csv"])
    assert pd.read_csv("out.csv").prediction.tolist() == ["dark"]
