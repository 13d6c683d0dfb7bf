"""`Lanes`: eight floats as one value, with ordinary arithmetic.

LLVM will not keep a tile of a matrix product in registers by itself, so kernels spell their
vectors out. Everything here is target-neutral LLVM: one AVX register on x86, two NEON registers
on Arm. A *row* is the address of a run of float32 whose length is a multiple of 8.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from firth.kernels.jit import inline

WIDTH = 8

_I32 = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(_I32, WIDTH)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


Lanes: Any = _LanesType()


def _pointer(builder: Any, row: Any, column: Any, kind: Any) -> Any:
    floats = builder.inttoptr(row, ir.FloatType().as_pointer())
    return builder.bitcast(builder.gep(floats, [column]), kind.as_pointer())


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == Lanes:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_VECTOR(ir.Undefined), scalar, _I32(0))
    return builder.shuffle_vector(first, first, _INTEGERS([0] * WIDTH))


def _call(builder: Any, name: str, *args: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(args))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, args)


def _lanewise(emit: Any, *kinds: Any) -> tuple[Any, Any]:
    """An intrinsic's signature and code, for operands that are `Lanes` or plain numbers."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = zip(args, signature.args, strict=True)
        return emit(builder, *(_as_lanes(context, builder, *operand) for operand in operands))

    return Lanes(*kinds), codegen


@intrinsic
def row_of(_: Any, array: Any, index: Any) -> Any:
    """The address of `array[index]`, which is what the functions below call a row."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        view = context.make_array(array)(context, builder, args[0])
        step = builder.mul(args[1], builder.extract_value(view.strides, 0))
        return builder.add(builder.ptrtoint(view.data, step.type), step)

    return types.intp(array, types.intp), codegen


@intrinsic
def load(_: Any, row: Any, column: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(builder, args[0], args[1], _VECTOR), align=4)

    return Lanes(types.intp, types.intp), codegen


@intrinsic
def store(_: Any, row: Any, column: Any, value: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(builder, args[0], args[1], _VECTOR), align=4)

    return types.void(types.intp, types.intp, Lanes), codegen


def emit_prefetch(builder: Any, pointer: Any) -> None:
    address = builder.bitcast(pointer, cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, _I32(1), _I32(3), _I32(1)])


@intrinsic
def prefetch(_: Any, row: Any, column: Any) -> Any:
    """Start fetching a cache line that is about to be written."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit_prefetch(builder, _pointer(builder, args[0], args[1], cgutils.int8_t))

    return types.void(types.intp, types.intp), codegen


@intrinsic
def splat(_: Any, x: Any) -> Any:
    return _lanewise(lambda builder, x: x, x)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the processor can."""
    return _lanewise(lambda builder, *args: _call(builder, "fmuladd", *args), a, b, c)


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    return _lanewise(lambda builder, x: _call(builder, "sqrt", x), x)


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return _lanewise(emit, a, b, then, otherwise)


@intrinsic
def total(_: Any, x: Any) -> Any:
    """The sum of the lanes."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        [x] = args
        for shift in (4, 1, 2):
            x = builder.fadd(
                x, builder.shuffle_vector(x, x, _INTEGERS([i ^ shift for i in range(WIDTH)]))
            )
        return builder.extract_element(x, _I32(0))

    return types.float32(Lanes), codegen


@intrinsic
def _nearest(_: Any, x: Any) -> Any:
    return _lanewise(lambda builder, x: _call(builder, "rint", x), x)


@intrinsic
def _from_bits(_: Any, x: Any) -> Any:
    """The floats whose bit patterns are the whole numbers in x."""
    return _lanewise(lambda builder, x: builder.bitcast(builder.fptosi(x, _INTEGERS), _VECTOR), x)


def _define_operator(function: Any, instruction: str) -> None:
    @type_callable(function)
    def typed(_: Any) -> Any:
        return lambda a, b: Lanes if Lanes in (a, b) else None

    @lower_builtin(function, _LanesType, _LanesType)
    @lower_builtin(function, _LanesType, types.Number)
    @lower_builtin(function, types.Number, _LanesType)
    def lowered(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _lanewise(getattr(ir.IRBuilder, instruction))[1](context, builder, signature, args)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@inline
def add_scaled(row: int, source: int, scale: float, width: int) -> None:
    """row += scale * source."""
    for column in range(0, width, WIDTH):
        store(row, column, fma(load(source, column), scale, load(row, column)))


@inline
def clear(row: int, width: int) -> None:
    for column in range(0, width, WIDTH):
        store(row, column, splat(0.0))


@inline
def copy(row: int, source: int, width: int) -> None:
    for column in range(0, width, WIDTH):
        store(row, column, load(source, column))


@inline
def exp(x: Any) -> Any:
    """e to the x within 1e-5, with x clamped to [-30, 30] to keep clear of subnormals."""
    x = if_less(x, -30.0, -30.0, if_less(30.0, x, 30.0, x)) * 1.4426950408889634
    whole = _nearest(x)
    part = x - whole
    series = fma(fma(part, 0.00957010, 0.05591786), part, 0.24024745)
    series = fma(fma(series, part, 0.69312181), part, 0.99999926)
    return series * _from_bits((whole + 127.0) * 8388608.0)


@inline
def prefetch_row(row: int, width: int) -> None:
    for column in range(0, width, 16):
        prefetch(row, column)
