"""The training of one network, in slices of about a tenth of a second."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from thinned._support import distributed
from thinned._support.files import prefixed, under
from thinned._support.seeds import derive_seed
from thinned._support.types import Arrays, Doubles, Json, RowNumbers
from thinned.engines import Engine, Examples, make_engine, net_from_arrays
from thinned.nets.network import Net, Network
from thinned.settings import Recipe
from thinned.training.ramps import Ramps
from thinned.training.weights import between, with_columns_decayed

_SLICE_SECONDS = 0.1
_MOST_SHUFFLED_FREELY, _WINDOW_ROWS, _RUN_ROWS = 2**21, 2**18, 256


class DivergenceError(ValueError):
    """Training blew up, because its steps were too large.

    Examples
    --------
    >>> from thinned import DropoutRegressor
    >>> try:
    ...     DropoutRegressor((8,), solver="sgd", learning_rate_init=1e6).fit([[0], [1], [2]], [0, 1, 2])
    ... except DivergenceError:
    ...     print("diverged")
    diverged
    """


class Start(NamedTuple):
    """Where a network's training begins."""

    make_net: Callable[[], Net]  # called late, so that only the nets in training take memory
    state: Arrays | None = None  # the engine's, if it is to go on exactly
    epochs: int = 0  # done by earlier fits
    origin: int | None = None  # which of the last fit's networks it is


class Part(NamedTuple):
    data: Examples
    rows: RowNumbers


def rate_factors(recipe: Recipe, steps: np.ndarray, n_steps: int) -> Doubles:
    """What the learning rates are multiplied by, at those steps of a run of `n_steps`."""
    n_rising = round(recipe.warmup * n_steps)
    progress = (steps - n_rising) / max(n_steps - n_rising, 1)
    falling = {"constant": 1.0, "linear": 1 - progress, "cosine": (1 + np.cos(np.pi * progress)) / 2}
    return np.where(steps < n_rising, (steps + 1) / max(n_rising, 1), falling[recipe.schedule])


class Run:
    """One network's epochs, history and best weights."""

    def __init__(
        self,
        recipe: Recipe,
        training: Part,
        validation: Part,
        start: Start,
        seed: int,
        keep_state: bool,
        ramps: Ramps | None = None,
        columns: np.ndarray | None = None,
    ) -> None:
        """`columns` tells which column of X each of the encoder's features comes from."""
        if recipe.early_stopping and not len(validation.rows):
            raise ValueError(
                f"early_stopping=True is not allowed with validation_fraction={recipe.validation_fraction:g} and "
                f"n_samples={len(training.rows)}, as no rows are held out: pass X_val, or use early_stopping=False"
            )
        self.recipe, self.training, self.validation = recipe, training, validation
        self.history: list[dict[str, float]] = []
        self.network: Net | None = None  # the best so far; without early stopping, set at the end
        self.best_epoch = 0  # counted within this run
        self.final_state: Arrays | None = None
        self.adjustment: Callable[[Net], Net] | None = None  # what recalibration did to the network
        self.finished = False
        self._start, self._seed, self._ramps = start, seed, ramps
        self._columns = ramps.columns if ramps else columns
        self._average: Network | None = None  # of the engine's nets at the ends of the epochs
        self._keeps_engines_net = not (ramps or recipe.averaging)
        self._keep_state = keep_state and self._keeps_engines_net
        self._engine: Engine | None = None
        self._judge: Engine | None = None
        self._resumed_state: Arrays | None = None
        self._epoch_steps = math.ceil(len(training.rows) / recipe.batch_size)
        self._step, self._slice_steps, self._order = 0, 1, training.rows
        self._loss_limit = math.nan

        # A sample keeps the training loss cheap. Against X_val it is no smaller, so that the two compare.
        n_sampled = min(max(len(training.rows) // 8, 256), 2048)
        if validation.data is not training.data:
            n_sampled = max(n_sampled, len(validation.rows))
        sample = np.random.default_rng(derive_seed(seed, "sample")).permutation(training.rows)[:n_sampled]
        self._sample = Part(training.data, np.sort(sample))

    @property
    def progress(self) -> float:
        return 1.0 if self.finished else (len(self.history) + self._step / self._epoch_steps) / self.recipe.max_iter

    @property
    def best_loss(self) -> float:
        """The validation loss of the weights that are kept."""
        return self.history[self.best_epoch - 1]["validation_loss"] if self.best_epoch else math.inf

    @property
    def earlier_epochs(self) -> int:
        return self._start.epochs

    @property
    def origin(self) -> int | None:
        return self._start.origin

    @property
    def is_between_epochs(self) -> bool:
        return self._step == 0

    def advance(self, n_threads: int) -> None:
        """Train for a slice of time, or to the end of the epoch if that comes first."""
        engine, batch_size = self._engine or self._start_engine(n_threads), self.recipe.batch_size
        if self._step == 0:
            shuffler = np.random.default_rng(derive_seed(self._seed, "order", self._start.epochs + len(self.history)))
            self._order = _shuffled(self.training.rows, shuffler)
        stop = min(self._step + self._slice_steps, self._epoch_steps)
        steps = len(self.history) * self._epoch_steps + np.arange(self._step, stop)
        factors = rate_factors(self.recipe, steps, self.recipe.max_iter * self._epoch_steps)

        began = time.perf_counter()
        loss = engine.train(self._inputs, self._order[self._step * batch_size : stop * batch_size], factors)
        seconds_per_step = (time.perf_counter() - began) / len(steps)
        affordable = min(int(_SLICE_SECONDS / (seconds_per_step + 1e-9)), 64 * self._slice_steps, 2**20)
        self._slice_steps = distributed.from_first_rank(max(affordable, 1))
        self._step = stop % self._epoch_steps

        if not math.isfinite(loss):
            self._check_divergence(loss)
        if self._step == 0:
            self._end_epoch(engine, float(factors[-1]), n_threads)
        elif loss > self._loss_limit:  # heavy noise or one outlier can do that too
            self._check_divergence(self._sample_loss(engine))

    def finish(self) -> None:
        """Settle on the best weights so far, and free the engine."""
        if self._resumed_state and self.network is None:  # its weights are in that state alone
            self._start_engine(n_threads=1)
        if self._engine is not None:
            is_current = self.is_between_epochs and self.best_epoch == len(self.history)
            if self.network is None:
                self.network = self._folded(self._average or self._engine.network())
            if self._keep_state and is_current:
                self.final_state = self._engine.state()
        elif self.network is None and self._start.epochs:  # interrupted before its turn: keep the last fit's
            self.network, self.final_state = self._start.make_net(), self._start.state
        self._engine = self._judge = self._average = self._ramps = self._resumed_state = None
        self.finished = True

    def blueprint(self) -> Callable[[Examples, Examples], Run]:
        """It holds no data. Given that of the training and validation rows, it makes this run anew."""
        ramps = self._ramps.for_other_data() if self._ramps else None
        rows, columns = (self.training.rows, self.validation.rows), self._columns
        return partial(_rebuilt, self.recipe, rows, self._start, self._seed, self._keep_state, ramps, columns)

    def snapshot(self) -> tuple[Json, Arrays]:
        """All that `resume` needs. To be taken between epochs."""
        state = self._engine.state() if self._engine else self._resumed_state or self.final_state
        arrays = prefixed("engine", state or {}) | prefixed("best", self.network.arrays() if self.network else {})
        arrays |= prefixed("average", self._average.arrays() if self._average else {})
        progress = {"best_epoch": self.best_epoch, "loss_limit": self._loss_limit, "finished": self.finished}
        return progress | {"history": list(self.history)}, arrays

    def resume(self, progress: Json, arrays: Arrays) -> None:
        self.history, self.best_epoch = list(progress["history"]), progress["best_epoch"]
        self.finished, self._loss_limit = progress["finished"], progress["loss_limit"]
        data = self.training.data
        if best := under("best", arrays):
            self.network = net_from_arrays(self.recipe, data.X.shape[1:], data.n_outputs, best)
        if self.finished:
            self.final_state = under("engine", arrays) or None
            self._average = self._ramps = self._resumed_state = None
        else:
            self._resumed_state = under("engine", arrays)
            if average := under("average", arrays):
                shape, n_outputs = (self._ramps.basis if self._ramps else data.X).shape[1:], data.n_outputs
                self._average = cast(Network, net_from_arrays(self.recipe, shape, n_outputs, average))

    @property
    def _inputs(self) -> Examples:
        """The training data as the engine gets it."""
        return self._ramps.examples if self._ramps else self.training.data

    def _folded(self, net: Net) -> Net:
        return self._ramps.folded(cast(Network, net)) if self._ramps else net

    def _start_engine(self, n_threads: int) -> Engine:
        noise_seed = derive_seed(self._seed, "noise", self._start.epochs)
        engine = make_engine(self.recipe, self._inputs, self._start.make_net(), noise_seed, n_threads)
        if state := self._resumed_state or self._start.state:
            try:
                engine.restore(state)
            except (KeyError, OverflowError, RuntimeError, TypeError, ValueError) as error:
                raise ValueError(f"the stored state of the optimiser does not fit this net: {error!r}") from None
        if math.isnan(self._loss_limit):
            self._loss_limit = self.training.data.loss.blow_up * max(self._sample_loss(engine), 1.0)
        self._engine, self._resumed_state = engine, None
        return engine

    def _sample_loss(self, engine: Engine) -> float:
        return _evaluate(engine, self._sample._replace(data=self._inputs))[0]

    def _reshaped(self, engine: Engine, rate_factor: float) -> Net:
        """Decay the columns and move the average, as the recipe asks. Gives the net that would be kept."""
        net, recipe = cast(Network, engine.network()), self.recipe
        if recipe.column_decay and self._columns is not None and recipe.learning_rate_init[0]:
            engine.load(net := with_columns_decayed(net, self._columns, recipe.column_decay * rate_factor))
        if recipe.averaging:
            self._average = net = between(self._average, net, 1 - recipe.averaging) if self._average else net
        return self._folded(net)

    def _judge_of(self, net: Network, n_threads: int) -> Engine:
        """A second engine, which holds that net only to evaluate it."""
        if self._judge is None:
            self._judge = make_engine(self.recipe, self.training.data, net, self._seed, n_threads)
        self._judge.load(net)
        return self._judge

    def _end_epoch(self, engine: Engine, rate_factor: float, n_threads: int) -> None:
        is_reshaped = self.recipe.column_decay or not self._keeps_engines_net
        net = cast(Network, self._reshaped(engine, rate_factor)) if is_reshaped else None
        judge = engine if net is None or self._keeps_engines_net else self._judge_of(net, n_threads)
        train_loss, train_error = _evaluate(judge, self._sample)
        self._check_divergence(train_loss)
        validation_loss, validation_error = _evaluate(judge, self.validation)
        epoch = len(self.history) + 1
        if not self.recipe.early_stopping:
            self.best_epoch = epoch
        elif self.network is None or validation_loss < self.best_loss:
            self.network, self.best_epoch = net or engine.network(), epoch
        self.history.append(
            {
                "epoch": self._start.epochs + epoch,
                "train_loss": train_loss,
                "validation_loss": validation_loss,
                "train_error": train_error,
                "validation_error": validation_error,
                "learning_rate": rate_factor * max(self.recipe.learning_rate_init),
            }
        )
        if epoch == self.recipe.max_iter or epoch - self.best_epoch >= self.recipe.n_iter_no_change:
            self.finish()

    def _check_divergence(self, loss: float) -> None:
        if not loss <= self._loss_limit:
            rate = max(self.recipe.learning_rate_init)
            raise DivergenceError(
                f"training diverged in epoch {self._start.epochs + len(self.history) + 1}: "
                f"the loss reached {loss:.3g}. Lower learning_rate_init (now {rate:g}), or add warmup or max_norm"
            )


def _shuffled(rows: RowNumbers, random: np.random.Generator) -> RowNumbers:
    """Very many may be on disk, which is slow to read at random. So runs of them are drawn, and mixed in windows."""
    if len(rows) <= _MOST_SHUFFLED_FREELY:
        return random.permutation(rows)
    starts = random.permutation(np.arange(0, len(rows), _RUN_ROWS))
    order = np.concatenate([rows[start : start + _RUN_ROWS] for start in starts])
    for window in np.array_split(order, len(rows) // _WINDOW_ROWS):
        random.shuffle(window)
    return order


def _rebuilt(
    recipe: Recipe,
    rows: tuple[RowNumbers, RowNumbers],
    start: Start,
    seed: int,
    keep_state: bool,
    ramps_of: Callable[[Examples], Ramps] | None,
    columns: np.ndarray | None,
    training: Examples,
    validation: Examples,
) -> Run:
    ramps = ramps_of(training) if ramps_of else None
    return Run(recipe, Part(training, rows[0]), Part(validation, rows[1]), start, seed, keep_state, ramps, columns)


def _evaluate(engine: Engine, part: Part) -> tuple[float, float]:
    """Loss and error rate, with dropout off and without penalties."""
    data, rows = part
    if not len(rows):
        return math.nan, math.nan
    outputs, targets, weights = engine.outputs(data, rows), data.targets[rows], data.weights[rows].astype(float)
    with np.errstate(invalid="ignore", over="ignore"):  # a diverged net gives NaN, for the caller to see
        measures = data.loss.row_losses(outputs.astype(float), targets), data.loss.error_rates(outputs, targets)
    loss, error = (float((measure * weights).sum() / weights.sum()) for measure in measures)
    return loss, error
