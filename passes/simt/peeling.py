"""`simt-peel-loops`: the trips that all lanes of a warp make, as a loop that needs no mask."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ModuleOp, i64
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from pypto_mlir.dialects import simt, upstream
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.passes.analysis.flow import terminator
from pypto_mlir.passes.analysis.uniformity import varying_values
from pypto_mlir.passes.rewriting import erase_dead_ops
from pypto_mlir.passes.simt.common import structured_functions

_MOST_OPS = 40
"""The longest body that is copied. In a longer one, the mask's share of the time is small."""
_LONGEST_STRIDE = 1 << 32


@dataclass(frozen=True)
class PeelLoopsPass(ModulePass):
    """Put a uniform copy before each short innermost loop that runs while a ramp is below a bound.

    The copy runs while the last lane is, so the loop itself is left only the ragged end. Run it
    after `simt-find-ramps`.
    """

    name = "simt-peel-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in structured_functions(op):
            varying = varying_values(function)
            for loop in ops_of_type(function, scf.WhileOp):
                before = loop.prev_op
                is_rest = isinstance(before, scf.WhileOp) and [*before.results] == [*loop.operands]
                if _is_short(loop) and not is_rest and (test := _ramp_test(loop, varying)):
                    _peel(loop, *test)
            erase_dead_ops(function)


def _is_short(loop: scf.WhileOp) -> bool:
    ops = ops_in(loop.after_region)
    return len(ops) <= _MOST_OPS and not any(
        isinstance(op, scf.WhileOp | simt.SuspendingOp) for op in ops
    )


def _ramp_test(loop: scf.WhileOp, varying: set[SSAValue]) -> tuple[simt.RampOp, SSAValue] | None:
    """The ramp and the bound, if the loop's test does nothing but compare them."""
    test = loop.before_region.block
    match list(test.ops):
        case [simt.RampOp() as ramp, upstream.CmpIOp() as compare, scf.ConditionOp() as end]:
            is_below = compare.PREDICATES[compare.predicate.value.data] == "slt"
            if (
                is_below
                and (compare.lhs, *end.operands) == (ramp.result, compare.result, *test.args)
                and ramp.base.type == i64
                and 0 < ramp.stride.data < _LONGEST_STRIDE
                and varying.isdisjoint([ramp.base, compare.rhs])
                and compare.rhs not in test.args
            ):
                return ramp, compare.rhs
    return None


def _peel(loop: scf.WhileOp, ramp: simt.RampOp, bound: SSAValue) -> None:
    builder, span = Builder.before(loop), ramp.stride.data * (WARP_SIZE - 1)
    bound = builder.arith(arith.MaxSIOp, bound, builder.constant(span - (1 << 63)))
    bound = builder.arith(arith.SubiOp, bound, builder.constant(span))
    copies: dict[SSAValue, SSAValue] = {}
    whole = builder.insert(loop.clone(copies))
    end = terminator(whole.before_region.block)
    end.operands[0] = Builder.before(end).compare("slt", copies.get(ramp.base, ramp.base), bound)
    loop.operands = whole.results
