"""Footprints as addresses: the rows of `dialects.pl.footprints`, resolved at run time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl.footprints import (
    Addressed,
    Elements,
    Indexed,
    Lines,
    Mode,
    Use,
    footprint,
)
from pypto_mlir.lowering.emit.builder import Operand, Val, int_type
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.emit.types import Memory
from pypto_mlir.lowering.library.layouts import MAX_EXTENT, Axis, Matrix, flat_index
from pypto_mlir.lowering.numerics.bitmasks import lowest_lane
from pypto_mlir.lowering.pl import convolution, folding, memory, move, tiles
from pypto_mlir.lowering.pl.tiles import tile_matrix

_MAX_OFFSET = 1 << 48
"""The bound on offsets. It is beyond every buffer, and does not wrap when counted in bits."""
_ONE_BLOCK = _MAX_OFFSET
"""The `block` of a side whose indices are evenly spaced: none of them leaves the first block."""
_MAX_STEP = 1 << 34
"""A pitch in elements that, times any number of rows, does not wrap."""
_MOST_ELEMENTS = 1 << 26
"""The most elements that are visited. An op on more leaves on-chip memory, and will fault."""


class Side(NamedTuple):
    """`length` rows or columns. The other fields are those of an `Axis`, known at run time.

    A block may be of any positive size.
    """

    length: Val
    step: Val
    block: Val
    inner: Val
    first: Val

    @staticmethod
    def along(axis: Axis, count: Val) -> "Side":
        fields = (axis.step, axis.block, axis.inner, axis.first)
        if axis.block == 1:
            fields = (0, _ONE_BLOCK, axis.step, 0)
        return Side(count, *map(count.like, fields))

    def split(self, index: Val) -> tuple[Val, Val]:
        """The block of an index, and its offset there."""
        index += self.first
        (block,) = index.builder.if_(
            (self.block & (self.block - 1)).eq(0),
            lambda: [index >> lowest_lane(self.block)],
            lambda: [index.apply(arith.DivSIOp, self.block)],
        )
        return block, index - block * self.block

    def position(self, index: Val) -> Val:
        block, within = self.split(index)
        return block * self.step + within * self.inner

    def spacing(self) -> int | None:
        """The elements from one index to the next, if that is a constant."""
        is_even = self.block.known == _ONE_BLOCK
        return self.inner.known if is_even else None


class Grid(NamedTuple):
    """Elements of `width` bits, from element `start` after byte `origin` of `limit` bytes."""

    origin: Val
    limit: Val
    width: Val
    start: Val
    rows: Side
    columns: Side

    def flatten(self) -> list[Val]:
        """The fields as the arguments of a function, which `unflatten` puts together again."""
        return [self.origin, self.limit, self.width, self.start, *self.rows, *self.columns]

    @staticmethod
    def unflatten(arguments: Sequence[Val]) -> "Grid":
        origin, limit, width, start, *sides = arguments
        rows, columns = sides[: len(Side._fields)], sides[len(Side._fields) :]
        return Grid(origin, limit, width, start, Side(*rows), Side(*columns))

    @staticmethod
    def of_run(limit: Val, start: Val, size: Val) -> "Grid":
        """Consecutive bytes, such as those of one element."""
        zero, one = size.like(0), size.like(1)
        rows, columns = Side.along(Axis(zero), one), Side.along(Axis(one), size)
        return Grid(zero, limit, size.like(8), start, rows, columns)

    def span(self, rows: tuple[Val, Val], columns: tuple[Val, Val]) -> tuple[Val, Val]:
        """The bytes around the elements from a first to a last row and column."""
        low = high = self.start
        for side, ends in ((self.rows, rows), (self.columns, columns)):
            # Blocks may interleave, so that the last whole one ends beyond a partial one.
            before_last_block = (ends[1] - side.split(ends[1])[1] - 1).smax(ends[0])
            first, middle, last = map(side.position, (ends[0], before_last_block, ends[1]))
            low, high = low + first.smin(middle).smin(last), high + first.smax(middle).smax(last)
        low, high = (
            element.clamp(-_MAX_OFFSET, _MAX_OFFSET) * self.width for element in (low, high + 1)
        )
        return self.origin + (low >> 3), self.origin + ((high + 7) >> 3)

    def as_runs(self) -> tuple[Val, Val, Val, Val, Val]:
        """Whether it is evenly spaced runs of bytes inside the memory, in ascending order.

        If so, the rest are their first byte, their length, their pitch and their number.
        """
        rows, columns, size = self.rows, self.columns, self.width >> 3
        start, step = (value.clamp(-1, _MAX_STEP) for value in (self.start, rows.inner))
        first, length = self.origin + start * size, columns.length * size
        is_dense = rows.length.eq(1) | step.eq(columns.length)
        pitch, count = step * size, rows.length
        is_plain = rows.block.eq(_ONE_BLOCK) & columns.block.eq(_ONE_BLOCK) & columns.inner.eq(1)
        is_plain &= (length > 0) & (count > 0) & (step > 0) & (step < _MAX_STEP)
        is_plain &= start.eq(self.start) & (first >= 0)
        is_plain &= first + (count - 1) * pitch + length <= self.limit
        length = is_dense.select(length * count, length)
        return is_plain, first, length, is_dense.select(0, pitch), is_dense.select(1, count)

    def as_interval(self) -> tuple[Val, Val] | None:
        """The start and the end of the bytes, if they are known to have no gaps."""
        for outer, inner in ((self.rows, self.columns), (self.columns, self.rows)):
            follows = outer.length.known == 1 or outer.spacing() == (inner.length.known or -1)
            if follows and inner.spacing() == 1 and self.width.known != 4:
                start = self.origin + ((self.start * self.width) >> 3)
                return start, start + ((outer.length * inner.length * self.width) >> 3)
        return None


class Footprint(NamedTuple):
    """The bytes of one operand that one run of an op reads or writes."""

    use: Use
    space: pl.MemorySpace
    memory: Memory
    grid: Grid
    """The elements, or for an `Indexed` use the indices that lead to them."""
    distance: Operand = 0
    """How many cores further on in the block the memory is."""
    planes: tuple[tuple[Val, Val], ...] = ()
    """Further axes of a tensor along which the grid repeats, each a count and a step."""

    def each_grid(self, cx: FunctionContext, visit: Callable[[Grid], None]) -> None:
        """Visits the grid in each of its planes."""
        if not self.planes:
            return visit(self.grid)
        (count, step), grid = self.planes[0], self.grid

        def visit_plane(index: Val) -> None:
            moved = grid._replace(start=flat_index([index], [step], grid.start))
            self._replace(grid=moved, planes=self.planes[1:]).each_grid(cx, visit)

        cx.for_(0, count, 1, visit_plane, plain=True)

    def byte_count(self) -> Val:
        """The bytes that the op asks for, inside the memory or not. Repeated indices each count."""
        elements = self.grid.rows.length * self.grid.columns.length
        for count, _ in self.planes:
            elements *= count
        if isinstance(self.use.extent, Indexed):
            return elements * self.use.extent.size
        return (elements * self.grid.width + 7) >> 3


class _Measure(NamedTuple):
    cx: FunctionContext

    def valid_shape(self, tile: SSAValue) -> list[Val]:
        return [extent.clamp(0, MAX_EXTENT) for extent in tiles.valid_shape(self.cx, tile)]

    def number(self, value: SSAValue | int) -> Val:
        if isinstance(value, int):
            return self.cx.constant(value)
        return self.cx.lowered[value].clamp(-_MAX_OFFSET, _MAX_OFFSET)


def _elements(cx: FunctionContext, use: Use, matrix: Matrix, *shape: Operand) -> Footprint:
    rows, columns = (cx.index(extent).clamp(0, MAX_EXTENT) for extent in shape)
    sides = Side.along(matrix.rows, rows), Side.along(matrix.columns, columns)
    _, size, origin = matrix.memory
    grid = Grid(origin, size, cx.constant(matrix.width), matrix.start, *sides)
    return Footprint(use, matrix.space, matrix.memory, grid)


def _lines(cx: FunctionContext, use: Use, extent: Lines) -> Footprint:
    if isinstance(use.operand.type, pl.TileType):
        space, _, memory, *_ = tile_matrix(cx, use.operand)
    else:
        space, memory = pl.MemorySpace.DDR, cx.lowered[use.operand].memory
    size, lines, pitch, offset = map(cx.index, extent)
    sides = Side.along(Axis(pitch), lines), Side.along(Axis(cx.constant(1)), size.smax(0))
    grid = Grid(memory.origin, memory.size, cx.constant(8), offset, *sides)
    return Footprint(use, space, memory, grid)


def _folded(plain: Footprint, fold: folding.Fold) -> Footprint:
    sides = [plain.grid.rows, plain.grid.columns]
    sides[fold.side] = sides[fold.side]._replace(step=fold.step, block=fold.lines)
    return plain._replace(grid=plain.grid._replace(rows=sides[0], columns=sides[1]))


def _addressed(cx: FunctionContext, op: Any, use: Use) -> Iterator[Footprint]:
    def lowered(values: Sequence[SSAValue]) -> list[Val]:
        return [cx.lowered[value] for value in values]

    if isinstance(op, pl.TransferOp):
        matrix = memory.tensor_matrix(cx, op, lowered(op.offsets))
        plain = _elements(cx, use, matrix, *tiles.valid_shape(cx, op.tile))
        yield plain if op.fold_axis is None else _folded(plain, folding.Fold.of(cx, op))
    elif isinstance(op, pl.LoadConvOp):
        box = convolution.source_box(cx, op)
        *planes, (rows, down), (columns, across) = zip(box.counts, box.steps, strict=True)
        width, buffer = op.tensor_type.dtype.width, cx.lowered[op.tensor].memory
        matrix = Matrix(pl.MemorySpace.DDR, width, buffer, box.start, Axis(down), Axis(across))
        yield _elements(cx, use, matrix, rows, columns)._replace(planes=tuple(planes))
    elif not isinstance(op, pl.TileCopyOp):
        index = memory.element_index(cx, op, lowered(op.indices), cx.constant(0))
        size = op.container_type.dtype.size
        yield _lines(cx, use, Lines(size, offset=index.clamp(-_MAX_OFFSET, _MAX_OFFSET) * size))
    elif move.has_receiver(cx, op):
        whole = move.moved(cx, op, lowered(op.offset) or [cx.constant(0)] * 2)
        if use.mode is Mode.READ:
            yield _elements(cx, use, whole.src, whole.rows, whole.columns)
            return
        for part in move.shared_out(op, whole):
            share = _elements(cx, use, part.dst, part.rows, part.columns)
            yield share._replace(distance=part.distance)


def resolve_footprints(cx: FunctionContext, op: Operation) -> list[Footprint]:
    """The footprints of an op whose operands have been lowered. Reads come first."""
    resolved: list[Footprint] = []
    for use in footprint(op, _Measure(cx)):
        match use.extent:
            case Elements(rows, columns, pitch):
                resolved.append(
                    _elements(cx, use, tile_matrix(cx, use.operand, pitch), rows, columns)
                )
            case Indexed(indices, rows, columns):
                of_indices = _elements(cx, use, tile_matrix(cx, indices), rows, columns)
                resolved.append(of_indices._replace(memory=tile_matrix(cx, use.operand).memory))
            case Lines():
                resolved.append(_lines(cx, use, use.extent))
            case Addressed():
                resolved += _addressed(cx, op, use)
    return resolved


def _each_block(cx: FunctionContext, side: Side, visit: Callable[[Val, Val], None]) -> None:
    """Visits the offset and the count of the indices in each block."""

    def take(left: Val, base: Val, first: Val) -> list[Val]:
        count = (side.block - first).smin(left)
        visit(base + first * side.inner, count)
        return [left - count, base + side.step, cx.constant(0)]

    cx.while_(lambda *state: (state[0] > 0, state), take, [side.length, cx.constant(0), side.first])


def each_interval(cx: FunctionContext, grid: Grid, visit: Callable[[Val, Val], None]) -> None:
    """Visits the start and the end of each interval of bytes, as far as it lies within the memory.

    It emits loops and calls `visit` once, so it belongs in a `@support` function.
    """
    steps = grid.rows.inner, grid.columns.inner
    turns = steps[0].eq(1) & steps[1].ne(1)
    pitch, step = turns.select(steps[1], steps[0]), turns.select(*steps)
    origin, start = (value.clamp(-_MAX_OFFSET, _MAX_OFFSET) for value in (grid.origin, grid.start))

    def visit_elements(first: Val, count: Val) -> None:
        low = (origin + ((first * grid.width) >> 3)).smax(0)
        high = (origin + (((first + count) * grid.width + 7) >> 3)).smin(grid.limit)
        cx.if_(low < high, lambda: visit(low, high))

    def visit_block(corner: Val, rows: Val, columns: Val) -> None:
        lines, length = turns.select(columns, rows), turns.select(rows, columns)
        is_dense = step.eq(1) | length.eq(1)
        is_whole = is_dense & pitch.eq(length)
        size = is_whole.select(lines * length, is_dense.select(length, 1))
        pieces = is_dense.select(1, length)

        def visit_line(line: Val) -> None:
            first = corner + line * pitch
            cx.for_(0, pieces, 1, lambda k: visit_elements(first + k * step, size), plain=True)

        cx.for_(0, is_whole.select(1, lines), 1, visit_line, plain=True)

    def visit_rows(top: Val, rows: Val) -> None:
        _each_block(
            cx, grid.columns, lambda left, count: visit_block(start + top + left, rows, count)
        )

    is_modest = grid.rows.length * grid.columns.length <= _MOST_ELEMENTS
    is_contiguous = grid.rows.length.eq(1) & steps[1].eq(1) & grid.columns.block.eq(_ONE_BLOCK)
    cx.if_(is_modest | is_contiguous, lambda: _each_block(cx, grid.rows, visit_rows))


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
