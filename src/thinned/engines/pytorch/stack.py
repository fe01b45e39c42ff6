"""Fully connected and convolutional nets as PyTorch modules, with their noise handed in from outside."""

import math
from collections.abc import Callable, Sequence
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import thinned.torch as tt
from thinned.engines.pytorch.noise import Thinner
from thinned.nets.activations import ACTIVATIONS
from thinned.nets.convnet import ConvNet
from thinned.nets.network import Network
from thinned.torch import units
from thinned.torch.kernels.units import Window
from thinned.torch.memory import is_channels_last

Noise = Callable[[int, Tensor], Tensor]  # from a layer's number and its inputs, to those inputs with noise


class Stack(nn.Module):
    """Layers that take images, if there are any, then dense layers. Without noise, dropout is off.

    Pooling comes straight after a convolution. Normalisation and the activation then have a quarter of the work, and
    three quarters of the convolution's gradient are zeros to skip.
    """

    def __init__(
        self, layers: Sequence[nn.Module], activation: str, pooling: Sequence[int] = (), norms: Sequence[nn.Module] = ()
    ) -> None:
        super().__init__()
        self.layers, self.norms = nn.ModuleList(layers), nn.ModuleList(norms)
        self.activation, self.pooling = activation, tuple(pooling)

    def forward(self, x: Tensor, thin: Noise | None = None) -> Tensor:
        x = thin(0, x) if thin else x
        for i, layer in enumerate(self.layers):
            if x.ndim > 2 and i == len(self.pooling):
                x = x.permute(0, 2, 3, 1).flatten(1)  # free, as the channels come last in memory
            x = layer(x)
            if i < len(self.pooling) and self.pooling[i] > 1:
                x = self._pooled(x, self.pooling[i])
            if i < len(self.norms):
                x = self.norms[i](x)
            if i < len(self.layers) - 1:
                x = self._activated(x, thin, i + 1)
        return x

    def _pooled(self, x: Tensor, size: int) -> Tensor:
        window, ceil_mode = Window(size, stride=2, padding=(size - 1) // 2), size % 2 == 0
        if self.training and units.can_pool(x, [window] * 2):
            return units.max_pool(x, [window] * 2, ceil_mode)
        return F.max_pool2d(x, *window, ceil_mode=ceil_mode)

    def _activated(self, sums: Tensor, thin: Noise | None, next_layer: int) -> Tensor:
        mask = thin.mask(next_layer) if isinstance(thin, Thinner) and self.activation == "relu" else None
        if mask and units.can_rectify(sums) and (sums.ndim == 2 or is_channels_last(sums)):
            return units.rectify(sums, mask)
        values = ACTIVATIONS[self.activation].torch(sums)
        return thin(next_layer, values) if thin else values

    def parts(self) -> list[nn.Module]:
        """Each layer of weights, together with its normalisation."""
        return [nn.ModuleList([layer, *self.norms[i : i + 1]]) for i, layer in enumerate(self.layers)]

    @classmethod
    def of_backbone(cls, backbone: nn.Module, n_features: int, n_outputs: int) -> Stack:
        """The new layer starts at zero, so that its first errors do not disturb the pretrained weights."""
        head = nn.utils.skip_init(tt.Linear, n_features, n_outputs, dtype=torch.float32)
        for parameter in head.parameters():
            nn.init.zeros_(parameter)
        return cls([tt.accelerate(backbone), head], "identity", pooling=[1])

    @classmethod
    def of_network(cls, network: Network) -> Stack:
        layers = []
        for weights, bias in zip(network.weights, network.biases, strict=True):
            layers.append(tt.Linear(len(weights), len(bias), device="meta"))
            layers[-1].weight, layers[-1].bias = (nn.Parameter(torch.tensor(a).contiguous()) for a in (weights.T, bias))
        return cls(layers, network.activation)

    @classmethod
    def of_convnet(cls, net: ConvNet, activation: str, input_shape: tuple[int, ...], n_outputs: int) -> Stack:
        """On the meta device: it has shapes, and as yet no weights. It is float32, whatever the default type."""
        if len(input_shape) != 3:
            raise ValueError(f"a ConvNet takes X of shape (rows, channels, height, width); a row here is {input_shape}")
        channels, *sides = input_shape
        pieces = ACTIVATIONS[activation].pieces
        if channels > min(sides) and sides[-1] in (1, 3, 4):
            raise ValueError(f"images of shape {input_shape} have their channels last: use X.transpose(0, 3, 1, 2)")
        layers: list[nn.Module] = []
        for count, kernel, stride, window in net.convolutions():
            layers.append(tt.Conv2d(channels, pieces * count, kernel, stride, kernel // 2, device="meta"))
            sides = [(side - kernel % 2) // stride + 1 for side in sides]
            channels = count
            sides = [(side + 1) // 2 for side in sides] if window > 1 else sides
        width = channels * math.prod(sides)
        for count in net.dense:
            layers.append(tt.Linear(width, pieces * count, device="meta"))
            width = count
        pooling = [window for *_, window in net.convolutions()]
        norms = [nn.BatchNorm2d(pieces * count, device="meta") for count in net.channels if net.batch_norm]
        return cls([*layers, tt.Linear(width, n_outputs, device="meta")], activation, pooling, norms).float()

    @torch.no_grad()
    def randomize(self, seed: int) -> None:
        """Weights from N(0, 1 / inputs), and no biases."""
        generator = torch.Generator().manual_seed(seed)
        for norm in self.norms:
            cast(nn.BatchNorm2d, norm).reset_parameters()
        for parameter in self.layers.parameters():
            if parameter.ndim > 1:
                parameter.normal_(0, parameter[0].numel() ** -0.5, generator=generator)
            else:
                parameter.zero_()
