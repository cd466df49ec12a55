"""Products of a tile of X with a few vectors, for compiled code. X is read where it lies.

BLAS would first copy the tile, which with few vectors costs more than the product, and it takes
only floats. Here X may be of any real type. There are two loops, along X's lines and across them,
and its order decides which product takes which.

A line seldom holds a whole number of vectors. Its last vector therefore ends with it, and the lanes
that overlap the one before are left out.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from typing import Any

from numba import types
from numba.extending import intrinsic

from separatrix.linalg import simd
from separatrix.linalg.emit import INDEX, Code, Lines

#: Processors with the wider vectors also have twice the registers.
_ROOMY = simd.VECTOR_BYTES == 64
#: How many lines of the result `add_sums` works on at once.
DEPTH = 8 if _ROOMY else 6
_ROWS_AHEAD = 12


@intrinsic
def add_scores(typing: Any, X: Any, first: Any, coef: Any, scores: Any) -> Any:
    """scores += coef·X[first:first + m]ᵀ, for scores of shape (k, m). For k = 1, coef is 1-D."""
    return _product(X, first, coef, scores, is_sums=False, fetches=False)


@intrinsic
def add_lone_scores(typing: Any, X: Any, first: Any, coef: Any, scores: Any) -> Any:
    """`add_scores` where no `add_sums` follows, so that it must fetch the next m rows itself."""
    return _product(X, first, coef, scores, is_sums=False, fetches=True)


@intrinsic
def add_sums(typing: Any, X: Any, first: Any, values: Any, sums: Any) -> Any:
    """sums += values·X[first:first + m], for values of shape (k, m). For k = 1, sums is 1-D.

    The arithmetic is in the type of `values`. It also fetches the next m rows, since it usually
    follows `add_scores` on a tile that is by then in the cache.
    """
    return _product(X, first, values, sums, is_sums=True, fetches=True)


@intrinsic
def add_gram(typing: Any, tile: Any, left: Any, gram: Any, factor: Any) -> Any:
    """gram += factor·left·tile, for a row-major tile in the cache. Lines must fill a vector."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code = Code(context, builder)
        lines, factors, result = map(partial(Lines, code), signature.args[:3], args)
        result.factor = args[3]
        _across(code, lines, factors, result, False, 8 * simd.VECTOR_BYTES // tile.dtype.bitwidth)

    return types.void(tile, left, gram, types.float64), generate


@intrinsic
def add_deviations(
    typing: Any, X: Any, first: Any, weight: Any, anchor: Any, unit: Any, sums: Any
) -> Any:
    """sums += Σwd, Σwd² and Σw|d|, for d = (x − anchor)·unit, over row-major rows from `first`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code = Code(context, builder)
        rows, weights, anchors, units, out = _operands(code, signature, args)
        rows.ahead = rows.row_bytes(weights.length)
        emit = partial(_deviate, code, rows, weights, anchors, units, out)
        code.vectorised(rows.length, weight.dtype, emit)

    return types.void(X, types.intp, weight, anchor, unit, sums), generate


@intrinsic
def copy_rows(
    typing: Any, X: Any, rows: Any, factors: Any, center: Any, unit: Any, out: Any
) -> Any:
    """out[i] = (X[rows[i]] − center)·unit·factors[i], for each of the factors."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code, zero, dtype = Code(context, builder), INDEX(0), types.float64
        table, numbers, roots, *columns, result = map(partial(Lines, code), signature.args, args)

        def number(i: Any) -> Any:
            return builder.extract_element(numbers.read(zero, i, 1, rows.dtype), zero)

        def row_at(i: Any, lanes: int) -> Callable[[Any], None]:
            row, root = number(i), code.repeated(roots.read(zero, i, 1, dtype), lanes)
            # The rows are scattered, so the processor cannot guess which comes next.
            later = number(code.plus(i, _ROWS_AHEAD, code.plus(numbers.length, -1)))

            def copy(j: Any) -> None:
                table.fetch(later, [j], lanes)
                middle, factor = (each.read(zero, j, lanes, dtype) for each in columns)
                deviation = builder.fsub(table.read(row, j, lanes, dtype), middle)
                result.write(i, j, builder.fmul(builder.fmul(deviation, factor), root), dtype)

            return copy

        def by_rows(lanes: int) -> None:
            with code.loop(roots.length) as i:
                copy = row_at(i, lanes)
                with _places(code, table.length, 1, lanes) as ([j], _):
                    copy(j)

        if X.layout == "F":
            with code.loop(table.length) as j, code.loop(roots.length) as i:
                row_at(i, 1)(j)
        else:
            table.ahead = zero
            code.vectorised(table.length, dtype, by_rows)

    return types.void(X, rows, factors, center, unit, out), generate


def _operands(code: Code, signature: Any, args: Any) -> list[Lines]:
    """The arrays among arguments that start with X and the first of its rows to read."""
    X, _, *kinds = signature.args
    lines = Lines(code, X, args[0], turned=X.layout == "F")
    lines.skip(args[1])
    return [lines, *(Lines(code, *pair) for pair in zip(kinds, args[2:], strict=False))]


def _product(X: Any, first: Any, factors: Any, out: Any, is_sums: bool, fetches: bool) -> Any:
    is_along, single = is_sums == (X.layout == "F"), min(factors.ndim, out.ndim) == 1

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code = Code(context, builder)
        lines, left, result = _operands(code, signature, args)
        if fetches:
            lines.ahead = lines.row_bytes((left if is_sums else result).length)
        emit = partial(_along if is_along else _across, code, lines, left, result, single)
        code.vectorised((left if is_along else result).length, factors.dtype, emit)

    return types.void(X, types.intp, factors, out), generate


@contextmanager
def _places(code: Code, length: Any, width: int, lanes: int) -> Iterator[tuple[list, list]]:
    """Loop along a line, `width` vectors at a time. Yield their places, and their overlaps."""
    with code.loop(length, width * lanes) as j:
        wanted = [code.plus(j, part * lanes) for part in range(width)]
        places = [code.plus(place, 0, code.plus(length, -lanes)) for place in wanted]
        yield places, list(map(code.builder.sub, wanted, places))


def _along(code: Code, X: Lines, vectors: Lines, out: Lines, single: bool, lanes: int) -> None:
    """out[k, i] += Σⱼ vectors[k, j]·X[i, j]."""
    height, depth = (8, 1) if single else (4, 4 if _ROOMY else 3)
    builder, dtype, last = code.builder, vectors.dtype, code.plus(vectors.length, -lanes)
    with code.loop(out.length, height) as i, code.loop(out.count, depth) as k:
        lines, ks = code.block(i, height, out.length), code.block(k, depth, out.count)
        sums = code.sums(depth * height, lanes, dtype)

        def step(j: Any, overlap: Any = None) -> None:
            for line in lines:
                X.fetch(line, [j], lanes)
            factors = [vectors.read(each, j, lanes, dtype) for each in ks]
            if overlap is not None:
                factors = [code.without_first(factor, overlap) for factor in factors]
            code.accumulate(sums, factors, [X.read(line, j, lanes, dtype) for line in lines])

        with code.loop(last, lanes) as j:
            step(j)
        step(last, builder.and_(builder.neg(vectors.length), INDEX(lanes - 1)))
        is_whole = builder.icmp_signed("<=", code.plus(i, height), out.length)
        for row, each in enumerate(ks):
            with code.if_below(code.plus(k, row), out.count):
                totals = code.totals(sums[row * height : (row + 1) * height])
                with builder.if_else(is_whole, likely=True) as (whole, partly):
                    with whole:
                        out.add(each, i, totals, dtype)
                    with partly, code.loop(builder.sub(out.length, i)) as line:
                        total = code.repeated(builder.extract_element(totals, line), 1)
                        out.add(each, builder.add(i, line), total, dtype)


def _across(code: Code, X: Lines, factors: Lines, out: Lines, single: bool, lanes: int) -> None:
    """out[k, j] += Σᵢ factors[k, i]·X[i, j]."""
    (depth, width), dtype = (1, 4) if single else (DEPTH, 2), factors.dtype
    with (
        _places(code, out.length, width, lanes) as (places, overlaps),
        code.loop(out.count, depth) as k,
    ):
        ks, sums = code.block(k, depth, out.count), code.sums(depth * width, lanes, dtype)
        with code.loop(factors.length) as i:
            X.fetch(i, places, lanes)
            some = [code.repeated(factors.read(each, i, 1, dtype), lanes) for each in ks]
            code.accumulate(sums, some, [X.read(i, place, lanes, dtype) for place in places])
        for total, (row, part) in zip(sums, product(range(depth), range(width)), strict=True):
            with code.if_below(code.plus(k, row), out.count):
                new = code.without_first(code.builder.load(total), overlaps[part])
                out.add(ks[row], places[part], new, dtype)


def _deviate(
    code: Code, X: Lines, weight: Lines, anchor: Lines, unit: Lines, out: Lines, lanes: int
) -> None:
    builder, dtype, zero = code.builder, weight.dtype, INDEX(0)
    with _places(code, X.length, 2, lanes) as (places, overlaps):
        sums = [code.sums(3, lanes, dtype) for _ in places]
        anchors, units = ([a.read(zero, j, lanes, dtype) for j in places] for a in (anchor, unit))
        with code.loop(weight.length) as i:
            X.fetch(i, places, lanes)
            w = weight.read(zero, i, 1, dtype)
            # A row of no weight may hold anything.
            counts = builder.fcmp_ordered(">", w, w.type(None))
            with builder.if_then(builder.extract_element(counts, zero), likely=True):
                w = code.repeated(w, lanes)
                for j, middle, factor, three in zip(places, anchors, units, sums, strict=True):
                    d = builder.fmul(builder.fsub(X.read(i, j, lanes, dtype), middle), factor)
                    terms = [d, builder.fmul(d, d), code.lanewise("fabs", d)]
                    code.accumulate(three, [w], terms)
        for j, overlap, three in zip(places, overlaps, sums, strict=True):
            for power, total in enumerate(three):
                out.add(INDEX(power), j, code.without_first(builder.load(total), overlap), dtype)
