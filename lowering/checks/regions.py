"""The footprint of an op as addresses: which bytes of which memory, run by run."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.lowering import tile_move, tiles, transfer
from pypto_mlir.lowering.context import FunctionContext
from pypto_mlir.lowering.emitter import Operand, Val
from pypto_mlir.lowering.layouts import MAX_EXTENT, Axis, Matrix, tile_matrix
from pypto_mlir.lowering.values import Memory
from pypto_mlir.passes.checks.footprints import Addressed, Elements, Indexed, Lines, Use, footprint

_FAR = 1 << 48
"""An offset beyond every buffer, which does not wrap when it is counted in bits."""
_MOST_ELEMENTS = 1 << 26
"""An op on more leaves on-chip memory, and is about to fault."""


class Side(NamedTuple):
    """`count` rows or columns. The other fields are those of an `Axis`, known at run time."""

    count: Val
    step: Val
    block: Val
    inner: Val
    first: Val

    @staticmethod
    def along(axis: Axis, count: Val) -> "Side":
        fields = (axis.step, axis.block, axis.inner, axis.first)
        return Side(count, *map(count.like, (0, _FAR, axis.step, 0) if axis.block == 1 else fields))


class Grid(NamedTuple):
    """Elements of `width` bits, from element `start` after byte `origin` of `limit` bytes."""

    origin: Val
    limit: Val
    width: Val
    start: Val
    rows: Side
    columns: Side

    def words(self) -> list[Val]:
        """As the arguments of a function, which `from_words` puts together again."""
        return [self.origin, self.limit, self.width, self.start, *self.rows, *self.columns]

    @staticmethod
    def from_words(words: Sequence[Val]) -> "Grid":
        origin, limit, width, start, *sides = words
        return Grid(origin, limit, width, start, Side(*sides[:5]), Side(*sides[5:]))


class Region(NamedTuple):
    use: Use
    space: pl.MemorySpace
    memory: Memory
    grid: Grid
    """For an `Indexed` use, that of the indices."""
    distance: Operand = 0
    """How many cores further on in the block the memory is."""


class _Measure(NamedTuple):
    cx: FunctionContext

    def valid_shape(self, tile: SSAValue) -> list[Val]:
        return [extent.clamp(0, MAX_EXTENT) for extent in tiles.valid_shape(self.cx, tile)]

    def number(self, value: SSAValue | int) -> Val:
        if isinstance(value, int):
            return self.cx.constant(value)
        return self.cx.lowered[value].clamp(-_FAR, _FAR)


def _region(cx: FunctionContext, use: Use, matrix: Matrix, *shape: Operand) -> Region:
    rows, columns = (cx.index(extent).clamp(0, MAX_EXTENT) for extent in shape)
    sides = Side.along(matrix.rows, rows), Side.along(matrix.columns, columns)
    _, size, origin = matrix.memory
    grid = Grid(origin, size, cx.constant(matrix.width), matrix.start, *sides)
    return Region(use, matrix.space, matrix.memory, grid)


def _lines(cx: FunctionContext, use: Use, extent: Lines) -> Region:
    if isinstance(use.operand.type, pl.TileType):
        space, _, memory, *_ = tile_matrix(cx, use.operand)
    else:
        space, memory = pl.MemorySpace.DDR, cx.lowered[use.operand].memory
    size, lines, pitch, offset = map(cx.index, extent)
    sides = Side.along(Axis(pitch), lines), Side.along(Axis(cx.constant(1)), size.smax(0))
    grid = Grid(memory.origin, memory.size, cx.constant(8), offset, *sides)
    return Region(use, space, memory, grid)


def _addressed(cx: FunctionContext, op: Any, use: Use) -> Iterator[Region]:
    def lowered(values: Sequence[SSAValue]) -> list[Val]:
        return [cx.lowered[value] for value in values]

    if isinstance(op, pl.TransferOp):
        matrix = transfer.tensor_matrix(cx, op, lowered(op.offsets))
        yield _region(cx, use, matrix, *tiles.valid_shape(cx, op.tile))
    elif not isinstance(op, pl.TileCopyOp):
        index = transfer.element_index(cx, op, lowered(op.indices), cx.constant(0))
        size = op.container_type.dtype.size
        yield _lines(cx, use, Lines(size, offset=index.clamp(-_FAR, _FAR) * size))
    elif tile_move.has_receiver(cx, op):
        whole = tile_move.moved(cx, op, lowered(op.offset) or [cx.constant(0)] * 2)
        if not use.mode:
            yield _region(cx, use, whole.src, whole.rows, whole.columns)
        for part in tile_move.shared_out(op, whole) if use.mode else ():
            region = _region(cx, use, part.dst, part.rows, part.columns)
            yield region._replace(distance=part.distance)


def regions_of(cx: FunctionContext, op: Operation) -> list[Region]:
    """For an op whose operands have been lowered. Reads come first."""
    regions: list[Region] = []
    for use in footprint(op, _Measure(cx)):
        match use.extent:
            case Elements(rows, columns, pitch):
                regions.append(_region(cx, use, tile_matrix(cx, use.operand, pitch), rows, columns))
            case Indexed(indices, rows, columns):
                region = _region(cx, use, tile_matrix(cx, indices), rows, columns)
                regions.append(region._replace(memory=tile_matrix(cx, use.operand).memory))
            case Lines():
                regions.append(_lines(cx, use, use.extent))
            case Addressed():
                regions += _addressed(cx, op, use)
    return regions


def _each_block(cx: FunctionContext, side: Side, visit: Callable[[Val, Val], None]) -> None:
    """Visits the offset and the count of the indices in each block."""

    def take(left: Val, base: Val, first: Val) -> list[Val]:
        count = (side.block - first).smin(left)
        visit(base + first * side.inner, count)
        return [left - count, base + side.step, cx.constant(0)]

    cx.repeat(lambda *state: (state[0] > 0, state), take, [side.count, cx.constant(0), side.first])


def each_run(cx: FunctionContext, grid: Grid, visit: Callable[[Val, Val], None]) -> None:
    """Visits the start and the end of each run of bytes, as far as it lies within the memory.

    It emits loops and calls `visit` once, so it belongs in a `@support` function.
    """
    steps = grid.rows.inner, grid.columns.inner
    turns = steps[0].eq(1) & steps[1].ne(1)
    pitch, step = turns.select(steps[1], steps[0]), turns.select(*steps)
    origin, start = (value.clamp(-_FAR, _FAR) for value in (grid.origin, grid.start))

    def visit_elements(first: Val, count: Val) -> None:
        low = (origin + (first * grid.width >> 3)).smax(0)
        high = (origin + ((first + count) * grid.width + 7 >> 3)).smin(grid.limit)
        cx.branch(low < high, lambda: visit(low, high))

    def visit_block(corner: Val, rows: Val, columns: Val) -> None:
        lines, length = turns.select(columns, rows), turns.select(rows, columns)
        is_dense = step.eq(1) | length.eq(1)
        is_whole = is_dense & pitch.eq(length)
        size = is_whole.select(lines * length, is_dense.select(length, 1))
        runs = is_dense.select(1, length)

        def visit_line(line: Val) -> None:
            first = corner + line * pitch
            cx.loop(0, runs, 1, lambda run: visit_elements(first + run * step, size), plain=True)

        cx.loop(0, is_whole.select(1, lines), 1, visit_line, plain=True)

    def visit_rows(top: Val, rows: Val) -> None:
        _each_block(
            cx, grid.columns, lambda left, count: visit_block(start + top + left, rows, count)
        )

    is_modest = grid.rows.count * grid.columns.count <= _MOST_ELEMENTS
    is_run = grid.rows.count.eq(1) & steps[1].eq(1) & grid.columns.block.eq(_FAR)
    cx.branch(is_modest | is_run, lambda: _each_block(cx, grid.rows, visit_rows))
