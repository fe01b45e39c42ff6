"""The paper's studies of why dropout works, all on MNIST."""

import math
from itertools import product

import numpy as np

from thinned import DenoisingAutoencoder, DropoutClassifier
from thinned._support.types import Json, SettingValues
from thinned.paper.lab import Lab
from thinned.paper.outcome import Outcome
from thinned.paper.pictures import read_mnist
from thinned.paper.recipes import DROPOUT, MAX_NORM, adam, epochs, named, sgd, widths
from thinned.paper.trial import Split, Trial, errors
from thinned.report import plots

_VARIANTS: dict[str, SettingValues] = {"no dropout": {}, "dropout": DROPOUT}
_ERROR = "test error, %"


def robustness(lab: Lab) -> Outcome:
    def curve(model: DropoutClassifier, split: Split) -> Json:
        return {"errors": (100 * model.history_["validation_error"]).round(2).tolist()}

    split, schedule = read_mnist(lab).training_on(slice(lab.by_scale(None, 10_000, None))), epochs(lab, 40)
    shapes = [widths(lab, width) * depth for depth, width in product((2, 3, 4), (1024, 2048))]
    trials = [
        Trial(f"{named(sizes)}, {name}", sgd(sizes, 0.05) | MAX_NORM | schedule | rates, split, curve, is_watched=True)
        for sizes, (name, rates) in product(shapes, _VARIANTS.items())
    ]
    curves = iter(found["errors"] for found in lab.measure(trials))
    rows: list[Json] = [{"net": named(sizes)} for sizes in shapes]
    figure, (axes,) = plots.panels(size=(6, 3.8))
    for row, (name, color) in product(rows, zip(_VARIANTS, plots.COLORS, strict=False)):
        found = next(curves)
        axes.plot(range(1, len(found) + 1), found, color=color, linewidth=1, label=name if row is rows[0] else None)
        row[name] = found[-1]
    axes.set(xlabel="epoch", ylabel=_ERROR)
    plots.log_scale(axes.yaxis)
    axes.legend(frameon=False)
    note = f"Test error in per cent; {len(split.y):,} images, {schedule['max_iter']} epochs."
    return Outcome(rows, note, figure, "The paper finds two bands of curves.")


def _autoencoders(lab: Lab) -> tuple[dict[float, DenoisingAutoencoder], np.ndarray]:
    """Even a quick run has the whole net and every image, as features take that much to form."""
    split, rates = read_mnist(lab, whole=True), (0.0, 0.5)
    net = adam((256,)) | epochs(lab, 30, 500)
    trials = [Trial(f"rate {p:g}", net | {"dropout": p}, split, is_autoencoder=True) for p in rates]
    return dict(zip(rates, lab.autoencoders(trials), strict=True)), split.X_test


def features(lab: Lab) -> Outcome:
    models, X = _autoencoders(lab)
    rows = []
    figure, panels = plots.panels(2, size=(4, 4.2))
    for axes, (p, model) in zip(panels, models.items(), strict=True):
        plots.features(axes, model.coefs_[0].T.reshape(-1, 1, 28, 28))
        axes.set_title(f"rate {p:g}")
        rows.append({"rate": p, "squared error per pixel": -model.score(X), "epochs": model.max_iter})
    comparison = "In the paper the errors are alike, and only dropout's units are strokes and spots."
    return Outcome(rows, "Autoencoders of 256 ReLUs.", figure, comparison)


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
    split, schedule = read_mnist(lab), epochs(lab, 15) | {"batch_size": 512}
    rates, fixed, kept = (0.0, 0.2, 0.4, 0.6, 0.8, 0.9), widths(lab, 2048) * 3, widths(lab, 256, 256, 512)
    sweeps = {
        named(fixed): [fixed for _ in rates],
        f"{named(kept)} kept": [tuple(round(size / (1 - p)) for size in kept) for p in rates],
    }
    # The radius is 5 under the paper's scaling. A fixed one would let the noise of a high rate swamp the signal.
    trials = [
        Trial(f"{name}, rate {p:g}", adam(sizes) | schedule | {"dropout": p, "max_norm": 5 * (1 - p)}, split)
        for name, shapes in sweeps.items()
        for p, sizes in zip(rates, shapes, strict=True)
    ]
    found = iter(lab.measure(trials))
    rows: list[Json] = [{"rate": p} for p in rates]
    figure, panels = plots.panels(2)
    for axes, name, paper in zip(panels, sweeps, (2.7, 1.7), strict=True):
        runs = [next(found) for _ in rates]
        test, training = [run["error"] for run in runs], [run["train_error"] for run in runs]
        plots.lines(axes, {"test": (rates, test), "training": (rates, training)}, f"rate, {name}", "error, %")
        for row, error in zip(rows, test, strict=True):
            row |= {name: error, f"paper, {name}": paper if row["rate"] == 0.9 else None}
    note = f"Test error in per cent; {len(split.y):,} images, {schedule['max_iter']} epochs, no input dropout."
    return Outcome(rows, note, figure, "The paper is flat from 0.2 to 0.6 at fixed width, and best near 0.4 otherwise.")


def data_size(lab: Lab) -> Outcome:
    split, hidden = read_mnist(lab), widths(lab, 1024, 1024, 2048)
    sizes = [size for size in (100, 500, 1000, 5000, 10_000, 50_000) if size <= len(split.y)] or [len(split.y)]
    rows: list[Json] = []
    trials = []
    for size in sizes:
        epoch_steps = math.ceil(size / 128)
        count = lab.by_scale(8, max(3000 // epoch_steps, 40), 10**6 // epoch_steps)
        net = sgd(hidden, 0.05) | MAX_NORM | {"max_iter": count, "warmup": 0.1}
        longer = lab.by_scale(count, max(count, 120), count)  # dropout takes more epochs to fit its images
        rows.append({"images": size, "epochs": count, "epochs with dropout": longer})
        some = split.training_on(slice(size))
        trials.append(Trial(f"{size} images, no dropout", net, some))
        trials.append(Trial(f"{size} images, dropout", net | DROPOUT | {"max_iter": longer}, some))
    for (row, name), found in zip(product(rows, _VARIANTS), lab.measure(trials), strict=True):
        row[name] = found["error"]
    figure, (axes,) = plots.panels(size=(6, 3.8))
    plots.lines(axes, {name: (sizes, [row[name] for row in rows]) for name in _VARIANTS}, "training images", _ERROR)
    plots.log_scale(axes.xaxis)
    plots.log_scale(axes.yaxis)
    comparison = "In the paper, dropout gains nothing at 100 and 500; its gain grows, then shrinks."
    return Outcome(rows, f"Test error in per cent; {named(hidden)} ReLUs.", figure, comparison)


def averaging(lab: Lab) -> Outcome:
    counts = (1, 2, 5, 10, 20, 30, 50, 80, 120)

    def averaged(model: DropoutClassifier, split: Split) -> Json:
        runs = (model.predict_samples(split.X_test, max(counts), seed).cumsum(axis=0) for seed in range(3))
        wrong = [[np.mean(model.classes_[sums[k - 1].argmax(axis=1)] != split.y_test) for k in counts] for sums in runs]
        return errors(model, split) | {"sampled": (100 * np.mean(wrong, axis=0)).tolist()}

    sizes = widths(lab, 1024, 1024)
    net = sgd(sizes) | DROPOUT | MAX_NORM | epochs(lab, 20)
    (found,) = lab.measure([Trial("averaging", net, read_mnist(lab), averaged)])
    figure, (axes,) = plots.panels(size=(6, 3.8))
    axes.axhline(found["error"], color=plots.GREY, linestyle=":", label="weight scaling")
    plots.lines(axes, {"mean of sampled nets": (counts, found["sampled"])}, "nets", _ERROR)
    sampled = zip(counts, found["sampled"], strict=True)
    rows = [{"nets": k, "sampled": error, "weight scaling": found["error"]} for k, error in sampled]
    note = f"Test error in per cent, over three draws; {named(sizes)} ReLUs, {net['max_iter']} epochs."
    return Outcome(rows, note, figure, "The paper's are level at about 50.")
