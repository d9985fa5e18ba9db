"""Tile coalescing: one elementwise loop for all the tiles that adjoin in their tensors.

Short lines far apart defeat a CPU's prefetcher and crowd into few cache sets, and so do the tiles
of one block among several. So a loop from tensors to a tensor is deferred, and later tiles join it.

Its pieces run in the order of their addresses, which is sound since an element's place in the
destination decides its places in the sources, and each source is apart from the destination or is
the destination itself. Two pieces that overlap then apply the same function to the same element.
"""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1, i64

from pypto_mlir.lowering.abi.elision import MAX_PENDING_OPERANDS
from pypto_mlir.lowering.abi.loops import LoopArguments
from pypto_mlir.lowering.elision import pending_loop
from pypto_mlir.lowering.elision.rects import Rect
from pypto_mlir.lowering.emit.builder import Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.library.loop_signatures import AccessPattern, Signature


class Placed(NamedTuple):
    """A tile operand that lies in a tensor."""

    rect: Rect
    buffer: Rect


def can_defer(signature: Signature) -> bool:
    """Whether a loop has one destination, and nothing but whole tiles and scalars."""
    return (
        len(signature) <= MAX_PENDING_OPERANDS
        and sum(kind.written for kind in signature) == 1
        and all(
            (kind.has_lines and not kind.saved) or kind.access is AccessPattern.SCALAR
            for kind in signature
        )
    )


def defer(
    cx: FunctionContext,
    loop: Val,
    signature: Signature,
    operands: Sequence[Placed | Val],
    length: Val,
) -> Val:
    """Adds a call to the pending loop, or starts one with it. Tells whether it could."""
    state = pending_loop.state_of(cx)
    arguments = LoopArguments(state.arguments)
    tiles = {k: operand for k, operand in enumerate(operands) if isinstance(operand, Placed)}
    scalars = {k: v.bits().resize(64) for k, v in enumerate(operands) if isinstance(v, Val)}
    sizes, out = [kind.dtype.size for kind in signature], tiles[0].rect
    is_gapless = cx.constant(1, i1)
    for tile in tiles.values():
        is_gapless &= tile.rect.is_gapless
    lines, length = is_gapless.select(1, out.lines), is_gapless.select(out.lines * length, length)

    def locate() -> list[Val]:
        distance, pitch = out.start - state.operands[0].origin.load(), arguments.operands[0].pitch

        def find_row() -> list[Val]:
            row = (distance < 0).select(distance - pitch.load() + 1, distance)
            row = row.apply(arith.DivSIOp, pitch.load())
            return [row, distance - row * pitch.load() + length * sizes[0] <= pitch.load()]

        row, joins = cx.if_(
            cx.unlikely(state.is_skewed.load().ne(0)),
            find_row,
            lambda: [cx.constant(0), cx.constant(1, i1)],
        )
        offset = distance >> (sizes[0].bit_length() - 1)
        for k, (rect, buffer) in tiles.items():
            known = state.operands[k]
            joins &= rect.start.eq(
                known.origin.load() + offset * sizes[k] + row * known.skew.load()
            )
            joins &= is_gapless | rect.step.eq(arguments.operands[k].pitch.load())
            joins &= buffer.start.eq(known.buffer_start.load())
            joins &= buffer.end.eq(known.buffer_end.load())
        for k, bits in scalars.items():
            joins &= bits.eq(state.operands[k].origin.load())
        return [joins, offset, row]

    def start() -> list[Val]:
        pending_loop.flush(cx)
        is_sound, is_in_place, skews = cx.constant(1, i1), cx.constant(0, i1), cx.constant(0)
        pitches = {k: is_gapless.select(0, tile.rect.step) for k, tile in tiles.items()}
        for k, (rect, buffer) in tiles.items():
            skew = pitches[k] - (pitches[0] >> (sizes[0].bit_length() - 1)) * sizes[k]
            state.operands[k].assign(origin=rect.start, element_size=sizes[k], skew=skew)
            state.operands[k].assign(buffer_start=buffer.start, buffer_end=buffer.end)
            arguments.operands[k].pitch.store(pitches[k])
            skews |= skew
            if k > 0:
                is_out = rect.start.eq(out.start) & skew.eq(0) & (sizes[k] == sizes[0])
                is_sound &= is_out | ~buffer.hull_overlaps(tiles[0].buffer)
                is_in_place |= is_out
        for k, bits in scalars.items():
            state.operands[k].assign(origin=bits, element_size=0, skew=0)
            state.operands[k].assign(buffer_start=0, buffer_end=0)
        state.assign(
            operand_count=len(signature), is_skewed=skews, is_in_place=is_in_place.resize(64)
        )
        cx.if_(is_sound, lambda: pending_loop.start(cx, loop))
        return [is_sound, zero, zero]

    zero, is_same = cx.constant(0), state.function.load(i64).eq(address_of(loop))
    joined = cx.if_(is_same, locate, lambda: [is_same, zero, zero])
    is_deferred, offset, row = cx.if_(cx.unlikely(~joined[0]), start, lambda: joined)
    cx.if_(is_deferred, lambda: pending_loop.add_piece(cx, offset, row, lines, length))
    return is_deferred
