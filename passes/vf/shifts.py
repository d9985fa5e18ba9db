"""`vf-legalize-shifts`: no shift count reaches the lane width."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerType, ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.dtypes import integer
from pypto_mlir.passes.rewriting import Replacement, Rewrites, rebuild

_rules = Rewrites()


@dataclass(frozen=True)
class LegalizeShiftsPass(ModulePass):
    """Guard each shift against a count of the lane width or more, leaving only `modulo` shifts.

    The device gives 0, or the sign for a signed right shift, where LLVM gives poison. A negative
    count is oversized when read as unsigned. A constant count is settled here and needs no guard.
    """

    name = "vf-legalize-shifts"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _rules.apply(op)


@_rules.on(vf.ShiftOp)
def _legalize(op: vf.ShiftOp, builder: Builder) -> Replacement:
    if op.modulo:
        return None
    width, result_type = op.dtype.width, op.result.type
    # Shifting by width - 1 already leaves nothing but copies of the sign.
    keeps_sign = isinstance(op, vf.ShiftRightOp) and op.dtype.is_signed()

    def shift(count: SSAValue) -> SSAValue:
        return rebuild(op, builder, count=count, modulo=True)[0]

    if (count := constant_int(op.count)) is not None:
        if 0 <= count < width:
            return shift(op.count)
        return shift(builder.constant(width - 1)) if keeps_sign else builder.zero(result_type)

    if not isinstance(op.count.type, vf.RegType):
        if keeps_sign:
            return shift(builder.arith(arith.MinUIOp, op.count, builder.constant(width - 1)))
        in_range = builder.compare("ult", op.count, builder.constant(width))
        return builder.select(in_range, shift(op.count), builder.zero(result_type))

    largest = builder.constant(width - 1, IntegerType(width))
    unsigned = builder.value(vf.BitCastOp, op.count, to=vf.RegType(integer(width, signed=False)))
    in_range = builder.value(vf.LeOp, unsigned, largest, to=vf.mask_type(op.mask_spacing))
    if keeps_sign:
        limit = builder.value(vf.FullOp, largest, to=op.count.type)
        return shift(builder.value(vf.SelectOp, op.count, limit, in_range, to=op.count.type))
    shifted = shift(op.count)
    return builder.value(vf.SelectOp, shifted, builder.zero(result_type), in_range, to=result_type)
