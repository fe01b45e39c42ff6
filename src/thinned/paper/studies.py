"""The paper's studies of why dropout works, all on MNIST, and one of ours on how it combines with decay."""

import math
from itertools import product

import numpy as np
import pandas as pd

from thinned import DenoisingAutoencoder, DropoutClassifier
from thinned._support.types import Json, SettingValues
from thinned.paper.lab import Lab, Outcome, Split, errors
from thinned.paper.pictures import read_mnist
from thinned.paper.recipes import DROPOUT, MAX_NORM, epochs, sgd
from thinned.report import co_adaptation, layer_statistics, plots

_VARIANTS: dict[str, SettingValues] = {"no dropout": {}, "dropout": DROPOUT}
_ERROR = "test error, %"


def _subset(lab: Lab) -> Split:
    return read_mnist(lab).first(lab.by_scale(None, 10_000, None))


def robustness(lab: Lab) -> Outcome:
    def curve(model: DropoutClassifier, split: Split) -> Json:
        return {"errors": (100 * model.history_["validation_error"]).tolist()}

    split, schedule = _subset(lab), epochs(lab, 15)
    rows: list[Json] = []
    figure, (axes,) = plots.panels(size=(6, 3.8))
    for depth, width in product((2, 3, 4), (1024, 2048)):
        rows.append({"net": f"{depth}×{width}"})
        for (name, rates), color in zip(_VARIANTS.items(), plots.COLORS, strict=False):
            net = sgd((width,) * depth, 0.05) | MAX_NORM | schedule | rates
            found = lab.measure(f"{depth}×{width}, {name}", net, split, curve, watch=True)["errors"]
            axes.plot(range(1, len(found) + 1), found, color=color, linewidth=1, label=name if len(rows) == 1 else None)
            rows[-1][name] = found[-1]
    axes.set(xlabel="epoch", ylabel=_ERROR)
    plots.log_scale(axes.yaxis)
    axes.legend(frameon=False)
    note = f"Test error in per cent; {len(split.y):,} images, {schedule['max_iter']} epochs. "
    note += "The paper finds two bands of curves."
    return Outcome(rows, note, figure)


def _autoencoders(lab: Lab) -> tuple[dict[float, DenoisingAutoencoder], np.ndarray]:
    split = read_mnist(lab)
    settings = {"hidden_layer_sizes": (256,), "learning_rate_init": 0.001} | epochs(lab, 15, 500)
    return {p: lab.autoencoder(split.X, settings | {"dropout": p}) for p in (0.0, 0.5)}, split.X_test


def features(lab: Lab) -> Outcome:
    models, X = _autoencoders(lab)
    rows = []
    figure, panels = plots.panels(2, size=(4, 4.2))
    for axes, (p, model) in zip(panels, models.items(), strict=True):
        plots.features(axes, model.coefs_[0].T.reshape(-1, 1, 28, 28))
        axes.set_title(f"rate {p:g}")
        rows.append({"rate": p, "squared error per pixel": -model.score(X)})
    note = "Autoencoders of 256 ReLUs. "
    note += "In the paper the errors are alike, and only dropout's units are strokes and spots."
    return Outcome(rows, note, figure)


def sparsity(lab: Lab) -> Outcome:
    models, X = _autoencoders(lab)
    codes = {f"rate {p:g}": model.transform(X) for p, model in models.items()}
    figure, (left, right) = plots.panels(2)
    plots.histograms(left, {name: code.mean(axis=0) for name, code in codes.items()}, "a unit's mean activation")
    plots.histograms(right, codes, "activation")
    rows = [
        {"rate": p, "paper, mean": paper, "ours, mean": float(code.mean()), "share of zeros": float(np.mean(code == 0))}
        for p, paper, code in zip(models, (2.0, 0.7), codes.values(), strict=True)
    ]
    return Outcome(rows, "Hidden activations of autoencoders of 256 ReLUs, on the test images.", figure)


def rate(lab: Lab) -> Outcome:
    split, schedule = _subset(lab), epochs(lab, 12)
    rates = (0.0, 0.2, 0.4, 0.6, 0.8, 0.9)
    sweeps = {
        "width fixed": lambda p: (2048,) * 3,
        "kept units fixed": lambda p: tuple(round(kept / (1 - p)) for kept in (256, 256, 512)),
    }
    rows: list[Json] = [{"rate": p} for p in rates]
    figure, panels = plots.panels(2)
    for axes, (name, sizes), paper in zip(panels, sweeps.items(), (2.7, 1.7), strict=True):
        nets = {p: sgd(sizes(p), 0.03) | MAX_NORM | schedule | {"dropout": p} for p in rates}
        found = [lab.measure(f"{name}, rate {p:g}", net, split) for p, net in nets.items()]
        test, training = [each["error"] for each in found], [each["train_error"] for each in found]
        plots.lines(axes, {"test": (rates, test), "training": (rates, training)}, f"rate, {name}", "error, %")
        axes.set_yscale("symlog", linthresh=1)
        axes.set_yticks([0, 1, 2, 5, 10, 20, 50], ["0", "1", "2", "5", "10", "20", "50"])
        for row, each in zip(rows, found, strict=True):
            row |= {name: each["error"], f"paper, {name}": paper if row["rate"] == 0.9 else None}
    note = f"Test error in per cent; {len(split.y):,} images, {schedule['max_iter']} epochs, no input dropout. "
    note += "The paper is flat from 0.2 to 0.6 at fixed width, and best near 0.4 otherwise."
    return Outcome(rows, note, figure)


def data_size(lab: Lab) -> Outcome:
    split = read_mnist(lab)
    rows: list[Json] = []
    sizes = [size for size in (100, 500, 1000, 5000, 10_000, 50_000) if size <= len(split.y)] or [len(split.y)]
    for size in sizes:
        epoch_steps = math.ceil(size / 128)
        count = lab.by_scale(3, max(1500 // epoch_steps, 12), 10**6 // epoch_steps)
        net = sgd((1024, 1024, 2048), 0.05) | MAX_NORM | {"max_iter": count, "warmup": 0.1}
        rows.append({"images": size, "epochs": count})
        for name, rates in _VARIANTS.items():
            rows[-1][name] = lab.measure(f"{size} images, {name}", net | rates, split.first(size))["error"]
    figure, (axes,) = plots.panels(size=(6, 3.8))
    plots.lines(axes, {name: (sizes, [row[name] for row in rows]) for name in _VARIANTS}, "training images", _ERROR)
    plots.log_scale(axes.xaxis)
    plots.log_scale(axes.yaxis)
    note = "Test error in per cent. In the paper, dropout gains nothing at 100 and 500; its gain grows, then shrinks."
    return Outcome(rows, note, figure)


def averaging(lab: Lab) -> Outcome:
    counts = (1, 2, 5, 10, 20, 30, 50, 80, 120)

    def averaged(model: DropoutClassifier, split: Split) -> Json:
        runs = (model.predict_samples(split.X_test, max(counts), seed).cumsum(axis=0) for seed in range(3))
        wrong = [[np.mean(model.classes_[sums[k - 1].argmax(axis=1)] != split.y_test) for k in counts] for sums in runs]
        return errors(model, split) | {"sampled": (100 * np.mean(wrong, axis=0)).tolist()}

    net = sgd((1024, 1024)) | DROPOUT | MAX_NORM | epochs(lab, 20)
    found = lab.measure("averaging", net, read_mnist(lab), averaged)
    figure, (axes,) = plots.panels(size=(6, 3.8))
    axes.axhline(found["error"], color=plots.GREY, linestyle=":", label="weight scaling")
    plots.lines(axes, {"mean of sampled nets": (counts, found["sampled"])}, "nets", _ERROR)
    sampled = zip(counts, found["sampled"], strict=True)
    rows = [{"nets": k, "sampled": error, "weight scaling": found["error"]} for k, error in sampled]
    note = f"Test error in per cent, over three draws; 2×1024 ReLUs, {net['max_iter']} epochs. "
    note += "The paper's are level at about 50."
    return Outcome(rows, note, figure)


def decay(lab: Lab) -> Outcome:
    def inside(model: DropoutClassifier, split: Split) -> Json:
        found = errors(model, split)
        norm = float(layer_statistics(model, split.X_test)["mean_norm"].mean())
        reliance = co_adaptation(model, split.X_test, split.y_test)
        return {"training": found["train_error"], "test": found["error"], "mean norm": norm, "co-adaptation": reliance}

    split = read_mnist(lab).first(5000)
    net = sgd((512, 512), 0.05) | epochs(lab, 60, 2000)
    rows = [
        {"rate": p, "l2": l2} | lab.measure(f"rate {p:g}, l2 {l2:g}", net | {"dropout": p, "l2": l2}, split, inside)
        for p, l2 in product((0.0, 0.25, 0.5), (0.0, 1e-4, 1e-3))
    ]
    figure, panels = plots.panels(3, size=(3.4, 3))
    for axes, name in zip(panels, ("test", "mean norm", "co-adaptation"), strict=True):
        grid = pd.DataFrame(rows).pivot(index="rate", columns="l2", values=name).astype(float)
        plots.grid(axes, grid, _ERROR if name == "test" else name)
    note = f"Errors in per cent; 2×512 ReLUs on {len(split.y):,} images. The paper has no such study."
    return Outcome(rows, note, figure)
