"""Dropout layers and regularisers for your own PyTorch models."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ImportError('thinned.torch needs PyTorch. Install it with: pip install ".[torch]"', name="torch") from error

from thinned.torch.acceleration import accelerate, revert
from thinned.torch.adding import add_dropout
from thinned.torch.conv import Conv2d
from thinned.torch.functional import dropout
from thinned.torch.layers import ChannelDropout, Dropout, GaussianDropout
from thinned.torch.linear import Linear
from thinned.torch.monte_carlo import Moments, mc_dropout, mc_moments
from thinned.torch.overview import summary
from thinned.torch.rates import set_dropout
from thinned.torch.regularizer import Regularizer, regularize
from thinned.torch.weights import param_groups

__all__ = [
    "ChannelDropout",
    "Conv2d",
    "Dropout",
    "GaussianDropout",
    "Linear",
    "Moments",
    "Regularizer",
    "accelerate",
    "add_dropout",
    "dropout",
    "mc_dropout",
    "mc_moments",
    "param_groups",
    "regularize",
    "revert",
    "set_dropout",
    "summary",
]
