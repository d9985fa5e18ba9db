"""A queue of small jobs on memory, which the GEMM micro-kernel does between its multiplications.

A product keeps only the multipliers busy. So it gives the queue a turn every 16 steps of K, and
the CPU hides the cache misses, conversions and stores of a few lines behind those steps.
"""

from collections.abc import Callable
from typing import NamedTuple

from xdsl.dialects import arith

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl import BLOCK_BYTES
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.elision import streaming
from pypto_mlir.lowering.emit.builder import Val, address_of, pointer_to
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.library.widening import (
    LINE_BYTES,
    LINEWISE_DTYPES,
    STRIP,
    strips_of,
    widened_line,
)

_PREFETCHED_BYTES = 2 * streaming.LINE_BYTES
"""Of each line of a job that only prefetches."""


def cube_state(core: Val) -> abi.cube.CubeState:
    return abi.cube.CubeState(core.at(abi.CUBE_STATE_OFFSET))


def add(
    cx: FunctionContext, side: int, bands: Val, pairs: Val, job: Callable[[Val, Val], list[Val]]
) -> None:
    """Queues a job for each band of 16 lines and each pair of strips, which give its two places."""
    state = cube_state(cx.core)

    def add_band(band: Val, first: Val) -> list[Val]:
        def add_one(pair: Val) -> None:
            (source, target), stream = job(band, pair), state.operands[side].stream.ptr
            state.jobs[first + pair].assign(source=source, target=target, stream=stream)

        cx.for_(0, pairs, 1, add_one, plain=True)
        return [first + pairs]

    state.job_count.store(*cx.for_(0, bands, 1, add_band, [state.job_count.load()], plain=True))


@support("noinline", shared=True)
def add_prefetches(
    cx: FunctionContext, source: Val, line_step: Val, lines: Val, size: Val, *, side: int
) -> None:
    """Asks for lines of `size` bytes, which may be anywhere, with at most half of the queue."""
    cube_state(cx.core).operands[side].stream.line_step.store(line_step)
    size += address_of(source) & (streaming.LINE_BYTES - 1)
    room = cx.constant(abi.cube.MAX_JOBS // 2)
    pairs = strips_of(size, _PREFETCHED_BYTES).clamp(1, room)

    def job(band: Val, pair: Val) -> list[Val]:
        return [source.at(band * STRIP * line_step + pair * _PREFETCHED_BYTES), cx.constant(0)]

    add(cx, side, strips_of(lines).smin(room.apply(arith.DivUIOp, pairs)), pairs, job)


def _run(cx: FunctionContext, line: Val, count: Val, dtype: DataType) -> None:
    """Does some lines of one job. Lines are numbered through the whole queue."""
    job, first = cube_state(cx.core).jobs[line >> 4], line & (STRIP - 1)
    stream, target = abi.cube.Stream(job.stream.load()), job.target.load()
    step, start = stream.line_step.load(), job.source.load()

    def each_line(body: Callable[[Val, Val], None]) -> None:
        cx.for_(first, first + count, 1, lambda i: body(i, start.at(i * step)), plain=True)

    def widen() -> None:
        second, ahead = stream.second.load(), stream.ahead.load()
        strips = [(0, 0), (stream.next_source.load(), stream.next_target.load())]
        last_ahead = ahead + strips[1][0] + (max(STRIP * dtype.size, BLOCK_BYTES) - 1)

        def widen_line(index: Val, source: Val) -> None:
            for here, there in strips:
                words = widened_line(cx, source.at(here), second, dtype)
                pointer_to(target).at(index * LINE_BYTES + there).store(words, LINE_BYTES)
            for offset in (ahead, last_ahead):
                streaming.prefetch(source.at(offset), 1)

        each_line(widen_line)

    def prefetch_line(_: Val, source: Val) -> None:
        streaming.prefetch(source, _PREFETCHED_BYTES)

    widens = (target if dtype in LINEWISE_DTYPES else cx.constant(0)).ne(0)
    cx.if_(widens, widen, lambda: each_line(prefetch_line))


class Pace(NamedTuple):
    """How the queue is spread over the turns that a product gives it."""

    lines: Val
    """The lines of all jobs."""
    per_turn: Val

    @staticmethod
    def over(cx: FunctionContext, turns: Val) -> "Pace":
        lines, per_turn = cube_state(cx.core).job_count.load() * STRIP, cx.constant(STRIP)
        for fewer in (8, 4, 2):
            per_turn = (turns * fewer >= lines).select(fewer, per_turn)
        return Pace(lines, per_turn)

    def take_turn(self, cx: FunctionContext, line: Val, dtype: DataType) -> Val:
        """Does the next lines, if any are left, and gives the line after them."""
        cx.if_(line < self.lines, lambda: _run(cx, line, self.per_turn, dtype))
        return line + self.per_turn


def run_rest(cx: FunctionContext, dtype: DataType) -> None:
    """Runs the jobs that no product has finished, and empties the queue."""
    state, whole = cube_state(cx.core), cx.constant(STRIP)
    first, count = state.next_job.load(), state.job_count.load()
    cx.for_(first, count, 1, lambda job: _run(cx, job * STRIP, whole, dtype), plain=True)
    clear(cx)


def clear(cx: FunctionContext) -> None:
    cube_state(cx.core).assign(next_job=0, job_count=0)
