"""Copies from one tile to another."""

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import F4, F8, FLOATS, DataType, DTypes, listing
from pypto_mlir.errors import InvalidArgument, InvalidType
from pypto_mlir.frontend import portability, scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.pl.accumulator import (
    ReluPreMode,
    Scale,
    STPhase,
    check_portability,
    conversion,
)
from pypto_mlir.frontend.pl.memory import Offsets
from pypto_mlir.frontend.values import ConvTile, Number, Tile
from pypto_mlir.releases import forms

__all__ = ["insert", "move"]


_TO_MAT: DTypes = (DataType.INT8, DataType.INT32, *FLOATS, *F8, DataType.HF8, *F4, DataType.FP4)
_DOCUMENTED_DTYPES = {
    pl.MemorySpace.Vec: (DataType.UINT8, *_TO_MAT),
    pl.MemorySpace.Mat: _TO_MAT,
    pl.MemorySpace.Left: (*pl.MatmulOp.DTYPES, *F4, DataType.FP4),
    pl.MemorySpace.Right: (*pl.MatmulOp.DTYPES, *F4, DataType.FP4),
}
"""What the device is known to move along the way to a product, by the destination's space."""


def _warn_of_undocumented_dtype(op: pl.TileCopyOp) -> None:
    (source, target), dtype = op.path, op.specs[0].dtype
    if source is target and not op.packs:
        return
    if dtype not in (dtypes := _DOCUMENTED_DTYPES.get(target, (dtype,))):
        path = "ND to NZ" if op.packs else f"{source.name} to {target.name}"
        emitter().warn(
            f"{op.name} of {dtype.keyword} from {path} may not build on the device, which has it "
            f"for {listing(dtypes)}; view the bytes as one of those"
        )


def _warn_of_raw_rows(op: pl.TileCopyOp) -> None:
    dst, src = op.specs
    layout = dst.effective_layout
    if (
        (src.effective_layout, dst.target_memory) == (pl.TensorLayout.ND, pl.MemorySpace.Mat)
        and layout in (pl.TensorLayout.NZ, pl.TensorLayout.ZN)
        and dst.shape[0] > 1
    ):
        emitter().warn(
            f"the rows of an ND tile are copied to Mat as they are, not repacked as {layout.name}; "
            "first pl.move them to an NZ tile in Vec"
        )


def _check_plain_split(op: pl.MoveOp) -> None:
    """Refuses a conversion in a dual mode. The verifier does not, since stored IR has them."""
    dst, src = op.specs
    remedy = "convert on the vector cores, or use a single mode"
    if op.scale is not None or op.relu:
        keyword = "relu_pre_mode" if op.scale is None else "a scale"
        raise InvalidArgument(
            f"pl.move cannot take {keyword} in a dual mode, which only copies; {remedy}"
        )
    if dst.dtype is not src.dtype:
        raise InvalidType(
            f"pl.move cannot convert {src.dtype!r} to {dst.dtype!r} in a dual mode, which only "
            f"copies; {remedy}"
        )


def _check_from_acc(op: pl.TileCopyOp) -> None:
    dst = op.specs[0]
    if isinstance(op, pl.MoveOp):
        if op.vec_mode in pl.DUAL_MODES:
            _check_plain_split(op)
        if op.offset and dst.effective_layout is pl.TensorLayout.DN:
            portability.check(forms.EXTRACT_INTO_DN)
        if op.offset and op.scale is not None and dst.target_memory is pl.MemorySpace.Vec:
            portability.check(forms.SCALED_EXTRACT)
    if dst.target_memory is pl.MemorySpace.Mat:
        portability.check(forms.ACC_TO_MAT)
    check_portability(op, dst.dtype)


def _check(op: pl.TileCopyOp) -> None:
    if op.path[0] is pl.MemorySpace.Acc:
        _check_from_acc(op)
    else:
        _warn_of_undocumented_dtype(op)
        _warn_of_raw_rows(op)


@pl_operation(dst="dst_tile", src="src_tile")
def move(
    dst_tile: Tile,
    src_tile: Tile | ConvTile,
    offset: Offsets = (),
    *,
    acc_to_vec_mode: pl.AccToVecMode | None = None,
    relu_pre_mode: ReluPreMode | None = None,
    scale: Scale = None,
    phase: STPhase | None = None,
    pre_quant_scalar: Number | None = None,
) -> None:
    """Copies a tile's elements to the same logical places of another, whatever the layouts.

    `offset` is a `[row, column]` in the tile that is declared larger, or in the source if neither
    is. The other tile's valid shape is then the extent. Out of Mat, it fills the destination. The
    filters of a convolution go to Right as a `[K, N]` matrix.

    The keywords are for an Acc source, which is converted as in `pl.store`. `acc_to_vec_mode` says
    which vector core gets the data, or how it is split between the two. A split only copies.
    """
    corner = scalars.indices(offset, "the offsets")
    options = conversion(relu_pre_mode, scale, phase, pre_quant_scalar)
    tiles = dst_tile.ssa, src_tile.ssa
    _check(emitter().op(pl.MoveOp, *tiles, corner, mode=acc_to_vec_mode, **options))


@pl_operation(dst="dst_tile", src="src_tile")
def insert(
    dst_tile: Tile,
    src_tile: Tile,
    offset: Offsets,
    *,
    relu_pre_mode: ReluPreMode | None = None,
    scale: Scale = None,
    phase: STPhase | None = None,
) -> None:
    """Copies the source's valid shape to `[row, column]` of the destination."""
    corner, options = (
        scalars.indices(offset, "the offsets"),
        conversion(relu_pre_mode, scale, phase),
    )
    _check(emitter().op(pl.InsertOp, dst_tile.ssa, src_tile.ssa, corner, **options))
