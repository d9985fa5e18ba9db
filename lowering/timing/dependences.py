"""The dependence graph of each core. It follows from program order, whatever the times are."""

from pypto_mlir.dialects import pl
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.records import Items
from pypto_mlir.lowering.abi.timing import (
    BUFFERS,
    CAUSE_BITS,
    LOCKS,
    PIPES,
    SCALAR,
    Cause,
    Chip,
    Mark,
    Real,
)
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.emit.counters import fetch_add
from pypto_mlir.lowering.numerics.bitmasks import each_set_bit
from pypto_mlir.lowering.timing.slots import add_to


class _History(abi.Record):
    """The latest nodes of a core. Node 0 releases nothing, so it stands for none."""

    edge_count = abi.Word()
    issued = Real()
    """The time that S has spent since its latest node."""
    only_read = abi.Word()
    """The buffers that their latest holder has not written."""
    second_slots = abi.Word()
    """The buffers that are in their second slot."""
    pipes = abi.Array(abi.Word(), len(PIPES))
    releasers = abi.Array(abi.Word(), LOCKS)
    holders = abi.Array(abi.Word(), 2 * BUFFERS)
    phases = abi.Array(abi.Word(), BUFFERS)


def link(cx: FunctionContext) -> None:
    """Gives each node its edges and its successor on its pipe, and readies it for a simulation."""
    chip, history = Chip(cx.core), _History(cx.stack(_History.SIZE))

    def link_core(index: Val, edge_count: Val) -> list[Val]:
        core = chip.cores[index]
        cx.clear(history.ptr, _History.SIZE)
        history.edge_count.store(edge_count)
        for head, latest in zip(core.heads, history.pipes, strict=True):
            head.store(-1)
            latest.store(core.first.load())

        def link_node(number: Val) -> None:
            _Linker(cx, history, number).link(core.first.load(), core.heads)

        cx.for_(core.first.load(), core.end.load(), 1, link_node, plain=True)
        return [history.edge_count.load()]

    cx.for_(0, chip.core_count.load(), 1, link_core, [cx.constant(0)], plain=True)


class _Linker:
    """Adds one node. Holders of a lock follow each other, so an edge from the latest is enough."""

    def __init__(self, cx: FunctionContext, history: _History, number: Val) -> None:
        self.cx, self.chip, self.history, self.number = cx, Chip(cx.core), history, number
        self.node = self.chip.nodes[number]
        self.step = self.chip.steps[self.node.step.load()]
        self.pipe = self.step.pipe.load()

    def link(self, first: Val, heads: Items[Val]) -> None:
        cx, node, history, head = self.cx, self.node, self.history, heads[self.pipe]
        previous = self.chip.nodes[history.pipes[self.pipe].load()]
        cx.if_(
            head.load() < 0,
            lambda: head.store(self.number),
            lambda: previous.next.store(self.number),
        )
        issued = history.issued.load() + self.step.issue.load()
        node.assign(next=-1, start=-1, done=-1, issue=issued)
        cx.if_(self.number.ne(first), self._add_edges)
        node.end_of_edges.store(history.edge_count.load())
        history.issued.store(self.pipe.eq(SCALAR).select(0, issued))
        history.pipes[self.pipe].store(self.number)

    def _edge(self, source: Val, cause: Operand) -> None:
        index = fetch_add(self.history.edge_count, 1)
        self.chip.edges[index].value.store((source << CAUSE_BITS) | cause)

    def _is_elsewhere(self, source: Val) -> Val:
        pipe = self.chip.steps[self.chip.nodes[source].step.load()].pipe.load()
        return source.ne(0) & pipe.ne(self.pipe)

    def _edge_if_elsewhere(self, source: Val, cause: Cause) -> None:
        self.cx.if_(self._is_elsewhere(source), lambda: self._edge(source, cause))

    def _add_edges(self) -> None:
        cx, step, history = self.cx, self.step, self.history
        self._edge(history.pipes[self.pipe].load(), Cause.PIPE)
        self._edge(history.pipes[SCALAR].load(), Cause.ISSUE)
        conflicts = (self.node.marks.load() & Mark.CONFLICTS).ne(0)
        fenced = conflicts.select(step.fences.load(), 0)
        add_to(step.unordered, fenced.ne(0).resize(64))
        drained = step.drains.load() | fenced
        each_set_bit(cx, drained, lambda p: self._edge(history.pipes[p].load(), Cause.BARRIER))
        first = step.first_lock.load()

        def acquire(lock: Val) -> None:
            self._edge_if_elsewhere(history.releasers[first + lock].load(), Cause.LOCK)

        def await_phase(buffer: Val) -> None:
            self._edge_if_elsewhere(history.phases[buffer].load(), Cause.PHASE)

        each_set_bit(cx, step.acquires.load(), acquire)
        each_set_bit(cx, step.awaits_phase.load(), await_phase)
        each_set_bit(cx, step.guards.load(), self._guard)
        number = self.number
        each_set_bit(cx, step.releases.load(), lambda k: history.releasers[first + k].store(number))
        each_set_bit(cx, step.ends_phase.load(), lambda k: history.phases[k].store(number))

    def _guard(self, buffer: Val) -> None:
        """Locks a buffer. A doubled one changes slots when it is refilled after another's read."""
        step, history, bit = self.step, self.history, self.cx.constant(1) << buffer

        def holder() -> Val:
            slot = history.second_slots.load().lshr(buffer) & 1
            return history.holders[buffer * 2 + slot]

        writes, only_read = step.writes.load() & bit, history.only_read.load()
        refills = writes & ~step.reads.load() & only_read & step.doubles.load()
        turns = self._is_elsewhere(holder().load()).select(refills, 0)
        history.second_slots.store(history.second_slots.load() ^ turns)
        history.only_read.store((only_read | bit) ^ writes)
        source = holder().load()
        # Two loads into one place need an order, although they are on one pipe.
        overwrites = source.ne(0) & self.pipe.eq(PIPES.index(pl.PipeType.MTE2))
        is_elsewhere = self._is_elsewhere(source)

        def order() -> None:
            self._edge(source, Cause.LOCK)
            ids = self.chip.steps[self.chip.nodes[source].step.load()].releases.load()
            add_to(step.unordered, (~is_elsewhere | (ids & step.acquires.load()).eq(0)).resize(64))

        self.cx.if_(is_elsewhere | overwrites, order)
        holder().store(self.number)
