"""`pl-bound-loops`: the range of a loop's counter, from the check before the loop."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_mlir.dialects import hints
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.loops import range_check


@dataclass(frozen=True)
class BoundLoopsPass(ModulePass):
    """Range analysis: give `hint.counter_range` to each `scf.for` that a `pl.check_range` guards.

    Such a loop needs no test for overflow, and LLVM can drop the clamps of offsets that are made
    from its counter.
    """

    name = "pl-bound-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for loop in ops_in(op):
            if isinstance(loop, scf.ForOp) and (check := range_check(loop)):
                hints.COUNTER_RANGE.set(loop, *check.counter_limits)
