"""A decorator for writing a function in LLVM's instructions, where Numba has no way to say what is needed."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

Emitter = Callable[..., ir.Value | None]  # adds instructions to the code being compiled, and returns their result


class Call(NamedTuple):
    """One call that is being compiled: what Numba hands to a code generator."""

    context: BaseContext
    builder: ir.IRBuilder
    signature: Signature
    arguments: Sequence[ir.Value]

    def array(self, argument: int) -> cgutils.Structure:
        """The data pointer, shape and strides of the array that is the call's nth argument."""
        array_class = self.context.make_array(self.signature.args[argument])
        return array_class(self.context, self.builder, self.arguments[argument])

    def address(self, argument: int, index: Sequence[ir.Value], boundscheck: bool = False) -> ir.Value:
        """A pointer to one element of that array."""
        kind, array = self.signature.args[argument], self.array(argument)
        return cgutils.get_item_pointer(self.context, self.builder, kind, array, index, boundscheck=boundscheck)


def llvm_code(
    returns: types.Type | Callable[..., types.Type], takes: Sequence[types.Type] = (), prefer_literal: bool = False
) -> Callable[[Emitter], Callable[..., Any]]:
    """Turn `emit(call, a, b)`, which works on LLVM values, into a function that compiled code calls as `emit(a, b)`.

    `returns` is the result's type, or a function from the arguments' types to it. The arguments are cast to the types
    in `takes`, if there are any. With `prefer_literal`, the type of a constant argument holds its value.
    """

    def decorate(emit: Emitter) -> Callable[..., Any]:
        @wraps(emit)  # Numba reads the names of the arguments from it
        def define(typing_context: Context, *given: types.Type) -> tuple[Signature, Emitter]:
            result = returns if isinstance(returns, types.Type) else returns(*given)
            return result(*(takes or given)), generator(emit)

        return intrinsic(prefer_literal=prefer_literal)(define)

    return decorate


def generator(emit: Emitter) -> Emitter:
    """`emit` in the form in which Numba calls a code generator."""
    return lambda context, builder, signature, values: emit(Call(context, builder, signature, values), *values)
