"""Plots for the report and the paper's experiments. They use no pyplot, so they need no screen and leave no state."""

import io
import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # told apart with any colour vision
GREY = "#777777"


def panels(count: int = 1, size: tuple[float, float] = (4.6, 3.2)) -> tuple[Figure, list[Axes]]:
    figure = Figure((size[0] * count, size[1]), layout="constrained")
    axes = list(figure.subplots(1, count, squeeze=False)[0])
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
        each.set_prop_cycle(color=COLORS)
    return figure, axes


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return buffer.getvalue()


def log_scale(axis: XAxis | YAxis) -> None:
    """With plain numbers on the ticks."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def lines(axes: Axes, series: Mapping[str, tuple[Sequence[float], Sequence[float]]], x: str, y: str) -> None:
    for label, points in series.items():
        axes.plot(*points, marker="o", markersize=4, label=label)
    axes.set(xlabel=x, ylabel=y)
    axes.legend(frameon=False)


def histograms(axes: Axes, groups: Mapping[str, np.ndarray], label: str) -> None:
    low, high = min(values.min() for values in groups.values()), max(values.max() for values in groups.values())
    edges = np.linspace(min(low, 0), 1.02 * high + 1e-6, 51).tolist()
    for name, values in groups.items():
        shares = np.histogram(values, edges)[0] / values.size
        axes.stairs(shares, edges, label=name, linewidth=1.5)
    axes.set(xlabel=label, ylabel="share")
    axes.legend(frameon=False)


def features(axes: Axes, images: np.ndarray) -> None:
    """Weights of shape (units, channels, height, width) as a mosaic, each unit on its own scale around grey."""
    images = images[:100] if images.shape[1] == 3 else images[:100].mean(axis=1, keepdims=True).repeat(3, axis=1)
    images = 0.5 + images / (2 * np.abs(images).max(axis=(1, 2, 3), keepdims=True) + 1e-12)
    columns = math.ceil(math.sqrt(len(images)))
    rows = math.ceil(len(images) / columns)
    images = np.pad(images, [(0, rows * columns - len(images)), (0, 0), (0, 1), (0, 1)], constant_values=1)
    _, _, height, width = images.shape
    mosaic = images.reshape(rows, columns, 3, height, width).transpose(0, 3, 1, 4, 2)
    axes.imshow(mosaic.reshape(rows * height, columns * width, 3).clip(0, 1), interpolation="nearest")
    axes.set_axis_off()


def grid(axes: Axes, table: pd.DataFrame, title: str, digits: str = ".3g") -> None:
    """A frame of numbers as shaded cells; darker is higher."""
    values = table.to_numpy(float)
    axes.imshow(values, cmap="Blues", aspect="auto")
    dark = 0.4 * np.nanmin(values) + 0.6 * np.nanmax(values)
    for (i, j), value in np.ndenumerate(values):
        axes.text(j, i, f"{value:{digits}}", ha="center", va="center", color="white" if value > dark else "black")
    axes.set_xticks(range(table.shape[1]), [f"{label:g}" for label in table.columns])
    axes.set_yticks(range(table.shape[0]), [f"{label:g}" for label in table.index])
    axes.set(xlabel=table.columns.name, ylabel=table.index.name, title=title)
    axes.spines[:].set_visible(False)
