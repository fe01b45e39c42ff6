"""The scikit-learn faces of thinned."""

from thinned.estimators.autoencoder import DenoisingAutoencoder
from thinned.estimators.classifier import DropoutClassifier
from thinned.estimators.loading import load
from thinned.estimators.regressor import DropoutRegressor

__all__ = ["DenoisingAutoencoder", "DropoutClassifier", "DropoutRegressor", "load"]
