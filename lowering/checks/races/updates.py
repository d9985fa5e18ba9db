"""Updates that a plain call makes once, and that a release which starts every core would repeat.

The host asks for this in `Launch.repetition`. What has been read is in the shadow memory.
"""

from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.abi.launch import Repetition
from pypto_mlir.lowering.checks.findings import report
from pypto_mlir.lowering.checks.races.conflicts import repetition
from pypto_mlir.lowering.checks.races.epochs import only_reads
from pypto_mlir.lowering.checks.races.shadow_memory import each_access
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.instrumentation.footprints import Grid, each_interval
from pypto_mlir.releases.meanings import PLAIN_CALL

_UPDATE = Problem.of_difference(
    PLAIN_CALL,
    "{here.op} updates {here.tile} {0:in place|atomically}, and every block would, since the "
    "kernel never calls pl.get_block_idx",
)


def _is_watched(cx: FunctionContext) -> Val:
    return repetition(cx).load().eq(Repetition.POSSIBLE)


@support("noinline", shared=True)
def watch_store(cx: FunctionContext, here: Val, is_atomic: Val, base: Val, *grid: Val) -> None:
    """Reports the launch's first atomic update, or store to bytes of a tensor that it has read."""

    def complain(*_: object) -> None:
        _report_once(cx, here, is_atomic)

    def search(start: Val, end: Val) -> None:
        each_access(cx, base + start, base + end, only_reads, complain)

    def watch() -> None:
        cx.if_(is_atomic.ne(0), complain, lambda: each_interval(cx, Grid.unflatten(grid), search))

    cx.if_(_is_watched(cx), watch)


@support(*COLD)
def _report_once(cx: FunctionContext, here: Val, is_atomic: Val) -> None:
    """One change to the call mends every update, so one warning is enough."""
    cx.if_(_is_watched(cx), lambda: report(cx, _UPDATE, here=here, values=[is_atomic]))
    repetition(cx).store(Repetition.NONE)
