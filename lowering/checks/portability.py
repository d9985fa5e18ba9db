"""The warning that a value depends on the release of the vendor's toolchain."""

from dataclasses import replace

from pypto_mlir.dialects import check, pl, vf
from pypto_mlir.dialects.ambiguities import Ambiguity
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks.findings import place, report
from pypto_mlir.lowering.checks.threads.lanes import report_lanes
from pypto_mlir.lowering.checks.traps import report_first_lane
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.simt.context import WarpContext
from pypto_mlir.lowering.simt.values import ballot, unsplat
from pypto_mlir.releases import meanings

_PROBLEMS = {
    Ambiguity.INTEGER_ELEMENT: Problem.of_difference(
        meanings.INTEGER_ELEMENT, "this gives {0} in 64 bits, but {1} in 32"
    ),
    Ambiguity.INTEGER_MERGE: Problem.of_difference(
        meanings.INTEGER_MERGE, "the value {0} arrives here, and may wrap"
    ),
    Ambiguity.INTEGER_DIVISION: Problem.of_difference(
        meanings.INTEGER_DIVISION, "this gives {0} as in Python, but {1} as in C"
    ),
    Ambiguity.TRUNCATE: Problem.of_difference(
        meanings.TRUNCATE, "the rounding matters in active {span}", unit="lane"
    ),
    Ambiguity.NARROW_SUM: Problem.of_difference(
        meanings.NARROW_SUM, "the sum {0} does not fit 16 bits", unit="lane"
    ),
}
_OP_NAMES = {Ambiguity.TRUNCATE: vf.TruncateOp.name, Ambiguity.NARROW_SUM: vf.ReduceSumOp.name}


@rules.on(check.PortableOp)
def _portable(cx: FunctionContext, op: check.PortableOp, ours: Val, theirs: Val) -> None:
    problem = _PROBLEMS[op.ambiguity.data]
    here = place(cx, name=_OP_NAMES.get(op.ambiguity.data))
    if ours.lanes:
        ours, theirs = ours.bits(), theirs.bits()
        report_first_lane(cx, problem, here, ours.ne(theirs), ours)
    else:
        values = [ours, theirs]
        cx.if_(cx.unlikely(ours.ne(theirs)), lambda: report(cx, problem, here=here, values=values))


@rules.on(check.ThreadPortableOp)
def _thread_portable(cx: WarpContext, op: check.ThreadPortableOp, *operands: Val) -> None:
    problem, (ours, theirs) = _PROBLEMS[op.ambiguity.data], map(unsplat, operands[:2])
    message = problem.message.replace("{1}", "{2}").replace("{0}", "{1}")
    problem = replace(problem, message=f"in {{0:thread}} {message}")
    faulty = ballot(ours.ne(theirs)) & cx.active(op)
    report_lanes(cx, problem, place(cx, pipe=pl.PipeType.V), faulty, ours, theirs)
