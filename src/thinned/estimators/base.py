"""What all the estimators share: the call of `fit_model`, the fitted attributes and saving."""

from copy import copy
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from thinned._support import distributed
from thinned._support.types import Floats, Inputs, Matrix, PathLike
from thinned.model import Model
from thinned.model.inputs import InputEncoder
from thinned.model.model import HISTORY_COLUMNS
from thinned.model.storage import Stored, write_model
from thinned.nets.network import Net, Network
from thinned.settings import Recipe, Settings, values_of
from thinned.training import Data, Task, fit_model
from thinned.training.pipeline import among_ranks

FITTED_ATTRIBUTES = """Attributes
    ----------
    networks_ : list of Network
        The fitted nets, whose predictions are averaged.
    network_shares_ : ndarray of shape (networks,)
        The weight of each in that average.
    blend_ : DataFrame
        A row for each recipe among the networks: its share, and its settings.
    coefs_ : list of ndarray of shape (inputs, outputs)
        The weights, if there is a single fully connected net.
    intercepts_ : list of ndarray of shape (outputs,)
        Its biases.
    history_ : DataFrame
        A row per network and epoch. Losses and errors are taken with dropout off and without penalties; the
        training ones on a sample of at most 2,048 rows. A regressor's are on the standardised target.
    n_iter_ : int
        Epochs run, by the network that ran most.
    best_epochs_ : list of int
        The epoch whose weights each network has.
    recipe_ : Recipe
        The settings used, with every "auto" filled in. Of a blend, those with the largest share.
    encoder_ : Encoder or ArrayEncoder
        Turns X into the nets' inputs; ``encoder_.describe()`` tells how it took each column.
    engine_ : {"sparse", "torch"}
        The engine that trained the nets.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had any.
    target_names_ : tuple of str, or None
        The names of y's columns."""


class NetworkEstimator(BaseEstimator, Settings):
    """Subclasses say what the task is."""

    def task(self) -> Task:
        """What `fit_model` is to learn; for the package's own use."""
        raise NotImplementedError

    @property
    def model_(self) -> Model:
        """All that the last fit learnt; for the package's own use."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first")
        return self._model

    @model_.setter
    def model_(self, model: Model) -> None:
        self._model = model

    def _fit(self, data: Data, task: Task | None = None, one_pass: bool = False) -> Self:
        goes_on = self.__sklearn_is_fitted__() and (self.warm_start or one_pass)
        try:
            self.model_ = fit_model(
                task or self.task(),
                data,
                self,
                previous=self.model_ if goes_on else None,
                one_pass=one_pass,
                keep=lambda so_far: setattr(self, "model_", so_far),
            )
        except ValueError as error:
            raise self._reworded(error) from error.__cause__
        return self

    def _encode(self, X: Inputs) -> Matrix:
        try:
            return self.model_.encoder.transform(X)
        except ValueError as error:
            raise self._reworded(error) from error.__cause__

    def _reworded(self, error: ValueError) -> ValueError:
        """For a wrong number of columns, scikit-learn's message, which its users search for."""
        if "the model is expecting" not in str(error):
            return error
        return ValueError(str(error).replace("the model", type(self).__name__).removesuffix(" as input") + " as input")

    def save(self, path: PathLike) -> None:
        """Write the model to one file, for `thinned.load`.

        Parameters
        ----------
        path : str or path-like
            If writing fails, an older file there stays whole.
        """
        public_class = next(cls for cls in type(self).__mro__ if cls.__module__.startswith("thinned."))
        with among_ranks(self):
            if distributed.rank() == 0:
                write_model(path, Stored(public_class.__name__, values_of(self), self.model_))

    @property
    def networks_(self) -> list[Net]:
        return list(self.model_.networks)

    @property
    def network_shares_(self) -> np.ndarray:
        return np.array(self.model_.network_shares)

    @property
    def blend_(self) -> pd.DataFrame:
        parts = zip(self.model_.shares, self.model_.recipes, strict=True)
        return pd.DataFrame([{"share": share} | recipe.settings() for share, recipe in parts])

    @property
    def coefs_(self) -> list[Floats]:
        return list(self._single_network("coefs_").weights)

    @property
    def intercepts_(self) -> list[Floats]:
        return list(self._single_network("intercepts_").biases)

    def _single_network(self, wanted: str) -> Network:
        first, *others = self.model_.networks
        if others or not isinstance(first, Network):
            raise AttributeError(f"{wanted} needs a single fully connected net: see networks_, or use n_networks=1")
        return first

    @property
    def history_(self) -> pd.DataFrame:
        history = pd.DataFrame(self.model_.history, columns=HISTORY_COLUMNS).astype({"network": int, "epoch": int})
        return history.drop(columns=[name for name in history if "error" in name and history[name].isna().all()])

    @property
    def n_iter_(self) -> int:
        return int(self.model_.history[:, 1].max(initial=0))

    @property
    def best_epochs_(self) -> list[int]:
        return list(self.model_.best_epochs)

    @property
    def recipe_(self) -> Recipe:
        return self.model_.recipe

    @property
    def engine_(self) -> str:
        return self.model_.recipe.engine

    @property
    def encoder_(self) -> InputEncoder:
        return self.model_.encoder

    @property
    def target_names_(self) -> tuple[str, ...] | None:
        return self.model_.targets.names

    @property
    def n_features_in_(self) -> int:
        return self.model_.encoder.n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
        if (names := self.model_.encoder.feature_names) is None:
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = tags.input_tags.string = self.preprocess is not None
        return tags
