"""The bytes that a load fetches from past a row or past the end of its tensor."""

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.checks import findings, overruns
from pypto_mlir.lowering.checks.undefined import origins, problems, shadow_memory
from pypto_mlir.lowering.checks.undefined.shadow_memory import BUFFER_CELLS
from pypto_mlir.lowering.checks.undefined.shadow_tiles import Area, ShadowBuffer
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.instrumentation.footprints import Footprint, Grid
from pypto_mlir.lowering.numerics.bitmasks import lowest_lane


def mark(cx: FunctionContext, op: pl.TransferOp, tensor: Footprint, tile: Area) -> None:
    """Poisons those elements of the tile, which is otherwise defined."""
    overrun, strays = overruns.of_transfer(cx, op, tensor.grid)
    here = findings.place(cx, op.tensor, op=op)
    cx.if_(strays, lambda: _mark(cx, here, overrun, *tensor.grid.flatten(), *tile.flatten()))


@support(*COLD)
def _mark(cx: FunctionContext, here: Val, pointer: Val, *arguments: Val) -> None:
    middle = len(arguments) // 2 - 1
    grid, tile = Grid.unflatten(arguments[:middle]), Area.unflatten(arguments[middle:])
    overrun, tensor = overruns.Overrun(pointer), Area(tile.shadow, cx.constant(0), grid)
    origin, (rows, columns) = origins.blame(cx, problems.STRAYED, here), tensor.shape

    is_past = overrun.count.load() > 0
    top, bottom, left, right = (field.load() for field in (*overrun.rows, *overrun.columns))
    is_contiguous = grid.columns.inner.eq(1) & (grid.columns.block >= columns)

    def mark_row(row: Val) -> None:
        """Where a row's elements lie apart, its first one tells whether it is in the buffer."""
        start = tensor.offset(row, cx.constant(0))
        in_buffer = ((grid.limit - start) << 3) >> lowest_lane(grid.width)
        end = is_contiguous.select(in_buffer, columns).smin(is_past.select(right, columns))
        is_outside = is_past & ((row < top) | (row >= bottom)) | (start >= grid.limit)
        end = (is_outside | (start < 0) & ~is_past).select(0, end.clamp(0, columns))
        first = is_past.select(left, 0).smin(end)
        cx.clear(cells.at(row * columns + first), end - first)

    buffer, cells = ShadowBuffer(cx, rows, columns), shadow_memory.shared_shadow(cx).buffer.cells
    buffer.set_up(origin)
    cx.for_(0, (rows * columns <= BUFFER_CELLS).select(rows, 0), 1, mark_row, plain=True)
    buffer.write(tile.cut(rows, columns), defines=False)
