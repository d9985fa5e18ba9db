"""Shadow propagation for the ops that move one scalar to or from a tile or a tensor."""

from collections.abc import Sequence

from xdsl.dialects.builtin import i1

from pypto_mlir.dialects import pl
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks import findings, overruns
from pypto_mlir.lowering.checks.undefined import origins, problems, shadow_memory, workspaces
from pypto_mlir.lowering.checks.undefined.origins import Sink
from pypto_mlir.lowering.checks.undefined.shadow_memory import (
    BLOCK_SHIFT,
    NEVER_WRITTEN,
    shadow_of,
)
from pypto_mlir.lowering.checks.undefined.shadow_values import (
    merged_scalars,
    only_if,
    report_scalar,
    scalar_origin,
)
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.instrumentation import Access


def follow(cx: FunctionContext, access: Access, shadows: Sequence[Val]) -> list[Val]:
    """Does to the shadow what the op is about to do to memory, and gives the results' shadows."""
    op, shadow, grid = access.op, merged_scalars(cx, shadows), access.footprints[0].grid
    container = op.operands[0]
    if isinstance(container.type, pl.TileType):
        dtype, offset = container.type.dtype, grid.origin + grid.start + abi.VEC_OFFSET
        if isinstance(op, pl.SetValOp):
            _write(cx, offset, shadow, dtype.size)
            return []
        place, wholly = origins.reader(cx, op, container), cx.constant(dtype.is_int(), i1)
        return [_read(cx, place, offset, dtype.size, wholly)]
    if isinstance(op, pl.GetValOp):
        here = findings.place(cx, container, op=op)
        strayed = only_if(cx, overruns.element_strays(cx, op, grid), lambda: _strayed(cx, here))
        return [merged_scalars(cx, [strayed, workspaces.load_scalar(cx, op, access.footprints[0])])]
    if isinstance(op, pl.InitOutputOp) and not op.direct:
        _stage(cx, findings.place(cx, op=op))
    report_scalar(cx, Sink.MEMORY, origins.user(cx, op), shadow)
    if access.footprints[0].use.mode.writes:
        workspaces.store(cx, op, access.footprints[0], shadow)
    return [cx.constant(0)] * len(op.results)


@support("noinline", shared=True)
def _read(cx: FunctionContext, place: Val, offset: Val, size: Val, wholly: Val) -> Val:
    origin = shadow_memory.element_origin(cx, shadow_of(cx), offset, size, wholly)
    return only_if(
        cx, origin.ne(0), lambda: origins.uniform_ids(cx, origins.as_read(cx, origin, place))
    )


@support("noinline", shared=True)
def _write(cx: FunctionContext, offset: Val, shadow: Val, size: Val) -> None:
    shadow_memory.fill(cx, shadow_of(cx), offset, offset + size, scalar_origin(cx, shadow))


@support(*COLD)
def _strayed(cx: FunctionContext, here: Val) -> Val:
    return origins.uniform_ids(cx, origins.blame(cx, problems.STRAYED, here))


@support("noinline", "optsize", shared=True)
def _stage(cx: FunctionContext, here: Val) -> None:
    """Follows the fill of `pl.init_output`. Only bytes that held data have lost something."""
    shadow, origin = shadow_of(cx), origins.blame(cx, problems.STAGED, here)
    filler = origins.blame(cx, problems.FILLER, 0)

    def overwrite(block: Val) -> None:
        old = shadow_memory.block_at(cx, shadow, block)
        ids = (old.eq(NEVER_WRITTEN) | old.eq(filler)).select(old.like(filler), origin)
        shadow_memory.set_block(cx, shadow, block, ids)

    first, end = abi.VEC_OFFSET, abi.VEC_OFFSET + pl.InitOutputOp.STAGING_BYTES
    cx.for_(first >> BLOCK_SHIFT, end >> BLOCK_SHIFT, 1, overwrite, plain=True)
