"""The tables with dates, groups, rare classes, counts or skew, and the boosting peer that runs beside us on them."""

from pathlib import Path
from typing import Any

import pandas as pd


def read(folder: Path, name: str) -> tuple[pd.DataFrame, pd.Series, Any]:
    """X, y and the table's row of the index. Rows with a time are in its order."""
    about = pd.read_csv(folder / "awkward" / "index.csv", index_col="name", keep_default_na=False).loc[name]
    X = pd.read_csv(folder / "awkward" / f"{name}.csv.gz", keep_default_na=False, na_values=[""])
    X = X.astype(dict.fromkeys(filter(None, about.categorical.split("|")), "category"))
    if time := about.time_column:
        X[time] = pd.to_datetime(X[time], dayfirst=name == "store_sales")
        X = X.sort_values(time, kind="stable", ignore_index=True)
    return X, X.pop(about.target), about


def for_boosting(X: pd.DataFrame) -> pd.DataFrame:
    """Text as categories, and each date as the numbers that a careful user would give a tree."""
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude=["number", "datetime"]), "category"))
    for name in X.select_dtypes("datetime"):
        dates = X.pop(name).dt
        parts = {"year": dates.year, "day": dates.dayofyear, "weekday": dates.weekday, "hour": dates.hour}
        X = X.assign(**{f"{name}_{part}": values for part, values in parts.items()})
    return X.set_axis([f"column{j}" for j in range(X.shape[1])], axis=1)
