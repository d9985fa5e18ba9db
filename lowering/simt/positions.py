"""The place of a warp, and of its lanes."""

import operator

from xdsl.ir import Operation

from pypto_mlir.dialects import simt
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.lowering.emit.builder import IRBuilder, Val
from pypto_mlir.lowering.emit.context import needs_pass, rules
from pypto_mlir.lowering.simt.context import WarpContext
from pypto_mlir.lowering.simt.values import Ramp

_FIELDS: dict[type[Operation], str] = {
    simt.BlockDimOp: "sizes",
    simt.BlockIdxOp: "coordinates",
    simt.GridDimOp: "grid",
}


@rules.on(*_FIELDS)
def _coordinate(cx: WarpContext, op: simt.CoordinateOp) -> Val:
    return getattr(cx, _FIELDS[type(op)])[op.axis.data.value]


@rules.on(simt.WarpIdxOp)
def _warp_idx(cx: WarpContext, op: simt.WarpIdxOp) -> Val:
    return cx.warp.resize(32)


@rules.on(simt.ThreadIdxOp, simt.LinearThreadIdxOp, simt.LaneIdOp)
def _unexpanded(cx: WarpContext, op: simt.PositionOp) -> Val:
    raise needs_pass(op, "simt-expand-positions")


@rules.on(simt.RampOp)
def _ramp(cx: WarpContext, op: simt.RampOp, base: Val) -> Val:
    return Ramp(base, base.like(op.stride.data))


def lane_masks(cx: IRBuilder, relation: simt.Relation) -> Val:
    holds, lanes = getattr(operator, relation.name.lower()), range(WARP_SIZE)
    return cx.table([sum(holds(other, own) << other for other in lanes) for own in lanes], 32)


@rules.on(simt.LaneMaskOp)
def _lane_mask(cx: WarpContext, op: simt.LaneMaskOp) -> Val:
    return lane_masks(cx, op.relation.data)
