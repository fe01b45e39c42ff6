"""What all the estimators share: fitting, fitted attributes and saving."""

from contextlib import AbstractContextManager
from copy import copy
from dataclasses import fields, replace
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from thinned._support import distributed
from thinned._support.csr import checked_csr
from thinned._support.seeds import root_seed
from thinned._support.threads import thread_count
from thinned._support.types import Floats, Matrix, PathLike
from thinned.data import Encoder
from thinned.data.columns.fitting import fit_by_rules
from thinned.data.columns.rules import Rules
from thinned.data.columns.version_1 import Version1Rules
from thinned.data.files.images import ImageFiles
from thinned.data.table import as_rows, take_rows
from thinned.engines import Examples
from thinned.estimators.fitting import Encoded, Fit, source_columns
from thinned.estimators.starts import Init, read_init
from thinned.model.ensemble import Ensemble
from thinned.model.fitted import HISTORY_COLUMNS, Model
from thinned.model.inputs import ArrayEncoder, InputEncoder, is_table
from thinned.model.predictor import Predictor
from thinned.model.storage import Stored, write_model
from thinned.model.targets import Targets
from thinned.nets.network import Net, Network
from thinned.settings import Recipe, Settings, check, for_one_pass, is_auto
from thinned.training import Run, better, train_best
from thinned.training.checkpoint import began_in_version_1
from thinned.training.copies import find_copies

FITTED_ATTRIBUTES = """
    Attributes
    ----------
    networks_ : list of Network
    coefs_, intercepts_ : list of ndarray
        Weights, as (inputs, outputs), and biases, if there is a single fully connected net.
    history_ : DataFrame
        A row per network and epoch. Losses and errors are taken with dropout off and without penalties; the
        training ones on a sample of at most 2,048 rows. A regressor's are on the standardised target.
    n_iter_ : int
        Epochs run, by the network that ran most.
    best_epochs_ : list of int
        The epoch whose weights each network has.
    recipe_ : Recipe
        The settings used, with every "auto" filled in.
    encoder_ : object
        Turns X into the nets' inputs; `encoder_.describe()` tells how it took each column.
    engine_ : {"sparse", "torch"}
    """


class NetworkEstimator(BaseEstimator, Settings):
    """Subclasses say what the targets are."""

    _model: Model

    def _fit_targets(self, y: Any, classes: Any, encoder: InputEncoder | None, init: Init | None) -> Targets:
        raise NotImplementedError

    def _encode_targets(self, targets: Targets, X: Matrix, y: Any) -> np.ndarray:
        return targets.encode(y)

    def _class_weights(self, targets: Targets, data: np.ndarray, weights: np.ndarray, is_incremental: bool) -> Any:
        """A function from encoded targets to a factor for each row, or None."""
        return None

    def _fit_encoder(self, X: Any, knots: Any, rules: Rules) -> InputEncoder:
        if self.preprocess and is_table(X):
            return fit_by_rules(X, self.column_types, None if is_auto(knots) else knots, rules)
        if self.column_types:
            raise ValueError("column_types is not allowed here: it is for tables, under preprocess='auto'")
        return ArrayEncoder.fit(X, standardize=bool(self.preprocess))

    def _fit_coders(
        self, X: Any, y: Any, classes: Any, init: Init | None, rules: Rules
    ) -> tuple[InputEncoder, Targets]:
        encoder = init.encoder if init and init.encoder and self.preprocess else self._fit_encoder(X, self.knots, rules)
        return encoder, self._fit_targets(y, classes, encoder, init)

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, X_val: Any, y_val: Any, classes: Any = None, incremental: bool = False
    ) -> Fit:
        check(**self._given())
        X = checked_csr(X) if sparse.issparse(X) else as_rows(X)  # converted once, however often it is encoded
        is_version_1 = self.checkpoint is not None and began_in_version_1(self.checkpoint)
        rules = Version1Rules() if is_version_1 else Rules(expects_more=incremental)
        rows = None if is_version_1 else _rows_that_count(X, y, sample_weight)
        if rows is not None:
            X, y, sample_weight = (part if part is None else take_rows(part, rows) for part in (X, y, sample_weight))
        previous = getattr(self, "_model", None) if self.warm_start or incremental else None
        init = None if previous or self.init is None else read_init(self.init)
        if previous:
            encoder, targets, seed = previous.encoder, previous.targets, previous.seed
            encoder = encoder.extended(X) if isinstance(encoder, Encoder) else encoder
        else:
            encoder, targets = self._fit_coders(X, y, classes, init, rules)
            seed = root_seed(self.random_state)

        def encoded(encoder: InputEncoder) -> Encoded:
            return self._encoded(encoder, targets, (X, y, sample_weight), (X_val, y_val), incremental)

        _, data, validation = encoded(encoder)
        is_own_encoder = not previous and not (init and encoder is init.encoder)
        with_knots = cache(lambda knots: encoded(self._fit_encoder(X, knots, rules))) if is_own_encoder else None
        init = init and init.suited_to(targets)
        may_split = validation is None and not incremental and not is_version_1
        groups = find_copies(data.X, data.targets, source_columns(encoder)) if may_split else None
        return Fit(
            encoder,
            targets,
            data,
            validation,
            seed,
            init,
            previous,
            incremental,
            with_knots,
            groups=groups,
            rows=rows,
            is_version_1=is_version_1,
        )

    def _encoded(
        self,
        encoder: InputEncoder,
        targets: Targets,
        training: tuple[Any, ...],
        held_out: tuple[Any, Any],
        incremental: bool,
    ) -> Encoded:
        def pair(X: Any, y: Any, name: str) -> tuple[Matrix, np.ndarray]:
            X = self._transform(encoder, X)
            y = self._encode_targets(targets, X, y)
            if X.shape[0] != len(y) or not len(y):
                raise ValueError(f"X{name} has {X.shape[0]} rows and y{name} has {len(y)}: they need the same, above 0")
            return X, y

        def examples(X: Matrix, y: np.ndarray, weights: Any = 1.0) -> Examples:
            weights = np.broadcast_to(weights if class_weights is None else weights * class_weights(y), len(y))
            if not weights.any():
                raise ValueError("all sample and class weights are zero: at least one row needs a non-zero weight")
            weights = (weights / weights[weights > 0].mean()).astype(np.float32)
            return Examples(X, y, weights, targets.loss, targets.n_outputs)

        X, y = pair(training[0], training[1], "")
        weights = _checked_weights(training[2], len(y))
        class_weights = self._class_weights(targets, y, weights, incremental)
        return encoder, examples(X, y, weights), None if held_out[0] is None else examples(*pair(*held_out, "_val"))

    def _among_ranks(self) -> AbstractContextManager[None]:
        """Within the block, a process group counts only if this estimator trains across it."""
        return distributed.alone(self.local or self.engine == "sparse")

    def _train(self, fit: Fit) -> Self:
        settings = for_one_pass(self._settings()) if fit.is_incremental else self._settings()
        with self._among_ranks():
            return self._train_recipes(fit, fit.recipes(settings))

    def _train_recipes(self, fit: Fit, recipes: list[Recipe]) -> Self:
        fit, checkpoint, n_threads = fit.agreed_among_ranks(recipes), None, thread_count(self.n_jobs)
        if self.checkpoint:
            checkpoint = fit.checkpoint(self.checkpoint, recipes, self.random_state is not None)
            fit = replace(fit, seed=checkpoint.seed)
        contenders = [fit.runs(recipe, keep_state=self.warm_start or fit.is_incremental) for recipe in recipes]
        try:
            runs = train_best(contenders, n_threads, bool(self.verbose) and distributed.rank() == 0, checkpoint)
        except KeyboardInterrupt:
            if so_far := fit.model(better(contenders)):
                self._model = so_far
            raise
        return self._adopt(fit, runs, n_threads)

    def _adopt(self, fit: Fit, runs: list[Run], n_threads: int) -> Self:
        if model := fit.model(runs):
            self._model = model
        return self

    def _given(self) -> dict[str, Any]:
        """Our own parameters, without any that a subclass adds."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _settings(self) -> dict[str, Any]:
        return self._given()

    def _transform(self, encoder: InputEncoder, X: Any) -> Matrix:
        try:
            return encoder.transform(X)
        except ValueError as error:  # scikit-learn's wording, which its users search for
            if "the model is expecting" not in str(error):
                raise
            message = str(error).replace("the model", type(self).__name__).removesuffix(" as input")
            raise ValueError(f"{message} as input") from None

    def _encode(self, X: Any) -> Matrix:
        return self._transform(self._fitted.encoder, X)

    @property
    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first")
        return self._model

    @property
    def _ensemble(self) -> Ensemble:
        return Ensemble(self._fitted.networks, self._fitted.targets, self.n_jobs)

    @property
    def _predictor(self) -> Predictor:
        return Predictor(self._ensemble, self._fitted.calibration)

    def save(self, path: PathLike) -> None:
        """Write the model to one file, for `thinned.load`. If that fails, an older file there stays whole."""
        with self._among_ranks():
            if distributed.rank() == 0:
                write_model(path, Stored(self._kind(), self._given(), self._fitted))

    def _kind(self) -> str:
        """The name of the public class, also for a user's subclass."""
        return next(cls.__name__ for cls in type(self).__mro__ if cls.__module__.startswith("thinned."))

    @property
    def networks_(self) -> list[Any]:
        return list(self._fitted.networks)

    @property
    def coefs_(self) -> list[Floats]:
        return list(self._single_network("coefs_").weights)

    @property
    def intercepts_(self) -> list[Floats]:
        return list(self._single_network("intercepts_").biases)

    def _single_network(self, wanted: str) -> Network:
        networks: list[Net] = self._fitted.networks
        if len(networks) > 1 or not isinstance(networks[0], Network):
            raise AttributeError(f"{wanted} needs a single fully connected net: see networks_, or use n_networks=1")
        return networks[0]

    @property
    def history_(self) -> pd.DataFrame:
        history = pd.DataFrame(self._fitted.history, columns=HISTORY_COLUMNS).astype({"network": int, "epoch": int})
        return history.drop(
            columns=[name for name in HISTORY_COLUMNS if history[name].isna().all() and "error" in name]
        )

    @property
    def n_iter_(self) -> int:
        return int(self._fitted.history[:, 1].max(initial=0))

    @property
    def best_epochs_(self) -> list[int]:
        return list(self._fitted.best_epochs)

    @property
    def recipe_(self) -> Recipe:
        return self._fitted.recipe

    @property
    def engine_(self) -> str:
        return self._fitted.recipe.engine

    @property
    def encoder_(self) -> InputEncoder:
        return self._fitted.encoder

    @property
    def target_names_(self) -> tuple[str, ...] | None:
        return self._fitted.targets.names

    @property
    def n_features_in_(self) -> int:
        return self._fitted.encoder.n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
        if (names := self._fitted.encoder.feature_names) is None:
            raise AttributeError("feature_names_in_ needs a fit on a frame with named columns")
        return np.array(names, object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_clone__(self) -> Self:
        """As usual, except that `init` stays fitted."""
        blank = copy(self)
        blank.init = None
        clone = BaseEstimator.__sklearn_clone__(blank)
        clone.init = copy(self.init)  # or `set_params(init__...)` would reach the original's
        return clone

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = tags.input_tags.string = self.preprocess is not None
        return tags


def _rows_that_count(X: Any, y: Any, sample_weight: Any) -> np.ndarray | None:
    """Those with a weight above zero, unless that is all or none. The others must not reach even the scaling."""
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, np.float64)
    if weights.ndim != 1 or weights.all() or not weights.any() or isinstance(X, ImageFiles):
        return None
    lengths = {part.shape[0] if hasattr(part, "shape") else len(part) for part in (X, y) if part is not None}
    return np.flatnonzero(weights) if lengths == {len(weights)} else None  # a mismatch gets its message later


def _checked_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, np.float64)
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows")
    if not ((weights >= 0) & (weights < np.inf)).all():
        raise ValueError("sample_weight must be finite, and never negative")
    return np.broadcast_to(weights, n_rows)
