"""Deferred copies on a cube core: tiles in Mat, Left and Right that stand for parts of tensors.

Only a tensor that the launch never writes is aliased, so an alias stays true until its own bytes
are written. A load adds one, a move derives one from another, and a product reads the tensor. Any
other access to the bytes first calls `vacate`, which makes the copies.

Every matrix here is NZ, and its extents are multiples of `granule`.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1, i8, i16

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.pl import BLOCK_BYTES, FRACTAL_ROWS, MemorySpace
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.cube import ALIASED_SPACES, MAX_ALIASES, Alias, AliasTable, TensorLines
from pypto_mlir.lowering.emit.builder import Operand, Val, address_of, int_type, pointer_to, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.library import nz_blocks
from pypto_mlir.lowering.library.side_jobs import cube_state
from pypto_mlir.lowering.numerics.bitmasks import lowest_lane

WIDTHS = (8, 16, 32)
"""The bits of the elements that can be aliased."""
_ADDRESSES = shaped(i16, MAX_ALIASES)
_FIELD = 1 << 16


def granule(size: int) -> int:
    """The edge of the smallest square of whole fractals, for elements of `size` bytes."""
    return max(FRACTAL_ROWS, BLOCK_BYTES // size)


class Area(NamedTuple):
    """The place of an NZ matrix in an on-chip space."""

    address: Val
    pitch: Val
    rows: Val
    columns: Val

    def end(self, size: int) -> Val:
        last_strip = (self.columns * size - BLOCK_BYTES) * self.pitch
        return self.address + last_strip + self.rows * BLOCK_BYTES

    def form(self, size: int) -> Val:
        return self.pitch | (self.rows << 16) | (self.columns << 32) | (size << 48)

    def can_be_aliased(self, space: MemorySpace, size: int) -> Val:
        """The extents must be positive."""
        capacity = pl.SPACES[space].capacity
        is_small = (self.pitch | self.rows | self.columns).compare("ult", _FIELD)
        is_whole = ((self.rows | self.columns) & (granule(size) - 1)).eq(0)
        starts_run = (self.address & ~(capacity - BLOCK_BYTES)).eq(0)
        is_inside = starts_run & (self.end(size) <= capacity)
        return is_small & is_whole & (self.rows <= self.pitch) & is_inside


def _fields(form: Val) -> list[Val]:
    """The pitch, rows, columns and element size."""
    return [form.lshr(16 * index) & (_FIELD - 1) for index in range(4)]


class Lines(NamedTuple):
    """The values of a `TensorLines`."""

    source: Val
    line_step: Val
    run_step: Val
    is_crossed: Val

    @staticmethod
    def of(record: TensorLines) -> "Lines":
        return Lines(*(getattr(record, name).load() for name in Lines._fields))

    def store(self, record: TensorLines) -> None:
        record.assign(**self._asdict())

    def offset(self, line: Operand, position: Val, size: int) -> Val:
        """The bytes to an element of a line."""
        along = position * size
        return self.line_step * line + (along >> 5) * self.run_step + (along & (BLOCK_BYTES - 1))

    def at(self, line: Operand, position: Val, size: int) -> Val:
        return self.source.at(self.offset(line, position, size))

    def shifted(self, row: Val, column: Val, size: int) -> "Lines":
        """The matrix that starts at this element, which is the first of a run."""
        is_crossed = self.is_crossed.ne(0)
        line, position = is_crossed.select(column, row), is_crossed.select(row, column)
        return self._replace(source=self.at(line, position, size))

    def equals(self, other: "Lines") -> Val:
        differences = address_of(self.source) ^ address_of(other.source)
        for own, others in zip(self[1:], other[1:], strict=True):
            differences |= own ^ others
        return differences.eq(0)


class Space(NamedTuple):
    """One of a cube core's memories, and its aliases. Addresses are inside it."""

    table: AliasTable
    memory: Val

    @staticmethod
    def of(core: Val, space: MemorySpace) -> "Space":
        table = cube_state(core).tables[ALIASED_SPACES.index(space)]
        return Space(table, core.at(abi.CUBE_OFFSETS[space]))

    def range(self, index: Val) -> list[Val]:
        fields = self.table.starts, self.table.ends
        return [field.at(index * 2).load(i16).resize(64) * BLOCK_BYTES for field in fields]

    def set_range(self, index: Val, start: Val, end: Val) -> None:
        self.table.starts.at(index * 2).store(_in_runs(start))
        self.table.ends.at(index * 2).store(_in_runs(end))

    def overlapping(self, start: Val, end: Val) -> Val:
        """A bit for each alias that has some of these bytes."""
        starts, ends = self.table.starts.load(_ADDRESSES), self.table.ends.load(_ADDRESSES)
        return _bits((starts < _in_runs(end + (BLOCK_BYTES - 1))) & (ends > _in_runs(start)))

    def find_exactly(self, area: Area, size: int) -> tuple[Val, Alias]:
        """Whether an alias is just this area, as it is on most trips of a loop; and if so which."""
        starts, ends = self.table.starts.load(_ADDRESSES), self.table.ends.load(_ADDRESSES)
        found = _bits(starts.eq(_in_runs(area.address)) & ends.ne(0))
        alias = self.table.aliases[_lowest(found)]
        return found.ne(0) & alias.form.load().eq(area.form(size)), alias


def _in_runs(address: Val) -> Val:
    return (address >> 5).resize(16)


def _bits(lanes: Val) -> Val:
    return lanes.bitcast(int_type(MAX_ALIASES)).resize(64)


def _lowest(bits: Val) -> Val:
    """The number of the lowest set bit. If there is none, that of some entry."""
    return lowest_lane(bits | (1 << (MAX_ALIASES - 1)))


def _make_copy(cx: FunctionContext, to: Val, alias: Alias, widths: Sequence[int]) -> None:
    lines, (pitch, rows, columns, size) = Lines.of(alias.lines), _fields(alias.form.load())

    def copy_rows(row: Val) -> None:
        """Takes two rows at once, whose runs fill a cache line."""

        def copy_runs(run: Val) -> None:
            for line in (row, row + 1):
                source = lines.source.at(line * lines.line_step + run * lines.run_step)
                data = source.load(shaped(i8, BLOCK_BYTES))
                to.at((run * pitch + line) * BLOCK_BYTES).store(data)

        cx.for_(0, (columns * size) >> 5, 1, copy_runs, plain=True)

    def transpose(width: int) -> None:
        height, breadth = nz_blocks.block_shape(width)

        def transpose_block(column: Val, row: Val) -> None:
            place = to.at(column * size * pitch + row * BLOCK_BYTES)
            source = lines.at(column, row, width // 8)
            nz_blocks.transpose_block(cx.target, place, source, width, None, lines.line_step)

        def transpose_strip(column: Val) -> None:
            cx.for_(0, rows, breadth, partial(transpose_block, column), plain=True)

        cx.for_(0, columns, height, transpose_strip, plain=True)

    is_crossed = lines.is_crossed.ne(0)
    cx.if_(~is_crossed, lambda: cx.for_(0, rows, 2, copy_rows, plain=True))
    for width in widths:
        cx.if_(is_crossed & size.eq(width // 8), partial(transpose, width))


@support("noinline", shared=True)
def _vacate(
    cx: FunctionContext, table: Val, memory: Val, start: Val, end: Val, covers: Val, *, widths: int
) -> None:
    space = Space(AliasTable(table), memory)

    def remove(bits: Val) -> list[Val]:
        index = _lowest(bits)
        (first, last), alias = space.range(index), space.table.aliases[index]
        is_dead = covers & (start <= first) & (last <= end)
        present = [width for width in WIDTHS if width & widths]
        cx.if_(~is_dead, lambda: _make_copy(cx, memory.at(first), alias, present))
        space.set_range(index, cx.constant(0), cx.constant(0))
        return [bits & (bits - 1)]

    cx.while_(lambda bits: (bits.ne(0), [bits]), remove, [space.overlapping(start, end)])


def vacate(
    cx: FunctionContext, space: Space, start: Val, end: Val, covers: Val | bool, widths: int
) -> None:
    """Removes the aliases that have any of these bytes.

    If the caller `covers` the bytes with new ones, those wholly among them need no copy. `widths`
    is the sum of the distinct widths that the kernel's aliases can have.
    """
    covers = covers if isinstance(covers, Val) else cx.constant(covers, i1)
    _vacate(cx, space.table.ptr, space.memory, start, end, covers, widths=widths)


@support("noinline", shared=True)
def _claim(
    cx: FunctionContext, table: Val, memory: Val, *parts: Val, size: int, widths: int
) -> Val:
    """A new alias for an area, whose lines are yet to be set; or null if the table is full."""
    space, area = Space(AliasTable(table), memory), Area(*parts)
    vacate(cx, space, area.address, area.end(size), area.rows.eq(area.pitch), widths)
    free = _bits(space.table.ends.load(_ADDRESSES).eq(0))
    alias = space.table.aliases[index := _lowest(free)]

    def take() -> None:
        space.set_range(index, area.address, area.end(size))
        alias.form.store(area.form(size))

    cx.if_(free.ne(0), take)
    return free.ne(0).select(address_of(alias.ptr), 0)


def add(
    cx: FunctionContext, to: MemorySpace, area: Area, lines: Lines, size: int, widths: int
) -> Val:
    """Makes an area that `can_be_aliased` an alias, if the table has room. Gives whether it has."""
    space = Space.of(cx.core, to)
    is_found, old = space.find_exactly(area, size)
    (entry,) = cx.if_(
        cx.unlikely(~is_found),
        lambda: [_claim(cx, space.table.ptr, space.memory, *area, size=size, widths=widths)],
        lambda: [address_of(old.ptr)],
    )
    cx.if_(entry.ne(0), lambda: lines.store(Alias(pointer_to(entry)).lines))
    return entry.ne(0)


@support("noinline", shared=True)
def _find_part(cx: FunctionContext, table: Val, result: Val, *parts: Val, size: int) -> Val:
    space, area = Space(AliasTable(table), table), Area(*parts)
    found = space.overlapping(area.address, area.address + 1)
    alias, (start, _) = space.table.aliases[_lowest(found)], space.range(_lowest(found))
    pitch, rows, columns, own_size = _fields(alias.form.load())
    runs = (area.address - start) >> 5
    strip = runs.resize(32).apply(arith.DivUIOp, pitch.smax(1).resize(32)).resize(64)
    row, column = runs - strip * pitch, strip * (BLOCK_BYTES // size)
    Lines.of(alias.lines).shifted(row, column, size).store(TensorLines(result))
    is_alike = found.ne(0) & pitch.eq(area.pitch) & own_size.eq(size)
    is_within = (row + area.rows <= rows) & (column + area.columns <= columns)
    return is_alike & is_within & (row & (granule(size) - 1)).eq(0)


def look_up(cx: FunctionContext, of: MemorySpace, area: Area, size: int) -> tuple[Val, Lines]:
    """Whether an alias holds an area, and if so its lines. The area starts a run of its space."""
    space, part = Space.of(cx.core, of), cx.stack(TensorLines.SIZE)
    is_exact, alias = space.find_exactly(area, size)
    is_held, lines = cx.if_(
        is_exact,
        lambda: [is_exact, alias.lines.ptr],
        lambda: [_find_part(cx, space.table.ptr, part, *area, size=size), part],
    )
    return is_held, Lines.of(TensorLines(lines))
