"""Error bars from held-out rows: a model of a regressor's errors, and conformal scores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from thinned._support.types import Doubles, Matrix
from thinned.model import Model
from thinned.model.calibration import Calibration
from thinned.model.targets import Classes
from thinned.training.run import Part, Run

_LEAST_LEFT = 0.8  # the scatter is a mean, which a few rows can dominate
_MOST_ROWS = 5000  # coverage is then within about half a point of its aim
_MOST_TRAINING_ROWS = 512


class HeldOut(NamedTuple):
    """Rows that one network never saw, or none of them."""

    X: Matrix
    targets: np.ndarray
    member: int | None = None


def calibrated_by_runs(model: Model, runs: Sequence[Run], has_validation_set: bool, n_jobs: int | None) -> Model:
    """On the rows that its networks' runs held out."""
    if has_validation_set:
        return calibrated(model, [_sampled(runs[0].validation, _MOST_ROWS)], n_jobs)
    count = _MOST_ROWS // len(runs) + 1
    if parts := [_sampled(run.validation, count, i) for i, run in enumerate(runs) if len(run.validation.rows)]:
        return calibrated(model, parts, n_jobs)
    if isinstance(model.targets, Classes):
        return model
    # With nothing held out there are no scores, and the training errors stand in for a regressor's noise.
    X, targets, _ = _sampled(runs[0].training, _MOST_TRAINING_ROWS)
    noise = np.square(model.targets.decode(targets) - model.predict(X, n_jobs)).mean(axis=0)
    return replace(model, calibration=Calibration(np.empty((0, len(noise))), noise, np.ones_like(noise)))


def calibrated(model: Model, parts: Sequence[HeldOut], n_jobs: int | None) -> Model:
    judges = [(model if part.member is None else model.only(part.member), part.X) for part in parts]
    predictions = np.concatenate([judge.predict(X, n_jobs) for judge, X in judges])
    truth = model.targets.decode(np.concatenate([part.targets for part in parts]))
    if isinstance(model.targets, Classes):
        scores = np.where(truth, 1 - predictions, 0).max(axis=1, keepdims=True)
        return replace(model, calibration=Calibration(np.sort(scores, axis=0)))
    squares = np.square(truth - predictions)
    variance = np.concatenate([judge.dropout_variance(X, n_jobs) for judge, X in judges])
    noise, gain = np.transpose([_fit_variance(*columns) for columns in zip(squares.T, variance.T, strict=True)])
    expected = noise + gain * variance
    left = 1.0
    if len(parts) > 2:
        scatter = np.concatenate([_scatter(model, part, n_jobs) for part in parts])
        left = np.maximum(1 - (1 - 1 / len(model.networks)) * (scatter / expected).mean(axis=0), _LEAST_LEFT)
    return replace(
        model, calibration=Calibration(np.sort(np.sqrt(squares / expected), axis=0), left * noise, left * gain)
    )


def _sampled(part: Part, count: int, member: int | None = None) -> HeldOut:
    """At most that many of the rows, evenly spaced."""
    data, rows = part
    if len(rows) > count:
        rows = rows[np.linspace(0, len(rows) - 1, count).astype(np.int64)]
    return HeldOut(data.X[rows], data.targets[rows], member)


def _scatter(model: Model, part: HeldOut, n_jobs: int | None) -> Doubles:
    """A single net's error includes its scatter about the others, most of which averaging removes.

    It is measured among the nets that trained on these rows. They agree more than on new rows, which is the safe side.
    """
    others = (model.only(member) for member in range(len(model.networks)) if member != part.member)
    return np.var([other.predict(part.X, n_jobs) for other in others], axis=0, ddof=1)


def _fit_variance(squares: Doubles, variance: Doubles) -> tuple[float, float]:
    """Noise and gain by maximum likelihood under Gaussian errors, over the share that dropout explains."""
    typical = variance.mean() or 1.0
    shares = np.linspace(0.05, 0.95, 19)
    shapes = (1 - shares[:, None]) + shares[:, None] * variance / typical
    levels = np.maximum((squares / shapes).mean(axis=1), 1e-300)
    best = np.argmin(np.log(levels) + np.log(shapes).mean(axis=1))
    return levels[best] * (1 - shares[best]), levels[best] * shares[best] / typical
