"""Neural networks that don't overfit: dropout and weight decay, on an engine that skips the zeros."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from thinned.estimators import DenoisingAutoencoder, DropoutClassifier, DropoutRegressor, load
    from thinned.nets.convnet import ConvNet
    from thinned.nets.network import Network
    from thinned.nets.pretrained import Pretrained
    from thinned.report import diagnose
    from thinned.training import DivergenceError
    from thinned.tuning import tune

__all__ = [
    "ConvNet",
    "DenoisingAutoencoder",
    "DivergenceError",
    "DropoutClassifier",
    "DropoutRegressor",
    "Network",
    "Pretrained",
    "diagnose",
    "load",
    "tune",
]

_HOMES = {
    "ConvNet": "nets.convnet",
    "DivergenceError": "training",
    "Network": "nets.network",
    "Pretrained": "nets.pretrained",
    "diagnose": "report",
    "tune": "tuning",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `thinned --help` and `thinned.torch` do not wait for scikit-learn."""
    if name == "__version__":
        return import_module("importlib.metadata").version("thinned")
    if name not in __all__:
        raise AttributeError(f"module 'thinned' has no attribute {name!r}")
    return getattr(import_module(f"thinned.{_HOMES.get(name, 'estimators')}"), name)


def __dir__() -> list[str]:
    return __all__
