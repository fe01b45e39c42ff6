"""A fitted fully connected net as plain arrays. It predicts and samples; engines only train."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, pairwise, product
from typing import Protocol, cast

import numpy as np

from thinned._support.seeds import derive_seed
from thinned._support.types import Arrays, Floats, Inputs, Matrix, RowNumbers
from thinned.kernels.rows import CheckedRows
from thinned.kernels.team import share_out
from thinned.kernels.tiles import Tiles, ceil_div
from thinned.kernels.workspace import Noise, Workspace
from thinned.nets.activations import ACTIVATIONS, has_kernel

_MOST_SHARED = 2**23  # sums to keep between samples
_WORK_PER_TASK, _WORK_PER_ROW = 2**26, 2**15  # in weights × rows; a row costs something even in the smallest net
_WORK_TO_SHARE = 8 * _WORK_PER_TASK  # a few milliseconds, which waking another core can take
_ROWS_PER_TASK = 512
_ALL_LAYERS = slice(0, None)


class Net(Protocol):
    """What the code above the engines needs from any fitted net. X is already encoded."""

    @property
    def encode(self) -> Callable[[Inputs], Matrix] | None:
        """Turns the data that an estimator takes into this net's inputs."""

    @property
    def weights(self) -> list[Floats]: ...

    @property
    def biases(self) -> list[Floats]: ...

    def activations(self, X: Inputs, layer: int) -> Floats:
        """A hidden layer's values, for X as `encode` takes it."""

    def outputs(self, X: Matrix, n_threads: int = 1) -> Floats:
        """The last layer's sums, of shape (rows, outputs), with dropout off."""

    def samples(self, X: Matrix, seeds: Iterable[int], n_threads: int = 1) -> Iterator[Floats]:
        """The same from one thinned net per seed. A seed's mask is the same for all rows, in every call."""

    def arrays(self) -> Arrays:
        """Everything learnt, by name."""


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A fitted fully connected net: one of an estimator's ``networks_``.

    Parameters
    ----------
    weights : list of ndarray of shape (inputs, outputs)
        As used to predict, so under classic scaling they are already multiplied by 1 - p. Read-only.
    biases : list of ndarray of shape (outputs,)
        One for each layer of weights.
    activation : str
        Of the hidden layers.
    rates : sequence of float
        The dropout rate on each layer's inputs.
    noise : {"bernoulli", "gaussian"}, default="bernoulli"
        The kind of dropout.
    encode : callable, default=None
        Turns the data that an estimator takes into this net's inputs.

    Examples
    --------
    >>> from thinned import DropoutRegressor
    >>> network = DropoutRegressor((8,), max_iter=1).fit([[0], [1], [2]], [0, 1, 2]).networks_[0]
    >>> network.activations([[1], [2]], layer=0).shape
    (2, 8)
    """

    weights: list[Floats]
    biases: list[Floats]
    activation: str
    rates: Sequence[float]
    noise: str = "bernoulli"
    encode: Callable[[Inputs], Matrix] | None = None
    _idle: dict[tuple[int, int], list[Workspace]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        shapes = [weights.shape for weights in self.weights]
        if not (
            0 < len(shapes) == len(self.biases) == len(self.rates)
            and all(len(shape) == 2 and min(shape) > 0 for shape in shapes)
            and all(bias.shape == shape[1:] for bias, shape in zip(self.biases, shapes, strict=True))
            and all(below[1] == self._pieces * above[0] for below, above in pairwise(shapes))
        ):
            raise ValueError(f"weights of shapes {shapes} do not form a net with their biases and dropout rates")
        for array in (*self.weights, *self.biases):
            array.flags.writeable = False  # predictions come from a tiled copy, which an edit would not reach

    def __repr__(self) -> str:
        return f"Network({'-'.join(map(str, self.sizes))}, {self.activation})"

    def __reduce__(self) -> tuple[object, ...]:
        return Network, (self.weights, self.biases, self.activation, self.rates, self.noise, self.encode)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The numbers of inputs, of each hidden layer's units, and of outputs."""
        return (*map(len, self.weights), len(self.biases[-1]))

    @property
    def _pieces(self) -> int:
        return ACTIVATIONS[self.activation].pieces

    def outputs(self, X: Matrix, n_threads: int = 1) -> Floats:
        """The last layer's sums for encoded X, with dropout off."""
        if _is_one_dense_row(X) and has_kernel(self.activation):
            idle, workspace = self._take_workspace(_ALL_LAYERS)
            outputs = workspace.outputs_of_row(X)
            idle.append(workspace)
        else:
            (outputs,) = self._passes(CheckedRows(X), n_threads, [None])
        return outputs

    def samples(self, X: Matrix, seeds: Iterable[int], n_threads: int = 1) -> Iterator[Floats]:
        """The last layer's sums for encoded X, from one thinned net per seed."""
        data, span = CheckedRows(X), _ALL_LAYERS
        is_shared = not self.rates[0] and len(self.weights) > 1 and has_kernel(self.activation)
        if is_shared and data.n_rows * self.sizes[1] <= _MOST_SHARED:  # all samples have the same first sums
            data, span = CheckedRows(*self._passes(data, n_threads, [None], slice(0, 1))), slice(1, None)
        yield from self._passes(data, n_threads, seeds, span)

    def outputs_from_sums(self, sums: Floats) -> Floats:
        """The last layer's sums from those of the first, with dropout off."""
        if len(self.weights) == 1:
            return sums
        if has_kernel(self.activation):
            return self._pass(CheckedRows(sums), 1, None, slice(1, None))
        return self._first_and_rest[1].outputs(ACTIVATIONS[self.activation].numpy(sums))

    def activations(self, X: Inputs, layer: int) -> Floats:
        """Give a hidden layer's values, with dropout off.

        Parameters
        ----------
        X : like the X of the estimator's ``fit``
            The rows to pass through the net.
        layer : int
            0 is the first hidden layer, and -1 the last.

        Returns
        -------
        ndarray of shape (rows, units)
            After the activation.
        """
        return self.hidden_values(self.encode(X) if self.encode else X, layer)

    def hidden_values(self, X: Matrix, layer: int) -> Floats:
        """The same for encoded X."""
        n_hidden = len(self.weights) - 1
        if not -n_hidden <= layer < n_hidden:
            raise ValueError(f"layer={layer!r} is out of range: the net has {n_hidden} hidden layers, counted from 0")
        lower = self.layers(slice(layer % n_hidden + 1))
        return ACTIVATIONS[self.activation].numpy(lower.outputs(X))

    def layers(self, span: slice) -> Network:
        """The net made of some consecutive layers."""
        return replace(self, weights=self.weights[span], biases=self.biases[span], rates=self.rates[span])

    def arrays(self) -> Arrays:
        layers = enumerate(zip(self.weights, self.biases, strict=True))
        return {
            f"{i}.{name}": array for i, pair in layers for name, array in zip(("weights", "bias"), pair, strict=True)
        }

    @cached_property
    def _tiles(self) -> list[Tiles]:
        return [Tiles(*layer) for layer in zip(self.weights, self.biases, strict=True)]

    @cached_property
    def _first_and_rest(self) -> tuple[Network, Network]:
        return replace(self.layers(slice(1)), activation="identity"), self.layers(slice(1, None))

    def _passes(
        self, data: CheckedRows, n_threads: int, seeds: Iterable[int | None], span: slice = _ALL_LAYERS
    ) -> Iterator[Floats]:
        """Where a few seeds give enough to do, each thread takes rows of its own, and so meets no barriers."""
        if n_threads == 1:
            yield from (self._pass(data, 1, seed, span) for seed in seeds)
            return
        work = max(data.n_rows * (sum(weights.size for weights in self.weights[span]) + _WORK_PER_ROW), 1)
        n_parts = min(ceil_div(work, _WORK_PER_TASK), ceil_div(data.n_rows, _ROWS_PER_TASK))
        waiting, n_worth_sharing = iter(seeds), ceil_div(_WORK_TO_SHARE, work)
        while some := list(islice(waiting, n_worth_sharing if n_worth_sharing <= 4 * n_threads else 1)):
            if len(some) < n_worth_sharing or n_parts * len(some) < 2 * n_threads:
                yield from (self._pass(data, n_threads, seed, span) for seed in some)
                continue
            tasks = list(product(some, np.array_split(np.arange(data.n_rows), n_parts)))
            parts = share_out(n_threads, lambda task: self._pass(data, 1, task[0], span, task[1]), tasks)
            yield from (np.concatenate(parts[first : first + n_parts]) for first in range(0, len(parts), n_parts))

    def _pass(
        self,
        data: CheckedRows,
        n_threads: int,
        seed: int | None,
        span: slice = _ALL_LAYERS,
        rows: RowNumbers | None = None,
    ) -> Floats:
        if not has_kernel(self.activation) and len(self.weights) > 1:  # then go layer by layer
            first, rest = self._first_and_rest
            hidden = CheckedRows(ACTIVATIONS[self.activation].numpy(first._pass(data, n_threads, seed, rows=rows)))
            return rest._pass(hidden, n_threads, None if seed is None else derive_seed(seed, "above"))
        idle, workspace = self._take_workspace(span)
        outputs = workspace.outputs(data, rows, n_threads, seed)
        idle.append(workspace)
        return outputs

    def _take_workspace(self, span: slice) -> tuple[list[Workspace], Workspace]:
        """Concurrent callers each get their own. Also gives the list to put it back in."""
        idle = self._idle.setdefault((span.start, span.stop), [])
        try:
            return idle, idle.pop()
        except IndexError:
            noise = [Noise(rate, self.noise == "gaussian") for rate in self.rates[span]]
            return idle, Workspace(self._tiles[span], self.activation, noise, first_level=span.start)


def _is_one_dense_row(X: Matrix) -> bool:
    return isinstance(X, np.ndarray) and len(X) == 1


def outputs_of_all(nets: Sequence[Net], X: Matrix, n_threads: int) -> Iterator[Floats]:
    """Each net's `outputs`. Fully connected nets share one check of X."""
    if not isinstance(nets[0], Network) or _is_one_dense_row(X):
        return (net.outputs(X, n_threads) for net in nets)
    data = CheckedRows(X)
    return (next(cast(Network, net)._passes(data, n_threads, [None])) for net in nets)
