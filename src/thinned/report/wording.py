"""Scores in words, for the command line and the page."""

import math

from thinned.report.class_scores import without_recalls

HOLDS_FOR = {
    "similar rows": "new rows like those in training",
    "new groups": "new groups",
    "later rows": "rows later than those in training",
    "validation set": "rows like those of the validation set",
    "test set": "rows like those of the test set",
}
_NAMES = {"top5_error": "top-5 error", "rmse": "RMSE", "mae": "MAE", "r2": "R2", "roc_auc": "ROC AUC"}
_NAMES |= {"poisson_deviance": "Poisson deviance"}
_PERCENTAGES = ("accuracy", "error", "top5_error", "label_error", "balanced_accuracy", "share_below")


def spelt_scores(scores: dict[str, float]) -> dict[str, str]:
    """Each one's name and value, without the rows, the recalls and those that could not be measured."""
    names = _NAMES | ({"error": "top-1 error"} if "top5_error" in scores else {})
    return {
        names.get(name, name.replace("_", " ")): f"{value:.2%}" if name in _PERCENTAGES else _plain(value)
        for name, value in without_recalls(scores).items()
        if name != "rows" and not math.isnan(value)
    }


def _plain(value: float) -> str:
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:.5g}"
