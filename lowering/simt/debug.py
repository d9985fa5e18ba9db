"""Printing from threads: a warp records an entry for each of its active lanes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pypto_mlir.dialects import simt
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import needs_pass, rules
from pypto_mlir.lowering.native.print_buffer import Thread
from pypto_mlir.lowering.pl import debug
from pypto_mlir.lowering.simt.context import WarpContext
from pypto_mlir.lowering.simt.observer import ThreadObserver
from pypto_mlir.lowering.simt.values import ballot, each_lane, lane_of


class Phases(ThreadObserver):
    """Numbers the stretches between a block's barriers, for `abi.printing.Speaker`.

    The number is the bytes that the core had printed at the start, so no two that print share one.
    """

    def __init__(self, cx: WarpContext) -> None:
        self.current = cx.stack(abi.WORD_BYTES)

    def begin_threads(self, cx: WarpContext) -> None:
        self.current.store(cx.state.printed_bytes.load())

    def before_release(self, cx: WarpContext) -> None:
        self.begin_threads(cx)


def _each_thread(
    cx: WarpContext, lanes: Val, values: Sequence[Val], emit: Callable[[list[Val], Thread], None]
) -> None:
    """Emits a loop over some lanes, which gives `emit` each thread's own `values`."""
    phase, block = cx.extensions[Phases].current.load(), cx.threads.index.load()

    def visit(lane: Val) -> None:
        emit([lane_of(value, lane) for value in values], Thread(phase, block, cx.thread(lane)))

    each_lane(cx, lanes, visit)


@rules.on(simt.PrintfOp)
def _printf(cx: WarpContext, op: simt.PrintfOp, arguments: list[Val], _: Any) -> None:
    emit = partial(debug.print_values, cx, debug.printf_template(op))
    _each_thread(cx, cx.active(op), arguments, emit)


@rules.on(simt.PtoAssertOp)
def _assert(
    cx: WarpContext, op: simt.PtoAssertOp, condition: Val, arguments: list[Val], _: Any
) -> None:
    emit = partial(debug.print_values, cx, debug.assertion_template(op))
    _each_thread(cx, cx.active(op) & ~ballot(condition), arguments, emit)


@rules.on(simt.DumpDataOp)
def _dump(
    cx: WarpContext, op: simt.DumpDataOp, data: Any, at: list[Val], shapes: list[Val], _: Any
) -> None:
    if op.data not in cx.buffers:
        raise needs_pass(op, "simt-resolve-containers")

    def emit(window: list[Val], thread: Thread) -> None:
        debug.dump(cx, op, data, window[: len(at)], window[len(at) :], thread)

    _each_thread(cx, cx.active(op), [*at, *shapes], emit)
