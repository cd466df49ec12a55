"""A radial kernel among some rows, each line of which compiled code computes when it needs it.

A solver that reads few of the lines can then finish in one call, with no need of the GIL.
"""

from typing import NamedTuple

from separatrix.linalg import kernel_tiles as tiles
from separatrix.linalg import simd
from separatrix.linalg.arrays import Ints
from separatrix.linalg.jit import compiled, lean


class Lines(NamedTuple):
    points: tiles.DensePoints
    #: Padded to a multiple of `tiles.NARROWEST_CHUNK`.
    rows: Ints
    #: Line i is ``target.block[target.slots[i]]``, once that slot is not negative.
    target: tiles.Target


@compiled
def lay_out(lines: Lines) -> tiles.Chunk:
    points, rows, target = lines
    values, bias, vast = points
    space = tiles.allocate(values, bias, values.shape[1], len(rows), vast.shape[1])
    chunk = tiles.start_chunk(space, space.first, bias, vast, rows, target.coef)
    tiles.transpose_dense(values, rows, chunk)
    return chunk


@lean
def compute(lines: Lines, chunk: tiles.Chunk, i: int, slot: int) -> int:
    """Put line i in this slot, and return the next slot."""
    points, rows, target = lines
    values, panels, depth = points.values, chunk.panels, points.values.shape[1]
    group = 2 * simd.lanes(values)
    for j in range(0, chunk.size, 2 * group):
        near = far = simd.zeros_like(simd.load_many(panels, 0, 2))
        for k in range(depth):
            value, at = simd.item(values, rows[i] * depth + k), j * depth + k * group
            near = simd.fma(simd.load_many(panels, at, 2), value, near)
            far = simd.fma(simd.load_many(panels, at + group * depth, 2), value, far)
        simd.store(chunk.tile, j, near)
        simd.store(chunk.tile, j + group, far)
    target.slots[i] = slot
    tiles.finish_tile(chunk, points.bias, points.vast, rows[: i + 1], i, target)
    return slot + 1
