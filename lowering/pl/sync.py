"""Synchronisation inside a core. Program order satisfies it, so only what would hang is checked."""

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.emit.builder import Val, int_type
from pypto_mlir.lowering.emit.context import FunctionContext, rules

_PIPES = [pipe for pipe in pl.PipeType if pipe is not pl.PipeType.ALL]


def pair_number(op: pl.FlagOp) -> int:
    """The number of an op's pair of pipes. Each pair has a byte in `CoreState.pipe_flags`."""
    return _PIPES.index(op.set_pipe.data) * len(_PIPES) + _PIPES.index(op.wait_pipe.data)


@rules.on(pl.FlagOp)
def _flag(cx: FunctionContext, op: pl.FlagOp, event: Val) -> None:
    setter, waiter = op.set_pipe.data, op.wait_pipe.data
    limit = f"event_id {{0}} is out of range [0, {pl.FLAG_COUNT - 1}]"
    cx.require(event.compare("ult", pl.FLAG_COUNT), limit, event)
    pointer = cx.state.pipe_flags.at(pair_number(op))
    flags = pointer.load(int_type(pl.FLAG_COUNT))
    bit = flags.like(1) << (event & (pl.FLAG_COUNT - 1)).resize(pl.FLAG_COUNT)
    if isinstance(op, pl.SyncSrcOp):
        pointer.store(flags | bit)
    else:
        cx.require(
            (flags & bit).ne(0),
            f"sync_dst waits for event {{0}} from {setter.name} to {waiter.name}, but no sync_src "
            "has set it; the device would hang here",
            event,
        )
        pointer.store(flags & ~bit)


@rules.on(pl.MutexOp)
def _mutex(cx: FunctionContext, op: pl.MutexOp, mutex: Val) -> None:
    limit = f"mutex_id {{0}} is out of range [0, {pl.MUTEX_COUNT - 1}]"
    cx.require(mutex.compare("ult", pl.MUTEX_COUNT), limit, mutex)


@rules.on(pl.BarrierOp, pl.DcciOp)
def _already_done(cx: FunctionContext, op: pl.SyncOp, *_: object) -> None:
    """Earlier work is always finished, and memory is always coherent."""
