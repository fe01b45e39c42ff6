"""Error bars from held-out rows: a model of a regressor's errors, and conformal scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from scipy import sparse

from thinned._support.threads import thread_count
from thinned._support.types import Doubles, Matrix
from thinned.model import Model
from thinned.model.calibration import Calibration, steepness
from thinned.model.held_out import HeldOut
from thinned.model.targets import Classes, Values
from thinned.training.blending import Blend
from thinned.training.copies import Groups
from thinned.training.run import Part, Run
from thinned.training.splits import evenly
from thinned.training.spread import learn_spread, measure_skew

_LEAST_LEFT = 0.8  # the scatter is a mean, which a few rows can dominate
_MOST_ROWS = 5000  # coverage is then within about half a point of its aim
_MOST_OF_A_CLASS = 1000
_MOST_TRAINING_ROWS = 512


class _Unseen(NamedTuple):
    """Encoded rows, and a model that never saw them."""

    judge: Model
    X: Matrix
    targets: np.ndarray
    groups: Groups | None = None


def floor_of(targets: Values, *encoded: np.ndarray) -> Doubles:
    """`Calibration.floor`. It is read from the encoded targets, as decoding a zero leaves a rounding error."""
    return np.where(np.min([part.min(axis=0) for part in encoded], axis=0) >= targets.encoded_zero, 0, -np.inf)


def calibrate_classes(targets: Classes, probabilities: Doubles, encoded: np.ndarray, n_groups: int = 0) -> Calibration:
    scores = np.where(targets.decode(encoded), 1 - probabilities, 0).max(axis=1)
    shared = Calibration(evenly(np.sort(scores), _MOST_ROWS)[:, None], n_groups=_count(n_groups))
    if targets.is_multilabel:
        return shared
    labels = encoded.ravel().astype(np.int64)
    ends = np.cumsum(np.bincount(labels, minlength=len(targets.classes)))
    by_class = [evenly(own, _MOST_OF_A_CLASS) for own in np.split(scores[np.lexsort((scores, labels))], ends[:-1])]
    return replace(shared, class_scores=np.concatenate(by_class), class_sizes=np.array([*map(len, by_class)], np.int64))


@dataclass(frozen=True)
class ValueCalibrator:
    """Makes a regressor's `Calibration`."""

    model: Model
    floor: Doubles
    n_jobs: int | None

    def from_training_rows(self, training: Part) -> Calibration:
        """With nothing held out there are no scores, and the training errors stand in for the noise."""
        data, rows = training.data, evenly(training.rows, _MOST_TRAINING_ROWS)
        errors = self.model.targets.decode(data.targets[rows]) - self.model.predict(data.X[rows], self.n_jobs)
        noise = np.square(errors).mean(axis=0)
        return Calibration(np.empty((0, len(noise))), noise, np.ones_like(noise), floor=self.floor)

    def from_runs(self, held_out: HeldOut, blend: Blend, groups: Groups | None) -> Calibration:
        """`groups` has a number for each row of the runs' data."""
        is_shared = held_out.kind == "validation set"  # by all the networks, so their average can be judged
        folds = [0] if is_shared else [fold for fold, run in enumerate(blend.lead) if len(run.validation.rows)]
        parts = []
        for fold in folds:
            data, rows = blend.lead[fold].validation
            rows = evenly(rows, _MOST_ROWS // len(folds) + 1)
            judge = self.model if is_shared else blend.judge(self.model, fold)
            parts.append(_Unseen(judge, data.X[rows], data.targets[rows], None if groups is None else groups[rows]))
        if held_out.kind == "later rows":
            return self._measure(parts, is_later=True)[0]
        found, expected = self._measure(parts, has_groups=held_out.kind == "new groups")
        optimism = [_optimism([runs[fold] for fold in folds], _n_independent(parts[0])) for runs in blend.runs]
        factor = np.full_like(found.noise, blend.weights @ optimism)
        if len(parts) > 2 and len(parts) * len(blend.runs) == len(self.model.networks):
            factor *= self._left_after_averaging(parts, expected)
        return replace(found, noise=factor * found.noise, gain=factor * found.gain)

    def from_rows(self, X: Matrix, targets: np.ndarray) -> Calibration:
        """From encoded rows that no network has seen."""
        return self._measure([_Unseen(self.model, X, targets)])[0]

    def _measure(
        self, parts: Sequence[_Unseen], has_groups: bool = False, is_later: bool = False
    ) -> tuple[Calibration, Doubles]:
        """Also gives the variance that it expects of each row's error.

        What the errors on later rows lean to, or which rows have large ones, need not last; so neither is learnt.
        """
        targets = cast(Values, self.model.targets)
        encoded = np.concatenate([part.targets for part in parts])
        groups = None if parts[0].groups is None else np.concatenate([cast(Groups, part.groups) for part in parts])
        predictions = np.concatenate([part.judge.predict(part.X, self.n_jobs) for part in parts])
        variance = np.concatenate([part.judge.dropout_variance(part.X, self.n_jobs) for part in parts])
        errors = targets.decode(encoded) - predictions
        noise, gain = np.transpose([_fit_variance(*pair) for pair in zip(errors.T**2, variance.T, strict=True)])
        expected = noise + gain * variance

        spread, n_independent = None, len(errors) if groups is None else len(pd.unique(groups))
        if self.model.recipe.network is None and not is_later:
            stack = np.vstack if isinstance(parts[0].X, np.ndarray) else sparse.vstack
            X = stack([part.X for part in parts])
            if learnt := learn_spread(
                X, errors / np.sqrt(expected), groups, self.model.seed, thread_count(self.n_jobs)
            ):
                spread, factors = learnt
                level = (np.square(errors / factors) / expected).mean(axis=0)
                noise, gain, expected = level * noise, level * gain, level * expected * np.square(factors)
        errors /= np.sqrt(expected)
        at_floor = (encoded == targets.encoded_zero) & (self.floor == 0)
        skew = measure_skew(predictions, errors, at_floor, n_independent, is_two_sided=not is_later)
        below, above = steepness(skew, predictions)
        scores = np.sort(np.maximum(-errors * below, errors * above), axis=0)
        return Calibration(
            scores, noise, gain, spread, skew, self.floor, _count(n_independent if has_groups else 0)
        ), expected

    def _left_after_averaging(self, parts: Sequence[_Unseen], expected: Doubles) -> Doubles:
        """A single net's error includes its scatter about the others, most of which averaging removes.

        It is measured among the nets that trained on these rows. They agree more than on new ones: the safe side.
        """
        scatter = [
            np.var([other.judge.predict(part.X, self.n_jobs) for other in parts if other is not part], axis=0, ddof=1)
            for part in parts
        ]
        return np.maximum(1 - (1 - 1 / len(parts)) * (np.concatenate(scatter) / expected).mean(axis=0), _LEAST_LEFT)


def _n_independent(part: _Unseen) -> int:
    return len(part.targets) if part.groups is None else len(pd.unique(part.groups))


def _optimism(runs: Sequence[Run], fold_size: int) -> float:
    """How much higher the held-out loss is at the epochs that the other folds chose, than at a fold's own best.

    Luck in choosing an epoch is worth about a standard error at most. Any more is a true difference between epochs.
    """
    if len(runs) < 2 or not runs[0].recipe.early_stopping:
        return 1.0
    at_others = [
        np.mean(
            [
                run.history[min(other.best_epoch, len(run.history)) - 1]["validation_loss"]
                for other in runs
                if other is not run
            ]
        )
        for run in runs
    ]
    at_own = sum(run.best_loss for run in runs)
    return min(float(sum(at_others) / at_own), 1 + math.sqrt(2 / fold_size)) if at_own > 0 else 1.0


def _count(n_groups: int) -> np.ndarray | None:
    return np.array(n_groups, np.int64) if n_groups else None


def _fit_variance(squares: Doubles, variance: Doubles) -> tuple[float, float]:
    """Noise and gain by maximum likelihood under Gaussian errors, over the share that dropout explains."""
    typical = variance.mean() or 1.0
    shares = np.linspace(0.05, 0.95, 19)
    shapes = (1 - shares[:, None]) + shares[:, None] * variance / typical
    levels = np.maximum((squares / shapes).mean(axis=1), 1e-300)
    best = np.argmin(np.log(levels) + np.log(shapes).mean(axis=1))
    return levels[best] * (1 - shares[best]), levels[best] * shares[best] / typical
