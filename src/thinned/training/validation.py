"""What the validation is to stand for: similar rows, new groups or later rows. `splits.py` draws the usual folds."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from thinned._support.types import RowNumbers
from thinned.engines import Examples
from thinned.model.calibration import feature_values
from thinned.model.held_out import Kind, SeenRows
from thinned.training.copies import Groups
from thinned.training.dates import date_features
from thinned.training.encoding import Data, Encoded
from thinned.training.splits import Split, split_rows
from thinned.training.tasks import Classification, Reconstruction, Task

_FEWEST_UNSEEN = 10


@dataclass(frozen=True, eq=False)
class Scheme:
    kind: Kind = "similar rows"
    groups: Groups | None = None  # the user's, or else equal for the copies of a row
    given: Sequence[Split] = ()  # by `cv`; if they are in time, the latest first

    @property
    def n_groups(self) -> int:
        """The user's, if any."""
        return int(self.groups.max()) + 1 if self.groups is not None and self.kind == "new groups" else 0

    def splits(self, data: Examples, n_networks: int, fraction: float, seed: int) -> list[Split]:
        if self.given:
            weighty = [Split(*(rows[data.weights[rows] > 0] for rows in split)) for split in self.given]
            return [weighty[member % len(weighty)] for member in range(n_networks)]
        return split_rows(data, n_networks, fraction, seed, self.groups, must_keep_groups=bool(self.n_groups))

    def still_held_out(self, splits: list[Split], data: Examples, seen: SeenRows | None) -> list[Split]:
        """For a fit that goes on: each network holds out the rows that it did before, and none that it trained on."""
        if not len(splits[0].held_out):
            return splits
        kept = []
        if seen is not None:
            places = _with_occurrence(seen.hashes).get_indexer(_with_occurrence(data.row_hashes))
            is_known = places >= 0
            kept = [
                self._kept(split, is_known, is_known & has_trained[places])
                for split, has_trained in zip(splits, seen.has_trained, strict=True)
            ]
        if kept and all(
            len(new.training) and len(new.held_out) >= min(len(old.held_out) / 2, _FEWEST_UNSEEN)
            for new, old in zip(kept, splits, strict=True)
        ):
            return kept
        warnings.warn(
            "the earlier fit may have trained on rows that are now held out, which flatters their scores and error "
            "bars. Pass X_val; or hold rows out from the first fit on, and set warm_start=True before you save",
            stacklevel=2,
        )
        return splits

    def _kept(self, split: Split, is_known: np.ndarray, has_trained: np.ndarray) -> Split:
        if self.groups is not None:  # new rows of a known group go where it is
            is_known, has_trained = (np.isin(self.groups, self.groups[rows]) for rows in (is_known, has_trained))
        if self.given:
            return split._replace(held_out=split.held_out[~has_trained[split.held_out]])
        rows = np.union1d(*split)
        is_held_out = np.where(is_known[rows], ~has_trained[rows], np.isin(rows, split.held_out))
        return Split(rows[~is_held_out], rows[is_held_out])


def given_scheme(task: Task, given: Data, rows: RowNumbers | None, encoded: Encoded, cv: object) -> Scheme | None:
    """The one that the user asks for, if any. `given` is the data with all its rows, of which `rows` were encoded."""
    if cv is None and given.groups is None:
        return None
    if encoded.validation is not None:
        raise ValueError(f"{'groups' if cv is None else 'cv'} is not allowed with X_val, as no rows of X are held out")
    groups = None if given.groups is None else _numbered_groups(given.groups, given.n_rows)
    splits = []
    if cv is not None:
        splits = _splits_by_cv(cv, given, groups, isinstance(task, Classification))
        splits = _among(rows, splits)
    if groups is not None:
        groups = groups if rows is None else np.unique(groups[rows], return_inverse=True)[1]
        if not groups.any():
            raise ValueError("groups has only one group, so none can be held out")
    X = encoded.training.X
    orders = [np.arange(X.shape[0]), *(feature_values(X, feature) for feature in date_features(encoded.encoder))]
    if splits and not isinstance(task, Reconstruction) and (latest_first := _in_time(splits, orders)):
        return Scheme("later rows", groups, latest_first)
    return Scheme("similar rows" if groups is None else "new groups", groups, splits)


def _numbered_groups(groups: ArrayLike, n_rows: int) -> Groups:
    """From 0 up."""
    labels = groups if isinstance(groups, pd.Series) else np.asarray(groups)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.shape != (n_rows,):
        raise ValueError(f"groups has shape {labels.shape}, but X has {n_rows} rows: give one label for each row")
    numbers = pd.factorize(labels)[0]
    if numbers.min(initial=0) < 0:
        raise ValueError(f"groups has a gap in row {numbers.argmin()}: give every row a group")
    return numbers.astype(np.int64)


def _splits_by_cv(cv: Any, data: Data, groups: Groups | None, has_classes: bool) -> list[Split]:
    """As scikit-learn reads `cv`, except that a number of folds keeps groups together."""
    from sklearn.model_selection import GroupKFold, check_cv

    is_count = isinstance(cv, int | np.integer)
    splitter = GroupKFold(cv) if is_count and groups is not None else check_cv(cv, data.y, classifier=has_classes)
    pairs = splitter.split(data.X, data.y, data.groups)
    splits = [Split(*(_as_row_numbers(rows, data.n_rows) for rows in pair)) for pair in pairs]
    if not splits:
        raise ValueError("cv gave no splits. A generator can be used only once: pass a splitter or a list")
    for training, held_out in splits:
        if np.isin(held_out, training).any():
            raise ValueError("cv holds out rows that it also trains on")
        if groups is not None and np.isin(groups[held_out], groups[training]).any():
            raise ValueError("cv puts rows of one group on both sides: use one such as GroupKFold, or leave out groups")
    return splits


def _among(rows: RowNumbers | None, splits: Sequence[Split]) -> list[Split]:
    """The splits in terms of those rows alone, if some others were left out."""
    if rows is not None:
        splits = [Split(*(np.flatnonzero(np.isin(rows, part)) for part in split)) for split in splits]
    if not all(len(part) for split in splits for part in split):
        raise ValueError("cv gave a split with no rows to train on, or none to hold out")
    return list(splits)


def _in_time(splits: Sequence[Split], orders: Sequence[np.ndarray]) -> list[Split] | None:
    """The splits, the latest first, if in one of those orders they all hold out what comes after their training."""
    for order in orders:
        if all(order[training].max() <= order[held_out].min() for training, held_out in splits):
            return sorted(splits, key=lambda split: -order[split.held_out].min())
    return None


def _as_row_numbers(rows: ArrayLike, n_rows: int) -> RowNumbers:
    try:
        return np.sort(np.arange(n_rows)[np.asarray(rows)]) if np.size(rows) else np.arange(0)
    except IndexError as error:
        raise ValueError(f"cv names rows that X does not have: {error}") from None


def _with_occurrence(hashes: np.ndarray) -> pd.Index:
    """Equal rows are told apart by their order."""
    return pd.MultiIndex.from_arrays([hashes, pd.Series(hashes).groupby(hashes).cumcount()])
