"""Our own studies on MNIST: how dropout combines with penalties, and what it does to bias and variance."""

from collections.abc import Sequence
from itertools import combinations, product

import numpy as np
import pandas as pd

from thinned import DropoutClassifier
from thinned._support.types import Json, SettingValues
from thinned.paper.lab import Lab
from thinned.paper.outcome import Outcome, gains_of_last, mean
from thinned.paper.pictures import read_mnist
from thinned.paper.recipes import epochs, named, sgd, widths
from thinned.paper.table import measure_seeds
from thinned.paper.trial import Split, Trial, errors
from thinned.report import co_adaptation, layer_statistics, plots

_N_TRAINING = 5000
_RATES = (0.0, 0.25, 0.5, 0.7)


def _dropout(rate: float) -> SettingValues:
    """In the paper's proportion, of 0.2 on the input to 0.5 above."""
    return {"dropout": rate, "input_dropout": 0.4 * rate}


def _inside(model: DropoutClassifier, split: Split) -> Json:
    return errors(model, split) | {
        "mean norm": float(layer_statistics(model, split.X_test)["mean_norm"].mean()),
        "zero weights": 100 * float(np.mean(np.concatenate([weights.ravel() for weights in model.coefs_]) == 0)),
        "co-adaptation": co_adaptation(model, split.X_test, split.y_test),
    }


def _with_dropout(lab: Lab, penalty: str, strengths: Sequence[float], effect: str) -> Outcome:
    """Neither, each alone, and both. Each of the four gets its best cell of a grid, on validation images."""
    whole, sizes = read_mnist(lab), widths(lab, 512, 512)
    n_training, n_seeds = min(_N_TRAINING, len(whole.y) // 2), lab.by_scale(1, 5, 5)
    split = whole.training_on(slice(n_training))
    validating = split._replace(X_test=whole.X[n_training:], y_test=whole.y[n_training:])
    net = sgd(sizes, 0.05) | epochs(lab, 200, 2000)

    def trial(rate: float, strength: float, scored: Split) -> Trial:
        return Trial(
            f"rate {rate:g}, {penalty} {strength:g}", net | _dropout(rate) | {penalty: strength}, scored, _inside
        )

    cells = list(product(_RATES, strengths))
    trials = [trial(rate, strength, validating) for rate, strength in cells]
    grid = pd.DataFrame(lab.measure(trials, n_later=4 * n_seeds))
    grid.index = pd.MultiIndex.from_tuples(cells, names=["rate", penalty])
    has_dropout, has_penalty = np.transpose(cells) > 0
    best = grid["error"].groupby([has_dropout, has_penalty]).idxmin().tolist()
    found = measure_seeds(lab, [trial(rate, strength, split) for rate, strength in best], [n_seeds] * len(best))
    names = ("none", penalty, "dropout", "both")
    rows = [
        {"regulariser": name, "rate": rate, penalty: strength, "test error": mean(runs, "error")}
        | {"gain of both": gain}
        | {measure: mean(runs, measure) for measure in (effect, "co-adaptation")}
        for name, (rate, strength), runs, gain in zip(names, best, found, gains_of_last(found), strict=True)
    ]
    figure, panels = plots.panels(3, size=(3.8, 3))
    for axes, measure in zip(panels, ("error", effect, "co-adaptation"), strict=True):
        plots.grid(axes, grid[measure].unstack(), "validation error, %" if measure == "error" else measure)
    note = (
        f"Errors and shares in per cent; {named(sizes)} ReLUs on {n_training:,} images for {net['max_iter']} epochs. "
    )
    note += f"Settings are chosen on {len(validating.y_test):,} other training images. Seeds: {len(found[0])}."
    return Outcome(rows, note, figure, "The paper has no such study.")


def decay(lab: Lab) -> Outcome:
    return _with_dropout(lab, "l2", (0.0, 3e-5, 1e-4, 3e-4, 1e-3), "mean norm")


def l1(lab: Lab) -> Outcome:
    return _with_dropout(lab, "l1", (0.0, 1e-6, 3e-6, 1e-5, 3e-5), "zero weights")


def decompose(guesses: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """The bias and the variance of Kohavi and Wolpert, which add up to the error rate. guesses: (nets, rows).

    The variance is half the chance that two of the nets disagree on a row.
    """
    variance = np.mean([np.mean(first != second) for first, second in combinations(guesses, 2)]) / 2
    return float(np.mean(guesses != truth) - variance), float(variance)


def bias_variance(lab: Lab) -> Outcome:
    def guessed(model: DropoutClassifier, split: Split) -> Json:
        return {"digits": "".join(map(str, model.predict(split.X_test)))}

    whole, sizes, n_samples = read_mnist(lab), widths(lab, 256, 256), lab.by_scale(2, 8, 24)
    whole = whole._replace(X_test=whole.X_test[::5], y_test=whole.y_test[::5])
    size = min(2500, len(whole.y) // n_samples)
    samples = [whole.training_on(slice(i * size, (i + 1) * size)) for i in range(n_samples)]
    net, rates, strengths = sgd(sizes, 0.03) | epochs(lab, 200, 2000), (0.0, 0.2, 0.4, 0.6, 0.8, 0.9), (0.0, 3e-4)
    trials = [
        Trial(f"rate {rate:g}, l2 {l2:g}", net | _dropout(rate) | {"l2": l2}, sample, guessed).seeded(seed)
        for l2, rate, (seed, sample) in product(strengths, rates, enumerate(samples))
    ]
    guesses = np.array([list(found["digits"]) for found in lab.measure(trials)], int)
    rows = []
    for (l2, rate), group in zip(product(strengths, rates), np.split(guesses, len(trials) // n_samples), strict=True):
        bias, variance = (100 * part for part in decompose(group, whole.y_test))
        rows.append({"l2": l2, "rate": rate, "error": bias + variance, "bias": bias, "variance": variance})
    figure, panels = plots.panels(3, size=(3.6, 3))
    for axes, name in zip(panels, ("bias", "variance", "error"), strict=True):
        series = {f"l2 {l2:g}": (rates, [row[name] for row in rows if row["l2"] == l2]) for l2 in strengths}
        plots.lines(axes, series, "rate", f"{name}, %")
        plots.log_scale(axes.yaxis)
    note = f"In per cent, on {len(whole.y_test):,} test images; {named(sizes)} ReLUs, each trained for "
    note += f"{net['max_iter']} epochs on one of {n_samples} separate samples of {size:,} images."
    return Outcome(rows, note, figure, "The paper has no such study.")
