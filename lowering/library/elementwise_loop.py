"""The elementwise loop: the micro-kernel of every elementwise tile op.

A module holds one loop function per body and signature. It takes `LoopArguments`, and walks lines
(the rows of an ND destination, the columns of a DN one) a strip of lanes at a time.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

from xdsl.dialects.builtin import i1, i8

from pypto_mlir.lowering.abi.loops import LoopArguments
from pypto_mlir.lowering.elision import streaming
from pypto_mlir.lowering.emit.builder import POINTER, Val, int_type, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.emit.nans import with_any_nan
from pypto_mlir.lowering.emit.types import lane_type
from pypto_mlir.lowering.library.loop_signatures import AccessPattern, OperandKind, Signature, units
from pypto_mlir.lowering.numerics.bitmasks import first_lanes
from pypto_mlir.lowering.numerics.float_formats import pack_nibbles, unpack_nibbles
from pypto_mlir.lowering.numerics.lanes import Lanes
from pypto_mlir.lowering.numerics.nan_screening import screen_nans


class RowFold(NamedTuple):
    """A reduction of each line, a strip at a time."""

    initial: Callable[[FunctionContext], Val]
    step: Callable[[FunctionContext, Val, Val], Val]
    """Takes the state and the bits of a strip, and gives the next state."""
    finish: Callable[[FunctionContext, Val], Val]
    neutral: int
    """The bits that stand in for the lanes after a line's end."""


class LoopBody(NamedTuple):
    """A lane function, and the name that tells its loop from others with the same signature.

    With several destinations, the function returns a list.
    """

    name: str
    function: Callable[..., Any]
    strip: int | None = None
    """The lanes that the function needs at once, if it cannot take any number."""
    fold: RowFold | None = None
    """What reduces the function's last result, to one element for each line."""


@support("noinline")
def _copy_strided(
    cx: FunctionContext, to: Val, to_step: Val, source: Val, step: Val, count: Val, *, size: int
) -> None:
    unit = int_type(8 * size)
    cx.for_(0, count, 1, lambda k: to.at(k * to_step).store(source.at(k * step).load(unit)))


class _Stream:
    """One tile as its loop reads or writes it."""

    def __init__(
        self, cx: FunctionContext, signature: Signature, arguments: LoopArguments, index: int
    ) -> None:
        self.cx, self.kind, self.strip = cx, signature[index], signature.strip
        operand = arguments.operands[index]
        self.base, self.pitch = operand.base.load(), operand.pitch.load()
        is_contiguous = self.kind.access is AccessPattern.CONTIGUOUS
        self.step = self.kind.dtype.size if is_contiguous else operand.step.load()
        extents = operand if self.kind.clipped else arguments
        self.lines, self.length = extents.lines.load(), extents.length.load()
        # Any element will do for an empty source, since no lane of it is chosen.
        self.read_shape = [extent.smax(1) for extent in (self.lines, self.length)]
        self.strip_bytes = self.strip * self.kind.dtype.size
        self.buffer = cx.stack(self.strip_bytes)
        may_be_tensor = index == 0 and signature.in_tensors and self.kind.has_lines
        self.in_tensor = arguments.in_tensor.load().ne(0) if may_be_tensor else None

    def pointer(self, line: Val, start: Val) -> Val:
        return self.base.at(line * self.pitch + units(start, self.kind.width) * self.step)

    def _count(self, start: Val) -> Val:
        return units((self.read_shape[1] - start).smin(self.strip), self.kind.width)

    def _load(self, line: Val, start: Val) -> Val:
        kind, pointer, size = self.kind, self.pointer(line, start), self.kind.dtype.size
        if kind.access is AccessPattern.ONE_PER_LINE:
            return self.base.at(line * self.pitch).load(lane_type(kind.dtype)).splat(self.strip)
        if kind.access is AccessPattern.STRIDED:
            count = self._count(start)
            _copy_strided(self.cx, self.buffer, size, pointer, self.step, count, size=size)
            pointer = self.buffer
        if kind.width == 1:
            return pointer.load(int_type(self.strip)).bitcast(shaped(i1, self.strip))
        if kind.width == 4:
            return unpack_nibbles(pointer.load(shaped(i8, self.strip // 2)))
        return pointer.load(shaped(lane_type(kind.dtype), self.strip))

    def read(self, line: Val, start: Val) -> Val | tuple[Val, Val]:
        if not self.kind.clipped:
            return self._load(line, start)
        lines, length = self.read_shape
        count = (line < self.lines).select(self.length - start, 0)
        inside = first_lanes(count, self.strip, max(self.kind.width, 8))
        return self._load(line.smin(lines - 1), start.smin(length - 1)), inside

    def write(self, line: Val, start: Val, lanes: Val) -> None:
        kind, size, pointer = self.kind, self.kind.dtype.size, self.pointer(line, start)
        if kind.width < 8:
            lanes = lanes.bitcast(int_type(self.strip)) if kind.width == 1 else pack_nibbles(lanes)
        if kind.access is AccessPattern.STRIDED:
            self.buffer.store(lanes)
            count = self._count(start)
            _copy_strided(self.cx, pointer, self.step, self.buffer, size, count, size=size)
        else:
            pointer.store(lanes)

    def write_rest(self, line: Val, start: Val, lanes: Val, done: Val) -> None:
        """Writes a strip that has stepped back. In place, the lanes that are `done` are wrong."""
        is_done = first_lanes(done, self.strip, self.kind.width)
        self.write(line, start, is_done.select(self._load(line, start), lanes))

    def write_first(self, line: Val, start: Val, lanes: Val, count: Val) -> None:
        cx, kind = self.cx, self.kind
        active = first_lanes(count, self.strip, max(kind.width, 8))

        def blend() -> None:
            self.write(line, start, active.select(lanes, self._load(line, start)))

        def copy() -> None:  # In a tensor, the bytes after them may be another thread's.
            self.buffer.store(lanes)
            cx.copy(self.pointer(line, start), self.buffer, count * kind.dtype.size)

        if self.in_tensor is None:
            blend()
        elif cx.target.has_wide_vectors:
            self.pointer(line, start).masked_store(lanes, active)
        else:
            cx.if_(self.in_tensor, copy, blend)


def loop_function(
    outer: FunctionContext, body: LoopBody, signature: Signature, *, shared: bool
) -> Val:
    """A pointer to the function of a loop, which takes the core and `LoopArguments`."""

    def emit(cx: FunctionContext, arguments: Val) -> None:
        _emit_loop(cx, LoopArguments(arguments), body, signature)

    name = f"pypto.loop.{body.name}.{signature}"
    outer.module.instantiate(name, [POINTER], emit, ["noinline"], shared=shared)
    return outer.function_pointer(name)


def _emit_loop(
    cx: FunctionContext, arguments: LoopArguments, body: LoopBody, signature: Signature
) -> None:
    strip, lines, length = signature.strip, arguments.lines.load(), arguments.length.load()
    operands: list[Any] = [
        _Stream(cx, signature, arguments, index)
        if kind.is_tile
        else arguments.operands[index].base.load(lane_type(kind.dtype))
        for index, kind in enumerate(signature)
    ]
    written, fold = sum(kind.written for kind in signature), body.fold
    outs = operands[: written - (fold is not None)]

    # Lines with no gaps between them are one long line.
    can_join = all(
        f.access in (AccessPattern.CONTIGUOUS, AccessPattern.SCALAR) and not f.clipped
        for f in signature
    )
    gapless = cx.constant(can_join, i1)
    for stream in operands if can_join else ():
        if isinstance(stream, _Stream):
            gapless &= (stream.pitch * 8).eq(length * stream.kind.width)
    count, end = gapless.select(1, lines), gapless.select(lines * length, length)

    def read(operand: _Stream | Val, kind: OperandKind, line: Val, start: Val) -> Any:
        if isinstance(operand, _Stream):
            return operand.read(line, start)
        if kind.access is AccessPattern.COUNTER:
            return cx.table(range(strip), kind.width) + (operand + start.resize(kind.width))
        return operand.splat(strip)

    whole, true = end & -strip, cx.constant(1, i1)
    steps_back = (whole > 0) if signature.steps_back else ~true
    streams = ~true
    if signature.in_tensors and signature[0].has_lines:
        streams = arguments.streams.load().ne(0)
    prefetched = [
        (operand, arguments.operands[index].ahead.load())
        for index, (operand, kind) in enumerate(zip(operands, signature, strict=True))
        if signature.in_tensors and kind.has_lines and not kind.written
    ]
    prefetches = reduce(operator.or_, (ahead.ne(0) for _, ahead in prefetched), ~true)

    def compute(line: Val, start: Val, is_tail: Val, *state: Val) -> list[Val]:
        def prefetch() -> None:
            for stream, ahead in prefetched:
                streaming.prefetch(stream.pointer(line, start).at(ahead), stream.strip_bytes)

        cx.if_(prefetches, prefetch)
        pairs = list(zip(operands, signature, strict=True))[written:]
        sources = [read(operand, kind, line, start) for operand, kind in pairs]
        result = body.function(Lanes(cx, signature[0].dtype), *sources)
        results = result if isinstance(result, list) else [result]
        stored = zip(results, outs, strict=False)
        screened = screen_nans([(lanes, out.kind.dtype) for lanes, out in stored])
        writes = list(zip(outs, screened, strict=True))

        def write_ends() -> None:
            for out, lanes in writes:
                out.write_rest(line, start, lanes, whole - start)

        def write_tails() -> None:
            for out, lanes in writes:
                out.write_first(line, start, lanes, end - start)

        def write_strips(*, past_caches: bool = False) -> None:
            for out, lanes in writes:
                if past_caches and out is outs[0]:
                    streaming.stream(out.pointer(line, start), lanes)
                else:
                    out.write(line, start, lanes)

        cx.if_(
            cx.unlikely(is_tail),
            lambda: cx.if_(steps_back, write_ends, write_tails),
            lambda: cx.if_(streams, lambda: write_strips(past_caches=True), write_strips),
        )
        if fold is None:
            return []
        bits, neutral = with_any_nan(results[-1]).bits(), fold.neutral

        def padded() -> list[Val]:
            return [first_lanes(end - start, strip, bits.width).select(bits, neutral)]

        return [fold.step(cx, *state, *cx.if_(cx.unlikely(is_tail), padded, lambda: [bits]))]

    def visit(line: Val, part: Val) -> None:
        """Runs the whole strips of a line or else its tail, so that the body is emitted once."""
        is_tail = part.ne(0)
        first = is_tail.select(steps_back.select(end - strip, whole), 0)
        stop = is_tail.select(first + 1, whole)
        cx.for_(first, stop, strip, lambda start: compute(line, start, is_tail), plain=True)

    def visit_line(line: Val) -> None:
        if signature.steps_back:
            cx.for_(0, (whole < end).select(2, 1), 1, lambda part: visit(line, part), plain=True)
        else:
            state = cx.for_(
                0,
                end,
                strip,
                lambda start, *state: compute(line, start, start >= whole, *state),
                [fold.initial(cx)] if fold else [],
                plain=True,
            )
            if fold:
                operands[written - 1].pointer(line, cx.constant(0)).store(fold.finish(cx, *state))

    cx.for_(0, count, 1, visit_line, plain=True)
