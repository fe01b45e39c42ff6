"""The scikit-learn faces of thinned. They hold settings and a `Model`, and leave the work to `training/`."""

from thinned.estimators.autoencoder import DenoisingAutoencoder
from thinned.estimators.classifier import DropoutClassifier
from thinned.estimators.loading import load
from thinned.estimators.regressor import DropoutRegressor
from thinned.estimators.supervised import SupervisedEstimator

__all__ = ["DenoisingAutoencoder", "DropoutClassifier", "DropoutRegressor", "SupervisedEstimator", "load"]
