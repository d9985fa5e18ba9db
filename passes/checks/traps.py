"""`check-traps` and `check-constants`: values that silently give wrong numbers on the device."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerType, ModuleOp, i1
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint
from xdsl.traits import SymbolTable

from pypto_mlir.dialects import check, pl, vf
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.dtypes import integer
from pypto_mlir.dialects.instrumentation import subscribe
from pypto_mlir.dialects.rule_table import RuleTable
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.demand import after_demand, is_all_true
from pypto_mlir.passes.checks.hazards import whole_tile

_rules = RuleTable[Callable[[Any, Builder], None]]()


@dataclass(frozen=True)
class CheckTrapsPass(ModulePass):
    """Check histogram bins, shift counts, mask counts, and the indices of tile ops.

    It also subscribes `check.pitches` to the transfers of tiles with `compact = as_written`, which
    warns where 0 and 1 would differ. Run it before `vf-legalize-histograms` and
    `vf-legalize-shifts`.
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
    counts, mask = op.count, op.mask
    if is_all_true(mask, op.mask_spacing):
        builder, mask = after_demand(op, op.mask_spacing)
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


@_rules.on(pl.ShlOp, pl.ShrOp)
def _tile_shift(op: pl.ShlOp | pl.ShrOp, builder: Builder) -> None:
    if pl.tile_type_of(op.rhs).dtype.is_signed():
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


def tiles_without_compact(op: pl.CopyingOp) -> list[SSAValue]:
    """The operands whose pitch in this op depends on what an omitted `compact` means."""
    if isinstance(op, pl.TileCopyOp) and op.packs:
        return []
    tiles = (value for value in op.operands if isinstance(value.type, pl.TileType))
    return [tile for tile in tiles if _is_as_written(pl.tile_type_of(tile).data)]


def _is_as_written(spec: pl.TileSpec) -> bool:
    return spec.compact is None and spec.can_be_packed


@_rules.on(pl.CopyingOp)
def _copy(op: pl.CopyingOp, _: Builder) -> None:
    if tiles_without_compact(op):
        subscribe(op, check.ClientName.PITCHES)


@dataclass(frozen=True)
class CheckConstantsPass(ModulePass):
    """Warn of each use of a float constant that changes by more than 1% if given six decimals.

    The warnings are issued as a core starts, whether or not it reaches the use. Run it after
    `pl-split-sections`.
    """

    name = "check-constants"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in [inner for inner in op.ops if isinstance(inner, pl.KernelOp)]:
            if check.holds(kernel, check.ConstantOp):
                continue
            seen = set[object]()
            for section in [s for s in kernel.body.block.ops if isinstance(s, pl.SectionOp)]:
                start = InsertPoint.at_start(section.body.block)
                for user, value in list(_fragile_constants(section)):
                    if (key := (user.location, value)) not in seen:
                        seen.add(key)
                        builder = Builder(start, user.location)
                        builder.op(check.ConstantOp, value=value, label=user.name)


def _fragile_constants(section: pl.SectionOp) -> Iterator[tuple[Operation, FloatAttr]]:
    calls = (op for op in ops_in(section) if isinstance(op, pl.CallOp))
    callees = dict.fromkeys(SymbolTable.lookup_symbol(call, call.callee) for call in calls)
    for root in (section, *filter(None, callees)):
        for user in ops_in(root):
            for operand in user.operands:
                maker = operand.owner
                if isinstance(maker, arith.ConstantOp) and isinstance(maker.value, FloatAttr):
                    exact = maker.value.value.data
                    if math.isfinite(exact) and abs(round(exact, 6) - exact) > 0.01 * abs(exact):
                        yield user, maker.value
