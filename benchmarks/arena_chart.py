"""Draw error against fit time: our results from `arena.py`, and those that TabArena has published for its tables."""

from pathlib import Path

import pandas as pd
from arena import results
from common import arguments, geometric_mean

from thinned.report import plots

OURS = {"one network": "thinned, one network", "defaults": "thinned", "tune": "thinned, tuned", "CatBoost": "CatBoost"}
FOUNDATION = ("TabPFN", "TabICL", "TabDPT", "Mitra", "LimiX", "SAP-RPT", "OrionMSP", "TabFlex", "TabSTAR", "iLTM")
NAMED = {  # with the label's offset, in points
    "CatBoost (default)": (-78, -2),
    "LightGBM (default)": (5, 0),
    "RealMLP (default)": (-40, 5),
    "TabM (default)": (-63, -3),
    "CatBoost (tuned + ensemble)": (-118, -8),
    "RealMLP (tuned + ensemble)": (-120, -2),
    "TabPFN-v2.6 (default)": (7, -2),
    "AutoGluon 1.5 (extreme, 4h)": (5, -2),
}


def summary(found: pd.DataFrame) -> pd.DataFrame:
    """Geometric means for the methods that ran on every table: seconds, and error over the published CatBoost's."""
    times, errors = (found.pivot_table(column, "table", "method").dropna(axis=1) for column in ("seconds", "error"))
    errors = errors.div(errors["CatBoost (default)"], axis=0)
    return pd.DataFrame({"seconds": times.apply(geometric_mean), "error": errors.apply(geometric_mean)})


if __name__ == "__main__":
    published = pd.read_csv(arguments(__doc__).parse_args().data / "arena" / "published.csv")
    points = summary(pd.concat([published.rename(columns={"dataset": "table", "train_seconds": "seconds"}), results()]))
    ours, theirs = points[points.index.isin(list(OURS))], points[~points.index.isin(list(OURS))]
    print(points.loc[[*ours.index, *NAMED]].round(3))
    figure, (axes,) = plots.panels(size=(7.5, 4.4))
    is_foundation = theirs.index.str.contains("|".join(FOUNDATION))
    axes.scatter(
        *theirs[~is_foundation].T.to_numpy(), s=16, color="#aaaaaa", label="published, each bagged eight times"
    )
    axes.scatter(
        *theirs[is_foundation].T.to_numpy(), s=20, marker="^", color=plots.COLORS[1], label="published, pretrained"
    )
    for name, offset in NAMED.items():
        axes.annotate(name, theirs.loc[name], offset, textcoords="offset points", fontsize=8)
    axes.scatter(*ours.T.to_numpy(), s=45, color=plots.COLORS[0], label="measured here, on one core")
    for method, point in ours.iterrows():
        axes.annotate(
            OURS[method],
            point,
            {"defaults": (-12, -14), "tune": (7, -3)}.get(method, (-12, 7)),
            textcoords="offset points",
            fontsize=9,
            color=plots.COLORS[0],
        )
    axes.set(xscale="log", ylim=(0.84, 1.17), xlabel="seconds to fit", ylabel="error over the published CatBoost's")
    axes.legend(loc="lower left", fontsize=8)
    (Path(__file__).parent.parent / "docs" / "images" / "arena.png").write_bytes(plots.png(figure))
