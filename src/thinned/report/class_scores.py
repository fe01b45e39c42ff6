"""The scores that show what accuracy hides when a class is rare."""

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from thinned._support.types import Doubles
from thinned.model.targets import Classes

_RECALL = "recall_"
_MOST_RANKED = 100  # classes; each takes two sorts of all the rows


def class_scores(
    targets: Classes, truth: NDArray[np.bool_], probabilities: Doubles, weights: Doubles
) -> dict[str, float]:
    """From arrays of shape (rows, classes). A class without rows has no recall, and enters no average."""
    actual: np.ndarray
    predicted: np.ndarray
    if targets.is_multilabel:
        actual, predicted = truth, probabilities > 0.5
    else:
        actual, predicted = truth.argmax(axis=1), probabilities.argmax(axis=1)
    names = targets.column_labels.tolist()
    recall = metrics.recall_score(
        actual, predicted, labels=range(len(names)), average=None, sample_weight=weights, zero_division=np.nan
    )
    found = _ranking_scores(targets, truth, probabilities, weights) if len(names) <= _MOST_RANKED else {}
    if not targets.is_multilabel:
        found["balanced_accuracy"] = float(np.nanmean(recall))
    return found | {f"{_RECALL}{name}": float(value) for name, value in zip(names, recall, strict=True)}


def recalls(scores: dict[str, float]) -> dict[str, float]:
    """By class, the lowest first, without the classes that had no rows."""
    found = {name.removeprefix(_RECALL): value for name, value in scores.items() if name.startswith(_RECALL)}
    measured = [(name, value) for name, value in found.items() if not np.isnan(value)]
    return dict(sorted(measured, key=lambda pair: pair[1]))


def without_recalls(scores: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in scores.items() if not name.startswith(_RECALL)}


def _ranking_scores(
    targets: Classes, truth: NDArray[np.bool_], probabilities: Doubles, weights: Doubles
) -> dict[str, float]:
    counts = truth[weights > 0].sum(axis=0)
    ranked = [column for column, count in enumerate(counts) if 0 < count < np.count_nonzero(weights)]
    if not ranked:
        return {"roc_auc": np.nan, "average_precision": np.nan}
    if len(counts) == 2 and not targets.is_multilabel:
        ranked = [targets.positive]  # the precision of the common class would flatter any model
    pairs = [(truth[:, column], probabilities[:, column]) for column in ranked]
    return {
        "roc_auc": float(np.mean([metrics.roc_auc_score(*pair, sample_weight=weights) for pair in pairs])),
        "average_precision": float(
            np.mean([metrics.average_precision_score(*pair, sample_weight=weights) for pair in pairs])
        ),
    }
