"""Writing vector loops instruction by instruction, for sums that must stay in many registers.

Python's own loops unroll the instructions, so one description serves any size of block and any type
of array, and Numba has no statements to type. A *line* is a run of an array that is contiguous in
memory: a row of a row-major array, or a column of a column-major one.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from separatrix.linalg import simd

INDEX, _LANE = ir.IntType(64), ir.IntType(32)
_CACHE_LINE = 64


class Code:
    """The few instructions that the loops need. Values are LLVM's, and types are Numba's."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)

    def lanewise(self, name: str, *vectors: Any) -> Any:
        kind = vectors[0].type
        return self.call(f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}", kind, *vectors)

    @contextmanager
    def loop(self, stop: Any, step: int = 1) -> Iterator[Any]:
        with cgutils.for_range_slice(self.builder, INDEX(0), stop, INDEX(step)) as (index, _):
            yield index

    def vectorised(self, length: Any, dtype: Any, emit: Callable[[int], None]) -> None:
        """``emit(lanes)``: with whole vectors if one fits in `length`, else with single values."""
        lanes = 8 * simd.VECTOR_BYTES // dtype.bitwidth
        is_long = self.builder.icmp_signed(">=", length, INDEX(lanes))
        with self.if_below(INDEX(0), length), self.builder.if_else(is_long) as branches:
            for branch, count in zip(branches, (lanes, 1), strict=True):
                with branch:
                    emit(count)

    def plus(self, index: Any, more: int, most: Any = None) -> Any:
        total = self.builder.add(index, INDEX(more))
        return total if most is None else self.call("llvm.smin.i64", INDEX, total, most)

    def block(self, first: Any, size: int, count: Any) -> list[Any]:
        """`size` numbers from `first`. The last below `count` stands in for any beyond it."""
        return [self.plus(first, more, self.plus(count, -1)) for more in range(size)]

    def if_below(self, index: Any, limit: Any) -> Any:
        return self.builder.if_then(self.builder.icmp_signed("<", index, limit))

    def converted(self, vector: Any, old: Any, new: Any) -> Any:
        """`vector` as floats of another type."""
        if old == new:
            return vector
        kind = ir.VectorType(self.context.get_value_type(new), vector.type.count)
        if isinstance(old, types.Integer):
            return (self.builder.sitofp if old.signed else self.builder.uitofp)(vector, kind)
        return (self.builder.fpext if old < new else self.builder.fptrunc)(vector, kind)

    def repeated(self, value: Any, lanes: int) -> Any:
        single = value if isinstance(value.type, ir.VectorType) else self._single(value)
        return self._pick(single, single, [0] * lanes)

    def without_first(self, vector: Any, count: Any) -> Any:
        """`vector` with zeros in its first `count` lanes."""
        builder, lanes = self.builder, vector.type.count
        numbers = ir.VectorType(_LANE, lanes)(list(range(lanes)))
        limit = self.repeated(builder.trunc(count, _LANE), lanes)
        return builder.select(builder.icmp_signed("<", numbers, limit), vector.type(None), vector)

    def sums(self, count: int, lanes: int, dtype: Any) -> list[Any]:
        """Vectors that start from zero, to accumulate in."""
        zero = ir.VectorType(self.context.get_value_type(dtype), lanes)(None)
        return [cgutils.alloca_once_value(self.builder, zero) for _ in range(count)]

    def accumulate(self, sums: list[Any], some: list[Any], others: list[Any]) -> None:
        """Add the product of each of `some` with each of `others` to a sum of its own."""
        for total, (a, b) in zip(sums, product(some, others), strict=True):
            self.builder.store(self.lanewise("fmuladd", a, b, self.builder.load(total)), total)

    def totals(self, sums: list[Any]) -> Any:
        """One vector that holds the total of the lanes of each sum. Their count is a power of 2."""
        vectors = [self.builder.load(total) for total in sums]
        while len(vectors) > 1 or vectors[0].type.count > len(sums):
            every = list(range(vectors[0].type.count * min(len(vectors), 2)))
            pairs = zip(vectors[::2], vectors[1::2] or vectors, strict=True)
            if vectors[0].type.count * len(vectors) == len(sums):
                vectors = [self._pick(*pair, every) for pair in pairs]
            else:
                halves = [[self._pick(*pair, every[at::2]) for at in (0, 1)] for pair in pairs]
                vectors = [self.builder.fadd(*both) for both in halves]
        return vectors[0]

    def _single(self, scalar: Any) -> Any:
        return self.builder.bitcast(scalar, ir.VectorType(scalar.type, 1))

    def _pick(self, one: Any, other: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(one, other, ir.VectorType(_LANE, len(lanes))(lanes))


class Lines:
    """An array as `count` lines of `length` values, with no bounds check. A 1-D array is one line.

    The lines are its rows unless it is `turned`. Only single values may be read from an array whose
    lines are not contiguous.
    """

    def __init__(self, code: Code, kind: Any, value: Any, turned: bool = False) -> None:
        builder, array = (
            code.builder,
            code.context.make_array(kind)(code.context, code.builder, value),
        )
        shape, strides = (cgutils.unpack_tuple(builder, t) for t in (array.shape, array.strides))
        if kind.ndim == 1:
            shape, strides = [INDEX(1), *shape], [INDEX(0), *strides]
        order = slice(None, None, -1 if turned else 1)
        (self.count, self.length), (self._stride, self._step) = shape[order], strides[order]
        self.dtype, self._itemsize, self._turned = kind.dtype, kind.dtype.bitwidth // 8, turned
        if kind.layout == ("F" if turned else "C"):
            self._step = INDEX(self._itemsize)
        self._code, self._data = code, builder.bitcast(array.data, ir.IntType(8).as_pointer())
        #: How far beyond its place `fetch` reaches, in bytes. None turns it off.
        self.ahead: Any = None
        #: What `add` multiplies by, if anything.
        self.factor: Any = None

    def row_bytes(self, rows: Any) -> Any:
        """How far apart in memory two of the array's rows are."""
        return self._code.builder.mul(rows, self._step if self._turned else self._stride)

    def skip(self, rows: Any) -> None:
        self._data = self._code.builder.gep(self._data, [self.row_bytes(rows)])

    def read(self, line: Any, place: Any, lanes: int, dtype: Any) -> Any:
        stored = self._code.builder.load(self._pointer(line, place, lanes), align=1)
        return self._code.converted(stored, self.dtype, dtype)

    def write(self, line: Any, place: Any, vector: Any, dtype: Any) -> None:
        vector = self._code.converted(vector, dtype, self.dtype)
        self._code.builder.store(vector, self._pointer(line, place, vector.type.count), align=1)

    def add(self, line: Any, place: Any, vector: Any, dtype: Any) -> None:
        old = self.read(line, place, vector.type.count, self.dtype)
        new = self._code.converted(vector, dtype, self.dtype)
        if self.factor is not None:
            new = self._code.builder.fmul(new, self._code.repeated(self.factor, new.type.count))
        self.write(line, place, self._code.builder.fadd(old, new), self.dtype)

    def fetch(self, line: Any, places: list[Any], lanes: int) -> None:
        """Start to load into the cache what lies `ahead` of these neighbouring vectors."""
        for place in places[:: max(1, _CACHE_LINE // (lanes * self._itemsize))]:
            if self.ahead is not None:
                address = self._code.builder.gep(self._address(line, place), [self.ahead])
                self._code.call("llvm.prefetch.p0", ir.VoidType(), address, *map(_LANE, (0, 2, 1)))

    def _address(self, line: Any, place: Any) -> Any:
        builder = self._code.builder
        offset = builder.add(builder.mul(line, self._stride), builder.mul(place, self._step))
        return builder.gep(self._data, [offset])

    def _pointer(self, line: Any, place: Any, lanes: int) -> Any:
        run = ir.VectorType(self._code.context.get_value_type(self.dtype), lanes)
        return self._code.builder.bitcast(self._address(line, place), run.as_pointer())
