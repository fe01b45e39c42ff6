"""The eleven benchmark tables, and their splits."""

from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.model_selection import train_test_split

CLASSIFICATION = {
    "adult": "income",
    "bank-marketing": "y",
    "credit-g": "class",
    "dna": "Class",
    "letter": "lettr",
    "phoneme": "class",
    "telco-churn": "churn",
    "titanic": "Survived",
}
REGRESSION = {"abalone": "rings", "california-housing": "median_house_value", "diamonds": "price"}
TARGETS = CLASSIFICATION | REGRESSION


def split(folder: Path, name: str, seed: int) -> list[Any]:
    """X_train, X_test, y_train, y_test."""
    X = pd.read_csv(folder / "tabular" / f"{name}.csv", keep_default_na=False, na_values=[""])
    y = X.pop(TARGETS[name])
    return train_test_split(X, y, test_size=0.25, random_state=seed, stratify=y if name in CLASSIFICATION else None)
