"""Merging narrow tiles along their rows.

Short lines far apart defeat a CPU's prefetcher and crowd into few cache sets. So a sweep that goes
from tensors to a tensor is put off, and widened for as long as the next one continues its lines.
`lowering.elision.deferred_copies` runs it before anything else can tell.
"""

import operator
from functools import reduce

from xdsl.dialects.builtin import i64

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.elision import deferred_copies
from pypto_mlir.lowering.emit.builder import Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.emit.types import lane_type
from pypto_mlir.lowering.library.elementwise_loop import Forms, Table, Word


def run_or_merge(
    cx: FunctionContext, sweep: Val, table: Table, forms: Forms, in_tensor: list[Val]
) -> None:
    """`in_tensor` says of each tile operand whether it was found in a tensor."""

    def run() -> None:
        cx.call_pointer(sweep, cx.core, table.start)

    tiles = [index for index, form in enumerate(forms) if form.is_tile]
    fits = (
        len(tiles) <= abi.elision.MAX_MERGED_TILES
        and Table.size(len(forms)) <= abi.elision.MERGED_TABLE_BYTES
    )
    if not (cx.module.borrows and fits) or not all(forms[index].has_lines for index in tiles):
        run()
        return
    waiting = Table(cx.header.elision.merged_table)
    lines, length = table.lines.load(), table.length.load()

    def area(of: Table, index: int) -> deferred_copies.Area:
        start, pitch = (of.word(index, word).load() for word in (Word.BASE, Word.PITCH))
        return deferred_copies.Area(start, pitch, lines, of.length.load() * forms[index].dtype.size)

    def continues() -> Val:
        result = cx.state.elision.merged_sweep.load(i64).eq(address_of(sweep))
        result &= waiting.lines.load().eq(lines)
        for index, form in enumerate(forms):
            if form.is_tile:
                old, new = area(waiting, index), area(table, index)
                result &= new.start.eq(old.start + old.size) & new.step.eq(old.step)
                result &= old.size + new.size <= old.step
            else:
                old_value, value = (
                    of.word(index, Word.BASE).load(lane_type(form.dtype)).bits()
                    for of in (waiting, table)
                )
                result &= value.eq(old_value)
        return result

    def start() -> None:
        deferred_copies.run_merged_sweep(cx)
        cx.copy(waiting.start, table.start, Table.size(len(forms)))
        cx.state.elision.merged_sweep.store(sweep)

    def put_off() -> None:
        cx.if_(continues(), lambda: waiting.length.store(waiting.length.load() + length), start)
        deferred_copies.note_merged_areas(cx, [area(waiting, index) for index in tiles])

    cx.if_(reduce(operator.and_, in_tensor) & ~area(table, 0).is_gapless, put_off, run)
