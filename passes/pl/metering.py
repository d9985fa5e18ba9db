"""`pl-meter-work`: safepoints that let the host interrupt any kernel."""

from dataclasses import dataclass
from functools import cache

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import pl, simt, vf
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.passes.analysis.loops import upper_bound

_WORK = (
    (pl.ElementOp, 4),
    (vf.DumpOp | simt.PrintingOp, 256),
    (vf.RegisterOp | pl.SyncOp | pl.CallOp, 16),
    (pl.MakeStructOp | pl.CopyStructOp | pl.MakeTileGroupOp | pl.ReinterpretOp | pl.FormatOp, 256),
    (pl.ProductOp, 8 * pl.TILE_OP_WORK),
    (pl.PipedOp, pl.TILE_OP_WORK),
    (arith.ConstantOp | pl.PollOp, 0),
    (Operation, 1),
)
"""The cost of each family of ops, in units of a scalar op. The first match counts.

An entry may be a hundred times off: the host is still answered within a second, and still not
looked for so often that it shows.
"""

_SHORT_LOOP = 4096
"""The most work that a loop can be known to do and still count as straight-line code."""


@dataclass(frozen=True)
class MeterWorkPass(ModulePass):
    """Safepoint insertion: start each loop's body with a `pl.poll` that counts one trip's work.

    After enough work, a poll lets the host interrupt the kernel. Long straight-line code gets polls
    too. A loop that is known to be short gets none, and counts towards the code around it. Run it
    after `pl-structure-control`.
    """

    name = "pl-meter-work"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        meter = _Meter()
        for function in sorted(op.ops, key=lambda inner: isinstance(inner, pl.KernelOp)):
            work = meter.work_of(function)
            if isinstance(function, pl.VectorFunctionOp):
                meter.calls[function.sym_name.data] = work


class _Meter:
    """Inserts polls. Its methods give the work that no poll accounts for yet."""

    def __init__(self) -> None:
        self.calls: dict[str, int] = {}

    def work_of(self, op: Operation) -> int:
        inner = sum(self._block(block) for region in op.regions for block in region.blocks)
        if isinstance(op, scf.ForOp | scf.WhileOp):
            return self._loop(op, inner)
        if isinstance(op, pl.CallOp):
            inner = self.calls.get(op.callee.string_value(), 0)
        return inner + _own_work(type(op))

    def _block(self, block: Block) -> int:
        # A `pl.fused` holds nothing but its few ops, and a kernel nothing but its sections.
        total, takes_polls = 0, not isinstance(block.parent_op(), pl.FusedOp | pl.KernelOp)
        for op in list(block.ops):
            if total > pl.WORK_PER_CHECK // 2 and takes_polls:
                _poll(Builder.before(op), total)
                total = 0
            total += self.work_of(op)
        return total

    def _loop(self, loop: scf.ForOp | scf.WhileOp, trip: int) -> int:
        trips = max_trip_count(loop) if isinstance(loop, scf.ForOp) else None
        if trips is not None and trips * trip <= _SHORT_LOOP:
            return trips * trip
        body = loop.regions[-1].block
        builder = Builder(InsertPoint.at_start(body), loop.location)
        poll = first_poll(body)
        if poll and poll.work is None:
            poll.operands = [builder.constant(trip)]
        elif poll is None or (constant_int(poll.operands[0]) or 0) < trip:
            _poll(builder, trip)
        # The test of a `while` loop runs once more than its body.
        return trip if isinstance(loop, scf.WhileOp) else 1


@cache
def _own_work(cls: type[Operation]) -> int:
    return next(work for family, work in _WORK if issubclass(cls, family))


def _poll(builder: Builder, work: int) -> None:
    builder.op(pl.PollOp, builder.constant(work))


def first_poll(block: Block) -> pl.PollOp | None:
    return next((op for op in block.ops if isinstance(op, pl.PollOp)), None)


def max_trip_count(loop: scf.ForOp) -> int | None:
    """An upper bound on the loop's trips, if one is known."""
    start, stop, step = constant_int(loop.lb), upper_bound(loop.ub), constant_int(loop.step)
    if start is None or stop is None or step is None or step <= 0:
        return None
    return max(-((start - stop) // step), 0)
