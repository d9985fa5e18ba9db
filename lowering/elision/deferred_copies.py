"""The table of deferred copies: parts of Vec memory that are copy-on-write aliases of a tensor.

A load that borrows only adds an entry, and so does an op that has written its result straight to a
tensor. Materialising an entry makes its copy and removes it. The entries of a core share no byte
of Vec memory, but their rows may interleave. Rules reach the table through
`lowering.elision.memory`.
"""

from collections.abc import Callable
from typing import NamedTuple

from xdsl.dialects.builtin import i1, i8

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.elision import INDEX_HINTS, MAX_DEFERRED_COPIES, StoredRect
from pypto_mlir.lowering.elision import pending_loop
from pypto_mlir.lowering.elision.copies import Copy
from pypto_mlir.lowering.elision.rects import Rect
from pypto_mlir.lowering.emit.builder import Operand, Val, address_of, pointer_to
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.native.memcpy_2d import copy_lines

_table_function = support("noinline", "no-builtins", shared=True)
_HINT_SHIFT = ((abi.VEC_BYTES - 1) // INDEX_HINTS).bit_length()


def _count(cx: FunctionContext) -> Val:
    return cx.state.elision.copy_count


def _entry(cx: FunctionContext, index: Operand) -> Copy:
    return Copy(cx.header.elision.copies[index].ptr)


def _remove(cx: FunctionContext, index: Val) -> None:
    last = _count(cx).load() - 1
    _entry(cx, index).set_to(_entry(cx, last))
    _hint(cx, _entry(cx, index).tile.start).store(index.resize(8))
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

    pending_loop.flush_before(cx, tensor, only_result=True)
    copy(0, dead_size, dead_lines.smin(tile.lines), tile.size - dead_size)
    copy(dead_lines, 0, tile.lines - dead_lines, tile.size)
    _remove(cx, index)


@_table_function
def _materialize(cx: FunctionContext, is_overwritten: Val, *parts: Val) -> None:
    rect = Rect(*parts)

    def visit(index: Val) -> None:
        def release() -> None:
            tile = _entry(cx, index).tile
            has_corner = is_overwritten & rect.is_corner_of(tile)
            is_dead = is_overwritten & rect.holds(tile)
            corner = (has_corner.select(extent, 0) for extent in (rect.lines, rect.size))
            cx.if_(
                is_dead, lambda: _remove(cx, index), lambda: _materialize_entry(cx, index, *corner)
            )

        cx.if_(cx.unlikely(_entry(cx, index).hull_overlaps(rect)), release)

    _each_entry(cx, visit)


def materialize(cx: FunctionContext, rect: Rect, *, overwritten: Val | bool = False) -> None:
    """Materialises the entries in a part of Vec memory, unless they are to be `overwritten`."""
    _materialize(cx, cx.constant(0, i1).like(overwritten), *rect)


@_table_function
def _materialize_aliases(
    cx: FunctionContext, own_address: Val, own_pitch: Val, *parts: Val
) -> None:
    rect = Rect(*parts)

    def visit(index: Val) -> None:
        def materialize_unless_own() -> None:
            tile, tensor = _entry(cx, index).tile, _entry(cx, index).tensor
            is_own = tile.start.eq(own_address) & tile.step.eq(own_pitch)
            for mine, other in zip(tensor, rect, strict=True):
                is_own &= mine.eq(other)
            cx.if_(~is_own & tensor.may_overlap(rect), lambda: _materialize_entry(cx, index, 0, 0))

        cx.if_(_entry(cx, index).hull_overlaps(rect, in_tensor=True), materialize_unless_own)

    _each_entry(cx, visit)


def unshare(cx: FunctionContext, rect: Rect) -> None:
    """The copy of copy-on-write: materialises the aliases of a part of a tensor."""
    pending_loop.flush_before(cx, rect)
    _materialize_aliases(cx, -1, 0, *rect)


def unshare_destination(
    cx: FunctionContext, destination: Copy, *, is_deferred: bool = False
) -> None:
    """Materialises the aliases of the bytes that a result is about to go straight to.

    A tile that is computed in place stays an alias of those very bytes, so the caller must read
    each of them before it writes it. A result that `is_deferred` may join the pending loop.
    """
    tile, tensor = destination.tile, destination.tensor
    if not is_deferred:
        pending_loop.flush_before(cx, tensor)

    def overlaps(index: Val, so_far: Val) -> list[Val]:
        return [so_far | _entry(cx, index).hull_overlaps(tensor, in_tensor=True)]

    (is_shared,) = cx.for_(0, _count(cx).load(), 1, overlaps, [cx.constant(0, i1)], plain=True)
    cx.if_(is_shared, lambda: _materialize_aliases(cx, tile.start, tile.step, *tensor))


def _hint(cx: FunctionContext, address: Val) -> Val:
    return cx.header.elision.index_hints.at(address.lshr(_HINT_SHIFT) & (INDEX_HINTS - 1))


def _guess(cx: FunctionContext, address: Val) -> tuple[Val, Copy]:
    """Whether the hinted entry starts at an address, which spares a loop's trips the search."""
    index = _hint(cx, address).load(i8).resize(64) & (MAX_DEFERRED_COPIES - 1)
    entry = _entry(cx, index)
    return (index < _count(cx).load()) & entry.tile.start.eq(address), entry


def _has_shape(entry: Copy, tile: Rect) -> Val:
    old = entry.tile
    return old.step.eq(tile.step) & old.lines.eq(tile.lines) & old.size.eq(tile.size)


def _append(cx: FunctionContext) -> Val:
    _count(cx).store((index := _count(cx).load()) + 1)
    return index


def _cut_corner(cx: FunctionContext, index: Val, corner: Rect) -> None:
    """Replaces an entry by those for the lines below a corner and for the bytes beside it.

    A smaller tile leaves them in Vec memory. They are rarely read, so they are not copied yet.
    """
    entry = _entry(cx, index)
    tile, tensor, buffer = entry.tile, entry.tensor, entry.buffer

    def keep(line: Operand, column: Operand, lines: Val, size: Val) -> None:
        in_vec, in_tensor = (
            Rect(rect.start + rect.step * line + column, rect.step, lines, size)
            for rect in (tile, tensor)
        )
        cx.if_(
            (lines > 0) & (size > 0),
            lambda: _entry(cx, _append(cx)).write(in_vec, in_tensor, buffer, 0),
        )

    _remove(cx, index)
    keep(0, corner.size, corner.lines.smin(tile.lines), tile.size - corner.size)
    keep(corner.lines, 0, tile.lines - corner.lines, tile.size)


@_table_function
def _new_entry(cx: FunctionContext, *parts: Val) -> Val:
    new = Rect(*parts)

    def make_way(index: Val) -> None:
        old = _entry(cx, index).tile
        can_cut = new.is_corner_of(old) & (_count(cx).load() < MAX_DEFERRED_COPIES - 1)

        def keep_rest() -> None:
            cx.if_(
                can_cut,
                lambda: _cut_corner(cx, index, new),
                lambda: _materialize_entry(cx, index, 0, 0),
            )

        cx.if_(
            old.may_overlap(new),
            lambda: cx.if_(new.holds(old), lambda: _remove(cx, index), keep_rest),
        )

    _each_entry(cx, make_way)
    is_full = _count(cx).load().eq(MAX_DEFERRED_COPIES)
    cx.if_(is_full, lambda: _materialize_entry(cx, 0, 0, 0))
    _hint(cx, new.start).store((index := _append(cx)).resize(8))
    return _entry(cx, index).ptr


@support("alwaysinline")
def _defer(cx: FunctionContext, copy: Val) -> None:
    tile = Copy(copy).tile
    is_found, entry = _guess(cx, tile.start)
    is_new = cx.unlikely(~(is_found & _has_shape(entry, tile)))
    (place,) = cx.if_(is_new, lambda: [_new_entry(cx, *tile)], lambda: [entry.ptr])
    Copy(place).set_to(Copy(copy))


def defer(cx: FunctionContext, copy: Copy) -> None:
    """Makes a tile an alias of a tensor, in place of whatever it held."""
    _defer(cx, copy.ptr)


class Alias(NamedTuple):
    """Whether a part of Vec memory is an alias, and if so of what, and by which entry."""

    exists: Val
    place: Rect
    entry: Copy


@_table_function
def _search(cx: FunctionContext, found: Val, *parts: Val) -> Val:
    """Gives the entry that holds all of a rectangle, or null, and sets `found` to its place."""
    rect = Rect(*parts)
    index = _index_of(cx, rect.start)

    def look() -> list[Val]:
        entry = _entry(cx, index)
        fits, place = entry.translate(rect)
        place.store(StoredRect(found))
        return [fits.select(address_of(entry.ptr), 0)]

    return cx.if_(index >= 0, look, lambda: [cx.constant(0)])[0]


def look_up(cx: FunctionContext, rect: Rect, overrun: Operand = 0) -> Alias:
    """Finds a part of Vec memory in a tensor whose buffer also holds `overrun` bytes after it."""
    is_found, entry = _guess(cx, rect.start)
    tile, is_run = entry.tile, rect.lines.eq(1)
    is_found &= (rect.lines <= tile.lines) & (rect.size <= tile.size)
    is_found &= is_run | rect.step.eq(tile.step)

    def guessed() -> list[Val]:
        tensor = entry.tensor
        return [is_found, tensor.start, is_run.select(rect.step, tensor.step), entry.ptr]

    def searched() -> list[Val]:
        found = StoredRect(cx.stack(StoredRect.SIZE))
        found.assign(start=0, step=0)
        holder = _search(cx, found.ptr, *rect)
        pointer = holder.ne(0).select(pointer_to(holder), entry.ptr)
        return [holder.ne(0), found.start.load(), found.step.load(), pointer]

    exists, start, step, pointer = cx.if_(is_found, guessed, searched)
    place, holder = rect._replace(start=start, step=step), Copy(pointer)
    if cx.index(overrun).known != 0:
        exists &= place.end + overrun <= holder.buffer.end
    return Alias(exists, place, holder)


@_table_function
def materialize_beside(cx: FunctionContext, start: Val, end: Val) -> None:
    """Materialises the entries in a range of Vec memory, but for one that starts with it."""

    def visit(index: Val) -> None:
        entry = _entry(cx, index)
        is_beside = entry.hull_overlaps(Rect.run(start, end - start)) & entry.tile.start.ne(start)
        cx.if_(is_beside, lambda: _materialize_entry(cx, index, 0, 0))

    _each_entry(cx, visit)


def aliased_width(cx: FunctionContext, rect: Rect) -> Val:
    """The size of the lines of the entry that starts where `rect` does, or else that of its own."""
    index = _index_of(cx, rect.start)
    tile = _entry(cx, index).tile
    matches = tile.start.eq(rect.start) & (tile.lines.eq(1) | tile.step.eq(rect.step))
    return ((index >= 0) & matches).select(tile.size, rect.size)
