"""The counter-based generator behind every dropout mask.

Noise is a pure function of a 64-bit key and a 32-bit position. Nothing is stored and there is no
stream, so any thread can make any part of a mask, in any order, as often as it needs to.
"""

import numpy as np
from llvmlite import ir
from numba import types

from thinned._support.types import Floats
from thinned.kernels.elementary import log
from thinned.kernels.intrinsics import Call, llvm_code
from thinned.kernels.jit import f32, inline, kernel, u32, u64


def drop_threshold(rate: float) -> int:
    """The value below which `random_bits` means "dropped", for a rate below 1."""
    return min(round(rate * 2**32), 2**32 - 1)


def noise_gain(rate: float, gaussian: bool) -> float:
    """What survivors are multiplied by or, for Gaussian noise, the standard deviation."""
    return (rate / (1 - rate)) ** 0.5 if gaussian else 1 / (1 - rate)


@inline
def subkey(key: u64, index: int) -> u64:
    """An unrelated key for each index: one output of SplitMix64."""
    x = u64(key) + (u64(index) + u64(1)) * u64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> u64(27))) * u64(0x94D049BB133111EB)
    return x ^ (x >> u64(31))


@inline
def example_key(seed: u64, step: int, layer: int, example: int) -> u64:
    """The key of one example's noise on one layer's inputs; the units are its positions."""
    return subkey(subkey(subkey(seed, step), layer), example)


@llvm_code(returns=types.uint32, takes=[types.uint64, types.uint32])
def random_bits(call: Call, key: ir.Value, position: ir.Value) -> ir.Value:
    """32 random bits: two rounds of shift, xor and multiply.

    Half of the key enters between the rounds; otherwise all keys would give shifts of one sequence.
    This is LLVM code because Numba widens 32-bit arithmetic to 64, which halves the vector lanes.
    """
    builder = call.builder
    word = position.type

    def fold(x: ir.Value, shift: int) -> ir.Value:
        return builder.xor(x, builder.lshr(x, word(shift)))

    low, high = builder.trunc(key, word), builder.trunc(builder.lshr(key, key.type(32)), word)
    x = builder.add(builder.mul(position, word(0x9E3779B1)), low)
    x = builder.xor(builder.mul(fold(x, 16), word(0x7FEB352D)), high)
    return fold(builder.mul(fold(x, 15), word(0x846CA68B)), 16)


@inline
def standard_normal(key: u64, position: int) -> f32:
    """A draw from N(0, 1), by Box and Muller's transform on 20 bits of radius and 12 of angle."""
    bits = random_bits(key, u32(position))
    uniform = (f32(np.int32(bits >> u32(12))) + f32(0.5)) * f32(2.0**-20)
    angle = (f32(np.int32(bits & u32(4095))) - f32(2047.5)) * f32(np.pi / 4096)  # within ±π/2
    t = angle * angle
    tail = f32(1 / 120) + t * (f32(-1 / 5040) + t * (f32(1 / 362880) + t * f32(-1 / 39916800)))
    sine = angle + angle * t * (f32(-1 / 6) + t * tail)
    return np.sqrt(f32(-2) * log(uniform)) * sine


@inline
def noise_factor(key: u64, position: int, threshold: u32, gain: f32, gaussian: bool) -> f32:
    """What one unit is multiplied by: 1 + gain × N(0, 1) if Gaussian; otherwise `gain` if it is kept, and 0 if not."""
    if gaussian:
        return f32(1) + gain * standard_normal(key, position)
    return gain if random_bits(key, u32(position)) >= u32(threshold) else f32(0)


@inline
def fill_noise(out: Floats, key: u64, start: int, threshold: u32, gain: f32, gaussian: bool) -> None:
    """out[i] = noise_factor(key, start + i), for `out` of shape (units,).

    There is a loop for each kind of noise, so neither pays for the other.
    """
    if gaussian:
        for i in range(len(out)):
            out[i] = noise_factor(key, start + i, threshold, gain, True)
    else:
        for i in range(len(out)):
            out[i] = noise_factor(key, start + i, threshold, gain, False)


@kernel
def _fill(out: Floats, seed: u64, step: int, layer: int, first: int, threshold: u32, gain: f32, gaussian: bool) -> None:
    """out[e, i] = noise_factor(the key of example first + e, i), for `out` of shape (examples, units)."""
    for example in range(out.shape[0]):
        fill_noise(out[example], example_key(seed, step, layer, first + example), 0, threshold, gain, gaussian)


def normal_weights(seed: int, layer: int, shape: tuple[int, int]) -> Floats:
    """Draws from N(0, 1 / rows), several times as fast as NumPy's."""
    weights = training_noise(seed, 0, layer, shape, 0.5, gaussian=True)  # N(1, 1)
    weights -= f32(1)
    weights *= f32(shape[0] ** -0.5)
    return weights


def training_noise(
    seed: int, step: int, layer: int, shape: tuple[int, int], rate: float, gaussian: bool = False, first: int = 0
) -> Floats:
    """The factors, of shape (examples, units), that a step applies to a layer's inputs, from that example on."""
    out = np.empty(shape, f32)
    _fill(out, u64(seed), step, layer, first, u32(drop_threshold(rate)), f32(noise_gain(rate, gaussian)), gaussian)
    return out
