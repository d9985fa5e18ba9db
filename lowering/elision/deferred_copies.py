"""The table of deferred copies: parts of Vec memory that are copy-on-write aliases of a tensor.

A load that borrows only adds an entry, and so does an op that has written its result straight to a
tensor. Materialising an entry makes its copy and removes it. The entries of a core never overlap
in Vec memory. Rules reach the table through `lowering.elision.memory`.
"""

from collections.abc import Callable
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.elision import MAX_DEFERRED_COPIES, StoredCopy
from pypto_mlir.lowering.elision import pending_loop
from pypto_mlir.lowering.elision.rects import Rect
from pypto_mlir.lowering.emit.builder import Operand, Val, pointer_to
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.native.memcpy_2d import copy_lines

_table_function = support("noinline", "no-builtins", shared=True)


class Copy:
    """A copy between a tile and a tensor, in memory. One with no lines cannot be deferred."""

    def __init__(self, ptr: Val) -> None:
        self.ptr, self._stored = ptr, StoredCopy(ptr)

    @property
    def tile(self) -> Rect:
        return Rect.load(self._stored.tile)

    @property
    def tensor(self) -> Rect:
        stored = self._stored
        shape = stored.tile.lines.load(), stored.tile.size.load()
        return Rect(stored.tensor_start.load(), stored.tensor_step.load(), *shape)

    @property
    def buffer_end(self) -> Val:
        return self._stored.buffer_end.load()

    def write(self, tile: Rect, start: Val, step: Val, buffer_end: Val) -> None:
        """Describes a copy between `tile` and the lines from the host's address `start` on."""
        tile.store(self._stored.tile)
        self._stored.assign(
            tensor_start=start,
            tensor_step=step,
            buffer_end=buffer_end,
            tile_end=tile.end,
            tensor_end=tile._replace(start=start, step=step).end,
        )

    def withdraw_unless(self, condition: Val) -> None:
        lines = self._stored.tile.lines
        lines.store(condition.select(lines.load(), 0))

    def set_to(self, other: "Copy") -> None:
        """Copies word by word: a wider load would stall on the stores that wrote them."""
        offsets = range(0, StoredCopy.SIZE, abi.WORD_BYTES)
        for offset, word in [(offset, other.ptr.at(offset).load()) for offset in offsets]:
            self.ptr.at(offset).store(word)

    def spans(self, address: Val) -> Val:
        """Whether an address in Vec memory lies in the hull of the tile."""
        return (self._stored.tile.start.load() <= address) & (
            address < self._stored.tile_end.load()
        )

    def if_hull_overlaps(
        self, rect: Rect, then: Callable[[], Any], *, in_tensor: bool = False
    ) -> None:
        stored, cx = self._stored, self.ptr.builder
        start, end = (
            (stored.tensor_start, stored.tensor_end)
            if in_tensor
            else (stored.tile.start, stored.tile_end)
        )
        cx.if_(cx.unlikely((start.load() < rect.end) & (rect.start < end.load())), then)

    def translate(self, rect: Rect) -> tuple[Val, Rect]:
        """Whether the tile holds all of a part of Vec memory, and where that is in the tensor."""
        tile, tensor, cx = self.tile, self.tensor, self.ptr.builder
        offset = rect.start - tile.start
        inside = (offset >= 0) & (rect.end <= tile.end)

        def by_lines() -> list[Val]:
            line = offset.apply(arith.DivUIOp, tile.step)
            column = offset - line * tile.step
            fits = (column + rect.size <= tile.size) & (rect.lines.eq(1) | rect.step.eq(tile.step))
            step = rect.lines.eq(1).select(rect.step, tensor.step)
            return [fits, line * tensor.step + column, step]

        is_run = tile.is_gapless & tensor.is_gapless
        fits, distance, step = cx.if_(
            inside & ~is_run, by_lines, lambda: [inside, offset, rect.step]
        )
        return fits, rect._replace(start=tensor.start + distance, step=step)


def _count(cx: FunctionContext) -> Val:
    return cx.state.elision.copy_count


def _entry(cx: FunctionContext, index: Operand) -> Copy:
    return Copy(cx.header.elision.copies[index].ptr)


def _remove(cx: FunctionContext, index: Val) -> None:
    last = _count(cx).load() - 1
    _entry(cx, index).set_to(_entry(cx, last))
    _count(cx).store(last)


def _each_entry(cx: FunctionContext, visit: Callable[[Val], None]) -> None:
    """Visits the entries last to first, so that removing one moves only one already visited."""
    count = _count(cx).load()
    cx.for_(0, count, 1, lambda done: visit(count - 1 - done), plain=True)


def _index_of(cx: FunctionContext, address: Val) -> Val:
    """The index of the entry that spans an address in Vec memory, or -1."""

    def misses(index: Val) -> tuple[Val, list[Val]]:
        return (index >= 0) & ~_entry(cx, index).spans(address), [index]

    return cx.while_(misses, lambda index: [index - 1], [_count(cx).load() - 1])[0]


@_table_function
def _materialize_entry(cx: FunctionContext, index: Val, dead_lines: Val, dead_size: Val) -> None:
    """Makes an entry's copy, but for a corner that is about to be overwritten."""
    tile, tensor = _entry(cx, index).tile, _entry(cx, index).tensor

    def copy(line: Operand, column: Operand, lines: Val, size: Val) -> None:
        to, source = (rect.start + rect.step * line + column for rect in (tile, tensor))
        arguments = (cx.vec(to), tile.step, pointer_to(source), tensor.step, lines, size)
        cx.if_((lines > 0) & (size > 0), lambda: copy_lines(cx, *arguments))

    pending_loop.flush(cx)
    copy(0, dead_size, dead_lines.smin(tile.lines), tile.size - dead_size)
    copy(dead_lines, 0, tile.lines - dead_lines, tile.size)
    _remove(cx, index)


@_table_function
def _materialize(cx: FunctionContext, is_overwritten: Val, *parts: Val) -> None:
    rect = Rect(*parts)

    def visit(index: Val) -> None:
        def release() -> None:
            tile = _entry(cx, index).tile
            within = (rect.start <= tile.start) & (tile.end <= rect.end)
            same_rows = tile.step.eq(rect.step) | tile.lines.eq(1) | rect.lines.eq(1)
            has_corner = is_overwritten & tile.start.eq(rect.start) & same_rows
            is_dead = within & (
                (is_overwritten & rect.is_gapless) | (has_corner & (tile.size <= rect.size))
            )
            corner = (has_corner.select(extent, 0) for extent in (rect.lines, rect.size))
            cx.if_(
                is_dead, lambda: _remove(cx, index), lambda: _materialize_entry(cx, index, *corner)
            )

        _entry(cx, index).if_hull_overlaps(rect, release)

    _each_entry(cx, visit)


def materialize(cx: FunctionContext, rect: Rect, *, overwritten: Val | bool = False) -> None:
    """Materialises the entries in a part of Vec memory, unless they are to be `overwritten`."""
    _materialize(cx, cx.constant(0, i1).like(overwritten), *rect)


@_table_function
def _unshare(cx: FunctionContext, own_address: Val, own_pitch: Val, *parts: Val) -> None:
    rect = Rect(*parts)

    def visit(index: Val) -> None:
        def materialize_unless_own() -> None:
            tile, tensor = _entry(cx, index).tile, _entry(cx, index).tensor
            is_own = tile.start.eq(own_address) & tile.step.eq(own_pitch)
            for mine, other in zip(tensor, rect, strict=True):
                is_own &= mine.eq(other)
            cx.if_(~is_own & tensor.may_overlap(rect), lambda: _materialize_entry(cx, index, 0, 0))

        _entry(cx, index).if_hull_overlaps(rect, materialize_unless_own, in_tensor=True)

    pending_loop.flush_before(cx, rect, is_write=True)
    _each_entry(cx, visit)


def unshare(cx: FunctionContext, rect: Rect) -> None:
    """The copy of copy-on-write: materialises the aliases of a part of a tensor."""
    _unshare(cx, -1, 0, *rect)


def unshare_destination(cx: FunctionContext, destination: Copy) -> None:
    """Materialises the aliases of the bytes that a result is about to go straight to.

    A tile that is computed in place stays an alias of those very bytes, so the caller must read
    each of them before it writes it.
    """
    tile = destination.tile
    _unshare(cx, tile.start, tile.step, *destination.tensor)


@_table_function
def _defer(cx: FunctionContext, copy: Val) -> None:
    tile = Copy(copy).tile
    index = _index_of(cx, tile.start)
    replaces = index >= 0
    for old, new in zip(_entry(cx, index).tile, tile, strict=True):
        replaces &= old.eq(new)

    def make_room() -> list[Val]:
        materialize(cx, tile, overwritten=True)
        is_full = _count(cx).load().eq(MAX_DEFERRED_COPIES)
        cx.if_(is_full, lambda: _materialize_entry(cx, 0, 0, 0))
        count = _count(cx).load()
        _count(cx).store(count + 1)
        return [count]

    _entry(cx, cx.if_(replaces, lambda: [index], make_room)[0]).set_to(Copy(copy))


def defer(cx: FunctionContext, copy: Copy) -> None:
    """Makes a tile an alias of a tensor, in place of whatever it held."""
    _defer(cx, copy.ptr)


@_table_function
def _look_up(cx: FunctionContext, overrun: Val, found_step: Val, *parts: Val) -> Val:
    rect = Rect(*parts)
    index = _index_of(cx, rect.start)

    def look() -> list[Val]:
        entry = _entry(cx, index)
        fits, place = entry.translate(rect)
        found_step.store(place.step)
        return [(fits & (place.end + overrun <= entry.buffer_end)).select(place.start, 0)]

    return cx.if_(index >= 0, look, lambda: [cx.constant(0)])[0]


def look_up(cx: FunctionContext, rect: Rect, overrun: Operand = 0) -> Rect:
    """The part of a tensor that a part of Vec memory is an alias of. It starts at 0 if none is."""
    step = cx.stack(abi.WORD_BYTES)
    return rect._replace(start=_look_up(cx, overrun, step, *rect), step=step.load())


def aliased_width(cx: FunctionContext, rect: Rect) -> Val:
    """The size of the lines of the entry that starts where `rect` does, or else that of its own."""
    index = _index_of(cx, rect.start)
    tile = _entry(cx, index).tile
    matches = tile.start.eq(rect.start) & (tile.lines.eq(1) | tile.step.eq(rect.step))
    return ((index >= 0) & matches).select(tile.size, rect.size)
