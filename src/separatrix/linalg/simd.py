"""Explicit vectors for compiled code, where the compiler would not keep sums in registers itself.

A vector is 512 bits of float32 or float64 with AVX-512, and otherwise 256, which LLVM maps to what
the processor has. Vectors take ``+ - * /`` with each other and with scalars. Arrays must be
contiguous, and are indexed by their flat position in memory with no bounds check.
"""

import math
import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, models, overload, register_model

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32
# An instruction that has a flag keeps it; Numba would let the others be reordered.
_IN_ORDER = ("contract",)


class Vector(types.Type):
    def __init__(self, dtype: Any, registers: int = 1) -> None:
        self.dtype = dtype
        self.lanes = registers * 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(name=f"Vector({dtype} x {self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    undefined = ir.Constant(context.get_value_type(vector), ir.Undefined)
    scalar = context.cast(builder, value, kind, vector.dtype)
    first = builder.insert_element(undefined, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, undefined, _lane_numbers([0] * vector.lanes))


def _lane_numbers(numbers: list[int]) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), len(numbers)), numbers)


def _address(context: Any, builder: Any, signature: Any, args: Any, lanes: int) -> Any:
    array, index = signature.args[:2]
    data = context.make_array(array)(context, builder, args[0]).data
    element = builder.gep(data, [context.cast(builder, args[1], index, types.intp)])
    run = ir.VectorType(context.get_value_type(array.dtype), lanes)
    return builder.bitcast(element, run.as_pointer())


def _lanewise(emit: Callable[..., Any], *kinds: Any) -> Any:
    """Type an operation on vectors of one kind, to which any scalar is broadcast."""
    vectors = {kind for kind in kinds if isinstance(kind, Vector)}
    if len(vectors) != 1:
        return None
    vector = vectors.pop()

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, kinds, strict=True)
        return emit(builder, *(_broadcast(context, builder, *pair, vector) for pair in pairs))

    return vector(*kinds), generate


@intrinsic
def lanes(typing: Any, array: Any) -> Any:
    """How many of this array's elements fill a vector, as a compile-time constant."""
    count = Vector(array.dtype).lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def filled(typing: Any, array: Any, value: Any) -> Any:
    """A vector of the array's element type, with `value` in every lane."""
    vector = Vector(array.dtype)
    return vector(array, value), lambda context, builder, _, args: _broadcast(
        context, builder, args[1], value, vector
    )


@intrinsic
def zeros_like(typing: Any, vector: Any) -> Any:
    return vector(vector), lambda context, *_: context.get_constant_null(vector)


def _generate_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    count = signature.return_type.lanes
    return builder.load(_address(context, builder, signature, args, count), align=1)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    return Vector(array.dtype)(array, index), _generate_load


@intrinsic(prefer_literal=True)
def load_many(typing: Any, array: Any, index: Any, registers: Any) -> Any:
    """One long vector in a constant number of registers, whose instructions then overlap."""
    if not isinstance(registers, types.IntegerLiteral):
        return None
    return Vector(array.dtype, registers.literal_value)(array, index, registers), _generate_load


@intrinsic
def item(typing: Any, array: Any, index: Any) -> Any:
    """One element, without the test for a negative index that ``array[index]`` makes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        single = builder.load(_address(context, builder, signature, args, 1), align=1)
        return builder.extract_element(single, ir.IntType(32)(0))

    return array.dtype(array, index), generate


def _writing(array: Any, index: Any, vector: Any, adds: bool) -> Any:
    if not isinstance(vector, Vector) or vector.dtype.bitwidth > array.dtype.bitwidth:
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, value = _address(context, builder, signature, args, vector.lanes), args[2]
        if vector.dtype != array.dtype:
            value = builder.fpext(value, ir.VectorType(ir.DoubleType(), vector.lanes))
        if adds:
            value = builder.fadd(builder.load(address, align=1), value, flags=_IN_ORDER)
        builder.store(value, address, align=1)

    return types.void(array, index, vector), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write the lanes from this index on. float32 lanes may go to a float64 array."""
    return _writing(array, index, vector, adds=False)


@intrinsic
def add_to(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """As `store`, but adding to what is there."""
    return _writing(array, index, vector, adds=True)


def _fold(vector: Vector, combine: Callable[[Any, Any, Any], Any]) -> Any:
    """Type a reduction of the lanes, by halves, to a float64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        partial, count = args[0], vector.lanes
        while count > 1:
            count //= 2
            low, high = (
                builder.shuffle_vector(partial, partial, _lane_numbers([*range(at, at + count)]))
                for at in (0, count)
            )
            partial = combine(builder, low, high)
        scalar = builder.extract_element(partial, ir.IntType(32)(0))
        return context.cast(builder, scalar, vector.dtype, types.float64)

    return types.float64(vector), generate


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""
    return _fold(vector, lambda builder, a, b: builder.fadd(a, b, flags=_IN_ORDER))


@intrinsic
def largest(typing: Any, vector: Any) -> Any:
    """The largest of the lanes."""
    return _fold(vector, _emit_maximum)


def _emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    return _emit_where_less(builder, b, a, a, b)


def _emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    name = f"llvm.fmuladd.v{a.type.count}{a.type.element.intrinsic_name}"
    signature = ir.FunctionType(a.type, [a.type] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), [a, b, c])


def _emit_where_less(builder: Any, a: Any, b: Any, if_less: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), if_less, otherwise)


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``."""
    return _lanewise(_emit_fma, a, b, c)


@intrinsic
def where_less(typing: Any, a: Any, b: Any, if_less: Any, otherwise: Any) -> Any:
    """``if_less if a < b else otherwise`` in each lane."""
    return _lanewise(_emit_where_less, a, b, if_less, otherwise)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    return _lanewise(_emit_maximum, a, b)


@cache
def _exp2_polynomial(degree: int) -> list[float]:
    """Near-minimax coefficients of 2^r on [-1/2, 1/2], highest first, and exact at r = 0."""
    taylor = np.polynomial.Polynomial([math.log(2) ** k / math.factorial(k) for k in range(1, 18)])
    slope = taylor.convert(kind=np.polynomial.Chebyshev, domain=[-0.5, 0.5]).truncate(degree)
    return [*slope.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist(), 1.0]


def _emit_exp2(builder: Any, x: Any) -> Any:
    single = isinstance(x.type.element, ir.FloatType)
    bits, mantissa, degree, floor = (32, 23, 6, -80.0) if single else (64, 52, 11, -1020.0)
    integers = ir.VectorType(ir.IntType(bits), x.type.count)

    def constant(value: float, kind: Any = x.type) -> Any:
        return ir.Constant(kind, [value] * kind.count)

    # The floor keeps results away from subnormal numbers, which are slow.
    x = _emit_where_less(builder, x, constant(floor), constant(floor), x)
    # Adding this rounds to an integer, and leaves that integer in the lowest bits.
    rounder = constant(1.5 * 2.0**mantissa)
    shifted = builder.fadd(x, rounder, flags=_IN_ORDER)
    fraction = builder.fsub(x, builder.fsub(shifted, rounder, flags=_IN_ORDER), flags=_IN_ORDER)
    power, *lower = map(constant, _exp2_polynomial(degree))
    for coefficient in lower:
        power = _emit_fma(builder, power, fraction, coefficient)
    exponent = builder.shl(builder.bitcast(shifted, integers), constant(mantissa, integers))
    return builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), x.type)


@intrinsic
def exp2(typing: Any, x: Any) -> Any:
    """2^x to rounding, for results that do not overflow. Tiny results stop just above zero."""
    return _lanewise(_emit_exp2, x)


def _define_operator(functions: tuple[Any, Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        return _lanewise(
            lambda builder, x, y: getattr(builder, instruction)(x, y, flags=_IN_ORDER), a, b
        )

    def resolve(a, b):  # type: ignore[no-untyped-def]  # Numba compares the two signatures.
        if isinstance(a, Vector) or isinstance(b, Vector):
            return lambda a, b: apply(a, b)
        return None

    for function in functions:
        overload(function)(resolve)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul, operator.imul), "fmul")
_define_operator((operator.truediv, operator.itruediv), "fdiv")
