"""One step's dropout in the torch engine. On the CPU the masks are the sparse engine's."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from thinned._support.seeds import derive_seed
from thinned.kernels.masks import drop_threshold, noise_gain, training_noise
from thinned.settings import Recipe
from thinned.torch.kernels.units import Mask


@dataclass(frozen=True)
class Thinner:
    """Called with a layer's number and its inputs, it gives those inputs with noise."""

    recipe: Recipe
    seed: int
    step: int
    first_example: int | None  # None: all rows share a mask
    is_classic: bool = False

    def __call__(self, layer: int, x: Tensor) -> Tensor:
        if not (rate := self.recipe.rates[layer]):
            return x
        gaussian, first = self.recipe.noise == "gaussian", self.first_example
        shape = (1 if first is None else len(x), math.prod(x.shape[1:]))
        if x.is_cpu:
            factors = torch.from_numpy(training_noise(self.seed, self.step, layer, shape, rate, gaussian, first or 0))
        else:
            generator = torch.Generator(x.device).manual_seed(derive_seed(self.seed, f"{layer} {first}", self.step))
            draws = (torch.randn if gaussian else torch.rand)(shape, device=x.device, generator=generator)
            factors = 1 + noise_gain(rate, True) * draws if gaussian else (draws >= rate) * noise_gain(rate, False)
        is_scaled = x.is_floating_point() and not self.is_classic  # an id becomes 0, or stays as it is
        factors = (factors if is_scaled else factors != 0).to(x.dtype)
        if x.ndim == 4:
            return x * factors.view(-1, *x.shape[2:], x.shape[1]).permute(0, 3, 1, 2)  # channels last, like x
        return x * factors.view(-1, *x.shape[1:])

    def mask(self, layer: int) -> Mask | None:
        """The same noise for `rectify` to apply, if it can."""
        if self.recipe.noise == "gaussian" or self.first_example is None:
            return None
        rate = self.recipe.rates[layer]
        gain = 1.0 if self.is_classic else noise_gain(rate, False)
        return Mask(np.uint64(self.seed), self.step, layer, self.first_example, drop_threshold(rate), gain)
