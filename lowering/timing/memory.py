"""The memory system: L2, and the one queue that all cores' transfers pass through."""

from collections.abc import Callable

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.profile import Runs
from pypto_mlir.lowering.abi.timing import LINE_BITS, Action, Chip, Mark, Node, Step
from pypto_mlir.lowering.emit.builder import Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.timing.slots import add_to, later, real


def transfer(cx: FunctionContext, node: Node, step: Step) -> Val:
    """Queues a transfer that has started, and gives the time at which its pipe is free."""
    chip, start = Chip(cx.core), node.start.load()
    cx.if_(address_of(chip.stamps.load()).ne(0), lambda: _look_up(cx, node, step))
    ideal, touched = step.ideal_bytes.load(), node.lines.load() << LINE_BITS
    add_to(step.line_bytes, touched)
    size, missed = real(ideal.eq(0).select(touched, ideal)), real(node.misses.load() << LINE_BITS)
    hbm_time = step.weight.load() * missed / chip.hbm_rate.load()
    # Ideal rows may miss more than they move, which evens out with their neighbours' hits.
    l2_time = later((size - missed) / chip.l2_rate.load(), -hbm_time)
    as_load = hbm_time + l2_time
    as_store = (
        (node.marks.load() & Mark.WRITES_BACK)
        .ne(0)
        .select(chip.write_back_weight.load() * hbm_time + l2_time, size / chip.l2_rate.load())
    )
    is_load = step.action.load().eq(Action.LOAD)
    service = is_load.select(as_load, as_store + step.load_share.load() * as_load)
    chip.memory.store(served := later(chip.memory.load(), start) + service)
    add_to(chip.memory_busy, service)
    return later(served, start + later(step.cycles.load(), size / chip.pipe_rate.load()))


def _look_up(cx: FunctionContext, node: Node, step: Step) -> None:
    """Counts the lines that a transfer touches and misses, and stamps them."""
    chip, zero = Chip(cx.core), cx.constant(0)
    stamps, filled, capacity = chip.stamps.load(), chip.filled.load(), chip.l2_bytes.load()
    is_store = step.action.load().eq(Action.STORE).resize(64)
    never = chip.is_warm.load().eq(0).select(-capacity, 0)

    def each_line(visit: Callable[..., list[Val]], initial: list[Val]) -> list[Val]:
        def of_runs(index: Val, *carried: Val) -> list[Val]:
            runs = Runs(chip.words.load().at(index * abi.WORD_BYTES))
            first, length = node.subject.load() + runs.offset.load(), runs.length.load()

            def of_run(number: Val, *carried: Val) -> list[Val]:
                start = first + number * runs.pitch.load()
                ends = start >> LINE_BITS, ((start + length - 1) >> LINE_BITS) + 1
                low, high = (line.clamp(0, chip.line_count.load()) for line in ends)

                def of_line(line: Val, *carried: Val) -> list[Val]:
                    return visit(stamps.at(line * abi.WORD_BYTES), *carried)

                return list(cx.for_(low, high, 1, of_line, carried, plain=True))

            return list(cx.for_(0, runs.count.load(), 1, of_run, carried, plain=True))

        bounds = step.first_run.load(), step.end_of_runs.load(), Runs.SIZE // abi.WORD_BYTES
        return list(cx.for_(*bounds, of_runs, initial, plain=True))

    def count(stamp: Val, lines: Val, misses: Val, seen: Val) -> list[Val]:
        old = stamp.load()
        last_use = old.eq(0).select(never, (old >> 1) - 1)
        stamp.store(((filled + 1) << 1) | (old & 1))  # Another run may touch the same line.
        return [lines + 1, misses + (filled - last_use >= capacity).resize(64), seen | old]

    lines, misses, seen = each_line(count, [zero] * 3)
    chip.filled.store(now := filled + (misses << LINE_BITS))

    def restamp(stamp: Val) -> list[Val]:
        stamp.store(((now + 1) << 1) | (stamp.load() & 1) | is_store)
        return []

    cx.if_((misses | is_store).ne(0), lambda: each_line(restamp, []))
    conflicts = (seen & 1) | (seen.ne(0).resize(64) & is_store)
    marks = (now > capacity).select(Mark.WRITES_BACK, 0) | (conflicts * Mark.CONFLICTS)
    node.assign(lines=lines, misses=misses, marks=marks)
