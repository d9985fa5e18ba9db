"""A cache of widened operands, for tilings that come back to a band of rows or of columns.

A *chain* is the products between two accesses to Acc, and a *panel* holds one side's operands of a
chain, as pieces in their order. A chain finds its panel by its first piece. The other pieces are
kept only once that has come back, since pieces that are never used again crowd the CPU's caches.
"""

from xdsl.dialects.builtin import i1

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.cube import MAX_PIECES, PANELS
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.library import widening
from pypto_mlir.lowering.library.cube_aliases import Lines
from pypto_mlir.lowering.library.side_jobs import cube_state

_PROVED, _FILLED, _NEW = 0, 1, 3
"""Values of `Panel.doubt`."""


def end_chain(cx: FunctionContext) -> None:
    """No product may be pending, as the next piece may take the place of its operand."""
    for operand in cube_state(cx.core).operands:
        operand.cache.assign(next=0, next_offset=0)


def place_for(
    cx: FunctionContext, side: int, is_alias: Val, lines: Lines, form: Val, size: Val, is_thin: Val
) -> tuple[Val, Val]:
    """A place for `size` bytes that no pending product reads, and whether it holds this piece.

    Unless the piece `is_thin`, its product hides its widening, so only a first one is kept.
    """
    operand, pieces = cube_state(cx.core).operands[side], cube_state(cx.core).pieces[side]
    cache = operand.cache
    index, offset = cache.next.load(), cache.next_offset.load()

    def holds(panel: Val) -> Val:
        piece, is_there = pieces[panel][index], index < cache.panels[panel].count.load()
        return is_there & piece.form.load().eq(form) & lines.equals(Lines.of(piece.lines))

    def choose_panel() -> None:
        def search(panel: Val, found: Val) -> list[Val]:
            return [holds(panel).select(panel, found)]

        (found,) = cx.for_(0, PANELS, 1, search, [cx.constant(-1)], plain=True)
        # What follows a useful panel is likely to be useful too, and takes its place.
        last = cache.current.load()
        was_useful = cache.panels[last].doubt.load().eq(_PROVED) | ~is_thin
        panel = (found >= 0).select(found, was_useful.select(last, (last + 1) & (PANELS - 1)))
        doubt = cache.panels[panel].doubt
        lessened = (doubt.load() - 1).smax(_PROVED)
        doubt.store((found >= 0).select(lessened, was_useful.select(_FILLED, _NEW)))
        cache.current.store(panel)

    def in_panel() -> list[Val]:
        panel = cache.current.load()
        is_held, count = holds(panel), cache.panels[panel].count
        count.store(is_held.select(count.load(), index + 1))  # Later pieces may be overwritten.
        lines.store(pieces[panel][index].lines)
        pieces[panel][index].form.store(form)
        cache.assign(next=index + 1, next_offset=offset + size)
        start = (panel + side * PANELS) * abi.PANEL_BYTES + abi.PANELS_OFFSET
        return [cx.core.at(start + offset), is_held]

    def in_buffer() -> list[Val]:
        operand.way.store(way := operand.way.load() ^ 1)
        return [widening.buffer(cx, side, way), cx.constant(0, i1)]

    fits = is_alias & (index < MAX_PIECES) & (offset + size <= abi.PANEL_BYTES)
    cx.if_(fits & index.eq(0), choose_panel)
    is_trusted = cache.panels[cache.current.load()].doubt.load() <= _FILLED
    is_wanted = index.eq(0) | (is_thin & is_trusted)
    place, is_held = cx.if_(fits & is_wanted, in_panel, in_buffer)
    return place, is_held


def forget_latest(cx: FunctionContext) -> None:
    """Notes that the operands of the pending product have been changed."""
    state = cube_state(cx.core)
    for operand, pieces in zip(state.operands, state.pieces, strict=True):
        index = (operand.cache.next.load() - 1).smax(0)
        pieces[operand.cache.current.load()][index].form.store(0)
