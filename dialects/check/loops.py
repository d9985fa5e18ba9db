"""Counting the trips of loops, so that a finding can say in which iteration it arose."""

from abc import ABC

from xdsl.dialects.builtin import IntAttr
from xdsl.irdl import irdl_op_definition, prop_def

from pypto_mlir.dialects.check.base import CheckOp
from pypto_mlir.errors import OutOfRange

KERNEL_LEVELS, FUNCTION_LEVELS = range(6), range(6, 10)
"""A core's counters for the loops of a kernel and of a vector function, outermost first."""
LEVEL_COUNT = FUNCTION_LEVELS.stop


class LoopCounterOp(CheckOp, ABC):
    """Works on the counter for one level of nesting."""

    level = prop_def(IntAttr)

    def verify_(self) -> None:
        if not 0 <= self.level.data < LEVEL_COUNT:
            self.reject(
                f"has level {self.level.data}, but it must be in [0, {LEVEL_COUNT - 1}]", OutOfRange
            )


@irdl_op_definition
class TripOp(LoopCounterOp):
    """A loop starts its next trip.

    ```mlir
    check.trip level(0)
    ```
    """

    name = "check.trip"


@irdl_op_definition
class LeaveOp(LoopCounterOp):
    """A loop has ended."""

    name = "check.leave"
