"""Each column's part in a prediction: its Shapley value, estimated along paths.

A path leads from a reference row to the row that is explained. It changes one column at a time, in a random order, and
credits each column with what its step does to the prediction. So the parts add up exactly. Each reference is also taken
in the reverse order, which shares out any interaction of two columns without error.
"""

from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from thinned._support.threads import thread_count
from thinned._support.types import Doubles, Floats, Matrix
from thinned.kernels.paths import Indices, running_sums
from thinned.kernels.team import share_out
from thinned.model.inputs import feature_columns
from thinned.model.model import Model
from thinned.model.targets import Classes
from thinned.nets.network import Net, Network

_CHUNK_CELLS = 2**20  # in steps × units
_MOST_AVERAGED = 20  # outputs, for the importances
_LEAST_PROBABILITY = 1e-300
_IMPORTANCES: WeakKeyDictionary[Model, Doubles] = WeakKeyDictionary()


class _Steps(NamedTuple):
    """Of all the paths to some rows. A column that is the same at both ends of a path takes no step."""

    changes: sparse.csr_array  # (steps, features)
    rows: Indices
    paths: Indices
    columns: Indices
    is_first: np.ndarray  # of its path


class Explainer:
    """Its methods take encoded rows, and for each the `chosen` columns of the predictions, of shape (rows, chosen)."""

    def __init__(self, model: Model, n_jobs: int | None = None) -> None:
        if model.background is None:
            raise ValueError(
                "this model cannot explain: it needs a table as X, and a finished fit by release 0.2 or later"
            )
        self._model, self.background, self._n_jobs = model, model.background.rows, n_jobs
        self._columns, self._n_columns = feature_columns(model.encoder), model.encoder.n_features
        references = self.background.references
        self._starts = references[np.repeat(np.arange(references.shape[0]), 2)]  # of the paths
        turns = np.random.default_rng(0).permuted(np.tile(np.arange(self._n_columns), (references.shape[0], 1)), axis=1)
        self._turns = np.stack([turns, self._n_columns - 1 - turns], axis=1).reshape(-1, self._n_columns)

    def contributions(self, X: Matrix, chosen: Indices) -> Doubles:
        """Of shape (rows, chosen, columns + 1). The last is the baseline, the mean over the reference rows."""
        X, first = sparse.csr_array(X), self._model.networks[0]
        n_units = max(first.sizes[1:]) if isinstance(first, Network) else X.shape[1]
        n_steps = min(self._n_columns, X.nnz / max(X.shape[0], 1) + self._starts.nnz / len(self._turns) + 1)
        step = int(_CHUNK_CELLS / (n_units * n_steps * len(self._turns))) + 1
        chunks = [slice(start, start + step) for start in range(0, X.shape[0], step)]
        n_threads = min(thread_count(self._n_jobs), len(chunks)) if isinstance(first, Network) else 1
        parts = share_out(max(n_threads, 1), lambda rows: self._contributions(X[rows], chosen[rows]), chunks)
        return np.concatenate([np.empty((0, chosen.shape[1], self._n_columns + 1)), *parts])

    def usual_choice(self, X: Matrix) -> Indices:
        """The sought one of two classes, each row's likeliest of more, or else the first few outputs."""
        targets = self._model.targets
        if isinstance(targets, Classes) and not targets.is_multilabel:
            if len(targets.classes) == 2:
                return np.full((X.shape[0], 1), targets.positive)
            return self._model.predict(X, self._n_jobs).argmax(axis=1)[:, None]
        return np.tile(np.arange(min(targets.n_outputs, _MOST_AVERAGED)), (X.shape[0], 1))

    def _contributions(self, X: sparse.csr_array, chosen: Indices) -> Doubles:
        steps, n_paths = self._steps(X), len(self._turns)
        begins = np.where(steps.is_first, steps.paths, -1)
        outputs = (self._outputs(net, starts, steps.changes, begins) for net, starts in self._nets)
        after = self._scaled(self._model.average(map(self._model.targets.predictions, outputs)), chosen[steps.rows])
        is_last = np.roll(steps.is_first, -1)  # the running sums round differently than a prediction does
        after[is_last] = self._scaled(self._model.predict(X, 1), chosen)[steps.rows[is_last]]
        before = np.roll(after, 1, axis=0)
        before[steps.is_first] = self._at_starts[steps.paths[steps.is_first, None], chosen[steps.rows[steps.is_first]]]

        found = np.zeros((X.shape[0], self._n_columns + 1, chosen.shape[1]))
        np.add.at(found, (steps.rows, steps.columns), (after - before) / n_paths)
        found[:, -1] = self._at_starts.mean(axis=0)[chosen]
        return found.transpose(0, 2, 1)

    def _steps(self, X: sparse.csr_array) -> _Steps:
        n_rows, n_paths = X.shape[0], len(self._turns)
        differences = X[np.repeat(np.arange(n_rows), n_paths)] - self._starts[np.tile(np.arange(n_paths), n_rows)]
        walks = np.repeat(np.arange(n_rows * n_paths), np.diff(differences.indptr))  # a row and a path, as one number
        columns = self._columns[differences.indices]
        keys = walks * self._n_columns + self._turns[walks % n_paths, columns]
        order = np.argsort(keys, kind="stable")
        bounds = np.flatnonzero(np.diff(keys[order], prepend=-1, append=-1))
        changes = sparse.csr_array(
            (differences.data[order], differences.indices[order], bounds if len(order) else [0]),
            (max(len(bounds) - 1, 0), X.shape[1]),
        )
        firsts = order[bounds[:-1]]
        return _Steps(
            changes, *np.divmod(walks[firsts], n_paths), columns[firsts], np.diff(walks[firsts], prepend=-1) > 0
        )

    def _outputs(self, net: Net, starts: Floats, changes: sparse.csr_array, begins: Indices) -> Floats:
        if isinstance(net, Network):
            return net.outputs_from_sums(running_sums(changes, begins, starts, net.weights[0]))
        inputs = running_sums(changes, begins, starts, np.eye(starts.shape[1], dtype=np.float32))
        return net.outputs(inputs, thread_count(self._n_jobs))

    @cached_property
    def _nets(self) -> list[tuple[Net, Floats]]:
        """Each with its first layer's sums at the paths' starts. For a user's module, the inputs stand in for those."""
        return [
            (net, self._starts @ net.weights[0] + net.biases[0] if isinstance(net, Network) else self._starts.toarray())
            for net in self._model.networks
        ]

    @cached_property
    def _at_starts(self) -> Doubles:
        """Of shape (paths, all the predictions' columns)."""
        predictions = self._model.predict(self._starts, 1)
        return np.hstack(
            [self._scaled(predictions, np.full((len(predictions), 1), j)) for j in range(predictions.shape[1])]
        )

    def _scaled(self, predictions: Doubles, chosen: Indices) -> Doubles:
        """The chosen predictions: values as they are, and probabilities as log-odds."""
        own, targets = np.take_along_axis(predictions, chosen, axis=1), self._model.targets
        if not isinstance(targets, Classes):
            return own
        rest = 1 - own
        if not targets.is_multilabel:  # summing the others keeps the digits that 1 - p loses
            rest = np.where(np.arange(predictions.shape[1]) == chosen, 0, predictions).sum(axis=1, keepdims=True)
        return np.log(np.maximum(own, _LEAST_PROBABILITY)) - np.log(np.maximum(rest, _LEAST_PROBABILITY))


def importances(model: Model, n_jobs: int | None) -> Doubles:
    """Each column's share, over the model's made-up samples. That takes a while, so it is remembered."""
    if model not in _IMPORTANCES:
        explainer = Explainer(model, n_jobs)
        samples = explainer.background.samples
        _IMPORTANCES[model] = shares(explainer.contributions(samples, explainer.usual_choice(samples)))
    return _IMPORTANCES[model]


def shares(contributions: Doubles) -> Doubles:
    """Each column's share of the mean absolute contribution. Every output counts alike."""
    sizes = np.abs(contributions[..., :-1]).mean(axis=0)
    totals = sizes.sum(axis=1, keepdims=True)
    return (sizes / np.where(totals > 0, totals, 1)).mean(axis=0)
