"""The shadow buffer of a tile op: its sources are read into it, and its results written from it.

The buffer has a cell with an origin id for each element of the op's range. It is set up only if a
source has an undefined byte. Otherwise a read looks at the summary, and a write clears part of it.
Each step is one call of a shared function, so a kernel's own code has no branch for it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import i1, i8, i32

from pypto_mlir.dialects.pl import BLOCK_BYTES
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.checks import Dependence
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks import findings
from pypto_mlir.lowering.checks.undefined import origins, shadow_memory
from pypto_mlir.lowering.checks.undefined.origins import Cause, Grade, Sink
from pypto_mlir.lowering.checks.undefined.shadow_memory import (
    BLOCK_SHIFT,
    BUFFER_CELLS,
    NEVER_WRITTEN,
    BufferState,
    shadow_of,
)
from pypto_mlir.lowering.emit.builder import Operand, Val, pointer_to, shaped
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.instrumentation.footprints import Footprint, Grid, Side, each_interval
from pypto_mlir.lowering.library.layouts import SPACE_OFFSETS
from pypto_mlir.lowering.numerics.bitmasks import first_lanes, lowest_lane

_SLOW = ("noinline", "optsize")
_CELLS = shaped(i8, BLOCK_BYTES)


class Area(NamedTuple):
    """A footprint in on-chip memory, as the arguments of a function."""

    shadow: Val
    space: Val
    grid: Grid

    @staticmethod
    def of(cx: FunctionContext, footprint: Footprint) -> "Area":
        space = cx.constant(SPACE_OFFSETS[footprint.space])
        return Area(shadow_of(cx, footprint.distance), space, footprint.grid)

    def flatten(self) -> list[Val]:
        return [self.shadow, self.space, *self.grid.flatten()]

    @staticmethod
    def unflatten(arguments: Sequence[Val]) -> "Area":
        return Area(arguments[0], arguments[1], Grid.unflatten(arguments[2:]))

    @staticmethod
    def unflatten_pair(arguments: Sequence[Val]) -> "tuple[Area, Area]":
        middle = len(arguments) // 2
        return Area.unflatten(arguments[:middle]), Area.unflatten(arguments[middle:])

    @property
    def shape(self) -> tuple[Val, Val]:
        return self.grid.rows.length, self.grid.columns.length

    @property
    def size(self) -> Val:
        """The bytes that an element lies in."""
        return (self.grid.width + 7) >> 3

    def offset(self, row: Val, column: Val) -> Val:
        """An element's offset in the core. Beyond the last row or column, that one repeats."""
        grid = self.grid
        element = grid.start + _position(grid.rows, row) + _position(grid.columns, column)
        return self.space + grid.origin + ((element * grid.width) >> 3)

    def cut(self, rows: Val, columns: Val) -> "Area":
        """The area with at most so many of the first rows and columns."""
        sides = zip((self.grid.rows, self.grid.columns), (rows, columns), strict=True)
        down, across = (side._replace(length=side.length.smin(count)) for side, count in sides)
        return self._replace(grid=self.grid._replace(rows=down, columns=across))

    def hull(self) -> tuple[Val, Val]:
        """The offsets from the first element to the end of the last."""
        zero = self.space.like(0)
        return self.offset(zero, zero), self.offset(*self.shape) + self.size


def _position(side: Side, index: Val) -> Val:
    return side.position(index.smin(side.length - 1))


_LOOK = -1


@support("noinline", shared=True)
def _sweep(cx: FunctionContext, origin: Val, *arguments: Val) -> Val:
    """Gives an area's bytes an origin id. For `_LOOK` it tells whether one is undefined instead."""
    area, found = Area.unflatten(arguments), cx.stack(1)
    found.store(cx.constant(0, i8))

    def visit(start: Val, end: Val) -> None:
        span = area.shadow, start + area.space, end + area.space

        def look() -> None:
            found.store(shadow_memory.any_undefined(cx, *span).resize(8))

        cx.if_(
            origin.eq(_LOOK),
            lambda: cx.if_(found.load(i8).eq(0), look),
            lambda: shadow_memory.fill(cx, *span, origin.resize(8)),
        )

    (rows, columns), (start, end) = area.shape, area.hull()
    first, last = (edge.clamp(0, abi.ON_CHIP_BYTES - 1) >> BLOCK_SHIFT for edge in (start, end - 1))
    has_work = (origin > 0) | shadow_memory.any_block(cx, area.shadow, first, last + 1)
    cx.if_((rows > 0) & (columns > 0) & has_work, lambda: each_interval(cx, area.grid, visit))
    return found.load(i8).ne(0)


def has_undefined(cx: FunctionContext, area: Area) -> Val:
    return _sweep(cx, _LOOK, *area.flatten())


def fill_area(cx: FunctionContext, area: Area, origin: Operand = 0) -> None:
    _sweep(cx, cx.index(origin).resize(64), *area.flatten())


class Mapping(NamedTuple):
    """Which cell goes with each of `rows` by `columns` elements. A step of 0 reduces or repeats."""

    rows: Val
    columns: Val
    row_step: Val
    column_step: Val
    packing: Val
    """The bits of a column's number that are dropped to find its element: 3 for a packed mask."""

    @staticmethod
    def of(cx: FunctionContext, area: Area, repeats: Val, packing: Val) -> "Mapping":
        """The cells of an area's elements. A buffer of one row or column repeats it for all.

        With `repeats` there is an element for each cell, the area's last ones serving for more.
        """
        height, width = _state(cx).rows.load(), _state(cx).columns.load()
        rows, columns = map(repeats.select, (height, width), area.shape)
        rows = height.eq(0).select(0, rows)
        return Mapping(
            rows, columns, height.eq(1).select(0, width), width.ne(1).resize(64), packing
        )

    def each(self, cx: FunctionContext, area: Area, visit: Callable[..., Val | None]) -> None:
        """Visits each element's cell, offset, row and column.

        `visit` may give the number of elements that it has dealt with, up to `run_at`.
        """

        def visit_row(row: Val) -> None:
            def visit_element(column: Val) -> list[Val]:
                cell = _state(cx).cells.at(row * self.row_step + column * self.column_step)
                count = visit(cell, area.offset(row, column >> self.packing), row, column)
                return [column + (1 if count is None else count)]

            cx.while_(lambda at: (at < self.columns, [at]), visit_element, [cx.constant(0)])

        # An op on more elements than that is about to fault.
        is_modest = self.rows * self.columns <= BUFFER_CELLS
        cx.for_(0, is_modest.select(self.rows, 0), 1, visit_row, plain=True)

    def run_at(self, area: Area, offset: Val, column: Val) -> Val:
        """How many elements of a row, from this one on, follow each other within its block."""
        side, left = area.grid.columns, BLOCK_BYTES - (offset & (BLOCK_BYTES - 1))
        count = (left >> lowest_lane(area.size)).smin(self.columns.smin(side.length) - column)
        is_dense = side.inner.eq(1) & self.packing.eq(0) & (area.grid.width >= 8)
        return (is_dense & (side.block * area.size >= BLOCK_BYTES)).select(count.smax(1), 1)


def _state(cx: FunctionContext) -> BufferState:
    return shadow_memory.shared_shadow(cx).buffer


def row_origin(cx: FunctionContext, row: Val) -> Val:
    """The id in one cell of the latest buffer, which has a single column."""
    state = _state(cx)
    exists = state.is_in_use.load().ne(0) & (row < state.rows.load())
    return exists.select(state.cells.at(exists.select(row, 0)).load(i8), 0)


class Chooser(NamedTuple):
    """Rows of `width`-bit flags in Vec memory. An element is read if its flag is as `wanted`."""

    address: Operand = 0
    pitch: Operand = 0
    width: Operand = 1
    wanted: Operand = -1
    """1 or 0, or a negative number if all elements are read."""


def _is_chosen(cx: FunctionContext, chooser: Sequence[Val], row: Val, column: Val) -> Val:
    address, pitch, width, wanted = chooser
    bit = column * width
    word = cx.vec((address + row * pitch + (bit >> 3)).intrinsic("umin", abi.VEC_BYTES)).load()
    return (wanted < 0) | ((word >> (bit & 7)) << (64 - width)).ne(0).resize(64).eq(wanted)


@support("noinline", shared=True)
def _begin(cx: FunctionContext, rows: Val, columns: Val, shadow: Val) -> None:
    """Starts a buffer with the shadow of a scalar. One that is too large has no cells."""
    rows = (rows * columns <= BUFFER_CELLS).select(rows, 0)
    _state(cx).assign(rows=rows, columns=columns, is_in_use=0, worst=0)
    cx.if_(shadow.ne(0), lambda: _set_up(cx, pointer_to(shadow).load(i8)))


@support(*COLD)
def _set_up(cx: FunctionContext, origin: Val) -> None:
    state = _state(cx)

    def clear() -> None:
        state.assign(is_in_use=1, worst=origin, is_suspect=0)
        shadow_memory.set_bytes(cx, state.cells, origin, state.rows.load() * state.columns.load())

    cx.if_(state.is_in_use.load().eq(0), clear)


@support(*_SLOW, shared=True)
def _read_area(cx: FunctionContext, place: Val, wholly: Val, repeats: Val, *arguments: Val) -> None:
    packing, chooser, area = arguments[0], arguments[1:5], Area.unflatten(arguments[5:])
    state = _state(cx)
    start, stop, worst, here = state.start, state.stop, state.worst, state.here
    read_origin, mapping = cx.stack(1), Mapping.of(cx, area, repeats, packing)

    def read(cell: Val, offset: Val, row: Val, column: Val) -> Val:
        is_alike = (chooser[-1] < 0) & shadow_memory.is_uniform(area.shadow, offset, area.size)
        count = is_alike.select(mapping.run_at(area, offset, column), 1)
        found = shadow_memory.element_origin(cx, area.shadow, offset, area.size, wholly)
        is_new, byte = found.eq(NEVER_WRITTEN), offset - area.space - area.grid.origin
        cx.if_(
            is_new & read_origin.load(i8).eq(0),
            lambda: read_origin.store(origins.raw(cx, Grade.READ, place)),
        )
        origin = is_new.select(read_origin.load(i8), found)
        is_fresh = found.eq(0) | is_new | origins.is_among(found, Grade.SKIPPED)
        state.is_suspect.store(state.is_suspect.load() | is_fresh.resize(64))

        def start_interval() -> None:
            worst.store(origin)
            here.store(place)
            start.store(byte)
            stop.store(byte)

        def note() -> None:
            old, own = cell.load(_CELLS), mapping.column_step.eq(0).select(1, count)
            cell.store(first_lanes(own, BLOCK_BYTES, 8).select(old.intrinsic("umax", origin), old))
            cx.if_(origin.compare("ugt", worst.load(i8)), start_interval)
            goes_on = here.load().eq(place) & stop.load().eq(byte)
            cx.if_(goes_on, lambda: stop.store(byte + count * area.size))

        cx.if_(origin.ne(0) & _is_chosen(cx, chooser, row, column), note)
        return count

    def read_all() -> None:
        findings.note_dependence(cx, Dependence.GARBAGE)
        _set_up(cx, cx.constant(0, i8))
        read_origin.store(cx.constant(0, i8))
        mapping.each(cx, area, read)

    cx.if_(has_undefined(cx, area), read_all)


class _Run(abi.Record):
    """Consecutive bytes that are to get one id."""

    start = abi.Word()
    end = abi.Word()
    origin = abi.Word()


@support(*_SLOW, shared=True)
def _write_area(cx: FunctionContext, defines: Val, packing: Val, *arguments: Val) -> None:
    """Writes the undefined cells. A byte that several share is undefined only if they all are."""
    area = Area.unflatten(arguments)
    shares_bytes = packing.ne(0) | (area.grid.width < 8)

    run = _Run(cx.stack(_Run.SIZE))

    def flush() -> None:
        shadow_memory.fill(cx, area.shadow, run.start.load(), run.end.load(), run.origin.load(i8))

    def write(is_second_pass: Val) -> None:
        def write_cell(cell: Val, offset: Val, _: Val, column: Val) -> Val:
            origin = cell.load(i8)
            others = cell.load(_CELLS).ne(origin).bitcast(i32).resize(64) | (1 << BLOCK_BYTES)
            alike = mapping.column_step.eq(0).select(BLOCK_BYTES, lowest_lane(others))
            count = mapping.run_at(area, offset, column).smin(alike)

            def begin_run() -> None:
                flush()
                run.assign(start=offset, origin=origin)

            def extend_run() -> None:
                cx.if_(offset.ne(run.end.load()) | origin.ne(run.origin.load(i8)), begin_run)
                run.end.store(offset + count * area.size)

            cx.if_(origin.eq(0).eq(is_second_pass.ne(0)), extend_run)
            return count

        mapping = Mapping.of(cx, area, packing.ne(0), packing)
        run.assign(start=0, end=0, origin=0)
        mapping.each(cx, area, write_cell)
        flush()

    cx.if_(defines, lambda: fill_area(cx, area))
    passes = _state(cx).is_in_use.load().ne(0).select(shares_bytes.select(2, 1), 0)
    cx.for_(0, passes, 1, write, plain=True)


class Lookup(NamedTuple):
    """Elements of `size` bytes, at `start` plus `scale` times an index."""

    start: Operand
    size: Operand
    scale: Operand
    packing: Operand
    """The `packing` of a `Mapping`. The elements that share an index follow each other."""
    is_signed: Operand
    first: Operand
    end: Operand
    """The offsets of the tile that the elements are meant to lie in."""


@support(*_SLOW, shared=True)
def _look_up_cells(cx: FunctionContext, place: Val, *arguments: Val, stores: bool) -> None:
    start, size, scale, packing, is_signed, first, end, *rest = arguments
    indices = Area.unflatten(rest)
    shadow, unused_bits = indices.shadow, 64 - indices.grid.width

    def move(cell: Val, offset: Val, _row: Val, column: Val) -> None:
        word = cx.core.at(offset.intrinsic("umin", abi.ON_CHIP_BYTES)).load() << unused_bits
        index = is_signed.ne(0).select(word >> unused_bits, word.lshr(unused_bits))
        element = start + index * scale + (column - ((column >> packing) << packing)) * size
        if stores:
            shadow_memory.fill(cx, shadow, element, element + size, cell.load(i8))
        else:
            origin = shadow_memory.element_origin(cx, shadow, element, size, cx.constant(1, i1))
            cell.store(origins.as_read(cx, origin, place))

    def move_all() -> None:
        _set_up(cx, cx.constant(0, i8))
        Mapping.of(cx, indices, cx.constant(1, i1), packing).each(cx, indices, move)

    if stores:
        cx.if_(_state(cx).is_in_use.load().ne(0), move_all)
    else:
        first = first.clamp(0, abi.ON_CHIP_BYTES)
        end = end.clamp(first, abi.ON_CHIP_BYTES)
        cx.if_(shadow_memory.any_undefined(cx, shadow, first, end), move_all)


def _worst_use(cx: FunctionContext) -> origins.UndefinedUse:
    state = _state(cx)
    here, start, stop = (field.load() for field in (state.here, state.start, state.stop))
    return origins.UndefinedUse(here, state.worst.load(i8), start, stop)


def _if_undefined(cx: FunctionContext, work: Callable[[], None]) -> None:
    cx.if_(_state(cx).worst.load(i8).ne(0), work)


@support("noinline", shared=True)
def _report(cx: FunctionContext, here: Val, *problem: Val) -> None:
    use = _worst_use(cx)
    use = use._replace(here=origins.is_raw(use.origin).select(use.here, here))
    _if_undefined(cx, lambda: origins.report_use(cx, *problem, *use))


@support("noinline", shared=True)
def _poison(cx: FunctionContext, *cause: Val) -> None:
    _if_undefined(cx, lambda: _poison_cells(cx, *cause))


@support(*COLD)
def _poison_cells(cx: FunctionContext, *cause: Val) -> None:
    state = _state(cx)
    count = state.rows.load() * state.columns.load()

    def is_total(index: Val, so_far: Val) -> list[Val]:
        return [so_far & state.cells.at(index).load(i8).ne(0)]

    def poison(index: Val) -> None:
        cell = state.cells.at(index)
        cell.store(origins.poisoned(cell.load(i8), origin))

    is_suspect = (count > 0) & state.is_suspect.load().ne(0)
    (is_suspect,) = cx.for_(0, count, 1, is_total, [is_suspect], plain=True)
    origin = origins.poison(cx, is_suspect, *_worst_use(cx), *cause)
    cx.for_(0, count, 1, poison, plain=True)


@support("noinline", "optsize", shared=True)
def _spread(cx: FunctionContext, group: Val) -> None:
    state = _state(cx)
    rows, columns = state.rows.load(), state.columns.load()

    def spread(row: Val, left: Val) -> None:
        cells, count = state.cells.at(row * columns + left), group.smin(columns - left)

        def take(index: Val, worst: Val) -> list[Val]:
            return [worst.intrinsic("umax", cells.at(index).load(i8))]

        (worst,) = cx.for_(0, count, 1, take, [cx.constant(0, i8)], plain=True)
        shadow_memory.set_bytes(cx, cells, worst, count)

    def spread_row(row: Val) -> None:
        cx.for_(0, columns, group, lambda left: spread(row, left), plain=True)

    cx.for_(0, state.worst.load(i8).ne(0).select(rows, 0), 1, spread_row, plain=True)


class ShadowBuffer:
    """`rows` by `columns` cells, which start with the id in the shadow of a scalar."""

    def __init__(
        self, cx: FunctionContext, rows: Operand, columns: Operand, shadow: Operand = 0
    ) -> None:
        self.cx = cx
        _begin(cx, rows, columns, shadow)

    def set_up(self, origin: Val) -> None:
        """Gives all cells an id, for a caller that then changes them itself."""
        _set_up(self.cx, origin)

    def read(
        self,
        area: Area,
        place: Val,
        *,
        repeats: bool = False,
        wholly: bool = False,
        packing: int = 0,
        chooser: Chooser = Chooser(),  # noqa: B008
    ) -> None:
        """Merges an area into the cells. With `repeats`, a single row or column stands for all."""
        flags = (self.cx.constant(flag, i1) for flag in (wholly, repeats))
        _read_area(self.cx, place, *flags, packing, *chooser, *area.flatten())

    def write(self, area: Area, *, defines: bool = True, packing: int = 0) -> None:
        """Writes the undefined cells to an area. If it `defines` that, it writes the others too."""
        _write_area(self.cx, self.cx.constant(defines, i1), packing, *area.flatten())

    def look_up(self, indices: Area, lookup: Lookup, place: Operand, *, stores: bool) -> None:
        """Reads each cell from the element that its index names, or writes it there."""
        _look_up_cells(self.cx, place, *lookup, *indices.flatten(), stores=stores)

    def pick(self, area: Area, place: Val, source: Callable[[Val, Val], tuple[Val, Val]]) -> None:
        """Reads each cell from one element of a dense area.

        `source` gives, for a cell's row and column, whether there is one and its number.
        """
        cx, first = self.cx, area.offset(self.cx.constant(0), self.cx.constant(0))

        def read(cell: Val, _offset: Val, row: Val, column: Val) -> None:
            exists, element = source(row, column)
            offset, wholly = first + exists.select(element, 0) * area.size, cx.constant(1, i1)
            origin = shadow_memory.element_origin(cx, area.shadow, offset, area.size, wholly)
            cell.store(origins.as_read(cx, exists.select(origin, 0), place))

        def read_all() -> None:
            self.set_up(cx.constant(0, i8))
            Mapping.of(cx, area, cx.constant(1, i1), cx.constant(0)).each(cx, area, read)

        cx.if_(cx.unlikely(has_undefined(cx, area)), read_all)

    def spread(self, group: int) -> None:
        """Cuts each row into groups of so many cells, and gives each cell its group's worst id."""
        _spread(self.cx, group)

    def report(self, problem: Problem, sink: Sink, here: Val) -> None:
        """Reports the worst of the cells as used by the op that has read them, at `here`."""
        _report(self.cx, here, *origins.use_arguments(self.cx, problem, sink))

    def poison(self, cause: Cause) -> None:
        """Poisons the undefined cells, which stand for results. If that is all, they are suspect.

        They are not if the op has worked only on leftovers, as a core without rows of its own does.
        """
        _poison(self.cx, *origins.cause_arguments(self.cx, cause))
