"""A Numba type for a run of float32 lanes held in registers, with operators so that formulas read as such.

It is an LLVM vector of any length. LLVM splits it over the host's registers, so one source serves
AVX-512, AVX2 and NEON. A scalar operand is broadcast to every lane.
"""

import operator
from collections.abc import Callable, Sequence
from typing import SupportsFloat

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import DataModelManager
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model, type_callable

from thinned.kernels.intrinsics import Call, generator, llvm_code

# Widths, in float32 lanes.
LINE = 16  # a cache line
REGISTER = 16 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 8
WIDE = 8 * REGISTER  # a tile: eight independent sums hide the latency of a multiply-add
NARROW = LINE  # a tile of a layer with few outputs
STRIP = WIDE if REGISTER == 16 else WIDE // 2  # of a wide tile, such that weights and gradients fill half the registers
PIECE = 64 if REGISTER == 16 else 16  # of a wide tile, such that four rows of it fill half the registers

_FLAGS = ("contract",)
_i32 = ir.IntType(32)


class Vector:
    """For annotations: its values exist only inside compiled code."""

    def __add__(self, other: Vector | SupportsFloat) -> Vector:
        raise NotImplementedError

    __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __add__


class VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(name=f"Vector({lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.lanes))


def shuffle(builder: ir.IRBuilder, vector: ir.Value, lanes: Sequence[int], second: ir.Value | None = None) -> ir.Value:
    """Those lanes of `vector`. The numbers from its width on stand for the lanes of `second`."""
    return builder.shuffle_vector(vector, second or vector, ir.Constant(ir.VectorType(_i32, len(lanes)), list(lanes)))


def _first_vector(*operands: types.Type) -> VectorType | None:
    return next((kind for kind in operands if isinstance(kind, VectorType)), None)


def _broadcast(call: Call) -> list[ir.Value]:
    """The call's arguments, with each scalar spread over as many lanes as the result has."""
    vectors = list(call.arguments)
    for position, kind in enumerate(call.signature.args):
        if not isinstance(kind, VectorType):
            scalar = call.context.cast(call.builder, vectors[position], kind, types.float32)
            single = call.builder.insert_element(ir.VectorType(ir.FloatType(), 1)(None), scalar, _i32(0))
            vectors[position] = shuffle(call.builder, single, [0] * call.signature.return_type.lanes)
    return vectors


def _llvm_function(builder: ir.IRBuilder, name: str, *vectors: ir.Value) -> ir.Value:
    kind = vectors[0].type
    signature = ir.FunctionType(kind, [kind] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{kind.count}f32")
    return builder.call(function, vectors)


def _overload_operator(functions: list[Callable[..., object]], instruction: str) -> None:
    """On Numba's low-level interface, as `overload` would compile a function for each pair of types."""
    generate = generator(lambda call, a, b: getattr(call.builder, instruction)(*_broadcast(call), flags=_FLAGS))
    for function in functions:
        type_callable(function)(lambda context: lambda a, b: _first_vector(a, b))
        for operands in [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]:
            lower_builtin(function, *operands)(generate)


_overload_operator([operator.add, operator.iadd], "fadd")
_overload_operator([operator.sub, operator.isub], "fsub")
_overload_operator([operator.mul, operator.imul], "fmul")
_overload_operator([operator.truediv, operator.itruediv], "fdiv")


@llvm_code(returns=_first_vector)
def where_positive(call: Call, value: ir.Value, sign: ir.Value) -> ir.Value:
    """0 where `sign` ≤ 0, and `value` elsewhere."""
    value, sign = _broadcast(call)
    zero = value.type(None)
    return call.builder.select(call.builder.fcmp_ordered("<=", sign, zero), zero, value)


@llvm_code(returns=_first_vector)
def where_equal(call: Call, value: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
    """`value` where a = b, and 0 elsewhere."""
    value, a, b = _broadcast(call)
    return call.builder.select(call.builder.fcmp_ordered("==", a, b), value, value.type(None))


@llvm_code(returns=_first_vector)
def where_beats(call: Call, new: ir.Value, old: ir.Value, then: ir.Value, otherwise: ir.Value) -> ir.Value:
    """`then` where `new` is above `old` or is NaN, and `otherwise` elsewhere."""
    builder = call.builder
    new, old, then, otherwise = _broadcast(call)
    beats = builder.or_(builder.fcmp_ordered(">", new, old), builder.fcmp_unordered("uno", new, new))
    return builder.select(beats, then, otherwise)


@llvm_code(returns=_first_vector)
def flush(call: Call, value: ir.Value, limit: ir.Value) -> ir.Value:
    """0 where |value| ≤ limit, and `value` elsewhere."""
    value, limit = _broadcast(call)
    is_small = call.builder.fcmp_ordered("<=", _llvm_function(call.builder, "fabs", value), limit)
    return call.builder.select(is_small, value.type(None), value)


@llvm_code(returns=_first_vector)
def shrink(call: Call, value: ir.Value, amount: ir.Value) -> ir.Value:
    """value - clip(value, -amount, amount): lanes move towards zero, and stop there."""
    builder = call.builder
    value, high = _broadcast(call)
    low = builder.fneg(high)
    clipped = builder.select(builder.fcmp_ordered("<", value, high), value, high)
    return builder.fsub(value, builder.select(builder.fcmp_ordered(">", clipped, low), clipped, low))


@llvm_code(returns=_first_vector)
def sqrt(call: Call, vector: ir.Value) -> ir.Value:
    return _llvm_function(call.builder, "sqrt", vector)


@llvm_code(returns=_first_vector)
def multiply_add(call: Call, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    """`a * b + c`. Where c is a product too, LLVM would fuse now this one, now that, and so round differently."""
    return _llvm_function(call.builder, "fmuladd", *_broadcast(call))


@llvm_code(returns=_first_vector)
def first_lanes(call: Call, vector: ir.Value, count: ir.Value) -> ir.Value:
    """The vector with zeros from lane `count` on."""
    vector, count = _broadcast(call)
    numbers = vector.type([float(lane) for lane in range(vector.type.count)])
    return call.builder.select(call.builder.fcmp_ordered("<", numbers, count), vector, vector.type(None))


@llvm_code(returns=lambda lanes: VectorType(lanes.literal_value), prefer_literal=True)
def zeros(call: Call, lanes: ir.Value) -> ir.Value:
    """A vector of zeros. Passing it on also tells a function which width to compile for."""
    return call.context.get_constant_null(call.signature.return_type)


@llvm_code(returns=types.int64)
def width(call: Call, vector: ir.Value) -> ir.Value:
    return cgutils.intp_t(vector.type.count)


@llvm_code(returns=VectorType(REGISTER))
def folded_product(call: Call, a: ir.Value, b: ir.Value) -> ir.Value:
    """One register whose lanes add up to the dot product a · b."""
    total = None
    for start in range(0, a.type.count, REGISTER):
        lanes = range(start, start + REGISTER)
        product = call.builder.fmul(shuffle(call.builder, a, lanes), shuffle(call.builder, b, lanes), flags=_FLAGS)
        total = product if total is None else call.builder.fadd(product, total, flags=_FLAGS)
    return total


@llvm_code(returns=lambda registers: VectorType(len(registers)))
def totals(call: Call, registers: ir.Value) -> ir.Value:
    """Lane i is the sum of the ith register of a tuple, added half onto half. Together they share the shuffles."""
    builder = call.builder
    sums = cgutils.unpack_tuple(builder, registers)
    run = REGISTER  # so many neighbouring lanes belong to one sum
    while len(sums) > 1:  # halve the runs, so that two registers fit in one
        low = [lane for lane in range(2 * REGISTER) if lane % run < run // 2]
        run //= 2
        high = [lane + run for lane in low]
        pairs = zip(sums[::2], sums[1::2], strict=True)
        sums = [builder.fadd(shuffle(builder, a, low, b), shuffle(builder, a, high, b)) for a, b in pairs]
    total = sums[0]
    run_starts = range(0, REGISTER, run)
    while run := run // 2:  # add up each run within the last register
        total = builder.fadd(total, shuffle(builder, total, [lane ^ run for lane in range(REGISTER)]))
    return shuffle(builder, total, run_starts)


@llvm_code(returns=types.uint64)
def nonzero_bits(call: Call, vector: ir.Value) -> ir.Value:
    """A 64-bit word with bit i set where lane i of a 64-lane vector is not zero."""
    return call.builder.bitcast(call.builder.fcmp_unordered("!=", vector, vector.type(None)), ir.IntType(64))


def pointer(call: Call, argument: int, index: list[ir.Value], lanes: int) -> ir.Value:
    """To that many lanes at `index` of the call's nth argument. NUMBA_BOUNDSCHECK checks the first and the last."""
    if numba.config.BOUNDSCHECK:
        end = [*index[:-1], call.builder.add(index[-1], index[-1].type(lanes - 1))]
        for corner in (index, end):
            call.address(argument, corner, boundscheck=True)
    element = call.context.get_data_type(call.signature.args[argument].dtype)
    return call.builder.bitcast(call.address(argument, index), ir.VectorType(element, lanes).as_pointer())


def _index(call: Call) -> list[ir.Value]:
    """The call's second argument, a tuple of any integers, as an index."""
    pairs = zip(cgutils.unpack_tuple(call.builder, call.arguments[1]), call.signature.args[1], strict=True)
    return [call.context.cast(call.builder, value, kind, types.intp) for value, kind in pairs]


def _with_lanes_of(value: ir.Value, element: ir.Type) -> ir.Type:
    return ir.VectorType(element, value.type.count) if isinstance(value.type, ir.VectorType) else element


def widened(builder: ir.IRBuilder, stored: ir.Value) -> ir.Value:
    """A scalar or vector as float32. A uint16 holds a bfloat16, the upper half of a float32; a uint8 is a count."""
    floats, words = _with_lanes_of(stored, ir.FloatType()), _with_lanes_of(stored, _i32)
    if stored.type == _with_lanes_of(stored, ir.IntType(16)):
        return builder.bitcast(builder.shl(builder.zext(stored, words), words(16)), floats)
    return stored if stored.type == floats else builder.uitofp(stored, floats)


def narrowed(builder: ir.IRBuilder, value: ir.Value, element: types.Type) -> ir.Value:
    """The inverse of `widened`. A bfloat16 is rounded to nearest even."""
    if element == types.uint16:
        words = _with_lanes_of(value, _i32)
        bits = builder.bitcast(value, words)
        half = builder.add(words(0x7FFF), builder.and_(builder.lshr(bits, words(16)), words(1)))
        bits = builder.select(builder.fcmp_unordered("uno", value, value), words(0x7FC00000), builder.add(bits, half))
        return builder.trunc(builder.lshr(bits, words(16)), _with_lanes_of(value, ir.IntType(16)))
    return builder.fptoui(value, _with_lanes_of(value, ir.IntType(8))) if element == types.uint8 else value


def read_lanes(call: Call, argument: int, index: list[ir.Value], lanes: int) -> ir.Value:
    return widened(call.builder, call.builder.load(pointer(call, argument, index, lanes), align=1))


def write_lanes(call: Call, argument: int, index: list[ir.Value], vector: ir.Value) -> None:
    stored = narrowed(call.builder, vector, call.signature.args[argument].dtype)
    call.builder.store(stored, pointer(call, argument, index, vector.type.count), align=1)


@llvm_code(returns=_first_vector)
def load(call: Call, array: ir.Value, index: ir.Value, like: ir.Value) -> ir.Value:
    """The lanes that start at `array[index]`, as many as `like` has."""
    return read_lanes(call, 0, _index(call), like.type.count)


@llvm_code(returns=types.void)
def store(call: Call, array: ir.Value, index: ir.Value, vector: ir.Value) -> None:
    write_lanes(call, 0, _index(call), vector)


def _prefetcher(locality: int, to_write: bool = False) -> Callable[..., None]:
    @llvm_code(returns=types.void)
    def prefetch(call: Call, array: ir.Value, index: ir.Value, like: ir.Value) -> None:
        start = call.builder.bitcast(call.address(0, _index(call)), cgutils.voidptr_t)
        hint = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _i32, _i32, _i32])
        function = cgutils.get_or_insert_function(call.builder.module, hint, "llvm.prefetch.p0")
        for lane in range(0, like.type.count, LINE):
            line = call.builder.gep(start, [_i32(4 * lane)])
            call.builder.call(function, [line, _i32(int(to_write)), _i32(locality), _i32(1)])  # 1: data, not code

    return prefetch


# This starts to fetch what `load` would read, into the L2 cache. It is a mere hint, so any index is safe.
prefetch = _prefetcher(2)
# Into L1. It also takes the lines away from any other core that has read them, which a store would have to wait for.
prefetch_to_write = _prefetcher(3, to_write=True)
