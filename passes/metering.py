"""`pl-meter-work` and `pl-hoist-polls`: polls that let the host interrupt any kernel."""

from dataclasses import dataclass
from functools import cache

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ModuleOp, i64
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.passes.rewriting import erase

_WORK = (
    (pl.ElementOp, 4),
    (vf.RegisterOp | pl.SyncOp | pl.CallOp, 16),
    (pl.MakeStructOp | pl.CopyStructOp | pl.MakeTileGroupOp | pl.ReinterpretOp | pl.FormatOp, 256),
    (pl.ProductOp, 8 * pl.TILE_OP_WORK),
    (pl.PipedOp, pl.TILE_OP_WORK),
    (arith.ConstantOp | pl.PollOp, 0),
    (Operation, 1),
)
"""In units of a scalar op; the first match counts. An entry may be a hundred times off, and the
host is still answered within a second, and still not looked for so often that it shows."""

_SHORT_LOOP = 4096
"""A loop that is known to do no more work than this counts as straight-line code."""
_LIGHT_TRIP = 1024
"""Beside more work than this, a poll on every trip costs nothing that can be measured."""
_STRIP = 1 << 16
"""The most trips of a light loop from one poll to the next."""
_LARGEST_STRIDE = 1 << 46
"""Times `_STRIP`, it still cannot overflow."""


@dataclass(frozen=True)
class MeterWorkPass(ModulePass):
    """Start each loop's body with a `pl.poll` that accounts for the work of one trip.

    Long straight-line code gets polls too. A short loop with constant bounds gets none, and counts
    towards the code around it. Run it after `pl-structure-control`.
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
        trips = _constant_trips(loop) if isinstance(loop, scf.ForOp) else None
        if trips is not None and trips * trip <= _SHORT_LOOP:
            return trips * trip
        body = loop.regions[-1].block
        builder = Builder(InsertPoint.at_start(body), loop.location)
        poll = _first_poll(body)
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


def _first_poll(block: Block) -> pl.PollOp | None:
    return next((op for op in block.ops if isinstance(op, pl.PollOp)), None)


def _constant_trips(loop: scf.ForOp) -> int | None:
    start, stop, step = map(constant_int, (loop.lb, loop.ub, loop.step))
    if start is None or stop is None or step is None or step <= 0:
        return None
    return max(-((start - stop) // step), 0)


@dataclass(frozen=True)
class HoistPollsPass(ModulePass):
    """Move the poll of a light innermost loop in front of it, to account for all its trips at once.

    A loop that may have more than 65,536 trips is strip-mined first, so that it runs that many
    from one poll to the next. Run it after `pl-meter-work`.
    """

    name = "pl-hoist-polls"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        polling = {
            function.sym_name.data
            for function in op.ops
            if isinstance(function, pl.VectorFunctionOp) and _polls_in(function)
        }
        for loop, poll in [
            (inner, poll)
            for inner in op.walk()
            if isinstance(inner, scf.ForOp) and (poll := _hoistable_poll(inner, polling))
        ]:
            _hoist(loop, poll)


def _polls_in(op: Operation) -> list[pl.PollOp]:
    return [inner for inner in op.walk() if isinstance(inner, pl.PollOp)]


def _fixed_work(poll: pl.PollOp | None) -> int | None:
    return None if poll is None or poll.yields or not poll.work else constant_int(poll.work)


def _range_check(loop: scf.ForOp) -> pl.CheckRangeOp | None:
    check = loop.prev_op
    if isinstance(check, pl.CheckRangeOp) and tuple(check.operands) == tuple(loop.operands[:3]):
        return check
    return None


def _hoistable_poll(loop: scf.ForOp, polling: set[str]) -> pl.PollOp | None:
    poll = _first_poll(loop.body.block)
    work = _fixed_work(poll)
    if work is None or not 0 <= work <= _LIGHT_TRIP or loop.lb.type != i64:
        return None
    callees = {op.callee.string_value() for op in loop.walk() if isinstance(op, pl.CallOp)}
    if _polls_in(loop) != [poll] or callees & polling:
        return None
    if _range_check(loop):
        return poll
    # The strips must not put off the fault of a bad step, or of a counter that overflows.
    stop, step = constant_int(loop.ub), constant_int(loop.step)
    if step is None or step <= 0:
        return None
    return poll if step == 1 or (stop is not None and stop + step < 2**63) else None


def _hoist(loop: scf.ForOp, poll: pl.PollOp) -> None:
    work, check, trips = _fixed_work(poll) or 0, _range_check(loop), _constant_trips(loop)
    _erase_poll(poll)
    is_short = check.counter_limits[1] <= _STRIP if check else trips is not None and trips <= _STRIP
    if not is_short:
        _strip_mine(loop)
    builder = Builder.before(check if check and is_short else loop)
    span = builder.arith(arith.SubiOp, builder.arith(arith.MaxSIOp, loop.ub, loop.lb), loop.lb)
    work_per_count = -(-work // max(constant_int(loop.step) or 1, 1))
    total = builder.arith(arith.MuliOp, span, builder.constant(work_per_count))

    # One poll is enough for a trip of the loop around this one.
    assert loop.parent is not None
    outer = _first_poll(loop.parent)
    if outer and (outer_work := _fixed_work(outer)) is not None:
        _erase_poll(outer)
        total = builder.arith(arith.AddiOp, total, builder.constant(outer_work))
    builder.op(pl.PollOp, total)


def _erase_poll(poll: pl.PollOp) -> None:
    (work,) = poll.operands
    erase(poll)
    if isinstance(work.owner, arith.ConstantOp) and not work.first_use:
        erase(work.owner)


def _strip_mine(loop: scf.ForOp) -> None:
    """Puts `loop` in an `scf.while`, each trip of which runs one strip of it."""
    builder, types, stop = Builder.before(loop), loop.body.block.arg_types, loop.ub
    stride = builder.arith(arith.MinSIOp, loop.step, builder.constant(_LARGEST_STRIDE))
    is_exact = builder.compare("eq", stride, loop.step)
    length = builder.arith(arith.MuliOp, stride, builder.constant(_STRIP))
    length = builder.select(is_exact, length, builder.constant(-1))

    test, strip = Block(arg_types=types), Block(arg_types=types)
    with builder.at(test):
        builder.insert(scf.ConditionOp(builder.compare("slt", test.args[0], stop), *test.args))
    initial: list[SSAValue] = [loop.lb, *loop.iter_args]
    strips = builder.insert(scf.WhileOp(initial, types, Region(test), Region(strip)))
    for result, final in zip(loop.results, strips.results[1:], strict=True):
        result.replace_all_uses_with(final)

    start, *carried = strip.args
    with builder.at(strip):
        left = builder.arith(arith.SubiOp, stop, start)
        end = builder.arith(arith.AddiOp, start, builder.arith(arith.MinUIOp, left, length))
        loop.detach()
        loop.operands = [start, end, loop.step, *carried]
        strip.add_op(loop)
        builder.insert(scf.YieldOp(end, *loop.results))
