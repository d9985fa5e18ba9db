"""`check-quirks`: code that the device builds and runs, but not as it reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from pypto_mlir.dialects import check, pl, vf
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.check import Quirk
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.instrumentation import subscribe
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.passes.analysis.demand import is_all_true
from pypto_mlir.passes.analysis.flow import ValueFlow
from pypto_mlir.passes.checks.accumulators import ReducedValues, track_accumulators

_ACC_TO_VEC = (pl.MemorySpace.Acc, pl.MemorySpace.Vec)


@dataclass(frozen=True)
class CheckQuirksPass(ModulePass):
    """Check the ops that the device runs in another way than they read.

    The client `check.quirks` observes moves from Acc to Vec, moves from ND into an NZ tile with
    `compact = 0`, and MX products. In a vector function, a `check.quirk` marks each step of a chain
    of squeezes, and the ops whose mask has the wrong width. If a mask may zero lanes of a
    loop-carried accumulator, `check.track_lanes` follows them to each reduction. Run it after
    `pl-promote-cells`.
    """

    name = "check-quirks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        has_squeeze_store = bool(ops_of_type(op, vf.SqueezeStoreOp))
        reduced = ReducedValues(op)
        for function in op.ops:
            ops = ops_in(function)
            if isinstance(function, pl.KernelOp):
                for inner in filter(_is_observed, ops):
                    subscribe(inner, check.ClientName.QUIRKS)
            elif not check.holds(function, check.QuirkCheckOp):
                for inner, kind in _register_quirks(ops):
                    if kind is not Quirk.CLEAR_SPR or has_squeeze_store:
                        _mark(inner, kind)
                track_accumulators(ops, reduced)


def _mark(op: Any, kind: Quirk) -> None:
    builder = Builder.before(op)
    if kind is Quirk.SHORT_PACK and isinstance(maker := op.mask.owner.src.owner, vf.UpdateMaskOp):
        # A count of no lanes or of all of them means the same at any width.
        count, most = maker.count, vf.REGISTER_BYTES // maker.mask_spacing - 1
        fewer = builder.arith(arith.SubiOp, count, builder.constant(1, count.type))
        is_partial = builder.compare("ult", fewer, builder.constant(most, count.type))
        builder = Builder(builder.branch(is_partial)[0], op.location)
    builder.op(check.QuirkOp, kind=kind)


def counts_narrower_lanes(mask: SSAValue, spacing: int) -> bool:
    """Whether a mask is made to be short, by a count of lanes of less than `spacing` bytes.

    An author who multiplies the count has allowed for that.
    """
    maker = mask.owner
    if not isinstance(maker, vf.UpdateMaskOp | vf.CreateMaskOp) or maker.mask_spacing >= spacing:
        return False
    if isinstance(maker, vf.CreateMaskOp):
        is_counted = maker.pattern.data.name.startswith("VL")
        return is_counted and not is_all_true(mask, maker.mask_spacing)
    count = maker.count.owner
    count = count.operands[0].owner if isinstance(count, pl.ConvertOp) else count
    factors = map(constant_int, count.operands) if isinstance(count, arith.MuliOp) else ()
    return spacing // maker.mask_spacing not in factors


def packs(op: Operation) -> bool:
    return isinstance(op, vf.StoreAlignOp) and op.dist.data.family in ("PACK", "PACK4")


def _is_observed(op: Operation) -> bool:
    if isinstance(op, pl.TileCopyOp):
        return op.path == _ACC_TO_VEC or (op.packs and op.specs[0].compact == 0)
    return isinstance(op, pl.ScaledProductOp)


def loses_scale(op: pl.TileCopyOp) -> bool:
    """Whether the device drops the scale of a move because of its dtypes, and that matters."""
    if not isinstance(op, pl.MoveOp) or op.scale is None or op.path != _ACC_TO_VEC:
        return False
    constant = op.scale.owner.value if isinstance(op.scale.owner, arith.ConstantOp) else None
    is_one = isinstance(constant, FloatAttr) and constant.value.data == 1
    return not is_one and all(spec.dtype is DataType.FP32 for spec in op.specs)


def _register_quirks(ops: list[Operation]) -> Iterator[tuple[Operation, Quirk]]:
    @cache
    def flow() -> ValueFlow:
        found = ValueFlow(ops)
        for op in ops:
            if isinstance(op, vf.MaskCastOp):
                found.connect(op.operands, op.results)
        return found

    def makers(mask: SSAValue) -> list[object]:
        """The ops that a mask may come from. A zero stands for a name that has no value yet."""
        owners = (origin.owner for origin in flow().origins(mask))
        return [owner for owner in owners if not isinstance(owner, pl.ZeroOp)] or [None]

    def has_only_even_lanes(mask: SSAValue, depth: int = 8) -> bool:
        """Whether a mask is made for 32-bit lanes or wider ones, with no bit set between them."""

        def holds(maker: object) -> bool:
            if isinstance(maker, vf.MaskLogicOp):
                coarse = [has_only_even_lanes(value, depth - 1) for value in maker.operands]
                if isinstance(maker, vf.MaskAndOp | vf.MaskNotOp):
                    return coarse[-1] or (isinstance(maker, vf.MaskAndOp) and any(coarse))
                return all(coarse[:2])
            if isinstance(maker, vf.MaskShuffleOp):
                coarse = [has_only_even_lanes(value, depth - 1) for value in maker.operands]
                return maker.spacing_from(*(4 if known else 1 for known in coarse)) >= 4
            return isinstance(maker, vf.RegisterOp) and maker.result_spacing >= 4

        return depth > 0 and all(map(holds, makers(mask)))

    for op in ops:
        if isinstance(op, vf.ClearSprOp):
            yield op, Quirk.CLEAR_SPR
        elif isinstance(op, vf.SqueezeStoreOp):
            yield op, Quirk.SQUEEZE_STORE
        elif isinstance(op, vf.SqueezeOp) and op.mode.data is vf.SqueezeMode.STORE_REG:
            yield op, Quirk.SQUEEZE
        elif isinstance(op, vf.SelectOp) and op.dtype.width == 32:
            compares = makers(op.condition)
            if all(isinstance(c, vf.CompareOp) and c.dtype.width == 16 for c in compares):
                yield op, Quirk.COARSE_SELECT
        elif isinstance(op, vf.AsTypeOp) and op.mask is not None:
            widens_odd = op.dtype.width == 16 < op.target.width and op.position == 1
            if widens_odd and has_only_even_lanes(op.mask):
                yield op, Quirk.IDLE_CAST
        elif isinstance(op, vf.StoreAlignOp) and op.mask is not None and packs(op):
            source = op.mask.owner.src if isinstance(op.mask.owner, vf.MaskCastOp) else op.mask
            if op.mask_spacing == 2 and has_only_even_lanes(op.mask):
                yield op, Quirk.SPARSE_PACK
            elif counts_narrower_lanes(source, op.mask_spacing):
                yield op, Quirk.SHORT_PACK
