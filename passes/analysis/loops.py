"""What is known about the range of an `scf.for`."""

from xdsl.dialects import scf

from pypto_mlir.dialects import pl


def range_check(loop: scf.ForOp) -> pl.CheckRangeOp | None:
    """The `pl.check_range` of the loop's bounds and step, if one comes before it in its block."""
    bounds = (loop.lb, loop.ub, loop.step)
    op = loop.prev_op
    while op and not op.regions:
        if isinstance(op, pl.CheckRangeOp) and tuple(op.operands) == bounds:
            return op
        op = op.prev_op
    return None
