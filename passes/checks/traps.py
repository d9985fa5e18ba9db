"""`check-traps`: values that silently give wrong numbers on the device."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerType, ModuleOp, i1
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import check, pl, simt, vf
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.dtypes import integer
from pypto_mlir.dialects.instrumentation import subscribe
from pypto_mlir.dialects.rule_table import RuleTable
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.demand import after_demand
from pypto_mlir.passes.checks.hazards import whole_tile

_rules = RuleTable[Callable[[Any, Builder], None]]()


@dataclass(frozen=True)
class CheckTrapsPass(ModulePass):
    """Check histogram bins, shift counts, mask counts, assertions, and the indices of tile ops.

    A `simt.launch` whose threads shuffle or make segments gets the client `check.thread_traps`.
    Run it before `vf-legalize-histograms` and `vf-legalize-shifts`.
    """

    name = "check-traps"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.ops:
            if check.holds(function, check.TrapOp):
                continue
            for inner in ops_in(function):
                if rule := _rules.find(type(inner)):
                    rule(inner, Builder.before(inner))


@_rules.on(vf.HistogramsOp)
def _histograms(op: vf.HistogramsOp, _: Builder) -> None:
    Builder(InsertPoint.after(op), op.location).op(check.BinsOp, op.acc, op.result)


@_rules.on(vf.ShiftOp)
def _shift(op: vf.ShiftOp, builder: Builder) -> None:
    if op.modulo or constant_int(op.count) is not None:
        return
    counts, (builder, mask) = op.count, after_demand(op, op.mask_spacing, op.mask)
    if not isinstance(counts.type, vf.RegType):
        width = op.dtype.width
        lowest = builder.arith(arith.MaxSIOp, counts, builder.constant(-(1 << (width - 1))))
        negative = builder.arith(arith.MinSIOp, lowest, builder.constant(0))
        if width < 64:
            negative = builder.value(pl.ConvertOp, negative, to=IntegerType(width))
        counts = builder.value(vf.FullOp, negative, to=vf.RegType(integer(width, signed=True)))
    builder.op(check.ShiftCountsOp, counts, mask, label=op.name)


@_rules.on(vf.UpdateMaskOp)
def _update_mask(op: vf.UpdateMaskOp, builder: Builder) -> None:
    """Checks the count as it was before it became 32 bits: 0xFFFFFFFF is no mistake."""
    count = op.count
    if isinstance(conversion := count.owner, pl.ConvertOp):
        count = conversion.source
        if not isinstance(count.type, IntegerType):
            count = builder.value(pl.ConvertOp, count, to=op.count.type)
        elif conversion.unsigned or count.type == i1:
            return
    if (constant := constant_int(count)) is None or constant < 0:
        builder.op(check.MaskCountOp, count)


@_rules.on(pl.PtoAssertOp)
def _assert(op: pl.PtoAssertOp, builder: Builder) -> None:
    builder.op(check.AssertOp, op.condition)


@_rules.on(simt.PtoAssertOp)
def _thread_assert(op: simt.PtoAssertOp, builder: Builder) -> None:
    builder.op(check.ThreadAssertOp, op.condition, op.active)


@_rules.on(simt.LaunchOp)
def _launch(op: simt.LaunchOp, _: Builder) -> None:
    watched = simt.ShuffleOp | simt.GroupShuffleOp | simt.SegmentOp
    if any(isinstance(inner, watched) for inner in ops_in(op.function)):
        subscribe(op, check.ClientName.THREAD_TRAPS)


@_rules.on(pl.ShlOp, pl.ShrOp)
def _tile_shift(op: pl.ShlOp | pl.ShrOp, builder: Builder) -> None:
    constant = constant_int(op.rhs)
    if pl.tile_type_of(op.lhs).dtype.is_signed() and (constant is None or constant < 0):
        builder.op(check.TileShiftCountsOp, op.rhs, op.out, label=op.name)


@_rules.on(pl.GatherOp)
def _gather(op: pl.GatherOp, builder: Builder) -> None:
    operands = (op.idx, op.out, op.src, whole_tile(op.src), op.offset)
    builder.op(check.TileIndicesOp, *operands, label=op.name)


@_rules.on(pl.GatherBlocksOp)
def _gather_blocks(op: pl.GatherBlocksOp, builder: Builder) -> None:
    operands = (op.offsets, op.out, op.src, whole_tile(op.src), builder.constant(0))
    builder.op(check.TileIndicesOp, *operands, label=op.name, blocks=True)


@_rules.on(pl.ScatterOp)
def _scatter(op: pl.ScatterOp, builder: Builder) -> None:
    operands = (op.idx, op.idx, op.out, whole_tile(op.out), builder.constant(0))
    builder.op(check.TileIndicesOp, *operands, label=op.name)
