"""Whether a target holds classes or amounts. That depends on the data, and not on the format of its file."""

import numpy as np
import pandas as pd
from scipy import sparse

from thinned.cli.inputs import FileInputs, FileOutputs
from thinned.data.cells.problems import warn
from thinned.data.columns.scaling import MANY_COLUMNS
from thinned.data.files.body import as_ranges
from thinned.data.files.labels import MOST_NUMBERED_CLASSES, whole_as_integers
from thinned.data.table import take_rows

_MOST_SLIPS = 0.02  # of the rows


def infer_task(X: FileInputs, y: FileOutputs) -> tuple[str, str]:
    """The task, and the reason for it."""
    values = np.asarray(y)
    distinct = pd.unique(values.ravel())
    if values.ndim > 1:
        has_classes = bool(np.isin(values, (0, 1)).all())
    elif values.dtype.kind in "iuf":
        has_classes = len(distinct) <= 2 or (values.dtype.kind != "f" and _number_classes(X, distinct))
    else:
        has_classes = True
    reason = f"{len(distinct):,} distinct values in the target; see --task"
    return "classification" if has_classes else "regression", reason


def without_stray_fractions(X: FileInputs, y: FileOutputs) -> tuple[FileInputs, FileOutputs]:
    """A few fractions among numbered classes are slips, which must not turn the task into regression."""
    values = np.asarray(y)
    if values.ndim > 1 or values.dtype.kind != "f" or not 0 < np.mean(values % 1 != 0) <= _MOST_SLIPS:
        return X, y
    slips, rows = np.flatnonzero(values % 1), np.flatnonzero(values % 1 == 0)
    classes = whole_as_integers(take_rows(y, rows))
    if not 2 <= len(pd.unique(classes)) <= min(MOST_NUMBERED_CLASSES, len(rows) // 2):
        return X, y
    warn(
        f"skipped {len(slips):,} labelled row(s) ({as_ranges(slips + 1)}) whose target, such as {values[slips[0]]:g}, "
        "is a fraction among whole numbers; --task regression keeps them"
    )
    return take_rows(X, rows), classes


def _number_classes(X: FileInputs, distinct: np.ndarray) -> bool:
    """Whether these whole numbers stand for classes: they are few, or count the classes of images or documents."""
    n_rows = X.shape[0]
    if len(distinct) <= min(MOST_NUMBERED_CLASSES, n_rows // 2):
        return True
    count_up = distinct.min() in (0, 1) and len(distinct) >= 0.9 * distinct.max()
    is_images_or_documents = len(X.shape) != 2 or sparse.issparse(X) or X.shape[1] >= MANY_COLUMNS
    return bool(len(distinct) <= n_rows // 5 and is_images_or_documents and (count_up or len(X.shape) != 2))
