"""Fully connected and convolutional nets as PyTorch modules, with their noise handed in from outside."""

import math
from collections.abc import Callable, Sequence
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from thinned._support.seeds import derive_seed
from thinned.kernels.masks import noise_gain, training_noise
from thinned.nets.activations import ACTIVATIONS
from thinned.nets.convnet import ConvNet
from thinned.nets.network import Network
from thinned.settings import Recipe

Thinner = Callable[[int, Tensor], Tensor]  # (layer, its inputs) -> those inputs with noise

_SUMS_AT_ONCE, _FEWEST_IMAGES = 2**21, 32


def _pooled(convolution: nn.Conv2d, window: int, x: Tensor) -> Tensor:
    """In training on the CPU, large sums are made a few images at a time, which keeps them off fresh pages."""
    n_sums = convolution.out_channels * x.shape[2] * x.shape[3] // convolution.stride[0] ** 2
    n_images = max(_SUMS_AT_ONCE // max(n_sums, 1), _FEWEST_IMAGES)
    parts = [
        F.max_pool2d(convolution(part), window, 2, (window - 1) // 2, ceil_mode=window % 2 == 0)
        for part in (x.split(n_images) if convolution.training and x.is_cpu and len(x) > n_images else [x])
    ]
    return torch.cat(parts) if len(parts) > 1 else parts[0]


class Stack(nn.Module):
    """Convolutions, if there are any, then dense layers. Without a `Thinner`, dropout is off."""

    def __init__(self, layers: Sequence[nn.Module], activation: str, pooling: Sequence[int] = ()) -> None:
        super().__init__()
        self.layers, self.activation, self.pooling = nn.ModuleList(layers), activation, tuple(pooling)

    def forward(self, x: Tensor, thin: Thinner | None = None) -> Tensor:
        for i, layer in enumerate(self.layers):
            if x.ndim > 2 and i == len(self.pooling):
                x = x.permute(0, 2, 3, 1).flatten(1)  # free, as the channels come last in memory
            x = thin(i, x) if thin else x
            # Pooling commutes with the activation, which then has a quarter of the work.
            is_pooled = i < len(self.pooling) and self.pooling[i] > 1
            x = _pooled(cast(nn.Conv2d, layer), self.pooling[i], x) if is_pooled else layer(x)
            if i < len(self.layers) - 1:
                x = ACTIVATIONS[self.activation].torch(x)
        return x

    @classmethod
    def of_network(cls, network: Network) -> "Stack":
        layers = []
        for weights, bias in zip(network.weights, network.biases, strict=True):
            layers.append(nn.Linear(len(weights), len(bias), device="meta"))
            layers[-1].weight, layers[-1].bias = (nn.Parameter(torch.tensor(a).contiguous()) for a in (weights.T, bias))
        return cls(layers, network.activation)

    @classmethod
    def of_convnet(cls, net: ConvNet, activation: str, input_shape: tuple[int, ...], n_outputs: int) -> "Stack":
        """On the meta device: it has shapes, and as yet no weights. It is float32, whatever the default type."""
        if len(input_shape) != 3:
            raise ValueError(f"a ConvNet takes X of shape (rows, channels, height, width); a row here is {input_shape}")
        channels, *sides = input_shape
        pieces = ACTIVATIONS[activation].pieces
        if channels > min(sides) and sides[-1] in (1, 3, 4):
            raise ValueError(f"images of shape {input_shape} have their channels last: use X.transpose(0, 3, 1, 2)")
        layers: list[nn.Module] = []
        for count, kernel, stride, window in net.convolutions():
            layers.append(nn.Conv2d(channels, pieces * count, kernel, stride, kernel // 2, device="meta"))
            sides = [(side - kernel % 2) // stride + 1 for side in sides]
            channels = count
            sides = [(side + 1) // 2 for side in sides] if window > 1 else sides
        width = channels * math.prod(sides)
        for count in net.dense:
            layers.append(nn.Linear(width, pieces * count, device="meta"))
            width = count
        pooling = [window for *_, window in net.convolutions()]
        return cls([*layers, nn.Linear(width, n_outputs, device="meta")], activation, pooling).float()

    @torch.no_grad()
    def randomize(self, seed: int) -> None:
        """Weights from N(0, 1 / inputs), and no biases."""
        generator = torch.Generator().manual_seed(seed)
        for parameter in self.parameters():
            if parameter.ndim > 1:
                parameter.normal_(0, parameter[0].numel() ** -0.5, generator=generator)
            else:
                parameter.zero_()


def thinner(recipe: Recipe, seed: int, step: int, first_example: int | None, classic: bool = False) -> Thinner:
    """One step's noise. On the CPU it is the sparse engine's. With no `first_example`, all rows share a mask."""
    gaussian = recipe.noise == "gaussian"

    def thin(layer: int, x: Tensor) -> Tensor:
        if not (rate := recipe.rates[layer]):
            return x
        shape = (1 if first_example is None else len(x), math.prod(x.shape[1:]))
        if x.is_cpu:
            factors = torch.from_numpy(training_noise(seed, step, layer, shape, rate, gaussian, first_example or 0))
        else:
            generator = torch.Generator(x.device).manual_seed(derive_seed(seed, f"{layer} {first_example}", step))
            draws = (torch.randn if gaussian else torch.rand)(shape, device=x.device, generator=generator)
            factors = 1 + noise_gain(rate, True) * draws if gaussian else (draws >= rate) * noise_gain(rate, False)
        is_scaled = x.is_floating_point() and not classic  # an id becomes 0, or stays as it is
        factors = (factors if is_scaled else factors != 0).to(x.dtype)
        if x.ndim == 4:
            return x * factors.view(-1, *x.shape[2:], x.shape[1]).permute(0, 3, 1, 2)  # channels last, like x
        return x * factors.view(-1, *x.shape[1:])

    return thin
