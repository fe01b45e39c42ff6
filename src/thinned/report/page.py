"""The report as one HTML page. Users' text only ever reaches it through the template's escaping."""

import base64
import math
from collections.abc import Callable, Iterator
from importlib.resources import files
from typing import cast

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from thinned.model.targets import Classes
from thinned.report import plots
from thinned.report.class_scores import recalls
from thinned.report.effects import Effect
from thinned.report.findings import Findings
from thinned.report.wording import HOLDS_FOR, spelt_scores

_MOST_LISTED, _MOST_RANKED = 100, 15

Draw = Callable[[Axes, Findings], None]


def render(findings: Findings) -> str:
    model, effects = findings.model, findings.effects
    template = files("thinned.report").joinpath("page.html").read_text("utf-8")
    scores = [(findings.holds_for, findings.scores), (HOLDS_FOR["later rows"], findings.later_scores)]
    return jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        findings=findings,
        target=", ".join(model.target_names_ or ()),
        scores=[(rows, found["rows"], spelt_scores(found)) for rows, found in scores if found],
        effects=effects,
        importances=[*effects.importances.iloc[:_MOST_RANKED].items()] if effects else [],
        effect_image=lambda effect: _image(lambda axes, _: _effect(axes, effect), findings, size=(3.6, 2.4)),
        fit_figures=[(title, caption, _image(draw, findings)) for title, caption, draw in _fit_figures(findings)],
        unit_figures=[(title, caption, _image(draw, findings)) for title, caption, draw in _unit_figures(findings)],
        classes=_classes(findings)[:_MOST_LISTED],
        columns=model.encoder_.describe(),
        most=_MOST_LISTED,
        recipes=[recipe.to_json() for recipe in model.model_.recipes],
        shares=model.model_.shares,
    )


def _image(draw: Draw, findings: Findings, size: tuple[float, float] = (4.6, 3.2)) -> str:
    figure, (axes,) = plots.panels(size=size)
    draw(axes, findings)
    return base64.b64encode(plots.png(figure)).decode()


def _fit_figures(findings: Findings) -> Iterator[tuple[str, str, Draw]]:
    if isinstance(findings.evaluation.model.targets, Classes):
        yield "Calibration", "Below the diagonal, predictions claim more than they deliver.", _calibration
    else:
        yield "Residuals", "A curve is a pattern that the net missed; a fan, noise that grows.", _residuals
    yield "Learning curves", "Dropout is off for these. A dot marks the epoch that was chosen.", _curves
    if findings.sweep is not None:
        table = findings.sweep.pivot(index="rate", columns="l2", values="held_out_loss")
        caption = "Single nets, trained to the end. Top left is the unregularised twin."
        yield "What each regulariser buys", caption, lambda axes, _: plots.grid(axes, table, "held-out loss")


def _unit_figures(findings: Findings) -> Iterator[tuple[str, str, Draw]]:
    if findings.hidden:
        yield "Activations", "A peak at zero is a sparse code, which dropout encourages.", _activations
        yield "Weight norms", "Of each hidden unit's incoming weights.", _norms
    if (images := _first_layer_images(findings)) is not None:
        caption = "Strokes work alone; static is co-adapted, or untrained."
        yield "First-layer features", caption, lambda axes, _: plots.features(axes, images)


def _effect(axes: Axes, effect: Effect) -> None:
    """A category's effect is a table on the page, whose font has every script."""
    axes.axhline(0, color=plots.GREY, linestyle=":")
    axes.scatter(effect.values, effect.parts, s=8, alpha=0.5, linewidths=0)
    if effect.values.dtype.kind == "M":
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def _curves(axes: Axes, findings: Findings) -> None:
    for member, history in findings.model.history_.groupby("network"):
        kept = history[history.epoch == findings.model.best_epochs_[member]]
        for name, color in (("train", plots.COLORS[0]), ("validation", plots.COLORS[1])):
            if history[f"{name}_loss"].notna().any():
                axes.plot(
                    history.epoch, history[f"{name}_loss"], color=color, linewidth=1, label=None if member else name
                )
                axes.plot(kept.epoch, kept[f"{name}_loss"], "o", color=color, markersize=4)
    axes.axhline(findings.held_out_loss, color=plots.COLORS[2], linestyle="--", linewidth=1, label="held out")
    axes.axhline(findings.constant_loss, color=plots.GREY, linestyle=":", linewidth=1, label="constant")
    axes.set(
        xlabel="epoch",
        ylabel="loss",
        ylim=(0, max(2 * findings.held_out_loss, 1.1 * min(findings.constant_loss, 5 * findings.held_out_loss), 1e-9)),
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False, ncols=2, fontsize="small")


def _calibration(axes: Axes, findings: Findings) -> None:
    targets = cast(Classes, findings.evaluation.model.targets)
    claimed, truth = findings.evaluation.predictions, findings.evaluation.truth
    if not targets.is_multilabel:
        claimed, truth = claimed.max(axis=1), truth[np.arange(len(truth)), claimed.argmax(axis=1)]
    claimed, truth = claimed.ravel(), truth.ravel()
    bins = np.array_split(np.argsort(claimed), min(max(len(claimed) // 40, 1), 12))
    means = np.array([(claimed[rows].mean(), truth[rows].mean()) for rows in bins])
    axes.plot([means.min(), 1], [means.min(), 1], color=plots.GREY, linestyle=":")
    axes.plot(*means.T, marker="o", markersize=4)
    axes.set(xlabel="predicted probability", ylabel="share that is right")


def _residuals(axes: Axes, findings: Findings) -> None:
    rows = slice(None, None, math.ceil(len(findings.evaluation.truth) / 3000))
    predictions, truth = findings.evaluation.predictions[rows, 0], findings.evaluation.truth[rows, 0]
    axes.scatter(predictions, truth - predictions, s=8, alpha=0.4, linewidths=0)
    axes.axhline(0, color=plots.GREY, linestyle=":")
    axes.set(
        xlabel="prediction of the first output" if findings.evaluation.truth.shape[1] > 1 else "prediction",
        ylabel="truth − prediction",
    )
    axes.locator_params(nbins=5)


def _activations(axes: Axes, findings: Findings) -> None:
    plots.histograms(
        axes, {f"layer {i}": layer.activations for i, layer in enumerate(findings.hidden, 1)}, "activation"
    )
    axes.set_yscale("log")


def _norms(axes: Axes, findings: Findings) -> None:
    if radius := findings.model.recipe_.max_norm:
        axes.axvline(radius, color=plots.GREY, linestyle=":", label="max-norm")
    plots.histograms(axes, {f"layer {i}": layer.norms for i, layer in enumerate(findings.hidden, 1)}, "norm")


def _first_layer_images(findings: Findings) -> np.ndarray | None:
    """Of a conv net, or of a dense one whose inputs look like the pixels of a square image."""
    if not findings.hidden:
        return None
    weights, encoder = findings.model.networks_[0].weights[0], findings.model.encoder_
    if weights.ndim == 4:
        return weights
    side, sources = math.isqrt(encoder.n_features), getattr(encoder, "output_columns", np.arange(len(weights)))
    if side < 8 or side**2 != encoder.n_features or findings.encoded.shape[1] > side**2 or findings.encoded.min() < 0:
        return None
    liveliest = np.argsort(-findings.hidden[0].activations.std(axis=0))[:64] * (
        weights.shape[1] // findings.hidden[0].activations.shape[1]
    )
    images = np.zeros((len(liveliest), side**2))
    images[:, sources] = weights[:, liveliest].T
    return images.reshape(-1, 1, side, side)


def _classes(findings: Findings) -> list[tuple[str, int, float]]:
    """Each class's label, held-out rows and recall, worst first."""
    targets = findings.evaluation.model.targets
    if not isinstance(targets, Classes):
        return []
    names = map(str, targets.column_labels.tolist())
    counts = dict(zip(names, findings.evaluation.truth.sum(axis=0), strict=True))
    return [(name, int(counts[name]), recall) for name, recall in recalls(findings.scores).items()]
