"""Loans: parts of Vec memory whose contents are, for now, to be found in a tensor.

A load that borrows only records a loan, and so does an op that has written its result straight to
a tensor. An op asks `find` where its source is. Before it writes Vec memory or a tensor it recalls
the loans in the way, which makes the copies that they put off. So every op sees the bytes that it
would without loans, whatever aliases what. The loans of a core never overlap in Vec memory.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1, i64

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Operand, Val, pointer_to
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.native.hooks import Hooks
from pypto_mlir.lowering.native.memcpy_2d import copy_lines

_WORD = abi.WORD_BYTES
LOAN_BYTES = abi.elision.LOAN_WORDS * _WORD
_SMALL = ("noinline", "no-builtins")


class Area(NamedTuple):
    """Lines of bytes, from an address in Vec memory or in the host's."""

    start: Val
    step: Val
    lines: Val
    size: Val

    @property
    def end(self) -> Val:
        return self.start + (self.lines - 1) * self.step + self.size

    @property
    def is_gapless(self) -> Val:
        return self.lines.eq(1) | self.step.eq(self.size)

    def reaches(self, other: "Area") -> Val:
        """Whether they overlap, with their gaps counted in."""
        return (self.start < other.end) & (other.start < self.end)

    def meets(self, other: "Area") -> Val:
        """As `reaches`, but false for lines that lie side by side along the same rows."""
        cx = self.start.builder

        def interleaved() -> list[Val]:
            distance = other.start - self.start
            offset = distance.apply(arith.RemSIOp, self.step)
            offset = (offset < 0).select(offset + self.step, offset)
            return [(offset < self.size) | (offset + other.size > self.step)]

        reaches = self.reaches(other)
        is_like = self.step.eq(other.step) & (self.step > 0)
        return cx.if_(reaches & is_like, interleaved, lambda: [reaches])[0]


def run_of(start: Val, size: Val) -> Area:
    return Area(start, size, start.like(1), size)


class _Word(IntEnum):
    ADDRESS = 0
    PITCH = 1
    LINES = 2
    SIZE = 3
    POINTER = 4
    STEP = 5
    LIMIT = 6
    TILE_END = 7
    TENSOR_END = 8


class Loan(NamedTuple):
    """A record in memory. One with no lines stands for a transfer that cannot borrow."""

    record: Val

    def _read(self, *words: _Word) -> list[Val]:
        return [self.record.at(word * _WORD).load(i64, _WORD) for word in words]

    @property
    def tile(self) -> Area:
        return Area(*self._read(_Word.ADDRESS, _Word.PITCH, _Word.LINES, _Word.SIZE))

    @property
    def tensor(self) -> Area:
        return Area(*self._read(_Word.POINTER, _Word.STEP, _Word.LINES, _Word.SIZE))

    @property
    def limit(self) -> Val:
        """The end of the tensor's buffer."""
        return self._read(_Word.LIMIT)[0]

    def write(self, tile: Area, pointer: Val, step: Val, limit: Val) -> None:
        ends = (tile.end, tile._replace(start=pointer, step=step).end)
        for word, value in zip(_Word, (*tile, pointer, step, limit, *ends), strict=True):
            self.record.at(word * _WORD).store(value, _WORD)

    def withdraw_unless(self, condition: Val) -> None:
        lines = self.record.at(_Word.LINES * _WORD)
        lines.store(condition.select(lines.load(), 0), _WORD)

    def copy_from(self, other: "Loan") -> None:
        """Word by word: a wider load would stall on the stores that have just written them."""
        for word, value in zip(_Word, other._read(*_Word), strict=True):
            self.record.at(word * _WORD).store(value, _WORD)

    def spans(self, address: Val) -> Val:
        start, end = self._read(_Word.ADDRESS, _Word.TILE_END)
        return (start <= address) & (address < end)

    def if_reached(self, area: Area, then: Callable[[], Any], *, in_tensor: bool = False) -> None:
        words = (_Word.POINTER, _Word.TENSOR_END) if in_tensor else (_Word.ADDRESS, _Word.TILE_END)
        start, end = self._read(*words)
        cx = self.record.builder
        cx.if_(cx.unlikely((start < area.end) & (area.start < end)), then)

    def place_of(self, area: Area) -> tuple[Val, Area]:
        """Whether all of an area of Vec memory is lent, and if so where it is in the tensor."""
        tile, tensor, cx = self.tile, self.tensor, self.record.builder
        offset = area.start - tile.start
        inside = (offset >= 0) & (area.end <= tile.end)

        def by_lines() -> list[Val]:
            line = offset.apply(arith.DivUIOp, tile.step)
            column = offset - line * tile.step
            fits = (column + area.size <= tile.size) & (area.lines.eq(1) | area.step.eq(tile.step))
            step = area.lines.eq(1).select(area.step, tensor.step)
            return [fits, line * tensor.step + column, step]

        is_run = tile.is_gapless & tensor.is_gapless
        fits, distance, step = cx.if_(
            inside & ~is_run, by_lines, lambda: [inside, offset, area.step]
        )
        return fits, area._replace(start=tensor.start + distance, step=step)


def _count(cx: FunctionContext) -> Val:
    return cx.state.elision.loan_count


def _loan(cx: FunctionContext, index: Operand) -> Loan:
    return Loan(cx.header.elision.loans.at(cx.index(index) * LOAN_BYTES))


def _end_loan(cx: FunctionContext, index: Val) -> None:
    last = _count(cx).load() - 1
    _loan(cx, index).copy_from(_loan(cx, last))
    _count(cx).store(last)


@support(*_SMALL)
def _call_in(cx: FunctionContext, index: Val, dead_lines: Val, dead_size: Val) -> None:
    """Copies all of a loan but a corner that is about to be overwritten."""
    tile, tensor = _loan(cx, index).tile, _loan(cx, index).tensor

    def copy(line: Operand, column: Operand, lines: Val, size: Val) -> None:
        to, source = (area.start + area.step * line + column for area in (tile, tensor))
        arguments = (cx.vec(to), tile.step, pointer_to(source), tensor.step, lines, size)
        cx.if_((lines > 0) & (size > 0), lambda: copy_lines(cx, *arguments))

    run_merged_sweep(cx)
    copy(0, dead_size, dead_lines.smin(tile.lines), tile.size - dead_size)
    copy(dead_lines, 0, tile.lines - dead_lines, tile.size)
    _end_loan(cx, index)


@support(*_SMALL)
def _run_merged_sweep(cx: FunctionContext) -> None:
    sweep = cx.state.elision.merged_sweep.load()
    cx.state.elision.merged_sweep.store(0)
    cx.call_pointer(sweep, cx.core, cx.header.elision.merged_table)


def _is_merging(cx: FunctionContext) -> Val:
    return cx.state.elision.merged_sweep.load(i64).ne(0)


def run_merged_sweep(cx: FunctionContext) -> None:
    """Comes before a tensor is read other than through a loan, and at a core's end."""
    if cx.module.borrows:
        cx.module.extension(_Hooks)
        cx.if_(_is_merging(cx), lambda: _run_merged_sweep(cx))


class _Hooks(Hooks):
    def begin_launch(self, cx: FunctionContext) -> None:
        cx.header.own_worker.elision.surveyed.store(0)

    def stop_block(self, cx: FunctionContext) -> None:
        run_merged_sweep(cx)


def note_merged_areas(cx: FunctionContext, areas: list[Area]) -> None:
    for word, value in enumerate([len(areas), *(part for area in areas for part in area)]):
        cx.header.elision.merged_areas[word].store(value)


def _run_sweep_if_met(cx: FunctionContext, area: Area, *, is_written: bool) -> None:
    def test(index: Val) -> None:
        words = cx.header.elision.merged_areas[1].at(index * (4 * _WORD))
        merged = Area(*(words.at(word * _WORD).load() for word in range(4)))
        cx.if_(merged.meets(area), lambda: run_merged_sweep(cx))

    count = cx.header.elision.merged_areas[0].load() if is_written else 1
    cx.if_(_is_merging(cx), lambda: cx.for_(0, count, 1, test, plain=True))


def _each_loan(cx: FunctionContext, visit: Callable[[Val], None]) -> None:
    """From the last to the first, so that ending a loan moves only one that has been visited."""
    count = _count(cx).load()
    cx.for_(0, count, 1, lambda done: visit(count - 1 - done), plain=True)


@support(*_SMALL)
def _release(cx: FunctionContext, *arguments: Val) -> None:
    area, is_overwritten = Area(*arguments[:4]), arguments[4]

    def visit(index: Val) -> None:
        def release() -> None:
            tile = _loan(cx, index).tile
            within = (area.start <= tile.start) & (tile.end <= area.end)
            same_rows = tile.step.eq(area.step) | tile.lines.eq(1) | area.lines.eq(1)
            has_corner = is_overwritten & tile.start.eq(area.start) & same_rows
            is_dead = within & (
                (is_overwritten & area.is_gapless) | (has_corner & (tile.size <= area.size))
            )
            corner = (has_corner.select(extent, 0) for extent in (area.lines, area.size))
            cx.if_(is_dead, lambda: _end_loan(cx, index), lambda: _call_in(cx, index, *corner))

        _loan(cx, index).if_reached(area, release)

    _each_loan(cx, visit)


def recall(cx: FunctionContext, area: Area, *, overwritten: Val | bool = False) -> None:
    """Comes before an area of Vec memory is used in place.

    A loan that is about to be `overwritten` as a whole ends with no copy.
    """
    if cx.module.borrows:
        _release(cx, *area, cx.constant(0, i1).like(overwritten))


def recall_all(cx: FunctionContext) -> None:
    run_merged_sweep(cx)
    recall(cx, run_of(cx.constant(0), cx.constant(abi.VEC_BYTES)))


@support(*_SMALL)
def _recall_tensor(cx: FunctionContext, *arguments: Val) -> None:
    area, own_address, own_pitch = Area(*arguments[:4]), *arguments[4:]

    def visit(index: Val) -> None:
        def recall_unless_own() -> None:
            tile, tensor = _loan(cx, index).tile, _loan(cx, index).tensor
            is_own = tile.start.eq(own_address) & tile.step.eq(own_pitch)
            for mine, other in zip(tensor, area, strict=True):
                is_own &= mine.eq(other)
            cx.if_(~is_own & tensor.meets(area), lambda: _call_in(cx, index, 0, 0))

        _loan(cx, index).if_reached(area, recall_unless_own, in_tensor=True)

    _run_sweep_if_met(cx, area, is_written=True)
    _each_loan(cx, visit)


def recall_tensor(cx: FunctionContext, area: Area) -> None:
    """Comes before an area of a tensor is written."""
    if cx.module.borrows:
        _recall_tensor(cx, *area, -1, 0)


def make_way_for(cx: FunctionContext, offer: Loan) -> None:
    """Comes before a result goes straight to a tensor. A tile that is computed in place keeps the
    loan of those very bytes, so the caller must read each of them before it writes it."""
    _recall_tensor(cx, *offer.tensor, *offer.tile[:2])


def _holder(cx: FunctionContext, address: Val) -> Val:
    """The index of the loan that spans an address in Vec memory, or -1."""

    def misses(index: Val) -> tuple[Val, list[Val]]:
        # Before the first loan lie other words of the core, which do no harm to read.
        return (index >= 0) & ~_loan(cx, index).spans(address), [index]

    return cx.while_(misses, lambda index: [index - 1], [_count(cx).load() - 1])[0]


@support(*_SMALL)
def _lend(cx: FunctionContext, record: Val) -> None:
    tile = Loan(record).tile
    index = _holder(cx, tile.start)
    replaces = index >= 0
    for old, new in zip(_loan(cx, index).tile, tile, strict=True):
        replaces &= old.eq(new)

    def make_room() -> list[Val]:
        recall(cx, tile, overwritten=True)
        cx.if_(_count(cx).load().eq(abi.elision.MAX_LOANS), lambda: _call_in(cx, 0, 0, 0))
        count = _count(cx).load()
        _count(cx).store(count + 1)
        return [count]

    _loan(cx, cx.if_(replaces, lambda: [index], make_room)[0]).copy_from(Loan(record))


def lend(cx: FunctionContext, loan: Loan) -> None:
    _lend(cx, loan.record)


@support(*_SMALL)
def _find(cx: FunctionContext, *arguments: Val) -> Val:
    area, overrun, found_step = Area(*arguments[:4]), *arguments[4:]

    index = _holder(cx, area.start)

    def look() -> list[Val]:
        loan = _loan(cx, index)
        fits, place = loan.place_of(area)
        found_step.store(place.step)
        return [(fits & (place.end + overrun <= loan.limit)).select(place.start, 0)]

    return cx.if_(index >= 0, look, lambda: [cx.constant(0)])[0]


def lent_width(cx: FunctionContext, area: Area) -> Val:
    """The size of the lines of the loan that starts where an area does, or else the area's."""
    index = _holder(cx, area.start)
    tile = _loan(cx, index).tile
    matches = tile.start.eq(area.start) & (tile.lines.eq(1) | tile.step.eq(area.step))
    return ((index >= 0) & matches).select(tile.size, area.size)


def lent_place(cx: FunctionContext, area: Area, overrun: Operand = 0) -> tuple[Val, Val]:
    """The address and step of an area in the tensor that lends it; the address 0 if none does."""
    step = cx.stack(_WORD)
    return _find(cx, *area, overrun, step), step.load()


@support()
def _before_reading(cx: FunctionContext, *place: Val) -> None:
    _run_sweep_if_met(cx, Area(*place), is_written=False)


def find(cx: FunctionContext, area: Area, overrun: Operand = 0) -> tuple[Val, Val, Val]:
    """Where to read an area of Vec memory: a pointer, a step, and whether they are a tensor's.

    The reader may also read `overrun` bytes after each line, if they decide nothing.
    """
    if not cx.module.borrows:
        return cx.vec(area.start), area.step, cx.constant(0, i1)
    address, step = lent_place(cx, area, overrun)
    is_lent = address.ne(0)
    place = area._replace(start=address, step=step)
    cx.if_(is_lent, lambda: _before_reading(cx, *place), lambda: recall(cx, area))
    pointer = is_lent.select(pointer_to(address), cx.vec(area.start))
    return pointer, is_lent.select(step, area.step), is_lent
