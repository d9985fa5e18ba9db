"""`pl-hoist-polls`: inner loops that do not pay for being interruptible."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ModuleOp, i64
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.passes.analysis.flow import terminator
from pypto_mlir.passes.analysis.loops import range_check
from pypto_mlir.passes.pl.metering import first_poll, max_trip_count
from pypto_mlir.passes.rewriting import erase, replace

_LIGHT_TRIP = 1024
"""The most work in a trip of a light loop. Beside more, a poll costs nothing measurable."""
_STRIP = 1 << 16
"""The most trips of a light loop from one poll to the next."""
_LARGEST_STRIDE = 1 << 46
"""The largest step whose product with `_STRIP` cannot overflow."""


@dataclass(frozen=True)
class HoistPollsPass(ModulePass):
    """Hoist the safepoint out of a light innermost loop, to count all its trips' work at once.

    A loop that may have more than 65,536 trips is strip-mined first, so that it runs that many
    from one `pl.poll` to the next. An `scf.while` counts that many down in a register. Run it after
    `pl-meter-work`.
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
            for inner in ops_in(op)
            if isinstance(inner, scf.ForOp | scf.WhileOp) and (poll := _light_poll(inner, polling))
        ]:
            if isinstance(loop, scf.WhileOp):
                _count_down(loop, poll)
            elif _has_valid_range(loop):
                _hoist(loop, poll)


def _polls_in(op: Operation) -> list[pl.PollOp]:
    return ops_of_type(op, pl.PollOp)


def _fixed_work(poll: pl.PollOp | None) -> int | None:
    return None if poll is None or poll.yields or not poll.work else constant_int(poll.work)


def _light_poll(loop: scf.ForOp | scf.WhileOp, polling: set[str]) -> pl.PollOp | None:
    """The only poll of a loop that does little on each trip."""
    poll = first_poll(loop.regions[-1].block)
    work = _fixed_work(poll)
    if work is None or not 0 <= work <= _LIGHT_TRIP:
        return None
    callees = {op.callee.string_value() for op in ops_in(loop) if isinstance(op, pl.CallOp)}
    return poll if _polls_in(loop) == [poll] and not callees & polling else None


def _has_valid_range(loop: scf.ForOp) -> bool:
    """Whether the step is positive and the counter cannot overflow. Strips would delay a fault."""
    if range_check(loop):
        return True
    stop, step = constant_int(loop.ub), constant_int(loop.step)
    if loop.lb.type != i64 or step is None or step <= 0:
        return False
    return step == 1 or (stop is not None and stop + step < 2**63)


def _hoist(loop: scf.ForOp, poll: pl.PollOp) -> None:
    work, check, trips = _fixed_work(poll) or 0, range_check(loop), max_trip_count(loop)
    _erase_poll(poll)
    if trips is None and check:
        trips = check.counter_limits[1]
    is_short = trips is not None and trips <= _STRIP
    if not is_short:
        _strip_mine(loop)
    builder = Builder.before(check if check and is_short else loop)
    span = builder.arith(arith.SubiOp, builder.arith(arith.MaxSIOp, loop.ub, loop.lb), loop.lb)
    work_per_count = -(-work // max(constant_int(loop.step) or 1, 1))
    total = builder.arith(arith.MuliOp, span, builder.constant(work_per_count))

    # One poll is enough for a trip of the loop around this one.
    assert loop.parent is not None
    outer = first_poll(loop.parent)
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


def _count_down(loop: scf.WhileOp, poll: pl.PollOp) -> None:
    """Carries the trips that are left until the next poll, and accounts for the rest at the end."""
    work, builder = _fixed_work(poll) or 0, Builder.before(loop)
    strip, zero, one = map(builder.constant, (_STRIP, 0, 1))
    test, body = (region.block for region in loop.regions)
    tested, left = (block.insert_arg(i64, len(block.args)) for block in (test, body))
    with builder.at(InsertPoint.before(poll)):
        left = builder.arith(arith.SubiOp, left, one)
        is_due = builder.compare("eq", left, zero)
        due, not_yet = Block(), Block([scf.YieldOp(left)])
        with builder.at(due):
            builder.op(pl.PollOp, builder.constant(_STRIP * work))
            builder.insert(scf.YieldOp(strip))
        (left,) = builder.insert(scf.IfOp(is_due, [i64], Region(due), Region(not_yet))).results
    _erase_poll(poll)
    for block, value in ((test, tested), (body, left)):
        terminator(block).operands = [*terminator(block).operands, value]

    regions = [loop.detach_region(0), loop.detach_region(0)]
    counting = builder.insert(scf.WhileOp([*loop.arguments, strip], body.arg_types, *regions))
    trips = builder.arith(arith.SubiOp, strip, counting.results[-1])
    builder.op(pl.PollOp, builder.arith(arith.MuliOp, trips, builder.constant(work)))
    replace(loop, counting.results[:-1])
