"""A warp's frame."""

from xdsl.dialects.builtin import i1, i32

from pypto_mlir.dialects import simt
from pypto_mlir.dialects.warps import element_of, is_warp
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import rules
from pypto_mlir.lowering.emit.types import part_types
from pypto_mlir.lowering.simt.context import WarpContext
from pypto_mlir.lowering.simt.scheduler import Turns
from pypto_mlir.lowering.simt.values import ballot, in_mask


@rules.on(simt.ResumePointOp)
def _resume_point(cx: WarpContext, op: simt.ResumePointOp) -> Val:
    return cx.extensions[Turns].frame.resume_point.load().resize(32)


@rules.on(simt.SpillOp)
def _spill(cx: WarpContext, op: simt.SpillOp, value: Val) -> None:
    cx.extensions[Turns].slot(op).store(ballot(value) if value.element == i1 else value)


@rules.on(simt.ReloadOp)
def _reload(cx: WarpContext, op: simt.ReloadOp) -> Val:
    slot, type_ = cx.extensions[Turns].slot(op), op.result.type
    if element_of(type_) != i1:
        return slot.load(*part_types(type_))
    return in_mask(slot.load(i32)) if is_warp(type_) else slot.load(i32).ne(0)
