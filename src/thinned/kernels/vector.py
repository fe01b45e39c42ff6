"""A Numba type for a run of float32 lanes held in registers, with operators so that formulas read as such.

It is an LLVM vector of any length. LLVM splits it over the host's registers, so one source serves
AVX-512, AVX2 and NEON. A scalar operand is broadcast to every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector = Any  # for annotations: its values exist only inside compiled code

LINE = 16  # float32 lanes in a cache line
REGISTER = 16 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 8
WIDE = 8 * REGISTER  # eight independent sums hide the latency of a multiply-add
NARROW = LINE
STRIP = WIDE if REGISTER == 16 else WIDE // 2  # of a wide tile, such that weights and gradients fill half the registers
PIECE = 64 if REGISTER == 16 else 16  # of a wide tile, such that four rows of it fill half the registers

_FLAGS = ("contract",)
_i32 = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(name=f"Vector({lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.lanes))


def shuffle(builder: Any, vector: Any, lanes: Any, second: Any = None) -> Any:
    return builder.shuffle_vector(vector, second or vector, ir.Constant(ir.VectorType(_i32, len(lanes)), list(lanes)))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, lanes: int) -> Any:
    if isinstance(kind, VectorType):
        return value
    empty = ir.Constant(ir.VectorType(ir.FloatType(), 1), None)
    single = builder.insert_element(empty, context.cast(builder, value, kind, types.float32), _i32(0))
    return shuffle(builder, single, [0] * lanes)


def _lanewise(emit: Callable[..., Any]) -> Callable[[Any], Any]:
    """The signature and code generator for an operation on vectors and scalars."""

    def define(*operands: Any) -> Any:
        vector = next(kind for kind in operands if isinstance(kind, VectorType))

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(arguments, signature.args, strict=True)
            return emit(builder, *(_as_vector(context, builder, *pair, vector.lanes) for pair in pairs))

        return vector(*operands), generate

    return define


def _binary(emit: Callable[..., Any]) -> Any:
    define: Any = _lanewise(emit)
    return intrinsic(lambda typing_context, a, b: define(a, b))


def _llvm_function(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    signature = ir.FunctionType(kind, [kind] * len(vectors))
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{kind.count}f32"), vectors
    )


def _overload_operator(functions: list[Any], instruction: str) -> None:
    """On Numba's low-level interface, as `overload` would compile a function for each pair of types."""
    define: Any = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FLAGS))

    def result_type(a: Any, b: Any) -> Any:
        return next((kind for kind in (a, b) if isinstance(kind, VectorType)), None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return define(*signature.args)[1](context, builder, signature, arguments)

    for function in functions:
        type_callable(function)(lambda context: result_type)
        for operands in [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]:
            lower_builtin(function, *operands)(generate)


_overload_operator([operator.add, operator.iadd], "fadd")
_overload_operator([operator.sub, operator.isub], "fsub")
_overload_operator([operator.mul, operator.imul], "fmul")
_overload_operator([operator.truediv, operator.itruediv], "fdiv")


def _flush(builder: Any, value: Any, limit: Any) -> Any:
    small = builder.fcmp_ordered("<=", _llvm_function(builder, "fabs", value), limit)
    return builder.select(small, ir.Constant(value.type, None), value)


def _shrink(builder: Any, value: Any, amount: Any) -> Any:
    low = builder.fneg(amount)
    clipped = builder.select(builder.fcmp_ordered("<", value, amount), value, amount)
    return builder.fsub(value, builder.select(builder.fcmp_ordered(">", clipped, low), clipped, low))


def _keep_positive(builder: Any, value: Any, sign: Any) -> Any:
    zero = ir.Constant(value.type, None)
    return builder.select(builder.fcmp_ordered("<=", sign, zero), zero, value)


where_positive = _binary(_keep_positive)  # where_positive(vector, sign): zero where sign ≤ 0
flush = _binary(_flush)  # flush(vector, limit): lanes no larger than the limit become zero
shrink = _binary(_shrink)  # shrink(vector, amount): lanes move towards zero, and stop there


@intrinsic
def sqrt(typing_context: Any, vector: Any) -> Any:
    return _lanewise(lambda builder, value: _llvm_function(builder, "sqrt", value))(vector)


@intrinsic
def multiply_add(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`. Where c is a product too, LLVM would fuse now this one, now that, and so round differently."""
    define: Any = _lanewise(lambda builder, *values: _llvm_function(builder, "fmuladd", *values))
    return define(a, b, c)


@intrinsic(prefer_literal=True)
def zeros(typing_context: Any, lanes: Any) -> Any:
    """A vector of zeros. Passing it on also tells a function which width to compile for."""
    vector = VectorType(lanes.literal_value)
    return vector(lanes), lambda context, *_: ir.Constant(context.get_value_type(vector), None)


@intrinsic
def width(typing_context: Any, vector: Any) -> Any:
    return types.int64(vector), lambda context, *_: context.get_constant(types.int64, vector.lanes)


@intrinsic
def folded_product(typing_context: Any, a: Any, b: Any) -> Any:
    """One register whose lanes add up to the dot product."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total = None
        for start in range(0, a.lanes, REGISTER):
            parts = (shuffle(builder, value, range(start, start + REGISTER)) for value in arguments)
            product = builder.fmul(*parts, flags=_FLAGS)
            total = product if total is None else builder.fadd(product, total, flags=_FLAGS)
        return total

    return VectorType(REGISTER)(a, b), generate


@intrinsic
def totals(typing_context: Any, registers: Any) -> Any:
    """Lane i is the sum of the ith register of a tuple, half onto half. Together they share the shuffles."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts, run = cgutils.unpack_tuple(builder, arguments[0]), REGISTER  # a run of lanes belongs to one sum
        while len(parts) > 1:
            low = [lane for lane in range(2 * REGISTER) if lane % run < run // 2]
            high, run = [lane + run // 2 for lane in low], run // 2
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [builder.fadd(shuffle(builder, a, low, b), shuffle(builder, a, high, b)) for a, b in pairs]
        total, firsts = parts[0], range(0, REGISTER, run)
        while run := run // 2:
            total = builder.fadd(total, shuffle(builder, total, [lane ^ run for lane in range(REGISTER)]))
        return shuffle(builder, total, firsts)

    return VectorType(len(registers))(registers), generate


@intrinsic
def first_lanes(typing_context: Any, vector: Any, count: Any) -> Any:
    """The vector with zeros from that lane on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        numbers = arguments[0].type([float(lane) for lane in range(vector.lanes)])
        kept = builder.fcmp_ordered("<", numbers, _as_vector(context, builder, arguments[1], count, vector.lanes))
        return builder.select(kept, arguments[0], ir.Constant(arguments[0].type, None))

    return vector(vector, count), generate


@intrinsic
def nonzero_bits(typing_context: Any, vector: Any) -> Any:
    """A 64-bit word with bit i set where lane i of a 64-lane vector is not zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        nonzero = builder.fcmp_unordered("!=", arguments[0], ir.Constant(arguments[0].type, None))
        return builder.bitcast(nonzero, ir.IntType(64))

    return types.uint64(vector), generate


def pointer(context: Any, builder: Any, kind: Any, array: Any, index: list[Any], lanes: int) -> Any:
    """To that many lanes at `array[index]`. With NUMBA_BOUNDSCHECK on, they must lie within its last axis."""
    array = context.make_array(kind)(context, builder, array)
    if lanes and numba.config.BOUNDSCHECK:
        end = [*index[:-1], builder.add(index[-1], index[-1].type(lanes - 1))]
        for corner in (index, end):
            cgutils.get_item_pointer(context, builder, kind, array, corner, boundscheck=True)
    start = cgutils.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(start, ir.VectorType(context.get_data_type(kind.dtype), lanes or 1).as_pointer())


def _address(context: Any, builder: Any, signature: Any, arguments: Any, lanes: int) -> Any:
    """The pointer for an intrinsic whose first arguments are an array and an index."""
    parts = zip(cgutils.unpack_tuple(builder, arguments[1]), signature.args[1], strict=True)
    index = [context.cast(builder, *part, types.intp) for part in parts]
    return pointer(context, builder, signature.args[0], arguments[0], index, lanes)


@intrinsic
def load(typing_context: Any, array: Any, index: Any, like: Any) -> Any:
    """The lanes that start at `array[index]`, as many as `like` has."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, like.lanes), align=4)

    return like(array, index, like), generate


@intrinsic
def store(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments, vector.lanes), align=4)

    return types.void(array, index, vector), generate


def _prefetcher(locality: int) -> Any:
    def define(typing_context: Any, array: Any, index: Any, like: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            start = builder.bitcast(_address(context, builder, signature, arguments, 0), cgutils.voidptr_t)
            hint = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _i32, _i32, _i32])
            function = cgutils.get_or_insert_function(builder.module, hint, "llvm.prefetch.p0")
            for lane in range(0, like.lanes, LINE):
                builder.call(function, [builder.gep(start, [_i32(4 * lane)]), _i32(0), _i32(locality), _i32(1)])

        return types.void(array, index, like), generate

    return intrinsic(define)


# These start to fetch what `load` would read, into the L2 cache or into L1. They are mere hints, so any index is safe.
prefetch, prefetch_close = _prefetcher(2), _prefetcher(3)
