"""`debug-trace`: an event for each op that a result can come from."""

from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp, i64
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import debug, pl, simt, vf
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.instrumentation import is_register_access, subscribe
from pypto_mlir.dialects.placement import in_simt_function
from pypto_mlir.dialects.walking import ops_of_type
from pypto_mlir.passes.analysis.dependence import Branch, Call, Dependence, accesses_memory
from pypto_mlir.passes.analysis.flow import holds_data


@dataclass(frozen=True)
class TracePass(ModulePass):
    """Log each access, each call and each op whose result can reach memory, for `record()`.

    Such an op gets a `debug.trace` with its operands and results and the state of its loops. A
    `pl.loop` gets a counter for that. Run it first, on what the frontend gives, so that the events
    are those of the author's ops; and then `host-pipeline{optimize=false}`.
    """

    name = "debug-trace"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if ops_of_type(op, debug.TraceOp):
            return
        dependence = Dependence(op)
        subjects = dependence.relevant_ops()
        for loop in ops_of_type(op, pl.LoopOp):
            _count_trips(loop)
        for site, subject in enumerate(subjects):
            # The events inside a function or a branch come after its own.
            ahead = isinstance(subject, Call | Branch)
            place = InsertPoint.before(subject) if ahead else InsertPoint.after(subject)
            values = _logged_values(subject, dependence)
            Builder(place, subject.location).op(debug.TraceOp, values, site=site, ahead=ahead)
            is_observed = accesses_memory(subject) or isinstance(subject, simt.LaunchOp)
            if is_observed and not in_simt_function(subject):
                subscribe(subject, debug.TRACE_CLIENT)


def subject_of(trace: debug.TraceOp) -> Operation:
    """The op whose event this is."""
    subject = trace.prev_op if trace.ahead is None else trace.next_op
    assert subject is not None
    return subject


def _count_trips(loop: pl.LoopOp) -> None:
    builder = Builder.before(loop)
    cell, one = builder.cell(i64), builder.constant(1)
    with builder.at(InsertPoint.at_start(loop.body.block)):
        builder.op(pl.SetOp, cell, builder.arith(arith.AddiOp, builder.get(cell), one))


def loop_state(loop: Any) -> list[SSAValue]:
    """The counter of a loop, and for a `pl.for` its start, stop and step."""
    body = loop.body.block
    return [*body.args, *loop.operands] if isinstance(loop, pl.ForOp) else [body.first_op.result]


def loops_around(op: Operation) -> list[pl.ForOp | pl.LoopOp]:
    """The loops that an op stands in, in its own function, outermost first."""
    return [outer for outer in ancestors(op) if isinstance(outer, pl.ForOp | pl.LoopOp)][::-1]


def tile_behind(access: Operation) -> SSAValue | None:
    """The tile from which a register's load or store counts its address, if that is plain."""
    base = access.operands[0]
    while isinstance(base.owner, vf.OffsetOp):
        base = base.owner.base
    return base if isinstance(base.type, pl.TileType) else None


def _logged_values(op: Operation, dependence: Dependence) -> list[SSAValue]:
    if isinstance(op, pl.CellOp | pl.GetOp | pl.SetOp):
        return []
    # To use an atomic's result would change how the threads take turns.
    own = [] if isinstance(op, Call) else [*op.operands, *(r for r in op.results if r.first_use)]
    own += dependence.steering_operands(op)
    values = [*filter(holds_data, own), *(v for loop in loops_around(op) for v in loop_state(loop))]
    if is_register_access(op) and (tile := tile_behind(op)):
        values.append(tile)
    return [v for v in dict.fromkeys(values) if not isinstance(v.owner, arith.ConstantOp)]
