"""What comes before an elementwise loop: checking its tiles, and finding them in memory.

A module holds one such prologue per signature, so that each op is one call.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

from xdsl.dialects.builtin import i1

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.loops import LoopArguments, LoopOperand
from pypto_mlir.lowering.elision import deferred_copies, memory, streaming
from pypto_mlir.lowering.elision.copies import Copy
from pypto_mlir.lowering.elision.rects import Rect
from pypto_mlir.lowering.emit.builder import Val, address_of, pointer_to
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.library import coalescing
from pypto_mlir.lowering.library.loop_signatures import AccessPattern, OperandKind, Signature, units

_LONGEST = 16 * abi.VEC_BYTES
"""An extent that leaves Vec memory even if it counts bits, yet makes no size that can wrap."""
_SAVED_AREA = abi.SCRATCH_AREAS
"""The scratch area of the copy that `save` makes. Source `k` is copied to area `k + 1`."""


def _size(pitch: Val, step: Val, lines: Val, length: Val, width: int) -> Val:
    """The bytes from the first element to the last."""
    last = (lines.smin(_LONGEST) - 1) * pitch + (units(length.smin(_LONGEST), width) - 1) * step
    return last + max(width // 8, 1)


def _is_inside(address: Val, size: Val) -> Val:
    return (address >= 0) & (address <= abi.VEC_BYTES - size)


@support("noinline")
def save_tile(cx: FunctionContext, site: Val, address: Val, *place: Val, width: int) -> None:
    pitch, step, rows, columns = place

    def copy() -> None:
        size = _size(pitch, step, rows, columns, width)
        cx.require(_is_inside(address, size), site, rows, columns)
        source = memory.vec_in_place(cx, Rect.run(address, size))
        cx.copy(cx.vec(_SAVED_AREA * abi.AREA_BYTES), source, size)

    cx.if_((rows > 0) & (columns > 0), copy)


def _is_for(destination: Copy, rect: Rect) -> Val:
    tile = destination.tile
    return tile.start.eq(rect.start) & tile.lines.eq(rect.lines) & tile.size.eq(rect.size)


@support("noinline", shared=True)
def _takes_destination(cx: FunctionContext, destination: Val, *parts: Val) -> Val:
    """Whether `destination`, the address of a `Copy` or 0, is for exactly a part of Vec memory."""

    def consider() -> list[Val]:
        copy = Copy(pointer_to(destination))
        fits = _is_for(copy, Rect(*parts))
        cx.if_(fits, lambda: deferred_copies.unshare_destination(cx, copy))
        return [fits]

    return cx.if_(destination.ne(0), consider, lambda: [cx.constant(0, i1)])[0]


class _Tile:
    """One tile operand: where it is in Vec memory, and where the loop is to find it."""

    def __init__(
        self, cx: FunctionContext, kind: OperandKind, arguments: Iterator[Val], *shape: Val
    ) -> None:
        self.cx, self.kind = cx, kind
        self.site, self.address, self.pitch, self.step = (next(arguments) for _ in range(4))
        self.extents = self.checked = list(shape)
        if kind.clipped:
            self.extents = [next(arguments).smin(extent).smax(0) for extent in shape]
            is_empty = self.extents[0].eq(0) | self.extents[1].eq(0)
            self.address = is_empty.select(0, self.address)
            self.extents = [is_empty.select(0, extent) for extent in self.extents]
            self.checked = [extent.smax(1) for extent in self.extents]
        lines, length = self.checked
        self.size = _size(self.pitch, self.step, lines, length, kind.width)
        self.rect = Rect.run(self.address, self.size)
        if kind.has_lines:
            self.rect = Rect(self.address, self.pitch, shape[0], shape[1] * kind.dtype.size)
        self.base, self.found_pitch = cx.vec(self.address), self.pitch
        self.in_tensor, self.ahead = cx.constant(0, i1), cx.constant(0)

    def is_clear_of(self, out: "_Tile") -> Val:
        """Whether writing `out` changes none of these elements before it is read."""
        kind, is_apart = self.kind, ~self.rect.hull_overlaps(out.rect)
        if (
            kind.access is out.kind.access is AccessPattern.CONTIGUOUS
            and kind.width == out.kind.width
        ):
            fits = out.extents[1] * kind.width <= out.pitch * 8
            return is_apart | (self.address.eq(out.address) & self.pitch.eq(out.pitch) & fits)
        return is_apart

    def is_itself_or_apart(self, out: "_Tile") -> Val:
        """The test of a fused loop, where a `site` is only a number that tells tiles apart."""
        is_apart = ~self.rect.hull_overlaps(out.rect)
        return is_apart if self.kind.written else is_apart | self.site.eq(out.site)

    def take_destination(self, destination: Val) -> None:
        """Aims a result at the tensor that is about to receive exactly these elements."""
        self.in_tensor = _takes_destination(self.cx, destination, *self.rect)

        def in_tensor() -> list[Val]:
            tensor = Copy(pointer_to(destination)).tensor
            return [pointer_to(tensor.start), tensor.step]

        self.base, self.found_pitch = self.cx.if_(
            self.in_tensor, in_tensor, lambda: [self.base, self.pitch]
        )

    def locate(self, is_clear: Val, scratch_area: int, overrun: Val) -> None:
        """Finds a source: in the tensor that it aliases, in Vec memory, or else in a copy."""
        cx, kind = self.cx, self.kind
        if kind.saved:
            self.base = cx.vec(_SAVED_AREA * abi.AREA_BYTES)
            return

        def in_place() -> Sequence[Val]:
            if kind.has_lines:
                return memory.vec_source(cx, self.rect, overrun * kind.dtype.size)
            return memory.vec_in_place(cx, self.rect), self.pitch, self.in_tensor, self.ahead

        def copied() -> list[Val]:
            copy = cx.vec(scratch_area * abi.AREA_BYTES)
            cx.copy(copy, memory.vec_in_place(cx, self.rect), self.size)
            return [copy, self.pitch, self.in_tensor, self.ahead]

        self.base, self.found_pitch, self.in_tensor, self.ahead = cx.if_(is_clear, in_place, copied)

    def make_room(self) -> None:
        """Readies the Vec memory of a result that does not go to a tensor."""

        def in_vec() -> None:
            memory.vec_in_place(self.cx, self.rect, overwritten=self.kind.has_lines)

        self.cx.if_(~self.in_tensor, in_vec)

    def describe(self, operand: LoopOperand) -> None:
        operand.assign(base=self.base, pitch=self.found_pitch)
        if self.kind.access is AccessPattern.STRIDED:
            operand.step.store(self.step)
        if self.kind.has_lines:
            operand.ahead.store(self.ahead)
        if self.kind.clipped:
            operand.assign(lines=self.extents[0], length=self.extents[1])


def _operands(
    cx: FunctionContext, signature: Signature, arguments: Sequence[Val], *shape: Val
) -> list["_Tile | Val"]:
    rest = iter(arguments)
    return [_Tile(cx, kind, rest, *shape) if kind.is_tile else next(rest) for kind in signature]


@support("inlinehint")
def try_to_defer(
    cx: FunctionContext,
    loop: Val,
    destination: Val,
    lines: Val,
    length: Val,
    *arguments: Val,
    signature: Signature,
    fused: bool,
) -> Val:
    """Hands a loop to `coalescing` if all its tiles lie in tensors, and tells whether it did."""
    operands, copy = _operands(cx, signature, arguments, lines, length), Copy(destination)
    out, *sources = (operand for operand in operands if isinstance(operand, _Tile))
    is_possible = (lines > 0) & length.compare("ult", abi.VEC_BYTES) & _is_for(copy, out.rect)
    for source in sources:
        is_possible &= source.is_itself_or_apart(out) if fused else source.is_clear_of(out)

    def attempt() -> Sequence[Val]:
        deferred_copies.unshare_destination(cx, copy, is_deferred=True)
        places, are_aliases = {out: coalescing.Placed(copy.tensor, copy.buffer)}, is_possible
        for source in sources:
            overrun = signature.overrun(length) * source.kind.dtype.size
            exists, place, entry = deferred_copies.look_up(cx, source.rect, overrun)
            places[source] = coalescing.Placed(place, entry.buffer)
            are_aliases &= exists
        placed = [
            places[operand] if isinstance(operand, _Tile) else operand for operand in operands
        ]
        (is_deferred,) = cx.if_(
            are_aliases,
            lambda: [coalescing.defer(cx, loop, signature, placed, length)],
            lambda: [are_aliases],
        )
        cx.if_(is_deferred, lambda: deferred_copies.defer(cx, copy))
        return [is_deferred]

    return cx.if_(is_possible, attempt, lambda: [is_possible])[0]


@support("noinline")
def run_loop(
    cx: FunctionContext,
    loop: Val,
    destination: Val,
    lines: Val,
    length: Val,
    *arguments: Val,
    signature: Signature,
    fused: bool,
) -> Val:
    operands, true = _operands(cx, signature, arguments, lines, length), cx.constant(1, i1)
    tiles = [operand for operand in operands if isinstance(operand, _Tile)]
    outs = [tile for tile in tiles if tile.kind.written]
    sources, can_run = tiles[len(outs) :], (lines > 0) & (length > 0)
    if fused:
        for tile in tiles:
            can_run &= _is_inside(tile.address, tile.size)
        for out in outs:
            size = out.rect.size if out.kind.has_lines else out.kind.dtype.size
            can_run &= lines.eq(1) | (out.pitch >= size)
        for out, other in combinations(tiles, 2):
            if out.kind.written:
                can_run &= other.is_itself_or_apart(out)

    def streams() -> list[Val]:
        copy = Copy(pointer_to(destination))
        result = streaming.is_worth_streaming(copy.tensor, copy.buffer.size)
        for source in sources:  # The lines that it has read are in the cache anyway.
            result &= address_of(source.base).ne(copy.tensor.start)
        return [result]

    def run() -> None:
        for tile in () if fused else tiles:
            cx.require(_is_inside(tile.address, tile.size), tile.site, *tile.checked)
        if memory.is_enabled(cx) and outs[0].kind.has_lines:
            outs[0].take_destination(destination)
        for area, source in enumerate(sources, 1):
            is_clear = true if fused else source.is_clear_of(outs[0])
            source.locate(is_clear, area, signature.overrun(length))
        for out in outs:
            out.make_room()
        passed = LoopArguments(cx.stack(LoopArguments.operands.end(len(signature))))
        passed.assign(lines=lines, length=length, in_tensor=outs[0].in_tensor.resize(64))
        passed.streams.store(cx.if_(outs[0].in_tensor, streams, lambda: [~true])[0].resize(64))
        for index, operand in enumerate(operands):
            if isinstance(operand, _Tile):
                operand.describe(passed.operands[index])
            else:
                passed.operands[index].base.store(operand)
        cx.call_pointer(loop, cx.core, passed.ptr)
        cx.if_(
            outs[0].in_tensor,
            lambda: deferred_copies.defer(cx, Copy(pointer_to(destination))),
        )

    cx.if_(can_run, run)
    return can_run
