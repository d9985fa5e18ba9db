"""A tile op as seen by the shadow: sources are read into a plane, from which results are written.

The plane has a tag for each element of the op's range. It is filled only if a source has an
undefined byte. Otherwise a read is a look at the summary, and a write clears part of that.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import i1, i8

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks import findings
from pypto_mlir.lowering.checks.footprints import Grid, Region, Side, each_run
from pypto_mlir.lowering.checks.undefined import origins, shadow_memory
from pypto_mlir.lowering.checks.undefined.shadow_memory import BLOCK_SHIFT, shadow_of
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.library.layouts import SPACE_OFFSETS

_SLOW = ("noinline", "optsize")
_CAPACITY = abi.SHADOW_BYTES - abi.SHADOW_PLANE - abi.PADDING_BYTES
_WORST, _HERE, _START, _STOP, _IS_SUSPECT, _CELLS = range(0, 48, 8)
"""Before its cells, the plane has the worst tag so far, the place that read it, the run of
undefined bytes in which it was found, and whether the sources are more than leftovers: garbage
that other ops have passed on."""


class Area(NamedTuple):
    """A region of on-chip memory, as the arguments of a function."""

    shadow: Val
    space: Val
    grid: Grid

    @staticmethod
    def of(cx: FunctionContext, region: Region) -> "Area":
        space = cx.constant(SPACE_OFFSETS[region.space])
        return Area(shadow_of(cx, region.distance), space, region.grid)

    def words(self) -> list[Val]:
        return [self.shadow, self.space, *self.grid.words()]

    @staticmethod
    def from_words(words: Sequence[Val]) -> "Area":
        return Area(words[0], words[1], Grid.from_words(words[2:]))

    @property
    def shape(self) -> tuple[Val, Val]:
        return self.grid.rows.length, self.grid.columns.length

    @property
    def size(self) -> Val:
        """The bytes that an element lies in."""
        return (self.grid.width + 7) >> 3

    def offset(self, row: Val, column: Val) -> Val:
        """Of an element, in the core. Beyond the region's last row or column, that one repeats."""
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

    def each_run(self, cx: FunctionContext, visit: Callable[[Val, Val], None]) -> None:
        def visit_all() -> None:
            each_run(cx, self.grid, lambda start, end: visit(start + self.space, end + self.space))

        cx.if_(self.may_be_undefined(cx), visit_all)


def _position(side: Side, index: Val) -> Val:
    return side.position(index.smin(side.length - 1))


@support("noinline")
def has_undefined(cx: FunctionContext, *words: Val) -> Val:
    area, found = Area.from_words(words), cx.stack(1)
    found.store(cx.constant(0, i8))

    def inspect(start: Val, end: Val) -> None:
        def look() -> None:
            found.store(shadow_memory.any_undefined(cx, area.shadow, start, end).resize(8))

        cx.if_(found.load(i8).eq(0), look)

    area.each_run(cx, inspect)
    return found.load(i8).ne(0)


@support("noinline")
def define_area(cx: FunctionContext, *words: Val) -> None:
    area = Area.from_words(words)
    area.each_run(
        cx, lambda *run: shadow_memory.fill_tags(cx, area.shadow, *run, cx.constant(0, i8))
    )


class Mapping(NamedTuple):
    """Which cell goes with each of `rows` by `columns` elements. A step of 0 reduces or repeats."""

    rows: Val
    columns: Val
    row_step: Val
    column_step: Val
    packing: Val
    """So many bits of a column's number are dropped to find its element: 3 for a packed mask."""

    def each(self, cx: FunctionContext, area: Area, visit: Callable[..., None]) -> None:
        """Visits each element's cell, offset, row and column."""

        def visit_row(row: Val) -> None:
            def visit_element(column: Val) -> None:
                cell = _field(cx, _CELLS).at(row * self.row_step + column * self.column_step)
                visit(cell, area.offset(row, column >> self.packing), row, column)

            cx.for_(0, self.columns, 1, visit_element, plain=True)

        # An op on more elements than that is about to fault.
        is_modest = self.rows * self.columns <= _CAPACITY
        cx.for_(0, is_modest.select(self.rows, 0), 1, visit_row, plain=True)


def _field(cx: FunctionContext, offset: int) -> Val:
    return abi.Core(cx.worker.ptr).state.checks.shadow.load().at(abi.SHADOW_PLANE + offset)


def _unpack(words: Sequence[Val]) -> tuple[Mapping, Area]:
    count = len(Mapping._fields)
    return Mapping(*words[:count]), Area.from_words(words[count:])


class Chooser(NamedTuple):
    """Rows of `width`-bit integers in Vec memory. An element is read if the truth of its one is
    `wanted`."""

    address: Operand = 0
    pitch: Operand = 0
    width: Operand = 1
    wanted: Operand = -1
    """Negative if all are read."""


def _is_chosen(cx: FunctionContext, chooser: Sequence[Val], row: Val, column: Val) -> Val:
    address, pitch, width, wanted = chooser
    bit = column * width
    word = cx.vec((address + row * pitch + (bit >> 3)).intrinsic("umin", abi.VEC_BYTES)).load()
    return (wanted < 0) | ((word >> (bit & 7)) << (64 - width)).ne(0).resize(64).eq(wanted)


@support(*_SLOW)
def _start_plane(cx: FunctionContext, cells: Val, tag: Val) -> None:
    _field(cx, _WORST).store(tag)
    _field(cx, _IS_SUSPECT).store(0)
    cx.call_intrinsic("memset", _field(cx, _CELLS), tag, cells, cx.constant(0, i1))


@support(*_SLOW)
def _read_area(cx: FunctionContext, place: Val, wholly: Val, *words: Val) -> None:
    chooser, (mapping, area) = words[:4], _unpack(words[4:])
    start, stop, worst, here = (_field(cx, offset) for offset in (_START, _STOP, _WORST, _HERE))

    def read(cell: Val, offset: Val, row: Val, column: Val) -> None:
        found = shadow_memory.element_tag(cx, area.shadow, offset, area.size, wholly)
        tag, byte = origins.as_read(cx, found, place), offset - area.space - area.grid.origin
        is_suspect = _field(cx, _IS_SUSPECT)
        is_suspect.store(is_suspect.load() | (found.eq(0) | found.ne(tag)).resize(64))

        def start_run() -> None:
            worst.store(tag)
            here.store(place)
            start.store(byte)
            stop.store(byte)

        def note() -> None:
            cell.store(cell.load(i8).intrinsic("umax", tag))
            cx.if_(tag.compare("ugt", worst.load(i8)), start_run)
            goes_on = here.load().eq(place) & stop.load().eq(byte)
            cx.if_(goes_on, lambda: stop.store(byte + area.size))

        cx.if_(tag.ne(0) & _is_chosen(cx, chooser, row, column), note)

    cx.if_(has_undefined(cx, *area.words()), lambda: mapping.each(cx, area, read))


@support(*_SLOW)
def _write_area(cx: FunctionContext, *words: Val) -> None:
    """Marks undefined elements. A byte that several share is undefined only if all of them are."""
    mapping, area = _unpack(words)
    shares_bytes = mapping.packing.ne(0) | (area.grid.width < 8)

    def mark(cell: Val, offset: Val, *_: Val) -> None:
        tag = cell.load(i8)
        cx.if_(
            tag.ne(0),
            lambda: shadow_memory.fill_tags(cx, area.shadow, offset, offset + area.size, tag),
        )

    def unmark(cell: Val, offset: Val, *_: Val) -> None:
        tag = cell.load(i8)
        cx.if_(tag.eq(0), lambda: shadow_memory.fill_tags(cx, area.shadow, offset, offset + 1, tag))

    mapping.each(cx, area, mark)
    cx.if_(shares_bytes, lambda: mapping.each(cx, area, unmark))


class Lookup(NamedTuple):
    """Elements of `size` bytes, at `start` plus `scale` times an index."""

    start: Operand
    size: Operand
    scale: Operand
    packing: Operand
    """As in a `Mapping`. The elements that share an index follow each other."""
    is_signed: Operand


@support(*_SLOW)
def _look_up_cells(cx: FunctionContext, place: Val, *words: Val, stores: bool) -> None:
    (start, size, scale, packing, is_signed), (mapping, indices) = words[:5], _unpack(words[5:])
    shadow, unused_bits = indices.shadow, 64 - indices.grid.width

    def move(cell: Val, offset: Val, _row: Val, column: Val) -> None:
        word = cx.core.at(offset.intrinsic("umin", abi.ON_CHIP_BYTES)).load() << unused_bits
        index = is_signed.ne(0).select(word >> unused_bits, word.lshr(unused_bits))
        element = start + index * scale + (column - ((column >> packing) << packing)) * size
        if stores:
            shadow_memory.fill_tags(cx, shadow, element, element + size, cell.load(i8))
        else:
            tag = shadow_memory.element_tag(cx, shadow, element, size, cx.constant(1, i1))
            cell.store(origins.as_read(cx, tag, place))

    mapping.each(cx, indices, move)


def _sighting(cx: FunctionContext) -> origins.Sighting:
    here, start, stop = (_field(cx, offset).load() for offset in (_HERE, _START, _STOP))
    return origins.Sighting(here, _field(cx, _WORST).load(i8), start, stop)


@support(*COLD)
def _spoil_cells(cx: FunctionContext, problem: Val, cells: Val) -> Val:
    """Gives whether the finding is certain already."""
    tag = origins.spoil(cx, problem, *_sighting(cx))

    def spoil(index: Val, is_total: Val) -> list[Val]:
        cell = _field(cx, _CELLS).at(index)
        is_undefined = cell.load(i8).ne(0)
        cell.store(is_undefined.select(tag, 0))
        return [is_total & is_undefined]

    is_suspect = (cells > 0) & _field(cx, _IS_SUSPECT).load().ne(0)
    return cx.for_(0, cells, 1, spoil, [is_suspect], plain=True)[0]


class Plane:
    """`rows` by `columns` cells, which start with `tag`. One that is too large has no cells."""

    def __init__(
        self, cx: FunctionContext, rows: Operand, columns: Operand, tag: Val | None = None
    ) -> None:
        self.cx = cx
        self.fits = cx.index(rows) * columns <= _CAPACITY
        self.rows, self.columns = self.fits.select(cx.index(rows), 0), cx.index(columns)
        _start_plane(cx, self.rows * self.columns, cx.constant(0, i8) if tag is None else tag)

    def _mapping(self, shape: Sequence[Val], packing: int = 0) -> Mapping:
        """A plane of one row or one column has the same cell for all of a region's."""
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
        """With `repeats`, a single row or column stands for all."""
        shape = (self.rows, self.columns) if repeats else area.shape
        mapping, flag = self._mapping(shape, packing), self.cx.constant(wholly, i1)
        _read_area(self.cx, place, flag, *chooser, *mapping, *area.words())

    def write(self, area: Area, *, packing: int = 0) -> None:
        """Marks what is undefined in an area that has been defined."""
        shape = (self.rows, self.columns) if packing else area.shape
        _write_area(self.cx, *self._mapping(shape, packing), *area.words())

    def look_up(self, indices: Area, lookup: Lookup, place: Operand, *, stores: bool) -> None:
        """Reads each cell from the element that its index names, or writes it there."""
        mapping = self._mapping((self.rows, self.columns))._replace(
            packing=self.cx.index(lookup.packing)
        )
        _look_up_cells(self.cx, place, *lookup, *mapping, *indices.words(), stores=stores)

    def report(self, problem: Problem) -> None:
        origins.report(self.cx, problem, _sighting(self.cx))

    def spoil(self, problem: Problem) -> None:
        """The cells are results. It is reported at once if all are spoiled, unless the op has
        worked on nothing but leftovers, as a core without rows of its own does."""
        cx, cells = self.cx, self.rows * self.columns

        def report() -> None:
            self.report(problem)
            _start_plane(cx, cells, cx.constant(0, i8))

        cx.if_(_spoil_cells(cx, findings.numbered(cx, problem)[1], cells), report)
