"""`vf-specialize-division`: FP32 divisions that need not flush subnormals in every lane."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from pypto_mlir.dialects import hints, vf
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.walking import ops_in

_KEEP_TINY_VALUES = (DataType.FP32, DataType.BF16, DataType.FP8E8M0)


@dataclass(frozen=True)
class SpecializeDivisionPass(ModulePass):
    """Mark the FP32 `vf.div` ops that can have a fast path, where one test rules out subnormals.

    The device flushes both operands and the quotient, which costs a host more than the division.
    `hint.narrowed` says that the quotient is only cast to a type in which tiny values vanish,
    and `hint.invariant_divisor` that the divisor can be tested once for the whole loop.
    """

    name = "vf-specialize-division"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for division in ops_in(op):
            if not isinstance(division, vf.DivOp) or not _flushes(division):
                continue
            if _is_only_narrowed(division.result):
                hints.NARROWED.set(division)
            elif _has_invariant_divisor(division):
                hints.INVARIANT_DIVISOR.set(division)


def _flushes(op: vf.DivOp) -> bool:
    return op.dtype is DataType.FP32 and op.precision is None


def _has_invariant_divisor(op: vf.DivOp) -> bool:
    loops = (outer for outer in ancestors(op) if isinstance(outer, scf.ForOp | scf.WhileOp))
    loop = next(loops, None)
    return loop is not None and not loop.is_ancestor(op.rhs.owner)


def _is_only_narrowed(value: SSAValue) -> bool:
    """Whether every use is a cast that turns anything below `2**-60` into a zero of its sign."""

    def narrows(user: Operation) -> bool:
        return (
            isinstance(user, vf.AsTypeOp)
            and user.rounding in vf.NEAREST_MODES
            and user.target not in _KEEP_TINY_VALUES
        )

    if (use := value.get_unique_use()) and isinstance(use.operation, vf.SelectOp):
        value = use.operation.result  # The zeroing of inactive lanes.
    return all(narrows(use.operation) for use in value.uses)
