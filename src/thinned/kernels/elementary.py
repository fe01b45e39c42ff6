"""float32 exp, log and tanh as plain arithmetic, so that LLVM vectorises the loops that call them.

Each is accurate to a few units in the last place.
"""

import numpy as np
from llvmlite import ir
from numba import types

from thinned.kernels.intrinsics import Call, llvm_code
from thinned.kernels.jit import f32, inline

_LN2_HIGH, _LN2_LOW = f32(0.693359375), f32(np.log(2) - 0.693359375)  # n × high is exact


@llvm_code(returns=types.float32, takes=[types.int32])
def float_from_bits(call: Call, bits: ir.Value) -> ir.Value:
    return call.builder.bitcast(bits, ir.FloatType())


@llvm_code(returns=types.int32, takes=[types.float32])
def bits_from_float(call: Call, value: ir.Value) -> ir.Value:
    return call.builder.bitcast(value, ir.IntType(32))


@inline
def _expm1_near_zero(r: f32) -> f32:
    """eʳ - 1 by its Taylor series, for |r| ≤ ln(2) / 2."""
    tail = f32(1 / 24) + r * (f32(1 / 120) + r * (f32(1 / 720) + r * f32(1 / 5040)))
    return r + r * r * (f32(1 / 2) + r * (f32(1 / 6) + r * tail))


@inline
def _reduce(x: f32) -> tuple[f32, f32]:
    """(2ⁿ, r) with eˣ = 2ⁿ eʳ. The clamp keeps results, and products with them, clear of subnormals."""
    x = f32(-40) if x < f32(-40) else x
    x = f32(40) if x > f32(40) else x
    n = np.floor(x * f32(1 / np.log(2)) + f32(0.5))
    return float_from_bits((np.int32(n) + 127) << 23), x - n * _LN2_HIGH - n * _LN2_LOW


@inline
def exp(x: f32) -> f32:
    """eˣ, with x clamped to ±40."""
    power, r = _reduce(x)
    return power + power * _expm1_near_zero(r)


@inline
def logistic(x: f32) -> f32:
    """1 / (1 + e⁻ˣ)."""
    return f32(1) / (f32(1) + exp(-x))


@inline
def tanh(x: f32) -> f32:
    """(e²ˣ - 1) / (e²ˣ + 1), where e²ˣ - 1 keeps its digits near zero."""
    power, r = _reduce(x + x)
    expm1 = (power - f32(1)) + power * _expm1_near_zero(r)
    return expm1 / (expm1 + f32(2))


@inline
def log(x: f32) -> f32:
    """ln x = n ln 2 + 2 artanh((m - 1) / (m + 1)), for a positive, normal x = 2ⁿ m."""
    bits = bits_from_float(x)
    n = np.int32(bits - 0x3F3504F3) >> 23  # so that the mantissa lies between 1/√2 and √2
    mantissa = float_from_bits(bits - (n << 23))
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    t = s * s
    series = f32(2) + t * (f32(2 / 3) + t * (f32(2 / 5) + t * (f32(2 / 7) + t * f32(2 / 9))))
    return f32(np.int32(n)) * f32(np.log(2)) + s * series
