"""The compiled loop that multiplies a block of memory by dropout noise.

It takes addresses, because viewing two tensors as arrays costs more than thinning ten thousand elements.
"""

import math

import numpy as np
from llvmlite import ir
from numba import types

from thinned.kernels.intrinsics import Call, llvm_code
from thinned.kernels.jit import f32, inline, kernel, u32
from thinned.kernels.masks import noise_factor, subkey
from thinned.torch.kernels.elements import Element, to_element, to_float

# key, outer, shared, inner, threshold, gain, gaussian. A named tuple takes as long to build as a small tensor to thin.
NoiseArguments = tuple[int, int, int, int, int, float, bool]


@llvm_code(returns=lambda address, element: types.CPointer(element))
def _pointer(call: Call, address: ir.Value, element: ir.Value) -> ir.Value:
    return call.builder.inttoptr(address, call.context.get_value_type(call.signature.return_type))


@inline
def _times(value: Element, factor: f32, gain: float, gaussian: bool) -> Element:
    """One element with its noise applied. A dropped element is zero, even if it was infinite.

    The zero keeps the element's sign, as a product would. That also makes every load unconditional:
    loads that wait for the mask were twice as slow on tensors beyond the cache.
    """
    if isinstance(value, np.float64):  # keeps every digit of the gain
        return value * (factor if gaussian else gain) if factor else math.copysign(0.0, value)
    return to_element(to_float(value) * factor if factor else math.copysign(f32(0), to_float(value)), value)


@kernel
def multiply_by_noise(source_address: int, target_address: int, element: np.generic, noise: NoiseArguments) -> None:
    """Thin a C-ordered block of shape (outer, shared, inner), with noise that is constant along `shared`.

    Only the type of `element` matters: float32, float64, or uint16 for bfloat16.
    """
    key, outer, shared, inner, threshold, gain, gaussian = noise
    source, target = _pointer(source_address, element), _pointer(target_address, element)
    for block in range(outer):
        block_key, start = subkey(key, block), block * shared * inner
        if inner == 1:  # so that the loop that vectorises is the long one
            factor = noise_factor(block_key, 0, u32(threshold), f32(gain), gaussian)
            for i in range(start, start + shared):
                target[i] = _times(source[i], factor, gain, gaussian)
            continue
        for row in range(shared):
            first = start + row * inner
            for i in range(inner):
                factor = noise_factor(block_key, i, u32(threshold), f32(gain), gaussian)
                target[first + i] = _times(source[first + i], factor, gain, gaussian)


@kernel
def is_finite(address: int, element: np.generic, size: int) -> bool:
    values = _pointer(address, element)
    finite = True
    for i in range(size):
        finite &= np.isfinite(to_float(values[i]))
    return finite
