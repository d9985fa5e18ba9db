"""The footprint of an op as addresses: which bytes of which memory, run by run."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl.footprints import Addressed, Elements, Indexed, Lines, Use, footprint
from pypto_mlir.lowering.emit.builder import Operand, Val, int_type
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.emit.types import Memory
from pypto_mlir.lowering.library.layouts import MAX_EXTENT, Axis, Matrix
from pypto_mlir.lowering.numerics.bitmasks import lowest_lane
from pypto_mlir.lowering.pl import memory, move, tiles
from pypto_mlir.lowering.pl.tiles import tile_matrix

_FAR = 1 << 48
"""An offset beyond every buffer, which does not wrap when it is counted in bits."""
_MOST_ELEMENTS = 1 << 26
"""An op on more leaves on-chip memory, and is about to fault."""


class Side(NamedTuple):
    """`length` rows or columns. The other fields are those of an `Axis`, known at run time."""

    length: Val
    step: Val
    block: Val
    inner: Val
    first: Val

    @staticmethod
    def along(axis: Axis, count: Val) -> "Side":
        fields = (axis.step, axis.block, axis.inner, axis.first)
        return Side(count, *map(count.like, (0, _FAR, axis.step, 0) if axis.block == 1 else fields))

    def position(self, index: Val) -> Val:
        index += self.first
        return (index >> lowest_lane(self.block)) * self.step + (
            index & (self.block - 1)
        ) * self.inner

    def spacing(self) -> int | None:
        """The elements from one index to the next, if that is a constant."""
        is_even = self.block.known == _FAR
        return self.inner.known if is_even else None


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

    def span(self, rows: tuple[Val, Val], columns: tuple[Val, Val]) -> tuple[Val, Val]:
        """The bytes around the elements from a first to a last row and column."""
        low = high = self.start
        for side, ends in ((self.rows, rows), (self.columns, columns)):
            first, last = map(side.position, ends)
            low, high = low + first.smin(last), high + first.smax(last)
        low, high = (element.clamp(-_FAR, _FAR) * self.width for element in (low, high + 1))
        return self.origin + (low >> 3), self.origin + ((high + 7) >> 3)

    def as_run(self) -> tuple[Val, Val] | None:
        """Its start and end, if it is known to have no gaps."""
        for outer, inner in ((self.rows, self.columns), (self.columns, self.rows)):
            follows = outer.length.known == 1 or outer.spacing() == (inner.length.known or -1)
            if follows and inner.spacing() == 1 and self.width.known != 4:
                start = self.origin + ((self.start * self.width) >> 3)
                return start, start + ((outer.length * inner.length * self.width) >> 3)
        return None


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
        matrix = memory.tensor_matrix(cx, op, lowered(op.offsets))
        yield _region(cx, use, matrix, *tiles.valid_shape(cx, op.tile))
    elif not isinstance(op, pl.TileCopyOp):
        index = memory.element_index(cx, op, lowered(op.indices), cx.constant(0))
        size = op.container_type.dtype.size
        yield _lines(cx, use, Lines(size, offset=index.clamp(-_FAR, _FAR) * size))
    elif move.has_receiver(cx, op):
        whole = move.moved(cx, op, lowered(op.offset) or [cx.constant(0)] * 2)
        if not use.mode:
            yield _region(cx, use, whole.src, whole.rows, whole.columns)
        for part in move.shared_out(op, whole) if use.mode else ():
            region = _region(cx, use, part.dst, part.rows, part.columns)
            yield region._replace(distance=part.distance)


def regions_of(cx: FunctionContext, op: Operation) -> list[Region]:
    """For an op whose operands have been lowered. Reads come first."""
    if (key := (op, cx.block)) not in cx.regions:
        cx.regions[key] = _regions(cx, op)
    return list(cx.regions[key])


def _regions(cx: FunctionContext, op: Operation) -> list[Region]:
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

    cx.while_(lambda *state: (state[0] > 0, state), take, [side.length, cx.constant(0), side.first])


def each_run(cx: FunctionContext, grid: Grid, visit: Callable[[Val, Val], None]) -> None:
    """Visits the start and the end of each run of bytes, as far as it lies within the memory.

    It emits loops and calls `visit` once, so it belongs in a `@support` function.
    """
    steps = grid.rows.inner, grid.columns.inner
    turns = steps[0].eq(1) & steps[1].ne(1)
    pitch, step = turns.select(steps[1], steps[0]), turns.select(*steps)
    origin, start = (value.clamp(-_FAR, _FAR) for value in (grid.origin, grid.start))

    def visit_elements(first: Val, count: Val) -> None:
        low = (origin + ((first * grid.width) >> 3)).smax(0)
        high = (origin + (((first + count) * grid.width + 7) >> 3)).smin(grid.limit)
        cx.if_(low < high, lambda: visit(low, high))

    def visit_block(corner: Val, rows: Val, columns: Val) -> None:
        lines, length = turns.select(columns, rows), turns.select(rows, columns)
        is_dense = step.eq(1) | length.eq(1)
        is_whole = is_dense & pitch.eq(length)
        size = is_whole.select(lines * length, is_dense.select(length, 1))
        runs = is_dense.select(1, length)

        def visit_line(line: Val) -> None:
            first = corner + line * pitch
            cx.for_(0, runs, 1, lambda run: visit_elements(first + run * step, size), plain=True)

        cx.for_(0, is_whole.select(1, lines), 1, visit_line, plain=True)

    def visit_rows(top: Val, rows: Val) -> None:
        _each_block(
            cx, grid.columns, lambda left, count: visit_block(start + top + left, rows, count)
        )

    is_modest = grid.rows.length * grid.columns.length <= _MOST_ELEMENTS
    is_run = grid.rows.length.eq(1) & steps[1].eq(1) & grid.columns.block.eq(_FAR)
    cx.if_(is_modest | is_run, lambda: _each_block(cx, grid.rows, visit_rows))


def each_index(
    cx: FunctionContext,
    grid: Grid,
    dtype: DataType,
    visit: Callable[..., Sequence[Val] | None],
    initial: Sequence[Val] = (),
) -> Sequence[Val]:
    """Visits the indices in an ND tile of Vec memory, unless they leave it.

    `visit` takes an index and carried values.
    """
    rows, columns = grid.rows.length, grid.columns.length
    start, end = grid.span((cx.constant(0), rows - 1), (cx.constant(0), columns - 1))

    def visit_row(row: Val, *carried: Val) -> Sequence[Val]:
        first = cx.vec(start + row * grid.rows.inner * dtype.size)

        def visit_index(column: Val, *carried: Val) -> Sequence[Val] | None:
            index = first.at(column * dtype.size).load(int_type(dtype.width))
            return visit(index.resize(64, signed=dtype.is_signed()), *carried)

        return cx.for_(0, columns, 1, visit_index, carried, plain=True)

    is_inside = (start >= 0) & (end <= grid.limit)
    return cx.for_(0, is_inside.select(rows, 0), 1, visit_row, initial, plain=True)
