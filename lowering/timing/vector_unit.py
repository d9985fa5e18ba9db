"""The out-of-order schedule of a vector function's call, from its path through the microcode."""

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.timing import SLOT_BITS, Effect, MicroOp, VectorUnit
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.emit.counters import fetch_add
from pypto_mlir.lowering.timing.slots import add_to, later, quotient, raise_to

_WORDS_PER_CALL = 1 << 16
"""The length of paths after which it returns, so that Python sees signals."""
_FULL = sum(1 << (bit - 1) for bit in range(SLOT_BITS, 65, SLOT_BITS))
"""The top bit of each slot's count."""
_LONG_AGO = -(1 << 40)


class _State(abi.Record):
    position = abi.Word()
    """The next word of the path."""
    front = abi.Word()
    """In fractions of a cycle, of which each op takes one."""
    queued = abi.Word()
    end = abi.Word()
    last_held = abi.Array(abi.Word(), Effect.COPY)
    """For each effect, the last cycle in which such an op has its slot."""
    fenced = abi.Array(abi.Word(), Effect.COPY)
    """And the first in which a later one may start."""


def schedule(cx: FunctionContext) -> None:
    """Schedules some of the calls from `next_call` on."""
    unit, scheduler = VectorUnit(cx.core), _Scheduler(cx)

    def has_more(work: Val) -> tuple[Val, list[Val]]:
        return (unit.next_call.load() < unit.call_count.load()) & (work < _WORDS_PER_CALL), [work]

    def schedule_call(work: Val) -> list[Val]:
        call = unit.calls[fetch_add(unit.next_call, 1)]
        call.cycles.store(scheduler.run(call.first.load(), call.end.load()))
        return [work + call.end.load() - call.first.load()]

    cx.while_(has_more, schedule_call, [cx.constant(0)])


class _Scheduler:
    def __init__(self, cx: FunctionContext) -> None:
        self.cx, self.unit, self.state = cx, VectorUnit(cx.core), _State(cx.stack(_State.SIZE))
        self.width = self.unit.issue_width.load()

    def run(self, first: Val, end: Val) -> Val:
        cx, unit, state, origin = self.cx, self.unit, self.state, self.unit.origin.load()
        state.assign(position=first, front=origin * self.width, queued=0, end=origin)
        for time in (*state.last_held, *state.fenced):
            time.store(_LONG_AGO)

        def run_stretch() -> None:
            stretch = unit.stretches[self._next_word()]
            rows = stretch.first.load(), stretch.end.load()
            cx.for_(*rows, 1, lambda row: self._run_row(unit.microcode[row]), plain=True)

        cx.while_(lambda: (state.position.load() < end, []), run_stretch)
        unit.origin.store(state.end.load() + unit.cycle_mask.load() + 1)
        return state.end.load() - origin

    def _next_word(self) -> Val:
        position = fetch_add(self.state.position, 1)
        return self.unit.words.load().at(position * abi.WORD_BYTES).load()

    def _ready(self, register: Val) -> Val:
        return self.unit.ready.load().at(register.load() * abi.WORD_BYTES)

    def _run_row(self, op: MicroOp) -> None:
        cx, state, effect, width = self.cx, self.state, op.effect.load(), self.width

        def move_front() -> None:
            front = state.front.load()
            aligned = quotient(front + width - 1, width) * width
            front = effect.eq(Effect.ALIGN).select(aligned, front)
            state.front.store(front + op.latency.load() * width)

        def fence() -> None:
            gap_end = state.last_held[op.brief.load()].load() + op.latency.load()
            for later_effect in (Effect.LOAD, Effect.STORE):
                is_ordered = ((op.held.load() >> later_effect) & 1).ne(0)
                raise_to(state.fenced[later_effect], is_ordered.select(gap_end, _LONG_AGO))

        def copy() -> None:
            self._ready(op.results[0]).store(self._ready(op.sources[0]).load())

        def control() -> None:
            cx.if_(effect.eq(Effect.FENCE), fence, move_front)

        cx.if_(
            effect < Effect.COPY,
            lambda: self._issue(op),
            lambda: cx.if_(effect.eq(Effect.COPY), copy, control),
        )

    def _issue(self, op: MicroOp) -> None:
        cx, state, effect = self.cx, self.state, op.effect.load()
        (degree,) = cx.if_(
            op.is_banked.load().ne(0), lambda: [-self._next_word()], lambda: [cx.constant(0)]
        )
        hold = later(op.hold.load(), op.ignores_conflicts.load().ne(0).select(0, degree))
        place = self._make_room()
        earliest = later(quotient(state.front.load(), self.width), state.fenced[effect].load())
        for source in op.sources:
            earliest = later(earliest, self._ready(source).load())
        add_to(state.front, 1)
        place.store(start := self._take_slots(op, earliest, hold))
        ready = start + op.latency.load() + op.adds_hold.load() * hold
        for result in op.results:
            self._ready(result).store(ready)
        raise_to(state.end, ready)
        raise_to(state.last_held[effect], start + hold - 1)

    def _make_room(self) -> Val:
        """A place in the queue. If that is full, the front waits for the first op to start."""
        cx, state, size = self.cx, self.state, self.unit.queue_size.load()

        def place(index: Val) -> Val:
            return self.unit.queue.load().at(index * abi.WORD_BYTES)

        def compare(index: Val, least: Val, first: Val) -> list[Val]:
            is_less = (start := place(index).load()) < least
            return [is_less.select(start, least), is_less.select(index, first)]

        def evict() -> list[Val]:
            least, first = cx.for_(
                1, size, 1, compare, [place(cx.constant(0)).load(), cx.constant(0)]
            )
            raise_to(state.front, least * self.width)
            return [first]

        is_full = state.queued.load() >= size
        return place(cx.if_(is_full, evict, lambda: [fetch_add(state.queued, 1)])[0])

    def _take_slots(self, op: MicroOp, earliest: Val, hold: Val) -> Val:
        """Takes them from the first cycle on in which they stay vacant, and gives that."""
        cx, unit, brief_cycles = self.cx, self.unit, op.brief_cycles.load()
        length = later(hold, brief_cycles)
        # With this added, a count has its top bit set just if it is above the number of slots.
        bias = ~cx.constant(_FULL) - unit.slots.load()

        def with_op(start: Val, offset: Val) -> Val:
            cycle = unit.cycles[(start + offset) & unit.cycle_mask.load()]
            taken = cycle.number.load().eq(start + offset).select(cycle.taken.load(), 0)
            taken += (offset < hold).select(op.held.load(), 0)
            return taken + (offset < brief_cycles).select(op.brief.load(), 0)

        def try_cycle(start: Val, offset: Val) -> list[Val]:
            is_full = ((with_op(start, offset) + bias) & _FULL).ne(0)
            return [start + is_full.resize(64), is_full.select(0, offset + 1)]

        state = [earliest, cx.constant(0)]
        start, _ = cx.while_(lambda *state: (state[1] < length, state), try_cycle, state)

        def take(offset: Val) -> None:
            cycle = unit.cycles[(start + offset) & unit.cycle_mask.load()]
            cycle.assign(taken=with_op(start, offset), number=start + offset)

        cx.for_(0, length, 1, take, plain=True)
        return start
