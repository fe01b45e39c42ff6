"""Draw error against fit time: our results from `arena.py`, and those that TabArena has published for its tables."""

from pathlib import Path

import pandas as pd
from arena import ratios, results
from common import arguments, geometric_mean

from thinned.report import plots

OURS = {"one network": "thinned, one network", "defaults": "thinned", "tune": "thinned, tuned"}
FOUNDATION = ("TabPFN", "TabICL", "TabDPT", "Mitra", "LimiX", "SAP-RPT", "OrionMSP", "TabFlex", "TabSTAR", "iLTM")
NAMED = {  # with the label's offset, in points
    "CatBoost (default)": (5, 2),
    "LightGBM (default)": (5, 0),
    "RealMLP (default)": (5, 0),
    "TabM (default)": (5, -3),
    "CatBoost (tuned + ensemble)": (-118, -3),
    "RealMLP (tuned + ensemble)": (-60, -11),
    "TabPFN-v2.6 (default)": (5, -7),
    "AutoGluon 1.5 (extreme, 4h)": (5, -2),
}


def published(folder: Path) -> pd.DataFrame:
    """Over the published figures of CatBoost's defaults, for the methods that ran on every table."""
    found = pd.read_csv(folder / "arena" / "published.csv")
    tables = [found.pivot_table(column, "dataset", "method").dropna(axis=1) for column in ("train_seconds", "error")]
    means = [table.div(table["CatBoost (default)"], axis=0).apply(geometric_mean) for table in tables]
    return pd.concat(means, axis=1, keys=["time", "error"])


if __name__ == "__main__":
    theirs = published(arguments(__doc__).parse_args().data)
    figure, (axes,) = plots.panels(size=(7.5, 4.4))
    is_foundation = theirs.index.str.contains("|".join(FOUNDATION))
    axes.scatter(*theirs[~is_foundation].T.to_numpy(), s=16, color="#aaaaaa", label="published")
    axes.scatter(
        *theirs[is_foundation].T.to_numpy(), s=20, marker="^", color=plots.COLORS[1], label="published, pretrained"
    )
    for name, offset in NAMED.items():
        axes.annotate(name, theirs.loc[name], offset, textcoords="offset points", fontsize=8)
    times, errors = (ratios(results(), column) for column in ("seconds", "error"))
    for method, label in OURS.items():
        point = geometric_mean(times[method].dropna()), geometric_mean(errors[method].dropna())
        axes.scatter(*point, s=45, color=plots.COLORS[0])
        axes.annotate(label, point, (-10, -13), textcoords="offset points", fontsize=9, color=plots.COLORS[0])
    axes.axhline(1, color=plots.GREY, linestyle=":", linewidth=1)
    axes.set(xscale="log", ylim=(0.84, 1.15), xlabel="fit time over CatBoost's", ylabel="error over CatBoost's")
    axes.legend(loc="lower left")
    (Path(__file__).parent.parent / "docs" / "images" / "arena.png").write_bytes(plots.png(figure))
