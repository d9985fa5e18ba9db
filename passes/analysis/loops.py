"""What is known about the range of an `scf.for`."""

from xdsl.dialects import arith, scf
from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import constant_int


def range_check(loop: scf.ForOp) -> pl.CheckRangeOp | None:
    """The `pl.check_range` of the loop's bounds and step, if one comes before it in its block."""
    bounds = (loop.lb, loop.ub, loop.step)
    op = loop.prev_op
    while op and not op.regions:
        if isinstance(op, pl.CheckRangeOp) and tuple(op.operands) == bounds:
            return op
        op = op.prev_op
    return None


def upper_bound(value: SSAValue) -> int | None:
    """The highest value of a constant, or of a tail's length: `n % k` or `min(n, k)`."""
    op = value.owner
    if isinstance(op, pl.ModOp) and (divisor := constant_int(op.rhs) or 0) > 0:
        return divisor - 1
    if isinstance(op, arith.MinSIOp):
        return min((k for k in map(constant_int, op.operands) if k is not None), default=None)
    return constant_int(value)
