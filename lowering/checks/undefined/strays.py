"""The bytes that a load fetches from past a row or past the end of its tensor."""

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.checks import findings, overruns
from pypto_mlir.lowering.checks.undefined import origins, problems, shadow_memory
from pypto_mlir.lowering.checks.undefined.shadow_memory import BUFFER_CELLS
from pypto_mlir.lowering.checks.undefined.shadow_tiles import Area, ShadowBuffer
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.instrumentation.footprints import Footprint, Grid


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

    def mark_row(row: Val) -> None:
        def mark_element(column: Val) -> None:
            offset, is_past = tensor.offset(row, column), cx.constant(0).ne(0)
            for index, (low, high) in ((row, overrun.rows), (column, overrun.columns)):
                is_past |= (index < low.load()) | (index >= high.load())
            is_past &= overrun.count.load() > 0
            is_past |= (offset < 0) | (offset + tensor.size > grid.limit)
            cells.at(row * columns + column).store(is_past.select(origin, 0))

        cx.for_(0, columns, 1, mark_element, plain=True)

    buffer, cells = ShadowBuffer(cx, rows, columns), shadow_memory.shared_shadow(cx).buffer.cells
    buffer.set_up()
    cx.for_(0, (rows * columns <= BUFFER_CELLS).select(rows, 0), 1, mark_row, plain=True)
    buffer.write(tile.cut(rows, columns), defines=False)
