"""The shadow buffer of a tile op: its sources are read into it, and its results written from it.

The buffer has a cell with an origin id for each element of the op's range. It is filled only if a
source has an undefined byte. Otherwise a read looks at the summary, and a write clears part of it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import i1, i8

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks import findings
from pypto_mlir.lowering.checks.undefined import origins, shadow_memory
from pypto_mlir.lowering.checks.undefined.shadow_memory import (
    BLOCK_SHIFT,
    BUFFER_CELLS,
    BufferState,
    shadow_of,
)
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.instrumentation.footprints import Footprint, Grid, Side, each_interval
from pypto_mlir.lowering.library.layouts import SPACE_OFFSETS

_SLOW = ("noinline", "optsize")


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

    def may_be_undefined(self, cx: FunctionContext) -> Val:
        """Whether any block from the first element to the last has an undefined byte."""
        (rows, columns), zero = self.shape, cx.constant(0)
        start = self.offset(zero, zero).clamp(0, abi.ON_CHIP_BYTES)
        last = (self.offset(rows, columns) + self.size - 1).clamp(0, abi.ON_CHIP_BYTES - 1)
        stop = ((rows > 0) & (columns > 0)).select((last >> BLOCK_SHIFT) + 1, 0)
        return shadow_memory.any_block(cx, self.shadow, start >> BLOCK_SHIFT, stop)

    def each_interval(self, cx: FunctionContext, visit: Callable[[Val, Val], None]) -> None:
        def visit_all() -> None:
            each_interval(
                cx, self.grid, lambda start, end: visit(start + self.space, end + self.space)
            )

        cx.if_(self.may_be_undefined(cx), visit_all)


def _position(side: Side, index: Val) -> Val:
    return side.position(index.smin(side.length - 1))


@support("noinline", shared=True)
def has_undefined(cx: FunctionContext, *arguments: Val) -> Val:
    area, found = Area.unflatten(arguments), cx.stack(1)
    found.store(cx.constant(0, i8))

    def inspect(start: Val, end: Val) -> None:
        def look() -> None:
            found.store(shadow_memory.any_undefined(cx, area.shadow, start, end).resize(8))

        cx.if_(found.load(i8).eq(0), look)

    area.each_interval(cx, inspect)
    return found.load(i8).ne(0)


@support("noinline", shared=True)
def define_area(cx: FunctionContext, *arguments: Val) -> None:
    area = Area.unflatten(arguments)
    area.each_interval(
        cx, lambda *ends: shadow_memory.fill(cx, area.shadow, *ends, cx.constant(0, i8))
    )


class Mapping(NamedTuple):
    """Which cell goes with each of `rows` by `columns` elements. A step of 0 reduces or repeats."""

    rows: Val
    columns: Val
    row_step: Val
    column_step: Val
    packing: Val
    """The bits of a column's number that are dropped to find its element: 3 for a packed mask."""

    def each(self, cx: FunctionContext, area: Area, visit: Callable[..., None]) -> None:
        """Visits each element's cell, offset, row and column."""

        def visit_row(row: Val) -> None:
            def visit_element(column: Val) -> None:
                cell = _state(cx).cells.at(row * self.row_step + column * self.column_step)
                visit(cell, area.offset(row, column >> self.packing), row, column)

            cx.for_(0, self.columns, 1, visit_element, plain=True)

        # An op on more elements than that is about to fault.
        is_modest = self.rows * self.columns <= BUFFER_CELLS
        cx.for_(0, is_modest.select(self.rows, 0), 1, visit_row, plain=True)


def _state(cx: FunctionContext) -> BufferState:
    return shadow_memory.shared_shadow(cx).buffer


def _unpack(arguments: Sequence[Val]) -> tuple[Mapping, Area]:
    count = len(Mapping._fields)
    return Mapping(*arguments[:count]), Area.unflatten(arguments[count:])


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


@support(*_SLOW, shared=True)
def _clear_buffer(cx: FunctionContext, cells: Val, origin: Val) -> None:
    _state(cx).worst.store(origin)
    _state(cx).is_suspect.store(0)
    cx.call_intrinsic("memset", _state(cx).cells, origin, cells, cx.constant(0, i1))


@support(*_SLOW, shared=True)
def _read_area(cx: FunctionContext, place: Val, wholly: Val, *arguments: Val) -> None:
    chooser, (mapping, area) = arguments[:4], _unpack(arguments[4:])
    state = _state(cx)
    start, stop, worst, here = state.start, state.stop, state.worst, state.here

    def read(cell: Val, offset: Val, row: Val, column: Val) -> None:
        found = shadow_memory.element_origin(cx, area.shadow, offset, area.size, wholly)
        origin, byte = origins.as_read(cx, found, place), offset - area.space - area.grid.origin
        is_fresh = found.eq(0) | found.ne(origin)
        state.is_suspect.store(state.is_suspect.load() | is_fresh.resize(64))

        def start_interval() -> None:
            worst.store(origin)
            here.store(place)
            start.store(byte)
            stop.store(byte)

        def note() -> None:
            cell.store(cell.load(i8).intrinsic("umax", origin))
            cx.if_(origin.compare("ugt", worst.load(i8)), start_interval)
            goes_on = here.load().eq(place) & stop.load().eq(byte)
            cx.if_(goes_on, lambda: stop.store(byte + area.size))

        cx.if_(origin.ne(0) & _is_chosen(cx, chooser, row, column), note)

    cx.if_(has_undefined(cx, *area.flatten()), lambda: mapping.each(cx, area, read))


@support(*_SLOW, shared=True)
def _write_area(cx: FunctionContext, *arguments: Val) -> None:
    """Writes the undefined cells. A byte that several share is undefined only if they all are."""
    mapping, area = _unpack(arguments)
    shares_bytes = mapping.packing.ne(0) | (area.grid.width < 8)

    def undefine(cell: Val, offset: Val, *_: Val) -> None:
        origin = cell.load(i8)
        cx.if_(
            origin.ne(0),
            lambda: shadow_memory.fill(cx, area.shadow, offset, offset + area.size, origin),
        )

    def redefine(cell: Val, offset: Val, *_: Val) -> None:
        origin = cell.load(i8)
        cx.if_(
            origin.eq(0), lambda: shadow_memory.fill(cx, area.shadow, offset, offset + 1, origin)
        )

    mapping.each(cx, area, undefine)
    cx.if_(shares_bytes, lambda: mapping.each(cx, area, redefine))


class Lookup(NamedTuple):
    """Elements of `size` bytes, at `start` plus `scale` times an index."""

    start: Operand
    size: Operand
    scale: Operand
    packing: Operand
    """The `packing` of a `Mapping`. The elements that share an index follow each other."""
    is_signed: Operand


@support(*_SLOW, shared=True)
def _look_up_cells(cx: FunctionContext, place: Val, *arguments: Val, stores: bool) -> None:
    start, size, scale, packing, is_signed, *rest = arguments
    mapping, indices = _unpack(rest)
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

    mapping.each(cx, indices, move)


def _worst_use(cx: FunctionContext) -> origins.UndefinedUse:
    state = _state(cx)
    here, start, stop = (field.load() for field in (state.here, state.start, state.stop))
    return origins.UndefinedUse(here, state.worst.load(i8), start, stop)


@support(*COLD)
def _poison_cells(cx: FunctionContext, problem: Val, cells: Val) -> Val:
    """Poisons the undefined cells, and gives whether the finding is certain already."""
    origin = origins.poison(cx, problem, *_worst_use(cx))

    def poison(index: Val, is_total: Val) -> list[Val]:
        cell = _state(cx).cells.at(index)
        is_undefined = cell.load(i8).ne(0)
        cell.store(is_undefined.select(origin, 0))
        return [is_total & is_undefined]

    is_suspect = (cells > 0) & _state(cx).is_suspect.load().ne(0)
    return cx.for_(0, cells, 1, poison, [is_suspect], plain=True)[0]


class ShadowBuffer:
    """`rows` by `columns` cells, which start with `origin`. One that is too large has none."""

    def __init__(
        self, cx: FunctionContext, rows: Operand, columns: Operand, origin: Val | None = None
    ) -> None:
        self.cx = cx
        self.fits = cx.index(rows) * columns <= BUFFER_CELLS
        self.rows, self.columns = self.fits.select(cx.index(rows), 0), cx.index(columns)
        _clear_buffer(
            cx, self.rows * self.columns, cx.constant(0, i8) if origin is None else origin
        )

    def _mapping(self, shape: Sequence[Val], packing: int = 0) -> Mapping:
        """The cells of an area's elements. A buffer of one row or column repeats it for all."""
        cx, rows, columns = self.cx, self.fits.select(shape[0], 0), shape[1]
        row_step = self.rows.eq(1).select(0, self.columns)
        return Mapping(rows, columns, row_step, self.columns.ne(1).resize(64), cx.constant(packing))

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
        shape = (self.rows, self.columns) if repeats else area.shape
        mapping, flag = self._mapping(shape, packing), self.cx.constant(wholly, i1)
        _read_area(self.cx, place, flag, *chooser, *mapping, *area.flatten())

    def write(self, area: Area, *, packing: int = 0) -> None:
        """Writes the undefined cells to an area that has been defined."""
        shape = (self.rows, self.columns) if packing else area.shape
        _write_area(self.cx, *self._mapping(shape, packing), *area.flatten())

    def look_up(self, indices: Area, lookup: Lookup, place: Operand, *, stores: bool) -> None:
        """Reads each cell from the element that its index names, or writes it there."""
        mapping = self._mapping((self.rows, self.columns))._replace(
            packing=self.cx.index(lookup.packing)
        )
        _look_up_cells(self.cx, place, *lookup, *mapping, *indices.flatten(), stores=stores)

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

        self._mapping((self.rows, self.columns)).each(cx, area, read)

    def report(self, problem: Problem) -> None:
        origins.report(self.cx, problem, _worst_use(self.cx))

    def poison(self, problem: Problem) -> None:
        """Poisons the undefined cells, which stand for results. If that is all, it reports at once.

        It does not if the op has worked only on leftovers, as a core without rows of its own does.
        """
        cx, cells = self.cx, self.rows * self.columns

        def report() -> None:
            self.report(problem)
            _clear_buffer(cx, cells, cx.constant(0, i8))

        cx.if_(_poison_cells(cx, findings.number_of(cx, problem), cells), report)
