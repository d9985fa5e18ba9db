"""The findings about ops that the device runs in another way than they read."""

from functools import partial

from pypto_mlir.dialects import check, pl, vf
from pypto_mlir.dialects.check import Quirk
from pypto_mlir.dialects.pl.footprints import Mode
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks.findings import place, report
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.instrumentation import Access, Client
from pypto_mlir.lowering.library.layouts import FAR
from pypto_mlir.lowering.pl import tiles
from pypto_mlir.passes.checks.quirks import loses_scale

_LOST_SCALE = Problem(
    "quirk",
    "{here.op} from Acc into {here.tile} has a scale, which the device drops when both tiles hold "
    "FP32",
    "move without the scale, and multiply on the vector core with pl.mul",
)
_SCALED_EXTRACT = Problem(
    "quirk",
    "{here.op} from Acc into {here.tile} has both an offset and a scale, and the device drops the "
    "{0:scale|offset}",
    "move without the offset, or without the scale and multiply on the vector core",
)
_LARGE_SHARE = Problem(
    "quirk",
    "{here.op} from Acc writes [{0}, {1}] elements of {here.tile} on one vector core, but that "
    "tile is declared [{2}, {3}], so the rest lands in the rows or the bytes that follow",
    "declare the Vec tile larger, give the Acc tile a smaller valid shape, or split the move with "
    "acc_to_vec_mode",
    "warning",
)
_PACKED_STRIPS = Problem(
    "quirk",
    "{here.op} from ND to NZ writes the strips of {here.tile} {0} rows apart, its valid rows "
    "rounded up to 16, but with compact=0 other ops read them at the declared {1}",
    "declare the tile with compact=1, or with {0} rows",
    "warning",
)
_MISPLACED_SCALE = Problem(
    "quirk",
    "{here.op} has the scale tile {here.tile} at address {0:#x}, but the device reads those scales "
    "at {1:#x}, a sixteenth of the address {2:#x} of its {3:Left|Right} tile",
    "put each slot of the scale tile at the address of its data tile's slot >> 4, and take the "
    "same slot of both",
)
_COARSE_SELECT = Problem(
    "quirk",
    "{here.op} chooses 32-bit lanes under a mask from a compare of 16-bit data, so lane i follows "
    "lane 2 * i of the compare",
    "compare in 32 bits, or re-space the mask with vf.unpack or vf.interleave",
    "warning",
)
_IDLE_CAST = Problem(
    "quirk",
    "{here.op} with layout ONE reads the odd 16-bit lanes, but its mask is b32 and has none of "
    "them active, so the result is all zeros",
    "make the mask with the dtype of the source, such as dtype=pl.DT_FP16",
    "warning",
)
_SPARSE_PACK = Problem(
    "quirk",
    "{here.op} with PACK keeps a byte of each 16-bit lane, but the width of its mask is b32, so it "
    "writes only every second byte",
    "to store the even 16-bit lanes, as after a narrowing vf.astype, use "
    "dist=pl.StoreDist.PACK_B32; to store bytes, make the mask with dtype=pl.DT_UINT16",
    "warning",
)
_SHORT_PACK = Problem(
    "quirk",
    "{here.op} with PACK has a mask of the wrong width: it counts narrower lanes than those that "
    "are packed, so fewer elements are stored than its count says",
    "make the mask with a dtype as wide as the lanes before packing, such as dtype=pl.DT_UINT32 "
    "for PACK_B32 and PACK4",
    "warning",
)
_STALE_AR = Problem(
    "quirk",
    "{here.op} writes at the offset in the AR register, but no vf.clear_spr has run on this core "
    "in this launch, so on the device that holds whatever an earlier kernel has left",
    "call vf.clear_spr() before the first squeeze store",
)
_TWO_SQUEEZES = Problem(
    "quirk",
    "{here.op} in mode STORE_REG, the default, follows another with no squeeze store between "
    "them, which may hang the device",
    "give gather_mode=pl.SqueezeMode.NO_STORE_REG to each squeeze that no squeeze store takes",
    "warning",
)
_SUSPECTS = {
    Quirk.COARSE_SELECT: (_COARSE_SELECT, vf.SelectOp.name),
    Quirk.IDLE_CAST: (_IDLE_CAST, vf.AsTypeOp.name),
    Quirk.SPARSE_PACK: (_SPARSE_PACK, vf.StoreAlignOp.name),
    Quirk.SHORT_PACK: (_SHORT_PACK, vf.StoreAlignOp.name),
}


class _Quirks(Client, name=check.ClientName.QUIRKS):
    def before_access(self, cx: FunctionContext, access: Access) -> None:
        op = access.op
        if isinstance(op, pl.ScaledProductOp):
            _check_scale_addresses(cx, op)
        elif isinstance(op, pl.TileCopyOp) and op.packs:
            _check_strips(cx, op, access)
        elif isinstance(op, pl.TileCopyOp) and op.path == (pl.MemorySpace.Acc, pl.MemorySpace.Vec):
            _check_move_from_acc(cx, op, access)


def _written_shapes(access: Access) -> list[tuple[Val, Val]]:
    """The rows and the columns that a move writes, for each core that it writes to."""
    grids = (part.grid for part in access.footprints if part.use.mode is Mode.WRITE)
    return [(grid.rows.length, grid.columns.length) for grid in grids]


def _check_scale_addresses(cx: FunctionContext, op: pl.ScaledProductOp) -> None:
    for number, side in enumerate(("lhs", "rhs")):
        scales = op.tiles[f"{side}_scale"]
        data, found = cx.lowered[op.tiles[side]].address, cx.lowered[scales].address
        values = [found, needed := data >> pl.SCALE_ADDRESS_SHIFT, data, number]
        here = place(cx, scales, op=op)
        cx.if_(found.ne(needed), partial(report, cx, _MISPLACED_SCALE, here=here, values=values))


def _check_strips(cx: FunctionContext, op: pl.TileCopyOp, access: Access) -> None:
    ((rows, columns),), spec = _written_shapes(access), op.specs[0]
    pitches = [tiles.packed_pitch(cx, op.dst), tiles.declared_pitch(cx, op.dst)]
    cx.if_(
        pitches[0].ne(pitches[1]) & (rows > 0) & (columns > spec.strip),
        lambda: report(cx, _PACKED_STRIPS, here=place(cx, op.dst, op=op), values=pitches),
    )


def _check_move_from_acc(cx: FunctionContext, op: pl.TileCopyOp, access: Access) -> None:
    if not (shares := _written_shapes(access)):
        return
    # Of two shares, the first is never the smaller.
    (rows, columns), (height, width) = shares[0], op.specs[0].shape
    here, is_busy = place(cx, op.dst, op=op), (rows > 0) & (columns > 0)
    if loses_scale(op):
        cx.if_(is_busy, lambda: report(cx, _LOST_SCALE, here=here))
    elif isinstance(op, pl.MoveOp) and op.offset and op.scale is not None:
        values = [int(op.scales_columns)]
        cx.if_(is_busy, lambda: report(cx, _SCALED_EXTRACT, here=here, values=values))
    if op.offset and op.inserts:
        top, left = (cx.lowered[offset].clamp(0, FAR) for offset in op.offset)
        rows, columns = top + rows, left + columns
    cx.if_(
        is_busy & ((rows > height) | (columns > width)),
        lambda: report(cx, _LARGE_SHARE, here=here, values=[rows, columns, height, width]),
    )


@rules.on(check.QuirkOp)
def _quirk(cx: FunctionContext, op: check.QuirkOp) -> None:
    state, kind = cx.state.checks, op.kind.data
    if kind is Quirk.CLEAR_SPR:
        state.has_cleared_spr.store(1)
    elif kind is Quirk.SQUEEZE_STORE:
        here = place(cx, name="vf.squeeze_store_unalign")
        is_stale = cx.unlikely(state.has_cleared_spr.load().eq(0))
        cx.if_(is_stale, lambda: report(cx, _STALE_AR, here=here))
    elif kind is Quirk.SQUEEZE:
        here = place(cx, name=vf.SqueezeOp.name, note="the earlier squeeze")
        cx.if_(
            cx.unlikely(cx.state.pending_squeeze.load().ne(0)),
            lambda: report(cx, _TWO_SQUEEZES, here=here, other=state.last_squeeze.load()),
        )
        state.last_squeeze.store(here)
    else:
        problem, name = _SUSPECTS[kind]
        report(cx, problem, here=place(cx, name=name))
