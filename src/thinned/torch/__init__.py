"""Dropout layers and regularisers for your own PyTorch models."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ImportError('thinned.torch needs PyTorch. Install it with: pip install ".[torch]"', name="torch") from error

from thinned.torch.functional import dropout
from thinned.torch.layers import ChannelDropout, Dropout, GaussianDropout, accelerate
from thinned.torch.monte_carlo import Moments, mc_dropout, mc_moments
from thinned.torch.overview import summary
from thinned.torch.rates import set_dropout
from thinned.torch.regularizer import Regularizer, regularize
from thinned.torch.weights import param_groups

__all__ = [
    "ChannelDropout",
    "Dropout",
    "GaussianDropout",
    "Moments",
    "Regularizer",
    "accelerate",
    "dropout",
    "mc_dropout",
    "mc_moments",
    "param_groups",
    "regularize",
    "set_dropout",
    "summary",
]
