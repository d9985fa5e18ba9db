"""A discrete-event simulation of the dependence graph, and the walk back along its critical path.

Each pipe runs on as far as its edges allow. Only transfers of global memory and the ends of cores
must be taken in the order of their times, so a pipe stops at one until no other is earlier.
"""

import math
from collections.abc import Callable

from xdsl.dialects.builtin import i1

from pypto_mlir.lowering.abi.timing import (
    CAUSE_BITS,
    CAUSE_MASK,
    LINE_BITS,
    PIPES,
    SCALAR,
    SCALAR_LINE_BITS,
    Action,
    Cause,
    Chip,
    Mark,
    Node,
    Step,
)
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.timing.memory import transfer
from pypto_mlir.lowering.timing.slots import add_to, later, quotient, real

_WORK_PER_CALL = 1 << 24
"""Lines of L2, or their like, after which it returns so that Python sees signals."""
_WORK_PER_TURN = 64


def _node_and_step(cx: FunctionContext, number: Val) -> tuple[Node, Step]:
    chip = Chip(cx.core)
    return (node := chip.nodes[number]), chip.steps[node.step.load()]


def _split(edge: Val) -> tuple[Val, Val]:
    return edge >> CAUSE_BITS, edge & CAUSE_MASK


def _handed_on(source: Node, cause: Val) -> Val:
    """The time of an earlier node that an edge waits for."""
    other = cause.eq(Cause.PHASE).select(source.start.load(), source.free.load())
    return (cause > Cause.PHASE).select(source.done.load(), other)


def _each_edge(
    cx: FunctionContext, number: Val, visit: Callable[..., list[Val]], initial: list[Val]
) -> list[Val]:
    chip = Chip(cx.core)
    first = number.eq(0).select(0, chip.nodes[(number - 1).smax(0)].end_of_edges.load())

    def visit_edge(index: Val, *carried: Val) -> list[Val]:
        return visit(chip.edges[index].value.load(), *carried)

    end = chip.nodes[number].end_of_edges.load()
    return list(cx.for_(first, end, 1, visit_edge, initial, plain=True))


@support()
def _try_to_start(cx: FunctionContext, number: Val) -> Val:
    """Sets the start of a node, if all that it waits for is known."""
    chip, (node, step) = Chip(cx.core), _node_and_step(cx, number)

    def follow(edge: Val, is_known: Val, start: Val, binding: Val) -> list[Val]:
        index, cause = _split(edge)
        source, lag = chip.nodes[index], (cause >= Cause.LOCK).select(step.delay.load(), 0)
        time = _handed_on(source, cause) + cause.eq(Cause.ISSUE).select(node.issue.load(), lag)
        is_later = time > start
        is_known &= source.done.load() >= 0
        return [is_known, is_later.select(time, start), is_later.select(edge, binding)]

    def meet() -> list[Val]:
        meeting = chip.meetings[node.subject.load()]
        latest, is_open = meeting.latest.load(), meeting.missing.load().eq(0)
        edge = (latest << CAUSE_BITS) | Cause.MEETING
        is_known, *rest = cx.if_(latest >= 0, lambda: follow(edge, *state), lambda: state)
        return [is_known & is_open, *rest]

    initial = [cx.constant(1, i1), real(cx.constant(-1)), cx.constant(-1)]
    state = _each_edge(cx, number, follow, initial)
    is_known, start, binding = cx.if_(step.action.load().eq(Action.AWAIT), meet, lambda: state)
    cx.if_(is_known, lambda: node.assign(start=later(start, 0), cause=binding))
    return is_known


@support()
def _finish(cx: FunctionContext, core_index: Val, number: Val, free: Val, latency: Val) -> None:
    """Sets when a node is free and done, and moves its pipe on."""
    chip, (node, step) = Chip(cx.core), _node_and_step(cx, number)

    def inherit(edge: Val, done: Val, finisher: Val) -> list[Val]:
        index, cause = _split(edge)
        source = chip.nodes[index]
        is_later = (cause.eq(Cause.PIPE) | cause.eq(Cause.PHASE)) & (source.done.load() > done)
        pairs = (source.done.load(), done), (source.finisher.load(), finisher)
        return [is_later.select(*pair) for pair in pairs]

    done, finisher = _each_edge(cx, number, inherit, [free + latency, number])
    node.assign(free=free, done=done, finisher=finisher)
    core, pipe, busy = chip.cores[core_index], step.pipe.load(), free - node.start.load()
    core.heads[pipe].store(node.next.load())
    add_to(core.busy[pipe], busy)
    add_to(core.busy[SCALAR], step.issue.load())
    add_to(step.busy, busy)


@support()
def _arrive(cx: FunctionContext, index: Val, number: Val) -> None:
    """Counts a node towards a meeting. The last wakes the cores that may be waiting."""
    chip = Chip(cx.core)
    meeting = chip.meetings[index]
    latest = meeting.latest.load()
    is_later = chip.nodes[number].done.load() > chip.nodes[latest.smax(0)].done.load()
    meeting.latest.store((is_later | (latest < 0)).select(number, latest))

    def wake(core: Val) -> None:
        add_to(chip.awake_cores, 1 - chip.cores[core].is_awake.load())
        chip.cores[core].is_awake.store(1)

    cores = meeting.first_core.load(), meeting.end_of_cores.load()
    cx.if_(add_to(meeting.missing, -1).eq(0), lambda: cx.for_(*cores, 1, wake, plain=True))


def _run_on_chip(cx: FunctionContext, core_index: Val, number: Val) -> None:
    """Finishes a node that need not wait for its turn."""
    node, step = _node_and_step(cx, number)
    action, latency = step.action.load(), step.latency.load()
    latest, line = Chip(cx.core).cores[core_index].scalar_line, node.subject.load()
    line >>= SCALAR_LINE_BITS
    is_read = action.eq(Action.SCALAR_READ)
    fetch = (is_read & line.ne(latest.load())).select(latency, 0)
    latest.store((is_read | action.eq(Action.SCALAR_WRITE)).select(line, latest.load()))
    free = node.start.load() + step.cycles.load() + fetch
    _finish(cx, core_index, number, free, is_read.select(0, latency))
    cx.if_(action.eq(Action.ARRIVE), lambda: _arrive(cx, node.subject.load(), number))


@support()
def _advance(cx: FunctionContext, core_index: Val) -> None:
    """Runs a core's pipes as far as they go, and finds its earliest node that awaits its turn."""
    core, no = Chip(cx.core).cores[core_index], cx.constant(0, i1)

    def run_head(pipe: Val) -> Val:
        number = core.heads[pipe].load()

        def run() -> list[Val]:
            node, step = _node_and_step(cx, number)
            has_started = node.start.load() >= 0
            (has_started,) = cx.if_(has_started, lambda: [~no], lambda: [_try_to_start(cx, number)])
            takes_turn = step.action.load() >= Action.LOAD
            start, earliest = node.start.load(), core.pending_start.load()
            is_first = (start < earliest) | (start.eq(earliest) & (number < core.pending.load()))
            cx.if_(
                has_started & takes_turn & is_first,
                lambda: core.assign(pending=number, pending_start=start),
            )
            cx.if_(runs := has_started & ~takes_turn, lambda: _run_on_chip(cx, core_index, number))
            return [runs]

        return cx.if_(number >= 0, run, lambda: [no])[0]

    def run_pipe(pipe: Val, has_moved: Val) -> list[Val]:
        return list(cx.while_(lambda *moved: (run_head(pipe), moved), lambda _: [~no], [has_moved]))

    core.assign(pending=-1, pending_start=math.inf)
    cx.while_(lambda: (cx.for_(0, len(PIPES), 1, run_pipe, [no], plain=True)[0], []), lambda: None)


def _take_turn(cx: FunctionContext, core_index: Val) -> None:
    chip = Chip(cx.core)
    node, step = _node_and_step(cx, number := chip.cores[core_index].pending.load())

    def end_core() -> None:
        _finish(cx, core_index, number, node.start.load(), step.latency.load())
        chip.last.store(number)
        members, block = chip.cores_per_block.load(), chip.next_block.load()
        ended = add_to(chip.cores[quotient(core_index, members) * members].ended, 1)

        def start_next_block() -> None:
            chip.next_block.store(block + 1)
            _arrive(cx, block, number)

        cx.if_(ended.eq(members) & (block * members < chip.core_count.load()), start_next_block)

    cx.if_(
        step.action.load().eq(Action.END),
        end_core,
        lambda: _finish(cx, core_index, number, transfer(cx, node, step), step.latency.load()),
    )
    _advance(cx, core_index)


def simulate(cx: FunctionContext) -> None:
    """Runs for a while, and sets `is_finished` once no node can go on."""
    chip = Chip(cx.core)
    cores, count = chip.cores, chip.core_count.load()

    def run_if_awake(index: Val) -> None:
        def run() -> None:
            cores[index].is_awake.store(0)
            add_to(chip.awake_cores, -1)
            _advance(cx, index)

        cx.if_(cores[index].is_awake.load().ne(0), run)

    def compare(index: Val, earliest: Val, first: Val) -> list[Val]:
        start = cores[index].pending_start.load()
        return [(start < earliest).select(start, earliest), (start < earliest).select(index, first)]

    def find_turn(work: Val) -> tuple[Val, list[Val]]:
        cx.while_(
            lambda: (chip.awake_cores.load() > 0, []),
            lambda: cx.for_(0, count, 1, run_if_awake, plain=True),
        )
        none = [chip.memory.load().like(math.inf), cx.constant(-1)]
        _, first = cx.for_(0, count, 1, compare, none, plain=True)
        chip.is_finished.store((first < 0).resize(64))
        return (first >= 0) & (work < _WORK_PER_CALL), [work, first]

    def take_turn(work: Val, core_index: Val) -> list[Val]:
        node = chip.nodes[cores[core_index].pending.load()]
        _take_turn(cx, core_index)
        return [work + node.lines.load() + _WORK_PER_TURN]

    cx.while_(find_turn, take_turn, [cx.constant(0)])


def walk_critical_path(cx: FunctionContext) -> None:
    """Marks the nodes from the last end back to the start, and charges each cycle to a step."""
    chip = Chip(cx.core)

    def visit(number: Val, until: Val) -> list[Val]:
        node, step = _node_and_step(cx, number)
        node.marks.store(node.marks.load() | Mark.CRITICAL)
        start, free = node.start.load(), node.free.load()
        occupied = (until < free).select(until, free) - start
        moved = real(node.lines.load() << LINE_BITS) / chip.pipe_rate.load()
        is_queued = (step.action.load() >= Action.LOAD) & (
            free > start + later(step.cycles.load(), moved)
        )
        add_to(step.critical_memory, is_queued.select(occupied, 0))
        add_to(step.critical_pipe, is_queued.select(0, occupied))
        add_to(step.critical_latency, until - start - occupied)
        index, cause = _split(node.cause.load())
        source = chip.nodes[index.smax(0)]
        since = (index < 0).select(start, _handed_on(source, cause))
        add_to(step.critical_issue, cause.eq(Cause.ISSUE).select(start - since, 0))
        add_to(step.critical_wait, cause.eq(Cause.ISSUE).select(0, start - since))
        return [((index >= 0) & (cause > Cause.PHASE)).select(source.finisher.load(), index), since]

    last = chip.last.load()
    cx.while_(lambda *state: (state[0] >= 0, state), visit, [last, chip.nodes[last].done.load()])
