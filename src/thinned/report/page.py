"""The report as one HTML page. Users' text only ever reaches it through the template's escaping."""

import base64
import math
from collections.abc import Iterator
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from thinned.model.targets import Classes
from thinned.report import plots

if TYPE_CHECKING:
    from thinned.report.diagnosis import Diagnosis

_MOST_LISTED = 100


def render(diagnosis: "Diagnosis") -> str:
    figures = []
    for title, caption, draw in _figures(diagnosis):
        figure, (axes,) = plots.panels()
        draw(axes, diagnosis)
        figures.append((title, caption, base64.b64encode(plots.png(figure)).decode()))
    model, template = diagnosis.model, files("thinned.report").joinpath("page.html").read_text("utf-8")
    return jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        d=diagnosis,
        target=", ".join(model.target_names_ or ()),
        figures=figures,
        classes=_classes(diagnosis)[:_MOST_LISTED],
        columns=model.encoder_.describe(),
        most=_MOST_LISTED,
        settings=model.recipe_.to_json(),
    )


def _figures(d: "Diagnosis") -> Iterator[tuple[str, str, Any]]:
    yield "Learning curves", "Dropout is off for these. A dot marks the weights that were kept.", _curves
    if isinstance(d.evaluation.ensemble.targets, Classes):
        yield (
            "Calibration",
            "Below the diagonal, predictions claim more than they deliver.",
            _calibration,
        )
    else:
        yield "Residuals", "A curve is a pattern that the net missed; a fan, noise that grows.", _residuals
    if d.hidden:
        yield "Activations", "A peak at zero is a sparse code, which dropout encourages.", _activations
        yield "Weight norms", "Of each hidden unit's incoming weights.", _norms
    if (images := _first_layer_images(d)) is not None:
        caption = "Strokes work alone; static is co-adapted, or untrained."
        yield "First-layer features", caption, lambda axes, _: plots.features(axes, images)
    if d.sweep is not None:
        table = d.sweep.pivot(index="rate", columns="l2", values="held_out_loss")
        caption = "Single nets, trained to the end. Top left is the unregularised twin."
        yield "What each regulariser buys", caption, lambda axes, _: plots.grid(axes, table, "held-out loss")


def _curves(axes: Axes, d: "Diagnosis") -> None:
    for member, history in d.model.history_.groupby("network"):
        kept = history[history.epoch == d.model.best_epochs_[member]]
        for name, color in (("train", plots.COLORS[0]), ("validation", plots.COLORS[1])):
            if history[f"{name}_loss"].notna().any():
                axes.plot(
                    history.epoch, history[f"{name}_loss"], color=color, linewidth=1, label=None if member else name
                )
                axes.plot(kept.epoch, kept[f"{name}_loss"], "o", color=color, markersize=4)
    axes.axhline(d.held_out_loss, color=plots.COLORS[2], linestyle="--", linewidth=1, label="held out")
    axes.axhline(d.constant_loss, color=plots.GREY, linestyle=":", linewidth=1, label="constant")
    axes.set(
        xlabel="epoch",
        ylabel="loss",
        ylim=(0, max(2 * d.held_out_loss, 1.1 * min(d.constant_loss, 5 * d.held_out_loss), 1e-9)),
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False, ncols=2, fontsize="small")


def _calibration(axes: Axes, d: "Diagnosis") -> None:
    coder: Any = d.evaluation.ensemble.targets
    claimed, truth = d.evaluation.predictions, d.evaluation.truth
    if not coder.is_multilabel:
        claimed, truth = claimed.max(axis=1), truth[np.arange(len(truth)), claimed.argmax(axis=1)]
    claimed, truth = claimed.ravel(), truth.ravel()
    bins = np.array_split(np.argsort(claimed), min(max(len(claimed) // 40, 1), 12))
    means = np.array([(claimed[rows].mean(), truth[rows].mean()) for rows in bins])
    axes.plot([means.min(), 1], [means.min(), 1], color=plots.GREY, linestyle=":")
    axes.plot(*means.T, marker="o", markersize=4)
    axes.set(xlabel="predicted probability", ylabel="share that is right")


def _residuals(axes: Axes, d: "Diagnosis") -> None:
    rows = slice(None, None, math.ceil(len(d.evaluation.truth) / 3000))
    predictions, truth = d.evaluation.predictions[rows, 0], d.evaluation.truth[rows, 0]
    axes.scatter(predictions, truth - predictions, s=8, alpha=0.4, linewidths=0)
    axes.axhline(0, color=plots.GREY, linestyle=":")
    axes.set(
        xlabel="prediction" + " of the first output" * (d.evaluation.truth.shape[1] > 1), ylabel="truth − prediction"
    )
    axes.locator_params(nbins=5)


def _activations(axes: Axes, d: "Diagnosis") -> None:
    plots.histograms(axes, {f"layer {i}": layer.activations for i, layer in enumerate(d.hidden, 1)}, "activation")
    axes.set_yscale("log")


def _norms(axes: Axes, d: "Diagnosis") -> None:
    if radius := d.model.recipe_.max_norm:
        axes.axvline(radius, color=plots.GREY, linestyle=":", label="max-norm")
    plots.histograms(axes, {f"layer {i}": layer.norms for i, layer in enumerate(d.hidden, 1)}, "norm")


def _first_layer_images(d: "Diagnosis") -> np.ndarray | None:
    """Of a conv net, or of a dense one whose inputs look like the pixels of a square image."""
    if not d.hidden:
        return None
    weights, encoder = d.model.networks_[0].weights[0], d.model.encoder_
    if weights.ndim == 4:
        return weights
    side, sources = math.isqrt(encoder.n_features), getattr(encoder, "output_columns", np.arange(len(weights)))
    if side < 8 or side**2 != encoder.n_features or d.evaluation.X.shape[1] > side**2 or d.evaluation.X.min() < 0:
        return None
    liveliest = np.argsort(-d.hidden[0].activations.std(axis=0))[:64] * (
        weights.shape[1] // d.hidden[0].activations.shape[1]
    )
    images = np.zeros((len(liveliest), side**2))
    images[:, sources] = weights[:, liveliest].T
    return images.reshape(-1, 1, side, side)


def _classes(d: "Diagnosis") -> list[tuple[Any, int, float]]:
    """Each class's label, held-out rows and recall, worst first."""
    coder, predictions, truth = d.evaluation.ensemble.targets, d.evaluation.predictions, d.evaluation.truth
    if not isinstance(coder, Classes):
        return []
    chosen = (
        predictions > 0.5 if coder.is_multilabel else predictions.argmax(axis=1)[:, None] == np.arange(truth.shape[1])
    )
    labels = coder.names if coder.is_multilabel and coder.names else coder.classes
    rows = zip(labels, truth.sum(axis=0), (chosen * truth).sum(axis=0), strict=True)
    return sorted(((label, int(count), found / count) for label, count, found in rows if count), key=lambda row: row[2])
