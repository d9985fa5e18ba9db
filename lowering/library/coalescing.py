"""Tile coalescing: one elementwise loop for narrow tiles that lie side by side in their tensors.

Short lines far apart defeat a CPU's prefetcher and crowd into few cache sets. So a loop that goes
from tensors to a tensor is deferred, and widened for as long as the next one continues its lines.
"""

import operator
from functools import reduce

from xdsl.dialects.builtin import i64

from pypto_mlir.lowering.abi.elision import MAX_PENDING_TILES, Tables
from pypto_mlir.lowering.elision import memory, pending_loop
from pypto_mlir.lowering.elision.rects import Rect
from pypto_mlir.lowering.emit.builder import Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.emit.types import lane_type
from pypto_mlir.lowering.library.elementwise_loop import LoopArguments, Signature


def run_or_coalesce(
    cx: FunctionContext,
    loop: Val,
    arguments: LoopArguments,
    signature: Signature,
    in_tensor: list[Val],
) -> None:
    """Runs a loop now or later. `in_tensor` says of each tile whether it was found in a tensor."""

    def run() -> None:
        cx.call_pointer(loop, cx.core, arguments.ptr)

    tiles = [index for index, kind in enumerate(signature) if kind.is_tile]
    size = LoopArguments.size(len(signature))
    fits = len(tiles) <= MAX_PENDING_TILES and size <= Tables.pending_arguments.size
    if not (memory.is_enabled(cx) and fits and all(signature[index].has_lines for index in tiles)):
        run()
        return
    pending = LoopArguments(cx.header.elision.pending_arguments)
    lines, length = arguments.lines.load(), arguments.length.load()

    def rect(of: LoopArguments, index: int) -> Rect:
        operand, size = of.operand(index), of.length.load() * signature[index].dtype.size
        return Rect(operand.base.load(i64), operand.pitch.load(), lines, size)

    def continues() -> Val:
        result = cx.state.elision.pending_loop.load(i64).eq(address_of(loop))
        result &= pending.lines.load().eq(lines)
        for index, kind in enumerate(signature):
            if kind.is_tile:
                old, new = rect(pending, index), rect(arguments, index)
                result &= new.start.eq(old.start + old.size) & new.step.eq(old.step)
                result &= old.size + new.size <= old.step
            else:
                old_value, value = (
                    of.operand(index).base.load(lane_type(kind.dtype)).bits()
                    for of in (pending, arguments)
                )
                result &= value.eq(old_value)
        return result

    def start() -> None:
        pending_loop.flush(cx)
        cx.copy(pending.ptr, arguments.ptr, size)
        cx.state.elision.pending_loop.store(loop)

    def defer() -> None:
        cx.if_(continues(), lambda: pending.length.store(pending.length.load() + length), start)
        pending_loop.set_tiles(cx, [rect(pending, index) for index in tiles])

    cx.if_(reduce(operator.and_, in_tensor) & ~rect(arguments, 0).is_gapless, defer, run)
